"""The shipped ICU model, as `wardflow score`, `wardflow explain` and `wardflow.load` use it."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from wardflow.icu.grid import Grid
from wardflow.icu.scoring import grids_from_ingested, grids_of_shard, unreadable_stays, write_probe
from wardflow.icu.tables import read_shard_names
from wardflow.operations.icu.predictors import load_predictors
from wardflow.operations.icu.selection import Selection, load_usual
from wardflow.parallel import spread

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter

COLUMNS = {"stay_id": "str", "hour": "Int32", "risk": "float64", "alert": "boolean", "not_scored": "str"}
NO_PREDICTION_TIME = "the stay does not reach the task's prediction time"


class Model:
    """Loads from a folder laid out as models/icu/."""

    def __init__(self, folder: Path) -> None:
        self._selection, self._usual = Selection.load(folder / "select"), load_usual(folder / "select")
        self.spec = self._selection.spec
        self._shipped = self._selection.candidates[self._selection.shipped]
        predictors = load_predictors({name: folder / name for name in self._shipped.shares})
        self._log_odds = self._selection.scorer(predictors)

    @property
    def threshold(self) -> float:
        """The risk from which `alert` is true."""
        return self._shipped.threshold

    def score_ingested(self, folder: Path, patients: set[str] | None = None) -> pd.DataFrame:
        """A row for each prediction time. A stay that cannot be scored gets one row, with the reason."""

        def score(shard: str) -> list[pd.DataFrame]:
            return [self.score_grid(grid) for grid in grids_of_shard(folder, shard, self.spec, patients)]

        tables = chain.from_iterable(spread(score, read_shard_names(folder)))
        return pd.concat([*tables, _not_scored(unreadable_stays(folder, patients))], ignore_index=True)

    def explain(self, folder: Path) -> "list[Chapter]":
        """A chapter for each of the first few stays of an ingested folder."""
        from wardflow.operations.icu.explanation import explain_first_stays
        from wardflow.reports.icu_explanation import chapters

        batches = grids_from_ingested(folder, self.spec)
        return chapters(*explain_first_stays(batches, self._log_odds, self._selection, self._usual))

    def write_probe(self, folder: Path) -> None:
        write_probe(folder, self.spec)

    def score_grid(self, grid: Grid) -> pd.DataFrame:
        """`score_ingested`, for stays that are already on a grid."""
        rows = np.flatnonzero(grid.predict)
        ids, stay = grid.stays["stay_id"].to_numpy(), grid.stay_of_row[rows]
        too_short = _not_scored([(stay_id, NO_PREDICTION_TIME) for stay_id in np.delete(ids, stay)])
        if not len(rows):
            return too_short
        risk = expit(self._log_odds(grid, rows))
        scored = {
            "stay_id": ids[stay],
            "hour": grid.hour[rows],
            "risk": risk,
            "alert": self._shipped.alert(risk),
        }
        return pd.concat([_typed(pd.DataFrame(scored)), too_short], ignore_index=True)


def _not_scored(reasons: Sequence[tuple[str, str]]) -> pd.DataFrame:
    return _typed(pd.DataFrame(reasons, columns=["stay_id", "not_scored"]))


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    return table.reindex(columns=list(COLUMNS)).astype(COLUMNS)
