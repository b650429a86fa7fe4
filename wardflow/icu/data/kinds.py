"""Categories, intervals and derived variables as the numbers that a grid holds, in training and in scoring."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.data.spellings import fits
from wardflow.icu.grid import Columns, Variable
from wardflow.icu.rules.derive import derived_events
from wardflow.icu.sources.dictionary import SECOND_VARIABLES
from wardflow.icu.sources.families import SEPARATOR as SEPARATOR
from wardflow.icu.sources.tables import HOUR_S, Tables, coded, numbers, positions, reason_column, with_columns


def source_name(column: Variable) -> str:
    return column.name.partition(SEPARATOR)[0]


def as_numbers(tables: Tables, spec: Columns) -> Tables:
    """A categorical value becomes a 0 or 1 in each of its columns, and an interval a value in each hour.

    A derived variable gets its rows here, in place of any that bear its name. So does a `SecondVariable`, which
    takes them from the first of its column.
    """
    tables = Tables(tables.stays, _with_second_variables(tables.events, spec), tables.outcomes)
    derived = [column for column in spec.variables if column.formula]
    intervals = [column for column in spec.variables if column.kind == "interval"]
    categories = _by_variable(spec.variables)
    stays = with_columns(tables.stays, _static_columns(tables.stays, spec))
    if not (intervals or categories or derived):
        return Tables(stays, tables.events, tables.outcomes)
    events, names = tables.events, [*(column.name for column in intervals), *categories]
    names += [column.name for column in derived]
    which = positions(events["variable"], names)
    parts = [events.filter(which < 0), *(derived_events(tables, derived) if derived else ())]
    for number, column in enumerate(intervals):
        parts.append(_hourly(Tables(stays, events.filter(which == number), tables.outcomes), column))
    for number, columns in enumerate(categories.values(), start=len(intervals)):
        rows = events.filter(which == number)
        for name, value in indicators(rows["category"], columns).items():
            variable = coded(np.zeros(len(rows), dtype=int), [name])
            parts.append(with_columns(rows, {"variable": variable, "number": value}))
    return Tables(stays, pa.concat_tables(parts).unify_dictionaries().combine_chunks(), tables.outcomes)


def _with_second_variables(events: pa.Table, spec: Columns) -> pa.Table:
    for column in spec.variables:
        second = SECOND_VARIABLES.get(column.name)
        if second is None or second.entry.unit != column.unit:
            continue
        if (is_marked := positions(events["category"], [second.mark]) == 0).any():
            texts = {"variable": column.name, "unit": column.unit}
            events = with_columns(events, {key: _put(events[key], is_marked, texts[key]) for key in texts})
    return events


def _put(column: pa.ChunkedArray, rows: NDArray[np.bool_], text: str) -> pa.Array:
    """The text column with `text` in these rows."""
    words = list(dict.fromkeys([text, *column.combine_chunks().dictionary.to_pylist()]))
    return coded(np.where(rows, 0, positions(column, words)), words)


def _by_variable(columns: tuple[Variable, ...]) -> dict[str, list[Variable]]:
    found: dict[str, list[Variable]] = {}
    for column in columns:
        if column.kind == "categorical":
            found.setdefault(source_name(column), []).append(column)
    return found


def indicators(cells: pa.ChunkedArray, columns: list[Variable]) -> dict[str, pa.Array]:
    """The column with no spellings takes the text that fits no other."""
    named = {column.name: fits(cells, column.spellings) for column in columns if column.spellings}
    other, is_missing = ~np.any(list(named.values()), axis=0), cells.is_null().to_numpy()
    return {c.name: pa.array(named.get(c.name, other).astype(np.float32), mask=is_missing) for c in columns}


def _static_columns(stays: pa.Table, spec: Columns) -> dict[str, pa.Array]:
    made: dict[str, pa.Array] = {}
    for name, columns in _by_variable(spec.statics).items():
        for column, value in indicators(stays[name], columns).items() if name in stays.column_names else ():
            made |= {column: value, reason_column(column): coded(np.full(len(stays), -1), [])}
    return made


def _hourly(tables: Tables, column: Variable) -> pa.Table:
    """The value in each hour from the one in which it is usable to the one in which it ends, and then a 0."""
    events, stay_end_s = tables.events, numbers(tables.stays["end_s"])[tables.stay_of_event]
    start_s, end_s = numbers(events["measured_s"]), numbers(events["end_s"])
    usable_s = np.fmax(start_s, np.nan_to_num(numbers(events["available_s"]), nan=-np.inf))
    usable_s += 60 * column.delay_minutes * events["available_s"].is_null().to_numpy()
    is_inside = (start_s <= stay_end_s) & ~(end_s < 0) & events["absent_reason"].is_null().to_numpy()
    first = np.ceil(np.maximum(usable_s, 0) / HOUR_S)
    last = np.maximum(first, np.ceil(np.fmin(end_s, stay_end_s) / HOUR_S))
    final = np.minimum(last + 1, np.ceil(stay_end_s / HOUR_S))
    hours = np.where(is_inside, np.maximum(final - first + 1, 0), 0).astype(np.int64)
    row = np.repeat(np.arange(len(events)), hours)
    hour = first[row] + np.arange(len(row)) - (np.cumsum(hours) - hours)[row]
    time_s = pa.array(np.minimum(hour * HOUR_S, stay_end_s[row]).astype(np.int64))
    number = np.where(hour > last[row], 0, numbers(events["number"])[row]).astype(np.float32)
    running = with_columns(
        events.take(row), {"measured_s": time_s, "available_s": time_s, "number": pa.array(number)}
    )
    return pa.concat_tables([events.filter(~is_inside), running])
