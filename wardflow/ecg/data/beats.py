"""Heartbeats of an ECG in standard form: [leads, samples] in millivolts at 100 Hz, NaN where masked.

A representative beat keeps real time and real voltage. Stretching beats to one length would erase QRS width
and QT, and scaling them would erase hypertrophy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import butter, filtfilt
from sleepecg.heartbeats import detect_heartbeats

from wardflow.core.parallel import spread
from wardflow.ecg.data.beat_frame import BEAT_SAMPLES, R_INDEX, SHARE_BEFORE_R
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.signals import Signals

MIN_SAMPLES = 2 * RATE_HZ  # the detector sets its thresholds from the first two seconds
STRETCH_SAMPLES = 30 * RATE_HZ

_QRS_BAND = butter(2, (5, 30), btype="bandpass", fs=RATE_HZ)
_MIN_QRS_MV = 0.03
_QRS_REACH = 10  # samples either side of a peak by which beats are compared
_MAX_SHIFT = 4
_REFRACTORY = RATE_HZ // 5
_MIN_CORRELATION = 0.8
_EDGE_SAMPLES = 3
_ECGS_PER_JOB = 200

Signal = NDArray[np.float32]


@dataclass(frozen=True)
class Beat:
    """A recording's usual beat, and its rhythm.

    Attributes:
        waveform_mv: [leads, BEAT_SAMPLES] with the R peak at R_INDEX. It is 0 at and beyond the ends of the
            beat's own cycle, and NaN throughout for a lead that holds no whole beat.
        intervals_s: every R-R interval that no gap interrupts, in order; at least one.
    """

    waveform_mv: Signal
    intervals_s: NDArray[np.float64]

    @property
    def heart_rate_bpm(self) -> float:
        return float(60 / self.intervals_s.mean())

    @property
    def irregularity(self) -> float:
        """The standard deviation of the log intervals: about 0.03 in sinus rhythm and 0.2 in fibrillation."""
        return float(np.log(self.intervals_s).std())


def r_peaks(signal_mv: Signal) -> NDArray[np.intp]:
    """The sample at which each QRS complex is largest over all leads. A flat or too short strip has none."""
    if signal_mv.shape[1] < MIN_SAMPLES:
        return np.empty(0, dtype=np.intp)
    return _peaks(_qrs_band(signal_mv))


def representative_beat(signal_mv: Signal) -> Beat | None:
    """The median of the beats of the most common shape, or None when no two beats are alike.

    A recording longer than 30 s is represented by its best observed 30 s.
    """
    signal_mv = _best_stretch(signal_mv)
    if signal_mv.shape[1] < MIN_SAMPLES:
        return None
    band = _qrs_band(signal_mv)
    peaks = _peaks(band)
    gaps = np.cumsum(np.isnan(signal_mv).all(axis=0))
    intervals = np.diff(peaks)[np.diff(gaps[peaks]) == 0]
    if not len(intervals):
        return None
    usual = _usual_peaks(band, peaks)
    if len(usual) < 2:
        return None
    waveform = _median_cycle(signal_mv, usual, float(np.median(intervals)))
    return None if np.isnan(waveform).all() else Beat(waveform, intervals / RATE_HZ)


def representative_beats(signals: Signals, positions: Sequence[int]) -> dict[int, Beat]:
    """By position, of those of these ECGs that have one."""

    def some(first: int) -> list[Beat | None]:
        return [
            representative_beat(signals[position]) for position in positions[first : first + _ECGS_PER_JOB]
        ]

    beats = chain.from_iterable(spread(some, range(0, len(positions), _ECGS_PER_JOB)))
    return {position: beat for position, beat in zip(positions, beats, strict=True) if beat is not None}


def _best_stretch(signal_mv: Signal) -> Signal:
    starts = range(0, max(signal_mv.shape[1] - STRETCH_SAMPLES, 0) + 1, STRETCH_SAMPLES)
    stretches = (signal_mv[:, start : start + STRETCH_SAMPLES] for start in starts)
    return min(stretches, key=lambda stretch: int(np.isnan(stretch).sum()))


def _qrs_band(signal_mv: Signal) -> NDArray[np.float64]:
    # Summing the observed steps bridges each gap without a jump, which the filter would turn into a beat.
    steps = np.nan_to_num(np.diff(signal_mv, axis=1, prepend=signal_mv[:, :1]), posinf=0, neginf=0)
    return filtfilt(*_QRS_BAND, np.cumsum(steps, axis=1, dtype=np.float64), axis=1)


def _peaks(band: NDArray[np.float64]) -> NDArray[np.intp]:
    # Smoothing joins the R and S waves into one hump.
    magnitude = gaussian_filter1d(np.linalg.norm(band, axis=0), 1)
    if magnitude.max() < _MIN_QRS_MV:
        return np.empty(0, dtype=np.intp)
    try:
        # The C backend does not check the bounds of its list of intervals, which noise can overrun.
        found = detect_heartbeats(magnitude, RATE_HZ, backend="python")
    except (IndexError, ZeroDivisionError):
        return np.empty(0, dtype=np.intp)
    # In a pause the detector lowers its threshold until it finds something, often the foot of the next QRS.
    near = np.clip(found[:, None] + np.arange(-_REFRACTORY, _REFRACTORY + 1), 0, len(magnitude) - 1)
    peaks = np.unique(near[np.arange(len(near)), magnitude[near].argmax(axis=1)])
    heights = np.array([part.max() for part in np.array_split(magnitude, len(magnitude) // MIN_SAMPLES)])
    usual_mv = np.median(heights[heights >= _MIN_QRS_MV])
    tall = magnitude[peaks] >= max(_MIN_QRS_MV, 0.3 * float(usual_mv))
    # The filter rings at each end.
    peaks = peaks[tall & (peaks >= _MAX_SHIFT) & (peaks < len(magnitude) - _MAX_SHIFT)]
    return peaks[np.diff(peaks, prepend=-_REFRACTORY) >= _REFRACTORY]


def _usual_peaks(band: NDArray[np.float64], peaks: NDArray[np.intp]) -> NDArray[np.intp]:
    """The peaks whose QRS resembles the most central one, each shifted to match it."""
    reach = _QRS_REACH + _MAX_SHIFT
    shifts = np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1)
    positions = peaks[:, None, None] + shifts[:, None] + np.arange(-_QRS_REACH, _QRS_REACH + 1) + reach
    shapes = np.pad(band.T, ((reach, reach), (0, 0)))[positions].reshape(len(peaks), len(shifts), -1)
    shapes /= np.linalg.norm(shapes, axis=2, keepdims=True)
    correlation = shapes @ shapes[:, _MAX_SHIFT].T  # [beat, shift, template]
    to_template = correlation[:, :, correlation.max(axis=1).sum(axis=0).argmax()]
    return (peaks + shifts[to_template.argmax(axis=1)])[to_template.max(axis=1) >= _MIN_CORRELATION]


def _median_cycle(signal_mv: Signal, peaks: NDArray[np.intp], interval_samples: float) -> Signal:
    before = min(round(SHARE_BEFORE_R * interval_samples), R_INDEX)
    after = min(round((1 - SHARE_BEFORE_R) * interval_samples), BEAT_SAMPLES - R_INDEX)
    padded = np.pad(signal_mv, ((0, 0), (BEAT_SAMPLES, BEAT_SAMPLES)), constant_values=np.nan)
    cycles = padded[:, peaks[:, None] + np.arange(-before, after) + BEAT_SAMPLES]
    # The line through a cycle's two ends is its baseline: removing it lets beats be laid end to end.
    first, last = cycles[..., :_EDGE_SAMPLES].mean(axis=2), cycles[..., -_EDGE_SAMPLES:].mean(axis=2)
    cycles = cycles - np.linspace(first, last, before + after, axis=2)
    whole = np.isfinite(cycles.sum(axis=2))
    # Each lead's median of its whole cycles. The others sort last, as NaN.
    ranked, counts = np.sort(np.where(whole[..., None], cycles, np.nan), axis=1), whole.sum(axis=1)
    leads = np.arange(len(signal_mv))
    waveform = np.zeros((len(leads), BEAT_SAMPLES), dtype=np.float32)
    waveform[:, R_INDEX - before : R_INDEX + after] = (
        ranked[leads, (counts - 1) // 2] + ranked[leads, counts // 2]
    ) / 2
    waveform[counts == 0] = np.nan
    return waveform
