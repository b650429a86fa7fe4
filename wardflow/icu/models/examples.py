"""The rows and the features that the trees, and a user's classifier, learn from."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError
from wardflow.icu.data.features import Features, features
from wardflow.icu.grid import Grid
from wardflow.icu.models.targets import gains
from wardflow.methods.trees import Examples

# Neighbouring quiet hours are nearly alike, so a bag takes every k-th of them, with k times the weight.
QUIET_ROWS_PER_BAG = 90_000
# With few cases, fewer quiet rows are enough.
_QUIET_ROWS_PER_HELPFUL, _FEWEST_QUIET_ROWS = 10, 20_000


class FurtherFeatures(Protocol):
    def features(self, grid: Grid, rows: NDArray[np.int64]) -> Features: ...


def joined_features(grid: Grid, rows: NDArray[np.int64], *further: FurtherFeatures | None) -> Features:
    """The built-in features at these ascending rows, and after them any further ones."""
    parts = [features(grid, rows), *(source.features(grid, rows) for source in further if source)]
    if len(parts) == 1:
        return parts[0]
    return Features(
        [name for part in parts for name in part.names], np.hstack([part.matrix for part in parts])
    )


def require_names(found: Features, trained: Sequence[str]) -> None:
    if found.names != trained:
        raise ConfigError(
            "This model was trained on other features than this wardflow computes. "
            "Score with the release that trained it, or train again."
        )


def draw_examples(
    training: Sequence[Grid],
    matrix_of: Callable[[Grid, NDArray[np.int64]], NDArray[np.float32]],
    phase: float,
    quiet_rows: int,
) -> Examples:
    """Every row in which an alert helps, and every k-th of the quiet ones, starting `phase` of k in."""
    shard_gains = (gains(grid) for grid in training)
    helpful, quiet = np.array([[np.count_nonzero(g > 0), np.count_nonzero(g < 0)] for g in shard_gains]).T
    quiet_rows = min(quiet_rows, max(_FEWEST_QUIET_ROWS, _QUIET_ROWS_PER_HELPFUL * helpful.sum()))
    stride = math.ceil(quiet.sum() / quiet_rows)
    taken = slice(int(phase * stride), None, stride)
    gain = np.empty(helpful.sum() + sum(len(range(count)[taken]) for count in quiet))
    matrix = np.empty((len(gain), matrix_of(training[0], np.arange(0)).shape[1]), dtype=np.float32)
    start = 0
    for grid in training:
        own = gains(grid)
        rows = np.union1d(np.flatnonzero(own > 0), np.flatnonzero(own < 0)[taken])
        matrix[start : start + len(rows)], gain[start : start + len(rows)] = matrix_of(grid, rows), own[rows]
        start += len(rows)
    return Examples(matrix, gain > 0, np.where(gain > 0, gain, -gain * stride))
