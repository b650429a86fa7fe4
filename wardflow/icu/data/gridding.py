"""From masked tables to the hourly grid. Training and scoring both come through here."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.data.dated_facts import dated_columns
from wardflow.icu.data.masking import REASONS, USABLE
from wardflow.icu.grid import CHANGES, UNKNOWN_LABEL, Grid, GridSpec, Reason, offsets_of
from wardflow.icu.sources.tables import (
    HOUR_S,
    IMPLAUSIBLE,
    LABEL_EVENT,
    UNKNOWN_UNIT,
    UNPARSEABLE,
    Tables,
    coded,
    numbers,
    positions,
    with_columns,
)

MAX_GRID_ROWS = 200_000

_Index = NDArray[np.int64]


def build_grids(tables: Tables, spec: GridSpec) -> Iterator[Grid]:
    """The stays in their order, in as many grids as it takes to keep each near `MAX_GRID_ROWS` at most."""
    first, last = hour_span(tables.stays, tables.outcomes, spec)
    part = np.cumsum(last - first + 1) // MAX_GRID_ROWS
    for number in np.unique(part):
        yield build_grid(tables.select(part == number), spec)


def build_grid(tables: Tables, spec: GridSpec) -> Grid:
    """One grid of all these stays, whose `split` is null."""
    first, last = hour_span(tables.stays, tables.outcomes, spec)
    offsets = offsets_of(last - first + 1)
    stay = np.repeat(np.arange(len(first)), last - first + 1)
    hour = np.arange(offsets[-1]) + (first - offsets[:-1])[stay]
    values, reasons, counts = _cells(tables, spec, offsets, first, last)
    stays = _stays(tables, spec)
    predict = np.ones(len(hour), dtype=bool)
    label = numbers(tables.outcomes["label"])[stay]
    is_positive = (
        hour >= stays["onset_hour"].to_numpy()[stay] - spec.task.lead_hours if spec.task.hourly else label
    )
    if not spec.task.hourly:
        is_due = (last == spec.task.prediction_hour) | tables.outcomes["prediction_s"].is_valid().to_numpy()
        is_due |= spec.task.prediction_hour is None
        predict = (hour == last[stay]) & is_due[stay]
    elif spec.task.name == "labels":
        is_positive = _listed_labels(tables, offsets[:-1] - first, last, len(hour))
        predict = np.isnan(label) | ~np.isnan(is_positive)
    labels = np.where(predict & ~np.isnan(label), is_positive, UNKNOWN_LABEL).astype(np.int8)
    return Grid(spec, stays, offsets, hour.astype(np.int32), values, reasons, counts, labels, predict)


def hour_span(stays: pa.Table, outcomes: pa.Table, spec: GridSpec) -> tuple[_Index, _Index]:
    """The first and last hour of each stay's grid. It ends with the last prediction that is asked for."""
    first, last = (np.ceil(numbers(stays[name]) / HOUR_S) for name in ("start_s", "end_s"))
    if spec.task.prediction_hour is not None:
        last = np.minimum(last, spec.task.prediction_hour)
    asked = numbers(outcomes["prediction_s"]) // HOUR_S
    last = np.where(np.isnan(asked), last, asked)
    return np.minimum(first, last).astype(np.int64), last.astype(np.int64)


def _listed_labels(tables: Tables, row_of_hour_0: _Index, last: _Index, rows: int) -> NDArray[np.float64]:
    """Each row's label from a label file, or NaN. A label takes the last whole hour at or before its time."""
    event = np.flatnonzero(positions(tables.events["variable"], [LABEL_EVENT]) == 0)
    stay, hour = tables.stay_of_event[event], numbers(tables.events["measured_s"])[event] // HOUR_S
    inside, labels = hour <= last[stay], np.full(rows, np.nan)
    row = row_of_hour_0[stay] + hour.astype(np.int64)
    np.fmax.at(labels, row[inside], numbers(tables.events["number"])[event[inside]])
    return labels


def _cells(
    tables: Tables, spec: GridSpec, offsets: _Index, first: _Index, last: _Index
) -> tuple[NDArray[np.float32], NDArray[np.uint8], NDArray[np.uint8]]:
    events, stay, width = tables.events, tables.stay_of_event, len(spec.variables)
    variable = positions(events["variable"], spec.variable_names)
    reason = positions(events["absent_reason"], REASONS)
    measured_s, available_s = numbers(events["measured_s"]), numbers(events["available_s"])
    delay_s = np.array([60.0 * entry.delay_minutes for entry in spec.variables])[variable]
    usable_s = np.where(np.isnan(available_s), measured_s + delay_s, np.maximum(measured_s, available_s))
    first_hour, last_hour, row_of_hour_0 = first[stay], last[stay], (offsets[:-1] - first)[stay]

    def locate(chosen: NDArray[np.bool_], time_s: NDArray[np.floating]) -> tuple[_Index, _Index]:
        """The chosen events that fall on the grid at these times, and their flat cells."""
        event = np.flatnonzero(chosen & (variable >= 0))
        hour = np.ceil(time_s[event] / HOUR_S)
        inside = (hour >= first_hour[event]) & (hour <= last_hour[event])
        event = event[inside]
        return event, (row_of_hour_0[event] + hour[inside].astype(np.int64)) * width + variable[event]

    # Later assignments win: a usable value stands, whatever else fell in its hour.
    reasons = np.full(offsets[-1] * width, Reason.NOT_MEASURED, dtype=np.uint8)
    reasons[locate(usable_s > measured_s, measured_s)[1]] = Reason.NOT_YET_AVAILABLE
    is_unread = (reason == REASONS.index(UNPARSEABLE)) | (reason == REASONS.index(UNKNOWN_UNIT))
    reasons[locate(is_unread, usable_s)[1]] = Reason.UNPARSEABLE
    reasons[locate(reason == REASONS.index(IMPLAUSIBLE), usable_s)[1]] = Reason.IMPLAUSIBLE
    is_usable, number = reason == USABLE, numbers(events["number"])
    undone = undone_cell = np.empty(0, dtype=np.int64)
    if events["superseded_s"].null_count < len(events):
        # An amended value stands until its amendment, which in a sum adds only the difference.
        superseded_s = numbers(events["superseded_s"])
        is_usable &= ~(np.ceil(superseded_s / HOUR_S) <= np.ceil(usable_s / HOUR_S))
        is_sum = np.array([entry.repeat == "sum" for entry in spec.variables])[variable]
        undone, undone_cell = locate(is_usable & is_sum, superseded_s)
    event, cell = locate(is_usable, usable_s)
    reasons[cell] = Reason.OBSERVED
    counts = np.bincount(cell, minlength=len(reasons))
    values = np.full(len(reasons), np.nan, dtype=np.float32)
    values[cell] = number[event]
    is_repeat = counts[cell] > 1
    event, cell = event[is_repeat], cell[is_repeat]
    _combine_repeats(values, cell, number[event], measured_s[event], spec)
    np.subtract.at(values, undone_cell, number[undone])
    return (
        values.reshape(-1, width),
        reasons.reshape(-1, width),
        counts.clip(max=255).astype(np.uint8).reshape(-1, width),
    )


def _combine_repeats(
    values: NDArray[np.float32],
    cell: _Index,
    number: NDArray[np.floating],
    time_s: NDArray[np.floating],
    spec: GridSpec,
) -> None:
    """Apply each variable's rule. A tie for last takes the mean, so the order of rows never matters."""
    if not len(cell):
        return
    rules = np.array([entry.repeat for entry in spec.variables])
    repeats = pd.DataFrame({"cell": cell, "number": number.astype(float), "time_s": time_s})
    for rule in np.unique(rules):
        chosen = repeats[(rules == rule)[cell % len(rules)]]
        if chosen.empty:
            continue
        if rule == "last":
            chosen = chosen[chosen["time_s"] == chosen.groupby("cell")["time_s"].transform("max")]
        combined = chosen.groupby("cell")["number"].agg("mean" if rule == "last" else str(rule))
        values[combined.index] = combined.to_numpy()


def _stays(tables: Tables, spec: GridSpec) -> pd.DataFrame:
    # Built in Arrow: each column that pandas adds costs as much as gridding a stay.
    known, count = tables.stays, len(tables.stays)
    male, treatment_s = (
        numbers(known[name]) if name in known.column_names else np.full(count, np.nan)
        for name in ("male", "treatment_s")
    )
    added = {
        "split": pa.nulls(count, pa.string()),
        "sex": coded(np.select([male == 0, male == 1], [0, 1], -1), ["female", "male"]).cast(pa.string()),
        "label": tables.outcomes["label"].cast(pa.int8()),
        "onset_hour": pa.array(numbers(tables.outcomes["onset_s"]) / HOUR_S),
        "first_treatment_hour": pa.array(treatment_s / HOUR_S),
    }
    if dated := dated_columns(known, spec):
        known = with_columns(known, dated)
    names = ["stay_id", "patient_id", "site", "start", *spec.static_names, *[CHANGES] * bool(dated)]
    stays = with_columns(known.select(names), added)
    return stays.to_pandas(types_mapper={pa.int8(): pd.Int8Dtype()}.get, use_threads=False)
