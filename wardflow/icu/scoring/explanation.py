"""What drove the risks of an export's first few stays, for the page of `explain`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from wardflow.core.errors import DataRefused
from wardflow.evaluation.ward import notifications
from wardflow.icu.data.features_habits import Usual
from wardflow.icu.grid import Grid, concatenate
from wardflow.icu.models.predictors.kind import Predictor
from wardflow.icu.models.selection import Selection
from wardflow.icu.report.explanation import StayExplanation
from wardflow.icu.scoring.effects import effects

STAYS_EXPLAINED = 3


def explain_first_stays(
    grids: Iterable[Grid], scores: pd.DataFrame, log_odds: Predictor, selection: Selection, usual: Usual
) -> tuple[list[StayExplanation], int]:
    """The first few stays that have a risk among the checked `scores`, and how many stays the input has."""
    given = scores.dropna(subset="risk")
    if given.empty:
        why = scores["not_scored"].min()
        raise DataRefused(f"No stay can be scored, so there is none to explain: {why}")
    wanted, chosen = given["stay_id"].unique()[:STAYS_EXPLAINED], list[Grid]()
    for grid in grids:
        for position in np.flatnonzero(grid.stays["stay_id"].isin(wanted)):
            one = grid.take(np.array([position]))
            hours = given.loc[given["stay_id"] == wanted[len(chosen)], "hour"]
            chosen.append(replace(one, predict=np.isin(one.hour, hours)))
        if len(chosen) == len(wanted):
            break
    grid = concatenate(chosen)
    actual, by_value, by_timing = effects(grid, log_odds, usual)
    stay = grid.stay_of_row[grid.predict]
    return [
        _explanation(
            one,
            expit(actual[stay == i]),
            by_value[stay == i],
            by_timing[stay == i],
            selection,
            usual,
            scores[scores["stay_id"] == wanted[i]],
        )
        for i, one in enumerate(chosen)
    ], scores["stay_id"].nunique()


def _explanation(
    stay: Grid,
    risk: NDArray[np.float64],
    by_value: pd.DataFrame,
    by_timing: pd.DataFrame,
    selection: Selection,
    usual: Usual,
    scores: pd.DataFrame,
) -> StayExplanation:
    spec, hours, shipped = stay.spec, stay.hour[stay.predict], selection.candidates[selection.shipped]
    sent = notifications(np.zeros_like(hours), hours, shipped.alert(risk), selection.rule.silence_hours)
    return StayExplanation(
        stay_id=stay.stays["stay_id"].iloc[0],
        threshold=shipped.threshold,
        risk=pd.Series(risk, index=hours),
        notified_hours=hours[sent].tolist(),
        values=pd.DataFrame(stay.values, index=stay.hour, columns=spec.variable_names),
        reasons=pd.DataFrame(stay.reasons, index=stay.hour, columns=spec.variable_names),
        statics=dict(zip(spec.static_names, stay.statics_at(stay.offsets[1:] - 1)[0].tolist(), strict=True)),
        units={variable.name: variable.unit for variable in (*spec.variables, *spec.statics)},
        usual=usual,
        by_value=by_value,
        by_timing=by_timing,
        doubts=scores.set_index("hour")[["not_scored", "caution"]],
    )
