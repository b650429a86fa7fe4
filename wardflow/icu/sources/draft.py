"""The first settings for an export, which `wardflow init` writes for the user to check."""

from typing import Any

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuData
from wardflow.icu.sources.catalog import FORMATS, format_of
from wardflow.tabular.encoding import UTF_8

_SAME_IN_ANY_FORMAT = {"time_zone", "password_variable", "extract_start", "extract_hours", "never_measured"}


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
    drafted = draft_section(format, path, config.source.encoding)
    source = config.source.model_dump(include=_SAME_IN_ANY_FORMAT) | drafted["source"]
    variables = drafted.get("variables", {})
    if FORMATS[format].has_local_codes and format_of(config.source).has_local_codes:
        variables |= config.variables
    return IcuData.model_validate({"source": source, "variables": variables})
