"""A mapping is the part of a branch's settings that says how an export is read. A version holds its own."""

from collections.abc import Mapping
from typing import Any

from wardflow.config.document import parse_params

TODAYS = {"path", "password_variable", "extract_start", "extract_hours"}
"""The keys of `source` that describe one export, and so never belong to a version."""
_OF_TRAINING = {"mode", "keep_earlier_nights", "max_lost_stays", "as_of"}
_ECG_PATIENTS = {
    "table", "by_time", "records_table", "record_column", "patient_column", "time_column",
    "one_ecg_per_patient", "time_zone", "day_first",
}  # fmt: skip


def mapping_of(branch: str, section: Any) -> dict[str, Any]:
    mapping = {"source": section.source.model_dump(mode="json", exclude=TODAYS | _OF_TRAINING)}
    if branch == "icu":
        mapping |= section.model_dump(mode="json", include={"variables"})
    if branch == "ecg":
        mapping["labels"] = section.labels.model_dump(mode="json", include=_ECG_PATIENTS)
    return mapping


def with_mapping(branch: str, section: Any, mapping: Mapping[str, Any]) -> Any:
    """The section, read by another mapping."""
    plain = section.model_dump(mode="json")
    plain |= {**mapping, "source": {"path": section.source.path, **mapping["source"]}}
    if "labels" in mapping:
        plain["labels"] = section.labels.model_dump(mode="json") | mapping["labels"]
    return parse_params({branch: plain}).branch(branch)


def with_todays(section: Any, today: Any) -> Any:
    """The section, with today's description of the export."""
    source = section.source.model_copy(update=today.source.model_dump(include=TODAYS))
    return section.model_copy(update={"source": source})


def for_scores(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Without the tables of outcomes, which no score depends on."""
    tables = mapping["source"].get("tables", {})
    kept = {
        name: table
        for name, table in tables.items()
        if table.get("holds", name) not in ("outcomes", "labels")
    }
    return {**mapping, "source": {**mapping["source"], "tables": kept}}


def differences(branch: str, first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    """The settings in which two mappings differ, such as icu.variables.lactate."""
    return [
        f"{branch}.{part}.{key}"
        for part in first
        for key in dict.fromkeys([*first[part], *second[part]])
        if first[part].get(key) != second[part].get(key)
    ]
