"""The variables that a mapping says a site does not have."""

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuData
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.dictionary import DICTIONARY, SECOND_VARIABLES

_GROUPS = ("vital", "lab", "order", "treatment")


def require_known_absences(config: IcuData) -> None:
    known = {*DICTIONARY, *SECOND_VARIABLES, *config.variables, *config.source.families, *_GROUPS}
    for names in config.source.never_measured.values():
        for name in sorted(set(names) - known):
            raise ConfigError(
                f"icu.source.never_measured: {name!r} is not a variable. {suggest(name, known)}"
            )


def absent_at(config: IcuData, site: str | None) -> set[str]:
    """Variables and groups, from `never_measured` and from the columns that the export may lack."""
    sites = ("*", site and site.casefold())
    declared = (names for where, names in config.source.never_measured.items() if where.casefold() in sites)
    lacking = (
        format_of(config.source).variables_in_absent_columns(config) if config.source.absent_columns else []
    )
    return set().union(*declared, lacking)
