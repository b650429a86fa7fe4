"""The shipped ICU model, as `wardflow score`, `wardflow explain` and `wardflow.load` use it."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from wardflow.core.parallel import spread
from wardflow.icu.config import IcuData
from wardflow.icu.grid import Grid
from wardflow.icu.models.predictors.scores import load_predictors
from wardflow.icu.models.selection import Selection, load_usual
from wardflow.icu.scoring.checked import checked_scores
from wardflow.icu.scoring.grids import (
    SCORES,
    as_frame,
    grids_from_ingested,
    grids_of_shard,
    not_scored,
    unreadable_stays,
    write_probe,
)
from wardflow.icu.scoring.input_contract import InputContract
from wardflow.icu.scoring.input_survey import survey
from wardflow.icu.scoring.reasons import AlertReason, alert_reasons
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.tables import NO_PREDICTION_TIME, build_table, read_shard_names

if TYPE_CHECKING:
    from wardflow.reports.page import Chapter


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
        return as_frame([*scored, not_scored(unreadable_stays(folder, patients))])

    def write_contract(self, ingested: Path, patients: set[str], out: Path) -> None:
        survey(ingested, self.spec, patients).save(out)

    def read_contract(self, folder: Path) -> InputContract:
        return InputContract.load(folder, self.spec)

    def score_checked(self, folder: Path, contract: InputContract, config: IcuData) -> pd.DataFrame:
        return checked_scores(folder, self.spec, self._score, contract, config)

    def reasons(self, folder: Path, alerts: pd.DataFrame, config: IcuData) -> list[list[AlertReason]]:
        """For each of these rows of the folder's scores, the variables that raised it most."""
        return alert_reasons(folder, self.spec, alerts, self._log_odds, self._usual, config.source.time_zone)

    def explain(self, folder: Path, contract: InputContract, config: IcuData) -> "list[Chapter]":
        """A chapter for each of the first few stays of an ingested folder."""
        from wardflow.icu.report.explanation import chapters
        from wardflow.icu.scoring.explanation import explain_first_stays

        grids, scores = grids_from_ingested(folder, self.spec), self.score_checked(folder, contract, config)
        return chapters(*explain_first_stays(grids, scores, self._log_odds, self._selection, self._usual))

    def write_given(self, given: Mapping[str, Any], config: IcuData, folder: Path) -> None:
        format_of(config.source).write_given(given, config.source, folder)

    def write_probe(self, folder: Path) -> None:
        write_probe(folder, self.spec)

    def _score(self, grid: Grid) -> pa.Table:
        rows = np.flatnonzero(grid.predict)
        ids, stay = grid.stays["stay_id"].to_numpy(), grid.stay_of_row[rows]
        too_short = not_scored([(stay_id, NO_PREDICTION_TIME) for stay_id in np.delete(ids, stay)])
        if not len(rows):
            return too_short
        risk = expit(self._log_odds(grid, rows))
        alert, stay_id = self._shipped.alert(risk), pa.array(ids, pa.string()).take(stay)
        scored = build_table(SCORES, len(rows), stay_id=stay_id, hour=grid.hour[rows], risk=risk, alert=alert)
        return pa.concat_tables([scored, too_short])
