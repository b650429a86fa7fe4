"""The named formats: ready-made table mappings, and the few columns that each has to work out first."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.names import OMOP_OPERATORS, OMOP_UNITS
from wardflow.icu.sources.variables import OR
from wardflow.tabular.files import as_text

_STILL_PATIENT = "32220"


@dataclass(frozen=True)
class Preset:
    tables: Mapping[str, TableMap]
    prepare: Callable[[pa.Table], Mapping[str, pa.Array]] = lambda table: {}
    """More columns for a table whose names are in lower case."""
    fallbacks: tuple[tuple[str, str], ...] = ()
    """Pairs of tables, of which the second is used only if the first has no rows."""


def _table(
    holds: str, name: str | None, where: Any = None, values: Collection[str] = (), **columns: Any
) -> TableMap:
    return TableMap.model_validate(
        {"holds": holds, "name": name, "columns": columns, "values": values, "where": where or {}}
    )


def _each(column: pa.ChunkedArray, rewrite: Callable[[str], str | None]) -> pa.Array:
    encoded = as_text(column).dictionary_encode()
    return pa.array(map(rewrite, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def _mimic_columns(table: pa.Table) -> dict[str, pa.Array]:
    if not {"anchor_year", "anchor_age"} <= set(table.column_names):
        return {}
    year, age = (
        _each(table[name], lambda text: text if text.isdigit() else None)
        for name in ("anchor_year", "anchor_age")
    )
    return {"birth_year": pc.subtract(year.cast(pa.int64()), age.cast(pa.int64()))}


_SUBJECT = {"patient": "subject_id"}
_CHARTED = {**_SUBJECT, "stay": "stay_id", "time": "charttime", "available": "storetime", "code": "itemid"}
_RESULT = {"value": "valuenum", "text": "value", "unit": "valueuom"}
_MIMIC_IV = {
    "stays": _table(
        "stays", "icustays", **_SUBJECT, stay="stay_id", start="intime", end="outtime", site="first_careunit"
    ),
    "admissions": _table(
        "admissions", "admissions", **_SUBJECT, admission="hadm_id",
        start="admittime", end="dischtime", death="deathtime"
    ),
    "patients": _table("patients", "patients", values=["gender"], **_SUBJECT, birth="birth_year", death="dod"),
    "chart": _table("events", "chartevents", **_CHARTED, **_RESULT),
    "labs": _table("events", "labevents", **_CHARTED, **_RESULT, key="labevent_id"),
    "outputs": _table("events", "outputevents", **_CHARTED, value="value", unit="valueuom"),
    "inputs": _table(
        "events", "inputevents", **_CHARTED | {"time": "starttime"},
        end="endtime", value="rate", unit="rateuom", status="statusdescription",
    ),
    # A culture is an order, known when it is taken. Its storetime is that of the result.
    "cultures": _table(
        "events", "microbiologyevents", **_SUBJECT,
        time=["charttime", "chart_day"], code="test_itemid", description="test_name",
    ),
    "items": _table("codes", "d_*items", code="itemid", description="label"),
}  # fmt: skip


def _mimic(table: pa.Table) -> dict[str, pa.Array]:
    days = (
        {"chart_day": _each(table["chartdate"], lambda text: text[:10])}
        if "chartdate" in table.column_names
        else {}
    )
    return _mimic_columns(table) | days


def _meds(table: pa.Table) -> dict[str, pa.Array]:
    """A code like LAB//50813//mmol/L is also known by its item, and ends in its unit or its value."""
    if not {"code", "subject_id"} <= set(table.column_names):
        return {}

    def aliases(code: str) -> str:
        parts = code.split("//")
        is_item = (
            len(parts) > 1
            and parts[0] not in ("DIAGNOSIS", "DRG", "MEDICATION")
            and not parts[0].endswith("END")
        )
        item = parts[0] if parts[0] in ("GENDER", "SEX") else parts[1] if is_item else None
        return OR.join(filter(None, [code, "//".join(parts[:2]) if len(parts) > 2 else None, item]))

    def part(position: int, count: int) -> Callable[[str], str | None]:
        return lambda code: parts[position] if len(parts := code.split("//", 2)) == count else None

    code = table["code"]
    return {
        "codes": _each(code, aliases),
        # What starts goes on until its END row. Anything else is over at once.
        "ends": pc.if_else(pc.match_substring(as_text(code), "START"), None, table["time"])
        if "time" in table.column_names
        else code,
        "code_unit": _each(code, part(2, 3)),
        "code_value": _each(
            code, lambda text: part(1, 2)(text) if text.startswith(("GENDER", "SEX")) else None
        ),
        "code_site": _each(code, part(1, 2)),
    }


def _meds_rows(holds: str, codes: str, **columns: Any) -> TableMap:
    return _table(holds, None, where={"code": [codes]}, **_SUBJECT, **columns)


_MEDS_STAY = {"stay": ["icustay_id", "stay_id"]}
_MEDS = {
    "stays": _meds_rows("stays", "ICU_ADMISSION*", **_MEDS_STAY, start="time", site="code_site"),
    "stay_ends": _meds_rows("stays", "ICU_DISCHARGE*", **_MEDS_STAY, end="time"),
    "admissions": _meds_rows("admissions", "HOSPITAL_ADMISSION*", admission="hadm_id", start="time"),
    "admission_ends": _meds_rows("admissions", "HOSPITAL_DISCHARGE*", admission="hadm_id", end="time"),
    "births": _meds_rows("patients", "MEDS_BIRTH*", birth="time"),
    "deaths": _meds_rows("patients", "MEDS_DEATH*", death="time"),
    "events": _table(
        "events", None, **_SUBJECT, **_MEDS_STAY, time="time", available="available_time", code="codes", end="ends",
        value="numeric_value", text=["text_value", "code_value"], unit=["unit", "code_unit"],
    ),
    "codes": _table("codes", "codes", code="code", description="description", parent="parent_codes"),
    "labels": _table("labels", None, **_SUBJECT, time="prediction_time", label="boolean_value"),
}  # fmt: skip


def _omop(table: pa.Table) -> dict[str, pa.Array]:
    def unit(concept: str) -> str | None:
        return OMOP_UNITS.get(concept.removesuffix(".0"))

    def mapped(concept: str) -> str | None:
        return None if concept in ("0", "0.0") else concept

    names = table.column_names
    made = {name: _each(table[name], mapped) for name in names if name.endswith("_concept_id")}
    made |= {
        name: _each(table[name], lambda text: text.removesuffix(" 00:00:00"))
        for name in names
        if name.endswith("_date")
    }
    for visit in ("visit", "visit_detail"):
        # The standard demands an end, so one is made up for a patient who is still there.
        if f"{visit}_type_concept_id" in made:
            is_open = pc.equal(made[f"{visit}_type_concept_id"], _STILL_PATIENT).fill_null(False)
            ends = [name for name in _moment(f"{visit}_end") if name in names]
            made |= {name: pc.if_else(is_open, None, made.get(name, as_text(table[name]))) for name in ends}
    if "unit_concept_id" in made:
        made["unit_name"] = _each(made["unit_concept_id"], unit)
        made["unit_concept"] = _each(made["unit_concept_id"], lambda concept: f"concept {concept}")
    if "operator_concept_id" in made:
        made["operator"] = _each(
            made["operator_concept_id"], lambda c: OMOP_OPERATORS.get(c.removesuffix(".0"))
        )
    return made


def _moment(prefix: str) -> list[str]:
    return [f"{prefix}_datetime", f"{prefix}_date"]


def _omop_visits(holds: str, table: str, prefix: str, **columns: Any) -> TableMap:
    return _table(
        holds,
        table,
        patient="person_id",
        start=_moment(f"{prefix}_start"),
        end=_moment(f"{prefix}_end"),
        **columns,
    )


def _omop_events(table: str, prefix: str, time: str, **columns: Any) -> TableMap:
    codes = [f"{prefix}_concept_id", f"{prefix}_source_value"]
    return _table(
        "events", table, patient="person_id", key=f"{table}_id", time=_moment(time), code=codes, **columns
    )


_OMOP_VALUE = {
    "value": "value_as_number",
    "text": ["value_as_string", "value_source_value"],
    "unit": ["unit_name", "unit_source_value", "unit_concept"],
    "comparator": "operator",
}
# Events find their stay by person and time: ids of visits and of visit details would be taken for each other.
_OMOP = {
    "stays": _omop_visits("stays", "visit_detail", "visit_detail", stay="visit_detail_id", site="care_site_id"),
    "visits": _omop_visits("stays", "visit_occurrence", "visit", stay="visit_occurrence_id", site="care_site_id"),
    "admissions": _omop_visits("admissions", "visit_occurrence", "visit", admission="visit_occurrence_id"),
    "patients": _table(
        "patients", "person", values=["gender"], patient="person_id", birth=["birth_datetime", "year_of_birth"]
    ),
    "deaths": _table("patients", "death", patient="person_id", death=_moment("death")),
    "measurements": _omop_events("measurement", "measurement", "measurement", **_OMOP_VALUE),
    "observations": _omop_events("observation", "observation", "observation", **_OMOP_VALUE),
    "drugs": _omop_events("drug_exposure", "drug", "drug_exposure_start", end=_moment("drug_exposure_end")),
    "procedures": _omop_events("procedure_occurrence", "procedure", "procedure"),
}  # fmt: skip


def _omop_with_gender(table: pa.Table) -> dict[str, pa.Array]:
    made = _omop(table)
    sources = [made[name] for name in ["gender_concept_id"] if name in made]
    sources += [as_text(table[name]) for name in ["gender_source_value"] if name in table.column_names]
    return made | ({"gender": pc.coalesce(*sources)} if sources else {})


_FHIR_VERSION = {"status": "status", "updated": "updated"}
_PERIOD = {"patient": "patient", "start": "start", "end": "end", **_FHIR_VERSION}
_FHIR = {
    "stays": _table(
        "stays", "Encounter", where={"class": ["IMP", "ACUTE", "NONAC", "EMER", "OBSENC", "SS", "ICU", ""]},
        **_PERIOD, stay="id", site="location", parent="part_of",
    ),
    "admissions": _table("admissions", "Encounter", **_PERIOD, admission="id"),
    "patients": _table(
        "patients", "Patient", values=["gender"], patient="id", birth="birth", death="death", updated="updated"
    ),
    "merges": _table("merges", "Patient", patient="id", into="replaced_by"),
    "events": _table(
        "events", "Observation", **_FHIR_VERSION, patient="patient", stay="encounter", key="id",
        time="effective", end="end", available="issued", code="code", description="display", value="value",
        text="text", unit="unit", comparator="comparator", absent="absent",
    ),
}  # fmt: skip

PRESETS = {
    "table": Preset({}),
    "sql": Preset({}),
    "mimic-iv": Preset(_MIMIC_IV, _mimic),
    "meds": Preset(_MEDS, _meds),
    "omop": Preset(_OMOP, _omop_with_gender, fallbacks=(("stays", "visits"),)),
    "fhir": Preset(_FHIR),
}
