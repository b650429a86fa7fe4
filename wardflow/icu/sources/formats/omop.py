"""The OMOP Common Data Model, version 5."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import rewritten, table_map
from wardflow.icu.sources.mapping import TableMap
from wardflow.tabular.files import as_text

_STILL_PATIENT = "32220"
_CONCEPTS = {
    "heart_rate": "3027018", "resp_rate": "3024171", "temperature": "3020891", "spo2": "40762499",
    "sao2": "3016502", "sbp": "3004249", "dbp": "3012888", "map": "3027598", "creatinine": "3016723",
    "lactate": "3014111 3047181", "wbc": "3000905", "platelets": "3024929", "bilirubin_total": "3024128",
    "sodium": "3019550", "potassium": "3023103", "chloride": "3014576", "glucose": "3004501",
    "bun": "3013682", "calcium": "3006906", "hemoglobin": "3000963", "hematocrit": "3023314",
    "albumin": "3024561", "alt": "3006923", "ast": "3013721", "alp": "3035995", "weight": "3025315",
    "height": "3036277",
}  # fmt: skip
OMOP_CONCEPTS = {variable: tuple(concepts.split()) for variable, concepts in _CONCEPTS.items()}
_UNITS = {
    "8541": "/min", "8483": "/min", "586323": "Cel", "8653": "Cel", "9289": "[degF]", "8554": "%",
    "8876": "mm[Hg]", "8840": "mg/dL", "8753": "mmol/L", "8749": "umol/L", "8713": "g/dL", "8636": "g/L",
    "8751": "mg/L", "9557": "meq/L", "8848": "10*3/uL", "9444": "10*9/L", "8645": "U/L", "8923": "U/L",
    "8842": "ng/mL", "8555": "s", "9529": "kg", "8739": "[lb_av]", "8582": "cm", "9330": "[in_i]",
    "8587": "mL", "8482": "[pH]",
}  # fmt: skip
_OPERATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}


def _concept_columns(table: pa.Table) -> dict[str, pa.Array]:
    def unit(concept: str) -> str | None:
        return _UNITS.get(concept.removesuffix(".0"))

    def mapped(concept: str) -> str | None:
        return None if concept in ("0", "0.0") else concept

    names = table.column_names
    made = {name: rewritten(table[name], mapped) for name in names if name.endswith("_concept_id")}
    made |= {
        name: rewritten(table[name], lambda text: text.removesuffix(" 00:00:00"))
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
        made["unit_name"] = rewritten(made["unit_concept_id"], unit)
        made["unit_concept"] = rewritten(made["unit_concept_id"], lambda concept: f"concept {concept}")
    if "operator_concept_id" in made:
        made["operator"] = rewritten(
            made["operator_concept_id"], lambda c: _OPERATORS.get(c.removesuffix(".0"))
        )
    return made


def _moment(prefix: str) -> list[str]:
    return [f"{prefix}_datetime", f"{prefix}_date"]


def _visits(holds: str, table: str, prefix: str, **columns: Any) -> TableMap:
    return table_map(
        holds,
        table,
        patient="person_id",
        start=_moment(f"{prefix}_start"),
        end=_moment(f"{prefix}_end"),
        **columns,
    )


def _events(table: str, prefix: str, time: str, **columns: Any) -> TableMap:
    codes = [f"{prefix}_concept_id", f"{prefix}_source_value"]
    return table_map(
        "events", table, patient="person_id", key=f"{table}_id", time=_moment(time), code=codes, **columns
    )


_VALUE = {
    "value": "value_as_number",
    "text": ["value_as_string", "value_source_value"],
    "unit": ["unit_name", "unit_source_value", "unit_concept"],
    "comparator": "operator",
}
# Events find their stay by person and time: ids of visits and of visit details would be taken for each other.
_TABLES = {
    "stays": _visits("stays", "visit_detail", "visit_detail", stay="visit_detail_id", site="care_site_id"),
    "visits": _visits("stays", "visit_occurrence", "visit", stay="visit_occurrence_id", site="care_site_id"),
    "admissions": _visits("admissions", "visit_occurrence", "visit", admission="visit_occurrence_id"),
    "patients": table_map(
        "patients", "person", values=["gender"], patient="person_id", birth=["birth_datetime", "year_of_birth"]
    ),
    "deaths": table_map("patients", "death", patient="person_id", death=_moment("death")),
    "measurements": _events("measurement", "measurement", "measurement", **_VALUE),
    "observations": _events("observation", "observation", "observation", **_VALUE),
    "drugs": _events("drug_exposure", "drug", "drug_exposure_start", end=_moment("drug_exposure_end")),
    "procedures": _events("procedure_occurrence", "procedure", "procedure"),
}  # fmt: skip


class Omop(MappedFormat):
    name = "omop"
    tables = _TABLES
    fallbacks = (("stays", "visits"),)
    codes = OMOP_CONCEPTS
    needs_stays = True

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        made = _concept_columns(table)
        sources = [made[name] for name in ["gender_concept_id"] if name in made]
        sources += [as_text(table[name]) for name in ["gender_source_value"] if name in table.column_names]
        return made | ({"gender": pc.coalesce(*sources)} if sources else {})


FORMAT = Omop()
