"""Delimited text, Parquet and Excel files as a stream of tables of text."""

import csv
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.tabular.delimited import (
    MAX_COLUMNS,
    MAX_LINE_CHARS,
    MAX_TITLE_LINES,
    TOTALS,
    UnreadableTable,
    as_header,
    name_key,
)

CHUNK_ROWS = 250_000
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 64 * 2**20
MAX_WORKBOOK_BYTES = 512 * 2**20
LONG_LINE = (
    f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters, or a quotation mark is left open"
)
TABLE_SUFFIX = re.compile(r"\.(csv|tsv|psv|txt|tab|dat|parquet|pq|xlsx|xlsm|xls|ods)(\.gz)?$|\.gz$", re.I)
_BLOCK_BYTES = 4 * 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, a sheet or a FHIR resource type. Text is not trimmed yet."""

    name: str
    table: pa.Table
    rows: NDArray[np.integer]  # 1 is the first row of data
    ragged: Sequence[int] = ()  # rows that could not be split into the header's columns


def read_chunks(path: Path, name: str, known: Collection[str]) -> Iterator[Chunk]:
    """At least one chunk per table. The header is the first line with one of the `known` name keys."""
    try:
        if name.lower().endswith((".parquet", ".pq")):
            yield from _parquet(path, name)
        elif name.lower().endswith(_WORKBOOKS):
            yield from _workbook(path, name, known)
        else:
            yield from _delimited(path, name, known)
    except (pa.ArrowException, OSError, zipfile.BadZipFile) as error:
        raise UnreadableTable(LONG_LINE if "straddl" in str(error) else "it is damaged or cut off") from None


def open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def check_expansion(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes):
        raise UnreadableTable(f"it unpacks to more than the limit of {MAX_EXPANSION} times its size")


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Trimmed text, null where empty. A whole number has no decimal point, whatever its type."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        array = pc.binary_join(array.cast(pa.list_(pa.string())), "\x1f")
    if pa.types.is_nested(array.type):
        return pa.nulls(len(array), pa.string())
    if pa.types.is_floating(array.type):
        is_whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**62))
        whole = pc.if_else(is_whole, array, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(whole, pc.if_else(pc.is_nan(array), None, array.cast(pa.string())))
    try:
        text = array.cast(pa.string())
    except pa.ArrowInvalid:
        text = pa.array([cell and cell.decode(errors="replace") for cell in array.to_pylist()], pa.string())
    text = pc.utf8_trim(text, ' \t\r\n\xa0"')
    is_empty = pc.equal(text, "")
    return pc.if_else(is_empty, None, text) if is_empty.true_count else text


def table_of(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> pa.Table:
    """A table of text from rows of Python values, such as a sheet's or a database's."""
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.table([_column(cells) for cells in columns], names=list(names))


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, cells)) - {type(None)}
    if {date, datetime} <= kinds:  # a sheet gives midnight as a date
        cells = [f"{cell} 00:00:00" if type(cell) is date else cell for cell in cells]
    if kinds in ({str}, {float}):
        return as_text(pa.array(cells))
    return pa.array([None if cell is None else _cell(cell) for cell in cells], pa.string())


def _cell(value: Any) -> str:
    if (
        isinstance(value, datetime) and value.microsecond >= 999_000
    ):  # a sheet keeps times as fractions of days
        return str(value + (datetime.resolution * (10**6 - value.microsecond)))
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _parquet(path: Path, name: str) -> Iterator[Chunk]:
    with pq.ParquetFile(path) as file:
        _check_names(file.schema_arrow.names)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        check_expansion(sum(group.total_byte_size for group in groups), path.stat().st_size)
        yield Chunk(name, file.schema_arrow.empty_table(), np.arange(0))
        done, size = 0, min(CHUNK_ROWS, 40 * CHUNK_ROWS // max(len(file.schema_arrow), 1))
        for batch in file.iter_batches(size, use_threads=False):
            yield Chunk(name, pa.table(batch), done + 1 + np.arange(len(batch)))
            done += len(batch)


def _workbook(path: Path, name: str, known: Collection[str]) -> Iterator[Chunk]:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(unpacked, path.stat().st_size)
        if unpacked > MAX_WORKBOOK_BYTES:
            raise UnreadableTable(f"the workbook unpacks past the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB")
    try:
        book = CalamineWorkbook.from_path(path)
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            if sheet.height:
                yield from _sheet(f"{name}/{title}", iter(sheet.iter_rows()), known)
    except CalamineError:
        raise UnreadableTable("the workbook is damaged or has a password") from None


def _sheet(name: str, rows: Iterator[list[Any]], known: Collection[str]) -> Iterator[Chunk]:
    top = list(islice(rows, MAX_TITLE_LINES + 1))
    position = _header_position([[_cell(cell) for cell in row] for row in top], known)
    names = _names([_cell(cell) for cell in top[position]])
    body, done = [*top[position + 1 :], *islice(rows, CHUNK_ROWS)], 0
    while body or not done:
        yield _without_furniture(Chunk(name, table_of(names, body), done + 1 + np.arange(len(body))))
        done, body = done + max(len(body), 1), list(islice(rows, CHUNK_ROWS))


def _delimited(path: Path, name: str, known: Collection[str]) -> Iterator[Chunk]:
    header_bytes, separator, names = _find_header(path, known)
    yield Chunk(name, table_of(names, []), np.arange(0))
    with open_bytes(path) as stream:
        stream.read(header_bytes)
        if not stream.read(_BLOCK_BYTES).strip():
            return
    with open_bytes(path) as stream:
        stream.read(header_bytes)
        odd = _OddRows(names, separator)
        reader = pacsv.open_csv(
            stream,
            pacsv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pacsv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=odd.take,
            ),
            pacsv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                null_values=["", "\\N"],
                strings_can_be_null=True,
            ),
        )
        done = unpacked = 0
        for table in _gathered(reader):
            # A cell has a 4-byte offset here, and had a 1-byte separator in the file.
            unpacked += table.nbytes - 3 * table.num_rows * table.num_columns
            check_expansion(unpacked, path.stat().st_size)
            yield _without_furniture(Chunk(name, table, odd.numbers(done, len(table))))
            done += len(table)
        yield odd.chunk(name, done)


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= CHUNK_ROWS or len(waiting) == 8:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)


class _OddRows:
    """Lines with more or fewer cells than the header: comments, rules, spare separators and real faults."""

    _MOST = 1_000_000

    def __init__(self, names: Sequence[str], separator: str) -> None:
        self._names, self._separator = names, separator
        self._lines: list[tuple[int, str]] = []

    def take(self, row: Any) -> str:
        self._lines.append((row.number, row.text))
        return "skip" if len(self._lines) < self._MOST else "error"

    def numbers(self, done: int, count: int) -> NDArray[np.int64]:
        """The row numbers of the next regular rows."""
        regular = done + 1 + np.arange(count)
        skipped = np.array([number for number, _ in self._lines], dtype=np.int64)
        return regular + np.searchsorted(skipped - np.arange(len(skipped)), regular, side="right")

    def chunk(self, name: str, regular_rows: int) -> Chunk:
        width, mended, ragged = len(self._names), {}, []
        for number, text in self._lines:
            if len(text) > csv.field_size_limit() or (text.count('"') % 2 and "\n" in text.strip()):
                raise UnreadableTable(LONG_LINE)
            cells = next(csv.reader([text], delimiter=self._separator, skipinitialspace=True), [])
            if len(cells) >= width and not any(map(str.strip, cells[width:])):
                mended[number] = cells[:width]
            elif (
                sum(map(bool, map(name_key, cells))) > 1
                and text[0] != "#"
                and name_key(cells[0]) not in TOTALS
            ):
                ragged.append(number)
        if ragged and ragged[-1] == regular_rows + len(self._lines):
            raise UnreadableTable("its last row is incomplete, so it may be cut off or still being written")
        return Chunk(name, table_of(self._names, list(mended.values())), np.array(list(mended), int), ragged)


def _find_header(path: Path, known: Collection[str]) -> tuple[int, str, list[str]]:
    """How many bytes the header and the lines above it take, the separator, and the column names."""
    with open_bytes(path) as stream:
        head = stream.read(_BLOCK_BYTES)
    if b"\x00" in head[:1000]:
        raise UnreadableTable("it is not UTF-8 text; save it as UTF-8")
    if not head.strip():
        raise UnreadableTable("it is empty")
    lines = [found[0] for found in islice(re.finditer(rb"[^\r\n]*(\r\n|\r|\n|$)", head), MAX_TITLE_LINES + 1)]
    if max(map(len, lines)) > MAX_LINE_CHARS:
        raise UnreadableTable(LONG_LINE)
    texts = [line.decode("utf-8-sig", errors="replace").strip("\r\n") for line in lines]
    headers = [as_header(text, (), ()) for text in texts]
    position = _header_position([names for _, names, _ in headers], known)
    separator = headers[position][0]
    cells = next(csv.reader([texts[position]], delimiter=separator, skipinitialspace=True))
    return sum(map(len, lines[: position + 1])), separator, _names(cells)


def _header_position(lines: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """Among lines about as wide as any, the first with a known name; failing that, the first of the widest."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in lines]
    for position, cells in enumerate(lines):
        if 2 * widths[position] > max(widths) and any(name_key(cell) in known for cell in cells):
            return position
    return widths.index(max(widths))


def _names(cells: Sequence[str]) -> list[str]:
    names = [cell.strip() or f"column_{number}" for number, cell in enumerate(cells, start=1)]
    _check_names(names)
    return names


def _check_names(names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise UnreadableTable(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    if len({name.casefold() for name in names}) < len(names):
        raise UnreadableTable("its header names a column twice")


def _without_furniture(chunk: Chunk) -> Chunk:
    """Drop repeats of the header, comments and totals, which all show in the first column."""
    first, name = chunk.table.column(0), chunk.table.column_names[0]
    totals = [spell(word) for word in (*TOTALS, "grand total") for spell in (str.lower, str.title, str.upper)]
    words = pa.array([name, f"\ufeff{name}", *totals]).cast(first.type)
    found = pc.or_(pc.is_in(first, words), pc.starts_with(first, "# ").fill_null(False)).to_numpy()
    return Chunk(chunk.name, chunk.table.filter(~found), chunk.rows[~found]) if found.any() else chunk
