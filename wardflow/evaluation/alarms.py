"""How alerts would behave on a ward: how many, for whom, and how early."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.evaluation.bootstrap import Weights, bootstrap
from wardflow.privacy import MIN_PATIENTS


def notifications(
    stay: NDArray[np.integer], hour: NDArray[np.integer], alert: NDArray[np.bool_], silence_hours: int
) -> NDArray[np.bool_]:
    """The alerts that reach a clinician, when each silences its stay for the hours (t, t + silence_hours).

    The rows of a stay are together and in order of time.
    """
    sent = np.zeros(len(alert), dtype=bool)
    silenced_stay, silenced_until = -1, 0
    for row in np.flatnonzero(alert):
        if stay[row] != silenced_stay or hour[row] >= silenced_until:
            sent[row] = True
            silenced_stay, silenced_until = stay[row], hour[row] + silence_hours
    return sent


def operating_point(
    case: NDArray[np.bool_], alerted: NDArray[np.bool_], patients: NDArray[Any], seed: int = 0
) -> dict[str, Any] | None:
    """Sensitivity, specificity and precision over stays. None with under 11 patients in a class."""
    if min(len(set(patients[case])), len(set(patients[~case]))) < MIN_PATIENTS:
        return None

    def statistics(weights: Weights) -> dict[str, float]:
        found = weights[case & alerted].sum()
        return {
            "sensitivity": found / weights[case].sum(),
            "specificity": weights[~case & ~alerted].sum() / weights[~case].sum(),
            "precision": found / weights[alerted].sum(),
            "alerted_share": weights[alerted].sum() / weights.sum(),
        }

    return dict(bootstrap(statistics, patients, seed=seed))


def evaluate_alarm(rows: pd.DataFrame, silence_hours: int, seed: int = 0) -> dict[str, Any] | None:
    """Burden and yield of hourly alerts. None with under 11 patients in a class.

    `rows` has `stay_id`, `patient_id`, `hour`, `alert` and `hours_since_onset` (NaN without an onset).
    A case counts as found only by an alert before its onset. Its lead time is that of its first alert.
    """
    stay = pd.factorize(rows["stay_id"])[0]
    alert, since_onset = rows["alert"].to_numpy(), rows["hours_since_onset"].to_numpy()
    sent = notifications(stay, rows["hour"].to_numpy(), alert, silence_hours)
    hours = pd.DataFrame(
        {
            "patient": rows["patient_id"].to_numpy(),
            "case": ~np.isnan(since_onset),
            "alerted": alert & ~(since_onset >= 0),
            "lead_h": np.where(alert & (since_onset < 0), -since_onset, np.nan),
        }
    )
    stays = hours.groupby(stay).agg({"patient": "first", "case": "any", "alerted": "any", "lead_h": "max"})
    point = operating_point(
        stays["case"].to_numpy(), stays["alerted"].to_numpy(), stays["patient"].to_numpy(), seed
    )
    if point is None:
        return None
    found = stays.dropna(subset="lead_h")
    enough = found["patient"].nunique() >= MIN_PATIENTS
    return {
        **point,
        "silence_hours": silence_hours,
        "alerts_per_100_patient_days": float(100 * 24 * sent.mean()),
        "stays_to_review_per_case": float(stays["alerted"].sum() / len(found)) if enough else None,
        "lead_hours_quartiles": found["lead_h"].quantile([0.25, 0.5, 0.75]).tolist() if enough else None,
    }
