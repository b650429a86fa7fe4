"""Discrimination and calibration of risks for a yes-or-no outcome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.bootstrap import RESAMPLES, Weights, bootstrap
from wardflow.evaluation.calibration import calibration_curve, calibration_estimates
from wardflow.evaluation.intervals import Spread, share_estimate
from wardflow.evaluation.results import BinaryEvaluation, Curves, Estimate

CURVE_POINTS = 101


class Ranking:
    """Rows sorted by risk once, so that each resample costs one pass over them.

    The results equal scikit-learn's with `sample_weight`, which sorts again on every call.
    """

    def __init__(self, labels: ArrayLike, risks: ArrayLike) -> None:
        scores, is_case = np.asarray(risks, dtype=np.float64), np.asarray(labels, dtype=float) == 1
        order = np.argsort(-scores, kind="stable")
        tie = np.cumsum(np.diff(scores[order], prepend=np.inf) != 0)
        has_case = np.bincount(tie, is_case[order]) > 0
        # Between two risks that cases have, both curves run straight, so all the rows there make one step.
        step = np.cumsum(has_case | np.append(False, has_case[:-1]))
        self._cell = np.empty(len(order), dtype=np.intp)
        self._cell[order] = 2 * step[tie] + is_case[order]
        self._cells = 2 * (int(step.max(initial=0)) + 1)

    def counts(self, weights: Weights | None = None) -> tuple[Weights, Weights]:
        """True and false positives at the corners of the ROC curve, from above the highest risk down."""
        steps = np.bincount(self._cell, weights, self._cells).reshape(-1, 2)
        false, true = np.cumsum(steps, axis=0, dtype=np.float64).T
        return np.append(0.0, true), np.append(0.0, false)

    def metrics(self, weights: Weights | None = None) -> dict[str, float]:
        """`auroc` and `auprc` (average precision). NaN unless both classes are present."""
        true, false = self.counts(weights)
        if not true[-1] or not false[-1]:
            return {"auroc": np.nan, "auprc": np.nan}
        return {
            "auroc": float(np.trapezoid(true, false) / (true[-1] * false[-1])),
            "auprc": float((np.diff(true) * _precision(true, false)[1:]).sum() / true[-1]),
        }

    def curves(self) -> Curves:
        """ROC and precision-recall curves on a fixed grid, so that no point is one patient's risk."""
        true, false = self.counts()
        grid = np.linspace(0, 1, CURVE_POINTS)
        best_precision = np.maximum.accumulate(_precision(true, false)[::-1])[::-1]
        return {
            "grid": grid.round(4).tolist(),
            "sensitivity": np.interp(grid, false / false[-1], true / true[-1]).round(4).tolist(),
            "precision": best_precision[np.searchsorted(true / true[-1], grid)].round(4).tolist(),
        }


def _precision(true: Weights, false: Weights) -> NDArray[np.float64]:
    return true / np.maximum(true + false, 1e-12)


def count_patients(labels: ArrayLike, patients: ArrayLike) -> tuple[int, int]:
    """How many patients there are, and how many of them are cases."""
    ids = np.asarray(patients)
    return len(pd.unique(ids)), len(pd.unique(ids[np.asarray(labels, dtype=bool)]))


def class_sizes(labels: ArrayLike, patients: ArrayLike) -> tuple[int, int]:
    """The patients with a row that has the outcome, and those with a row that has not."""
    truth = np.asarray(labels, dtype=bool)
    return count_patients(truth, patients)[1], count_patients(~truth, patients)[1]


def ranking_estimate(name: str, spread: Spread, cases: int, others: int) -> Estimate:
    """The interval of an `auroc` or an `auprc` over so many patients of each class."""
    # A patient who is ranked at random loses half of their pairs, so half a patient at the very end stands for one.
    return spread.bounded(min(cases, others), extra=0.5) if name == "auroc" else spread.bounded(cases)


def mean_estimate(name: str, spread: Spread, sizes: Sequence[tuple[int, int]]) -> Estimate:
    """The same for a mean over labels with these `class_sizes`. One patient moves the rarest label's the most."""
    cases, others = (len(sizes) * min(side) for side in zip(*sizes, strict=True)) if sizes else (0, 0)
    return ranking_estimate(name, spread, cases, others)


def ranking_estimates(
    ranking: Ranking, labels: ArrayLike, patients: ArrayLike, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Estimate]:
    """`auroc` and `auprc` with their intervals."""
    spreads, sizes = bootstrap(ranking.metrics, patients, resamples, seed), class_sizes(labels, patients)
    return {name: ranking_estimate(name, spread, *sizes) for name, spread in spreads.items()}


def evaluate_binary(
    labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, *, resamples: int = RESAMPLES, seed: int = 0
) -> BinaryEvaluation:
    """Discrimination and calibration, with intervals that take each patient's rows together."""
    truth, risk = np.asarray(labels, dtype=np.float64), np.asarray(risks, dtype=np.float64)
    ranking = Ranking(truth, risk)
    total, cases = count_patients(truth, patients)
    enough = min(class_sizes(truth, patients)) >= MIN_PATIENTS
    estimates = ranking_estimates(ranking, truth, patients, resamples, seed)
    slope, intercept = calibration_estimates(truth, risk, patients)
    return {
        "rows": len(truth),
        "patients": total,
        "cases": cases if enough else None,
        "prevalence": float(truth.mean()) if enough else None,
        "auroc": estimates["auroc"],
        "auprc": estimates["auprc"],
        "calibration_slope": slope,
        "calibration_intercept": intercept,
        "brier": share_estimate((truth - risk) ** 2, np.ones(len(truth)), patients),
        "curves": ranking.curves() if enough else None,
        "calibration": calibration_curve(truth, risk, patients) if enough else None,
    }
