"""Read thousands of small CSV files at once, whatever their separator, title rows or line ends.

`split_rows` checks each file by itself, so that a bad one costs no other. `join_rows` parses them together.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.csv as pacsv
from numpy.typing import NDArray

from wardflow.tabular.cells import MISSING_WORDS
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import RAGGED_ROW, UnreadableTable
from wardflow.tabular.files import has_content
from wardflow.tabular.header import (
    LONG_LINE,
    MAX_LINE_CHARS,
    MAX_TITLE_LINES,
    TOTALS,
    find_header,
    name_key,
    respell,
    split_cells,
)

_UNIT_SEPARATOR = "\x1f"
_Names = tuple[str, ...]


@dataclass(frozen=True)
class Rows:
    """The lines under a header, each with exactly one unquoted cell per name."""

    names: tuple[str, ...]
    separator: str
    lines: list[str]


def split_rows(
    data: bytes, encoding: Encoding, required: Sequence[str], optional: Sequence[str] = ()
) -> Rows:
    """Find a file's header and check its lines. Names are in lower case, and spelled as they are asked for."""
    text = encoding.decode(data)
    if not text or text.isspace():
        raise UnreadableTable("the file is empty")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.rstrip("\n").split("\n")
    if len(text) > MAX_LINE_CHARS and max(map(len, lines)) > MAX_LINE_CHARS:
        raise UnreadableTable(LONG_LINE)
    position, separator, names = _header(lines, tuple(required), tuple(optional))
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
    keep = np.flatnonzero(has_content(table))
    if len(tables) == 1 and len(keep) == len(origin):
        return table, origin
    keep = keep[np.argsort(origin[keep], kind="stable")]
    return table.take(keep), origin[keep]


def _header(lines: list[str], required: _Names, optional: _Names) -> tuple[int, str, _Names]:
    with suppress(UnreadableTable):  # most files begin with the same line, which is then split only once
        return _header_among((lines[0],), required, optional)
    return _header_among(tuple(lines[: MAX_TITLE_LINES + 1]), required, optional)


@lru_cache(maxsize=8)
def _header_among(lines: tuple[str, ...], required: _Names, optional: _Names) -> tuple[int, str, _Names]:
    position, separator, names = find_header(lines, set(map(name_key, required + optional)))
    return position, separator, tuple(map(str.lower, respell(names, required, optional)))


def _tidy(body: list[str], header: str, separator: str, width: int, rows_above: int) -> list[str]:
    """Unquote the cells, and drop comments, rules and repeats of the header."""
    header_cells = next(split_cells([header], separator))
    lines = []
    for number, cells in enumerate(split_cells(body, separator), start=rows_above + 1):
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
