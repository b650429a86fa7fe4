"""Two-sample tests in which the patient is the unit, and the reference is matched to the new data's strata.

Everything tested is a weighted mean of numbers in [0, 1]: a share of hours, a rank, an AUROC. Means are
compared on the arcsine scale, where the skew of rare events is nearly gone.
Variances are cluster-robust, so the rows of one patient may depend on one another in any way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from wardflow.core.privacy import MIN_PATIENTS

# A stratum with fewer reference patients has no mean to speak of, so the new data in it are passed over.
MIN_STRATUM_PATIENTS = 5

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Tally:
    """All that a test needs of a group of patients, by stratum."""

    totals: Floats
    weights: Floats
    products: Floats
    """Sums of products of each patient's totals and weights, laid side by side."""
    patients: NDArray[np.int64]
    count: int
    above_zero: int
    below_one: int

    @classmethod
    def of(cls, totals: Floats, weights: Floats) -> "Tally":
        """From patients x strata: the weighted sums of their numbers, and the sums of the weights."""
        present = weights.any(axis=1)
        totals, weights = totals[present], weights[present]
        both, total = np.hstack([totals, weights]), totals.sum(axis=1)
        return cls(
            totals.sum(axis=0),
            weights.sum(axis=0),
            both.T @ both,
            np.count_nonzero(weights, axis=0),
            len(both),
            int(np.count_nonzero(total)),
            int(np.count_nonzero(total < weights.sum(axis=1) * (1 - 1e-6))),
        )

    def sums(self, scale: Floats) -> Floats:
        """With strata scaled: the total, the weight, and patients' squared residuals and squared weights."""
        means = self.totals / np.maximum(self.weights, 1e-300)
        unbiased = scale * np.sqrt(self.patients / np.maximum(self.patients - 1, 1))
        residual, weight = np.concatenate([unbiased, -unbiased * means]), np.concatenate([0 * scale, scale])
        squares = [max(vector @ self.products @ vector, 0.0) for vector in (residual, weight)]
        return np.array([scale @ self.totals, scale @ self.weights, *squares])


class Mean(NamedTuple):
    value: float
    variance: float
    patients: float
    """How many equally weighted patients these are worth (Kish)."""
    private: bool = False
    """Whether it would describe fewer than 11 patients, such as the few who had a rare test."""

    @property
    def dispersion(self) -> float | None:
        """Its variance as a share of the largest possible, that of patients who are all 0 or all 1."""
        largest = self.value * (1 - self.value) / self.patients
        return min(self.variance / largest, 1.0) if largest > 1e-12 else None


class Shift(NamedTuple):
    new: Mean
    reference: Mean

    @property
    def difference(self) -> float:
        return self.new.value - self.reference.value

    @property
    def distance(self) -> float:
        """Cohen's h."""
        return abs(_angle(self.new.value) - _angle(self.reference.value))

    @property
    def p_value(self) -> float:
        """Two-sided. A sample that missed the heavy tail looks too steady, so the larger dispersion counts."""
        known = [value for mean in self if (value := mean.dispersion) is not None]
        dispersion = max(max(known, default=0) or 1, 1e-6)
        (low, low_step), (high, high_step) = sorted((mean.value, dispersion / mean.patients) for mean in self)
        # Half an event towards each other, or none in a small cohort would look far rarer than it is.
        distance = max(_angle(high - high_step / 2) - _angle(low + low_step / 2), 0)
        freedom = max(self.reference.patients - 1, 1)
        return float(2 * stdtr(freedom, -distance / np.sqrt(low_step + high_step)))


def _angle(share: float) -> float:
    return 2 * math.asin(math.sqrt(min(max(share, 0), 1)))


def compare_means(parts: Sequence[tuple[Tally, Tally]]) -> Shift | None:
    """New data against their reference, over parts such as sites. None if either has too few patients.

    Each stratum of the reference gets the weight that it has in the new data.
    """
    new_sums, reference_sums, matched = np.zeros(4), np.zeros(4), 0.0
    for new, reference in parts:
        usable = reference.patients >= MIN_STRATUM_PATIENTS
        new_sums += new.sums(usable.astype(np.float64))
        reference_sums += reference.sums(usable * new.weights / np.maximum(reference.weights, 1e-300))
        matched += new.count * float(new.weights @ usable) / max(float(new.weights.sum()), 1e-300)
    news, references = zip(*parts, strict=True) if parts else ((), ())
    if min(round(matched), sum(tally.count for tally in references)) < MIN_PATIENTS:
        return None
    return Shift(_mean(new_sums, news), _mean(reference_sums, references))


def _mean(sums: Floats, tallies: Sequence[Tally]) -> Mean:
    total, weight, residuals, weights = sums.tolist()
    sides = sum(tally.above_zero for tally in tallies), sum(tally.below_one for tally in tallies)
    private = any(0 < side < MIN_PATIENTS for side in sides)
    return Mean(total / weight, residuals / weight**2, weight**2 / weights, private)


class Ranked(NamedTuple):
    """The rows of one class."""

    patient: NDArray[np.integer]
    stratum: NDArray[np.integer]
    risk: NDArray[np.floating]


def compare_aurocs(new: tuple[Ranked, Ranked], reference: tuple[Ranked, Ranked]) -> Shift | None:
    """Each argument is cases, then controls. The reference's rows are weighted to the new rows' strata."""
    if any(len(np.unique(rows.patient)) < MIN_PATIENTS for rows in (*new, *reference)):
        return None
    size = 1 + max(int(rows.stratum.max()) for rows in (*new, *reference))
    own, matched = [], []
    for rows, others in zip(new, reference, strict=True):
        wanted, found = (np.bincount(side.stratum, minlength=size) for side in (rows, others))
        own.append((found > 0)[rows.stratum].astype(np.float64))
        matched.append((wanted / np.maximum(found, 1))[others.stratum])
        if len(np.unique(rows.patient[own[-1] > 0])) < MIN_PATIENTS:
            return None
    return Shift(auroc(*new, *own), auroc(*reference, *matched))


def auroc(cases: Ranked, controls: Ranked, case_weights: Floats, control_weights: Floats) -> Mean:
    """With the variance of Obuchowski (Biometrics, 1997) for rows that are clustered in patients."""
    case_weights, control_weights = case_weights / case_weights.sum(), control_weights / control_weights.sum()
    beaten = mid_ranks(cases.risk, controls.risk, control_weights)
    value = float(case_weights @ beaten)
    beating = 1 - mid_ranks(controls.risk, cases.risk, case_weights)
    influence = np.concatenate([case_weights * (beaten - value), control_weights * (beating - value)])
    by_patient = np.bincount(np.concatenate([cases.patient, controls.patient]), influence)
    squares = max(
        (np.bincount(rows.patient, weights) ** 2).sum()
        for rows, weights in ((cases, case_weights), (controls, control_weights))
    )
    return Mean(value, float(by_patient @ by_patient), float(1 / squares))


def mid_ranks(values: NDArray[np.floating], among: NDArray[np.floating], shares: Floats) -> Floats:
    """For each value, the share of `among` below it, plus half the share that equals it."""
    order = np.argsort(among, kind="stable")
    ordered, below = among[order], np.append(0.0, np.cumsum(shares[order]))
    return (below[ordered.searchsorted(values, "left")] + below[ordered.searchsorted(values, "right")]) / 2
