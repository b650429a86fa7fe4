"""How an ECG differs from the training ECGs: in gain, and in all else.

One Gaussian describes the logarithm of each wave's size in each lead, and the beat's shape. A wrong gain adds the
same to every size, and generalised least squares finds how much. That tells it from hypertrophy, which enlarges
some waves in some leads. What is left over is the Mahalanobis distance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wardflow.ecg.data.limbs import LIMBS
from wardflow.ecg.scoring.checks.pieces import TINY, Pieces, segments, unit

Table = NDArray[np.float64]

_SIZES = 3 * 12  # the first traits
_FOLDS = 5
_ODD_GAIN_SHARE, _ODD_SHAPE_SHARE = 0.012, 0.005
_MIN_LOG_GAIN, _DISTANCE_MARGIN = 0.55, 1.1


def traits(pieces: Pieces) -> Table:
    """[pieces, traits], NaN for those of an unusable lead."""
    _, qrs, t = waves = segments(pieces.beat_mv)
    spreads = [wave.std(axis=2) for wave in waves]
    # Without a floor, a wave that is absent from a lead would weigh most.
    floor = 0.05 * pieces.over_leads(spreads[1], 0.5)[:, None] + TINY
    shapes = unit(qrs)
    whole = [
        3 * np.log(pieces.over_leads(np.diff(shapes).std(axis=2), 0.5) + TINY),
        2 * np.log(pieces.peaks.mean(axis=1) + 1e-3),
        pieces.over_leads(pieces.likeness, 0.5),
    ]
    columns = [
        *(np.log(spread + floor) for spread in spreads),
        (qrs.max(axis=2) + qrs.min(axis=2)) / (np.ptp(qrs, axis=2) + TINY),
        (shapes[:, LIMBS:-1] * shapes[:, LIMBS + 1 :]).sum(axis=2),
        unit(t)[..., 5:25].sum(axis=2) / 3,
        np.column_stack(whole),
    ]
    return np.hstack(columns, dtype=float)


@dataclass(frozen=True)
class Likeness:
    known: NDArray[np.bool_]
    """The traits that most training ECGs have."""
    mean: Table
    covariance: Table
    max_log_gain: float = np.inf
    max_distance: float = np.inf

    @classmethod
    def fit(cls, rows: Table) -> Self:
        """The limits come from held-out rows: those of a small cohort lie too near their own fit."""
        known, folds = np.isfinite(rows).mean(axis=0) >= 0.5, np.arange(len(rows)) % _FOLDS
        held_out = [cls._of(rows[folds != k], known).compare(rows[folds == k]) for k in range(_FOLDS)]
        log_gain, _, distance = np.hstack(held_out)
        return replace(
            cls._of(rows, known),
            max_log_gain=max(float(np.nanquantile(np.abs(log_gain), 1 - _ODD_GAIN_SHARE)), _MIN_LOG_GAIN),
            max_distance=_DISTANCE_MARGIN * float(np.nanquantile(distance, 1 - _ODD_SHAPE_SHARE)),
        )

    @classmethod
    def _of(cls, rows: Table, known: NDArray[np.bool_]) -> Self:
        from sklearn.covariance import oas

        mean = np.nanmean(rows[:, known], axis=0)
        covariance = oas(np.nan_to_num(rows[:, known] - mean), assume_centered=True)[0]
        # The floor keeps a cohort of copies invertible.
        return cls(known, mean.round(6), (covariance + 1e-4 * np.eye(len(mean))).round(6))

    def compare(self, rows: Table) -> Table:
        """[3, rows]: the log gain, that gain shrunk by its extra error with fewer leads, and the distance.

        All are NaN for an ECG that shares no lead with the training data.
        """
        offsets, is_size = rows[:, self.known] - self.mean, np.flatnonzero(self.known) < _SIZES
        best = is_size @ np.linalg.solve(self.covariance, is_size)
        found, present = np.full((3, len(rows)), np.nan), np.isfinite(offsets)
        patterns, pattern_of = np.unique(np.packbits(present, axis=1), axis=0, return_inverse=True)
        for members in pattern_of == np.arange(len(patterns))[:, None]:
            seen = present[members.argmax()]
            if (direction := is_size[seen]).any():
                own, precision = offsets[members][:, seen], np.linalg.inv(self.covariance[seen][:, seen])
                information = direction @ precision @ direction
                log_gain = own @ precision @ direction / information
                distance = ((own @ precision * own).sum(axis=1) - information * log_gain**2) / seen.sum()
                found[:, members] = log_gain, log_gain * np.sqrt(information / best), distance
        return found
