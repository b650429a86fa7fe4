"""Column-by-column gaussianisation, learnt once from training rows and then applied to any row alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Array = NDArray[Any]
Shards = Callable[[], Iterable[Array]]
Gaussianize = Literal["standard", "outliers", "empirical"]

OUTLIER_SDS = 4.0
MAX_KNOTS = 1000
QUANTILE_SAMPLE_CELLS = 2**23
MIN_QUANTILE_SAMPLE_ROWS = 4000


@dataclass(frozen=True)
class Margins:
    """A monotone warp of each column, and the mean, sd and observed share of the warped training values.

    `warp` is empty for "standard", holds each column's centre and spread for "outliers", and for
    "empirical" holds knots above their normal scores, column i's in `offsets[i]:offsets[i + 1]`.
    """

    kind: Gaussianize
    warp: Array
    offsets: Array
    mean: Array
    sd: Array
    observed: Array

    def warped(self, rows: Array) -> Array:
        if self.kind == "standard":
            return rows
        if self.kind == "outliers":
            centre, spread = self.warp
            z = (rows - centre) / spread
            clipped = np.clip(z, -OUTLIER_SDS, OUTLIER_SDS)
            return centre + spread * (clipped + np.tanh(z - clipped))
        scores = np.full(rows.shape, np.nan, order="F")
        for i, (start, stop) in enumerate(zip(self.offsets[:-1], self.offsets[1:], strict=True)):
            if stop > start:
                seen = ~np.isnan(rows[:, i])
                scores[seen, i] = np.interp(rows[seen, i], *self.warp[:, start:stop])
        return scores

    def standardised(self, rows: Array, columns: Array) -> Array:
        """z-scores of `columns`, all of which must vary; NaN stays NaN."""
        z = np.asarray(self.warped(rows).take(columns, axis=1), dtype=np.float64)
        z -= self.mean[columns]
        z /= self.sd[columns]
        return z

    def filled(self, rows: Array, columns: Array) -> Array:
        """z-scores with gaps at the training mean, rescaled to the unit variance the objective assumes."""
        z = self.standardised(rows, columns)
        z[np.isnan(z)] = 0.0
        z /= np.sqrt(self.observed[columns])
        return z


class _Moments:
    """Count, mean, sd and range of each column's observed values, in one pass."""

    def __init__(self, shards: Iterable[Array], n_columns: int) -> None:
        self.n_rows = 0
        self.count, self.mean, self._squares = np.zeros((3, n_columns))
        self.low, self.high = np.full((2, n_columns), np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in shards:
                self._add(rows)
        if not np.isfinite(self._squares).all():
            raise ValueError("A column's values are too large for their variance to be computed. Rescale it.")
        # A range of a few rounding errors is a constant that went through arithmetic.
        varies = self.high - self.low > 1e-14 * np.maximum(np.abs(self.low), np.abs(self.high))
        self.sd = np.where(varies, np.sqrt(self._squares / np.maximum(self.count, 1)), 0.0)

    def _add(self, rows: Array) -> None:
        self.low = np.fmin(self.low, np.fmin.reduce(rows))
        self.high = np.fmax(self.high, np.fmax.reduce(rows))
        missing = np.isnan(rows)
        count = len(rows) - missing.sum(axis=0)
        centred = rows.astype(np.float64)
        centred[missing] = 0.0
        mean = centred.sum(axis=0) / np.maximum(count, 1)
        centred -= mean
        centred[missing] = 0.0
        share = count / np.maximum(self.count + count, 1)
        step = mean - self.mean
        self._squares += np.einsum("ij,ij->j", centred, centred) + step**2 * self.count * share
        self.mean += step * share
        self.count += count
        self.n_rows += len(rows)


def fit_margins(shards: Shards, n_columns: int, kind: Gaussianize) -> tuple[Margins, int]:
    """The margins of a table, and its number of rows."""
    raw = _Moments(shards(), n_columns)
    if raw.n_rows < 2:
        raise ValueError(f"Found {raw.n_rows} sample(s), while correlations need at least 2.")
    margins = Margins(kind, np.empty((2, 0)), np.empty(0, np.int64), raw.mean, raw.sd, raw.count / raw.n_rows)
    if kind == "standard":
        return margins, raw.n_rows
    if kind == "outliers":
        margins = replace(margins, warp=np.stack([raw.mean, np.where(raw.sd > 0, raw.sd, 1.0)]))
    else:
        sample = _sample_rows(shards, raw.n_rows, n_columns)
        knots = [_knots(sample[:, i], raw.low[i], raw.high[i]) for i in range(n_columns)]
        offsets = np.cumsum([0, *(column.shape[1] for column in knots)])
        margins = replace(margins, warp=np.concatenate(knots, axis=1), offsets=offsets)
    warped = _Moments(map(margins.warped, shards()), n_columns)
    return replace(margins, mean=warped.mean, sd=np.where(raw.sd > 0, warped.sd, 0.0)), raw.n_rows


def _sample_rows(shards: Shards, n_rows: int, n_columns: int) -> Array:
    """All rows, or as many as memory allows, the same ones however the table is cut into shards."""
    size = max(QUANTILE_SAMPLE_CELLS // n_columns, MIN_QUANTILE_SAMPLE_ROWS)
    # Not every k-th row: a table's rows are often periodic.
    chosen = np.sort(np.random.default_rng(0).choice(n_rows, min(size, n_rows), replace=False))
    parts, start = [], 0
    for rows in shards():
        first, last = np.searchsorted(chosen, [start, start + len(rows)])
        parts.append(rows[chosen[first:last] - start])
        start += len(rows)
    return np.concatenate(parts)


def _knots(sample: Array, low: float, high: float) -> Array:
    """Distinct values above the normal scores of their mid-ranks."""
    if np.isnan(low):
        return np.empty((2, 0))
    # A sample can miss the extremes, and with them all the variation of a rare flag.
    extremes = [value for value in {low, high} if value not in sample]
    values, counts = np.unique(np.append(sample[~np.isnan(sample)], extremes), return_counts=True)
    scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
    if len(values) > MAX_KNOTS:
        keep = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], MAX_KNOTS)))
        values, scores = values[keep], scores[keep]
    return np.stack([values, scores])
