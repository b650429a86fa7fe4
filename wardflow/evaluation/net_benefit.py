"""Decision curves (Vickers and Elkin, Medical Decision Making, 2006).

Someone who acts from a risk of p holds one true alert worth (1 - p) / p false ones. Net benefit is the
true alerts less the false ones at that rate, for each row. Never acting has none.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.bootstrap import Weights, bootstrap
from wardflow.evaluation.results import NetBenefit
from wardflow.evaluation.stays import can_judge

POINTS = 24
_HIGHEST_THRESHOLD, _TIMES_PREVALENCE = 0.8, 6


def net_benefit(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike, seed: int = 0) -> NetBenefit | None:
    """`thresholds`, and at each the `model`'s estimate and the value of acting on `everyone`.

    None with under 11 patients in a class. The curve ends where under 11 patients would be alerted.
    """
    if not can_judge(labels, patients):
        return None
    truth, risk = np.asarray(labels, dtype=np.float64), np.asarray(risks, dtype=np.float64)
    reached = pd.Series(risk).groupby(np.asarray(patients)).max().nlargest(MIN_PATIENTS).min()
    thresholds = np.linspace(0, min(_HIGHEST_THRESHOLD, _TIMES_PREVALENCE * truth.mean()), POINTS + 1)
    thresholds = thresholds[thresholds <= reached]
    odds, band = thresholds / (1 - thresholds), np.searchsorted(thresholds, risk, side="right") - 1

    def from_each_threshold(weights: Weights) -> Weights:
        return np.cumsum(np.bincount(band, weights, minlength=len(odds))[::-1], dtype=np.float64)[::-1]

    def statistics(weights: Weights) -> dict[str, float]:
        true, alerted = from_each_threshold(weights * truth), from_each_threshold(weights)
        return {
            str(point): value for point, value in enumerate((true - (alerted - true) * odds) / alerted[0])
        }

    return {
        "thresholds": thresholds.tolist(),
        "model": list(bootstrap(statistics, patients, seed=seed).values()),
        "everyone": (truth.mean() - (1 - truth.mean()) * odds).tolist(),
    }
