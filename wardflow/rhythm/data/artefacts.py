"""Made-up artefacts to train on. In archives they come with fibrillation, and would be learnt as a sign of it."""

import zlib

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft
from scipy.special import expit

from wardflow.rhythm.data.windows import RATE_HZ, SAMPLES, WINDOW_S, Waves, band_pass

Signals = NDArray[np.float64]

_NOISE_WINDOWS, _MOVEMENT_WINDOWS, _AGONAL_WINDOWS = 100, 400, 1000
_COMPRESSIONS_HZ = (0.9, 2.0)
_HARMONICS = 4
_TIMES_S = np.arange(SAMPLES) / RATE_HZ
_HZ = fft.rfftfreq(SAMPLES, 1 / RATE_HZ)


def disturb(windows: Waves) -> Waves:
    """Each window under movement of half to 2.5 times its own size. Its samples alone seed that movement."""
    movements = [_movement(_seeded_by(window)) for window in windows]
    return (windows + band_pass(windows).std(axis=1, keepdims=True) * movements).astype(np.float32)


def interrupt(windows: Waves) -> Waves:
    """Each window with a burst of 1 to 6 s such as scratching or a loose electrode makes, which mimics fibrillation."""
    return np.array([_with_burst(window, _seeded_by(window)) for window in windows], dtype=np.float32)


def non_shockable() -> Waves:
    """Windows of noise from white to brown, of movement, and of near asystole. Archives label few of these."""
    rng = np.random.default_rng(0)
    slopes, corners_hz = rng.uniform(0, 1, (_NOISE_WINDOWS, 1)), rng.uniform(30, 120, (_NOISE_WINDOWS, 1))
    noise = _coloured(rng, _HZ.clip(0.5) ** -slopes / np.hypot(1, (_HZ / corners_hz) ** 2))
    moving = [_movement(rng) + rng.normal(0, rng.uniform(0, 0.05), SAMPLES) for _ in range(_MOVEMENT_WINDOWS)]
    windows = np.vstack([noise, moving, [_agonal(rng) for _ in range(_AGONAL_WINDOWS)]])
    return (windows - windows.mean(axis=1, keepdims=True)).astype(np.float32)


def _seeded_by(window: Waves) -> Generator:
    return np.random.default_rng(zlib.crc32(window.tobytes()))


def _with_burst(window: Waves, rng: Generator) -> Signals:
    """A band of noise around 1.5 to 10 Hz. One burst in four also saturates the amplifier."""
    centre_hz, width, size = np.exp(rng.uniform(np.log([1.5, 0.15, 0.15]), np.log([10, 1.2, 2])))
    noise = _coloured(rng, np.exp(-0.5 * (np.log(_HZ.clip(0.05) / centre_hz) / width) ** 2))
    half_s = rng.uniform(0.5, 3)
    within_s = half_s - np.abs(_TIMES_S - rng.uniform(half_s - 1, WINDOW_S + 1 - half_s))
    wave = window + size * np.ptp(window) * noise * expit(within_s / 0.1) * np.exp(0.4 * _wander(rng, 0.7))
    if rng.random() < 0.25:
        wave = wave.clip(*np.quantile(wave, rng.uniform([0, 0.92], [0.08, 1])))
    return wave - wave.mean()


def _agonal(rng: Generator) -> Signals:
    """Up to six wide complexes on a drifting line."""
    beats_s, width_s = rng.uniform(0, WINDOW_S, rng.integers(7)), rng.uniform(0.04, 0.15)
    complexes = np.exp(-0.5 * ((_TIMES_S[:, None] - beats_s) / width_s) ** 2).sum(axis=1)
    line = _wander(rng, rng.uniform(0.1, 0.6)) + rng.normal(0, rng.uniform(0, 0.15), SAMPLES)
    return rng.uniform(0, 10) * complexes + line


def _movement(rng: Generator) -> Signals:
    """Baseline wander or chest compressions, with no mean."""
    wave = 1.5 * _wander(rng, rng.uniform(0.2, 1.2)) if rng.random() < 0.5 else _compressions(rng)
    return rng.uniform(0.5, 2.5) * wave


def _compressions(rng: Generator) -> Signals:
    """Harmonics of a rate and a depth that both drift."""
    orders = np.arange(1, _HARMONICS + 1)
    phase = 2 * np.pi * rng.uniform(*_COMPRESSIONS_HZ) * _TIMES_S + 0.7 * _wander(rng, 0.2)
    sizes = np.append(1, rng.random(_HARMONICS - 1)) / orders**1.5
    wave = np.cos(np.outer(phase, orders) + rng.uniform(0, 2 * np.pi, _HARMONICS)) @ sizes
    wave *= 1 + 0.25 * _wander(rng, 0.3)
    return (wave - wave.mean()) / wave.std()


def _wander(rng: Generator, corner_hz: float) -> Signals:
    return _coloured(rng, 1 / (1 + (_HZ / corner_hz) ** 2))


def _coloured(rng: Generator, gains: Signals) -> Signals:
    """Noise with a mean of 0, a deviation of 1, and these gains by frequency."""
    waves = fft.irfft(fft.rfft(rng.normal(size=(*gains.shape[:-1], SAMPLES))) * gains * (_HZ > 0))
    return waves / waves.std(axis=-1, keepdims=True)
