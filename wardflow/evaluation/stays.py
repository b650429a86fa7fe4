"""Hourly scores judged by the stay, and only as far as they could still have changed its care."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.binary import Ranking, class_sizes, ranking_estimates
from wardflow.evaluation.results import Discrimination


def peaks(rows: pd.DataFrame, score: ArrayLike, hours_since_cut: ArrayLike) -> pd.DataFrame:
    """For each stay: `patient`, `case`, and `peak`, its highest score before the cut, or NaN without one.

    `rows` has `stay_id`, `patient_id`, `label` and `hours_since_onset`. A stay with a NaN cut counts whole.
    """
    hours = pd.DataFrame(
        {
            "patient": pd.factorize(rows["patient_id"])[0],
            "case": ((rows["label"] == 1) | rows["hours_since_onset"].notna()).to_numpy(),
            "peak": np.where(np.asarray(hours_since_cut) >= 0, np.nan, np.asarray(score, dtype=np.float64)),
        }
    )
    by_stay = hours.groupby(pd.factorize(rows["stay_id"])[0])
    return by_stay.agg({"patient": "first", "case": "any", "peak": "max"})


def can_judge(labels: ArrayLike, patients: ArrayLike) -> bool:
    """Whether each class holds enough patients for a figure to be shown."""
    return min(class_sizes(labels, patients)) >= MIN_PATIENTS


def discrimination(labels: ArrayLike, scores: ArrayLike, patients: ArrayLike, seed: int) -> Discrimination:
    """`auroc` and `auprc` with their intervals, or None for each with under 11 patients in a class."""
    if not can_judge(labels, patients):
        return {"auroc": None, "auprc": None}
    found = ranking_estimates(Ranking(labels, scores), labels, patients, seed=seed)
    return {"auroc": found["auroc"], "auprc": found["auprc"]}
