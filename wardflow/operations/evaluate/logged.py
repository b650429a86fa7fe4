"""A version's scores as they were really given: each one's first, whatever later corrections made of it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.evaluation.gate import KEYS
from wardflow.operations.delivery import ROUNDING
from wardflow.operations.evaluate.results import BACKFILL_HOURS, Trial

_CALLS_PER_MERGE = 64


@dataclass(frozen=True)
class Given:
    """`scores` also has `is_revised` and `is_backfilled`."""

    scores: pd.DataFrame
    times: list[str]
    last_ids: set[str]
    """The stays or records of the newest call."""

    @classmethod
    def of(cls, model: str, calls: Iterable[tuple[str, pd.DataFrame]]) -> "Given":
        """From each call's time and scores, oldest first. Calls repeat a stay's hours, so they are merged early."""
        waiting, times, last_ids = [], [], set()
        for time, scores in calls:
            keys = [key for key in KEYS if key in scores]
            scores, last_ids = scores.dropna(subset=keys), set(scores[keys[0]])
            is_backfilled = "hour" in keys and _is_backfilled(scores, keys[0])
            waiting.append(scores.assign(is_revised=False, is_backfilled=is_backfilled))
            times.append(time)
            if len(waiting) > _CALLS_PER_MERGE and sum(map(len, waiting)) > 2 * len(waiting[0]):
                waiting = [_first_of_each(waiting)]
        if not times:
            raise DataRefused(
                f"The prediction log has no score of {model}. For a silent trial, name it under scoring.models."
            )
        return cls(_first_of_each(waiting), times, last_ids)

    def within_trial(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The labelled rows of all that was scored, but for the hours that came after the trial's end.

        Any other hour that is not in the log had no alert.
        """
        record = next(key for key in KEYS if key in rows)
        rows = rows[rows[record].isin(self.scores[record].unique())]
        if "hours_since_onset" not in rows:
            return rows
        is_later = rows["hour"] > rows[record].map(self.scores.groupby(record)["hour"].max()).astype(int)
        is_over = rows[record].isin(self.last_ids)
        if "time" in self.scores and self.scores["time"].notna().any():
            is_over |= rows["time"] > self.scores["time"].max()
        is_cut, rows = rows[record].isin(rows.loc[is_later & is_over, record]), rows[~(is_later & is_over)]
        # An onset that lay too far beyond the end for any score to be asked about it makes no case.
        is_case = rows.groupby(record)["label"].transform("max") == 1
        return rows.assign(hours_since_onset=rows["hours_since_onset"].mask(is_cut & ~is_case))

    def trial(self, evaluated: pd.DataFrame) -> Trial:
        """`evaluated` are the rows that were joined to these scores."""
        shares = evaluated[["is_revised", "is_backfilled"]].eq(True).mean()
        return {
            "calls": len(self.times),
            "first_day": self.times[0][:10],
            "last_day": self.times[-1][:10],
            "revised_share": float(shares["is_revised"]),
            "backfilled_share": float(shares["is_backfilled"]),
        }


def _is_backfilled(scores: pd.DataFrame, record: str) -> NDArray[np.bool_]:
    """For one call's hours, whether its data had long gone on: in that stay or, where there are dates, in any."""
    is_late = scores.groupby(record)["hour"].transform("max") - scores["hour"] > BACKFILL_HOURS
    if "time" in scores and scores["time"].notna().any():
        is_late |= scores["time"].max() - scores["time"] > pd.Timedelta(hours=BACKFILL_HOURS)
    return is_late.to_numpy(bool)


def _first_of_each(calls: list[pd.DataFrame]) -> pd.DataFrame:
    scores = pd.concat(calls, ignore_index=True)
    prediction = scores.groupby([key for key in KEYS if key in scores], sort=False).ngroup().to_numpy()
    first = np.unique(prediction, return_index=True)[1]
    risks = scores.filter(regex="^risk").to_numpy(float, na_value=np.nan)
    differs = ~np.isclose(risks, risks[first][prediction], rtol=0, atol=ROUNDING, equal_nan=True).all(axis=1)
    is_revised = np.bincount(prediction, differs | scores["is_revised"].to_numpy()) > 0
    return scores.iloc[first].assign(is_revised=is_revised)
