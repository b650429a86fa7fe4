"""FHIR R4, as bulk NDJSON or bundles."""

from collections.abc import Collection, Iterator
from pathlib import Path
from types import MappingProxyType

from wardflow.icu.config import is_database
from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import table_map
from wardflow.icu.sources.formats.fhir.resources import FHIR_SUFFIX, read_resources
from wardflow.icu.sources.formats.mimic_iv import MIMIC_ITEMS
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.files import TABLE_SUFFIX, Chunk

_VERSION = {"status": "status", "updated": "updated"}
_PERIOD = {"patient": "patient", "start": "start", "end": "end", **_VERSION}
_TABLES = {
    "stays": table_map(
        "stays", "Encounter", where={"class": ["IMP", "ACUTE", "NONAC", "EMER", "OBSENC", "SS", "ICU", ""]},
        **_PERIOD, stay="id", site="location", parent="part_of",
    ),
    "admissions": table_map("admissions", "Encounter", **_PERIOD, admission="id"),
    "patients": table_map(
        "patients", "Patient", values=["gender"], patient="id", birth="birth", death="death", updated="updated"
    ),
    "merges": table_map("merges", "Patient", patient="id", into="replaced_by"),
    "events": table_map(
        "events", "Observation", **_VERSION, patient="patient", stay="encounter", key="id",
        time="effective", end="end", available="issued", code="code", description="display", value="value",
        text="text", unit="unit", comparator="comparator", absent="absent",
    ),
}  # fmt: skip


class Fhir(MappedFormat):
    name = "fhir"
    tables = _TABLES
    codes = MIMIC_ITEMS
    # The profile for vital signs gives a pulse oximeter's reading the code of arterial saturation.
    not_codes = MappingProxyType({"sao2": ("2708-6",)})
    files_name_tables = False
    other_suffix = FHIR_SUFFIX

    def check_path(self, path: str) -> None:
        if is_database(path):
            raise self._not_a_database()

    def read_file(self, path: Path, name: str, known: Collection[str], encoding: Encoding) -> Iterator[Chunk]:
        if TABLE_SUFFIX.search(FHIR_SUFFIX.sub("", name)):
            return super().read_file(path, name, known, encoding)
        return read_resources(path, encoding)


FORMAT = Fhir()
