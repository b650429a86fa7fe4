"""Four families of density over rows of numbers. All work in log space."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import iqr
from sklearn.mixture import GaussianMixture

Array = NDArray[np.float64]
Columns = NDArray[np.bool_]

VARIANCE_FLOOR = 1e-6
"""As a share of each column's variance, so that units do not matter."""
MAX_BINS = 1000

_PSEUDOCOUNT = 0.5
_BANDWIDTH_FACTORS = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 4.5)
_TUNING_ROWS = 300
_PAIRS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Mixture:
    """Gaussians: `weights` [k], `means` [k, d] and `covariances` [k, d, d]."""

    weights: Array
    means: Array
    covariances: Array

    @classmethod
    def fit_one(cls, rows: Array, scale: Array, ridge_rows: float = 0) -> Self:
        """The Gaussian of greatest likelihood. `scale` is each column's typical spread, for the floor."""
        floor = (VARIANCE_FLOOR + ridge_rows / len(rows)) * scale**2
        covariance = np.atleast_2d(np.cov(rows.T, bias=True)) + np.diag(floor)
        return cls(np.ones(1), rows.mean(axis=0)[None], covariance[None])

    @classmethod
    def fit(cls, rows: Array, scale: Array, max_components: int, starts: int, seed: int | None) -> Self:
        """EM from several starts. Components are added while BIC improves."""
        scaled, best, least = rows / scale, cls.fit_one(rows, scale), np.inf
        # A component with fewer rows than it has parameters collapses on them.
        affordable = len(np.unique(rows, axis=0)) // (5 * (rows.shape[1] + 1))
        for count in range(1, min(max_components, affordable) + 1):
            model = GaussianMixture(
                count,
                reg_covar=VARIANCE_FLOOR,
                max_iter=500,
                n_init=starts if count > 1 else 1,
                random_state=seed,
            ).fit(scaled)
            if (bic := model.bic(scaled)) >= least:
                break
            best, least = cls.of(model, scale), bic
        return best

    @classmethod
    def of(cls, model: GaussianMixture, scale: Array) -> Self:
        """From a model that was fitted to rows divided by `scale`."""
        return cls(model.weights_, model.means_ * scale, model.covariances_ * np.outer(scale, scale))

    def log_joint(self, rows: Array) -> Array:
        """[rows, k]: each component's log density plus its log weight."""
        parts = []
        for mean, factor in zip(self.means, np.linalg.cholesky(self.covariances), strict=True):
            squared = (solve_triangular(factor, (rows - mean).T, lower=True) ** 2).sum(axis=0)
            parts.append(-(squared + len(mean) * np.log(2 * np.pi)) / 2 - np.log(np.diag(factor)).sum())
        return np.transpose(parts) + np.log(self.weights)

    def log_pdf(self, rows: Array) -> Array:
        return logsumexp(self.log_joint(rows), axis=1)

    def marginal(self, kept: Columns) -> "Mixture":
        return Mixture(self.weights, self.means[:, kept], self.covariances[:, kept][:, :, kept])


@dataclass(frozen=True)
class Kernel:
    """A Gaussian on each of `points` [n, d], with a standard deviation for each column."""

    points: Array
    bandwidths: Array

    @classmethod
    def fit(cls, rows: Array, scale: Array, groups: NDArray[Any]) -> Self:
        """Silverman's rule, times the factor under which rows are likeliest given the other groups."""
        spread, robust = rows.std(axis=0), iqr(rows, axis=0) / 1.34
        spread = np.maximum(np.where(robust > 0, np.minimum(spread, robust), spread), 1e-3 * scale)
        # A constant column would reward every narrowing of the others.
        varying = np.count_nonzero(np.ptp(rows, axis=0))
        rule = 0.9 * spread * len(rows) ** (-1 / (varying + 4))
        if (groups == groups[0]).all():
            return cls(rows, rule)
        asked = slice(None, None, -(-len(rows) // _TUNING_ROWS))
        squared = cdist(rows[asked] / rule, rows / rule, "sqeuclidean")
        squared[groups[asked, None] == groups] = np.inf
        likelihoods = [
            logsumexp(squared / (-2 * factor**2), axis=1).mean() - varying * np.log(factor)
            for factor in _BANDWIDTH_FACTORS
        ]
        return cls(rows, rule * _BANDWIDTH_FACTORS[int(np.argmax(likelihoods))])

    def log_pdf(self, rows: Array) -> Array:
        # scikit-learn's tree subtracts bounds in log space, and loses the far tails to rounding.
        points, step = self.points / self.bandwidths, max(_PAIRS_AT_ONCE // len(self.points), 1)
        sums = [
            logsumexp(cdist(rows[start : start + step] / self.bandwidths, points, "sqeuclidean") / -2, axis=1)
            for start in range(0, len(rows), step)
        ]
        return np.concatenate(sums) - np.log(len(points)) - np.log(self.bandwidths * np.sqrt(2 * np.pi)).sum()

    def marginal(self, kept: Columns) -> "Kernel":
        return Kernel(self.points[:, kept], self.bandwidths[kept])


@dataclass(frozen=True)
class Histogram:
    """A histogram of each column; the columns are taken to be independent.

    Half a count is added to every bin. Each side beyond the data gets half a count too, spread as an
    exponential tail with the column's `scale`, so the density is nowhere zero and still integrates to 1.
    """

    lows: Array
    widths: Array
    bins: Array
    scale: Array
    shares: Array
    """[d, most bins + 2]: the lower tail, the bins, the upper tail, and then padding."""

    @classmethod
    def fit(cls, rows: Array, scale: Array) -> Self:
        """Bins are as wide as Freedman and Diaconis say."""
        lows, spans = rows.min(axis=0), np.maximum(np.ptp(rows, axis=0), 1e-3 * scale)
        rule = 2 * iqr(rows, axis=0) * len(rows) ** (-1 / 3)
        bins = np.ceil(spans / np.where(rule > 0, rule, spans / np.sqrt(len(rows)))).clip(1, MAX_BINS)
        shares = np.zeros((rows.shape[1], int(bins.max()) + 2))
        for column, (low, span, count) in enumerate(zip(lows, spans, bins.astype(int), strict=True)):
            counts = np.pad(np.histogram(rows[:, column], count, (low, low + span))[0], 1) + _PSEUDOCOUNT
            shares[column, : count + 2] = counts / counts.sum()
        return cls(lows, spans / bins, bins, scale, shares)

    def log_pdf(self, rows: Array) -> Array:
        position = (rows - self.lows) / self.widths
        outside = np.maximum(-position, position - self.bins - 1e-9).clip(0) * self.widths
        slot = np.where(outside > 0, np.floor(position), np.minimum(np.floor(position), self.bins - 1))
        shares = self.shares[np.arange(rows.shape[1]), slot.clip(-1, self.bins).astype(int) + 1]
        spread = np.where(outside > 0, self.scale, self.widths)
        return (np.log(shares / spread) - outside / self.scale).sum(axis=1)

    def marginal(self, kept: Columns) -> "Histogram":
        return Histogram(*(getattr(self, field.name)[kept] for field in fields(self)))


Density = Mixture | Kernel | Histogram

_KINDS = {kind.__name__: kind for kind in (Mixture, Kernel, Histogram)}


def to_plain(density: Density) -> dict[str, Any]:
    return {"kind": type(density).__name__, **{name: value.tolist() for name, value in vars(density).items()}}


def from_plain(plain: dict[str, Any]) -> Density:
    arrays = {name: np.array(value, dtype=float) for name, value in plain.items() if name != "kind"}
    return _KINDS[plain["kind"]](**arrays)


def column_scale(rows: Array) -> Array:
    """Each column's standard deviation, or 1 for a constant one."""
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
