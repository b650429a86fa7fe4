"""Whether risks mean what they say, and the correction when they do not."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.bootstrap import Weights
from wardflow.evaluation.results import CalibrationBins

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Calibrator:
    """Platt scaling: risk = sigmoid(slope * score + intercept). It is smooth and keeps the ranking."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, labels: ArrayLike, scores: ArrayLike) -> "Calibrator":
        """`scores` are logits, or any number that rises with risk."""
        truth, score = np.asarray(labels, dtype=np.float64), np.asarray(scores, dtype=np.float64)
        cases, others = truth.sum(), len(truth) - truth.sum()
        # Platt's softened targets keep the slope finite when the classes separate.
        target = np.where(truth > 0, (cases + 1) / (cases + 2), 1 / (others + 2))
        slope, intercept = _logistic(score, target, np.ones(len(truth)))
        if not slope > 0:
            # Too few cases to learn a direction from: keep the model's, and match the prevalence.
            return cls(1.0, float(logit(target.mean()) - score.mean()))
        return cls(slope, intercept)

    def __call__(self, scores: ArrayLike) -> Floats:
        return expit(self.slope * np.asarray(scores, dtype=np.float64) + self.intercept)


def _logistic(
    x: Floats, y: Floats, weights: Weights, start: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Slope and intercept of a weighted logistic regression on one variable, by damped Newton steps.

    Written out because it takes soft targets, and runs once per bootstrap resample from a warm start.
    """
    mean = (weights * y).sum() / weights.sum() if len(y) else 0
    if not 0 < mean < 1 or np.ptp(x) == 0:
        return np.nan, np.nan
    design = np.stack([x, np.ones(len(x))])
    line = np.array(start or (0.0, logit(mean)))
    for _ in range(100):
        risk = expit(line @ design)
        curvature = (design * (weights * risk * (1 - risk))) @ design.T
        step = np.linalg.lstsq(curvature, design @ (weights * (y - risk)))[0]
        move = np.abs(step @ design).max()
        line += step * min(1.0, 4 / max(move, 1e-12))
        if move < 1e-4:
            return float(line[0]), float(line[1])
    return np.nan, np.nan


def calibration_line(labels: Floats, risks: Floats) -> Callable[[Weights], dict[str, float]]:
    """The outcome regressed on the risk's logit, as a function of row weights. Ideal: slope 1, intercept 0.

    A risk of 0 stands for no score, which says nothing of calibration.
    """
    scored = risks > 0
    logits, labels = logit(np.clip(risks[scored], 1e-7, 1 - 1e-7)), labels[scored]
    whole = _logistic(logits, labels, np.ones(len(labels)))

    def line(weights: Weights) -> dict[str, float]:
        slope, intercept = (
            _logistic(logits, labels, weights[scored], whole) if np.isfinite(whole[0]) else whole
        )
        return {"calibration_slope": slope, "calibration_intercept": intercept}

    return line


def calibration_curve(labels: Floats, risks: Floats, patients: ArrayLike) -> CalibrationBins:
    """Mean risk and observed rate in up to ten bins of equal size, each of at least 11 patients."""
    rows = pd.DataFrame({"predicted": risks, "observed": labels, "patient": np.asarray(patients)})[risks > 0]
    count = int(np.clip(rows["patient"].nunique() // (2 * MIN_PATIENTS), 1, 10))
    bins = rows.groupby(np.ceil(rows["predicted"].rank(pct=True) * count))
    means = bins[["predicted", "observed"]].mean()[bins["patient"].nunique() >= MIN_PATIENTS]
    return {
        "predicted": means["predicted"].round(5).tolist(),
        "observed": means["observed"].round(5).tolist(),
    }
