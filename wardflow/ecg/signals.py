"""The signal store: every usable ECG in standard form, memory-mapped, with its labels and split.

A sample is one int16: whole microvolts, or one of the lowest values to name the reason for its mask. So a
value cannot be read without its mask, and the store is half the size of float32 at an ECG's own resolution.
Samples lie in one file per shard, so that DVC stores only the shards that a night's new records changed.
The shards lie in data/ecg/validate, and each model's store is an index of them. DVC would turn hard links into copies.

`wardflow.ecg.scoring.records.records_from_ingested` gives new ECGs in the same form.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.core.errors import WardflowError
from wardflow.core.files import read_json, write_json
from wardflow.ecg.leads import RATE_HZ, Reason
from wardflow.waveforms.ages import UNREADABLE_AGE
from wardflow.waveforms.channels import LEADS

RECORD_COLUMNS = ("record_id", "patient_id", "time", "age", "sex", "site", "split", "samples")

_OPEN_SHARDS = 128  # each holds a file descriptor
_MASKED = -32768  # _MASKED + reason, for every reason but OBSERVED
_MASKED_BELOW = _MASKED + 16

_CODES = np.arange(2**16, dtype=np.uint16).view(np.int16)
_MILLIVOLTS = np.where(_CODES < _MASKED_BELOW, np.nan, _CODES / 1000).astype(np.float32)


def encode(
    millivolts: NDArray[np.floating[Any]], reasons: NDArray[np.uint8] | None = None
) -> NDArray[np.int16]:
    """Pack values and their mask into stored samples. A NaN with no reason given was not measured."""
    microvolts = millivolts * 1000
    np.rint(microvolts, out=microvolts)
    if not _MASKED_BELOW < microvolts.min(initial=0) <= microvolts.max(initial=0) < -_MASKED_BELOW:
        unfit = ~(np.abs(microvolts) < -_MASKED_BELOW)
        why = np.where(np.isnan(microvolts[unfit]), Reason.NOT_MEASURED, Reason.IMPLAUSIBLE)
        microvolts[unfit] = _MASKED + why
    codes = microvolts.astype(np.int16)
    if reasons is not None and reasons.any():
        masked = reasons != Reason.OBSERVED
        codes[masked] = reasons[masked].astype(np.int16) + _MASKED
    return codes


def decode(codes: NDArray[np.int16]) -> NDArray[np.float32]:
    """Stored samples as millivolts, NaN where masked."""
    return _MILLIVOLTS.take(codes.view(np.uint16))


def reasons_of(codes: NDArray[np.int16]) -> NDArray[np.uint8]:
    """The Reason of each stored sample."""
    return np.where(codes < _MASKED_BELOW, codes.astype(np.int32) - _MASKED, 0).astype(np.uint8)


class Signals:
    """ECGs as [12, samples] in millivolts at 100 Hz, leads in the order of LEADS, NaN where masked.

    Attributes:
        records: one row per ECG, sorted by record_id, with RECORD_COLUMNS. `split` is train, validation or
            test; `sex` is female or male; `time`, `age` (years), `sex` and `site` may be missing.
        label_names: sorted; they depend on training patients only.
        labels: float32 [records, labels] of 0 and 1. ECGs whose labels are unknown are not in the store,
            except training ECGs that have findings: they are `findings_only`, and `indices` leaves them out.
        finding_names, findings: likewise for all that the archive says of each ECG, whichever labels were
            chosen. Most formats have none.
        contract: the contract that the ECGs passed, as plain data. Keep it with a model, to score with.
    """

    leads = LEADS
    rate_hz = RATE_HZ

    def __init__(self, folder: Path | str) -> None:
        folder = self._folder = Path(folder).resolve()
        description = read_json(folder / "signals.json")
        table = pd.read_parquet(folder / "records.parquet")
        self.records: pd.DataFrame = table[list(RECORD_COLUMNS)]
        self.label_names: list[str] = description["label_names"]
        self.labels: NDArray[np.float32] = np.load(folder / "labels.npy").astype(np.float32)
        self.finding_names: list[str] = description["finding_names"]
        self.findings: NDArray[np.uint8] = np.load(folder / "findings.npy")
        self.findings_only: NDArray[np.bool_] = table["findings_only"].to_numpy(dtype=bool)
        self.contract: dict[str, Any] = description["contract"]
        self._offsets: list[int] = table["offset"].tolist()
        self._lengths: list[int] = table["samples"].tolist()
        self._shards: list[str] = table["shard"].tolist()
        self._map = lru_cache(_OPEN_SHARDS)(partial(_map_shard, folder))

    @classmethod
    def open(cls, folder: Path | str) -> Self:
        return cls(folder)

    def __reduce__(self) -> tuple[type[Self], tuple[Path]]:
        """A worker opens the store for itself."""
        return type(self), (self._folder,)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> NDArray[np.float32]:
        return decode(self._stored(index))

    def reasons(self, index: int) -> NDArray[np.uint8]:
        """[12, samples] of `Reason`: 0 where the sample is observed."""
        return reasons_of(self._stored(index))

    def indices(self, split: str) -> NDArray[np.intp]:
        """The positions of one split's labelled ECGs."""
        return np.flatnonzero((self.records["split"] == split) & ~self.findings_only)

    def crops(self, indices: ArrayLike, starts: ArrayLike, samples: int) -> NDArray[np.float32]:
        """[len(indices), 12, samples], each from its start. What lies outside a recording is NaN."""
        positions = np.asarray(indices)
        firsts = np.broadcast_to(starts, positions.shape)
        batch = np.full((len(positions), len(LEADS), samples), _MASKED + Reason.NOT_MEASURED, dtype=np.int16)
        for crop, index, start in zip(batch, positions.tolist(), firsts.tolist(), strict=True):
            lead_in = max(-start, 0)
            part = self._stored(index)[:, start + lead_in : max(start + samples, 0)]
            crop[:, lead_in : lead_in + part.shape[1]] = part
        return decode(batch)

    def _stored(self, index: int) -> NDArray[np.int16]:
        codes, offset = self._map(self._shards[index]), self._offsets[index]
        return codes[offset : offset + len(LEADS) * self._lengths[index]].reshape(len(LEADS), -1)


def shard_file(folder: Path, shard: str) -> Path:
    return folder / f"{shard}.int16"


def append_codes(file: BinaryIO, codes: NDArray[np.int16]) -> dict[str, int]:
    """Add an ECG to a shard, and say where it lies."""
    place = {"offset": file.tell() // 2, "samples": codes.shape[1]}
    file.write(np.ascontiguousarray(codes, dtype="<i2").data)
    return place


def write_index(
    folder: Path,
    records: pd.DataFrame,
    label_names: Sequence[str],
    labels: ArrayLike,
    contract: dict[str, Any],
    finding_names: Sequence[str] = (),
    findings: ArrayLike = (),
) -> None:
    """Write a store's index. `records` has RECORD_COLUMNS, and each ECG's shard and offset."""
    table = records.assign(findings_only=records.get("findings_only", False)).reset_index(drop=True)
    table = table.sort_values("record_id")[[*RECORD_COLUMNS, "findings_only", "shard", "offset"]]
    table = table.assign(age=table["age"].mask(table["age"] == UNREADABLE_AGE))
    table.to_parquet(folder / "records.parquet", index=False)
    np.save(folder / "labels.npy", np.asarray(labels, dtype=np.uint8)[table.index])
    found = np.asarray(findings, dtype=np.uint8).reshape(len(table), len(finding_names))
    np.save(folder / "findings.npy", found[table.index])
    names = {"label_names": list(label_names), "finding_names": list(finding_names)}
    description = {"leads": LEADS, "rate_hz": RATE_HZ, **names, "contract": contract}
    write_json(folder / "signals.json", description)


def _map_shard(folder: Path, shard: str) -> NDArray[np.int16]:
    """A shard from the store's own folder, where 0.1.0 kept it, or from the nearest `validate` above."""
    places = (
        shard_file(place, shard) for place in (folder, *(above / "validate" for above in folder.parents))
    )
    if not (path := next(filter(Path.exists, places), None)):
        raise WardflowError(
            "The samples of this signal store are not in data/ecg/validate. The store was moved out of its "
            "workspace, or the archive has changed since it was built: run its `signals` stage again."
        )
    # A plain view, because slicing numpy's memmap subclass costs more than copying a crop.
    return np.asarray(np.memmap(path, dtype="<i2", mode="r"))
