"""Published measures of fibrillation. Each takes [windows, samples] at 250 Hz and ignores gain and polarity."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.signal.windows import hamming, tukey

from wardflow.rhythm.data.windows import RATE_HZ, Waves

Values = NDArray[np.floating]

TINY = 1e-9
_GRID = 40


def half_period(waves: Waves) -> NDArray[np.intp]:
    """In samples: that of a sinusoid with the same ratio of size to slope."""
    ratio = np.abs(waves).sum(axis=1) / (np.abs(np.diff(waves)).sum(axis=1) + TINY)
    return np.floor(np.pi * ratio + 0.5).clip(1, waves.shape[1] // 2).astype(np.intp)


def leakage(waves: Waves) -> Values:
    """Kuo and Dillman: what remains on adding the wave half a period later. 0 for a sinusoid, near 1 for spikes."""
    pairs = ((wave[lag:], wave[:-lag]) for wave, lag in zip(waves, half_period(waves), strict=True))
    return np.array([np.abs(a + b).sum() / ((np.abs(a) + np.abs(b)).sum() + TINY) for a, b in pairs])


def crossing_counts(waves: Waves) -> Values:
    """Arafat: in tapered 3 s pieces, 1 s apart, the percentage of samples over a fifth of the peak.

    Their mean over the pieces is TCSC.
    """
    taper = tukey(3 * RATE_HZ, 1 / 6).astype(np.float32)
    pieces = np.abs(sliding_window_view(waves, len(taper), axis=1)[:, ::RATE_HZ] * taper)
    return 100 * (pieces > 0.2 * pieces.max(axis=2, keepdims=True)).mean(axis=2)


def sample_entropy(waves: Waves) -> Values:
    """Templates of 2 and 3 samples, within 0.2 sd. With no match of 3 it is capped at the log of the pairs."""
    series = np.ascontiguousarray(waves.T)
    starts, tolerance = len(series) - 2, 0.2 * waves.std(axis=1)
    twos, threes = np.zeros((2, len(waves)))
    # Adding bytes is several times as fast as summing, and a byte holds the matches of 255 lags.
    for first in range(1, starts, 255):
        matches = np.zeros((2, starts, len(waves)), dtype=np.uint8)
        for lag in range(first, min(first + 255, starts)):
            apart = series[lag:] - series[:-lag]
            close = (np.abs(apart, out=apart) <= tolerance).view(np.uint8)
            two = close[:-2] & close[1:-1]
            matches[0, : len(two)] += two
            matches[1, : len(two)] += two & close[2:]
        twos += matches[0].sum(axis=0)
        threes += matches[1].sum(axis=0)
    return np.log(np.where(threes > 0, twos / threes.clip(1), starts * (starts - 1) / 2))


def spectral(waves: Waves) -> tuple[Values, Values, Values]:
    """Barro: the peak frequency in Hz, the first moment over it (FSMN), and the share near the peak (A2)."""
    amplitudes = np.abs(fft.rfft(waves * hamming(waves.shape[1]).astype(np.float32)))
    hz = fft.rfftfreq(waves.shape[1], 1 / RATE_HZ)
    candidates = amplitudes * ((hz >= 0.5) & (hz <= 9))
    peak = hz[candidates.argmax(axis=1)].clip(0.5)[:, None]
    large = amplitudes >= 0.05 * candidates.max(axis=1, keepdims=True)
    kept = amplitudes * (large & (hz >= 0.5) & (hz <= np.minimum(20 * peak, 100)))
    shares = kept / (kept.sum(axis=1, keepdims=True) + TINY)
    near = (hz >= 0.7 * peak) & (hz <= 1.4 * peak)
    return peak[:, 0], (shares * hz / peak).sum(axis=1), (shares * near).sum(axis=1)


def phase_space_fill(waves: Waves) -> Values:
    """Amann: the share of a 40 by 40 grid that the wave visits against itself 0.5 s later."""
    return grid_fill(waves[:, : -RATE_HZ // 2], waves[:, RATE_HZ // 2 :])


def grid_fill(across: Waves, up: Waves) -> Values:
    def cells(waves: Waves) -> NDArray[np.intp]:
        # Facing one way, a sample on a grid line falls in the same cell whatever the polarity.
        turned = waves * np.where(waves.max(axis=1) >= -waves.min(axis=1), 1, -1).astype(np.float32)[:, None]
        above = turned - turned.min(axis=1, keepdims=True)
        return (_GRID * above / (above.max(axis=1, keepdims=True) + TINY)).astype(np.intp).clip(0, _GRID - 1)

    visited = np.zeros((len(across), _GRID**2), dtype=bool)
    np.put_along_axis(visited, cells(across) * _GRID + cells(up), True, axis=1)
    return visited.mean(axis=1)


def autocorrelation(waves: Waves, lags: int) -> Waves:
    """[windows, lags], 1 at lag 0."""
    length = fft.next_fast_len(waves.shape[1] + lags, real=True)
    products = fft.irfft(np.abs(fft.rfft(waves, length)) ** 2, length)[:, :lags]
    return products / (products[:, :1] + TINY)
