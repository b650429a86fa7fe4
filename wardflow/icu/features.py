"""Causal features of a grid, for trees: values, masks, windows and clinical scores.

This one code serves training and scoring. A row's features use that row and the earlier rows of its stay:
never a label, a later row, or the length of the record.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.features_clinical import clinical_series
from wardflow.icu.features_windows import STATISTICS, WHOLE_STAY, carry_forward, summarise
from wardflow.icu.grid import Grid

# For each kind of series, the statistics taken over each window of hours.
Plan = Mapping[str, Mapping[int, tuple[str, ...]]]
_MASKS = ("since_h", "count")
HOURLY: Plan = {
    "vital": {
        WHOLE_STAY: ("last", *_MASKS, "step", "min", "max", "mean", "excess"),
        6: ("count", "min", "max", "mean", "sd"),
        24: ("min", "max", "mean", "sd", "slope"),
    },
    "lab": {WHOLE_STAY: ("last", *_MASKS, "step"), 12: ("count",)},
    "clinical": {WHOLE_STAY: ("last", "excess"), 6: ("mean",), 24: ("max", "change")},
    "tally": {WHOLE_STAY: ("since_h", "sum"), 1: ("sum",), 6: ("sum",), 24: ("sum",)},
}
ONCE_PER_STAY: Plan = {
    "vital": {
        WHOLE_STAY: ("last", *_MASKS, "change", "min", "max", "mean", "sum", "sd", "slope"),
        6: ("mean",),
        12: ("min", "max", "mean"),
        24: ("count", "min", "max", "mean", "sum", "sd", "slope"),
    },
    "lab": {WHOLE_STAY: ("last", *_MASKS, "change", "min", "max", "mean"), 24: ("mean",)},
    "clinical": {
        WHOLE_STAY: ("last", "min", "max", "mean", "slope"),
        12: ("mean",),
        24: ("min", "max", "mean"),
    },
    "tally": {WHOLE_STAY: ("since_h", "sum"), 6: ("sum",), 24: ("sum",)},
}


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
    starts = grid.offsets[stay]
    columns = {"hour": grid.hour[rows].astype(np.float32)}
    columns.update(zip(grid.spec.static_names, grid.statics[stay].T, strict=True))
    plan = HOURLY if grid.spec.task.hourly else ONCE_PER_STAY
    table = np.empty((len(STATISTICS), len(rows)), dtype=np.float32)
    for name, kind, values, counts in _series(grid):
        values, counts = np.ascontiguousarray(values), np.ascontiguousarray(counts)
        for window_h, statistics in plan[kind].items():
            summarise(values, counts, rows, starts, window_h, table)
            suffix = "" if window_h == WHOLE_STAY else f".{window_h}h"
            for statistic in statistics:
                columns[f"{name}.{statistic}{suffix}"] = table[STATISTICS.index(statistic)].copy()
    return Features(list(columns), np.array(list(columns.values())).T)


def _series(grid: Grid) -> Iterator[tuple[str, str, NDArray[np.float32], NDArray[np.uint8]]]:
    """Each series to summarise: its name, its kind, and its value and count for every hour."""
    variables = grid.spec.variables
    for column, variable in enumerate(variables):
        yield variable.name, variable.group, grid.values[:, column], grid.counts[:, column]
    ones = np.ones(len(grid.hour), dtype=np.uint8)
    carried, _ = carry_forward(grid.values, grid.offsets)
    for name, values in clinical_series(dict(zip(grid.spec.variable_names, carried.T, strict=True))).items():
        yield name, "clinical", values, ones
    for group in ("vital", "lab"):
        members = [variable.group == group for variable in variables]
        measured = np.count_nonzero(grid.counts[:, members], axis=1).astype(np.float32)
        yield f"{group}s_measured", "tally", np.where(measured > 0, measured, np.float32("nan")), ones
