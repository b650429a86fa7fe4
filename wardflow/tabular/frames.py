"""Data frames, Arrow tables and lists of rows, as the text that a file of them would hold."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import as_text, require_exact_ids
from wardflow.tabular.header import name_key

MAX_COLUMNS = 2000


def text_table(given: object, ids: Container[str] = ()) -> pa.Table:
    """A table of text, null where empty. A frame's named index counts as columns. `ids` are keys of column names.

    >>> text_table([{"stay": 7, "value": 7.345}, {"stay": 7, "value": "<1"}, {"stay": 8}]).to_pydict()
    {'stay': ['7', '7', '8'], 'value': ['7.3450', '<1', None]}
    """
    columns: Sequence[tuple[Any, Any]]
    if isinstance(given, pd.DataFrame):
        levels = [name for name in given.index.names if name is not None and name not in given.columns]
        columns = [*((name, given.index.get_level_values(name)) for name in levels), *given.items()]
    elif hasattr(given, "__arrow_c_stream__"):
        table = pa.table(given)
        columns = list(zip(table.column_names, table.columns, strict=True))
    elif isinstance(given, list) and all(isinstance(row, Mapping) for row in given):
        names = dict.fromkeys(name for row in given for name in row)
        # Rows that share no names would make a table that is far larger than they are.
        if len(names) > MAX_COLUMNS or len(names) * len(given) > MAX_COLUMNS**2 + 20 * sum(map(len, given)):
            raise UnreadableTable("its rows have too many different columns")
        columns = [(name, [row.get(name) for row in given]) for name in names]
    else:
        raise UnreadableTable("it is no data frame, Arrow table or list of rows")
    try:
        texts = [_text(cells, str(name) if name_key(str(name)) in ids else None) for name, cells in columns]
        return pa.table(texts, names=[str(name) for name, _ in columns])
    except (UnicodeError, pa.ArrowException):
        raise UnreadableTable("it has a cell or a name that is not text, a number or a time") from None


def _text(cells: Any, id_name: str | None) -> pa.Array:
    try:
        array = cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _mixed_text(list(cells), id_name)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if id_name:
        require_exact_ids(array, id_name)
    if pa.types.is_duration(array.type):
        raise UnreadableTable("it has a column of durations; give numbers in the mapping's unit of time")
    if pa.types.is_timestamp(array.type) and _is_objects(cells):
        # Arrow would put times with several offsets, or with none, on the clock of the first.
        return pa.array([None if pd.isna(cell) else str(cell) for cell in cells], pa.string())
    text = as_text(array)
    # A reader of decimal commas would take 7.345 for thousands, and 7.3450 it cannot.
    is_float = pa.types.is_floating(array.type) or pa.types.is_decimal(array.type)
    return pc.replace_substring_regex(text, r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\10") if is_float else text


def _is_objects(cells: Any) -> bool:
    return isinstance(cells, list) or getattr(cells, "dtype", None) == "object"


def _mixed_text(cells: list[Any], id_name: str | None) -> pa.Array:
    """Each type is spelt as a column of it alone would be."""
    texts: list[str | None] = [None] * len(cells)
    for kind in set(map(type, cells)):
        rows = [row for row, cell in enumerate(cells) if type(cell) is kind]
        alike = [str(cells[row]) if kind is int else cells[row] for row in rows]
        pa.array(alike, from_pandas=True)  # raises for a type that no table holds
        for row, text in zip(rows, _text(alike, id_name).to_pylist(), strict=True):
            texts[row] = text
    return pa.array(texts, pa.string())
