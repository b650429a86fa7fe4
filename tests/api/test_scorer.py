"""A worker's answers, against those of `score`."""

import json
from base64 import b64encode

import pandas as pd
import pytest
from fhirclient.models.bundle import Bundle
from fhirclient.models.operationoutcome import OperationOutcome

import wardflow
from tests.icu.scoring import ward
from tests.support import copy_workspace
from wardflow.api.messages import Call
from wardflow.api.scorer import Scorer
from wardflow.core.workspace import Workspace
from wardflow.icu.models.selection import Candidate

LOINC = {"HR": ("8867-4", "/min"), "TEMP": ("8310-5", "Cel"), "LAC": ("2524-7", "mmol/L")}
LOINC |= {"CREA": ("2160-0", "mg/dL")}


@pytest.fixture
def mapped(dated, tmp_path, monkeypatch):
    """A worker, and the same version for `score`. Its own threshold is so high that a small ward has no alert."""
    study = copy_workspace(dated / "study", tmp_path / "study")
    scorer, model = Scorer(Workspace.open(study)), wardflow.load(study, "icu")
    scorer.load_champions()
    monkeypatch.setattr(Candidate, "alert", lambda _, risk: risk >= 0.7)
    return scorer, model


def ask(scorer, body, status=200, model="icu"):
    answer = scorer.answer(Call(model, json.dumps(body, default=str).encode(), "resourceType" in body))
    assert answer.status == status, answer.body
    return json.loads(answer.body)


def as_bundle(tables):
    resources = []
    for stay in tables["stays"].to_dict("records"):
        born, period = f"{stay['in'].year - stay['age']}-01-01", {"start": f"{stay['in'].isoformat()}+01:00"}
        resources += [
            {"resourceType": "Patient", "id": stay["patient"], "birthDate": born},
            {
                "resourceType": "Encounter",
                "id": stay["stay"],
                "status": "in-progress",
                "class": {"code": "IMP"},
            }
            | {"subject": {"reference": f"Patient/{stay['patient']}"}, "period": period},
        ]
    for row in pd.concat([tables["vitals"], tables["labs"]]).itertuples():
        code, unit = LOINC[row.code]
        resources.append(
            {
                "resourceType": "Observation",
                "status": "final",
                "effectiveDateTime": f"{row.time.isoformat()}+01:00",
            }
            | {"code": {"coding": [{"system": "http://loinc.org", "code": code}]}}
            | {
                "subject": {"reference": f"Patient/p-{row.stay}"},
                "encounter": {"reference": f"Encounter/{row.stay}"},
            }
            | {"valueQuantity": {"value": row.value, "unit": unit}}
        )
    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": r} for r in resources]}


def test_rows_of_a_mapped_export_get_each_stays_newest_score_and_refusals_quote_nothing(mapped, tmp_path):
    beds, (scorer, model) = ward.stays(2, 5, today=True), mapped
    batch = model.score(ward.write(tmp_path / "beds", beds), reasons=True)
    newest = batch.groupby("stay_id").tail(1)
    tables = {name: rows.to_dict("records") for name, rows in beds.items()}
    tables["labs"].append(tables["labs"][0] | {"stay": "unlisted"})
    found = ask(scorer, {"tables": tables})
    assert [row["risk"] for row in found["scores"]] == pytest.approx(newest["risk"].tolist(), abs=1e-9)
    assert [row["time"] for row in found["scores"]] == [ward.NOW.isoformat()] * 2
    alert, ill = batch[batch["reasons"].notna()].iloc[-1], found["scores"][-1]
    assert ill["newest_alert"]["reasons"] == json.loads(alert["reasons"]) != []
    assert ill["reasons"] == (ill["newest_alert"]["reasons"] if ill["alert"] else None)
    assert ill["newest_alert"]["hour"] == alert["hour"]
    assert "1 values belong to no stay" in found["warnings"][0]

    for body in (
        {"tables": {"Osei": []}},
        {"tables": {"labs": [{"Osei": ["Osei"]}]}},
        {"files": {"Osei/": ""}},
    ):
        assert "Osei" not in ask(scorer, body, 422)["error"].lower().title()
    assert "Osei" not in ask(scorer, {"tables": tables}, 404, "Osei")["error"].title()
    del tables["labs"]
    assert "no file for icu.source.tables.labs" in ask(scorer, {"tables": tables}, 422)["error"]


def test_a_bundle_is_answered_in_valid_r4(mapped):
    beds, (scorer, model) = ward.stays(2, 5, today=True), mapped
    now = model.score(beds).query("stay_id == 'bed001'").dropna(subset="alert").query("alert")["time"].min()
    for name in ("vitals", "labs"):
        beds[name] = beds[name].query("stay == 'bed001' and time <= @now")
    bundle = as_bundle(beds)
    # fhirclient's classes are generated from R4's definitions, and refuse what those do not allow.
    empty, charted = sorted(
        (entry.resource for entry in Bundle(ask(scorer, bundle), strict=True).entry),
        key=lambda assessment: assessment.encounter.reference,
    )
    expected = model.score({"bundle.json": json.dumps(bundle).encode()}, "fhir").query("stay_id == 'bed001'")
    assert charted.prediction[0].probabilityDecimal == pytest.approx(100 * expected["risk"].iloc[-1])
    assert charted.prediction[0].rationale.startswith("Raised most by: ")
    assert charted.occurrenceDateTime.as_json() == f"{now.isoformat()}+01:00"
    assert (charted.subject.reference, charted.status) == ("Patient/p-bed001", "final")
    assert (empty.status, empty.prediction) == ("cancelled", None)
    assert empty.note[0].text.startswith("Not scored")
    doubted = as_bundle(beds)
    doubted["entry"][-1]["resource"]["modifierExtension"] = [{"url": "urn:local"}]
    doubted["entry"][-2]["resource"]["status"] = "unknown"
    notes = json.dumps([entry["resource"]["note"] for entry in ask(scorer, doubted)["entry"]])
    assert "each has a modifier extension" in notes and "as it has a status that is not known" in notes
    for wrong in (
        {"resourceType": "Patient"},
        {"resourceType": "Bundle"},
        bundle | {"entry": 1},
        bundle | {"link": [{"relation": "next", "url": "Observation?page=2"}]},
        bundle | {"id": "\ud800"},
    ):
        assert OperationOutcome(ask(scorer, wrong, 422), strict=True).issue[0].code == "invalid"


def test_a_name_that_comes_twice_is_refused(mapped):
    answer = mapped[0].answer(Call("icu", b'{"tables": {"labs": [{"stay": 1}], "labs": []}}', False))
    assert answer.status == 422 and b"the same name twice" in answer.body


def test_an_ecgs_files_get_the_risks_of_score(study):
    header = min((study / "data/synthetic/ecg").rglob("*.hea"))
    files = {
        path.name: b64encode(path.read_bytes()).decode() for path in header.parent.glob(f"{header.stem}.*")
    }
    (found,) = ask(Scorer(Workspace.open(study)), {"files": files}, model="ecg@1")["scores"]
    expected = wardflow.load(study, "ecg@1").score(header).filter(like="risk_").iloc[0].to_dict()
    assert expected and {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)
