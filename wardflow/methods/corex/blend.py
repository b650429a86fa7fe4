"""A covariance that uses the fitted factors but does not trust them alone. This is not the paper's estimator.

The paper's gives each variable one parent among independent factors, and nothing else. Neighbouring hours of a
series, or a minimum beside a mean, share more than that. So three low-rank estimates are mixed:

    modular   the paper's, with correlations at the level of chance removed, and the factors half correlated
    local     the leading components of each factor's own variables
    sample    the leading components of the whole table

A `reach` u gives them the weights (1 − u)², 2u(1 − u) and u². The diagonal takes whatever variance is left.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.utils.extmath import randomized_svd

from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.solver import Solution
from wardflow.methods.corex.table import Root

LOCAL_RANK = 4
SAMPLE_RANK = 128
# A correlation counts for nothing until its square is this many times its sampling variance.
CHANCE = 3.0
FACTOR_CORRELATION_KEPT = 0.5
REACHES = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)
NOISE_ROWS = (0.0, 1.0, 4.0)
USUAL_NOISE_ROWS = 2.0


@dataclass(frozen=True)
class Blend:
    """The `reach`, and shrinkage toward independence as if by `noise_rows` more rows of pure noise."""

    reach: float
    noise_rows: float


BLENDS = tuple(Blend(reach, noise_rows) for reach in REACHES for noise_rows in NOISE_ROWS)


@dataclass(frozen=True)
class Estimates:
    """The three estimates for one fit. Each is a matrix of loadings, whose columns are at most 1 long."""

    root: Root
    n_rows: int
    solution: Solution

    def mixed(self, blend: Blend, retained: Array | float = 1.0) -> LowRankCovariance:
        # The correction for gaps is paid for from the diagonal, which a long reach would use up.
        reach = blend.reach * float(np.mean(retained))
        parts = [self._modular, self._local, self.root.matrix[:SAMPLE_RANK]] if reach else [self._modular]
        weights = np.array([(1 - reach) ** 2, 2 * reach * (1 - reach), reach**2])[: len(parts)]
        weights *= self.n_rows / (self.n_rows + blend.noise_rows)
        loadings = np.vstack(parts)
        loadings *= np.repeat(np.sqrt(weights), [len(part) for part in parts])[:, None]
        if len(loadings) > loadings.shape[1]:
            loadings = np.asarray(np.linalg.qr(loadings, mode="r"))
        return LowRankCovariance.of_loadings(loadings, retained)

    def blend_without_held_out_rows(self) -> Blend:
        """The reach is the sample covariance's best weight beside the modular one, leaving one row out.

        With the factors held fixed and every row given the mean leverage, that needs only eigenvalues.
        """
        spectrum = self.mixed(Blend(0.0, USUAL_NOISE_ROWS)).whitened_spectrum(self.root.matrix)
        unseen, others = self.root.matrix.shape[1] - len(spectrum), max(self.n_rows - 2, 1)

        def cost(weight: float) -> float:
            variances = 1 - weight + weight * spectrum * (others + 1) / others
            distance = (spectrum / variances).sum()
            left = max(1 - weight * distance / others, 1e-12)
            return float(
                np.log(variances).sum() + unseen * np.log1p(-weight) + np.log(left) + distance / left
            )

        return Blend(min(REACHES, key=cost), USUAL_NOISE_ROWS)

    @cached_property
    def _correlations(self) -> Array:
        squares = self.solution.correlations**2
        chance = CHANCE * (1 - squares) ** 2 / self.n_rows
        doubt = chance / np.maximum(squares, chance)
        # A variable's strongest correlation is the likeliest to be real.
        doubt[self.solution.labels, np.arange(doubt.shape[1])] **= 2
        return self.solution.correlations * (1 - doubt)

    @cached_property
    def _modular(self) -> Array:
        between = FACTOR_CORRELATION_KEPT * self.solution.weights @ self.solution.correlations.T
        np.fill_diagonal(between, 1)
        odds = self._correlations / (1 - self._correlations**2)
        precision = 1 + np.einsum("ji,ji->i", self._correlations, odds)
        loadings = np.linalg.cholesky(between).T @ (odds / precision)
        return loadings / np.sqrt(np.einsum("ji,ji->i", loadings, loadings) + 1 / precision)

    @cached_property
    def _local(self) -> Array:
        """Each variable is shared out among the factors, so that the groups overlap and have no hard edges."""
        shares = np.abs(self._correlations) / (1 - self._correlations**2)
        shares /= np.maximum(shares.sum(axis=0), 1e-30)
        loadings = np.zeros((len(shares), LOCAL_RANK, shares.shape[1]))
        for share, found in zip(shares, loadings, strict=True):
            if len(members := np.flatnonzero(share)):
                group = self.root.matrix[:, members] * np.sqrt(share[members])
                directions, _, _ = randomized_svd(group, LOCAL_RANK, n_iter=2, random_state=0)
                found[: directions.shape[1], members] = directions.T @ group
        return loadings.reshape(-1, shares.shape[1])
