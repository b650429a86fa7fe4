"""How alerts would behave on a ward: how many, for whom, and how early."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.bootstrap import Weights, bootstrap
from wardflow.evaluation.results import HourlyAlarm, LeadTimeBin, OperatingPoint
from wardflow.evaluation.stays import can_judge, peaks

LEAD_EDGES_H = (3, 6, 12, 24, 48, 96)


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


def alerts_per_100_days(rows: pd.DataFrame, alert: NDArray[np.bool_], silence_hours: int) -> float:
    """The notifications of these alerts, for hourly `rows` with `stay_id` and `hour`."""
    sent, hours = _burden_by_stay(rows, alert, silence_hours)
    return float(100 * 24 * sent.sum() / hours.sum())


def _burden_by_stay(
    rows: pd.DataFrame, alert: NDArray[np.bool_], silence_hours: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each stay's notifications, and its hours from the first prediction to the last."""
    stay, hour = pd.factorize(rows["stay_id"])[0], rows["hour"].to_numpy()
    first, last = np.flatnonzero(np.diff(stay, prepend=-1)), np.flatnonzero(np.diff(stay, append=-1))
    sent = np.bincount(stay, notifications(stay, hour, alert, silence_hours))
    return sent.astype(np.float64), hour[last] - hour[first] + 1.0


def budget_threshold(
    risk: NDArray[np.float64], burden: Callable[[NDArray[np.bool_]], float], budget: float
) -> float:
    """The lowest threshold whose alerts keep within the budget. More alerts must not lower `burden`."""
    levels = np.append(np.unique(risk), 1.0)
    lowest = bisect_left(levels, True, hi=len(levels) - 1, key=lambda level: burden(risk >= level) <= budget)
    return float(levels[lowest] + (levels[lowest - 1] if lowest else 0)) / 2


def operating_point(
    case: NDArray[np.bool_], alerted: NDArray[np.bool_], patients: NDArray[Any], seed: int = 0
) -> OperatingPoint | None:
    """Sensitivity, specificity and precision over stays. None with under 11 patients in a class."""
    if not can_judge(case, patients):
        return None

    def statistics(weights: Weights) -> dict[str, float]:
        found = weights[case & alerted].sum()
        return {
            "sensitivity": found / weights[case].sum(),
            "specificity": weights[~case & ~alerted].sum() / weights[~case].sum(),
            "precision": found / weights[alerted].sum(),
            "alerted_share": weights[alerted].sum() / weights.sum(),
        }

    estimates = bootstrap(statistics, patients, seed=seed)
    return {
        "sensitivity": estimates["sensitivity"],
        "specificity": estimates["specificity"],
        "precision": estimates["precision"],
        "alerted_share": estimates["alerted_share"],
    }


def evaluate_alarm(rows: pd.DataFrame, silence_hours: int, seed: int = 0) -> HourlyAlarm | None:
    """Burden and yield of hourly alerts. None with under 11 patients in a class.

    `rows` has `stay_id`, `patient_id`, `hour`, `label`, `alert` and `hours_since_onset` (NaN without an onset).
    A case counts as found only by an alert before its onset. Its lead time is that of its first alert.
    """
    alert, since_onset = rows["alert"].to_numpy(), rows["hours_since_onset"].to_numpy()
    stays = peaks(rows, alert, since_onset)
    case, alerted, patients = (
        stays["case"].to_numpy(),
        (stays["peak"] == 1).to_numpy(),
        stays["patient"].to_numpy(),
    )
    point = operating_point(case, alerted, patients, seed)
    if point is None:
        return None
    sent, hours = _burden_by_stay(rows, alert, silence_hours)

    def statistics(weights: Weights) -> dict[str, float]:
        return {
            "alerts_per_100_patient_days": 100 * 24 * (weights * sent).sum() / (weights * hours).sum(),
            "stays_to_review_per_case": weights[alerted].sum() / weights[alerted & case].sum(),
        }

    burden = bootstrap(statistics, patients, seed=seed)
    enough_alerted = len(set(patients[alerted & case])) >= MIN_PATIENTS
    found = peaks(rows, np.where(alert, -since_onset, np.nan), since_onset).dropna()
    enough = found["patient"].nunique() >= MIN_PATIENTS
    return {
        **point,
        "alerts_per_100_patient_days": burden["alerts_per_100_patient_days"],
        "stays_to_review_per_case": burden["stays_to_review_per_case"] if enough_alerted else None,
        "silence_hours": silence_hours,
        "lead_hours_quartiles": found["peak"].quantile([0.25, 0.5, 0.75]).tolist() if enough else None,
        "lead_hours_bins": _lead_bins(found["peak"], found["patient"]) if enough else None,
    }


def _lead_bins(lead_h: pd.Series, patients: pd.Series) -> list[LeadTimeBin]:
    """Cases by lead time in (above_h, up_to_h], with bins joined until each holds 11 patients."""

    def enough(chosen: pd.Series) -> bool:
        return patients[chosen].nunique() >= MIN_PATIENTS

    edges = [0]
    for edge in LEAD_EDGES_H:
        if enough((lead_h > edges[-1]) & (lead_h <= edge)) and enough(lead_h > edge):
            edges.append(edge)
    cases = np.bincount(np.searchsorted(edges, lead_h) - 1)
    return [
        {"above_h": low, "up_to_h": high, "cases": int(count)}
        for low, high, count in zip(edges, [*edges[1:], None], cases, strict=True)
    ]
