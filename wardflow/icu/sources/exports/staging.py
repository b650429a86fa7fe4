"""One source file as Parquet pieces of text, named by role. Increments are kept in this form."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json, write_json, write_text
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import UNREADABLE, Source
from wardflow.icu.sources.accounts import FORGOTTEN
from wardflow.icu.sources.exports.layout import Layout
from wardflow.icu.sources.mapping import OF_OUTCOMES
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import TABLE_SUFFIX, Chunk

UNREADABLE_FILE = "unreadable-file.txt"
VARIED = ("row", "key", "time", "available", "updated")
"""Columns with too many different values for a dictionary."""
INDEX = "part.json"
_OF_LABELS = ("stays", "admissions", "patients", "merges", *OF_OUTCOMES)
"""What the tables hold whose lost row could turn a case into a negative."""
_NOT_DATA = ("readme", "license", "licence", "sha256sums", "md5sums", "changelog", "notes")


@dataclass(frozen=True)
class Part:
    """A staged file. Rows of a higher `night` replace those of a lower one."""

    folder: Path
    night: int = 0

    @property
    def index(self) -> dict[str, Any]:
        """`file`, its `ragged` rows, and `pieces`: the `name`, `table`, `holds` and `rows` of each.

        A piece also has its `account` and the rows that were `left_out`, unless release 0.1.0 staged it.
        """
        return read_json(self.folder / INDEX)

    @property
    def is_of_first_release(self) -> bool:
        return any("account" not in piece for piece in self.index["pieces"])

    @property
    def has_rows(self) -> bool:
        """`forget` may have taken them all."""
        return any(pq.read_metadata(self.folder / piece["name"]).num_rows for piece in self.index["pieces"])


def data_files(source: Source, layout: Layout) -> list[str]:
    """The files that may hold one of the tables."""

    def is_data(name: str) -> bool:
        is_formats_own = layout.format.other_suffix and layout.format.other_suffix.search(name)
        is_table = TABLE_SUFFIX.search(name) and not name.rpartition("/")[2].lower().startswith(_NOT_DATA)
        return bool(is_formats_own or is_table or len(source.hashes) == 1) and layout.wants(name)

    return list(filter(is_data, source.names))


def chunks_of(source: Source, name: str, layout: Layout) -> Iterator[Chunk]:
    if source.hashes[name] == UNREADABLE:
        raise UnreadableTable("it cannot be opened; check its permissions")
    return layout.format.read_file(source.root / name, name, layout.known, layout.encoding)


def stage_file(
    source: Source, name: str, layout: Layout, forgotten: Forgotten, quarantine: Path | None, folder: Path
) -> None:
    """Fill `folder`. A file that cannot be read is refused, since nobody can tell whose rows it held."""
    try:
        _stage(
            chunks_of(source, name, layout),
            forgotten.masked(name),
            layout,
            forgotten,
            folder,
        )
    except UnreadableTable as error:
        if source.hashes[name] != UNREADABLE:
            source.verify(name)
        where = f"File {source.names.index(name) + 1} of {len(source.names)}, in the order of their names,"
        if quarantine:
            write_text(quarantine / UNREADABLE_FILE, f"{forgotten.masked(name)!a}: {error}\n")
            where = f"The file named in {Path(*quarantine.parts[-3:]) / UNREADABLE_FILE}"
        raise DataRefused(f"{where} cannot be read: {error}.") from None
    source.verify(name)


def _stage(chunks: Iterator[Chunk], file: str, layout: Layout, forgotten: Forgotten, folder: Path) -> None:
    writers: dict[Any, tuple[pq.ParquetWriter, dict[str, Any]]] = {}
    ragged: list[int] = []
    with ExitStack() as stack:
        for chunk in chunks:
            for piece in layout.pieces(chunk):
                if piece.holds in _OF_LABELS and not layout.is_for_scoring:
                    _require_whole_rows(chunk, piece.table)
                key = (piece.account, piece.holds, *piece.rows.column_names)
                if key not in writers:
                    entry = {
                        "name": f"{len(writers)}.parquet",
                        "table": piece.table,
                        "holds": piece.holds,
                        "rows": 0,
                        "account": piece.account,
                        "left_out": Counter(),
                    }
                    writer = piece_writer(folder / str(entry["name"]), piece.rows.schema)
                    writers[key] = stack.enter_context(writer), entry
                rows = without_forgotten(piece.rows, forgotten)
                writers[key][0].write_table(rows)
                writers[key][1]["rows"] += len(rows)
                writers[key][1]["left_out"] += Counter(
                    {**piece.left_out, FORGOTTEN: len(piece.rows) - len(rows)}
                )
            ragged += chunk.ragged if writers else []
    write_json(
        folder / INDEX, {"file": file, "ragged": ragged, "pieces": [entry for _, entry in writers.values()]}
    )


def _require_whole_rows(chunk: Chunk, table: str) -> None:
    """Nobody can tell whose a broken row was, so no stay could be left out in its place."""
    if broken := sorted([*chunk.ragged, *chunk.stubs]):
        others = f", like {len(broken) - 1:,} more," if len(broken) > 1 else ""
        raise UnreadableTable(
            f"row {broken[0]:,}{others} does not fit the table {table}, and may tell of a death or another "
            "outcome. Correct it: it may be cut short, or have a separator in a cell without quotes"
        )


def piece_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    repetitive = [name for name in schema.names if name not in VARIED]
    return pq.ParquetWriter(
        path,
        schema,
        compression="lz4",
        use_dictionary=repetitive,
        write_statistics=False,
        dictionary_pagesize_limit=16 * 2**20,
    )


def without_forgotten(
    rows: pa.Table, forgotten: Forgotten, patient: str = "patient", stay: str = "stay"
) -> pa.Table:
    """`forgotten` must know their stays, as `links.linked` finds them: a stay's id may be another's as a patient."""
    if not forgotten:
        return rows
    rows = without(rows, patient, lambda name: forgotten.covers("icu", name))
    return without(rows, stay, lambda name: forgotten.covers("icu", None, name))


def without(rows: pa.Table, column: str, is_gone: Callable[[str], bool]) -> pa.Table:
    if column not in rows.column_names:
        return rows
    gone = list(filter(is_gone, pc.unique(rows[column]).drop_null().to_pylist()))
    return rows.filter(pc.invert(pc.is_in(rows[column], pa.array(gone, pa.string())))) if gone else rows
