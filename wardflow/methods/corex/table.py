"""Reduce a table to what the solver needs: a thin square root of its correlation matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from wardflow.methods.corex.margins import Array, Gaussianize, Margins, Shards, fit_margins

RANK_TOLERANCE = 1e-9
CHUNK_CELLS = 2**20
SKETCH_ROWS = 8


class NothingVaries(ValueError):
    """The table has no column to fit."""


@dataclass(frozen=True)
class Root:
    """`matrix` A (rank × variables), where A'A is the correlation matrix and AA' = diag(`eigenvalues`)."""

    matrix: Array
    eigenvalues: Array


@dataclass(frozen=True)
class Columns:
    """How the input's columns map to the fitted variables.

    `used` lists the fitted columns. Column i is `sign[i]` times variable `variable[i]`, once standardised.
    A constant or empty column has sign 0.
    """

    used: Array
    variable: Array
    sign: Array

    def spread(self, per_variable: Array) -> Array:
        """Widen the last axis from variables to columns; a duplicate takes its original's signed entry."""
        return per_variable[..., self.variable] * self.sign


@dataclass(frozen=True)
class Table:
    margins: Margins
    columns: Columns
    root: Root
    n_rows: int
    shards: Shards


def chunks(rows: Array) -> Iterator[Array]:
    """Slices small enough that temporary copies stay cheap."""
    size = max(CHUNK_CELLS // rows.shape[1], 256 if len(rows) > rows.shape[1] else 16)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def reduce_table(shards: Shards, n_columns: int, kind: Gaussianize, duplicate_correlation: float) -> Table:
    """Read the shards a few times over, holding no more than the smaller Gram matrix calls for."""
    margins, n_rows = fit_margins(shards, n_columns, kind)
    varying = np.flatnonzero(margins.sd > 0)
    if not len(varying):
        raise NothingVaries("No column varies: each is constant or wholly missing.")
    root = _root(shards, margins, varying, n_rows)
    original, sign = _originals(root.matrix, duplicate_correlation)
    distinct, position = np.unique(original, return_inverse=True)
    if len(distinct) < len(varying):
        root = root_of_rows(root.matrix[:, distinct])
    columns = Columns(varying[distinct], np.zeros(n_columns, np.int64), np.zeros(n_columns))
    columns.variable[varying], columns.sign[varying] = position, sign
    return Table(margins, columns, root, n_rows, shards)


def root_of_rows(rows: Array) -> Root:
    """The root of `rows' rows`, through `rows rows'`."""
    eigenvalues, vectors = _leading_eigenpairs(rows @ rows.T)
    return Root(vectors @ rows, eigenvalues)


def _root(shards: Shards, margins: Margins, varying: Array, n_rows: int) -> Root:
    wide = n_rows <= len(varying)
    held = np.zeros((min(n_rows, len(varying)), len(varying)))
    seen = 0
    for rows in shards():
        seen += len(rows)
        if seen > n_rows:
            break
        z = margins.filled(rows, varying)
        if wide:
            np.divide(z, np.sqrt(n_rows), out=held[seen - len(z) : seen])
        else:
            held += z.T @ z
    if seen != n_rows:
        raise ValueError("The shards changed between passes. Each call must yield the same rows afresh.")
    if wide:
        return root_of_rows(held)
    eigenvalues, vectors = _leading_eigenpairs(held / n_rows)
    return Root(np.sqrt(eigenvalues)[:, None] * vectors, eigenvalues)


def _leading_eigenpairs(gram: Array) -> tuple[Array, Array]:
    eigenvalues, vectors = np.linalg.eigh(gram)
    keep = np.flatnonzero(eigenvalues > RANK_TOLERANCE * eigenvalues[-1])[::-1]
    return eigenvalues[keep], vectors.T[keep]


def _originals(root: Array, threshold: float) -> tuple[Array, Array]:
    """For each variable, the first one that it duplicates (or itself), and the sign of their correlation.

    Duplicates would draw a factor to themselves and make the objective unbounded. Their unit columns of the
    root are close up to sign, so they are close in any projection, which a tree searches in p log p time.
    """
    original, sign = np.arange(root.shape[1]), np.ones(root.shape[1])
    radius = np.sqrt(2 * (1 - threshold))
    # Random directions, because the leading ones are where merely correlated variables look alike.
    directions, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((len(root), SKETCH_ROWS)))
    sketch = np.abs(root.T @ directions)
    tree = KDTree(sketch)
    distance, _ = tree.query(sketch, k=[2], distance_upper_bound=radius)
    for i in np.flatnonzero(np.isfinite(distance[:, 0])):
        if original[i] == i:
            near = np.array(tree.query_ball_point(sketch[i], radius))
            near = near[(near > i) & (original[near] == near)]
            correlation = root[:, i] @ root[:, near]
            same = np.abs(correlation) >= threshold
            original[near[same]], sign[near[same]] = i, np.sign(correlation[same])
    return original, sign
