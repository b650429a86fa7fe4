"""ECGs cut into pieces of about 10 s, with the usual beat of each. Everything works on many pieces at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.scoring.checks.kernels import Values, correlate, steepest_events, sum_beats

TINY = 1e-9

_PIECE_SAMPLES, _MIN_SAMPLES = 10 * RATE_HZ, 2 * RATE_HZ
_AT_ONCE = 32  # so few that their arrays stay in the processor's cache
# A Gaussian less a wider one, which passes about 6 to 22 Hz.
_BELLS = np.exp(-0.5 * (np.arange(-8, 9) / [[0.8], [3.0]]) ** 2)
_QRS_TAPS = _BELLS[0] / _BELLS[0].sum() - _BELLS[1] / _BELLS[1].sum()
ENVELOPE_DELAY = len(_QRS_TAPS) // 2
_SPAN_SAMPLES = 124  # holds a beat at most rates, and fits twice into 2.5 s
_REFRACTORY = RATE_HZ // 5
_BEFORE_QRS, _AFTER_QRS, _QRS_REACH = 25, 45, 8


@dataclass(frozen=True)
class Pieces:
    """Pieces of one length. `beats.representative_beat` is finer, and costs several times the network."""

    owners: NDArray[np.intp]
    """The position of each piece's ECG."""
    signal_mv: Values
    """[pieces, 12, samples], NaN where masked."""

    @cached_property
    def steps_mv(self) -> Values:
        """From each sample to the next, 0 where masked. Their sum bridges a gap without a jump."""
        steps = np.diff(self.signal_mv)
        steps[np.isnan(steps)] = 0
        return steps

    @cached_property
    def observed(self) -> NDArray[np.int16]:
        """[pieces, 12]: the samples that are not masked."""
        return (self.signal_mv == self.signal_mv).sum(axis=2, dtype=np.int16)

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        """[pieces, 12]: the leads with a second of signal."""
        return self.observed >= RATE_HZ

    @cached_property
    def qrs_mv(self) -> Values:
        return filtered(self.steps_mv, _QRS_TAPS)

    @cached_property
    def _qrs_shares(self) -> Values:
        """Each sample's share of its lead's energy."""
        return unit(self.qrs_mv) ** 2

    @cached_property
    def envelope(self) -> Values:
        """[pieces, samples]: QRS activity, where each lead counts the same and a usual beat reaches 1 or more."""
        pooled = np.einsum("pls,pl->ps", self._qrs_shares, self.usable.astype(np.float32))
        size = np.sqrt(uniform_filter1d(pooled, 7).clip(0))
        # Even a complete block has a beat every 3.3 s, and one or two artefacts must not set the scale.
        return size / (nth_peak(size, max(size.shape[1] // 330, 1))[:, None] + TINY)

    @cached_property
    def peaks(self) -> NDArray[np.bool_]:
        """[pieces, samples]: the middle of each QRS complex."""
        return self.envelope >= maximum_filter1d(self.envelope, 2 * _REFRACTORY + 1).clip(0.5)

    @cached_property
    def beat_mv(self) -> Values:
        """[pieces, 12, samples]: the mean beat, from 0.25 s before its QRS complex. NaN for an unusable lead."""
        steps, count = sum_beats(
            self.steps_mv,
            self.peaks,
            _BEFORE_QRS - ENVELOPE_DELAY + 1,
            _AFTER_QRS + ENVELOPE_DELAY - 1,
            False,
        )
        # Halfway along each step, which leaves out 50 Hz.
        beats = (steps.cumsum(axis=2) - steps / 2) / count.clip(1)[..., None]
        return np.where(self.usable[..., None], beats, np.nan)

    @cached_property
    def likeness(self) -> Values:
        """[pieces, 12]: the mean correlation between a lead's QRS complexes."""
        shapes, count = sum_beats(self.qrs_mv, self.peaks, _QRS_REACH, _QRS_REACH, True)
        return (squares(shapes) - count) / (count * (count - 1)).clip(1)

    @cached_property
    def kurtosis(self) -> Values:
        """[pieces, 12], in the QRS band: 3 for Gaussian noise, and about 15 for an ECG."""
        return squares(self._qrs_shares) * self.observed

    @cached_property
    def events(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """[pieces, 12, spans]: the spans in which something stands out, and those in which that is a jump."""
        return steepest_events(self.steps_mv, _SPAN_SAMPLES)

    @cached_property
    def jumpy(self) -> NDArray[np.bool_]:
        """[pieces, 12]: the leads that show jumps in place of beats, as pops, steps, clicks and pulses are."""
        events, jumps = (found.sum(axis=2) for found in self.events)
        return self.usable & (jumps >= min(self.events[1].shape[2], 3)) & (2 * jumps >= events)

    def over_leads(self, values: Values, share: float) -> Values:
        """Of each piece's usable leads, from [pieces, 12]."""
        places = np.rint(share * (self.usable.sum(axis=1) - 1)).astype(int)
        return np.sort(np.where(self.usable, values, np.nan))[np.arange(len(values)), places]


def cut(signals_mv: Sequence[Values]) -> Iterator[Pieces]:
    """All of every ECG, but for pieces that have no usable lead."""
    by_length = defaultdict(list)
    for owner, signal in enumerate(signals_mv):
        if (short := _MIN_SAMPLES - signal.shape[1]) > 0:
            signal = np.pad(signal, ((0, 0), (0, short)), constant_values=np.nan)
        for piece in np.array_split(signal, max(round(signal.shape[1] / _PIECE_SAMPLES), 1), axis=1):
            by_length[piece.shape[1]].append((owner, piece))
    for alike in by_length.values():
        for first in range(0, len(alike), _AT_ONCE):
            pieces = Pieces(*map(np.array, zip(*alike[first : first + _AT_ONCE], strict=True)))
            if (kept := pieces.usable.any(axis=1)).any():
                yield pieces if kept.all() else Pieces(pieces.owners[kept], pieces.signal_mv[kept])


def segments(beat_mv: Values) -> list[Values]:
    """The P wave, the QRS complex and the T wave of beats, each without its own baseline."""
    p, qrs, t = np.split(beat_mv, [_BEFORE_QRS - _QRS_REACH + 1, _BEFORE_QRS + _QRS_REACH + 1], axis=2)
    # The P wave is small, and at a high rate rides on the T wave before it.
    slope = np.linspace(p[..., :2].mean(axis=2), p[..., -2:].mean(axis=2), p.shape[2], axis=2)
    return [p - slope, *(wave - wave.mean(axis=2, keepdims=True) for wave in (qrs, t))]


def filtered(steps_mv: Values, taps: NDArray[np.float64]) -> Values:
    """The signal that has these steps, under taps that add up to 0, wherever all of those fit."""
    return correlate(steps_mv, -np.cumsum(taps[:-1]).astype(np.float32))


def quantile(values: Values, share: float) -> Values:
    """Along the last axis, which is kept. Sorting is quicker than NumPy's own."""
    return np.sort(values)[..., [round(share * (values.shape[-1] - 1))]]


def nth_peak(values: Values, n: int) -> Values:
    """The nth highest peak in each row."""
    peaks = values * (values == maximum_filter1d(values, 2 * _REFRACTORY + 1))
    return np.partition(peaks, -n)[:, -n]


def squares(values: Values) -> Values:
    """Their sum along the last axis."""
    return np.einsum("...s,...s->...", values, values)


def unit(values: Values) -> Values:
    return values * np.reciprocal(np.sqrt(squares(values)) + TINY)[..., None]
