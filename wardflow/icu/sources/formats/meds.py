"""The Medical Event Data Standard: one long table of coded events, with label files beside it."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import rewritten, table_map
from wardflow.icu.sources.formats.mimic_iv import MIMIC_ITEMS
from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.variables import OR
from wardflow.tabular.files import as_text

_SUBJECT = {"patient": "subject_id"}


def _code_parts(table: pa.Table) -> dict[str, pa.Array]:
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
    "stays": _rows_with_code("stays", "ICU_ADMISSION*", **_STAY, start="time", site="code_site"),
    "stay_ends": _rows_with_code("stays", "ICU_DISCHARGE*", **_STAY, end="time"),
    "admissions": _rows_with_code("admissions", "HOSPITAL_ADMISSION*", admission="hadm_id", start="time"),
    "admission_ends": _rows_with_code("admissions", "HOSPITAL_DISCHARGE*", admission="hadm_id", end="time"),
    "births": _rows_with_code("patients", "MEDS_BIRTH*", birth="time"),
    "deaths": _rows_with_code("patients", "MEDS_DEATH*", death="time"),
    "events": table_map(
        "events", None, **_SUBJECT, **_STAY, time="time", available="available_time", code="codes", end="ends",
        value="numeric_value", text=["text_value", "code_value"], unit=["unit", "code_unit"],
    ),
    "codes": table_map("codes", "codes", code="code", description="description", parent="parent_codes"),
    "labels": table_map("labels", None, **_SUBJECT, time="prediction_time", label="boolean_value"),
}  # fmt: skip


class Meds(MappedFormat):
    name = "meds"
    tables = _TABLES
    codes = MIMIC_ITEMS
    # Stays are rows of the one table, so there are some only if the export has the codes for them.
    empty_stays_count = False

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        return _code_parts(table)

    def stop_codes(self, codes: Sequence[str]) -> tuple[str, ...]:
        return tuple(code.replace("START", "END") if "START" in code else f"*END//{code}" for code in codes)


FORMAT = Meds()
