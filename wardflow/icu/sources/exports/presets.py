"""Helpers with which a preset declares its tables and works out further columns."""

from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.mapping import TableMap
from wardflow.tabular.files import as_text


def table_map(
    holds: str, name: str | None, where: Any = None, values: Collection[str] = (), **columns: Any
) -> TableMap:
    """One of a preset's tables. Each further keyword is a role, with its column."""
    return TableMap.model_validate(
        {"holds": holds, "name": name, "columns": columns, "values": values, "where": where or {}}
    )


def rewritten(column: pa.Array | pa.ChunkedArray, rewrite: Callable[[str], str | None]) -> pa.Array:
    """The column as text, with `rewrite` called once for each distinct cell."""
    encoded = as_text(column).dictionary_encode()
    return pa.array(map(rewrite, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def cells_of(table: pa.Table, *names: str) -> pa.Array:
    """As text, the first of these columns that is filled. The table need not have any."""
    found = [as_text(table[name]) for name in names if name in table.column_names]
    return pc.coalesce(*found, pa.nulls(len(table), pa.string()))


def is_among(cells: pa.Array, words: Collection[str]) -> pa.Array:
    return pc.is_in(cells, pa.array(list(words), pa.string()))
