"""FHIR R4, as bulk NDJSON or bundles."""

from collections.abc import Collection, Iterator
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pyarrow as pa

from wardflow.icu.config import is_database
from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import cells_of, is_among, table_map
from wardflow.icu.sources.formats.fhir.codings import SNOMED_CODES
from wardflow.icu.sources.formats.fhir.resources import FHIR_SUFFIX, read_resources
from wardflow.icu.sources.formats.mimic_iv import MIMIC_ITEMS, MIMIC_WORDS
from wardflow.tabular.columns import Columns, at, filled, is_filled, position_in
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.files import TABLE_SUFFIX, Chunk

_MODIFIED = "has a modifier extension, which may reverse its meaning"
_DEEPEST_NESTING = 4
_VERSION = {"status": "status", "updated": "updated"}
_PERIOD = {"patient": "patient", "start": "start", "end": "end", "died": "died", "open": "open", **_VERSION}
_TABLES = {
    "stays": table_map(
        "stays", "Encounter", where={"class": ["IMP", "ACUTE", "NONAC", "EMER", "OBSENC", "SS", "ICU", ""]},
        **_PERIOD, stay="id", site="location", parent="part_of", admission="part_of",
    ),
    "admissions": table_map("admissions", "Encounter", **_PERIOD, admission="id", inpatient="inpatient"),
    "patients": table_map(
        "patients", "Patient", values=["gender"], patient="id", birth="birth", death="death", died="died",
        updated="updated",
    ),
    "merges": table_map("merges", "Patient", patient="id", into="replaced_by"),
    "events": table_map(
        "events", "Observation", **_VERSION, patient="patient", stay="encounter", key="id",
        time="effective", end="end", available="issued", code="code", description="display", value="value",
        text="text", unit="unit", comparator="comparator", absent="absent",
        specimen="specimen", specimen_id="specimen_id", route="route", negated="negated", order_id="order_id",
    ),
    "medications": table_map("codes", "Medication", code="reference", description="display", parent="codes"),
    "specimens": table_map("specimens", "Specimen", specimen_id="id", patient="patient", specimen="type"),
}  # fmt: skip
_HISTORY = {
    "diagnosis_codes": table_map(
        "diagnoses", "Condition", **_VERSION, patient="patient", stay="encounter", admission="encounter", key="id",
        time="recorded", code="diagnosis", negated="negated",
    ),
    "drug_codes": table_map(
        "drugs", "Observation", where={"id": ["MedicationAdministration/*"]}, **_VERSION, patient="patient",
        stay="encounter", key="id", time="effective", code="code", route="route", negated="negated",
    ),
}  # fmt: skip


class Fhir(MappedFormat):
    name = "fhir"
    tables = _TABLES
    history_tables = _HISTORY
    codes = MappingProxyType(
        {
            name: (*MIMIC_ITEMS.get(name, ()), *SNOMED_CODES.get(name, ()))
            for name in MIMIC_ITEMS | SNOMED_CODES
        }
    )
    words = MIMIC_WORDS
    # The profile for vital signs gives a pulse oximeter's reading the code of arterial saturation.
    not_codes = MappingProxyType({"sao2": ("2708-6",)})
    files_name_tables = False
    doubts = (_MODIFIED,)
    other_suffix = FHIR_SUFFIX

    def left_out(self, table: str, rows: pa.Table) -> dict[str, pa.Array]:
        if table in ("stays", "admissions"):
            return {"is only planned": is_among(cells_of(rows, "status"), ["planned"])}
        return {
            _MODIFIED: cells_of(rows, "modified").is_valid(),
            "is about someone else than the patient": cells_of(rows, "focus").is_valid(),
        }

    def stay_rows(self, rows: Columns) -> Columns:
        """An encounter may be part of a part. The outermost is the admission."""
        newest_first = rows.select("stay", "parent").take(np.flatnonzero(is_filled(rows["parent"]))[::-1])
        admission = rows["admission"]
        for _ in range(_DEEPEST_NESTING):
            above = at(newest_first["parent"], position_in(admission, newest_first["stay"]))
            admission = filled(above, admission)
        return rows.assign(admission=admission)

    def check_path(self, path: str) -> None:
        if is_database(path):
            raise self._not_a_database()

    def read_file(self, path: Path, name: str, known: Collection[str], encoding: Encoding) -> Iterator[Chunk]:
        if TABLE_SUFFIX.search(FHIR_SUFFIX.sub("", name)):
            return super().read_file(path, name, known, encoding)
        return read_resources(path, encoding, conditions="diagnosis" in known)


FORMAT = Fhir()
