"""The Linear CorEx objective J, a lower bound on total correlation in nats, and its gradient.

Ver Steeg, Harutyunyan, Moyer and Galstyan, "Fast structure learning with modular regularization", 2019.

J depends on the factors only through their sample values, so it is written over a free matrix V
(factors × rank) and the root A of the correlation matrix:

    Y = V / sqrt(1 + |V_j|²)    R = Y A, the correlation of each factor with each variable
    B = R / (1 − R²)            C = Y Y' with a unit diagonal, the correlation between factors
    t_i = Σ_j R_ji B_ji         d_i = 1 + Σ_j B_ji (C B)_ji − t_i²
    J = Σ_i log(1 + t_i) − ½ Σ_i log d_i − ½ Σ_j log(1 + |V_j|²)
"""

import numpy as np
from numpy.typing import DTypeLike

from wardflow.methods.corex.margins import Array

# Cells of one factors × variables block: its four work arrays then stay in the processor's cache.
BLOCK_CELLS = 2**15


def normalised(free: Array) -> tuple[Array, Array]:
    """Y, and the column of 1 + |V_j|², which is each factor's variance."""
    variance = 1 + np.einsum("jk,jk->j", free, free)[:, None]
    return free / np.sqrt(variance), variance


class Objective:
    """J and the gradient of −J, in the given precision. J is −inf where that precision cannot hold it."""

    def __init__(self, root: Array, n_factors: int, dtype: DTypeLike) -> None:
        width = max(BLOCK_CELLS // n_factors, 256)
        self.dtype = np.dtype(dtype)
        self._blocks = [
            root[:, start : start + width].astype(dtype, copy=False)
            for start in range(0, root.shape[1], width)
        ]
        widths = {block.shape[1] for block in self._blocks}
        self._work = {size: np.empty((4, n_factors, size), dtype) for size in widths}

    def __call__(self, free: Array) -> tuple[float, Array]:
        y, variance = normalised(free)
        between = y @ y.T
        np.fill_diagonal(between, 1)
        slope, coupling = np.zeros_like(y), np.zeros_like(between)
        value = -0.5 * np.log(variance, dtype=np.float64).sum()
        with np.errstate(all="ignore"):
            for block in self._blocks:
                value += self._add_block(block, y, between, slope, coupling)
        if not np.isfinite(value):
            return -np.inf, np.zeros_like(y)
        np.fill_diagonal(coupling, 0)
        slope += coupling @ y
        slope += y * (1 - np.einsum("jk,jk->j", y, slope)[:, None])
        slope /= np.sqrt(variance)
        return float(value), slope

    def _add_block(self, block: Array, y: Array, between: Array, slope: Array, coupling: Array) -> float:
        """Add these variables' terms to `slope` and `coupling`, and return their part of J."""
        r, q, b, e = self._work[block.shape[1]]
        np.matmul(y, block, out=r)
        np.multiply(r, r, out=q)
        np.subtract(1, q, out=q)
        np.divide(r, q, out=b)
        np.matmul(between, b, out=e)
        t = np.einsum("ji,ji->i", r, b)
        d = 1 + np.einsum("ji,ji->i", b, e) - t * t
        # The slope along R: E = [(1 + R²) CB / d − 2 R (t / d + 1 / (1 + t))] / (1 − R²)².
        r *= 2 * (t + d / (1 + t))
        e *= 2 - q
        e -= r
        q *= q
        q *= d
        e /= q
        slope += e @ block.T
        coupling += np.divide(b, d, out=r) @ b.T
        return (np.log1p(t, dtype=np.float64) - 0.5 * np.log(d, dtype=np.float64)).sum()
