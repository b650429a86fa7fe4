"""The built-in variables that an export's unmapped codes could be, for `check` to suggest."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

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


def suggestions(reader: Reader, descriptions: Mapping[str, str]) -> dict[str, str]:
    """By code, a variable that it is named like and that its unit and values agree with. The commonest come first."""
    alike = {
        code: found
        for code in list(descriptions)[:_MOST_CODES]
        if (found := [pair for text in (descriptions[code], *code.split(OR)) for pair in resemblances(text)])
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
