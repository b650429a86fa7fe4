"""Ingested ECGs, as the prediction log, the gate and erasure use them."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.files import replacing
from wardflow.core.forgotten import Forgotten
from wardflow.core.sharding import shard_name
from wardflow.ecg.config import EcgData
from wardflow.ecg.sources.ingest import RECORDS
from wardflow.ecg.sources.label_rows import LabelRows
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
    """Remove every trace of these records, and the dated labels of patients who are left with none.

    Untouched files keep their bytes.
    """
    if not (folder / RECORDS).exists():
        return
    table = pq.read_table(folder / RECORDS)
    records = table.select([ID, "patient_id", "file", "shard"]).to_pandas()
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
    if labels := LabelRows.load(folder):
        labels.of(kept).save(folder)
    # The table keeps the columns that it has: one of 0.1.0 holds the labels too.
    shards = pa.array(kept["shard"].replace(renamed), pa.string())
    table = table.filter(~dropped.to_numpy()).set_column(table.column_names.index("shard"), "shard", shards)
    with replacing(folder / RECORDS) as draft:
        pq.write_table(table.combine_chunks(), draft)
    for shard in touched:
        shard_path(folder, shard).unlink()


def members(data: Path) -> pd.DataFrame:
    """`patient_id`, `id` and `split` of the cohort, from the folder of a model's data stages."""
    cohort = pd.read_parquet(data / "signals" / RECORDS, columns=["patient_id", ID, "split"])
    return cohort.rename(columns={ID: "id"})


def labelled(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / RECORDS, columns=["problem", "left_out"]).query(
        "problem.isna() & left_out.isna()"
    )
