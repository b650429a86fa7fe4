"""The shipped ICU model, as `wardflow score`, `wardflow explain` and `wardflow.load` use it."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from wardflow.icu.grid import Grid
from wardflow.icu.scoring import grids_from_ingested, grids_of_shard, unreadable_stays, write_probe
from wardflow.icu.tables import build_table, read_shard_names
from wardflow.operations.icu.predictors import load_predictors
from wardflow.operations.icu.selection import Selection, load_usual
from wardflow.parallel import spread

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter

_SCORES = pa.schema(
    {
        "stay_id": pa.string(),
        "hour": pa.int32(),
        "risk": pa.float64(),
        "alert": pa.bool_(),
        "not_scored": pa.string(),
    }
)
_NULLABLE = {pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()}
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

        def score(shard: str) -> list[pa.Table]:
            return [self._score(grid) for grid in grids_of_shard(folder, shard, self.spec, patients)]

        scored = chain.from_iterable(spread(score, read_shard_names(folder)))
        table = pa.concat_tables([*scored, _not_scored(unreadable_stays(folder, patients))]).combine_chunks()
        return table.to_pandas(types_mapper=_NULLABLE.get, use_threads=False)

    def explain(self, folder: Path) -> "list[Chapter]":
        """A chapter for each of the first few stays of an ingested folder."""
        from wardflow.operations.icu.explanation import explain_first_stays
        from wardflow.reports.icu_explanation import chapters

        grids = grids_from_ingested(folder, self.spec)
        reasons = [why for _, why in unreadable_stays(folder, None)]
        return chapters(*explain_first_stays(grids, reasons, self._log_odds, self._selection, self._usual))

    def write_probe(self, folder: Path) -> None:
        write_probe(folder, self.spec)

    def _score(self, grid: Grid) -> pa.Table:
        rows = np.flatnonzero(grid.predict)
        ids, stay = grid.stays["stay_id"].to_numpy(), grid.stay_of_row[rows]
        too_short = _not_scored([(stay_id, NO_PREDICTION_TIME) for stay_id in np.delete(ids, stay)])
        if not len(rows):
            return too_short
        risk = expit(self._log_odds(grid, rows))
        alert, stay_id = self._shipped.alert(risk), pa.array(ids, pa.string()).take(stay)
        scored = build_table(
            _SCORES, len(rows), stay_id=stay_id, hour=grid.hour[rows], risk=risk, alert=alert
        )
        return pa.concat_tables([scored, too_short])


def _not_scored(reasons: Sequence[tuple[str, str]]) -> pa.Table:
    return pa.Table.from_pylist([{"stay_id": stay, "not_scored": why} for stay, why in reasons], _SCORES)
