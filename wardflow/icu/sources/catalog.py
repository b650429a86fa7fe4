"""The one table of ICU formats."""

from wardflow.icu.config import IcuSource
from wardflow.icu.sources.formats import (
    clif,
    fhir,
    meds,
    mimic_iv,
    mortality_2012,
    omop,
    sepsis_2019,
    sql,
    table,
)
from wardflow.icu.sources.interface import IcuFormat

_ALL: tuple[IcuFormat, ...] = (
    table.FORMAT,
    sql.FORMAT,
    mimic_iv.FORMAT,
    meds.FORMAT,
    omop.FORMAT,
    fhir.FORMAT,
    clif.FORMAT,
    sepsis_2019.FORMAT,
    mortality_2012.FORMAT,
)
FORMATS = {form.name: form for form in _ALL}


def format_of(source: IcuSource) -> IcuFormat:
    return FORMATS[source.format]
