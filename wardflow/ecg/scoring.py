"""New ECGs in the form that models were trained on. No labels, floors or Great Expectations are involved."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wardflow.config.ecg_data import EcgContract, EcgData
from wardflow.ecg.readers import READERS, find_records, read_record, record_ids
from wardflow.ecg.recording import Unusable
from wardflow.ecg.signals import decode
from wardflow.ecg.standard import standardise
from wardflow.errors import DataRefused
from wardflow.files import sha256
from wardflow.manifest import UNREADABLE, Source

BATCH_RECORDS = 256
BATCH_SAMPLES = 2**23


class ScoringRecord(NamedTuple):
    record_id: str
    signal: NDArray[np.float32] | None
    """[12, samples] in millivolts, NaN where masked, as `Signals` gives them."""
    not_scored: str | None


def records_for_scoring(
    path: Path | str, config: EcgData, contract: EcgContract | Mapping[str, Any]
) -> Iterator[list[ScoringRecord]]:
    """Batches of every record in a folder, or of one record named by any of its files or by its stem.

    `contract` is the one that the model was trained under, as in `Signals.contract`.
    """
    rules = EcgContract.model_validate(contract)
    source, files = _records_at(Path(path), config)
    batch: list[ScoringRecord] = []
    samples = 0
    for record_id, file in zip(record_ids(files), files, strict=True):
        batch.append(record := ScoringRecord(record_id, *_signal(source, file, rules)))
        samples += 0 if record.signal is None else record.signal.size
        if len(batch) == BATCH_RECORDS or samples >= BATCH_SAMPLES:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


def _signal(
    source: Source, file: str, contract: EcgContract
) -> tuple[NDArray[np.float32] | None, str | None]:
    try:
        standard = standardise(read_record(source, file), contract)
    except Unusable as problem:
        return None, problem.reason
    return None if standard.codes is None else decode(standard.codes), standard.problem


def _records_at(path: Path, config: EcgData) -> tuple[Source, list[str]]:
    if file := _one_record(path):
        return Source(file.parent, _Neighbours(file.parent)), [file.name]
    source = Source.scan(path)
    files = list(find_records(source))
    if config.source.format == "ptb-xl" and any(file.startswith("records100/") for file in files):
        files = [file for file in files if not file.startswith("records500/")]  # the same ECGs again
    if not files:
        raise DataRefused(f"No ECG record is there: no file ends in {' or '.join(READERS)}.")
    return source, files


def _one_record(path: Path) -> Path | None:
    """The file that stands for the record, given that file, another of its stem, or the bare stem."""
    if path.is_dir():
        return None
    stem = path.with_suffix("") if path.exists() else path
    candidates = [path, *(Path(f"{stem}{suffix}") for suffix in READERS)]
    return next((file for file in candidates if file.suffix.lower() in READERS and file.is_file()), None)


class _Neighbours(Mapping[str, str]):
    """A folder's files, hashed when first asked for: one record may lie among a million."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._hashes: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self._hashes:
            if not (self._folder / name).is_file():
                raise KeyError(name)
            try:
                self._hashes[name] = sha256(self._folder / name)
            except OSError:
                self._hashes[name] = UNREADABLE
        return self._hashes[name]

    def __iter__(self) -> Iterator[str]:
        return (path.name for path in self._folder.iterdir() if path.is_file())

    def __len__(self) -> int:
        return sum(1 for _ in self)
