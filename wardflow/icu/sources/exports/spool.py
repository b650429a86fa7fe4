"""More rows than memory holds, dealt into buckets that it does hold."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BUCKET_ROWS = 500_000
"""The size to aim a bucket at, and how many rows may wait in memory."""
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_UNPACKED = pa.ipc.IpcReadOptions(use_threads=False)


class Spool:
    """Rows that do not fit wait in a file in `folder`. It has no name, so not even a crash leaves it behind."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._waiting_rows = folder, 0
        self._file: IO[bytes] | None = None
        self._waiting: dict[int, list[pa.Table]] = defaultdict(list)
        self._written: dict[int, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._waiting.clear()
        if self._file:
            self._file.close()

    def add(self, rows: pa.Table, bucket: NDArray[np.integer]) -> None:
        """Put each row in its bucket. A row of bucket -1 is dropped."""
        sizes = np.bincount(bucket + 1)
        if (bucket[1:] < bucket[:-1]).any():
            rows = rows.take(np.argsort(bucket, kind="stable"))
        ends = np.cumsum(sizes)
        for number in np.flatnonzero(sizes[1:]).tolist():
            self._waiting[number].append(rows.slice(ends[number], sizes[number + 1]))
        self._waiting_rows += len(rows)
        if self._waiting_rows >= BUCKET_ROWS:
            self._write()

    def pieces(self, bucket: int) -> Iterator[pa.Table]:
        """A bucket's rows in the order in which they came, some at a time."""
        for offset, size in self._written[bucket]:
            assert self._file
            self._file.seek(offset)
            yield pa.ipc.open_stream(self._file.read(size), options=_UNPACKED).read_all()
        yield from self._waiting[bucket]

    def _write(self) -> None:
        self._file = self._file or TemporaryFile(dir=self._folder)  # noqa: SIM115
        for bucket, tables in self._waiting.items():
            if tables:
                rows, packed = pa.concat_tables(tables).combine_chunks(), pa.BufferOutputStream()
                with pa.ipc.new_stream(packed, rows.schema, options=_PACKED) as writer:
                    writer.write_table(rows)
                self._written[bucket].append((self._file.seek(0, 2), self._file.write(packed.getvalue())))
        self._waiting.clear()
        self._waiting_rows = 0
