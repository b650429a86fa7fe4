"""Maximise the objective: a varimax start, then L-BFGS on the factors' sample values. Nothing is random."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs

from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.objective import Objective, normalised
from wardflow.methods.corex.table import Root

VARIMAX_STEPS = 30
MEMORY = 8
ARMIJO = 1e-4
MAX_HALVINGS = 25
PATIENCE_STEPS = 10
# Beyond this correlation, 1 − R² keeps too few digits in single precision.
SINGLE_PRECISION_LIMIT = 0.99


@dataclass(frozen=True)
class Solution:
    """Factors in descending order of total correlation; arrays are factors × variables, or per factor."""

    weights: Array
    correlations: Array
    tcs: Array
    labels: Array
    tc: float
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Ascent:
    """Where the optimiser stopped, and J after each accepted step, the start first."""

    free: Array
    history: list[float]
    converged: bool


def solve(root: Root, rotation: Array, max_iter: int, tol: float) -> Solution:
    """Fit as many factors as `rotation`, the varimax rotation of the leading components, has rows."""
    n_factors = len(rotation)
    free = np.zeros((n_factors, len(root.matrix)))
    free[:, :n_factors] = 2 * rotation
    ascent = ascend(Objective(root.matrix, n_factors, np.float32), free, max_iter, tol)
    n_iter = len(ascent.history) - 1
    exact = Objective(root.matrix, n_factors, np.float64)
    free = ascent.free.astype(np.float64)
    if np.abs(normalised(free)[0] @ root.matrix).max() > SINGLE_PRECISION_LIMIT:
        ascent = ascend(exact, free, max_iter - n_iter, tol)
        free, n_iter = ascent.free, n_iter + len(ascent.history) - 1
    y, variance = normalised(free)
    correlations = y @ root.matrix
    tcs = -0.5 * (np.log1p(-(correlations**2)).sum(axis=1) + np.log(variance[:, 0]))
    order = np.argsort(-tcs, kind="stable")
    # A factor's sign is arbitrary, so make it rise with the bulk of its variables.
    sign = np.where(np.einsum("ji,ji->j", correlations, np.abs(correlations)) < 0, -1.0, 1.0)[order, None]
    correlations = sign * correlations[order]
    weights = (sign * y[order] / root.eigenvalues) @ root.matrix
    labels = np.abs(correlations).argmax(axis=0)
    return Solution(weights, correlations, tcs[order], labels, exact(free)[0], n_iter, ascent.converged)


def varimax(components: Array) -> Array:
    """The rotation that concentrates each component on few variables."""
    components = components.astype(np.float32)
    rotation = np.eye(len(components), dtype=np.float32)
    for _ in range(VARIMAX_STEPS):
        rotated = rotation @ components
        contrast = rotated * rotated
        contrast -= contrast.mean(axis=1, keepdims=True)
        contrast *= rotated
        left, _, right = np.linalg.svd(contrast @ components.T)
        rotation = left @ right
    return rotation


def ascend(objective: Objective, start: Array, max_iter: int, tol: float) -> Ascent:
    """L-BFGS until ten steps together gain less than `tol` times J, or no step gains anything.

    SciPy's takes neither single precision nor a base Hessian, which are where the speed comes from.
    """
    free = start.astype(objective.dtype)
    value, slope = objective(free)
    history = [value]
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
    while len(history) <= max_iter:
        found = _line_search(objective, free, value, slope, _direction(free, slope, pairs))
        if found is None:
            if not pairs:
                return Ascent(free, history, True)
            pairs.clear()
            continue
        moved, value, moved_slope = found
        step, change = (moved - free).ravel(), (moved_slope - slope).ravel()
        if (curvature := float(step @ change)) > 0:
            pairs.append((step, change, curvature))
        free, slope = moved, moved_slope
        history.append(value)
        if len(history) > PATIENCE_STEPS and value - history[-1 - PATIENCE_STEPS] < tol * max(abs(value), 1):
            return Ascent(free, history, True)
    return Ascent(free, history, False)


def _line_search(
    objective: Objective, free: Array, value: float, slope: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    promised = -float(np.vdot(slope, direction))
    for _ in range(MAX_HALVINGS if promised > 0 else 0):
        moved = free + direction
        moved_value, moved_slope = objective(moved)
        if moved_value >= value + ARMIJO * promised:
            return moved, moved_value, moved_slope
        direction, promised = direction / 2, promised / 2
    return None


def _direction(free: Array, slope: Array, pairs: deque[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion, around a base inverse Hessian that lengthens steps along each factor."""
    add_to = get_blas_funcs("axpy", (free,))
    length = np.einsum("jk,jk->j", free, free)
    stretch = length / (1 + 2 * length)

    def base(flat: Array) -> Array:
        rows = flat.reshape(free.shape)
        return (rows + free * (stretch * np.einsum("jk,jk->j", free, rows))[:, None]).ravel()

    direction = -slope.ravel()
    weights = []
    for step, change, curvature in reversed(pairs):
        weights.append(float(step @ direction) / curvature)
        direction = add_to(change, direction, a=-weights[-1])
    direction = base(direction)
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / float(change @ base(change))
    for (step, change, curvature), weight in zip(pairs, reversed(weights), strict=True):
        direction = add_to(step, direction, a=weight - float(change @ direction) / curvature)
    return direction.reshape(free.shape)
