"""A high-pass filter that is far stronger than the training data's, told from the usual beat.

A causal filter follows each QRS complex with a swing the other way, in every lead by its share of the complex. So
filtered training ECGs give examples with no labels, and a logistic regression learns the shape of that swing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.scoring.checks.kernels import Values
from wardflow.ecg.scoring.checks.pieces import TINY, Pieces, squares, unit

FILTERED = "a strong high-pass filter seems to have bent the ST segment"
FEWEST_PATIENTS = 100

# Order and cut-off in Hz: what the network is taught to bear, and what it is not.
MILD = ((1, 0.67), (2, 0.5))
STRONG = ((1, 2), (1, 4), (2, 1.3), (2, 2), (2, 4), (4, 1), (4, 2))
_FEWEST_LEADS = 8  # in fewer, disease can look the same
_MIN_CHANCE = 0.9
# Samples of the usual beat.
_PR, _QRS, _R, _AFTER_R, _J = slice(14, 18), slice(18, 33), 25, 27, 32


@dataclass(frozen=True)
class Filtering:
    weights: NDArray[np.float64]
    intercept: float

    @classmethod
    def fit(cls, usual_mv: Values, strong_mv: Values) -> Self:
        """From beats that are as recorded or mildly filtered, and from strongly filtered ones."""
        from sklearn.linear_model import LogisticRegression

        examples = _features(np.concatenate([usual_mv, strong_mv]))
        model = LogisticRegression(tol=1e-3, max_iter=1000).fit(
            examples, np.arange(len(examples)) >= len(usual_mv)
        )
        return cls(model.coef_[0].astype(float).round(5), round(float(model.intercept_[0]), 5))

    def is_strong(self, beats_mv: Values) -> NDArray[np.bool_]:
        return can_tell(beats_mv) & (_features(beats_mv) @ self.weights + self.intercept > logit(_MIN_CHANCE))


def can_tell(beats_mv: Values) -> NDArray[np.bool_]:
    return np.isfinite(beats_mv[:, :, 0]).sum(axis=1) >= _FEWEST_LEADS


def high_passed_beats(pieces: Pieces, filters: tuple[tuple[int, float], ...]) -> Values:
    """Each piece's usual beat after one of these Butterworth filters, which take turns."""
    from scipy.signal import butter, sosfilt

    signals = np.pad(pieces.steps_mv.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    for first, (order, cut_hz) in enumerate(filters[: len(signals)]):
        some = slice(first, None, len(filters))
        signals[some] = sosfilt(butter(order, cut_hz, "highpass", fs=RATE_HZ, output="sos"), signals[some])
    return Pieces(pieces.owners, signals + 0 * pieces.signal_mv).beat_mv


def _features(beats_mv: Values) -> Values:
    """The beat along three directions of its QRS complex among the leads. None depends on gain or polarity."""
    beats = np.nan_to_num(beats_mv)
    beats = beats - beats[:, :, _PR].mean(axis=2, keepdims=True)
    areas = [beats[:, :, _QRS.start : end + 1].sum(axis=2) for end in (_AFTER_R, _J)]
    along = unit(np.stack([beats[:, :, _R], *areas], axis=1)) @ beats
    size = np.sqrt(squares(beats[:, :, _QRS]).sum(axis=1, keepdims=True))
    return 10 * along.reshape(len(beats), -1) / (size + TINY)
