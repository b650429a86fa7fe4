"""Read a table that fits in memory, whatever kind of file holds it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import RAGGED_ROW, UnreadableTable
from wardflow.tabular.files import Chunk, as_text, has_content, read_chunks
from wardflow.tabular.header import name_key, respell

USUAL_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")


def usual_names(stem: str) -> list[str]:
    """What a table's file may be called. Where a folder has several, the earliest counts."""
    return [stem + suffix for suffix in USUAL_SUFFIXES]


def read_table(
    data: bytes,
    name: str,
    encoding: Encoding,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    usual: Collection[str] = (),
) -> pa.Table:
    """A table of trimmed text, null where a cell is empty. The file's `name` says what kind it is.

    Columns are matched by their letters and digits. The `required` and `optional` ones take the caller's
    spelling. Those and the `usual` names tell the header from a title, and the sheet from a workbook's others.

    >>> data = b"Export\\r\\n\\r\\nECG ID;Age\\r\\n007; 61\\r\\n;\\r\\n"
    >>> read_table(data, "labels.csv", Encoding("utf-8", "ecg"), ["ecg_id"]).to_pylist()
    [{'ecg_id': '007', 'Age': '61'}]
    """
    known = set(map(name_key, (*required, *optional, *usual)))
    sheets = defaultdict(list)
    for chunk in read_chunks(data, name, known, encoding):
        sheets[chunk.name].append(chunk)
    chunks = _only_sheet(list(sheets.values()), set(map(name_key, required)), known)
    names = respell(chunks[0].table.column_names, required, optional)
    if ragged := [row for chunk in chunks for row in chunk.ragged]:
        raise UnreadableTable(RAGGED_ROW, f"row {ragged[0]:,} under the header")
    table = pa.concat_tables(pa.table(list(map(as_text, c.table.columns)), names=names) for c in chunks)
    table = table.take(np.argsort(np.concatenate([chunk.rows for chunk in chunks])))
    return table.filter(has_content(table))


def _only_sheet(sheets: list[list[Chunk]], required: set[str], known: set[str]) -> list[Chunk]:
    if not sheets:
        raise UnreadableTable("the file is empty")
    headers = [set(map(name_key, chunks[0].table.column_names)) for chunks in sheets]
    fitting = [s for s, keys in zip(sheets, headers, strict=True) if required <= keys and keys & known]
    if len(fitting) > 1:
        raise UnreadableTable(
            f"{len(fitting)} of its sheets could be the table; save it in a file of its own"
        )
    return (fitting or sheets)[0]
