"""Read CSV, gzipped CSV, Excel or Parquet of any size, as a stream of tables."""

import codecs
import csv
import io
import re
import threading
import weakref
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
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

from wardflow.tabular.encoding import UTF_8, Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.header import (
    LONG_LINE,
    MAX_TITLE_LINES,
    TOTALS,
    column_names,
    find_header,
    header_position,
    name_key,
)

CHUNK_ROWS = 250_000
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 64 * 2**20
MAX_WORKBOOK_BYTES = 512 * 2**20
TABLE_SUFFIX = re.compile(r"\.(csv|tsv|psv|txt|tab|dat|parquet|pq|xlsx|xlsm|xls|ods)(\.gz)?$|\.gz$", re.I)
CUT_OFF = "its last row is incomplete, so it may be cut off or still being written"
_BLOCK_BYTES = 4 * 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, a sheet or a FHIR resource type. Text is not trimmed yet."""

    name: str
    table: pa.Table
    rows: NDArray[np.integer]  # 1 is the first row of data
    ragged: Sequence[int] = ()  # rows that could not be split into the header's columns
    not_data: int = 0  # how many blank rows, comments, totals and repeats of the header were dropped
    stubs: Sequence[int] = ()  # of those, the rows that may have been cut off after an id


def read_chunks(file: Path | bytes, name: str, known: Collection[str], encoding: Encoding) -> Iterator[Chunk]:
    """At least one chunk per table. The `name` says what kind of file it is, and `known` name keys find its header."""
    try:
        if name.lower().endswith(_PARQUET):
            yield from _parquet(file, name)
        elif name.lower().endswith(_WORKBOOKS):
            yield from _workbook(file, name, known)
        else:
            yield from _delimited(file, name, known, encoding)
    except UnicodeError:
        raise encoding.refusal() from None
    except (pa.ArrowException, OSError, zipfile.BadZipFile) as error:
        raise UnreadableTable(LONG_LINE if "straddl" in str(error) else "it is damaged or cut off") from None


def is_text_file(name: str) -> bool:
    """Whether an encoding applies to it. Excel and Parquet files have their own."""
    return not name.lower().endswith(_PARQUET + _WORKBOOKS)


@contextmanager
def open_as_utf8(file: Path | bytes, name: str, encoding: Encoding) -> Iterator[pa.NativeFile]:
    """The unpacked text. If it is said to be UTF-8 already, it passes unchecked."""
    source = pa.py_buffer(file) if isinstance(file, bytes) else str(file)
    with pa.input_stream(source, compression="gzip" if name.lower().endswith(".gz") else None) as stream:
        yield pa.transcoding_input_stream(stream, encoding.name, UTF_8)


def _size_bytes(file: Path | bytes) -> int:
    return len(file) if isinstance(file, bytes) else file.stat().st_size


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
    except pa.ArrowInvalid:  # a binary column of Parquet, such as of UUIDs, whose cells must stay distinct
        text = pa.array(
            [cell and cell.decode(errors="backslashreplace") for cell in array.to_pylist()], pa.string()
        )
    text = pc.utf8_trim(text, ' \t\r\n\xa0"')
    is_empty = pc.equal(text, "")
    return pc.if_else(is_empty, None, text) if is_empty.true_count else text


def require_exact_ids(column: pa.Array | pa.ChunkedArray, name: str) -> None:
    """Refuse floating-point ids that are too large for their type to hold every whole number."""
    if pa.types.is_floating(column.type):
        ids = column.to_numpy(zero_copy_only=False)
        if (np.abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1)).any():
            raise UnreadableTable(
                f"its column {name} has ids as {ids.dtype} numbers that are too large to keep their last digits, so "
                "different ids may have become one. Take them from their source again, as text or integers"
            )


def has_content(table: pa.Table) -> NDArray[np.bool_]:
    """For each row, whether some cell is not null."""
    filled = np.zeros(table.num_rows, dtype=bool)
    for column in table.columns:
        if not column.null_count:
            return np.ones_like(filled)
        if column.null_count < len(column):
            filled |= column.is_valid().to_numpy()
    return filled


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


def _parquet(content: Path | bytes, name: str) -> Iterator[Chunk]:
    with pq.ParquetFile(
        pa.BufferReader(content) if isinstance(content, bytes) else content, pre_buffer=False
    ) as file:
        column_names(file.schema_arrow.names)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        check_expansion(sum(group.total_byte_size for group in groups), _size_bytes(content))
        if not file.metadata.num_rows:
            yield Chunk(name, file.schema_arrow.empty_table(), np.arange(0))
        done, size = 0, min(CHUNK_ROWS, 40 * CHUNK_ROWS // max(len(file.schema_arrow), 1))
        for batch in file.iter_batches(size, use_threads=False):
            yield Chunk(name, pa.table(batch), done + 1 + np.arange(len(batch)))
            done += len(batch)


def _workbook(file: Path | bytes, name: str, known: Collection[str]) -> Iterator[Chunk]:
    from python_calamine import CalamineError, CalamineWorkbook

    source = io.BytesIO(file) if isinstance(file, bytes) else file
    if zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(unpacked, _size_bytes(file))
        if unpacked > MAX_WORKBOOK_BYTES:
            raise UnreadableTable(f"the workbook unpacks past the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB")
    try:
        book = CalamineWorkbook.from_object(io.BytesIO(file) if isinstance(file, bytes) else file)
        for title in book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            if sheet.height:
                yield from _sheet(f"{name}/{title}", iter(sheet.iter_rows()), known)
    except CalamineError:
        raise UnreadableTable("the workbook is damaged or has a password") from None


def _sheet(name: str, rows: Iterator[list[Any]], known: Collection[str]) -> Iterator[Chunk]:
    top = list(islice(rows, MAX_TITLE_LINES + 1))
    position = header_position([[_cell(cell) for cell in row] for row in top], known)
    names = column_names([_cell(cell) for cell in top[position]])
    body, done = [*top[position + 1 :], *islice(rows, CHUNK_ROWS)], 0
    while body or not done:
        yield _only_data(Chunk(name, table_of(names, body), done + 1 + np.arange(len(body))))
        done, body = done + max(len(body), 1), list(islice(rows, CHUNK_ROWS))


def _delimited(file: Path | bytes, name: str, known: Collection[str], encoding: Encoding) -> Iterator[Chunk]:
    with open_as_utf8(file, name, encoding) as stream:
        head = stream.read(_BLOCK_BYTES)
    header_bytes, separator, names = _header(head, known, encoding)
    yield Chunk(name, table_of(names, []), np.arange(0))
    if len(head) < _BLOCK_BYTES and not head[header_bytes:].strip():
        return
    odd, done, unpacked, last_column = _OddRows(names, separator), 0, 0, None
    with open_as_utf8(file, name, encoding) as text:
        is_native = isinstance(file, Path) and encoding.name == UTF_8
        stream = text if is_native else _in_arrow_memory(text, _size_bytes(file))
        stream.read(header_bytes)
        try:
            for table in _gathered(_batches(stream, names, separator, odd)):
                # A cell has a 4-byte offset here, and had a 1-byte separator in the file.
                unpacked += table.nbytes - 3 * table.num_rows * table.num_columns
                check_expansion(unpacked, _size_bytes(file))
                yield _only_data(Chunk(name, table, odd.numbers(done, len(table))))
                last_column = table.column(len(names) - 1)
                done += len(table)
        except pa.ArrowInvalid as error:
            # Arrow blames the number of columns if it cannot decode an odd row to hand it over.
            if re.search(r"invalid UTF8|Expected \d+ columns", str(error)) and not odd.are_too_many:
                raise encoding.refusal() from None
            raise
    if last_column is not None and _ends_inside_a_cell(file, last_column):
        raise UnreadableTable(f"{CUT_OFF}. If it is whole, end it with a line end")
    yield odd.chunk(name, done)


def _ends_inside_a_cell(file: Path | bytes, last_column: pa.ChunkedArray) -> bool:
    """Whether the file ends, without a line end, in a cell that is shorter than all above it, which are times."""
    cell, above = last_column[-1].as_py(), last_column[-1000:-1].drop_null()
    if not cell or len(above) < 5 or pc.min(pc.utf8_length(above)).as_py() <= len(cell):
        return False
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        stream.seek(-len(cell), io.SEEK_END)
        is_last = stream.read() == cell.encode()
    return is_last and pc.all(pc.match_substring_regex(above, r"^\d+[-/.]\d+[-/.]\d+")).as_py()


def _in_arrow_memory(text: pa.NativeFile, packed_bytes: int) -> pa.NativeFile:
    """Arrow reads ahead in a thread, which can hang Python's exit if it holds Python's bytes or runs its codecs."""
    copy = pa.BufferOutputStream()
    while block := text.read(_BLOCK_BYTES):
        copy.write(block)
        check_expansion(copy.tell(), packed_bytes)
    return pa.BufferReader(copy.getvalue())


def _header(head: bytes, known: Collection[str], encoding: Encoding) -> tuple[int, str, list[str]]:
    """How many bytes the header and the lines above it take, the separator, and the column names."""
    lines = [found[0] for found in islice(re.finditer(rb"[^\r\n]*(\r\n|\r|\n|$)", head), MAX_TITLE_LINES + 1)]
    # The block may end inside a character.
    text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
    if "\x00" in text[:1000]:
        raise encoding.refusal()
    if not text.strip():
        raise UnreadableTable("the file is empty")
    position, separator, names = find_header(
        re.split(r"\r\n?|\n", text, maxsplit=len(lines))[: len(lines)], known
    )
    return sum(map(len, lines[: position + 1])), separator, names


def _batches(
    stream: pa.NativeFile, names: list[str], separator: str, odd: "_OddRows"
) -> Iterator[pa.RecordBatch]:
    handler, released = odd.take, threading.Event()
    weakref.finalize(handler, released.set)
    try:
        yield from pacsv.open_csv(
            stream,
            pacsv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pacsv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pacsv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", "\\N"],
                strings_can_be_null=True,
            ),
        )
    finally:
        # Arrow may drop the handler in its own thread, which aborts the process if Python is exiting by then.
        del handler
        released.wait(timeout=1)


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
        return "error" if self.are_too_many else "skip"

    @property
    def are_too_many(self) -> bool:
        return len(self._lines) >= self._MOST

    def numbers(self, done: int, count: int) -> NDArray[np.int64]:
        """The row numbers of the next regular rows."""
        regular = done + 1 + np.arange(count)
        skipped = np.array([number for number, _ in self._lines], dtype=np.int64)
        return regular + np.searchsorted(skipped - np.arange(len(skipped)), regular, side="right")

    def chunk(self, name: str, regular_rows: int) -> Chunk:
        width, mended, ragged, stubs = len(self._names), {}, [], []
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
            elif cells and re.fullmatch(r"[\w.-]*\d[\w.-]*", cells[0]):
                stubs.append(number)
        if ragged and ragged[-1] == regular_rows + len(self._lines):
            raise UnreadableTable(CUT_OFF)
        table, not_data = (
            table_of(self._names, list(mended.values())),
            len(self._lines) - len(mended) - len(ragged),
        )
        return Chunk(name, table, np.array(list(mended), int), ragged, not_data, stubs)


def _has_code_first(rows: pa.Table) -> NDArray[np.bool_]:
    """Which rows that begin with Total are measurements: no sum has a date, nor a stay, a time and a value."""
    others, none = [as_text(column) for column in rows.columns[1:]], np.zeros(len(rows), dtype=int)
    dates = (
        pc.match_substring_regex(cells, r"\d+[-/]\w+[-/]\d|\d\.\d\d?\.\d{4}|\d:\d\d") for cells in others
    )
    dated = sum((date.fill_null(False).to_numpy(zero_copy_only=False) for date in dates), none)
    filled = sum((cells.is_valid().to_numpy(zero_copy_only=False) for cells in others), none)
    names_codes = bool(re.search("code|item|test|param|variable|name|label", name_key(rows.column_names[0])))
    return (filled >= 3) & ((dated > 0) | names_codes)


def _only_data(chunk: Chunk) -> Chunk:
    """Drop blank rows, and the repeats of the header, comments and totals that show in the first column."""
    first, name = chunk.table.column(0), chunk.table.column_names[0]
    totals = [spell(word) for word in (*TOTALS, "grand total") for spell in (str.lower, str.title, str.upper)]
    words = pa.array([name, f"\ufeff{name}"]).cast(first.type)
    found = pc.or_(pc.is_in(first, words), pc.starts_with(first, "# ").fill_null(False)).to_numpy()
    is_total = pc.is_in(first, pa.array(totals).cast(first.type)).to_numpy().copy()
    if is_total.any():
        is_total[is_total] = ~_has_code_first(chunk.table.filter(is_total))
        found = found | is_total
    if not (found := found | ~has_content(chunk.table)).any():
        return chunk
    not_data = chunk.not_data + int(found.sum())
    return replace(chunk, table=chunk.table.filter(~found), rows=chunk.rows[~found], not_data=not_data)
