"""Load the trained predictors and the baselines, and score labelled rows with them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError
from wardflow.core.parallel import spread
from wardflow.icu.data.features import bedside_series
from wardflow.icu.grid import Grid
from wardflow.icu.models.predictors.kind import Predictor
from wardflow.icu.models.predictors.table import PREDICTORS
from wardflow.icu.models.targets import labelled_rows, outcomes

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
    """The baselines, and the predictor in each folder, by its name. No other predictor's libraries are imported."""
    kinds = {kind.name: kind for kind in PREDICTORS}
    if unknown := folders.keys() - kinds.keys():
        raise ConfigError(
            f"This model uses the predictor {min(unknown)!r}, which this wardflow lacks. "
            "Score with the release that trained it, or train again."
        )
    return {BASELINE: baseline, BEDSIDE: bedside} | {
        name: kinds[name].load(folder) for name, folder in folders.items()
    }


def score_labelled(predictors: Mapping[str, Predictor], grids: Sequence[Grid]) -> pd.DataFrame:
    """The `outcomes` of these shards, with a column of scores for each predictor."""

    def scored(position: int) -> pd.DataFrame | None:
        if not len(rows := labelled_rows(grid := grids[position])):
            return None
        return outcomes(grid).assign(**{name: score(grid, rows) for name, score in predictors.items()})

    tables = [table for table in spread(scored, range(len(grids))) if table is not None]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
