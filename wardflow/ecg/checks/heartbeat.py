"""Whether a signal comes from a heart at all, and whether that heart is paced. Neither depends on training data."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import maximum_filter1d

from wardflow.ecg.checks.kernels import Values
from wardflow.ecg.checks.pieces import TINY, Pieces, filtered, nth_peak, quantile, unit
from wardflow.ecg.leads import RATE_HZ

PACED_FROM = 11.5

_PREFERRED = np.array([0, 1, *range(6, 12), *range(2, 6)])  # the eight independent leads first
_RIPPLE_TAPS = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 11
_SLOPE_TAPS = np.array([-1, -2, -3, -2, 0, 2, 3, 2, 1]) / 9
_STEP_TAPS = np.array([-1, 0, 0, 1]) / 3
_PERIOD_SAMPLES = 14, 150  # 430 to 40 a minute
_MAX_WAVE_HZ = 10
_BASELINE_SAMPLES = 75


def origins(pieces: Pieces) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each piece, whether it has heartbeats, and whether it is a signal generator's wave."""
    waves = _waves(pieces)
    spectrum = fft.rfft(waves, 2 * fft.next_fast_len((waves.shape[2] + _PERIOD_SAMPLES[1]) // 2 + 1, True))
    power = spectrum.real**2 + spectrum.imag**2
    likeness, kurtosis = pieces.over_leads(pieces.likeness, 0.75), pieces.over_leads(pieces.kurtosis, 0.5)
    alike = ((likeness > 0.75) & (kurtosis > 2.5)) | ((likeness > 0.4) & (kurtosis > 3.8))
    # Beats of several shapes still have quiet between them. Ventricular tachycardia has none, but repeats.
    quiet = (quantile(pieces.envelope, 0.25)[:, 0] < 0.12) & (pieces.peaks.sum(axis=1) > 1)
    repeats = _repetition(power.sum(axis=1), waves.shape[2]) > 0.45
    # A heart is nearly one dipole, so three components hold most of its eight independent leads.
    components = np.linalg.eigvalsh(waves @ waves.transpose(0, 2, 1))
    one_source = components[:, -3:].sum(axis=1) >= 0.7 * components.sum(axis=1)
    # A sine, square, triangle or pulse is its own mirror image in time. A beat is not: T follows QRS.
    # Wide tachycardia comes close, so no more asymmetry is allowed than noise explains.
    mirrored = _symmetry(waves, spectrum) + _noise_share(power).clip(max=0.05) > 0.997
    return alike | (one_source & (quiet | repeats)), 2 * mirrored.sum(axis=1) > waves.any(axis=2).sum(axis=1)


def noisy_leads(pieces: Pieces) -> NDArray[np.bool_]:
    """[pieces, 12]: the leads that show nothing of the beats that others show clearly."""
    clear = pieces.over_leads(pieces.likeness, 0.75) > 0.7
    return clear[:, None] & pieces.usable & (pieces.likeness < 0.1)


def pacing(pieces: Pieces) -> Values:
    """High where spikes recur that are too sharp for the wave they begin, the more so if beats are wide.

    At 100 Hz a stimulus is left as a ripple near 50 Hz, which the eighth difference picks out.
    """
    ripples = filtered(pieces.steps_mv, _RIPPLE_TAPS) ** 2
    # One lead's noise must not pass for spikes, nor drown them.
    noise = quantile(ripples[..., ::8], 0.5)[..., 0]
    weights = (4 * pieces.over_leads(noise, 0.5)[:, None] / (noise + TINY)).clip(max=1)
    ripple = np.sqrt(np.einsum("pls,pl->ps", ripples, weights))
    slope = _size(filtered(pieces.steps_mv, _SLOPE_TAPS))
    wave = maximum_filter1d(slope, 3, origin=1) + 0.02 * quantile(slope, 0.98)
    spikes = (ripple - 3 * quantile(ripple, 0.5)).clip(0) / (wave + TINY)
    height, steepness = (
        quantile(_size(filtered(pieces.steps_mv, taps)), 0.97)[:, 0] for taps in (_band_taps(41), _STEP_TAPS)
    )
    return nth_peak(spikes, max(spikes.shape[1] // 240, 2)) * height / (steepness + TINY)


def _band_taps(baseline_samples: int) -> NDArray[np.float64]:
    """A mean of 3 samples less a longer one. They leave no transient, so a symmetric wave stays so."""
    return np.pad(np.full(3, 1 / 3), baseline_samples // 2 - 1) - 1 / baseline_samples


def _waves(pieces: Pieces) -> Values:
    """[pieces, 8, samples] of about 0.6 to 15 Hz and unit energy, from the best usable leads. Others are 0."""
    rows = np.arange(len(pieces.owners))[:, None]
    leads = _PREFERRED[np.argsort(~pieces.usable[:, _PREFERRED], kind="stable")[:, :8]]
    waves = filtered(pieces.steps_mv[rows, leads], _band_taps(_BASELINE_SAMPLES))
    waves[~pieces.usable[rows, leads]] = 0
    return unit(waves)


def _repetition(power: Values, samples: int) -> Values:
    """The autocorrelation's highest peak at a heart's period, or 0 if the waves are too fast for a heart's."""
    lags = np.arange(min(_PERIOD_SAMPLES[1], samples // 2))
    covariance = fft.irfft(power)[:, lags] / (samples - lags)
    peaks = np.where(np.minimum.accumulate(covariance, axis=1) < 0, covariance, 0)[:, _PERIOD_SAMPLES[0] :]
    is_slow = power.argmax(axis=1) / (power.shape[1] - 1) * RATE_HZ / 2 < _MAX_WAVE_HZ
    return is_slow * peaks.max(axis=1) / (covariance[:, 0] + TINY)


def _symmetry(waves: Values, spectrum: NDArray[np.complex64]) -> Values:
    """[pieces, leads]: the highest correlation, of either sign, of a lead with itself played backwards."""
    samples = waves.shape[2]
    reach = min(samples // 4, RATE_HZ)
    products = np.abs(fft.irfft(spectrum**2)[..., samples - 1 - reach : samples + reach])
    # A mirror off the middle leaves one end without a counterpart.
    late, early = (np.cumsum(end[..., :reach] ** 2, axis=2) for end in (waves[..., ::-1], waves))
    unmatched = np.concatenate([late[..., ::-1], np.zeros_like(late[..., :1]), early], axis=2)
    return (products / (1 - unmatched).clip(0.1)).max(axis=2)


def _noise_share(power: Values) -> Values:
    """[pieces, leads]: the share of white noise, from the floor between a periodic wave's spectral lines."""
    passed = power[..., power.shape[2] // 30 : 3 * power.shape[2] // 10]  # 1.7 to 15 Hz
    floor = quantile(passed, 0.5)[..., 0] / np.log(2)
    return floor / 3 / (power.mean(axis=2) + TINY)  # a mean of 3 samples keeps a third of it


def _size(values: Values) -> Values:
    """[pieces, samples]: the root sum of squares over leads."""
    return np.sqrt(np.einsum("pls,pls->ps", values, values))
