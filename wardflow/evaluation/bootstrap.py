"""A figure's spread, from resampling patients, whose rows are not independent of one another."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.evaluation.intervals import Spread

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
) -> dict[str, Spread]:
    """The spread of statistics that take a weight for each row, and return NaN when undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        whole = statistics(np.ones(len(np.asarray(patients))))
        draws = [statistics(weights) for weights in patient_weights(patients, resamples, seed)]
    return {name: _spread(value, np.array([draw[name] for draw in draws])) for name, value in whole.items()}


def _spread(value: float, draws: NDArray[np.float64]) -> Spread:
    defined = draws[np.isfinite(draws)]
    return Spread(
        float(value), float(defined.var(ddof=1)) if len(defined) > max(len(draws) / 2, 1) else np.nan
    )
