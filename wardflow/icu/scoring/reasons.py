"""The variables that raised an alert most, with their values and times."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from wardflow.core.unit_names import usual_unit
from wardflow.icu.data.features_habits import Usual
from wardflow.icu.grid import Grid, GridSpec
from wardflow.icu.models.predictors.kind import Predictor
from wardflow.icu.scoring.checked import clock_times, stays_by_id
from wardflow.icu.scoring.effects import SMALLEST_EFFECT, effects
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.words import variable_name

REASONS_GIVEN = 3


class AlertReason(TypedDict):
    variable: str
    name: str
    value: float | None
    """The newest that the model had at the alert, with an hour's repeats combined. None if it had none."""
    unit: str
    hour: int | None
    """The hour by whose end that value was known. None for a fact such as age."""
    time: str | None
    usual: float
    by: Literal["value", "timing"]
    """Which counted for more: what the variable showed, or when it was and was not measured."""
    odds_ratio: float


def alert_reasons(
    folder: Path, spec: GridSpec, alerts: pd.DataFrame, log_odds: Predictor, usual: Usual, zone: str | None
) -> list[list[AlertReason]]:
    """The reasons of each of these rows of scores, strongest first. `folder` is the ingested export."""
    wanted = list(zip(alerts["stay_id"], alerts["hour"].astype(int), strict=True))
    asked, found = set(wanted), dict[tuple[str, int], list[AlertReason]]()
    for whole in grids_from_ingested(folder, spec):
        if (has_alert := whole.stays["stay_id"].isin(alerts["stay_id"]).to_numpy()).any():
            grid = whole.take(has_alert)
            keys = list(
                zip(grid.stays["stay_id"].to_numpy()[grid.stay_of_row], grid.hour.tolist(), strict=True)
            )
            grid = replace(grid, predict=np.array([key in asked for key in keys]))
            found.update(
                zip((key for key in keys if key in asked), _of_grid(grid, log_odds, usual), strict=True)
            )
    timed = [(stay, one) for (stay, _), some in found.items() for one in some if one["hour"] is not None]
    stays, hours = stays_by_id(folder), np.array([one["hour"] for _, one in timed], float)
    times = clock_times(stays, stays.index.get_indexer(pd.Index([stay for stay, _ in timed])), hours, zone)
    for (_, one), time in zip(timed, times, strict=True):
        one["time"] = None if pd.isna(time) else time.isoformat()
    return [found[key] for key in wanted]


def _of_grid(grid: Grid, log_odds: Predictor, usual: Usual) -> Iterator[list[AlertReason]]:
    spec, rows = grid.spec, np.flatnonzero(grid.predict)
    _, of_values, of_timing = effects(grid, log_odds, usual)
    names, by_value = list(of_values.columns), of_values.to_numpy()
    by_timing = of_timing.reindex(columns=names, fill_value=0.0).to_numpy()
    units = {one.name: usual_unit(one.unit) for one in (*spec.variables, *spec.statics)}
    column = {name: number for number, name in enumerate(spec.variable_names)}
    statics, first_rows = grid.statics_at(rows), grid.offsets[grid.stay_of_row[rows]]

    def newest(alert: int, name: str) -> tuple[float, int | None]:
        if name not in column:
            return statics[alert, spec.static_names.index(name)], None
        so_far = slice(first_rows[alert], rows[alert] + 1)
        values = grid.values[so_far, column[name]]
        seen = np.flatnonzero(~np.isnan(values))
        return (values[seen[-1]], int(grid.hour[so_far][seen[-1]])) if len(seen) else (np.nan, None)

    def reason(alert: int, at: int) -> AlertReason:
        name = names[at]
        value, hour = newest(alert, name)
        return {
            "variable": name,
            "name": variable_name(name),
            "value": None if np.isnan(value) else float(f"{value:.6g}"),
            "unit": units[name],
            "hour": hour,
            "time": None,
            "usual": float(f"{usual.value[name]:.3g}"),
            "by": "value" if by_value[alert, at] >= by_timing[alert, at] else "timing",
            "odds_ratio": round(float(np.exp(by_value[alert, at] + by_timing[alert, at])), 2),
        }

    for alert, added in enumerate(by_value + by_timing):
        leading = np.argsort(-added, kind="stable")[:REASONS_GIVEN]
        yield [reason(alert, at) for at in leading if added[at] >= SMALLEST_EFFECT]
