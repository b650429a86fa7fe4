"""Intervals from resampling patients, whose rows are not independent of one another."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.results import Estimate

RESAMPLES = 200

Weights = NDArray[np.float64]


def patient_weights(patients: ArrayLike, resamples: int = RESAMPLES, seed: int = 0) -> Iterator[Weights]:
    """For each resample, how often each row's patient was drawn."""
    index, distinct = pd.factorize(np.asarray(patients))
    rng = np.random.default_rng(seed)
    for _ in range(resamples):
        drawn = rng.integers(len(distinct), size=len(distinct))
        yield np.bincount(drawn, minlength=len(distinct)).astype(np.float64)[index]


def bootstrap(
    statistics: Callable[[Weights], Mapping[str, float]],
    patients: ArrayLike,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, Estimate]:
    """Percentile intervals of statistics that take a weight for each row, and return NaN when undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = statistics(np.ones(len(np.asarray(patients))))
        draws = [statistics(weights) for weights in patient_weights(patients, resamples, seed)]
    return {name: _estimate(value, np.array([draw[name] for draw in draws])) for name, value in whole.items()}


def _estimate(value: float, draws: NDArray[np.float64]) -> Estimate:
    if not np.isfinite(value):
        return Estimate(value=None, low=None, high=None)
    defined = draws[np.isfinite(draws)]
    if len(defined) <= len(draws) / 2:
        return Estimate(value=float(value), low=None, high=None)
    low, high = np.quantile(defined, [0.025, 0.975])
    return Estimate(value=float(value), low=float(low), high=float(high))
