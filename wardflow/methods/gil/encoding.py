"""From raw values with NaN to what the predictor reads. A step's encoding uses no later step."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from wardflow.methods.gil.cases import Array, Cases, first_rows

# Predictor columns for each variable: the value, then its mask, then the time since it was measured.
COLUMNS_PER_VARIABLE = {"values": 1, "masks": 2, "history": 3}
KNOTS = 65
CLIP_SD = 4.0
_WILD, _LEVELS = 1000, 100


@dataclass(frozen=True)
class Scaler:
    """A piecewise-linear map for each variable, flat beyond its ends. Both arrays are [variables, KNOTS].

    A variable that training never saw has NaN knots. It stays missing, as its weights learned nothing.
    With scaling "none" there is one knot, which tells only that.
    """

    knots: Array
    scores: Array

    @classmethod
    def fit(cls, rows: Array, scaling: str) -> "Scaler":
        if scaling == "none":
            unseen = np.where(np.isnan(rows).all(axis=0), np.nan, 0.0)[:, None]
            return cls(unseen, unseen)
        knots, scores = np.full((2, rows.shape[1], KNOTS), np.nan)
        fit_variable = _normal_scores if scaling == "quantile" else _z_scores
        for variable, column in enumerate(rows.T):
            seen = column[~np.isnan(column)].astype(np.float64)
            if len(seen):
                knots[variable], scores[variable] = fit_variable(seen)
        return cls(knots, scores)

    @property
    def never_observed(self) -> Array:
        return np.isnan(self.knots[:, 0])

    def scale(self, rows: Array, observed: Array, placeholder: float) -> Array:
        values = np.where(observed, rows, np.float32(placeholder)).astype(np.float32, order="C", copy=False)
        if self.knots.shape[1] > 1:
            for variable, (knots, scores) in enumerate(zip(self.knots, self.scores, strict=True)):
                seen = np.flatnonzero(observed[:, variable])
                values[seen, variable] = np.interp(rows[seen, variable], knots, scores)
        return values


def doubts(rows: Array, scaling: str) -> dict[str, Array]:
    """For each way in which a variable can be lost to training, whether each is."""
    extents = np.full((rows.shape[1], 4), np.nan)
    for variable, column in enumerate(rows.T):
        if len(seen := column[~np.isnan(column)]):
            extents[variable] = np.quantile(seen, [0, 0.01, 0.99, 1])
    lowest, low, high, highest = extents.T
    is_wild = (high > low) & (highest - lowest > _WILD * (high - low)) & (scaling != "quantile")
    is_blurred = np.spacing(np.abs(low, dtype=np.float32)) > np.maximum((high - low) / _LEVELS, 1)
    return {
        "will ignore the variables that its training data never observe": np.isnan(lowest),
        'may learn little from variables with wild values, unless scaling is "quantile"': is_wild,
        "reads float32, which blurs variables that lie this far from 0": is_blurred,
    }


@dataclass(frozen=True)
class Encoded:
    """Cases ready to batch, as [steps of all cases, variables] arrays."""

    values: Array
    observed: Array
    context: tuple[Array, ...]
    lengths: Array
    starts: Array


def encode(cases: Cases, scaler: Scaler, inputs: str, placeholder: float, time_column: int | None) -> Encoded:
    """Scale the values and put the placeholder, or with "history" the last value, where one is missing."""
    starts = first_rows(cases.lengths)
    # Rows from pandas lie column by column, and `take` would then copy the whole array for every batch.
    observed = np.ascontiguousarray(~np.isnan(cases.rows) & ~scaler.never_observed)
    values = scaler.scale(cases.rows, observed, placeholder)
    gaps = np.empty(cases.rows.shape if inputs == "history" else 0, dtype=np.float16)
    positions = np.arange(len(values))
    case_starts = np.repeat(starts, cases.lengths)
    times = positions if time_column is None else _read_times(cases, time_column, starts)
    if inputs == "history":
        for variable in range(cases.rows.shape[1]):
            # Before its first measurement, a variable points at the case's first row, a placeholder.
            latest = np.maximum.accumulate(np.where(observed[:, variable], positions, case_starts))
            values[:, variable] = values[latest, variable]
            gaps[:, variable] = np.log1p((times - times[latest]).astype(np.float32)) / CLIP_SD
    context = (observed, gaps)[: COLUMNS_PER_VARIABLE[inputs] - 1]
    return Encoded(values, observed, context, cases.lengths, starts)


def _read_times(cases: Cases, time_column: int, starts: Array) -> Array:
    if time_column >= cases.rows.shape[1]:
        raise ValueError(f"time_column is {time_column}, and X has {cases.rows.shape[1]} variables.")
    times = cases.rows[:, time_column].astype(np.float64)
    backwards = np.diff(times, prepend=0) < 0
    backwards[starts] = False
    if np.isnan(times).any() or backwards.any():
        raise ValueError("The time column must be complete and must not decrease within a sequence.")
    return times


def _normal_scores(seen: Array) -> tuple[Array, Array]:
    """Quantiles and their normal scores, so that skew and wild values do not set the scale."""
    seen = np.sort(seen)
    levels = ndtr(np.linspace(-CLIP_SD, CLIP_SD, KNOTS))
    knots = seen[np.round(levels * (len(seen) - 1)).astype(int)]
    mid_ranks = (np.searchsorted(seen, knots, "left") + np.searchsorted(seen, knots, "right")) / 2
    return knots, ndtri(mid_ranks / len(seen)).clip(-CLIP_SD, CLIP_SD)


def _z_scores(seen: Array) -> tuple[Array, Array]:
    scores = np.linspace(-CLIP_SD, CLIP_SD, KNOTS) * (np.ptp(seen) > 0)
    return seen.mean() + scores * seen.std(), scores
