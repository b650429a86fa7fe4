"""EM without labels, for Gaussians and for lines. Every start is kept with its path, since optima are local."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils import check_array, check_X_y

from wardflow.methods.density.densities import VARIANCE_FLOOR, Array, Mixture, column_scale

MAX_STEPS = 500
TOLERANCE = 1e-6

Model = TypeVar("Model")


@dataclass(frozen=True)
class Lines:
    """y given x lies near one of k lines. `coefficients` is [k, 1 + d], with the intercept first."""

    weights: Array
    coefficients: Array
    deviations: Array

    def log_joint(self, x: ArrayLike, y: ArrayLike) -> Array:
        """[rows, k]: each line's log density at the residual, plus its log weight."""
        fitted = _design(np.asarray(x, dtype=float)) @ self.coefficients.T
        return norm.logpdf(np.asarray(y)[:, None], fitted, self.deviations) + np.log(self.weights)


@dataclass(frozen=True)
class Starts(Generic[Model]):
    """Where each start ended, and its mean log-likelihood after each step."""

    models: list[Model]
    paths: list[list[float]]

    @property
    def best(self) -> Model:
        return self.models[int(np.argmax([path[-1] for path in self.paths]))]


def fit_gaussians(
    X: ArrayLike, n_components: int, *, n_starts: int = 10, random_state: int = 0
) -> Starts[Mixture]:
    """scikit-learn's EM, a step at a time, from means at random rows."""
    rows = check_array(X, dtype=np.float64)
    scale, rng = column_scale(rows), np.random.default_rng(random_state)
    scaled, models, paths = rows / scale, [], []
    for _ in range(n_starts):
        model = GaussianMixture(
            n_components,
            reg_covar=VARIANCE_FLOOR,
            max_iter=1,
            warm_start=True,
            init_params="random_from_data",
            weights_init=np.full(n_components, 1 / n_components),
            precisions_init=np.tile(np.eye(rows.shape[1]), (n_components, 1, 1)),
            random_state=int(rng.integers(2**31)),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            paths.append(_climb(lambda: model.fit(scaled).lower_bound_ - np.log(scale).sum()))  # noqa: B023
        models.append(Mixture.of(model, scale))
    return Starts(models, paths)


def fit_lines(
    x: ArrayLike, y: ArrayLike, n_lines: int, *, n_starts: int = 10, random_state: int = 0
) -> Starts[Lines]:
    """A mixture of regressions. Each line starts through as many random points as it has coefficients."""
    inputs, target = check_X_y(np.reshape(x, (len(np.asarray(x)), -1)), y, dtype=np.float64, y_numeric=True)
    if n_lines < 1 or len(target) < n_lines * (inputs.shape[1] + 2):
        raise ValueError(f"Each of one or more lines needs {inputs.shape[1] + 2} rows.")
    rng = np.random.default_rng(random_state)
    runs = [_run_lines(inputs, target, n_lines, rng) for _ in range(n_starts)]
    return Starts([lines for lines, _ in runs], [path for _, path in runs])


def _run_lines(x: Array, y: Array, count: int, rng: np.random.Generator) -> tuple[Lines, list[float]]:
    design, spread = _design(x), float(column_scale(y[:, None])[0])
    picks = [rng.choice(len(y), design.shape[1], replace=False) for _ in range(count)]
    through = np.array([np.linalg.lstsq(design[pick], y[pick])[0] for pick in picks])
    lines = Lines(np.full(count, 1 / count), through, np.full(count, spread))

    def step() -> float:
        nonlocal lines
        # A line that owns nothing must still be solvable.
        owned = softmax(lines.log_joint(x, y), axis=1).clip(1e-300)
        fits = np.array([np.linalg.lstsq(design * root[:, None], y * root)[0] for root in np.sqrt(owned.T)])
        variances = (owned * (y[:, None] - design @ fits.T) ** 2).sum(axis=0) / owned.sum(axis=0)
        lines = Lines(owned.mean(axis=0), fits, np.sqrt(variances.clip(VARIANCE_FLOOR * spread**2)))
        return logsumexp(lines.log_joint(x, y), axis=1).mean()

    path = _climb(step)
    return lines, path


def _climb(step: Callable[[], float]) -> list[float]:
    path = [float(step()), float(step())]
    while path[-1] - path[-2] >= TOLERANCE and len(path) < MAX_STEPS:
        path.append(float(step()))
    return path


def _design(x: Array) -> Array:
    return np.column_stack([np.ones(len(x)), x])
