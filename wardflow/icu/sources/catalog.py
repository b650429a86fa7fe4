"""The formats by name."""

from dataclasses import replace

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuSource
from wardflow.icu.sources.formats import mortality_2012, sepsis_2019
from wardflow.icu.sources.stay_files.parsing import Format
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.header import name_key

FORMATS = {form.name: form for form in (sepsis_2019.FORMAT, mortality_2012.FORMAT)}


def format_of(source: IcuSource) -> Format:
    """The source's format in its encoding, in which the columns that it declares absent are optional."""
    form = FORMATS[source.format]
    columns = {name_key(column): column for column in form.columns}
    for column in source.absent_columns:
        if name_key(column) not in columns:
            advice = suggest(column, form.columns) if form.columns else ""
            raise ConfigError(
                f"icu.source.absent_columns: {form.name} has no optional column {column!r}. {advice}"
            )
    absent = tuple(columns[name_key(column)] for column in source.absent_columns)
    return replace(
        form,
        columns=tuple(c for c in form.columns if c not in absent),
        optional=form.optional + absent,
        encoding=Encoding(source.encoding, "icu"),
    )
