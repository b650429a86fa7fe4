"""One-parent refinement of the clusters. This is message-passing EM, not CorEx.

Each variable helps to build its own factor, which locks wrong assignments in. The updates below subtract
that echo. They assume that each variable has one parent, and that all follow their parents equally closely.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from wardflow.methods.corex.margins import Array
from wardflow.methods.corex.table import Root

STEPS = 60


def one_parent_labels(root: Root, n_rows: int, rotation: Array, correlations: Array) -> Array:
    """Each variable's cluster, numbered after the CorEx factor (a row of `correlations`) most like it."""
    factors = _one_parent_factors(root, n_rows, rotation)
    refined = factors / np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-30) @ root.matrix
    _, number = linear_sum_assignment(np.abs(refined @ correlations.T), maximize=True)
    return number[np.abs(refined).argmax(axis=0)]


def _one_parent_factors(root: Root, n_rows: int, rotation: Array) -> Array:
    n_factors, (rank, n_variables) = len(rotation), root.matrix.shape
    top, rest = root.eigenvalues[:n_factors], root.eigenvalues[n_factors:]
    excess = top.mean() - (rest.mean() if len(rest) else 0.0)
    signal = float(np.clip(n_factors / n_variables * excess, 0.01, 0.9))
    r, noise = signal**0.5, 1 - signal
    x = root.matrix.astype(np.float32) * n_rows**0.5
    factors = np.zeros((n_factors, rank), np.float32)
    factors[:, :n_factors] = 0.5 * n_rows**0.5 * rotation
    loadings = np.zeros((n_factors, n_variables), np.float32)
    variance = np.zeros((n_factors, 1), np.float32)
    for _ in range(STEPS):
        field = (r / noise) * (factors @ x - (rank / noise) * variance * loadings)
        cost = signal / (2 * noise) * (factors**2).sum(axis=1, keepdims=True)
        up, down = field - cost, -field - cost
        peak = np.maximum(up, down).max(axis=0)
        # The floor keeps denormal numbers, which are slow, out of the products.
        up, down = np.exp(np.maximum(up - peak, -30)), np.exp(np.maximum(down - peak, -30))
        total = (up + down).sum(axis=0)
        loadings = (up - down) * (r / total)
        strength = (loadings**2).sum(axis=1, keepdims=True)
        echo = ((up + down) @ (signal / total))[:, None] - strength
        variance = 1 / (1 + strength / noise)
        factors = variance * (loadings @ x.T - echo * factors / noise) / noise
    return factors
