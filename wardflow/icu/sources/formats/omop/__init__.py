"""The OMOP Common Data Model, version 5."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.drugs import as_drug
from wardflow.icu.sources.exports.dispositions import as_disposition, says_died
from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import cells_of, is_among, rewritten, table_map
from wardflow.icu.sources.formats.omop import concepts
from wardflow.icu.sources.formats.omop.concepts import OMOP_CONCEPTS
from wardflow.icu.sources.formats.omop.moments import DISAGREE, moment, without_midnight
from wardflow.icu.sources.mapping import TableMap

_TIMES_OF_EVENTS = ("measurement", "observation", "drug_exposure_start", "procedure")
"""Whether 00:00 is a real time in these is judged by the values before it."""
_KNOWN_CONCEPTS = {concept for ids in OMOP_CONCEPTS.values() for concept in ids}
_LOINC = re.compile(r"\d{3,6}-\d")


def _visits(holds: str, table: str, prefix: str, **columns: Any) -> TableMap:
    times = {role: f"{prefix}_{role}_datetime" for role in ("start", "end")}
    return table_map(
        holds,
        table,
        patient="person_id",
        admission="visit_occurrence_id",
        died=["discharged_dead", "disposition"],
        open="still_patient",
        **times,
        **columns,
    )


def _events(table: str, prefix: str, time: str, *more_codes: str, **columns: Any) -> TableMap:
    return table_map(
        "events",
        table,
        patient="person_id",
        key=f"{table}_id",
        time=f"{time}_datetime",
        code=[f"{prefix}_concept_id", f"{prefix}_local_code", *more_codes],
        description=f"{prefix}_source_value",
        **columns,
    )


_VALUE = {
    "value": "value_as_number",
    "text": ["value_as_string", "value_source_value", "answer"],
    "unit": ["unit_name", "unit_source_value", "unit_concept"],
    "comparator": "operator",
}
_ROUTE = ["route_name", "route_source_value", "route_concept"]
# Events find their stay by person and time: ids of visits and of visit details would be taken for each other.
_TABLES = {
    "stays": _visits("stays", "visit_detail", "visit_detail", stay="visit_detail_id", site="care_site_id"),
    "visits": _visits("stays", "visit_occurrence", "visit", stay="visit_occurrence_id", site="care_site_id"),
    "admissions": _visits("admissions", "visit_occurrence", "visit", inpatient="is_inpatient"),
    "patients": table_map(
        "patients", "person", values=["gender"], patient="person_id", birth=["birth_datetime", "year_of_birth"]
    ),
    "deaths": table_map("patients", "death", patient="person_id", death="death_datetime", died="is_dead"),
    "measurements": _events("measurement", "measurement", "measurement", **_VALUE),
    "observations": _events("observation", "observation", "observation", **_VALUE),
    "drugs": _events(
        "drug_exposure", "drug", "drug_exposure_start", "drug_by_name", end="drug_exposure_end_datetime",
        route=_ROUTE, status="drug_status", negated="none_given",
    ),
    "procedures": _events("procedure_occurrence", "procedure", "procedure", end="procedure_ends"),
}  # fmt: skip
_HISTORY = {
    "diagnosis_codes": table_map(
        "diagnoses", "condition_occurrence", patient="person_id", admission="visit_occurrence_id",
        key="condition_occurrence_id", time="condition_start_datetime",
        code="condition_source_value",
    ),
    "drug_codes": table_map(
        "drugs", "drug_exposure", patient="person_id", key="drug_exposure_id", time="drug_exposure_start_datetime",
        code=["drug_by_name", "drug_source_value", "drug_concept_id"], route=_ROUTE, negated="none_given",
    ),
}  # fmt: skip


class Omop(MappedFormat):
    name = "omop"
    tables = _TABLES
    history_tables = _HISTORY
    fallbacks = (("stays", "visits"),)
    codes = OMOP_CONCEPTS
    needs_stays = True
    midnight_is_unknown = True

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        ids = {
            name: rewritten(table[name], _concept)
            for name in table.column_names
            if name.endswith("_concept_id")
        }
        known = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | ids)
        made = ids | _times(table) | _codes(known) | _values(known) | _fate(known)
        if "procedure_datetime" in made:
            start = made["procedure_datetime"]
            made["procedure_ends"] = pc.coalesce(made.get("procedure_end_datetime", start), start)
        if {"gender_concept_id", "gender_source_value"} & set(table.column_names):
            made["gender"] = cells_of(known, "gender_concept_id", "gender_source_value")
        if "death_datetime" in made:
            made["is_dead"] = pa.repeat("1", len(table))
        return made

    def left_out(self, table: str, rows: pa.Table) -> dict[str, pa.Array]:
        if table in ("stays", "visits"):
            kind = cells_of(rows, "visit_detail_concept_id", "visit_concept_id")
            is_outside = pc.equal(rewritten(kind, concepts.INPATIENT.get), "0")
            return {"is of an outpatient, home or care-home visit": is_outside}
        if table not in _TABLES or _TABLES[table].holds != "events":
            return {}
        times = cells_of(rows, *_TABLES[table].columns_of("time"))
        is_at_home = is_among(cells_of(rows, "drug_type_concept_id"), concepts.HOME_DRUGS)
        return {
            "has a date and a datetime that disagree": pc.equal(times, DISAGREE),
            "is of a drug that the patient reported, or from a list of medications": is_at_home,
        }


def _concept(text: str) -> str | None:
    """0 means that no concept matches."""
    return None if text in ("0", "0.0") else text.removesuffix(".0")


def _meanings(table: pa.Table, meanings: Mapping[str, str], *columns: str) -> pa.Array:
    return rewritten(cells_of(table, *columns), meanings.get)


def _times(table: pa.Table) -> dict[str, pa.Array]:
    prefixes = {found[1] for name in table.column_names if (found := re.fullmatch("(.+)_date(time)?", name))}
    made = {}
    for prefix in sorted(prefixes):
        times = moment(table, prefix)
        made[f"{prefix}_datetime"] = times if prefix in _TIMES_OF_EVENTS else without_midnight(times)
        if f"{prefix}_date" in table.column_names:
            made[f"{prefix}_date"] = without_midnight(cells_of(table, f"{prefix}_date"))
    return made


def _codes(table: pa.Table) -> dict[str, pa.Array]:
    """A source value stands in only for a missing standard concept: "Sodium" may be that of urine."""
    made = {}
    for prefix in ("measurement", "observation", "procedure", "drug"):
        if f"{prefix}_source_value" not in table.column_names:
            continue
        source = cells_of(table, f"{prefix}_source_value")
        # Concepts from 2,000,000,000 on are a site's own. A drug's is a product, which only its name classes.
        concept = cells_of(table, f"{prefix}_concept_id").fill_null("")
        counts = pc.or_(
            pc.match_substring_regex(concept, r"^(\d{10,})?$"),
            rewritten(source, lambda code: code if _LOINC.fullmatch(code) else None).is_valid(),
        )
        local = rewritten(source, lambda code: f"source|{code}" if code in _KNOWN_CONCEPTS else code)
        made[f"{prefix}_local_code"] = local if prefix == "drug" else pc.if_else(counts, local, None)
    if {"drug_source_value", "drug_concept_id"} & set(table.column_names):
        names = cells_of(table, "drug_source_value")
        is_order = is_among(cells_of(table, "drug_type_concept_id"), concepts.DRUG_ORDERS)
        made["drug_status"] = pc.if_else(is_order, "ordered", None)
        # An order's quantity is what is to be dispensed, and is often left at 0.
        is_zero = pc.match_substring_regex(cells_of(table, "quantity"), r"^0+([.,]0*)?$")
        made["none_given"] = pc.if_else(pc.and_not(is_zero, is_order), "1", None)
        made["drug_by_name"] = pc.if_else(is_order, as_drug(names, ordered=True), as_drug(names))
    return made


def _values(table: pa.Table) -> dict[str, pa.Array]:
    named = {
        "unit_name": ("unit_concept_id", concepts.UNITS),
        "operator": ("operator_concept_id", concepts.OPERATORS),
        "answer": ("value_as_concept_id", concepts.ANSWERS),
        "route_name": ("route_concept_id", concepts.ROUTES),
        "is_inpatient": ("visit_concept_id", concepts.INPATIENT),
    }
    made = {
        name: _meanings(table, meanings, column)
        for name, (column, meanings) in named.items()
        if column in table.column_names
    }
    for name in ("unit", "route"):
        if f"{name}_name" in made:
            made[f"{name}_concept"] = rewritten(
                table[f"{name}_concept_id"], lambda concept: f"concept {concept}"
            )
    return made


def _fate(table: pa.Table) -> dict[str, pa.Array]:
    """Version 5.4 renamed discharge_to as discharged_to."""
    made = {}
    if any(name.startswith(("discharge_to", "discharged_to")) for name in table.column_names):
        concept = cells_of(table, "discharged_to_concept_id", "discharge_to_concept_id")
        source = cells_of(table, "discharged_to_source_value", "discharge_to_source_value")
        if "visit_detail_id" in table.column_names:  # the next place is usually another unit
            made["discharged_dead"] = rewritten(concept, concepts.DIED.get)
            made["disposition"] = rewritten(source, says_died)
        else:
            made["discharged_dead"] = rewritten(concept, lambda id: concepts.DIED.get(id, f"concept {id}"))
            made["disposition"] = rewritten(source, as_disposition)
    kinds = [
        name
        for name in ("visit_detail_type_concept_id", "visit_type_concept_id")
        if name in table.column_names
    ]
    if kinds:
        # The standard demands an end, so one is made up for a patient who is still there.
        made["still_patient"] = _meanings(table, {concepts.STILL_PATIENT: "1"}, *kinds)
    return made


FORMAT = Omop()
