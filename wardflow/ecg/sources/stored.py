"""Ingested ECGs, as the prediction log, the gate and erasure use them."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from wardflow.core.files import replacing
from wardflow.core.forgotten import Forgotten
from wardflow.core.sharding import shard_name
from wardflow.ecg.config import EcgData
from wardflow.ecg.sources.ingest import RECORDS, write_records
from wardflow.ecg.sources.shards import read_shard, shard_path, write_shard
from wardflow.ecg.sources.unlabelled import ingest_unlabelled

ID = "record_id"


def ingest_for_scoring(
    path: str | Path, config: EcgData, out: Path, forgotten: Forgotten, contract: object = None
) -> None:
    """Like the ingest stage, but needing no labels and leaving no trace outside `out`."""
    ingest_unlabelled(Path(path), config, out, forgotten)


def reach(folder: Path) -> pd.Series:
    """0 for each record: an ECG is whole when it arrives."""
    return pd.Series(0.0, identities(folder)["id"])


def identities(folder: Path) -> pd.DataFrame:
    """`id`, `patient_id` and `files` (those of this record alone), also of records that could not be read."""
    names = {ID: "id", "patient_id": "patient_id", "own_files": "files"}
    if not (folder / RECORDS).exists():
        return pd.DataFrame(columns=list(names.values()))
    table = pq.read_table(folder / RECORDS, columns=list(names))
    files = [own or [] for own in table["own_files"].to_pylist()]
    return table.to_pandas().rename(columns=names).assign(files=pd.Series(files, dtype=object))


def drop(folder: Path, ids: set[str]) -> None:
    """Remove every trace of these records. Untouched files keep their bytes."""
    if not (folder / RECORDS).exists():
        return
    records = pd.read_parquet(folder / RECORDS)
    dropped = records[ID].isin(ids)
    if not dropped.any():
        return
    kept, touched = records[~dropped], records.loc[dropped, "shard"].unique()
    renamed = {}
    for shard, rest in kept[kept["shard"].isin(touched)].groupby("shard"):
        files = set(rest["file"])
        # The old name may be the hash of a dropped file's.
        renamed[shard] = shard_name(f"{min(files)} and {len(files)}")
        outcomes = read_shard(shard_path(folder, str(shard)))
        with replacing(shard_path(folder, renamed[shard])) as draft:
            write_shard(draft, (outcome for outcome in outcomes if outcome[0] in files))
    write_records(folder, kept.assign(shard=kept["shard"].replace(renamed)))
    for shard in touched:
        shard_path(folder, shard).unlink()


def members(data: Path) -> pd.DataFrame:
    """`patient_id`, `id` and `split` of the cohort, from a folder laid out as data/ecg/."""
    cohort = pd.read_parquet(data / "signals" / RECORDS, columns=["patient_id", ID, "split"])
    return cohort.rename(columns={ID: "id"})
