"""A hospital's own tables, in a database."""

from pathlib import Path

from wardflow.core.errors import ConfigError
from wardflow.icu.config import is_database
from wardflow.icu.sources.formats.table import Table


class Sql(Table):
    name = "sql"

    def check_path(self, path: str) -> None:
        if not is_database(path):
            raise ConfigError(
                "The format sql needs a URL, such as postgresql://user@host/name or sqlite:////data/icu.db."
            )

    def locate(self, path: str) -> str:
        is_file = not is_database(path) and Path(path).is_file()
        return super().locate(f"sqlite:///{path}" if is_file else path)


FORMAT = Sql()
