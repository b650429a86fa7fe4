"""The utility score of the PhysioNet 2019 Challenge (Reyna et al., Critical Care Medicine, 2020).

With d the hours since onset, and labels that turn positive 6 hours before it:

    stay and hour   alarm                     no alarm
    never a case    -0.05                     0
    d <= -6         max((d + 12) / 6, -0.05)  0
    -6 < d <= 3     (3 - d) / 9               -2 (d + 6) / 9
    d > 3           0                         0

The score is 0 for never alarming and 1 for the best alarms. It depends only on what an alarm gains over
silence in each hour, so that is what these functions take. Another lead time stretches the table's hours.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.bootstrap import Estimate, Weights, bootstrap

FALSE_ALARM = -0.05
CHALLENGE_LEAD_HOURS = 6


def alarm_gain(hours_since_onset: ArrayLike, lead_hours: int = CHALLENGE_LEAD_HOURS) -> NDArray[np.float64]:
    """The utility of an alarm less that of silence, for each hour. NaN marks a stay with no onset."""
    d = np.asarray(hours_since_onset, dtype=np.float64) * CHALLENGE_LEAD_HOURS / max(lead_hours, 1)
    early = np.maximum((d + 12) / 6, FALSE_ALARM)
    timely = (3 - d) / 9 + 2 * (d + 6) / 9
    return np.select([np.isnan(d), d <= -6, d <= 3], [FALSE_ALARM, early, timely], 0.0)


def utility(gain: NDArray[np.float64], alert: NDArray[np.bool_]) -> float:
    """The normalised utility of these alerts. It needs at least one hour in which an alarm helps."""
    best = gain[gain > 0].sum()
    if best == 0:
        raise ValueError("Utility is undefined for a cohort with no case.")
    return float(gain[alert].sum() / best)


def best_threshold(gain: NDArray[np.float64], score: NDArray[np.floating]) -> float:
    """The threshold at which alerts on `score >= threshold` gain the most; some hour always alerts.

    It lies halfway to the next lower score, so rounding does not move an hour across it.
    """
    levels, level = np.unique(score, return_inverse=True)
    gained = np.cumsum(np.bincount(level, weights=gain)[::-1])
    best = len(levels) - 1 - int(np.argmax(gained))
    return (float(levels[best]) + float(levels[max(best - 1, 0)])) / 2


def utility_estimate(
    gain: NDArray[np.float64], alert: NDArray[np.bool_], patients: ArrayLike, seed: int = 0
) -> Estimate:
    """The utility with its patient-bootstrap interval. Its value is None for a cohort with no case."""
    patient = pd.factorize(np.asarray(patients))[0]
    earned, best = np.bincount(patient, gain * alert), np.bincount(patient, np.maximum(gain, 0))

    def statistics(weights: Weights) -> dict[str, float]:
        return {"utility": (weights * earned).sum() / (weights * best).sum()}

    return bootstrap(statistics, np.arange(len(best)), seed=seed)["utility"]
