"""A database's tables, copied to Parquet in one transaction and then read like any other files."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from wardflow.core import database
from wardflow.core.errors import ConfigError, DataRefused, SourceUnavailable, suggest
from wardflow.core.forgotten import Forgotten
from wardflow.icu.config import has_password
from wardflow.icu.sources.exports.layout import Layout, is_named
from wardflow.icu.sources.exports.links import linked
from wardflow.icu.sources.exports.staging import without_forgotten
from wardflow.icu.sources.exports.workbench import workbench
from wardflow.tabular.files import Chunk, table_of
from wardflow.tabular.header import name_key

_FETCH_ROWS = 50_000


@contextmanager
def connect(address: str, password_variable: str, root: Path) -> Iterator[sa.Connection]:
    """One read-only transaction. A driver's messages can quote rows and passwords, so none is passed on."""
    url = _url(address, password_variable, root)
    with database.connect(url, "The database", f"Put the password in {password_variable}.") as connection:
        try:
            database.begin_reading(connection)
            yield connection
        except sa.exc.SQLAlchemyError as error:
            if database.is_passing(error):
                raise SourceUnavailable("The database went away, or was locked, while it was read.") from None
            cause = type(getattr(error, "orig", None) or error).__name__
            raise DataRefused(
                f"The database answered with {cause}. Check the names and queries under icu.source.tables, "
                "and the account's right to read them."
            ) from None


def _url(address: str, password_variable: str, root: Path) -> sa.URL:
    if has_password(address):
        raise ConfigError(f"Take the password out of the URL, and put it in {password_variable}.")
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError("The source is not a database URL, such as postgresql://user@host/name.") from None
    if url.get_backend_name() == "sqlite":
        path = root / Path(url.database or "").expanduser()
        if not path.is_file():  # connecting would create it
            raise ConfigError("The SQLite file does not exist. An absolute path starts sqlite:////.")
        return url.set(database=str(path.absolute()))
    driver = "postgresql+psycopg" if url.drivername in ("postgres", "postgresql") else url.drivername
    return url.set(drivername=driver, password=os.environ.get(password_variable))


def _table_names(connection: sa.Connection, schema: str | None) -> list[str]:
    inspector = sa.inspect(connection)
    return sorted([*inspector.get_table_names(schema), *inspector.get_view_names(schema)])


def _tables_in(connection: sa.Connection, schemas: Sequence[str]) -> list[tuple[str | None, str]]:
    """The schema and name of each table and view. With no schemas, those of the default one."""
    known = sa.inspect(connection).get_schema_names() if schemas else []
    for schema in schemas:
        if schema not in known:
            raise ConfigError(
                f"icu.source.schemas: the database has no schema {schema!r}. {suggest(schema, known)}"
            )
    places: Sequence[str | None] = schemas or [None]
    return [(schema, name) for schema in places for name in _table_names(connection, schema)]


def _select_all(schema: str | None, name: str) -> sa.Select[Any]:
    """SQLAlchemy quotes the names, so they stay names."""
    return sa.select(sa.literal_column("*")).select_from(sa.table(name, schema=schema or None))


def fetch(connection: sa.Connection, statement: sa.Executable) -> Iterator[pa.Table]:
    """At least one table of text."""
    with connection.execute(statement, execution_options={"stream_results": True}) as result:
        names = list(result.keys())
        yield table_of(names, [])
        while rows := result.fetchmany(_FETCH_ROWS):
            yield table_of(names, rows)


def readers(connection: sa.Connection, layout: Layout) -> dict[str, Callable[[], Iterator[Chunk]]]:
    """A way to stream each of the mapping's tables without storing it."""

    def chunks(name: str, statement: sa.Executable) -> Iterator[Chunk]:
        return (Chunk(name, rows, np.arange(len(rows))) for rows in fetch(connection, statement))

    return {
        name: partial(chunks, name, statement) for name, statement in _statements(connection, layout).items()
    }


def snapshot(
    address: str, layout: Layout, kept: Sequence[Path], forgotten: Forgotten, root: Path, folder: Path
) -> Forgotten:
    """A file in `folder` for each table or query. Equal rows give equal bytes, in whatever order they came.

    Returns the forgotten, with the stays and ids that the database and the `kept` increments link to them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with connect(address, layout.source.password_variable, root) as connection:
        if forgotten:
            forgotten = linked(readers(connection, layout), layout, kept, forgotten)
        if not (statements := _statements(connection, layout)):
            raise _elsewhere(connection, layout)
        for name, statement in statements.items():
            unsorted, writer = folder / ".unsorted", None
            for rows in fetch(connection, statement):
                writer = writer or pq.ParquetWriter(unsorted, rows.schema)
                writer.write_table(_allowed(rows, layout, forgotten))
            if writer:
                writer.close()
            with workbench(folder) as duck:
                target = folder / f"{re.sub(r'[/:]', '_', name)}.parquet"
                ordered = duck.read_parquet(str(unsorted)).order("ALL").to_arrow_reader(_FETCH_ROWS)
                with pq.ParquetWriter(target, ordered.schema, compression="zstd") as writer:
                    for batch in ordered:
                        writer.write_batch(batch)
            unsorted.unlink()
    return forgotten


def _statements(connection: sa.Connection, layout: Layout) -> dict[str, sa.Executable]:
    known, statements = _tables_in(connection, layout.source.schemas), dict[str, sa.Executable]()
    for name, table in layout.tables.items():
        if table.query:
            statements[name] = sa.text(table.query.replace(":", r"\:"))
        elif table.name:
            found = [(schema, other) for schema, other in known if is_named(other, [table.name])]
            if len(found) > len({other for _, other in found}):
                raise ConfigError(
                    f"Two of icu.source.schemas have a table {table.name}. Name only one of them."
                )
            statements |= {other: _select_all(schema, other) for schema, other in found}
            if not found and name in layout.source.tables:
                schema, _, other = table.name.rpartition(".")
                statements[table.name] = _select_all(schema, other)
        elif name in layout.source.tables:
            raise ConfigError(
                f"icu.source.tables.{name} needs a `name` or a `query` to be read from a database."
            )
    return statements


def _elsewhere(connection: sa.Connection, layout: Layout) -> ConfigError:
    """For a database in which none of the format's tables was found."""
    wanted = [table.name for table in layout.tables.values() if table.name]
    schemas = sa.inspect(connection).get_schema_names()
    holding = sorted(
        {str(schema) for schema, name in _tables_in(connection, schemas) if is_named(name, wanted)}
    )
    advice = f"Set icu.source.schemas: they lie in {', '.join(holding)}." if holding else "Check the URL."
    return ConfigError(f"The schemas that were read hold no table of {layout.source.format}. {advice}")


def _allowed(rows: pa.Table, layout: Layout, forgotten: Forgotten) -> pa.Table:
    actual = {name_key(name): name for name in rows.column_names}
    for table in layout.tables.values() if forgotten else ():
        patient, stay = (
            next((actual[name_key(c)] for c in table.columns_of(role) if name_key(c) in actual), "")
            for role in ("patient", "stay")
        )
        rows = without_forgotten(rows, forgotten, patient, stay)
    return rows
