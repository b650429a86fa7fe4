"""Whether risks mean what they say, and the correction when they do not."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.intervals import Spread, by_patient
from wardflow.evaluation.results import CalibrationBins, Estimate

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
        slope, intercept = _logistic(score, target)
        if not slope > 0:
            # Too few cases to learn a direction from: keep the model's, and match the prevalence.
            return cls(1.0, float(logit(target.mean()) - score.mean()))
        return cls(slope, intercept)

    def __call__(self, scores: ArrayLike) -> Floats:
        return expit(self.slope * np.asarray(scores, dtype=np.float64) + self.intercept)


def _logistic(x: Floats, y: Floats) -> tuple[float, float]:
    """Slope and intercept of a logistic regression on one variable, by damped Newton steps. NaN if there are none.

    Written out because it takes soft targets.
    """
    mean = y.sum() / len(y) if len(y) else 0
    if not 0 < mean < 1 or np.ptp(x) == 0:
        return np.nan, np.nan
    design = np.stack([x, np.ones(len(x))])
    line = np.array([0.0, logit(mean)])
    for _ in range(100):
        risk = expit(line @ design)
        curvature = (design * (risk * (1 - risk))) @ design.T
        step = np.linalg.lstsq(curvature, design @ (y - risk))[0]
        move = np.abs(step @ design).max()
        line += step * min(1.0, 4 / max(move, 1e-12))
        if move < 1e-4:
            return float(line[0]), float(line[1])
    return np.nan, np.nan


def calibration_estimates(labels: Floats, risks: Floats, patients: ArrayLike) -> tuple[Estimate, Estimate]:
    """Slope and intercept of the outcome regressed on the risk's logit. Ideal: 1 and 0.

    There are none where the risks part the classes perfectly. A risk of 0 stands for no score, and is left out.
    """
    scored = risks > 0
    logits, labels = logit(np.clip(risks[scored], 1e-7, 1 - 1e-7)), labels[scored]
    patient = np.asarray(patients)[scored]
    cases, others = logits[labels == 1], logits[labels == 0]
    overlaps = len(cases) and len(others) and cases.min() < others.max() and others.min() < cases.max()
    line = np.array(_logistic(logits, labels) if overlaps else (np.nan, np.nan))
    variances = np.full(2, np.nan)
    if np.isfinite(line).all():
        variances = _variances(np.stack([logits, np.ones(len(logits))]), labels, line, patient)
    fewer = min(len(pd.unique(patient[labels == label])) for label in (0, 1))
    slope, intercept = (Spread(float(line[k]), float(variances[k])).unbounded(fewer) for k in (0, 1))
    return slope, intercept


def _variances(design: Floats, labels: Floats, line: Floats, patients: ArrayLike) -> Floats:
    """Of a logistic line's two terms, by a jackknife over patients that takes one Newton step for each."""
    fitted, patient = expit(line @ design), pd.factorize(np.asarray(patients))[0]
    slopes = np.stack([by_patient(row, patient) for row in design * (labels - fitted)], axis=1)
    products = (design[:, None] * design * (fitted * (1 - fitted))).reshape(4, -1)
    curvatures = np.stack([by_patient(row, patient) for row in products], axis=1).reshape(-1, 2, 2)
    whole = curvatures.sum(axis=0)
    moves = np.linalg.pinv(whole - curvatures, hermitian=True) @ slopes[:, :, None]
    # With few cases the jackknife can fall under the variance of independent rows.
    return np.maximum((moves[:, :, 0] ** 2).sum(axis=0), np.linalg.pinv(whole).diagonal())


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
