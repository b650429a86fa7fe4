"""The trained predictors and the baselines, behind one interface."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.parallel import spread
from wardflow.icu.data.features import bedside_series
from wardflow.icu.grid import Grid
from wardflow.icu.models.targets import labelled_rows, outcomes

# From a grid and its ascending rows to a score for each that rises with risk.
Predictor = Callable[[Grid, NDArray[np.int64]], NDArray[np.float64]]

BASELINE, BEDSIDE = "baseline", "bedside"
_TYPICAL_AGE_YEARS = 65


def baseline(grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """No physiology: hours in the ICU or, where all stays are scored at the same hour, age."""
    if grid.spec.task.hourly:
        return np.log1p(grid.hour[rows].clip(0), dtype=np.float64)
    age_years = grid.stays["age"].fillna(_TYPICAL_AGE_YEARS).to_numpy(dtype=np.float64)
    return age_years[grid.stay_of_row[rows]] / _TYPICAL_AGE_YEARS


def bedside(grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """The points of NEWS2 or, with one prediction per stay, of SAPS II. 0 if the grid lacks their parts."""
    points = bedside_series(grid).get("news" if grid.spec.task.hourly else "saps")
    return np.zeros(len(rows)) if points is None else points[rows].astype(np.float64)


def load_predictors(folders: Mapping[str, Path]) -> dict[str, Predictor]:
    """The baselines, and whichever of "trees" and "gil" have a folder. Only GIL imports torch."""
    predictors: dict[str, Predictor] = {BASELINE: baseline, BEDSIDE: bedside}
    if "trees" in folders:
        from wardflow.icu.models.trees import TreeModel

        predictors["trees"] = TreeModel.load(folders["trees"]).logits
    if "gil" in folders:
        from wardflow.icu.models.gil import GilModel

        predictors["gil"] = GilModel.load(folders["gil"]).logits
    return predictors


def score_labelled(predictors: Mapping[str, Predictor], grids: Iterable[Grid]) -> pd.DataFrame:
    """The `outcomes` of these shards, with a column of scores for each predictor."""

    def scored(grid: Grid) -> pd.DataFrame:
        return outcomes(grid).assign(**{name: f(grid, labelled_rows(grid)) for name, f in predictors.items()})

    tables = list(spread(scored, (grid for grid in grids if len(labelled_rows(grid)))))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
