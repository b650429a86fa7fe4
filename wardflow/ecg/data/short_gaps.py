"""Giving a short gap the shape that the most similar beat has there.

A straight line will do between waves, but 40 ms can hold most of a QRS complex, and cutting one off moves a risk.
"""

import numba
import numpy as np
from numpy.typing import NDArray

CONTEXT_S = 0.06
REACH_S = 10.0
MIN_GAP_S = 0.005
# Both bound the time that a recording can cost. Gaps beyond the first keep their straight line.
MAX_GAPS_PER_S = 2
SEARCH_RATE_HZ = 500

_FRACTIONS = np.linspace(-0.5, 0.5, 11)


def shape_bridges(
    millivolts: NDArray[np.float32], masked: NDArray[np.bool_], bridged: NDArray[np.bool_], rate_hz: float
) -> None:
    """Bend the straight lines at `bridged`, in place. `masked` also covers what was bridged."""
    length = millivolts.shape[1]
    edges = np.nonzero(np.diff(bridged, axis=1, prepend=False, append=False))[1].reshape(-1, 2)
    inner = (edges[:, 0] > 0) & (edges[:, 1] < length) & (np.diff(edges)[:, 0] >= MIN_GAP_S * rate_hz)
    context, reach = round(CONTEXT_S * rate_hz), round(REACH_S * rate_hz)
    stride = max(int(rate_hz // SEARCH_RATE_HZ), 1)
    for start, stop in np.unique(edges[inner], axis=0)[: int(MAX_GAPS_PER_S * length / rate_hz)].tolist():
        around = bridged[:, start - 1 : stop + 1]
        leads = np.flatnonzero(around[:, 1:-1].all(axis=1) & ~around[:, 0] & ~around[:, -1])
        if shift := _best_shift(millivolts, masked, leads, start, stop, context, reach, stride):
            first, last = max(start - context, 0), min(stop + context, length)
            window = slice(first, last)
            beat = _aligned(
                millivolts[:, first + shift : last + shift], millivolts[:, window], ~masked[:, window]
            )
            twin = beat[leads, start - 1 - first : stop + 1 - first]
            line = np.linspace(twin[:, 0], twin[:, -1], twin.shape[1], axis=1)
            millivolts[leads, start - 1 : stop + 1] += twin - line


def _aligned(
    beat: NDArray[np.float32], target: NDArray[np.float32], observed: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The beat, moved by the part of a sample that fits best. At 100 Hz half a sample changes a QRS complex."""
    from scipy.interpolate import CubicSpline

    samples = np.arange(beat.shape[1])
    moved = CubicSpline(samples, beat, axis=1)(samples + _FRACTIONS[:, None]).swapaxes(0, 1)
    misses = (moved - target) * observed
    costs = (misses**2).sum(axis=2) - misses.sum(axis=2) ** 2 / observed.sum(axis=1).clip(min=1)
    return moved[costs.sum(axis=1).argmin()]


@numba.njit(cache=True)
def _best_shift(
    millivolts: NDArray[np.float32],
    masked: NDArray[np.bool_],
    leads: NDArray[np.intp],
    start: int,
    stop: int,
    context: int,
    reach: int,
    stride: int,
) -> int:
    """How far away all leads look most as they do around the gap, baselines aside. 0 if nowhere is observed."""
    length = millivolts.shape[1]
    first, last = max(start - context, 0), min(stop + context, length)
    best, least = 0, np.inf
    for shift in range(max(-reach, -first), min(reach, length - last) + 1, stride):
        cost = 0.0
        for lead in leads:
            if masked[lead, start - 1 + shift : stop + 1 + shift].any():
                cost = np.inf
        for lead in range(len(millivolts)):
            if cost >= least:
                break
            count, total, squares = 0, 0.0, 0.0
            for sample in range(first, last, stride):
                if not masked[lead, sample]:
                    difference = millivolts[lead, sample] - millivolts[lead, sample + shift]
                    count, total, squares = count + 1, total + difference, squares + difference * difference
            cost += squares - total * total / max(count, 1)
        if cost < least:
            best, least = shift, cost
    return best
