"""DuckDB, for sorting more of a database's rows than memory holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

MEMORY_LIMIT = "600MB"


@contextmanager
def workbench(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database that downloads nothing, and whose files lie in `folder` until it closes."""
    with TemporaryDirectory(dir=folder, prefix=".") as work:
        config: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": MEMORY_LIMIT,
            "threads": 2,
            "temp_directory": work,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as duck:
            duck.execute("SET enable_progress_bar = false")
            yield duck
