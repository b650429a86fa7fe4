"""Whether a signal comes from a heart at all, and whether that heart is paced. Neither depends on training data."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import maximum_filter1d

from wardflow.ecg.data.limbs import LIMBS
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.scoring.checks.kernels import Values
from wardflow.ecg.scoring.checks.pieces import (
    ENVELOPE_DELAY,
    TINY,
    Pieces,
    cut,
    filtered,
    nth_peak,
    quantile,
    unit,
)

PACED_FROM = 11.5

_PREFERRED = np.array([0, 1, *range(6, 12), *range(2, 6)])  # the eight independent leads first
_RIPPLE_TAPS = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 11
_SLOPE_TAPS = np.array([-1, -2, -3, -2, 0, 2, 3, 2, 1]) / 9
_STEP_TAPS = np.array([-1, 0, 0, 1]) / 3
_PERIOD_SAMPLES = 14, 150  # 430 to 40 a minute
_MAX_WAVE_HZ = 10
_BASELINE_SAMPLES = 75
_WINDOW_SAMPLES, _HOP_SAMPLES = 250, 50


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
    # A sine, square, triangle or pulse is its own mirror image in time. A beat is not: T follows QRS.
    # Wide tachycardia comes close, so no more asymmetry is allowed than noise explains.
    mirrored = _symmetry(waves, spectrum) + _noise_share(power).clip(max=0.05) > 0.997
    jumpy = 2 * pieces.jumpy.sum(axis=1) > pieces.usable.sum(axis=1)
    if (some_jumps := ~jumpy & ~repeats & (_jumps(pieces).sum(axis=1) > 1)).any():
        jumpy |= some_jumps & is_one_wave(pieces)
    has_beats = ~jumpy & (alike | (_is_one_source(waves) & (quiet | repeats)))
    return has_beats, 2 * mirrored.sum(axis=1) > waves.any(axis=2).sum(axis=1)


def beatless(pieces: Pieces, wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """[pieces, samples]: repeated jumps, and in the wanted pieces, stretches of 2.5 s or more that are no ECG.

    `origins` is asked only about the few windows that have no complex or no quiet.
    """
    jumps, samples = _jumps(pieces), pieces.signal_mv.shape[2]
    jumps &= (jumps.sum(axis=1) > 1)[:, None]  # one pop spoils little
    found = jumps[:, np.arange(samples) * jumps.shape[1] // samples]
    if (last := pieces.envelope.shape[1] - _WINDOW_SAMPLES) < _HOP_SAMPLES:
        return found
    starts = np.linspace(0, last, last // _HOP_SAMPLES + 2).astype(int)
    windows = sliding_window_view(pieces.envelope, _WINDOW_SAMPLES, axis=1)[:, starts]
    doubtful = (windows.max(axis=2) < 0.5) | ((windows < 0.12).mean(axis=2) < 0.1)
    rows, places = np.nonzero(wanted[:, None] & doubtful)
    spans = [slice(start, start + _WINDOW_SAMPLES) for start in starts[places] + ENVELOPE_DELAY]
    for some in cut([pieces.signal_mv[row, :, span] for row, span in zip(rows, spans, strict=True)]):
        has_beats, is_generated = origins(some)
        # A gap has a caution of its own.
        is_whole = some.observed.max(axis=1) > 0.8 * _WINDOW_SAMPLES
        # So short a window may hold a single beat, or too little to tell wide tachycardia from a sine.
        is_one_beat = (some.over_leads(some.kurtosis, 0.5) > 8) & ~_jumps(some).any(axis=1)
        is_tachycardia = doubtful[rows[some.owners]].all(axis=1) & _is_one_source(_waves(some))
        for owner in some.owners[is_whole & (~has_beats | is_generated) & ~is_one_beat & ~is_tachycardia]:
            found[rows[owner], spans[owner]] = True
    return found


def is_one_wave(pieces: Pieces) -> NDArray[np.bool_]:
    """Whether the leads are copies of one, but for size and sign. Seen from several sides, no heart gives that."""
    shapes = unit(np.nan_to_num(pieces.beat_mv - pieces.beat_mv.mean(axis=2, keepdims=True)))
    components = np.linalg.eigvalsh(shapes @ shapes.transpose(0, 2, 1))
    return (pieces.usable.sum(axis=1) > LIMBS) & (components[:, -1] > 0.99 * components.sum(axis=1))


def noisy_leads(pieces: Pieces) -> NDArray[np.bool_]:
    """[pieces, 12]: the leads that show noise, hum or jumps in place of the beats that others show."""
    clear = pieces.over_leads(pieces.likeness, 0.75) > 0.7
    # Hum can keep time with the beats by chance, but it never rests between them.
    restless = (pieces.kurtosis < 1.8) | ((pieces.kurtosis < 3.6) & (pieces.likeness < 0.2))
    restless &= (pieces.over_leads(pieces.kurtosis, 0.75) > 5)[:, None]
    # A narrow, notched complex can look like a click, but it keeps time with the other leads.
    jumpy = pieces.jumpy & ((pieces.likeness < 0.5) | pieces.events[1].all(axis=2))
    return pieces.usable & (restless | jumpy | (clear[:, None] & (pieces.likeness < 0.1)))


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


def _jumps(pieces: Pieces) -> NDArray[np.bool_]:
    """[pieces, spans]: where most leads jump."""
    return 2 * pieces.events[1].sum(axis=1) > pieces.usable.sum(axis=1)[:, None]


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


def _is_one_source(waves: Values) -> NDArray[np.bool_]:
    """A heart is nearly one dipole, so three components hold most of its eight independent leads."""
    components = np.linalg.eigvalsh(waves @ waves.transpose(0, 2, 1))
    return components[:, -3:].sum(axis=1) >= 0.7 * components.sum(axis=1)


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
