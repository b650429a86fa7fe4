"""Finding a table's header under any title, and its separator."""

import csv
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

from wardflow.tabular.errors import UnreadableTable

MAX_LINE_CHARS = 1_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_LINES = 50
LONG_LINE = (
    f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters, or a quotation mark is left open"
)
TOTALS = ("total", "totals", "grandtotal", "sum")

_SEPARATORS = (",", ";", "\t", "|")


def name_key(name: str) -> str:
    """What two spellings of one name have in common: its letters and digits, in lower case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).lower()))


def find_header(lines: Sequence[str], known: Collection[str]) -> tuple[int, str, list[str]]:
    """The header's position among a file's first lines, its separator, and its column names.

    >>> find_header(["Patient,all", "", "Stay ID;HR;;Temp", "7;80;;36,6"], {"patient", "stayid"})
    (2, ';', ['Stay ID', 'HR', 'column_3', 'Temp'])
    """
    if max(map(len, lines)) > MAX_LINE_CHARS:
        raise UnreadableTable(LONG_LINE)
    candidates = []
    for separator in _SEPARATORS:
        rows = [_line_cells(line, separator) for line in lines]
        position = header_position(rows, known)
        candidates.append((position, separator, rows[position]))
    # The wrong separator leaves each line whole, and a title of one word may be a known name.
    position, separator, cells = max(
        candidates, key=lambda found: (_count_known(found[2], known) * (len(found[2]) > 1), len(found[2]))
    )
    return position, separator, column_names(cells)


def header_position(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """Among rows about as wide as any, the first with the most `known` name keys; else the first of the widest."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    counts = [
        _count_known(cells, known) if 2 * width > max(widths) else 0
        for cells, width in zip(rows, widths, strict=True)
    ]
    best = counts if any(counts) else widths
    return best.index(max(best))


def column_names(cells: Sequence[str]) -> list[str]:
    """A header's cells, trimmed. A third column that has no name is `column_3`."""
    names = [cell.strip() or f"column_{number}" for number, cell in enumerate(cells, start=1)]
    if len(names) > MAX_COLUMNS:
        raise UnreadableTable(f"the file has more than the limit of {MAX_COLUMNS:,} columns")
    if len({name.casefold() for name in names}) < len(names):
        raise UnreadableTable("the header names a column twice")
    return names


def respell(names: Sequence[str], required: Sequence[str], optional: Sequence[str]) -> list[str]:
    """The names, with those that are asked for spelled as they are asked for. Each `required` one must be there."""
    spelling = {name_key(name): name for name in (*required, *optional)}
    names = column_names([spelling.get(name_key(name), name) for name in names])
    if absent := [name for name in required if name not in names]:
        others = f" and {len(absent) - 4} more" if len(absent) > 4 else ""
        raise UnreadableTable(f"no header has the column {', '.join(absent[:4])}{others}")
    return names


def split_cells(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Each row's cells without their quotes. They are not trimmed."""
    # A line break inside a quoted cell becomes the space that is added here.
    reader = csv.reader((f"{line} " for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error:
        raise UnreadableTable("a cell is too long; a quotation mark may be left open") from None


def _line_cells(line: str, separator: str) -> list[str]:
    """No cells if one is too long, as a whole line of a wide table is under the wrong separator."""
    try:
        return next(split_cells([line], separator))[: MAX_COLUMNS + 1]
    except UnreadableTable:
        return []


def _count_known(cells: Sequence[str], known: Collection[str]) -> int:
    return sum(key in known for key in set(map(name_key, cells)))
