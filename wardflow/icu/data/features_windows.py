"""Compiled passes over hourly series. Each looks only backwards, and never beyond its own stay.

A stay's results are therefore the same bits alone, in a batch, or cut short.
"""

import numba
import numpy as np
from numpy.typing import NDArray

# The order is that of the tuple in `summarise`.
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


@numba.njit(cache=True, nogil=True)
def summarise(
    series: NDArray[np.float32],
    counts: NDArray[np.uint8],
    rows: NDArray[np.int64],
    starts: NDArray[np.int64],
    window_h: int,
    out: NDArray[np.float32],
) -> None:
    """Fill `out` (`STATISTICS` x rows) for one series over the hours (t - window_h, t] of each row.

    `rows` ascend, and `starts` holds the first row of each one's stay. An empty window has count 0,
    and NaN for the rest. `step` is the latest value less the one before it, `change` the latest less
    the first, and `excess` the latest less the mean.
    """
    n = count = latest = unread = 0
    first = last = previous = low = high = total = squares = times = times2 = cross = 0.0
    for i in range(len(rows)):
        row, start = rows[i], starts[i]
        # Whole-stay sums go on from the previous row, which keeps the time linear in the stay's length.
        if window_h != WHOLE_STAY or unread <= start:
            unread = start if window_h == WHOLE_STAY else max(start, row - window_h + 1)
            n = count = 0
            total = squares = times = times2 = cross = 0.0
        for source in range(unread, row + 1):
            value = float(series[source])
            if np.isnan(value):
                continue
            if n == 0:
                first, last, low, high = value, np.nan, value, value
            previous, last, latest = last, value, source
            low, high = min(low, value), max(high, value)
            shifted, time = value - first, float(source - start)  # small numbers keep the variance exact
            n, count = n + 1, count + counts[source]
            total, squares = total + shifted, squares + shifted * shifted
            times, times2, cross = times + time, times2 + time * time, cross + time * shifted
        unread = row + 1
        if n == 0:
            out[:, i] = np.nan
            out[2, i] = 0
            continue
        mean = first + total / n
        sd = np.sqrt(max(squares / n - (total / n) ** 2, 0.0))
        slope = (cross - times * total / n) / (times2 - times * times / n + _SLOPE_PRIOR_H2)
        recency = (last, float(row - latest), float(count), last - previous, last - first)
        for position, statistic in enumerate(recency + (low, high, mean, mean * n, sd, slope, last - mean)):  # noqa: RUF005
            out[position, i] = statistic
