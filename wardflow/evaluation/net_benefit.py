"""Decision curves (Vickers and Elkin, Medical Decision Making, 2006).

Someone who acts from a risk of p holds one true alert worth (1 - p) / p false ones. Net benefit is the
true alerts less the false ones at that rate, for each row. Never acting has none.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.intervals import by_patient, ratio
from wardflow.evaluation.results import Estimate, NetBenefit
from wardflow.evaluation.stays import can_judge

POINTS = 24
_HIGHEST_THRESHOLD, _TIMES_PREVALENCE = 0.8, 6


def net_benefit(labels: ArrayLike, risks: ArrayLike, patients: ArrayLike) -> NetBenefit | None:
    """`thresholds`, and at each the `model`'s estimate and the value of acting on `everyone`.

    None with under 11 patients in a class. The curve ends where under 11 patients would be alerted.
    """
    if not can_judge(labels, patients):
        return None
    truth, risk = np.asarray(labels, dtype=np.float64), np.asarray(risks, dtype=np.float64)
    reached = pd.Series(risk).groupby(np.asarray(patients)).max().nlargest(MIN_PATIENTS).min()
    thresholds = np.linspace(0, min(_HIGHEST_THRESHOLD, _TIMES_PREVALENCE * truth.mean()), POINTS + 1)
    thresholds = thresholds[thresholds <= reached]
    odds, patient = thresholds / (1 - thresholds), pd.factorize(np.asarray(patients))[0]
    return {
        "thresholds": thresholds.tolist(),
        "model": [benefit_at(truth, risk, patient, threshold) for threshold in thresholds],
        "everyone": (truth.mean() - (1 - truth.mean()) * odds).tolist(),
    }


def benefit_at(
    labels: NDArray[Any], risks: NDArray[np.float64], patients: ArrayLike, threshold: float
) -> Estimate:
    odds = threshold / (1 - threshold)
    worth = by_patient((risks >= threshold) * (labels - (1 - labels) * odds), patients)
    rows, cases = by_patient(np.ones(len(labels)), patients), np.count_nonzero(by_patient(labels, patients))
    # One more patient, who is alerted in vain throughout, or is a case and is found.
    return ratio(worth, rows).unbounded(len(rows), float(odds / len(rows)), float(labels.mean() / cases))
