"""Scores as FHIR R4 RiskAssessments, which refer to the patients and encounters of the Bundle that asked."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from wardflow.api.messages import read_body
from wardflow.core.errors import ConfigError

Resource = dict[str, Any]
_UNKNOWN = {
    "extension": [
        {"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}
    ]
}


class Bundle:
    """What an answer needs of a request. The format `fhir` reads its data."""

    def __init__(self, body: bytes) -> None:
        self._references: dict[tuple[str, str], str] = {}
        self._starts: dict[str, object] = {}
        try:
            content = read_body(body, self._note)
            json.dumps(content, ensure_ascii=False).encode()  # refuses an escape that is half of a character
            self.text = json.dumps(content)
            """In ASCII, so that it can be written in whichever encoding the version's exports have."""
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or content.get("resourceType") != "Bundle":
            raise ConfigError("The body must be a FHIR R4 Bundle in JSON.")
        if not isinstance(content.get("entry", []), list):
            raise ConfigError("The Bundle's entry must be a list.")

    def _note(self, part: Resource) -> None:
        if part.get("relation") in ("next", "previous", "prev"):
            raise ConfigError(
                "The Bundle is one page of several. Send the entries of all its pages in one Bundle."
            )
        if isinstance(reference := part.get("reference"), str):
            kind, _, name = reference.partition("/_history/")[0].rpartition("/")
            self._references.setdefault((kind.rpartition("/")[2], name), reference)
        if isinstance(resource := part.get("resource"), dict):
            kind, address = str(resource.get("resourceType")), str(part.get("fullUrl"))
            name = str(resource.get("id", address.rpartition("/")[2].rpartition(":")[2]))
            self._references[kind, name] = f"{kind}/{name}" if "id" in resource else address
            if kind == "Encounter" and isinstance(period := resource.get("period"), dict):
                self._starts[name] = period.get("start")

    def answer(
        self, scores: Sequence[Mapping[str, Any]], warnings: Sequence[str], zone: str | None
    ) -> Resource:
        """A Bundle with a RiskAssessment for each row. `zone` is that of the rows' `time`."""
        entries = [{"resource": self._assessment(row, warnings, zone)} for row in scores]
        return {"resourceType": "Bundle", "type": "collection", "entry": entries}

    def _assessment(self, row: Mapping[str, Any], warnings: Sequence[str], zone: str | None) -> Resource:
        patient = self._references.get(("Patient", row["patient_id"]))
        encounter = self._references.get(("Encounter", row["stay_id"]))
        notes = {"Not scored": row["not_scored"], "Caution": row["caution"]}
        texts = [*(f"{kind}: {text}" for kind, text in notes.items() if text), *warnings]
        assessment = {
            "resourceType": "RiskAssessment",
            "id": row["prediction_id"],
            "status": "cancelled" if row["risk"] is None else "final",
            "method": {"text": f"wardflow {row['model_version']}"},
            "code": {"text": row["outcome"]},
            "subject": {"reference": patient} if patient else _UNKNOWN,
            "encounter": encounter and {"reference": encounter},
            "occurrenceDateTime": row["time"] and self._moment(row, zone),
            "prediction": row["risk"] is not None and [_prediction(row)],
            "note": [{"text": text} for text in texts],
        }
        return {name: value for name, value in assessment.items() if value}

    def _moment(self, row: Mapping[str, Any], zone: str | None) -> str:
        """FHIR allows no time of day without its offset. Where the encounter does not settle that, the date."""
        try:
            start = datetime.fromisoformat(str(self._starts.get(row["stay_id"])))
            moment = start + timedelta(hours=row["hour"])
            moment = moment.astimezone(ZoneInfo(zone)) if zone and start.tzinfo else moment
        except (ValueError, OverflowError):
            return row["time"][:10]
        text = moment.isoformat(timespec="seconds")
        return text if moment.tzinfo and text.startswith(row["time"]) else row["time"][:10]


def _prediction(row: Mapping[str, Any]) -> Resource:
    prediction = {
        "outcome": {"text": row["outcome"]},
        "probabilityDecimal": 100 * row["risk"],  # R4 defines it as a percentage
        "qualitativeRisk": {"text": "alert" if row["alert"] else "no alert"},
    }
    reasons = "; ".join(map(_in_words, row.get("reasons") or ()))
    return prediction | ({"rationale": f"Raised most by: {reasons}."} if reasons else {})


def _in_words(reason: Mapping[str, Any]) -> str:
    """
    >>> _in_words({"name": "lactate", "value": 4.25, "unit": "mmol/L", "time": None, "by": "timing"})
    'when lactate was measured (4.25 mmol/L)'
    """
    value = f"{reason['value']:g}" if isinstance(reason["value"], float) else reason["value"]
    seen = [value, reason["unit"], reason["time"] and f"known by {reason['time']}"]
    said = "no value" if value is None else " ".join(str(part) for part in seen if part not in (None, ""))
    return (
        f"when {reason['name']} was measured ({said})"
        if reason["by"] == "timing"
        else f"{reason['name']} ({said})"
    )
