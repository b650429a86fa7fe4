"""Records can be scored without the table that names their patients."""

from collections.abc import Iterator
from contextlib import contextmanager

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.progress import progress
from wardflow.tabular.errors import UnreadableTable


@contextmanager
def optional_table() -> Iterator[None]:
    """Go on if there is no such table, and with a warning if there is one that cannot be read."""
    try:
        yield
    except UnreadableTable as error:
        progress(f"Warning: scoring without what a table says of the patients. {error}")
    except (ConfigError, DataRefused):
        pass
