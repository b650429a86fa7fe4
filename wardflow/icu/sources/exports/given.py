"""Tables that a caller holds in memory, as the files that a mapping looks for."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.errors import ConfigError, DataRefused, suggest
from wardflow.icu.sources.exports.layout import Layout
from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.tables import buffered
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.frames import text_table
from wardflow.tabular.header import column_names, name_key


def write_tables(given: Mapping[str, Any], layout: Layout, folder: Path) -> None:
    """Write each under a name that its table's pattern fits. Tables with one pattern share a file."""
    files: dict[str, list[pa.Table]] = defaultdict(list)
    names: dict[str, list[str]] = defaultdict(list)
    for number, (name, content) in enumerate(given.items(), 1):
        if name not in layout.tables:
            # The name is not quoted, since a caller may have put a patient's id there.
            raise ConfigError(
                f"Table {number} of the {len(given)} that were given has a name that icu.source.tables lacks. "
                f"{suggest(str(name), layout.tables)}"
            )
        table = layout.tables[name]
        try:
            rows = text_table(content, layout.id_columns(name))
            rows = rows if rows.num_columns else _no_rows(table)
            column_names(rows.column_names)
        except UnreadableTable as error:
            raise DataRefused(f"The table {name} cannot be read: {error}.") from None
        file = name if table.query or not table.name else table.name.strip().replace("*", "_")
        names[file].append(name)
        if rows not in files[file]:
            files[file].append(rows)
    for file, parts in files.items():
        path = folder / f"{file}.parquet"
        if not path.resolve().is_relative_to(folder.resolve()):
            raise ConfigError("A name under icu.source.tables leads out of the export. Mend it, and `remap`.")
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = pa.concat_tables(parts, promote_options="default")
        for name in names[file]:
            if lacking := layout.lacking_in(name, rows):
                raise DataRefused(
                    f"The table {name} lacks the column {', '.join(lacking)}, which icu.source.tables.{name} "
                    "names. Give it even if it is empty."
                )
        with buffered(path) as out:
            pq.write_table(rows, out, compression="none", use_dictionary=False, write_statistics=False)


def _no_rows(table: TableMap) -> pa.Table:
    """An empty list of rows has no header, so it gets the mapping's."""
    names = [column for role in table.columns for column in table.columns_of(role)]
    distinct = {name_key(name): name for name in (*names, *table.where, *(table.values or ()))}
    return pa.table(dict.fromkeys(distinct.values(), pa.array([], pa.string())))
