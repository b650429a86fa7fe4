"""How the shipped model's scores and alerts move when a ward orders its tests differently.

The patients and their outcomes stay the same, so every change comes from what was charted, and when.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from wardflow.core.parallel import spread
from wardflow.core.progress import progress
from wardflow.core.splits import positions
from wardflow.evaluation.binary import Ranking
from wardflow.evaluation.utility import utility
from wardflow.evaluation.ward import Ward
from wardflow.icu.data.features_habits import delayed, panels, thinned
from wardflow.icu.grid import UNKNOWN_LABEL, Grid, concatenate
from wardflow.icu.models.predictors.kind import Predictor
from wardflow.icu.models.selection import Selection
from wardflow.icu.models.targets import labelled_rows, outcomes
from wardflow.icu.results.evaluation import StressFigures, StressTest

LOST_SHARE = 0.5
DELAY_H = 4
# Every scenario scores up to so many hours again.
SAMPLE_HOURS = 50_000


def stress_test(
    log_odds: Predictor, selection: Selection, test: Sequence[Grid], seed: int
) -> StressTest | None:
    """Safe aggregates for a sample of test patients. None with under 11 of them in a class."""
    grid = _sample(test)
    rows, labelled = outcomes(grid), labelled_rows(grid)
    if not Ward(rows, selection.timing).can_be_judged:
        return None
    progress("Scoring test patients under other ordering habits")
    usual = expit(log_odds(grid, labelled))
    describe = _describer(selection, rows, usual)
    scenarios = list(_scenarios(grid, np.random.default_rng(seed)))
    risks = spread(lambda scenario: risks_after(scenario[2], grid, usual, log_odds), scenarios)
    return {
        "patients": rows["patient_id"].nunique(),
        "lost_share": LOST_SHARE,
        "delay_h": DELAY_H,
        "as_charted": describe(usual),
        "scenarios": [
            {"tests": tests, "change": change, **describe(risk)}
            for (tests, change, _), risk in zip(scenarios, risks, strict=True)
        ],
    }


def risks_after(
    changed: Grid, grid: Grid, usual: NDArray[np.float64], log_odds: Predictor
) -> NDArray[np.float64]:
    """At the labelled rows. Up to a stay's first changed cell they are the `usual` ones, since scores are causal."""
    is_same = (changed.values == grid.values) | (np.isnan(changed.values) & np.isnan(grid.values))
    differs = ~(is_same & (changed.counts == grid.counts) & (changed.reasons == grid.reasons)).all(axis=1)
    stay, labelled = grid.stay_of_row, labelled_rows(grid)
    latest = np.maximum.accumulate(np.where(differs, np.arange(len(stay)), -1))
    is_due = (latest >= grid.offsets[stay]) & (grid.labels != UNKNOWN_LABEL)
    risk, stays = usual.copy(), np.logical_or.reduceat(is_due, grid.offsets[:-1])
    if stays.any():
        risk[is_due[labelled]] = expit(log_odds(changed.take(stays), np.flatnonzero(is_due[stays[stay]])))
    return risk


def _sample(test: Sequence[Grid]) -> Grid:
    """Patients drawn by a hash of their id, with about SAMPLE_HOURS between them."""
    share = SAMPLE_HOURS / sum(len(grid.hour) for grid in test)
    return concatenate([grid.take(positions(grid.stays["patient_id"], "stress") < share) for grid in test])


def _scenarios(grid: Grid, random: np.random.Generator) -> Iterator[tuple[str, str, Grid]]:
    labs = np.array([variable.group == "lab" for variable in grid.spec.variables])
    for tests, columns in {"all labs": labs, **panels(grid.spec)}.items():
        if grid.counts[:, columns].any():
            yield tests, "thinned", thinned(grid, columns, LOST_SHARE, random)
            yield tests, "delayed", delayed(grid, columns, DELAY_H)


def _describer(
    selection: Selection, rows: pd.DataFrame, usual: NDArray[np.float64]
) -> Callable[[NDArray[np.float64]], StressFigures]:
    task = selection.spec.task
    ward = Ward(rows, selection.timing)
    shipped = selection.candidates[selection.shipped]

    def describe(risk: NDArray[np.float64]) -> StressFigures:
        alert = shipped.alert(risk)
        found: StressFigures = {
            "mean_risk_ratio": float(risk.mean() / usual.mean()),
            "flipped_share": float(np.mean(alert != shipped.alert(usual))),
            "burden": ward.burden(alert),
            "sensitivity": float(ward.found(alert)[ward.case].mean()),
            "auroc": Ranking(rows["label"], risk).metrics()["auroc"],
        }
        if task.hourly:
            found["utility"] = utility(rows["gain"].to_numpy(), alert)
        return found

    return describe
