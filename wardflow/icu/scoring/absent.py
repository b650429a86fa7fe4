"""The variables that a mapping says a site does not have."""

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuData
from wardflow.icu.sources.catalog import FORMATS, format_of
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.variables import CodeBook, mapped_variables

_GROUPS = ("vital", "lab", "order", "treatment")


def require_known_absences(config: IcuData) -> None:
    known = {*DICTIONARY, *config.variables, *_GROUPS}
    for names in config.source.never_measured.values():
        for name in sorted(set(names) - known):
            raise ConfigError(
                f"icu.source.never_measured: {name!r} is not a variable. {suggest(name, known)}"
            )


def absent_at(config: IcuData, site: str | None) -> set[str]:
    """Variables and groups, from `never_measured` and from the columns that the export may lack."""
    sites = ("*", site and site.casefold())
    declared = (names for where, names in config.source.never_measured.items() if where.casefold() in sites)
    return set().union(*declared, _of_absent_columns(config))


def _of_absent_columns(config: IcuData) -> list[str]:
    source = config.source
    if not source.absent_columns:
        return []
    if not source.is_mapped:
        form, optional = FORMATS[source.format], format_of(source).optional
        pairs = zip(form.columns, form.variables + form.statics, strict=False)
        return [name for column, name in pairs if column in optional]
    variables = mapped_variables(config.variables, source.format)
    book = CodeBook(variables)
    return [variables[match.variable].name for code in source.absent_columns for match in book.find(code)[1]]
