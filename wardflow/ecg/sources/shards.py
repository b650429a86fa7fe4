"""Records as they were stored, in Parquet: a row for each group of channels, or one that says what is wrong."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.core.files import FORMAT_VERSION
from wardflow.waveforms.recording import Channels, Recording, Unusable

ROW_GROUP_BYTES = 2**22

_STEPS, _STEP_OFFSET = "steps of ", 127

SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "problem": pa.string(),
        "detail": pa.string(),
        "time": pa.timestamp("us"),
        "names": pa.list_(pa.string()),
        "units": pa.list_(pa.string()),
        "gains": pa.list_(pa.float64()),
        "baselines": pa.list_(pa.float64()),
        "rate_hz": pa.float64(),
        "dtype": pa.string(),
        "values": pa.large_binary(),  # [samples, channels], as `_packed` gives them
    },
    metadata={"format_version": str(FORMAT_VERSION)},
)

StoredRecord = tuple[str, Recording | Unusable]
"""The file that stands for a record, and its samples or why it could not be read."""


def shard_path(ingested: Path, shard: str) -> Path:
    return ingested / "shards" / f"{shard}.parquet"


def write_shard(path: Path, records: Iterable[StoredRecord]) -> None:
    """Store records by file. Only one row group is in memory at a time."""
    options = {"compression": {"values": "zstd"}, "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(path, SCHEMA, **options) as writer:
        rows: list[tuple[Any, ...]] = []
        size = 0
        for file, outcome in records:
            if isinstance(outcome, Unusable):
                rows.append((file, outcome.reason, outcome.detail, *[None] * (len(SCHEMA) - 3)))
                continue
            for group in outcome.groups:
                layout = group.names, group.units, group.gains, group.baselines, group.rate_hz
                rows.append((file, None, None, outcome.time, *layout, *_packed(group.values)))
                size += group.values.nbytes
            if size >= ROW_GROUP_BYTES:
                writer.write_table(_table(rows))
                rows, size = [], 0
        if rows:
            writer.write_table(_table(rows))


def read_shard(path: Path) -> Iterator[StoredRecord]:
    with pq.ParquetFile(path, memory_map=True) as shard:
        for number in range(shard.num_row_groups):
            table = shard.read_row_group(number, use_threads=False)
            *facts, values = table.columns
            samples = (cell.as_buffer() if cell.is_valid else None for cell in values)  # not copied
            rows = zip(*(column.to_numpy() for column in facts), samples, strict=True)
            for file, alike in groupby(rows, key=lambda row: row[0]):
                yield file, _outcome(list(alike))


def _table(rows: list[tuple[Any, ...]]) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)


def _outcome(rows: list[tuple[Any, ...]]) -> Recording | Unusable:
    _, problem, detail, time, *_ = rows[0]
    if problem is not None:
        return Unusable(problem, detail)
    groups = tuple(
        Channels(
            tuple(names.tolist()),
            tuple(units.tolist()),
            tuple(gains.tolist()),
            tuple(baselines.tolist()),
            float(rate_hz),
            _unpacked(dtype, values, len(names)),
        )
        for *_, names, units, gains, baselines, rate_hz, dtype, values in rows
    )
    return Recording(groups, time.item())


def _packed(values: NDArray[Any]) -> tuple[str, bytes]:
    """A name for the layout, and the bytes. Whole numbers become steps, with the first bytes of all, then the second.

    Most steps then fit one byte, so the rest are runs of zeros: zstd needs a third of the time, and 0.6 of the room.
    Steps wrap around, so nothing is lost.
    """
    if values.dtype.kind != "i":
        return values.dtype.str, values.tobytes()
    steps = np.ascontiguousarray(values + _STEP_OFFSET)
    steps[1:] -= values[:-1]
    return _STEPS + steps.dtype.str, steps.view(np.uint8).reshape(-1, steps.itemsize).T.tobytes()


def _unpacked(layout: str, data: Any, channels: int) -> NDArray[Any]:
    dtype = np.dtype(layout.removeprefix(_STEPS))
    if not layout.startswith(_STEPS):
        return np.frombuffer(data, dtype).reshape(-1, channels)
    steps = np.stack(list(np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)), axis=1).view(dtype)
    return (steps.reshape(-1, channels) - _STEP_OFFSET).cumsum(axis=0, dtype=dtype)
