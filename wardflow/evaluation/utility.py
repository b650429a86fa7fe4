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
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from wardflow.evaluation.intervals import by_patient, clipped, ratio
from wardflow.evaluation.results import Estimate

FALSE_ALARM = -0.05
CHALLENGE_LEAD_HOURS = 6
_BINS = 500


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


def steady_threshold(gain: NDArray[np.float64], log_odds: NDArray[np.floating], drift_sd: float) -> float:
    """The threshold that gains the most on average when all log odds move by an unknown normal amount.

    The very best threshold of a sample sits on a chance bump of a flat curve. This one sits in the middle of
    the flat part, and so carries over better to other patients and other sites. Some hour always alerts.
    """
    gained, edges = np.histogram(log_odds, _BINS, weights=gain)
    centres = (edges[:-1] + edges[1:]) / 2
    expected = (gained * ndtr((centres - edges[:-1, None]) / drift_sd)).sum(axis=1)
    return min(float(edges[np.argmax(expected)]), float(log_odds.max()) - 1e-6)


def utility_estimate(gain: NDArray[np.float64], alert: NDArray[np.bool_], patients: ArrayLike) -> Estimate:
    """The utility with its interval. Its value is None for a cohort with no case."""
    best = by_patient(np.maximum(gain, 0), patients)
    found, cases = ratio(by_patient(gain * alert, patients), best), int(np.count_nonzero(best))
    # One more case, who is missed or is found at the best time.
    down, up = (abs(found.value - end) / (cases + 1) for end in (0, 1))
    return clipped(found.unbounded(cases, down, up), -np.inf, 1)
