"""A window with gaps or saturation, rebuilt from what is left of its own samples."""

import numpy as np
from numpy.typing import NDArray

LONG_S = 0.4
"""A line across a longer gap reads as the quiet between two beats."""

_MIN_STRETCH_S = 1.5  # joining shorter stretches could make a tachycardia of single beats
_MAX_SPOILT_KEPT = 1 / 3  # clipped further, an organised rhythm too often looks like flutter


def runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """[runs, 2]: where each run of True starts and ends.

    >>> runs(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def long_runs(spoilt: NDArray[np.bool_], rate_hz: float) -> NDArray[np.intp]:
    found = runs(spoilt)
    return found[found[:, 1] - found[:, 0] > LONG_S * rate_hz]


def repair(
    bridged: NDArray[np.float32], spoilt: NDArray[np.bool_], rate_hz: float, max_lost: float
) -> NDArray[np.float32] | None:
    """Cut out the long spoilt runs, join the rest without steps, and mirror it to the window's length.

    None if too little is left.
    """
    between = np.concatenate([[0], long_runs(spoilt, rate_hz).ravel(), [len(spoilt)]]).reshape(-1, 2)
    kept = [slice(start, end) for start, end in between if end - start >= _MIN_STRETCH_S * rate_hz]
    length, sound = sum(part.stop - part.start for part in kept), sum((~spoilt[part]).sum() for part in kept)
    if sound < max((1 - max_lost) * len(spoilt), (1 - _MAX_SPOILT_KEPT) * length):
        return None
    steps = np.concatenate([np.diff(bridged[part], prepend=bridged[part.start]) for part in kept])
    return np.pad(steps.cumsum(), (0, len(spoilt) - length), "reflect")
