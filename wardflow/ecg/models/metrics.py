"""Discrimination over many labels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.ecg.results import MacroMetrics
from wardflow.evaluation.binary import Ranking, class_sizes, mean_estimate
from wardflow.evaluation.bootstrap import Weights, bootstrap


def macro_metrics(
    labels: NDArray[np.floating], risks: NDArray[np.floating], patients: ArrayLike, seed: int
) -> MacroMetrics:
    """`auroc` and `auprc`, each the mean over the labels that have both classes, as PTB-XL's benchmark has it."""
    rankings = [Ranking(truth, risk) for truth, risk in zip(labels.T, risks.T, strict=True)]

    def means(weights: Weights) -> dict[str, float]:
        defined = [m for m in (ranking.metrics(weights) for ranking in rankings) if np.isfinite(m["auroc"])]
        return {
            name: float(np.mean([metrics[name] for metrics in defined])) if defined else np.nan
            for name in ("auroc", "auprc")
        }

    spreads = bootstrap(means, patients, seed=seed)
    sizes = [size for truth in labels.T if min(size := class_sizes(truth, patients))]
    return {
        "auroc": mean_estimate("auroc", spreads["auroc"], sizes),
        "auprc": mean_estimate("auprc", spreads["auprc"], sizes),
    }


def has_cases_and_controls(labels: NDArray[np.floating], patients: ArrayLike) -> bool:
    """Whether enough patients have a label, and enough lack it, to learn or say anything from them."""
    return min(class_sizes(labels, patients)) >= MIN_PATIENTS
