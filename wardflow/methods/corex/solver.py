"""Maximise the objective: a varimax start, then L-BFGS on the factors' sample values. Nothing is random."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs, qr

from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.objective import Objective, normalised
from wardflow.methods.corex.table import Root

VARIMAX_STEPS = 50
VARIMAX_STEPS_PER_MEMBER = 2
VARIMAX_MOMENTUM = 0.85
VARIMAX_TOLERANCE = 1e-3
MEMORY = 8
ARMIJO = 1e-4
STILL_STEEP = 0.9
PATIENCE_STEPS = 10
# Below this many multiplications a product, single precision saves no time.
SINGLE_PRECISION_WORK = 10**6
MAX_ROTATION_BOOST = 30.0


@dataclass(frozen=True)
class Settings:
    max_iter: int
    tol: float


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


def solve(root: Root, rotation: Array, settings: Settings) -> Solution:
    """Fit as many factors as `rotation`, the varimax rotation of the leading components, has rows."""
    n_factors = len(rotation)
    free = np.zeros((n_factors, len(root.matrix)))
    free[:, :n_factors] = 2 * rotation
    dtype = np.float32 if n_factors * root.matrix.size > SINGLE_PRECISION_WORK else np.float64
    ascent = ascend(Objective(root.matrix, n_factors, dtype), free, settings.max_iter, settings.tol)
    tc, _ = Objective(root.matrix, n_factors, np.float64)(ascent.free)
    y, variance = normalised(ascent.free)
    correlations = y @ root.matrix
    tcs = -0.5 * (np.log1p(-(correlations**2)).sum(axis=1) + np.log(variance[:, 0]))
    order = np.argsort(-tcs, kind="stable")
    # A factor's sign is arbitrary, so make it rise with the bulk of its variables.
    sign = np.where(np.einsum("ji,ji->j", correlations, np.abs(correlations)) < 0, -1.0, 1.0)[order, None]
    correlations = sign * correlations[order]
    weights = (sign * y[order] / root.eigenvalues) @ root.matrix
    labels = np.abs(correlations).argmax(axis=0)
    return Solution(weights, correlations, tcs[order], labels, tc, len(ascent.history) - 1, ascent.converged)


def varimax(components: Array) -> Array:
    """The rotation that concentrates each component on few variables.

    It starts with each factor nearest to a variable of its own, which a pivoted QR picks. A step here costs less
    than one of the objective, and with momentum it covers much of the same ground. Small groups get few steps:
    there J favours factors that stay close to one variable, and varimax leads away from them.
    """
    components = components.astype(np.float32)
    n_factors, n_variables = components.shape
    _, pivots = qr(components, mode="r", pivoting=True, check_finite=False)
    rotation = previous = start = _nearest_rotation(components[:, pivots[:n_factors]].T)
    for _ in range(min(VARIMAX_STEPS, VARIMAX_STEPS_PER_MEMBER * n_variables // n_factors)):
        rotated = (rotation + VARIMAX_MOMENTUM * (rotation - previous)) @ components
        contrast = rotated * rotated
        contrast -= contrast.mean(axis=1, keepdims=True)
        contrast *= rotated
        previous, rotation = rotation, _nearest_rotation(contrast @ components.T)
        if np.abs(rotation - previous).max() < VARIMAX_TOLERANCE:
            break
    # Between two sharp groups the steps overshoot, and can end on an even mix of both, which J would never leave.
    return max(rotation, start, key=lambda turn: float(np.square(turn @ components).var(axis=1).sum()))


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def ascend(objective: Objective, start: Array, max_iter: int, tol: float) -> Ascent:
    """L-BFGS until ten steps together gain less than `tol` times J, or no step gains anything.

    SciPy's takes neither single precision nor a base Hessian, which are where the speed comes from.
    """
    free = start.astype(objective.dtype)
    value, slope = objective(free)
    history = [value]
    memory = _InverseHessian()
    while len(history) <= max_iter:
        found = _line_search(objective, free, value, slope, memory.direction(free, slope))
        if found is None:
            if not memory.pairs:
                return Ascent(free, history, True)
            memory.pairs.clear()
            continue
        moved, value, moved_slope = found
        memory.add(moved, moved - free, moved_slope - slope)
        free, slope = moved, moved_slope
        history.append(value)
        if len(history) > PATIENCE_STEPS and value - history[-1 - PATIENCE_STEPS] < tol * max(abs(value), 1):
            return Ascent(free, history, True)
    return Ascent(free, history, False)


def _line_search(
    objective: Objective, free: Array, value: float, slope: Array, direction: Array
) -> tuple[Array, float, Array] | None:
    """Halve a step that gains too little, and lengthen one that ends as steeply as it began.

    Without the second, one overshoot into a convex region leaves L-BFGS crawling on a stale scale.
    """
    promised = -_dot(slope, direction)
    resolution = max(float(np.finfo(free.dtype).eps), 1e-12) * max(abs(value), 1)
    best, length = None, 1.0
    while resolution < length * promised < np.inf:
        moved = free + length * direction
        moved_value, moved_slope = objective(moved)
        if moved_value >= (value if best is None else best[1]) + ARMIJO * length * promised:
            best = moved, moved_value, moved_slope
            if length < 1 or -_dot(moved_slope, direction) < STILL_STEEP * promised:
                break
            length *= 4
        elif best is None:
            length /= 2
        else:
            break
    return best


@dataclass(frozen=True)
class _Pair:
    """A step and the change of slope over it, with the squared length of each: whole, and as a rotation."""

    step: Array
    change: Array
    curvature: float
    squares: tuple[float, ...]


class _InverseHessian:
    """L-BFGS's two-loop recursion, around a base that lengthens steps in the two kinds of flat direction.

    J is flat along each factor, more so the stronger it is, and under rotations of the factors into one
    another. How flat the rotations are depends on the data, so the recent steps measure it.
    """

    def __init__(self) -> None:
        self.pairs: deque[_Pair] = deque(maxlen=MEMORY)

    def add(self, free: Array, step: Array, change: Array) -> None:
        curvature = _dot(step, change)
        if curvature > 0:
            unit = _unit(free)
            parts = (step, _rotation(step, unit), change, _rotation(change, unit))
            self.pairs.append(_Pair(step, change, curvature, tuple(_dot(part, part) for part in parts)))

    def direction(self, free: Array, slope: Array) -> Array:
        add_to = get_blas_funcs("axpy", (free,))
        direction = -slope.ravel()
        weights = []
        for pair in reversed(self.pairs):
            weights.append(_dot(pair.step, direction) / pair.curvature)
            direction = add_to(pair.change.ravel(), direction, a=-weights[-1])
        direction = self._base(free, direction.reshape(free.shape)).ravel()
        for pair, weight in zip(self.pairs, reversed(weights), strict=True):
            weight -= _dot(pair.change, direction) / pair.curvature
            direction = add_to(pair.step.ravel(), direction, a=weight)
        return direction.reshape(free.shape)

    def _base(self, free: Array, slope: Array) -> Array:
        length = np.einsum("jk,jk->j", free, free)
        stretch = length / (1 + 2 * length)
        direction = slope + free * (stretch * np.einsum("jk,jk->j", free, slope))[:, None]
        if not self.pairs:
            # The slope grows with the number of variables, and nothing yet says how far to trust it.
            return direction / max(_dot(direction, direction) / (1 + _dot(free, free)), 1) ** 0.5
        step, turn, change, twist = np.sum([pair.squares for pair in self.pairs], axis=0)
        flatness = (turn * max(change - twist, 0) / max(twist * (step - turn), 1e-30)) ** 0.5
        boost = float(min(max(flatness - 1, 0), MAX_ROTATION_BOOST))
        unit = _unit(free)
        direction += (boost * _rotation(slope, unit)) @ unit
        last = self.pairs[-1]
        along = np.einsum("jk,jk->j", free, last.change)
        direction *= last.curvature / (last.squares[2] + _dot(stretch, along**2) + boost * last.squares[3])
        return direction


def _unit(free: Array) -> Array:
    return free / np.sqrt(1e-12 + np.einsum("jk,jk->j", free, free))[:, None]


def _rotation(move: Array, unit: Array) -> Array:
    """The part of a move that turns factors into one another, as an antisymmetric matrix."""
    overlap = move @ unit.T
    return (overlap - overlap.T) / 2


def _dot(first: Array, second: Array) -> float:
    return float(first.ravel() @ second.ravel())
