"""PTB-XL (Wagner et al. 2020), as PhysioNet publishes it. The table decides which records exist."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pandas as pd
import pyarrow as pa

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.sources.catalog import (
    Catalog,
    ages,
    numbers,
    one_row_per_record,
    sites,
    text_table,
    times,
)
from wardflow.ecg.sources.label_rows import NAMES, LabelRows
from wardflow.tabular.cells import identifiers
from wardflow.tabular.encoding import UTF_8
from wardflow.waveforms import readers
from wardflow.waveforms.recording import Patient

DATABASE, STATEMENTS = "ptbxl_database.csv", "scp_statements.csv"

_REQUIRED = ("patient_id", "scp_codes")
_OPTIONAL = ("filename_lr", "filename_hr", "strat_fold", "recording_date", "age", "sex", "site")
_FOLDS = {**dict.fromkeys(range(1, 9), "train"), 9: "validation", 10: "test"}
# Only the keys: most rhythm statements are published with likelihood 0, which means "not stated".
_CODE = re.compile(r"""['"]([^'"]+)['"]\s*:""")


def read_catalog(source: Source, config: EcgLabels, encoding: str = UTF_8) -> Catalog:
    database = _find(source, DATABASE)
    table = text_table(source, database, encoding, "PTB-XL table", _REQUIRED, _OPTIONAL)
    table = table.reindex(columns=[*_REQUIRED, *_OPTIONAL]).astype("str")
    statements = text_table(
        source, _find(source, STATEMENTS), encoding, "PTB-XL statement list", ("diagnostic_class", "rhythm")
    )
    sets = _label_sets(statements)
    said = [_CODE.findall(codes.upper()) for codes in table["scp_codes"].fillna("").tolist()]
    rows = pd.DataFrame(
        {
            "file": _files(source, database[: -len(DATABASE)], table),
            "patient_id": identifiers(table["patient_id"]),
            "time": times(table["recording_date"], config.day_first, config.time_zone),
            "age": ages(table["age"]),
            "sex": numbers(table["sex"]).map({0: "male", 1: "female"}),
            "site": sites(table["site"]),
            "split": numbers(table["strat_fold"]).map(_FOLDS).astype("str"),
            "findings": [_labels(codes, sets["statements"], sets["superclasses"]) for codes in said],
        }
    )
    labels = LabelRows(
        rows[["file", "split"]],
        {
            name: pa.array([_labels(codes, label_of) for codes in said], NAMES)
            for name, label_of in sets.items()
        },
        usual=["superclasses"],
        sets={name: sorted(set(label_of.values())) for name, label_of in sets.items()},
    )
    records = one_row_per_record(rows)
    return Catalog(records, {file: _parts(source, file) for file in records["file"].tolist()}, labels)


def read_patients(
    source: Source, files: Sequence[str], config: EcgLabels, encoding: str
) -> dict[str, Patient]:
    """The patient of each of these files that the table names, at either rate."""
    database = _find(source, DATABASE)
    patients = _patients(source.root, database, source.hashes[database], encoding)
    return {file: patients[file] for file in files if file in patients}


@lru_cache(maxsize=1)
def _patients(root: Path, database: str, sha256: str, encoding: str) -> dict[str, Patient]:
    """Cached for a loaded model that scores one record at a time."""
    source, columns = Source(root, {database: sha256}), ("filename_lr", "filename_hr")
    table = text_table(source, database, encoding, "PTB-XL table", ["patient_id"], ["age", *columns])
    table = table.reindex(columns=["patient_id", "age", *columns]).astype("str")
    rows = table.melt(["patient_id", "age"]).dropna(subset=["patient_id", "value"])
    headers = database[: -len(DATABASE)] + rows["value"].astype("str").str.replace("\\", "/") + ".hea"
    patients = map(Patient, identifiers(rows["patient_id"]).tolist(), ages(rows["age"]).tolist())
    return dict(zip(headers.tolist(), patients, strict=True))


def _find(source: Source, table: str) -> str:
    found = [name for name in source.names if f"/{name.lower()}".endswith(f"/{table}")]
    if not found:
        raise DataRefused(f"The ECG source has no {table}. Name the folder that holds PTB-XL's two tables.")
    if len(found) > 1:
        raise DataRefused(f"The ECG source has {len(found)} copies of {table}. Name the folder of one.")
    return found[0]


def _files(source: Source, folder: str, table: pd.DataFrame) -> list[str]:
    """Each row's header at 100 Hz, or at 500 Hz if that is all there is."""
    if table[["filename_lr", "filename_hr"]].isna().all(axis=1).any():
        raise DataRefused("The PTB-XL table has rows with neither filename_lr nor filename_hr.")
    low, high = (
        (folder + table[first].fillna(table[second]).str.replace("\\", "/") + ".hea").tolist()
        for first, second in (("filename_lr", "filename_hr"), ("filename_hr", "filename_lr"))
    )
    there = source.hashes
    return [hr if lr not in there and hr in there else lr for lr, hr in zip(low, high, strict=True)]


def _parts(source: Source, header: str) -> list[str]:
    """As published, the signal file shares its header's stem, which saves opening every header twice."""
    signal_file = header.removesuffix(".hea") + ".dat"
    return [signal_file] if signal_file in source.hashes else readers.parts(source, header)


def _label_sets(table: pd.DataFrame) -> dict[str, dict[str, str]]:
    """For each set, the label that each SCP code counts towards."""
    # The codes' column has no name as published.
    codes = table[
        next((name for name in table if name.lower().startswith(("column_", "unnamed"))), table.columns[0])
    ]
    sets = {
        "superclasses": table["diagnostic_class"],
        "statements": codes,
        "rhythm": codes.where(numbers(table["rhythm"]) == 1),
    }
    return {
        name: dict(pd.DataFrame({"code": codes.str.upper(), "label": labels}).dropna().to_numpy().tolist())
        for name, labels in sets.items()
    }


def _labels(codes: list[str], *sets: dict[str, str]) -> tuple[str, ...] | None:
    """As in the published benchmark, an ECG with no statement from the set is unlabelled, not negative."""
    return tuple(sorted({label_of[code] for label_of in sets for code in codes if code in label_of})) or None
