"""A change of rate that carries the mask along."""

from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Twice SciPy's default, whose wider transition band takes the top off narrow QRS complexes at 100 Hz.
_ZERO_CROSSINGS = 20


def resample(
    values: NDArray[np.float32], reasons: NDArray[np.uint8], from_hz: float, to_hz: float
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """[channels, samples] and their mask at another rate. Masked spans must already be filled smoothly.

    A new sample is masked if the nearest old one is, or any old one to which it is the nearest.
    """
    if from_hz == to_hz:
        return values, reasons
    from scipy.signal import resample_poly

    up, down, taps = _filter(from_hz, to_hz)
    resampled = resample_poly(values, up, down, axis=1, window=taps, padtype="edge")
    length = resampled.shape[1]
    nearest = np.minimum(np.rint(np.arange(length) * down / up).astype(np.intp), values.shape[1] - 1)
    carried = reasons[:, nearest]
    for channel in np.flatnonzero(reasons.any(axis=1)):
        masked = np.flatnonzero(reasons[channel])
        targets = np.minimum(np.rint(masked * up / down).astype(np.intp), length - 1)
        carried[channel, targets] = reasons[channel, masked]
    return resampled, carried


@lru_cache(maxsize=32)
def _filter(from_hz: float, to_hz: float) -> tuple[int, int, NDArray[np.float32]]:
    from scipy.signal import firwin

    ratio = Fraction(to_hz / from_hz).limit_denominator(2000)
    longer = max(ratio.numerator, ratio.denominator, 2)
    taps = firwin(2 * _ZERO_CROSSINGS * longer + 1, 1 / longer, window=("kaiser", 6.0))
    return ratio.numerator, ratio.denominator, taps.astype(np.float32)
