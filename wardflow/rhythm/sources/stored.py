"""Ingested strips, as the prediction log, the gate and erasure use them."""

import shutil
from pathlib import Path

import pandas as pd

from wardflow.core.forgotten import Forgotten
from wardflow.rhythm.config import RhythmSettings
from wardflow.rhythm.sources.ingest import ingest_unlabelled
from wardflow.rhythm.sources.strips import RECORDS, duration_s, read_records, strip_folder, write_records

ID = "record_id"


def ingest_for_scoring(
    path: str | Path, config: RhythmSettings, out: Path, forgotten: Forgotten, contract: object = None
) -> None:
    """Like the ingest stage, but needing no annotations and leaving no trace outside `out`."""
    ingest_unlabelled(Path(path), config.source, out, forgotten)


def reach(folder: Path) -> pd.Series:
    """Each strip's length in seconds, or 0 if it could not be read."""
    return pd.Series({record[ID]: duration_s(folder, record) for record in read_records(folder)}, dtype=float)


def identities(folder: Path) -> pd.DataFrame:
    """`id`, `patient_id` and `files` (those of this record alone), also of records that could not be read."""
    rows = [(record[ID], record["patient_id"], record["own_files"] or []) for record in read_records(folder)]
    return pd.DataFrame(rows, columns=["id", "patient_id", "files"])


def drop(folder: Path, ids: set[str]) -> None:
    """Remove every trace of these records. Untouched files keep their bytes."""
    records = read_records(folder)
    if dropped := [record for record in records if record[ID] in ids]:
        for record in dropped:
            if record["folder"] and (strip := strip_folder(folder, record)).exists():
                shutil.rmtree(strip)
        write_records(folder, [record for record in records if record[ID] not in ids])


def members(data: Path) -> pd.DataFrame:
    """`patient_id`, `id` and `split` of the cohort, from the folder of a model's data stages."""
    return pd.read_parquet(data / "labels" / RECORDS).rename(columns={ID: "id"})


def labelled(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / RECORDS)
