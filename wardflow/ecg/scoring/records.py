"""Ingested ECGs in the form that models were trained on. No labels, floors or Great Expectations are involved."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.ecg.config import EcgContract
from wardflow.ecg.data import dipole
from wardflow.ecg.data.standard import standardise
from wardflow.ecg.signals import decode
from wardflow.ecg.sources.ingest import RECORDS, write_records
from wardflow.ecg.sources.shards import read_shard, shard_path, write_shard
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.recording import INVALID_INT16, Channels, Recording, Unusable

BATCH_RECORDS = 256
BATCH_SAMPLES = 2**23

Contract = EcgContract | Mapping[str, Any]


class ScoringRecord(NamedTuple):
    record_id: str
    signal: NDArray[np.float32] | None
    """[12, samples] in millivolts, NaN where masked, as `Signals` gives them."""
    not_scored: str | None


class Shard(NamedTuple):
    path: Path
    ids: dict[str, str]
    """Of the records that are wanted, by file."""


def records_from_ingested(
    folder: Path, contract: Contract, patients: set[str] | None = None
) -> Iterator[list[ScoringRecord]]:
    """Batches of an ingested folder's records, or of those of `patients`.

    `contract` is the one that the model was trained under, as in `Signals.contract`.
    """
    for shard in shards_of(folder, patients):
        yield from batches(shard, contract)


def shards_of(folder: Path, patients: set[str] | None) -> list[Shard]:
    ids: dict[str, dict[str, str]] = {}
    with pq.ParquetFile(folder / RECORDS) as records:
        for row in records.read(["record_id", "patient_id", "file", "shard"], use_threads=False).to_pylist():
            if patients is None or row["patient_id"] in patients:
                ids.setdefault(row["shard"], {})[row["file"]] = row["record_id"]
    return [Shard(shard_path(folder, name), members) for name, members in ids.items()]


def batches(shard: Shard, contract: Contract) -> Iterator[list[ScoringRecord]]:
    batch: list[ScoringRecord] = []
    samples = 0
    for record in _records(shard, EcgContract.model_validate(contract)):
        batch.append(record)
        samples += 0 if record.signal is None else record.signal.size
        if len(batch) == BATCH_RECORDS or samples >= BATCH_SAMPLES:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


def write_probe(folder: Path) -> None:
    """Made-up records in ingested form: three rates, eight leads, and one with absent leads and a gap."""
    rng = np.random.default_rng(0)
    layouts = [(100, range(12)), (500, (0, 1, *range(6, 12))), (250, range(12)), (250, (1, 6, 10))]
    recordings = {}
    for number, (rate_hz, leads) in enumerate(layouts):
        millivolts = dipole.record(dipole.heart(list(dipole.FINDINGS)[:number], rng), 10, rate_hz, rng)
        values = np.rint(millivolts[list(leads)].T * 1000).astype(np.int16)
        if number == len(layouts) - 1:
            values[4 * rate_hz : 5 * rate_hz] = INVALID_INT16
        names, width = tuple(LEADS[lead] for lead in leads), len(leads)
        channels = Channels(names, ("uV",) * width, (1.0,) * width, (0.0,) * width, rate_hz, values)
        recordings[f"probe{number}"] = Recording((channels,))
    (folder / "shards").mkdir(parents=True, exist_ok=True)
    write_shard(shard_path(folder, "probe"), recordings.items())
    ids = list(recordings)
    write_records(folder, pd.DataFrame({"record_id": ids, "file": ids, "patient_id": ids, "shard": "probe"}))


def _records(shard: Shard, contract: EcgContract) -> Iterator[ScoringRecord]:
    for file, outcome in read_shard(shard.path):
        if file not in shard.ids:
            continue
        if isinstance(outcome, Unusable):
            yield ScoringRecord(shard.ids[file], None, outcome.reason)
            continue
        standard = standardise(outcome, contract)
        signal = None if standard.codes is None else decode(standard.codes)
        yield ScoringRecord(shard.ids[file], signal, standard.problem)
