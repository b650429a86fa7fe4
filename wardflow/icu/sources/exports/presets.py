"""Helpers with which a preset declares its tables and works out further columns."""

from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa

from wardflow.icu.sources.mapping import TableMap
from wardflow.tabular.files import as_text


def table_map(
    holds: str, name: str | None, where: Any = None, values: Collection[str] = (), **columns: Any
) -> TableMap:
    """One of a preset's tables. Each further keyword is a role, with its column."""
    return TableMap.model_validate(
        {"holds": holds, "name": name, "columns": columns, "values": values, "where": where or {}}
    )


def rewritten(column: pa.ChunkedArray, rewrite: Callable[[str], str | None]) -> pa.Array:
    """The column as text, with `rewrite` called once for each distinct cell."""
    encoded = as_text(column).dictionary_encode()
    return pa.array(map(rewrite, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
