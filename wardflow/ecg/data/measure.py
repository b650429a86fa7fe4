"""Every ingested record in standard form, with the measures that the contract's rules look at."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.core.files import sha256
from wardflow.core.progress import tally
from wardflow.core.store import Store
from wardflow.ecg.config import EcgContract
from wardflow.ecg.data.standard import standardise
from wardflow.ecg.leads import Reason
from wardflow.ecg.signals import append_codes, shard_file
from wardflow.ecg.sources.shards import read_shard, shard_path
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.links import link_or_copy
from wardflow.waveforms.recording import Unusable

_HASH = "hash.txt"
_SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "read": pa.bool_(),
        "fault": pa.string(),
        "detail": pa.string(),
        "known_units": pa.bool_(),
        "duration_s": pa.float64(),
        "amplitude_mv": pa.float64(),
        "usable_leads": pa.float64(),
        "derived_leads": pa.int64(),
        "bridged_gaps": pa.int64(),
        "offset": pa.int64(),
        "samples": pa.int64(),
        "masked": pa.list_(pa.int64()),  # [leads, reasons] flattened; null if nothing is masked
    }
)


def measure(ingested: Path, contract: EcgContract, out: Path, store: Store) -> pd.DataFrame:
    """Write each shard's samples to `out`. Returns the catalog, with `problem` for each unusable record.

    A shard is named by the hash of its samples, so an index of it changes when they do, and never points to others.
    """
    records = pq.read_table(ingested / "records.parquet").drop_columns("own_files").to_pandas()
    tables, names, done = [_SCHEMA.empty_table()], {}, 0
    paths = {shard: shard_path(ingested, shard) for shard in records["shard"].unique()}
    jobs = ((sha256(path), partial(_standardise_shard, path, contract)) for path in paths.values())
    for shard, folder in zip(paths, store.cached_each(jobs), strict=True):
        names[shard] = (folder / _HASH).read_text()
        link_or_copy(shard_file(folder, "samples"), shard_file(out, names[shard]))
        tables.append(pq.read_table(folder / "measures.parquet").cast(_SCHEMA))
        done += len(tables[-1])
        tally("Checked", done, len(records), "ECGs")
    records = records.merge(pa.concat_tables(tables).to_pandas(), on="file", validate="1:1")
    problem = records["fault"].fillna(records["problem"])
    return records.assign(problem=problem, shard=records["shard"].map(names)).drop(columns="fault")


def masked_samples(records: pd.DataFrame) -> NDArray[np.int64]:
    """[records, leads, reasons] counts of samples, for records that are usable."""
    counts = np.zeros((len(records), len(LEADS), len(Reason)), dtype=np.int64)
    counts[:, :, Reason.OBSERVED] = records[["samples"]].to_numpy(dtype=np.int64)
    for position in np.flatnonzero(records["masked"].notna()):
        counts[position] = records["masked"].iloc[position].reshape(counts.shape[1:])
    return counts


def _standardise_shard(path: Path, contract: EcgContract, folder: Path) -> None:
    rows: list[dict[str, Any]] = []
    with shard_file(folder, "samples").open("wb", buffering=2**20) as samples:
        for file, outcome in read_shard(path):
            if isinstance(outcome, Unusable):
                rows.append({"file": file, "read": False, "fault": outcome.reason, "detail": outcome.detail})
                continue
            standard = standardise(outcome, contract)
            row = {"file": file, "read": True, "fault": standard.problem}
            row |= vars(standard.quality)
            if standard.codes is not None:
                row |= append_codes(samples, standard.codes)
            if standard.masked is not None:
                row["masked"] = standard.masked.ravel()
            rows.append(row)
    (folder / _HASH).write_text(sha256(shard_file(folder, "samples"))[:32])
    pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), folder / "measures.parquet")
