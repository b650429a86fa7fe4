"""How alerts would behave on a ward: how many, for whom, and how early."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.core.privacy import MIN_PATIENTS, shown
from wardflow.evaluation.intervals import rate_estimate, share_estimate
from wardflow.evaluation.results import DayOfStay, Estimate, HourlyAlarm, LeadTimeBin, OperatingPoint
from wardflow.evaluation.stays import can_judge, discrimination
from wardflow.evaluation.ward import Flags, Ward, ranked

LEAD_EDGES_H = (3, 6, 9, 12, 24, 48, 96)
FIRST_DAYS = (1, 2, 3, 4, 6, 8, 15)


def budget_threshold(
    risk: NDArray[np.float64], burden: Callable[[NDArray[np.bool_]], float], budget: float
) -> float:
    """The lowest threshold whose alerts keep within the budget. More alerts must not lower `burden`."""
    levels = np.append(np.unique(risk), 1.0)
    lowest = bisect_left(levels, True, hi=len(levels) - 1, key=lambda level: burden(risk >= level) <= budget)
    return float(levels[lowest] + (levels[lowest - 1] if lowest else 0)) / 2


def operating_point(
    case: Flags, alerted: Flags, patients: NDArray[Any], found: Flags | None = None
) -> OperatingPoint | None:
    """Sensitivity, specificity and precision over stays. None with under 11 patients in a class.

    `found` are the cases whose alert came in time, where not all did.
    """
    if not can_judge(case, patients):
        return None
    found = case & alerted if found is None else found
    return {
        "sensitivity": share_estimate(found, case, patients),
        "specificity": share_estimate(~alerted, ~case, patients),
        "precision": share_estimate(found, alerted, patients),
        "alerted_share": share_estimate(alerted, np.ones(len(case)), patients),
    }


def evaluate_alarm(ward: Ward, alert: Flags) -> HourlyAlarm | OperatingPoint | None:
    """The yield of alerts and, for hourly ones, their burden and lead time. None with under 11 patients in a class.

    A case's lead time is that of its first alert in the window, since an earlier one is stale by the onset.
    """
    found, alerted = ward.found(alert), ward.alerted(alert)
    point = operating_point(ward.case, alerted, ward.patient, found)
    if point is None or ward.timing is None:
        return point
    in_time = alert & ward.timely
    lead_h = pd.Series(ward.lead_hours[in_time]).groupby(ward.stay[in_time]).max().dropna()
    patients = pd.Series(ward.patient)[lead_h.index]
    has_leads = patients.nunique() >= MIN_PATIENTS
    return {
        **point,
        **ward.timing,
        "alerts_per_100_patient_days": rate_estimate(ward.sent(alert), ward.exposure, ward.patient),
        "stays_to_review_per_case": (
            _inverse(point["precision"]) if ward.patients_among(found) >= MIN_PATIENTS else None
        ),
        "stale_share": share_estimate(alerted & ~found, ward.case, ward.patient),
        "lead_hours_quartiles": lead_h.quantile([0.25, 0.5, 0.75]).tolist() if has_leads else None,
        "lead_hours_bins": _lead_bins(lead_h, patients) if has_leads else None,
    }


def by_day_of_stay(ward: Ward, risk: ArrayLike, alert: Flags, seed: int = 0) -> list[DayOfStay]:
    """Hourly alerts by the day of the stay. Later days are joined so that each span has 11 patients."""
    day, scores = np.maximum(np.ceil(ward.hour / 24), 1), ranked(risk)
    last_day = pd.Series(np.where(ward.counts, day, 1)).groupby(ward.stay).max().to_numpy()
    notified, found = ward.notified(alert), ward.found(alert)

    def rows_of(first: float, after: float) -> Flags:
        return ward.counts & (first <= day) & (day < after)

    def patients_in(rows: Flags) -> int:
        return ward.patients_among(ward.any_of(rows))

    def span(first: float, after: float) -> DayOfStay:
        rows, cases = rows_of(first, after), ward.case & (first <= last_day) & (last_day < after)
        enough = ward.patients_among(cases) >= MIN_PATIENTS
        return {
            "first_day": int(first),
            "last_day": int(after) - 1 if np.isfinite(after) else None,
            "patients": shown(patients_in(rows)),
            "case_stays": int(cases.sum()) if enough else None,
            "alerting_share": float(alert[rows].mean()),
            "alerts_per_100_patient_days": float(100 * 24 * notified[rows].mean()),
            "found": share_estimate(found, cases, ward.patient) if enough else None,
            "auroc": discrimination(ward.label[rows], scores[rows], ward.patient_of_row[rows], seed)["auroc"],
        }

    edges: list[float] = [FIRST_DAYS[0]]
    for edge in FIRST_DAYS[1:]:
        if min(patients_in(rows_of(edges[-1], edge)), patients_in(rows_of(edge, np.inf))) >= MIN_PATIENTS:
            edges.append(edge)
    return [span(first, after) for first, after in pairwise([*edges, np.inf])]


def _inverse(share: Estimate) -> Estimate:
    value, low, high = (
        1 / bound if bound else None for bound in (share["value"], share["high"], share["low"])
    )
    return Estimate(value=value, low=low, high=high)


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
