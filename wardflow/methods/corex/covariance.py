"""The covariance that a fit implies, kept as low rank plus diagonal so that no p × p array is needed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.table import CHUNK_CELLS

# The correction for gaps can overshoot; it may explain no more than this share of a variable's variance.
MAX_CORRECTED_SHARE = 0.95


@dataclass(frozen=True)
class LowRankCovariance:
    """Σ = L'L + diag(`noise`) for `loadings` L; Σ⁻¹ = diag(1 / `noise`) − P'P for `precision_loadings` P."""

    loadings: Array
    noise: Array

    @classmethod
    def of_factors(cls, correlations: Array, retained: Array | float = 1.0) -> "LowRankCovariance":
        """The paper's correlation matrix, from the correlations of factors with variables."""
        loadings = correlations / (1 - correlations**2)
        loadings /= 1 + np.einsum("ji,ji->i", correlations, loadings)
        return cls.of_loadings(loadings, retained)

    @classmethod
    def of_loadings(cls, loadings: Array, retained: Array | float = 1.0) -> "LowRankCovariance":
        """A correlation matrix, where gaps left a `retained` share of what the loadings explain."""
        explained = np.einsum("ji,ji->i", loadings, loadings)
        gain = np.clip(MAX_CORRECTED_SHARE / np.maximum(explained, 1e-30), 1, 1 / retained)
        return cls(loadings * np.sqrt(gain), 1 - explained * gain)

    def scaled(self, sd: Array) -> "LowRankCovariance":
        return LowRankCovariance(self.loadings * sd, self.noise * sd**2)

    @cached_property
    def _cholesky(self) -> Array:
        return np.linalg.cholesky(np.eye(len(self.loadings)) + (self.loadings / self.noise) @ self.loadings.T)

    @cached_property
    def precision_loadings(self) -> Array:
        return solve_triangular(self._cholesky, self.loadings / self.noise, lower=True)

    @property
    def logdet(self) -> float:
        return float(np.log(self.noise).sum() + 2 * np.log(np.diag(self._cholesky)).sum())

    def solve(self, rows: Array) -> Array:
        """Σ⁻¹ x for each row x."""
        return rows / self.noise - (rows @ self.precision_loadings.T) @ self.precision_loadings

    def distances(self, rows: Array) -> Array:
        """x' Σ⁻¹ x for each row x."""
        return np.einsum("ni,ni->n", rows, self.solve(rows))

    def whitened_spectrum(self, rows: Array) -> Array:
        """The eigenvalues of X Σ⁻¹ X' for `rows` X."""
        scaled, projected = rows / np.sqrt(self.noise), rows @ self.precision_loadings.T
        return np.linalg.eigvalsh(scaled @ scaled.T - projected @ projected.T).clip(0)

    def dense(self) -> Array:
        matrix = self.loadings.T @ self.loadings
        matrix[np.diag_indices_from(matrix)] += self.noise
        return matrix

    def dense_precision(self) -> Array:
        matrix = -self.precision_loadings.T @ self.precision_loadings
        matrix[np.diag_indices_from(matrix)] += 1 / self.noise
        return matrix

    def log_density(self, centred: Array) -> Array:
        """The Gaussian log-density of each row's observed entries; the missing ones are integrated out."""
        seen = ~np.isnan(centred)
        x = np.where(seen, centred, 0.0)
        cost = self.distances(x) + self.logdet
        incomplete = np.flatnonzero(~seen.all(axis=1))
        size = max(CHUNK_CELLS // self.loadings.size, 1)
        for start in range(0, len(incomplete), size):
            rows = incomplete[start : start + size]
            cost[rows] = self._marginal_cost(x[rows], seen[rows])
        return -0.5 * (cost + seen.sum(axis=1) * np.log(2 * np.pi))

    def _marginal_cost(self, x: Array, seen: Array) -> Array:
        inner = (
            np.eye(len(self.loadings)) + ((seen / self.noise)[:, None, :] * self.loadings) @ self.loadings.T
        )
        projected = (x / self.noise) @ self.loadings.T
        explained = np.einsum("nj,nj->n", projected, np.linalg.solve(inner, projected[..., None])[..., 0])
        return x**2 @ (1 / self.noise) - explained + seen @ np.log(self.noise) + np.linalg.slogdet(inner)[1]
