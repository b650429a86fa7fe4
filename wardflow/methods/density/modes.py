"""The modes of a Gaussian kernel density. scikit-learn's MeanShift has only a flat kernel."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.utils import check_array, gen_batches

from wardflow.methods.density.densities import Array

MAX_STEPS = 2000

_TOLERANCE = 1e-5
_PAIRS_AT_ONCE = 2**20


def shift(positions: Array, points: Array, bandwidth: float) -> Array:
    """One step: each position moves to the kernel-weighted mean of the points."""
    batches = gen_batches(len(positions), max(_PAIRS_AT_ONCE // len(points), 1))
    squared = (cdist(positions[batch], points, "sqeuclidean") for batch in batches)
    return np.concatenate([softmax(part / (-2 * bandwidth**2), axis=1) @ points for part in squared])


def find_modes(
    points: ArrayLike, bandwidth: float, starts: ArrayLike | None = None
) -> tuple[Array, NDArray[np.intp]]:
    """The modes [m, d] that mean shift reaches from `starts` (by default the points), and each start's mode.

    End points within half a bandwidth of each other are one mode.
    """
    if not bandwidth > 0:
        raise ValueError("bandwidth must be positive.")
    data = check_array(points, dtype=np.float64)
    ends = check_array(data if starts is None else starts, dtype=np.float64, copy=True)
    moving = np.arange(len(ends))
    for _ in range(MAX_STEPS):
        moved = shift(ends[moving], data, bandwidth)
        goes_on = np.linalg.norm(moved - ends[moving], axis=1) >= _TOLERANCE * bandwidth
        ends[moving] = moved
        if not len(moving := moving[goes_on]):
            break
    modes, labels = list[Array](), np.full(len(ends), -1)
    while (free := labels < 0).any():
        mode = ends[free.argmax()]
        labels[free & (np.linalg.norm(ends - mode, axis=1) <= bandwidth / 2)] = len(modes)
        modes.append(mode)
    return np.array(modes), labels
