"""How well each factor survives resampling. J is nearly flat under rotations, so one fit proves little."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone

from wardflow.core.parallel import spread
from wardflow.methods.corex.estimator import FewerFactorsWarning, LinearCorex
from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.table import NothingVaries


def cluster_stability(
    model: LinearCorex,
    X: ArrayLike,
    groups: ArrayLike | None = None,
    n_resamples: int = 20,
    random_state: int = 0,
) -> Array:
    """Resamples × factors: the Jaccard overlap of a factor's variables with its match in a bootstrap refit.

    Whole `groups` (patients, say) are drawn with replacement. Factors are matched one to one, so two that
    merge in a refit cannot both count as found. The refits share the model's gaussianisation.
    """
    rng = np.random.default_rng(random_state)
    rows = model.standardize(X)
    names, group = np.unique(np.arange(len(rows)) if groups is None else groups, return_inverse=True)
    refit = clone(model).set_params(n_factors=model.n_factors_, gaussianize="standard", covariance="modular")

    def overlap(draws: Array) -> Array:
        try:
            with warnings.catch_warnings(action="ignore", category=FewerFactorsWarning):
                labels = clone(refit).fit(np.repeat(rows, draws[group], axis=0)).labels_
        except NothingVaries:
            return np.zeros(model.n_factors_)
        jaccard = _jaccard(model.labels_, labels, model.n_factors_)
        return jaccard[linear_sum_assignment(jaccard, maximize=True)]

    drawn = (
        np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        for _ in range(n_resamples)
    )
    return np.reshape(list(spread(overlap, drawn)), (n_resamples, model.n_factors_))


def _jaccard(first: Array, second: Array, n_factors: int) -> Array:
    counts = np.zeros((n_factors + 1, n_factors + 1))
    # The label −1, of a column left out, lands in the extra row or column.
    np.add.at(counts, (first, second), 1)
    union = counts.sum(axis=1, keepdims=True) + counts.sum(axis=0) - counts
    return (counts / np.maximum(union, 1))[:-1, :-1]
