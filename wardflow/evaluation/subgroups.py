"""Discrimination within groups of patients."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wardflow.core.privacy import MIN_PATIENTS, shown
from wardflow.evaluation.binary import Ranking, class_sizes, count_patients, mean_estimate
from wardflow.evaluation.bootstrap import RESAMPLES, Weights, bootstrap
from wardflow.evaluation.results import Estimate, Subgroup


def evaluate_subgroups(
    labels: ArrayLike,
    risks: ArrayLike,
    patients: ArrayLike,
    groupings: Mapping[str, Any],
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> list[Subgroup]:
    """AUROC in each group of each grouping (a value per row, null when unknown).

    With a column per label, `auroc` is the mean over the labels that have 11 patients in each class of
    the group. It is None when there is no such label. Groups under 11 patients are left out.
    """
    ids = np.asarray(patients)
    truth, risk = (np.asarray(x, dtype=np.float64).reshape(len(ids), -1) for x in (labels, risks))
    found: list[Subgroup] = []
    for name, values in groupings.items():
        series = pd.Series(values).reset_index(drop=True)
        for group, rows in series.groupby(series, observed=True).indices.items():
            total, cases = count_patients(truth[rows].any(axis=1), ids[rows])
            if total >= MIN_PATIENTS:
                found.append(
                    {
                        "grouping": name,
                        "group": str(group),
                        "patients": total,
                        "cases": shown(cases) if truth.shape[1] == 1 else None,
                        "auroc": _auroc(truth[rows], risk[rows], ids[rows], resamples, seed),
                    }
                )
    return found


def _auroc(truth: Any, risk: Any, ids: Any, resamples: int, seed: int) -> Estimate | None:
    sizes = {column: class_sizes(label, ids) for column, label in enumerate(truth.T)}
    sizes = {column: size for column, size in sizes.items() if min(size) >= MIN_PATIENTS}
    if not sizes:
        return None
    rankings = [Ranking(truth[:, column], risk[:, column]) for column in sizes]

    def mean(weights: Weights) -> dict[str, float]:
        return {"auroc": float(np.mean([ranking.metrics(weights)["auroc"] for ranking in rankings]))}

    return mean_estimate("auroc", bootstrap(mean, ids, resamples, seed)["auroc"], list(sizes.values()))
