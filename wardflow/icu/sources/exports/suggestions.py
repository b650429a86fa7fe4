"""The built-in variables that an export's unmapped codes could be, for `check` to suggest."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.exports.codes import read_code_table
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.matching import (
    SAMPLED_ROLES,
    Samples,
    holds_what_is_given,
    resemblances,
    suggestion,
)
from wardflow.icu.sources.variables import OR, mapped_variables

_MOST_CODES = 2000
_LOINC = re.compile(r"(?i)(loinc/+)?\d{3,6}-\d")
_OF_A_PRESET = re.compile(r"\d{4,9}")  # an OMOP concept with more digits is a site's own


def suggestions(reader: Reader, descriptions: Mapping[str, str]) -> dict[str, str]:
    """By code, a variable that it is named like and that its unit and values agree with. The commonest come first.

    A standard code that is not built in gets none: urine creatinine is often just called creatinine.
    """
    parents = read_code_table(reader, {})
    patterns = [_LOINC, *([] if reader.layout.format.has_local_codes else [_OF_A_PRESET])]

    def is_standard(code: str) -> bool:
        names = (code + parents.get(code.partition(OR)[0], "")).split(OR)
        return any(pattern.fullmatch(name) for name in names for pattern in patterns)

    alike = {
        code: found
        for code in list(descriptions)[:_MOST_CODES]
        if not is_standard(code)
        and (found := [pair for text in (descriptions[code], *code.split(OR)) for pair in resemblances(text)])
    }
    if not alike:
        return {}
    samples, wanted, layout = Samples(), pa.array(list(alike)), reader.layout
    for batch in reader.batches("events", SAMPLED_ROLES):
        if "code" in batch:
            file = reader.indexes[batch.part]["file"]
            rows = pa.table(batch.rows.filter(pc.is_in(batch.rows["code"], wanted)))
            samples.add(rows, holds_what_is_given(file, batch.table, layout.tables[batch.table]))
    variables = {variable.name: variable for variable in mapped_variables({}, layout.format)}
    return {code: name for code in alike if (name := suggestion(alike[code], samples[code], variables))}
