"""The layout of the PhysioNet Challenge 2021 (Reyna et al.): WFDB records with SNOMED CT codes in their headers."""

import re
from collections.abc import Sequence
from posixpath import basename
from typing import Any

import pandas as pd
import pyarrow as pa

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.sources.catalog import SCHEMA, Catalog
from wardflow.ecg.sources.label_rows import NAMES, LabelRows
from wardflow.tabular.encoding import UTF_8
from wardflow.waveforms.archive import Archive
from wardflow.waveforms.readers import record_ids
from wardflow.waveforms.recording import MAX_HEADER_BYTES, Patient, Unusable, read_file, sex_of

_COMMENT = re.compile(r"^[ \t]*#[ \t]*(sex|dx)[ \t]*:(.*)$", re.IGNORECASE | re.MULTILINE)
_CODE = re.compile(r"\b\d{6,18}\b")
_SITES = {
    "A": "CPSC 2018",
    "Q": "CPSC 2018 Extra",
    "I": "INCART",
    "S": "PTB",
    "HR": "PTB-XL",
    "E": "Georgia",
    "JS": "Chapman-Shaoxing and Ningbo",
}


def read_catalog(source: Source, config: EcgLabels, encoding: str = UTF_8) -> Catalog:
    parts = Archive.of(source).wfdb_only().parts
    if not parts:
        raise DataRefused("The ECG source holds no record: no file ends in .hea.")
    rows = pd.DataFrame([_row(source, file) for file in parts])
    if rows["labels"].isna().all():
        raise DataRefused(
            "No header has a #Dx line of SNOMED CT codes. For labels in a table, set ecg.source.format to files."
        )
    labels = LabelRows(rows[["file"]], {"dx": pa.array(rows["labels"].tolist(), NAMES)}, ["dx"])
    return Catalog(rows.assign(patient_id=record_ids(parts)).reindex(columns=SCHEMA.names), parts, labels)


def read_patients(
    source: Source, files: Sequence[str], config: EcgLabels, encoding: str
) -> dict[str, Patient]:
    """The headers name no patient, so each record stands for one."""
    return dict(zip(files, map(Patient, record_ids(files)), strict=True))


def _row(source: Source, file: str) -> dict[str, Any]:
    try:
        header = read_file(source, file, "header", MAX_HEADER_BYTES).decode("utf-8-sig", errors="replace")
    except Unusable:
        header = ""  # the record's reader will say why
    said = {key.lower(): value.strip() for key, value in _COMMENT.findall(header.replace("\r", "\n"))}
    return {
        "file": file,
        "sex": sex_of(said.get("sex", "")),
        "site": _SITES.get(re.split(r"\d", basename(file))[0]),
        "labels": tuple(sorted(set(_CODE.findall(said.get("dx", ""))))) or None,
    }
