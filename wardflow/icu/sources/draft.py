"""The first settings for an export, which `wardflow init` writes for the user to check."""

from logging import LogRecord
from typing import Any

from wardflow.config.decisions import require_settled, without_open_choices
from wardflow.core.errors import ConfigError, suggest
from wardflow.core.progress import LOGGER
from wardflow.icu.config import IcuData
from wardflow.icu.sources.catalog import FORMATS, format_of
from wardflow.icu.sources.mapping import OF_OUTCOMES
from wardflow.tabular.encoding import UTF_8

_SAME_IN_ANY_FORMAT = {
    "time_zone",
    "password_variable",
    "extract_start",
    "extract_hours",
    "never_measured",
    "families",
}


def draft_section(format: str, path: str, encoding: str = UTF_8) -> dict[str, Any]:
    """The `icu` section for this export."""
    if format not in FORMATS:
        raise ConfigError(f"There is no ICU format {format!r}. {suggest(format, FORMATS)}")
    source: dict[str, Any] = {"format": format, "path": FORMATS[format].locate(path)}
    if encoding != UTF_8:
        source["encoding"] = encoding
    return FORMATS[format].draft(source)


def for_format(config: IcuData, format: str, path: str) -> IcuData:
    """How to read an export of another format than the workspace's, whose tables and codes do not fit it."""
    LOGGER.addFilter(_not_about_the_task)
    try:
        drafted = draft_section(format, path, config.source.encoding)
    finally:
        LOGGER.removeFilter(_not_about_the_task)
    source = config.source.model_dump(include=_SAME_IN_ANY_FORMAT) | drafted["source"]
    variables = drafted.get("variables", {})
    # No score depends on outcomes, nor on whether patients repeat.
    source.pop("patients_repeat", None)
    tables = source.get("tables", {})
    source["tables"] = {
        name: without_open_choices(table) if table.get("holds") in OF_OUTCOMES else table
        for name, table in tables.items()
    }
    own = config.source.model_dump()["tables"]
    if FORMATS[format].has_local_codes and format_of(config.source).has_local_codes:
        variables |= config.variables
        # The same hospital's columns of the same names are in the unit that the version was told.
        if "time_unit" in source and config.source.time_unit and _times(tables) <= _times(own):
            source["time_unit"] = config.source.time_unit
    require_settled(
        {"icu": {"source": source}},
        f"This export does not settle how it is read as {format}. Draft its mapping with `wardflow init`, answer "
        "these, copy icu.source and any new codes to this workspace, and adopt them with `wardflow remap`:",
    )
    return IcuData.model_validate({"source": source, "variables": variables})


def _not_about_the_task(line: LogRecord) -> bool:
    """The version has its own, whatever this export records."""
    return "icu.task" not in line.getMessage()


def _times(tables: dict[str, Any]) -> set[str]:
    """The names of the columns that say when a value was measured."""
    columns = (table.get("columns", {}).get("time") for table in tables.values())
    return {str(column).lower() for column in columns if column}
