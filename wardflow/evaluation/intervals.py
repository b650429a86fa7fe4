"""95% intervals that keep their coverage with as few as 11 cases.

A small sample that happens to hold no hard patient shows no spread at all. So each bound allows for one more
patient, who is as unlike the rest as a patient can be. In a large cohort that patient changes nothing.
benchmarks/interval_coverage.py measures the coverage.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, gammaincinv, stdtrit

from wardflow.evaluation.results import Estimate

TAIL = 0.025


@dataclass(frozen=True)
class Spread:
    """A figure, and its variance from one sample of patients to the next. NaN where the data cannot say."""

    value: float
    variance: float

    def bounded(self, patients: int, extra: float = 1.0) -> Estimate:
        """For a figure from 0 to 1 that rests on so many patients, with `extra` more at either end.

        For a plain share, this is the interval of Clopper and Pearson:

        >>> round(Spread(1.0, 0.0).bounded(22)["low"], 3)
        0.846
        """
        if not self._has_interval(patients):
            return self._alone()
        value = min(max(self.value, 0.0), 1.0)
        variance = self.variance * patients / (patients + 1)
        low, room_above = (_lowest(mean, variance, patients, extra) for mean in (value, 1 - value))
        return Estimate(value=value, low=min(low, value), high=max(1 - room_above, value))

    def unbounded(self, patients: int, down: float = 0.0, up: float = 0.0) -> Estimate:
        """For a figure that one more patient could move so far down or up. It is Student's, and wider by that."""
        if not self._has_interval(patients):
            return self._alone()
        reach = float(stdtrit(patients - 1, 1 - TAIL))
        below, above = (step / 2 + reach * math.sqrt(self.variance + step**2) for step in (down, up))
        return Estimate(value=self.value, low=self.value - below, high=self.value + above)

    def _has_interval(self, patients: int) -> bool:
        return patients > 1 and math.isfinite(self.value + self.variance)

    def _alone(self) -> Estimate:
        return Estimate(value=self.value if math.isfinite(self.value) else None, low=None, high=None)


def clipped(estimate: Estimate, least: float, most: float) -> Estimate:
    """The interval without the values that the figure cannot take."""
    if estimate["low"] is None or estimate["high"] is None:
        return estimate
    return Estimate(
        value=estimate["value"], low=max(estimate["low"], least), high=min(estimate["high"], most)
    )


def by_patient(values: ArrayLike, patients: ArrayLike) -> NDArray[np.float64]:
    """Each patient's sum, in the order in which patients first come."""
    patient = pd.factorize(np.asarray(patients))[0]
    return np.bincount(patient, np.asarray(values, dtype=np.float64)).astype(np.float64)


def ratio(parts: NDArray[np.float64], wholes: NDArray[np.float64]) -> Spread:
    """The sum of `parts` over that of `wholes`, given one of each for every patient."""
    if not (whole := float(wholes.sum())):
        return Spread(math.nan, math.nan)
    value = float(parts.sum()) / whole
    return Spread(value, float(((parts - value * wholes) ** 2).sum()) / whole**2)


def share_estimate(hits: ArrayLike, counted: ArrayLike, patients: ArrayLike) -> Estimate:
    """The share of the `counted` rows that are hits. A row may hold counts of both."""
    wholes = by_patient(counted, patients)
    parts = by_patient(np.minimum(np.asarray(hits, dtype=np.float64), counted), patients)
    return ratio(parts, wholes).bounded(int(np.count_nonzero(wholes)))


def rate_estimate(events: ArrayLike, exposure: ArrayLike, patients: ArrayLike) -> Estimate:
    """Events for each unit of exposure, with the gamma interval of Fay and Feuer (Statistics in Medicine, 1997)."""
    parts, wholes = by_patient(events, patients), by_patient(exposure, patients)
    rate = ratio(parts, wholes)
    if not math.isfinite(rate.value):
        return Estimate(value=None, low=None, high=None)
    step = max(float(parts.max()), 1.0) / float(wholes.sum())

    def quantile(mean: float, variance: float, level: float) -> float:
        return float(gammaincinv(mean**2 / variance, level)) * variance / mean if mean else 0.0

    variance = rate.variance + step**2
    return Estimate(
        value=rate.value,
        low=quantile(rate.value, variance, TAIL),
        high=quantile(rate.value + step, variance, 1 - TAIL),
    )


def _lowest(mean: float, variance: float, patients: int, extra: float) -> float:
    """The lower bound once `extra` patients at 0 have joined, from the beta distribution with the same moments."""
    kept = patients / (patients + extra)
    kept_squared = kept * (patients + 1) / (patients + extra + 1)
    centre = kept * mean
    if centre < 1e-9:
        return 0.0
    size = centre * (1 - centre) / (kept_squared * (variance + mean**2) - centre**2) - 1
    return float(betaincinv(centre * size, (1 - centre) * size, TAIL)) if size > 0 else 0.0
