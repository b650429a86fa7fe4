"""More rows than memory holds, dealt into buckets that it does hold."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BUCKET_ROWS = 500_000
"""The size to aim a bucket at, and how many rows may wait in memory."""
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_UNPACKED = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class _Written:
    path: Path
    offset: int
    size: int

    def read(self) -> pa.Table:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return pa.ipc.open_stream(file.read(self.size), options=_UNPACKED).read_all()


@dataclass(frozen=True)
class Spool:
    """Rows by bucket. Unless they are few, it holds only their places in files, so jobs can pass it on."""

    _pieces: dict[int, list[pa.Table | _Written]]

    @classmethod
    def dealt(cls, tables: Iterable[tuple[pa.Table, NDArray[np.integer]]], folder: Path | None) -> "Spool":
        """Put each row in its bucket, and drop one of bucket -1. With no `folder`, all stay in memory."""
        spools, waiting, waiting_rows = [], defaultdict(list), 0
        for rows, bucket in tables:
            sizes = np.bincount(bucket + 1)
            is_in_order = (bucket[1:] >= bucket[:-1]).all()
            ordered, ends = (
                rows if is_in_order else rows.take(np.argsort(bucket, kind="stable")),
                sizes.cumsum(),
            )
            for number in np.flatnonzero(sizes[1:]).tolist():
                waiting[number].append(ordered.slice(ends[number], sizes[number + 1]))
            waiting_rows += len(rows)
            if folder and waiting_rows >= BUCKET_ROWS:
                spools.append(_write(waiting, folder))
                waiting, waiting_rows = defaultdict(list), 0
        return cls.joined([*spools, _write(waiting, folder) if folder else cls(waiting)])

    @classmethod
    def joined(cls, spools: Iterable["Spool"]) -> "Spool":
        pieces: dict[int, list[pa.Table | _Written]] = defaultdict(list)
        for spool in spools:
            for bucket, own in spool._pieces.items():
                pieces[bucket] += own
        return cls(dict(pieces))

    @property
    def buckets(self) -> list[int]:
        """Those that have rows."""
        return sorted(self._pieces)

    def pieces(self, bucket: int) -> Iterator[pa.Table]:
        """A bucket's rows in the order in which they came, some at a time."""
        for piece in self._pieces.get(bucket, ()):
            yield piece.read() if isinstance(piece, _Written) else piece


def _write(waiting: dict[int, list[pa.Table]], folder: Path) -> Spool:
    path = folder / uuid.uuid4().hex  # A job may run twice.
    pieces: dict[int, list[pa.Table | _Written]] = {}
    with path.open("wb") as file:
        for bucket, tables in waiting.items():
            rows, packed = pa.concat_tables(tables).combine_chunks(), pa.BufferOutputStream()
            with pa.ipc.new_stream(packed, rows.schema, options=_PACKED) as writer:
                writer.write_table(rows)
            pieces[bucket] = [_Written(path, file.tell(), file.write(packed.getvalue()))]
    return Spool(pieces)
