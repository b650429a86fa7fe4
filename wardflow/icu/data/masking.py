"""Masking the values that break the contract. Each is judged alone, so scoring masks as training did."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.grid import Columns
from wardflow.icu.sources.tables import (
    IMPLAUSIBLE,
    OUTSIDE_STAY,
    RECORDED_ABSENT,
    UNKNOWN_UNIT,
    UNKNOWN_VARIABLE,
    UNPARSEABLE,
    Tables,
    coded,
    numbers,
    positions,
    reason_column,
    with_columns,
)  # fmt: skip

REASONS = (UNPARSEABLE, IMPLAUSIBLE, OUTSIDE_STAY, UNKNOWN_VARIABLE, UNKNOWN_UNIT, RECORDED_ABSENT)
USABLE = -1


def mask(tables: Tables, spec: Columns) -> Tables:
    """The same rows, in which a bad value is null and has its `absent_reason`. Nothing is clipped."""
    return Tables(_mask_statics(tables.stays, spec), _mask_events(tables, spec), tables.outcomes)


def is_outside(
    values: NDArray[np.floating], low: NDArray[np.floating] | float, high: NDArray[np.floating] | float
) -> NDArray[np.bool_]:
    """Compared at the values' own precision, or 0.2 would lie outside a range that starts at 0.2."""
    return (values < np.asarray(low, dtype=np.float32)) | (values > np.asarray(high, dtype=np.float32))


def _mask_events(tables: Tables, spec: Columns) -> pa.Table:
    events, stay = tables.events, tables.stay_of_event
    variable = positions(events["variable"], spec.variable_names)
    # The last range is that of position -1: a variable that the spec leaves out.
    ranges = [*((entry.low, entry.high) for entry in spec.variables), (-np.inf, np.inf)]
    low, high = np.array(ranges, dtype=np.float32).T
    number, time_s = numbers(events["number"]), numbers(events["measured_s"])
    start_s, end_s = numbers(tables.stays["start_s"]), numbers(tables.stays["end_s"])
    reason = positions(events["absent_reason"], REASONS)
    reason[(reason == USABLE) & ((time_s < start_s[stay]) | (time_s > end_s[stay]))] = REASONS.index(
        OUTSIDE_STAY
    )
    reason[(reason == USABLE) & is_outside(number, low[variable], high[variable])] = REASONS.index(
        IMPLAUSIBLE
    )
    masked = {"number": pa.array(number, mask=reason != USABLE), "absent_reason": coded(reason, REASONS)}
    return with_columns(events, masked)


def _mask_statics(stays: pa.Table, spec: Columns) -> pa.Table:
    columns = {}
    for static in spec.statics:
        # A model may be asked to score a format that lacks one of its facts.
        value, reason = (
            np.full(len(stays), np.nan, dtype=np.float32),
            np.full(len(stays), USABLE, dtype=np.int32),
        )
        if static.name in stays.column_names:
            value, reason = numbers(stays[static.name]), positions(stays[reason_column(static.name)], REASONS)
        reason[is_outside(value, static.low, static.high)] = REASONS.index(IMPLAUSIBLE)
        columns[static.name] = pa.array(value, mask=(reason != USABLE) | np.isnan(value))
        columns[reason_column(static.name)] = coded(reason, REASONS)
    return with_columns(stays, columns)
