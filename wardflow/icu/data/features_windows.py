"""Compiled passes over hourly series. Each looks only backwards, and never beyond its own stay.

A stay's results are therefore the same bits alone, in a batch, or cut short.
"""

import numba
import numpy as np
from numpy.typing import NDArray

# `summarise` knows them by their positions.
STATISTICS = (
    "last",
    "since_h",
    "count",
    "step",
    "change",
    "min",
    "max",
    "mean",
    "sum",
    "sd",
    "slope",
    "excess",
)
_COUNT, _SD, _SLOPE = map(STATISTICS.index, ("count", "sd", "slope"))
WHOLE_STAY = 0
_SLOPE_PRIOR_H2 = 1.0  # shrinks a slope through two close measurements, and defines it for one


@numba.njit(cache=True, nogil=True)
def carry_forward(
    values: NDArray[np.float32], offsets: NDArray[np.int64]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each variable's latest value and its age in hours; both are NaN before the first measurement."""
    carried = np.full_like(values, np.nan)
    since_h = np.full_like(values, np.nan)
    for stay in range(len(offsets) - 1):
        for row in range(offsets[stay], offsets[stay + 1]):
            for column in range(values.shape[1]):
                if not np.isnan(values[row, column]):
                    carried[row, column], since_h[row, column] = values[row, column], 0
                elif row > offsets[stay]:
                    carried[row, column] = carried[row - 1, column]
                    since_h[row, column] = since_h[row - 1, column] + 1
    return carried, since_h


@numba.njit(cache=True, nogil=True, error_model="numpy")
def summarise(
    series: NDArray[np.float32],
    counts: NDArray[np.uint8],
    rows: NDArray[np.int64],
    starts: NDArray[np.int64],
    window_h: int,
    wanted: NDArray[np.int64],
    out: NDArray[np.float32],
) -> None:
    """Fill `out` (`wanted` x rows) for one series over the hours (t - window_h, t] of each row.

    `wanted` holds positions in `STATISTICS`. `rows` ascend, and `starts` holds the first row of each one's stay.
    An empty window has count 0, and NaN for the rest. `step` is the latest value less the one before it, `change`
    the latest less the first, and `excess` the latest less the mean.
    """
    found, wants_sd, wants_slope = np.zeros(len(STATISTICS)), _SD in wanted, _SLOPE in wanted
    n = count = earliest = latest = unread = 0
    first = last = previous = low = high = total = squares = times = times2 = cross = 0.0
    for i in range(len(rows)):
        row, start = rows[i], starts[i]
        begin = start if window_h == WHOLE_STAY else max(start, row - window_h + 1)
        # The sums go on from the previous row until a value leaves the window. Subtracting it would change their bits.
        if n == 0 or earliest < begin:
            unread = max(unread, begin) if n == 0 else begin
            n = count = 0
            total = squares = times = times2 = cross = 0.0
        for source in range(unread, row + 1):
            value = float(series[source])
            if np.isnan(value):
                continue
            if n == 0:
                earliest, first, last, low, high = source, value, np.nan, value, value
            previous, last, latest = last, value, source
            low, high = min(low, value), max(high, value)
            shifted, time = value - first, float(source - start)  # small numbers keep the variance exact
            n, count = n + 1, count + counts[source]
            total, squares = total + shifted, squares + shifted * shifted
            times, times2, cross = times + time, times2 + time * time, cross + time * shifted
        unread = row + 1
        if n == 0:
            for place in range(len(wanted)):
                out[place, i] = 0.0 if wanted[place] == _COUNT else np.nan
            continue
        mean = first + total / n
        found[0], found[1], found[_COUNT], found[3] = last, row - latest, count, last - previous
        found[4], found[5], found[6], found[7] = last - first, low, high, mean
        found[8], found[11] = mean * n, last - mean
        if wants_sd:
            found[_SD] = np.sqrt(max(squares / n - (total / n) ** 2, 0.0))
        if wants_slope:
            found[_SLOPE] = (cross - times * total / n) / (times2 - times * times / n + _SLOPE_PRIOR_H2)
        for place in range(len(wanted)):
            out[place, i] = found[wanted[place]]
