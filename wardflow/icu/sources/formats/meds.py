"""The Medical Event Data Standard: one long table of coded events, with label files beside it."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.drugs import DRUG, ORDERED
from wardflow.icu.sources.exports.dispositions import as_disposition, says_died
from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import cells_of, is_among, rewritten, table_map
from wardflow.icu.sources.formats.mimic_iv import GAS_ITEMS, MIMIC_ITEMS, MIMIC_WORDS, SPECIMEN_ITEM
from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.variables import OR
from wardflow.icu.sources.vocabularies import standard_code
from wardflow.tabular.files import as_text

_SUBJECT = {"patient": "subject_id"}


def _item(code: str) -> str | None:
    """The part of a code that names what was measured or given.

    >>> [_item(code) for code in ("LAB//50813//mmol/L", "LOINC/8867-4", "ICD9/220045", "MEDICATION//START//Zosyn")]
    ['50813', '8867-4', None, 'prescription:Zosyn']
    """
    match code.split("//"):
        case [("GENDER" | "SEX") as fact, *_]:
            return fact
        case ["MEDICATION", "START", drug]:
            return ORDERED + drug
        case ["MEDICATION", drug] | ["MEDICATION", drug, "Administered"]:
            return DRUG + drug
        case ["PROCEDURE", "START", item]:
            return item
        case [kind, *_] if kind in ("DIAGNOSIS", "DRG", "MEDICATION") or kind.endswith("END"):
            return None
        case [whole]:
            return standard_code(*whole.partition("/")[::2])
        case [kind, item, *_]:
            return standard_code(kind, item) or standard_code(*item.partition("/")[::2]) or item
    return None


def _disposition(code: str) -> str | None:
    """What a discharge says of death. That from an ICU usually names only the unit."""
    kind, _, place = code.partition("_DISCHARGE//")
    return (as_disposition if kind == "HOSPITAL" else says_died)(place) if place else None


def _code_parts(table: pa.Table) -> dict[str, pa.Array]:
    """A code like LAB//50813//mmol/L is also known by its item, and ends in its unit or its value."""
    if not {"code", "subject_id"} <= set(table.column_names):
        return {}

    def aliases(code: str) -> str:
        parts = code.split("//")
        return OR.join(filter(None, [code, "//".join(parts[:2]) if len(parts) > 2 else None, _item(code)]))

    def part(position: int, count: int) -> Callable[[str], str | None]:
        return lambda code: parts[position] if len(parts := code.split("//", 2)) == count else None

    code = table["code"]
    is_gas = is_among(rewritten(code, _item), [*GAS_ITEMS, SPECIMEN_ITEM])
    gases = table.select([name for name in ("subject_id", "time") if name in table.column_names]).filter(
        is_gas
    )
    samples = pc.binary_join_element_wise(cells_of(gases, "subject_id"), cells_of(gases, "time"), "@")
    return {
        # MIMIC's id of the specimen is not kept, so a gas goes with what was charted at its time.
        "gas_sample": pc.replace_with_mask(pa.nulls(len(table), pa.string()), is_gas, samples),
        "is_death": rewritten(code, lambda text: "1" if text.startswith("MEDS_DEATH") else None),
        "discharged_dead": rewritten(code, _disposition),
        "codes": rewritten(code, aliases),
        # What starts goes on until its END row. Anything else is over at once.
        "ends": pc.if_else(pc.match_substring(as_text(code), "START"), None, table["time"])
        if "time" in table.column_names
        else code,
        "code_unit": rewritten(code, part(2, 3)),
        "code_value": rewritten(
            code, lambda text: part(1, 2)(text) if text.startswith(("GENDER", "SEX")) else None
        ),
        "code_site": rewritten(code, part(1, 2)),
    }


def _rows_with_code(holds: str, codes: str, **columns: Any) -> TableMap:
    return table_map(holds, None, where={"code": [codes]}, **_SUBJECT, **columns)


_STAY = {"stay": ["icustay_id", "stay_id"]}
_TABLES = {
    "stays": _rows_with_code("stays", "ICU_ADMISSION*", **_STAY, start="time", site="code_site", admission="hadm_id"),
    "stay_ends": _rows_with_code("stays", "ICU_DISCHARGE*", **_STAY, end="time", died="discharged_dead"),
    "admissions": _rows_with_code("admissions", "HOSPITAL_ADMISSION*", admission="hadm_id", start="time"),
    "admission_ends": _rows_with_code(
        "admissions", "HOSPITAL_DISCHARGE*", admission="hadm_id", end="time", died="discharged_dead"
    ),
    "specimens": _rows_with_code(
        "specimens", f"LAB//{SPECIMEN_ITEM}*", specimen_id="gas_sample", specimen="text_value",
        available="available_time",
    ),
    "births": _rows_with_code("patients", "MEDS_BIRTH*", birth="time"),
    "deaths": _rows_with_code("patients", "MEDS_DEATH*", death="time", died="is_death"),
    "events": table_map(
        "events", None, **_SUBJECT, **_STAY, time="time", available="available_time", code="codes", end="ends",
        value="numeric_value", text=["text_value", "code_value"], unit=["unit", "code_unit"],
        specimen_id="gas_sample", route="route",
    ),
    "codes": table_map("codes", "codes", code="code", description="description", parent="parent_codes"),
    "labels": table_map("labels", None, **_SUBJECT, time="prediction_time", label="boolean_value"),
}  # fmt: skip
_DIAGNOSES = ["DIAGNOSIS//*", "ICD9/*", "ICD9CM/*", "ICD10/*", "ICD10CM/*", "ICD10GM/*"]
_HISTORY = {
    "diagnosis_codes": table_map(
        "diagnoses", None, where={"code": _DIAGNOSES}, **_SUBJECT, admission="hadm_id", code="code", time="time",
        available="available_time",
    ),
    "drug_codes": table_map(
        "drugs", None, where={"codes": [f"*{DRUG}*", f"*{ORDERED}*", "RxNorm/*", "ATC/*"]}, **_SUBJECT, **_STAY,
        code="codes", time="time", available="available_time", route="route",
    ),
}  # fmt: skip


class Meds(MappedFormat):
    name = "meds"
    tables = _TABLES
    history_tables = _HISTORY
    codes = MIMIC_ITEMS
    words = MIMIC_WORDS
    # Stays are rows of the one table, so there are some only if the export has the codes for them.
    empty_stays_count = False

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        return _code_parts(table)

    def stop_codes(self, codes: Sequence[str]) -> tuple[str, ...]:
        return tuple(code.replace("START", "END") if "START" in code else f"*END//{code}" for code in codes)


FORMAT = Meds()
