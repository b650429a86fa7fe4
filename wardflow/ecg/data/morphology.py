"""What a reader would measure on a representative beat."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from wardflow.ecg.data.beat_frame import BEAT_SAMPLES, R_INDEX
from wardflow.ecg.leads import RATE_HZ

_MS_PER_SAMPLE = 1000 // RATE_HZ
_R_MS = R_INDEX * _MS_PER_SAMPLE
_QRS_REACH_MS = 140
_QUIET_SHARE = 0.1  # of the highest speed
_QUIET_MS = 14
_LEVEL_MS, _LEVEL_REACH_MS = 20, 70
_ST_AFTER_J_MS = 60
_T_AFTER_J_MS = 80


@dataclass(frozen=True)
class Morphology:
    """Amplitudes are per lead, from the level just before the QRS complex, and NaN for an absent lead.

    Attributes:
        qrs_ms: over all leads together, from the first to the last fast deflection.
        r_mv, s_mv: the highest and the lowest point of the QRS complex.
        st_mv: 60 ms after its end.
        t_mv: the largest deflection after that, with its sign.
    """

    qrs_ms: int
    r_mv: NDArray[np.float64]
    s_mv: NDArray[np.float64]
    st_mv: NDArray[np.float64]
    t_mv: NDArray[np.float64]


def measure(waveform_mv: NDArray[np.float32]) -> Morphology:
    """Measure [leads, BEAT_SAMPLES]. At 100 Hz, widths are good to about 10 ms."""
    spline = CubicSpline(np.arange(BEAT_SAMPLES) * _MS_PER_SAMPLE, np.nan_to_num(waveform_mv), axis=1)
    milliseconds = np.arange((BEAT_SAMPLES - 1) * _MS_PER_SAMPLE)
    speed = np.linalg.norm(spline(milliseconds, 1), axis=0)
    fast = speed > _QUIET_SHARE * speed[_R_MS - _QRS_REACH_MS : _R_MS + _QRS_REACH_MS].max()
    onset, end = _R_MS - _last_fast_ms(fast[_R_MS::-1]), _R_MS + _last_fast_ms(fast[_R_MS:])
    levels = spline(milliseconds)
    # The flattest stretch, since a slow first deflection can lie before the onset that was found.
    starts = range(onset - _LEVEL_REACH_MS, onset - _LEVEL_MS + 1)
    level = min(starts, key=lambda start: speed[start : start + _LEVEL_MS].sum())
    levels -= levels[:, level : level + _LEVEL_MS].mean(axis=1, keepdims=True)
    levels[np.isnan(waveform_mv).all(axis=1)] = np.nan
    qrs, late = levels[:, onset : end + 1], levels[:, end + _T_AFTER_J_MS :]
    return Morphology(
        qrs_ms=end - onset,
        r_mv=qrs.max(axis=1).clip(min=0),
        s_mv=qrs.min(axis=1).clip(max=0),
        st_mv=levels[:, end + _ST_AFTER_J_MS],
        t_mv=late[np.arange(len(late)), np.abs(late).argmax(axis=1)],
    )


def _last_fast_ms(fast: NDArray[np.bool_]) -> int:
    """How far from the R peak the signal first stays slow. It is also slow for a moment at each wave's tip."""
    moments = np.flatnonzero(fast[:_QRS_REACH_MS])
    before_pause = moments[np.diff(moments, append=np.inf) > _QUIET_MS]
    return int(before_pause[0]) if len(moments) else 0
