"""Delimited text as people save it.

The separator, a byte-order mark, line ends, the case and spacing of column names, a title above the header,
empty rows, comments, a closing row of totals and the decimal mark make no difference.
Text is UTF-8.
"""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused

MAX_LINE_CHARS = 1_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_LINES = 50
RAGGED_ROW = "a row has more or fewer cells than the header"
MISSING_WORDS = ("", "NaN", "nan", "NA", "N/A", "#N/A", "null", "NULL", "None", "-")

_SEPARATORS = (",", ";", "\t", "|")
_UNIT_SEPARATOR = "\x1f"
TOTALS = ("total", "totals", "grandtotal", "sum")
_MISSING = {word.lower() for word in MISSING_WORDS}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?")
_Names = tuple[str, ...]
_SWAP_MARKS = str.maketrans(",.", ".,")


class UnreadableTable(DataRefused):
    """The text is not the table that was asked for. The message quotes none of it."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason} ({detail})" if detail else reason)
        self.reason = reason  # the same for every file with this fault, so that they can be counted


@dataclass(frozen=True)
class Rows:
    """The lines under a header, each with exactly one unquoted cell per name."""

    names: tuple[str, ...]
    separator: str
    lines: list[str]


@dataclass(frozen=True)
class Numbers:
    """Cells read as numbers. A cell that is empty, or says so, is NaN and has neither flag."""

    values: NDArray[np.float64]
    unparseable: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]  # like 1,234 in a file that never shows its decimal mark; NaN


def read_table(data: bytes, required: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    """A table of trimmed text columns with lower-case names; an empty cell is null.

    The header is the first line that has every `required` column. Those and the `optional` ones are matched
    by their letters and digits alone, and take the caller's spelling. A first column that has no name is
    `column_1`, and so on.

    >>> read_table(b"Export\\r\\n\\r\\nECG ID;Age\\r\\n007; 61\\r\\n;\\r\\n", ["ecg_id"]).to_pylist()
    [{'ecg_id': '007', 'age': '61'}]
    """
    table, _ = join_rows([split_rows(data, required, optional)], missing=[""])
    trimmed = [pc.utf8_trim_whitespace(column) for column in table.columns]
    cells = [pc.if_else(pc.equal(column, ""), None, column) for column in trimmed]
    table = pa.table(cells, names=table.column_names)
    return table.filter(_has_content(table))


def split_rows(data: bytes, required: Sequence[str], optional: Sequence[str] = ()) -> Rows:
    """Find a file's header and check its lines, without parsing them: `join_rows` does that in bulk."""
    text = data.decode("utf-8-sig", errors="replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.rstrip("\n").split("\n")
    if len(text) > MAX_LINE_CHARS and max(map(len, lines)) > MAX_LINE_CHARS:
        raise UnreadableTable(f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters")
    position, separator, names = _find_header(lines, tuple(required), tuple(optional))
    header, body = lines[position], lines[position + 1 :]
    if body and name_key(body[-1].partition(separator)[0]) in TOTALS:
        body.pop()
    is_regular = set(map(str.count, body, repeat(separator))) <= {len(names) - 1}
    if is_regular and '"' not in text and "\n#" not in text and header not in body:
        return Rows(names, separator, body)
    return Rows(names, _UNIT_SEPARATOR, _tidy(body, header, separator, len(names), position + 1))


def join_rows(
    files: Sequence[Rows], missing: Sequence[str] = MISSING_WORDS
) -> tuple[pa.Table, NDArray[np.int64]]:
    """One table of text from many files, in their order, and for each row the position of its file.

    Files with the same header are parsed in one call, which is what makes thousands of small ones fast.
    """
    alike = defaultdict(list)
    for position, rows in enumerate(files):
        alike[rows.names, rows.separator].append(position)
    tables, origins = [], []
    for (names, separator), positions in alike.items():
        lines = [line for position in positions for line in files[position].lines]
        tables.append(_parse(lines, names, separator, missing))
        origins.append(np.repeat(positions, [len(files[position].lines) for position in positions]))
    table = pa.concat_tables(tables, promote_options="default")
    origin = np.concatenate(origins)
    keep = np.flatnonzero(_has_content(table))
    if len(tables) == 1 and len(keep) == len(origin):
        return table, origin
    keep = keep[np.argsort(origin[keep], kind="stable")]
    return table.take(keep), origin[keep]


def parse_numbers(cells: pa.Array | pa.ChunkedArray, origin: NDArray[np.integer] | None = None) -> Numbers:
    """Read text as numbers. `origin` gives each cell's file, if there are several.

    A cell such as 1,234 or 1.234 follows the decimal mark of its file's other cells. Failing those, a point
    is a decimal point and a comma is ambiguous.

    >>> parse_numbers(pa.array(["36,6", "1.250", "7,345", "n/a"])).values.tolist()
    [36.6, 1250.0, 7.345, nan]
    """
    array = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    code = encoded.indices.to_numpy()
    readings = np.array([number_readings(text or "") for text in encoded.dictionary.to_pylist()]).reshape(
        -1, 3
    )
    with_point, with_comma, is_filled = readings.T
    only_point = np.isnan(with_comma) & ~np.isnan(with_point)
    only_comma = np.isnan(with_point) & ~np.isnan(with_comma)
    unparseable = np.isnan(with_point) & np.isnan(with_comma) & (is_filled == 1)
    values = np.where(only_comma, with_comma, with_point)[code]
    ambiguous = np.zeros(len(code), dtype=bool)
    # Read with a decimal comma, a cell is smaller if its mark is a comma and larger if it is a point.
    has_comma = np.abs(with_comma) < np.abs(with_point)
    if has_comma.any() or only_comma.any():
        file = np.zeros(len(code), dtype=int) if origin is None else origin
        votes = np.bincount(file, weights=(only_comma.astype(float) - only_point)[code])[file]
        values = np.where((votes > 0) & ~only_point[code], with_comma[code], values)
        ambiguous = (votes == 0) & has_comma[code]
        values[ambiguous] = np.nan
    return Numbers(values, unparseable[code], ambiguous)


def name_key(name: str) -> str:
    """What two spellings of one name have in common: its letters and digits, in lower case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).lower()))


@lru_cache(maxsize=65_536)
def number_readings(cell: str) -> tuple[float, float, bool]:
    """The cell's value if the decimal mark is a point, if it is a comma, and whether it says anything."""
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")
    return _with_point(text), _with_point(text.translate(_SWAP_MARKS)), text not in _MISSING


def _with_point(text: str) -> float:
    if _GROUPED.fullmatch(text):
        return float(re.sub(r"[, ']", "", text))
    return float(text) if _NUMBER.fullmatch(text) else np.nan


def _find_header(lines: list[str], required: _Names, optional: _Names) -> tuple[int, str, _Names]:
    if "\x00" in lines[0]:
        raise UnreadableTable("the file is not UTF-8 text; save it as UTF-8")
    nearest: Sequence[str] = required
    for position, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        separator, names, absent = as_header(line, required, optional)
        if len(absent) < len(nearest):
            nearest = absent
        if absent or not any(names):
            continue
        if not required and _is_title(names, lines[position + 1 : position + MAX_TITLE_LINES]):
            continue
        if "" in names:
            names = tuple(name or f"column_{number}" for number, name in enumerate(names, start=1))
        if len(set(names)) < len(names):
            raise UnreadableTable("the header names a column twice")
        return position, separator, names
    if not any(map(str.strip, lines)):
        raise UnreadableTable("the file is empty")
    others = f" and {len(nearest) - 4} more" if len(nearest) > 4 else ""
    raise UnreadableTable(f"no header has the column {', '.join(nearest[:4])}{others}")


def _is_title(names: _Names, following: list[str]) -> bool:
    """With no column to look for, a line with one cell is a title if a wider line follows."""
    widths = (sum(map(bool, as_header(line, (), ())[1])) for line in following)
    return sum(map(bool, names)) == 1 and any(width > 1 for width in widths)


@lru_cache(maxsize=64)
def as_header(line: str, required: _Names, optional: _Names) -> tuple[str, _Names, _Names]:
    """The line's separator, its cells as column names, and the required names that it lacks."""
    if max(map(line.count, _SEPARATORS)) >= MAX_COLUMNS:
        raise UnreadableTable(f"the file has more than the limit of {MAX_COLUMNS:,} columns")
    spelling = {name_key(name): name.lower() for name in required + optional}
    splits = {separator: next(_cells([line], separator)) for separator in _SEPARATORS}
    separator = max(splits, key=lambda separator: len(splits[separator]))
    names = tuple(spelling.get(name_key(cell), cell.strip().lower()) for cell in splits[separator])
    return separator, names, tuple(name for name in required if name.lower() not in names)


def _cells(lines: list[str], separator: str) -> Iterator[list[str]]:
    # A line break inside a quoted cell becomes the space that is added here.
    reader = csv.reader((f"{line} " for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error:
        raise UnreadableTable("a cell is too long; a quotation mark may be left open") from None


def _tidy(body: list[str], header: str, separator: str, width: int, rows_above: int) -> list[str]:
    """Unquote the cells, and drop comments, rules and repeats of the header."""
    header_cells = next(_cells([header], separator))
    lines = []
    for number, cells in enumerate(_cells(body, separator), start=rows_above + 1):
        filled = [cell for cell in cells if name_key(cell)] if len(cells) != width else cells
        is_comment = cells[0].startswith("#") and not any(map(str.strip, cells[1:]))
        if not filled or is_comment or cells == header_cells:
            continue
        if len(cells) < width or any(map(str.strip, cells[width:])):
            detail = f"row {number} has {len(cells)}, the header {width}"
            raise UnreadableTable(RAGGED_ROW, detail)
        lines.append(
            _UNIT_SEPARATOR.join(cell.replace(_UNIT_SEPARATOR, " ").strip() for cell in cells[:width])
        )
    return lines


def _parse(lines: list[str], names: _Names, separator: str, missing: Sequence[str]) -> pa.Table:
    types = dict.fromkeys(names, pa.string())
    if not lines:
        return pa.schema(types).empty_table()
    data = ("\n".join(lines) + "\n").encode()
    return pacsv.read_csv(
        pa.BufferReader(data),
        pacsv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(data) + 1, 1 << 23)),
        pacsv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
        pacsv.ConvertOptions(
            column_types=types,
            null_values=missing,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _has_content(table: pa.Table) -> NDArray[np.bool_]:
    filled = np.zeros(table.num_rows, dtype=bool)
    for column in table.columns:
        if not column.null_count:
            return np.ones_like(filled)
        if column.null_count < len(column):
            filled |= column.is_valid().to_numpy()
    return filled
