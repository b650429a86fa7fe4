"""Misplaced electrodes, told from the usual beat.

A swap of cables is a linear map of the leads. So training ECGs give examples of every swap with no labels, and a
logistic regression learns them from each wave's polarity, and from how the leads correlate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from wardflow.ecg.data.limbs import LIMB_WEIGHTS, LIMBS
from wardflow.ecg.scoring.checks.kernels import Values
from wardflow.ecg.scoring.checks.pieces import TINY, segments, squares, unit

_ELECTRODES = {"R": (0, 0), "L": (1, 0), "F": (0, 1)}  # potentials over the right arm's, in I and II
_REFERENCES = [0, 1, 6, 7, 9, 11]
_MIN_CHANCE_OF_RIGHT = 0.02
_FLAT_SHARE = 0.05


def _map(places: str, chest: NDArray[np.float64]) -> Values:
    """[12, 12], where the cables of the right arm, the left arm and the left leg lie at `places`."""
    right, left, foot = (np.array(_ELECTRODES[place]) for place in places)
    weights = np.zeros((12, 12), np.float32)
    weights[:LIMBS, :2], weights[LIMBS:, LIMBS:] = (
        LIMB_WEIGHTS @ np.array([left - right, foot - right]),
        chest,
    )
    return weights


_SAME = np.eye(6)
_RIGHT = _map("RLF", _SAME)
_SWAPS = {
    "the arm electrodes look reversed": _map("LRF", _SAME),
    "the right arm and left leg electrodes look reversed": _map("FLR", _SAME),
    "the left arm and left leg electrodes look reversed": _map("RFL", _SAME),
    "the limb electrodes look reversed, each moved to the next limb": _map("LFR", _SAME),
    "the limb electrodes look reversed, each moved to the limb before": _map("FRL", _SAME),
    "the chest electrodes look reversed in their order": _map("RLF", _SAME[::-1]),
    "the polarity of all leads looks reversed": -_RIGHT,
}
# One swap is likelier than the two that make a rotation, which it often resembles.
_PRIORS = np.array([0.1 if "each moved" in text else 1 for text in _SWAPS])
FAULTS = (*_SWAPS, "a limb lead is all but flat, as when the right leg and an arm electrode are reversed")


@dataclass(frozen=True)
class Wiring:
    weights: NDArray[np.float64]
    """[features, ways of wiring], the right way first."""
    intercepts: NDArray[np.float64]

    @classmethod
    def fit(cls, beats_mv: Values) -> Self:
        from sklearn.linear_model import LogisticRegression

        # Some count again with few chest leads or none, as an ECG may arrive.
        again = beats_mv[::3].copy()
        again[:, LIMBS:][np.random.default_rng(0).random((len(again), 6)) < 0.7] = 0
        beats = np.nan_to_num(np.concatenate([beats_mv, again]))
        maps = [_RIGHT, *_SWAPS.values()]
        ways = np.repeat(range(len(maps)), len(beats))
        examples = np.vstack([_features(swap @ beats) for swap in maps])
        model = LogisticRegression(C=0.3, tol=1e-3, max_iter=1000).fit(examples, ways)
        return cls(model.coef_.T.astype(float).round(5), model.intercept_.astype(float).round(5))

    def faults(self, beats_mv: Values) -> NDArray[np.bool_]:
        """[beats, FAULTS], with at most one for each."""
        beats = _RIGHT @ np.nan_to_num(beats_mv)
        chances = softmax(_features(beats) @ self.weights + self.intercepts, axis=1)
        # The legs are at one potential, so a lead between them shows nothing.
        spans = np.ptp(beats[:, :3], axis=2)
        between_legs = spans.min(axis=1) < _FLAT_SHARE * spans.max(axis=1)
        fault = np.where(between_legs, len(_SWAPS), (chances[:, 1:] * _PRIORS).argmax(axis=1))
        is_wrong = have_limbs(beats_mv) & (between_legs | (chances[:, 0] < _MIN_CHANCE_OF_RIGHT))
        return is_wrong[:, None] & (fault[:, None] == np.arange(len(FAULTS)))


def have_limbs(beats_mv: Values) -> NDArray[np.bool_]:
    return ~np.isnan(beats_mv[:, 0, 0] + beats_mv[:, 1, 0])


def _features(beats_mv: Values) -> Values:
    """None depends on the gain. A lead of zeros gives zeros."""
    columns = []
    for wave in segments(beats_mv):
        shapes, sizes = unit(wave), np.sqrt(squares(wave[:, :LIMBS]))
        correlations = shapes[:, :LIMBS] @ shapes[:, _REFERENCES].transpose(0, 2, 1)
        shares = sizes / (sizes.mean(axis=1, keepdims=True) + TINY)
        polarities = 2 * np.einsum("bls,bls->bl", shapes * shapes, shapes)
        columns += [correlations.reshape(len(wave), -1), shares - 1, polarities]
    return np.hstack(columns)
