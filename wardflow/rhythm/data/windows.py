"""A strip cut into 8 s windows. Each is gated, resampled and filtered alone, so none sees another's samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data.repair import LONG_S, long_runs, repair, runs
from wardflow.waveforms.resample import resample

WINDOW_S = 8
RATE_HZ = 250
SAMPLES = WINDOW_S * RATE_HZ

INVALID = "the window has invalid samples"
CLIPPED = "the window is clipped"
FLAT = "the window is flat"

Waves = NDArray[np.float32]

_BLOCK_SAMPLES = 2**18
_RAIL_MARGIN = 0.01


@dataclass(frozen=True)
class Strip:
    """One channel at its own rate, with NaN where a sample is invalid."""

    millivolts: Waves
    rate_hz: float

    @property
    def windows(self) -> int:
        """Whole windows; what is left at the end makes none."""
        return int(len(self.millivolts) / (WINDOW_S * self.rate_hz) + 1e-9)


@dataclass(frozen=True)
class Block:
    """Consecutive windows."""

    start_s: NDArray[np.int64]
    millivolts: Waves
    """[windows, SAMPLES] without their means. A line is drawn across invalid samples."""
    gated: NDArray[np.object_]
    """The gate that each window fails as it was recorded, or None."""
    repaired: NDArray[np.bool_]
    """Whether `millivolts` were rebuilt from a spoilt window. It is then scored, even if it was gated."""


def blocks(strip: Strip, gates: WindowGates) -> Iterator[Block]:
    length = int(WINDOW_S * strip.rate_hz)
    step = max(_BLOCK_SAMPLES // max(length, SAMPLES), 1)
    for first in range(0, strip.windows, step):
        start_s = WINDOW_S * np.arange(first, min(first + step, strip.windows))
        raw = strip.millivolts[(start_s * strip.rate_hz).astype(np.intp)[:, None] + np.arange(length)]
        invalid = ~(np.abs(raw) <= gates.max_sample_mv)
        _bridge(raw, invalid)
        saturated = _saturated(raw, invalid)
        on_rail = (
            saturated | (raw == raw.max(axis=1, keepdims=True)) | (raw == raw.min(axis=1, keepdims=True))
        )
        waves = _at_standard_rate(raw, strip.rate_hz)
        gated = np.full(len(waves), None, dtype=object)
        gated[on_rail.mean(axis=1) > gates.max_clipped] = CLIPPED
        gated[_is_flat(waves, gates)] = FLAT
        gated[(invalid & ~saturated).mean(axis=1) > gates.max_invalid] = INVALID
        held = _held(raw, gates.max_held_s * strip.rate_hz) if gates.max_held_s else np.zeros_like(invalid)
        gated[~gated.astype(bool) & (held & ~on_rail).any(axis=1)] = INVALID
        repaired, spoilt = np.zeros(len(waves), dtype=bool), invalid | on_rail | held
        is_gated = np.isin(gated, (CLIPPED, INVALID))
        for row in np.flatnonzero(is_gated | (spoilt.sum(axis=1) > LONG_S * strip.rate_hz)):
            if not is_gated[row] and (gated[row] == FLAT or not len(long_runs(spoilt[row], strip.rate_hz))):
                continue
            if (rebuilt := repair(raw[row], spoilt[row], strip.rate_hz, gates.max_lost)) is not None:
                wave = _at_standard_rate(rebuilt[None], strip.rate_hz)
                if not _is_flat(wave, gates)[0]:
                    waves[row], repaired[row] = wave[0], True
        yield Block(start_s, waves, gated, repaired)


def band_pass(waves: Waves, low_hz: float = 1, high_hz: float = 30) -> Waves:
    """Forwards and backwards, which is causal for a decision at the window's end."""
    # Ingest needs only Strip from this module, and should not wait a second for these.
    from scipy.signal import sosfiltfilt

    return sosfiltfilt(_sections(low_hz, high_hz), waves, padtype="even", padlen=RATE_HZ).astype(np.float32)


@cache
def _sections(low_hz: float, high_hz: float) -> NDArray[np.float64]:
    from scipy.signal import butter

    return butter(2, [low_hz, high_hz], "bandpass", fs=RATE_HZ, output="sos")


def _is_flat(waves: Waves, gates: WindowGates) -> NDArray[np.bool_]:
    quarters = band_pass(waves).reshape(len(waves), 4, -1)
    return np.median(np.ptp(quarters, axis=2), axis=1) < gates.min_amplitude_mv


def _bridge(raw: Waves, invalid: NDArray[np.bool_]) -> None:
    for row in np.flatnonzero(invalid.any(axis=1)):
        known, gaps = np.flatnonzero(~invalid[row]), np.flatnonzero(invalid[row])
        raw[row, gaps] = np.interp(gaps, known, raw[row, known]) if len(known) else 0


def _held(raw: Waves, longest: float) -> NDArray[np.bool_]:
    """Runs of one value that are longer than so many samples. Some recorders fill a dropout so, or with zeros."""
    is_repeat, held = np.diff(raw) == 0, np.zeros(raw.shape, dtype=bool)
    for row in np.flatnonzero(is_repeat.sum(axis=1) > longest):
        found = runs(is_repeat[row])
        for start, end in found[found[:, 1] - found[:, 0] > longest]:
            held[row, start : end + 1] = True
    return held


def _saturated(bridged: Waves, invalid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Gaps that start or end at the window's extreme. Some recorders store an overflow as the invalid value."""
    saturated = np.zeros_like(invalid)
    for row in np.flatnonzero(invalid.any(axis=1)):
        wave = bridged[row]
        margin = _RAIL_MARGIN * np.ptp(wave)
        extreme = ~invalid[row] & ((wave < wave.min() + margin) | (wave > wave.max() - margin))
        for start, end in runs(invalid[row]):
            saturated[row, start:end] = extreme[max(start - 1, 0) : end + 1].any()
    return saturated


def _at_standard_rate(raw: Waves, rate_hz: float) -> Waves:
    centred = raw - raw.mean(axis=1, keepdims=True)
    waves = resample(centred, np.zeros(raw.shape, dtype=np.uint8), rate_hz, RATE_HZ)[0][:, :SAMPLES]
    return np.pad(waves, ((0, 0), (0, SAMPLES - waves.shape[1])), "edge")
