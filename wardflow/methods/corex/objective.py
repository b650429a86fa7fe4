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

# Cells of one factors × variables block: its work arrays then stay in the processor's cache.
BLOCK_CELLS = 2**15
# Beyond this t, 1 − R² and d keep too few digits in single precision.
SHARP_T = 30.0


def normalised(free: Array) -> tuple[Array, Array]:
    """Y, and the column of 1 + |V_j|², which is each factor's variance. Both in double precision."""
    y = free.astype(np.float64)
    variance = 1 + np.einsum("jk,jk->j", y, y)[:, None]
    y *= variance**-0.5
    return y, variance


class Objective:
    """J and the gradient of −J. J is −inf where it cannot be computed.

    Variables go through `dtype`, except the few that a factor nearly copies, which need double precision.
    """

    def __init__(self, root: Array, n_factors: int, dtype: DTypeLike = np.float32) -> None:
        self.dtype = np.dtype(dtype)
        self._root = root
        self._max_t = SHARP_T if self.dtype == np.float32 else np.inf
        self._width = max(BLOCK_CELLS // n_factors, 256)
        self._blocks = [root[:, part].astype(dtype, copy=False) for part in self._parts(root.shape[1])]

    def __call__(self, free: Array) -> tuple[float, Array]:
        y, variance = normalised(free)
        between = y @ y.T
        np.fill_diagonal(between, 1)
        with np.errstate(all="ignore"):
            bulk = _Sums(y.astype(self.dtype), between.astype(self.dtype))
            sharp = np.flatnonzero(np.concatenate([bulk.add(block, self._max_t) for block in self._blocks]))
            value, slope = bulk.value, bulk.slope()
            if len(sharp):
                rest = _Sums(y, between)
                failed = [rest.add(self._root[:, sharp[part]], np.inf) for part in self._parts(len(sharp))]
                value = -np.inf if np.concatenate(failed).any() else value + rest.value
                slope += rest.slope()
        if not np.isfinite(value):
            return -np.inf, np.zeros_like(free)
        slope += y * (1 - np.einsum("jk,jk->j", y, slope)[:, None])
        slope *= variance**-0.5
        return float(value - 0.5 * np.log(variance).sum()), slope.astype(self.dtype)

    def _parts(self, count: int) -> list[slice]:
        return [slice(start, start + self._width) for start in range(0, count, self._width)]


class _Sums:
    """The variables' terms of J, and their slope along Y, added up block by block."""

    def __init__(self, y: Array, between: Array) -> None:
        self._y, self._between = y, between
        self._direct, self._coupling = np.zeros_like(y), np.zeros_like(between)
        self.value = 0.0

    def add(self, block: Array, max_t: float) -> Array:
        """Add the variables whose t is under `max_t`, and return a mask of the others."""
        r = self._y @ block
        q = r * r
        np.subtract(1, q, out=q)
        b = r / q
        t = np.einsum("ji,ji->i", r, b)
        skipped = ~((t < max_t) & (q.min(axis=0) > 0))
        if skipped.any():
            r[:, skipped], q[:, skipped], b[:, skipped], t[skipped] = 0, 1, 0, 0
        e = self._between @ b
        d = 1 + np.einsum("ji,ji->i", b, e) - t * t
        self.value += (np.log1p(t, dtype=np.float64) - 0.5 * np.log(d, dtype=np.float64)).sum()
        # The slope along R: E = [(1 + R²) CB / d − 2 R (t / d + 1 / (1 + t))] / (1 − R²)².
        r *= 2 * (t + d / (1 + t))
        e *= 2 - q
        e -= r
        q *= q
        q *= d
        e /= q
        self._direct += e @ block.T
        self._coupling += np.divide(b, d, out=r) @ b.T
        return skipped

    def slope(self) -> Array:
        np.fill_diagonal(self._coupling, 0)
        return (self._direct + self._coupling @ self._y).astype(np.float64, copy=False)
