"""Whether changed values are the old ones in another unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.units import OtherUnit
from wardflow.evaluation.drift import Floats
from wardflow.evaluation.drift_checks import MIN_JUDGED_PATIENTS

# Sicker patients can move a median this far, but they also change the shape around it.
_LEAST_FACTOR = 1.75
CLOSE = 1.25
_STRAY_SHARE = 0.1


class Sample(NamedTuple):
    patient: np.ndarray
    value: Floats

    def typical(self) -> float:
        """The mean of the middle half of the patients, so never one patient's value."""
        medians = np.sort(pd.Series(self.value).groupby(self.patient).median().to_numpy())
        return float(medians[len(medians) // 4 : len(medians) - len(medians) // 4].mean())

    def quantiles(self, *shares: float) -> Floats:
        """With each patient counting once."""
        weights = 1 / np.bincount(self.patient)[self.patient]
        return np.quantile(self.value, shares, weights=weights, method="inverted_cdf")


class UnitChange(NamedTuple):
    unit: str | None
    """The new unit, if a known one fits."""
    factor: float
    share: float
    """Of the values that are affected."""


def unit_change(others: Sequence[OtherUnit], new: Sample, reference: Sample) -> UnitChange | None:
    """A change of all values or, as when it came in mid-month, of those that lie beyond the reference's."""
    old, found = reference.quantiles(0.25, 0.5, 0.75), new.quantiles(0.25, 0.5, 0.75)
    factor = float(found[1] / old[1]) if old[1] > 0 and found[1] > 0 else 1.0
    if not old[0] <= found[1] <= old[2]:
        if unit := _best_unit(others, found, old):
            return UnitChange(unit, factor, 1.0)
        is_far = max(factor, 1 / factor) >= _LEAST_FACTOR and (found[0] > old[2] or found[2] < old[0])
        # With no known unit to go by, a few patients can fit some factor by chance.
        is_enough = min(len(np.unique(sample.patient)) for sample in (new, reference)) >= MIN_JUDGED_PATIENTS
        if is_far and is_enough and np.allclose(found / factor, old, rtol=CLOSE - 1, atol=0):
            return UnitChange(None, factor, 1.0)
    low, high = reference.quantiles(0.01, 0.99)
    for is_stray in (new.value < low, new.value > high):
        strays = Sample(new.patient[is_stray], new.value[is_stray])
        if is_stray.mean() >= _STRAY_SHARE and len(np.unique(strays.patient)) >= MIN_PATIENTS:
            quartiles = strays.quantiles(0.25, 0.5, 0.75)
            is_apart = quartiles[1] < low / 2 or quartiles[1] > high * 2
            if is_apart and (unit := _best_unit(others, quartiles, old)):
                return UnitChange(unit, factor, float(is_stray.mean()))
    return None


def _best_unit(others: Sequence[OtherUnit], found: Floats, old: Floats) -> str | None:
    fits = {other.name: _misfit(found * other.scale + other.shift, old) for other in others}
    best = min(fits, key=lambda name: round(fits[name], 1), default=None)
    return best if best and fits[best] < min(0.5, _misfit(found, old) / 3) else None


def _misfit(found: Floats, old: Floats) -> float:
    """The mean distance between two sets of quartiles, in interquartile ranges."""
    return float(np.abs(found - old).mean() / max(old[2] - old[0], 0.02 * abs(old[1]), 1e-12))
