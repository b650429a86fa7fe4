"""The two ICU tables that Linear CorEx sees, and causal factor scores from their saved fits."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.icu.data.features import Features
from wardflow.icu.data.features_windows import carry_forward
from wardflow.icu.grid import Grid
from wardflow.methods.corex.estimator import LinearCorex

Rows = NDArray[np.int64]


def latest_values(grid: Grid, rows: Rows) -> pd.DataFrame:
    """Each variable's latest value at these rows; NaN before its first measurement."""
    return pd.DataFrame(carry_forward(grid.values, grid.offsets)[0][rows], columns=grid.spec.variable_names)


def measured(grid: Grid, rows: Rows) -> pd.DataFrame:
    """1 where the variable has a usable value in the row's own hour, else 0."""
    return pd.DataFrame(~np.isnan(grid.values[rows]), columns=grid.spec.variable_names, dtype=np.float32)


TABLES: dict[str, Callable[[Grid, Rows], pd.DataFrame]] = {"values": latest_values, "masks": measured}


class IcuFactors:
    """The fits in the output folder of `icu_corex`. A table that could not be fitted adds no scores."""

    def __init__(self, folder: Path) -> None:
        self._models = {name: LinearCorex.load(folder / name) for name in TABLES if (folder / name).is_dir()}
        self.names = [
            f"{name}_factor_{j + 1}.score"
            for name, model in self._models.items()
            for j in range(model.n_factors_)
        ]

    def features(self, grid: Grid, rows: Rows) -> Features:
        """Scores at these rows of the grid. Each uses its own row and the earlier rows of its stay."""
        if not len(rows) or not self._models:
            return Features(self.names, np.empty((len(rows), len(self.names)), np.float32))
        scores = [model.transform(TABLES[name](grid, rows)) for name, model in self._models.items()]
        return Features(self.names, np.hstack(scores, dtype=np.float32))
