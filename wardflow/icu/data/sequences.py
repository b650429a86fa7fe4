"""A grid as one sequence per stay, for recurrent models."""

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.grid import Grid, GridSpec


def channel_names(spec: GridSpec) -> list[str]:
    """The columns of `sequences`."""
    return [*spec.variable_names, *spec.static_names, "hour"]


def sequences(grid: Grid) -> list[NDArray[np.float32]]:
    """Hours x channels for each stay, with NaN wherever the hour has no value: nothing is imputed."""
    parts = [grid.values, grid.statics_at(np.arange(len(grid.hour))), grid.hour[:, None]]
    return np.split(np.concatenate(parts, axis=1, dtype=np.float32), grid.offsets[1:-1])
