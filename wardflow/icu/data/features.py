"""Causal features of a grid, for trees: values, masks, windows and clinical scores.

This one code serves training and scoring. A row's features use that row and the earlier rows of its stay:
never a label, a later row, or the length of the record.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.data.features_clinical import Series, clinical_series
from wardflow.icu.data.features_windows import STATISTICS, WHOLE_STAY, carry_forward, summarise
from wardflow.icu.grid import Grid

# The statistics taken over each window of hours, and those for each kind of series.
Windows = Mapping[int, tuple[str, ...]]
Plan = Mapping[str, Windows]
_MASKS = ("since_h", "count")
HOURLY: Plan = {
    "vital": {
        WHOLE_STAY: ("last", *_MASKS, "rate", "step", "min", "max", "mean", "excess"),
        6: ("count", "min", "max", "mean", "sd", "shift"),
        12: ("max", "slope"),
        24: ("min", "max", "mean", "sd"),
    },
    "lab": {WHOLE_STAY: ("last", *_MASKS, "rate", "change", "min", "max"), 12: ("count",)},
    "clinical": {WHOLE_STAY: ("last", "excess"), 6: ("mean", "sd"), 24: ("max", "change")},
    "tally": {WHOLE_STAY: ("since_h", "sum"), 1: ("sum",), 6: ("sum",), 24: ("sum",)},
}
ONCE_PER_STAY: Plan = {
    "vital": {
        WHOLE_STAY: ("last", *_MASKS, "change", "min", "max", "mean", "slope"),
        6: ("mean",),
        12: ("mean",),
        24: ("count", "min", "max", "mean", "shift"),
    },
    "lab": {WHOLE_STAY: ("last", *_MASKS, "change", "min", "max", "mean"), 24: ("mean",)},
    "clinical": {WHOLE_STAY: ("last", "min", "max", "mean", "slope"), 12: ("mean",), 24: ("mean",)},
    "tally": {WHOLE_STAY: ("since_h",), 24: ("sum",)},
}
_MADE_FROM = {"rate": "count", "shift": "mean"}
# What a variable that adds up, such as urine, gets on top of its group's statistics.
_TOTALS = dict.fromkeys((WHOLE_STAY, 6, 12, 24), ("sum",))


@dataclass(frozen=True)
class Features:
    """A matrix of rows x names, NaN where a feature is not known yet."""

    names: list[str]
    matrix: NDArray[np.float32]


def features(grid: Grid, rows: NDArray[np.int64]) -> Features:
    """The features at these ascending rows of the grid. The names follow from `grid.spec` alone.

    A name reads `<series>.<statistic>`, and ends in `.<N>h` for a window of the last N hours.
    """
    stay = grid.stay_of_row[rows]
    # Sources differ in whether they list the empty hours before the first measurement, so those do not count.
    measured = np.append(np.flatnonzero(~np.isnan(grid.values).all(axis=1)), len(grid.values))
    starts = np.minimum(measured[np.searchsorted(measured, grid.offsets[stay])], rows)
    charted_h = (rows - starts + 1).astype(np.float32)
    names, series = ["hour", "hours_charted", *grid.spec.static_names], list(_series(grid))
    width = len(names) + sum(len(statistics) for _, windows, *_ in series for statistics in windows.values())
    columns = np.empty((width, len(rows)), dtype=np.float32)
    columns[: len(names)] = grid.hour[rows], charted_h, *grid.statics_at(rows).T
    for name, windows, values, counts in series:
        values, counts = np.ascontiguousarray(values), np.ascontiguousarray(counts)
        for window_h, statistics in sorted(windows.items()):
            table = columns[len(names) : len(names) + len(statistics)]
            summarise(values, counts, rows, starts, window_h, _positions(statistics), table)
            found = dict(zip(statistics, table, strict=True))
            if window_h == WHOLE_STAY:
                of_stay = found
            if "rate" in found:
                found["rate"] /= charted_h
            if "shift" in found:
                found["shift"] -= of_stay["mean"]
            suffix = "" if window_h == WHOLE_STAY else f".{window_h}h"
            names += [f"{name}.{kind}{suffix}" for kind in statistics]
    return Features(names, columns.T)


@cache
def _positions(statistics: tuple[str, ...]) -> NDArray[np.int64]:
    return np.array([STATISTICS.index(_MADE_FROM.get(name, name)) for name in statistics])


def bedside_series(grid: Grid) -> dict[str, Series]:
    """The clinical scores and ratios that the grid's variables allow, for every row."""
    carried, _ = carry_forward(grid.values, grid.offsets)
    age_years = np.repeat(grid.stays["age"].to_numpy(dtype=np.float32), grid.lengths)
    return clinical_series({"age": age_years, **dict(zip(grid.spec.variable_names, carried.T, strict=True))})


def _series(grid: Grid) -> Iterator[tuple[str, Windows, Series, NDArray[np.uint8]]]:
    """Each series to summarise: its name, its statistics, and its value and count for every hour."""
    plan, variables = HOURLY if grid.spec.task.hourly else ONCE_PER_STAY, grid.spec.variables
    for column, variable in enumerate(variables):
        # Orders and treatments are as sparse as labs.
        windows = plan["vital" if variable.group == "vital" else "lab"]
        if variable.repeat == "sum":
            windows = {
                hours: windows.get(hours, ()) + _TOTALS.get(hours, ()) for hours in {*windows, *_TOTALS}
            }
        yield variable.name, windows, grid.values[:, column], grid.counts[:, column]
    ones = np.ones(len(grid.hour), dtype=np.uint8)
    for name, values in bedside_series(grid).items():
        yield name, plan["clinical"], values, ones
    for group in sorted({variable.group for variable in variables}):
        members = [variable.group == group for variable in variables]
        measured = np.count_nonzero(grid.counts[:, members], axis=1).astype(np.float32)
        yield f"{group}s_measured", plan["tally"], np.where(measured > 0, measured, np.float32("nan")), ones
