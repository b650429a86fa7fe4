"""Masks for gaps, implausible values, flat spans and clipping, found at a recording's own rate."""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from wardflow.ecg.leads import Reason
from wardflow.waveforms.recording import INVALID_INT16

FLAT_RANGE_MV = 0.02  # a lead that never leaves a band this narrow holds only the converter's noise

# A smooth peak also repeats its top value once it is quantised. A rail differs in that the signal meets it
# steeply, or stays on it for longer than any wave lasts.
_RAIL_MIN_MV = 0.1
_RAIL_TOTAL_S = 0.05
_RAIL_LONG_S = 0.5
_SHOULDER_S = 0.02
_SHOULDER_MV = 0.05
_SHOULDER_STEPS = 8

_NOT_MEASURED, _IMPLAUSIBLE = int(Reason.NOT_MEASURED), int(Reason.IMPLAUSIBLE)
_FLAT, _CLIPPED = int(Reason.FLAT), int(Reason.CLIPPED)

Lead = NDArray[np.float32]
Reasons = NDArray[np.uint8]


@numba.njit(cache=True)
def to_millivolts(values: NDArray[Any], baselines: Any, per_mv: Any, is_integer: bool) -> NDArray[np.float32]:
    """Stored [samples, channels] as [channels, samples] in millivolts, NaN in gaps."""
    millivolts = np.empty(values.shape[::-1], dtype=np.float32)
    gap = INVALID_INT16 if is_integer else np.nan
    for channel in range(values.shape[1]):
        baseline, scale, lead = baselines[channel], 1 / per_mv[channel], millivolts[channel]
        for sample in range(len(lead)):
            lead[sample] = values[sample, channel]
        # Apart from the strided copy above, so that the arithmetic runs on several samples at once.
        for sample in range(len(lead)):
            lead[sample] = np.nan if lead[sample] == gap else (lead[sample] - baseline) * scale
    return millivolts


@numba.njit(cache=True)
def find_masks(
    millivolts: NDArray[np.float32], rate_hz: float, max_sample_mv: float, flat_s: float
) -> tuple[Reasons, NDArray[np.float64]]:
    """Each sample's Reason, and each lead's standard deviation (NaN for a lead that never changes)."""
    reasons = np.zeros(millivolts.shape, dtype=np.uint8)
    deviations = np.full(len(millivolts), np.nan)
    for channel in range(len(millivolts)):
        lead, why = millivolts[channel], reasons[channel]
        low, high, deviation, longest, gaps = _survey(lead)
        if high > low:
            deviations[channel] = deviation
        if high - low < FLAT_RANGE_MV:
            why[:] = _FLAT
        else:
            for rail in (low, high):
                if longest > 1 and _is_rail(lead, rail, rate_hz):
                    _mask_runs(lead, why, rail, 1.0, _CLIPPED)
            if longest >= flat_s * rate_hz:
                _mask_runs(lead, why, np.float32(np.nan), flat_s * rate_hz, _FLAT)
        if gaps or max(high, -low) > max_sample_mv:
            for sample in range(len(lead)):
                if not abs(lead[sample]) <= max_sample_mv:
                    why[sample] = _NOT_MEASURED if np.isnan(lead[sample]) else _IMPLAUSIBLE
    return reasons, deviations


@numba.njit(cache=True)
def fill_masked(millivolts: NDArray[np.float32], reasons: Reasons, bridge_samples: float) -> int:
    """Draw a line across each masked span, in place, so that no filter spreads it.

    A gap shorter than `bridge_samples` also loses its mask. Returns how many did.
    """
    bridged, length = 0, millivolts.shape[1]
    for channel in range(len(millivolts)):
        lead, why = millivolts[channel], reasons[channel]
        start = 0
        while start < length:
            stop, only_gap = start, True
            while stop < length and why[stop]:
                only_gap &= why[stop] == _NOT_MEASURED
                stop += 1
            if stop - start == length:
                lead[:] = 0
            elif stop > start:
                left = lead[start - 1] if start else lead[stop]
                right = lead[stop] if stop < length else left
                for sample in range(start, stop):
                    lead[sample] = left + (right - left) * (sample - start + 1) / (stop - start + 1)
                if only_gap and stop - start < bridge_samples:
                    why[start:stop] = 0
                    bridged += 1
            start = stop + 1
    return bridged


@numba.njit(cache=True)
def _survey(lead: Lead) -> tuple[Any, Any, float, int, int]:
    """The lowest and highest value, the standard deviation, the longest constant run and the gap samples."""
    low, high, previous = np.float32(np.inf), np.float32(-np.inf), np.float32(np.nan)
    total = squares = 0.0
    run = longest = gaps = 0
    for sample in range(len(lead)):
        value = lead[sample]
        run = run + 1 if value == previous else 1
        longest, previous = max(longest, run), value
        low, high = (value if value < low else low), (value if value > high else high)
        if np.isnan(value):
            gaps += 1
        else:
            total += value
            squares += np.float64(value) * np.float64(value)
    count = max(len(lead) - gaps, 1)
    return low, high, np.sqrt(max(squares / count - (total / count) ** 2, 0.0)), longest, gaps


@numba.njit(cache=True)
def _is_rail(lead: Lead, rail: Any, rate_hz: float) -> bool:
    needed, hits = max(_RAIL_TOTAL_S * rate_hz, 5), 0
    for sample in range(len(lead)):
        hits += lead[sample] == rail
    if hits < needed or abs(rail) < _RAIL_MIN_MV:
        return False
    step = np.inf
    for sample in range(1, len(lead)):
        change = abs(lead[sample] - lead[sample - 1])
        step = change if 0 < change < step else step
    drop, reach = max(_SHOULDER_MV, _SHOULDER_STEPS * step), max(round(_SHOULDER_S * rate_hz), 1)
    start = steep = 0
    while start < len(lead):
        stop = _run_end(lead, start)
        if lead[start] == rail and stop - start > 1:
            before, after = lead[max(start - reach, 0)], lead[min(stop - 1 + reach, len(lead) - 1)]
            if stop - start >= _RAIL_LONG_S * rate_hz or min(abs(before - rail), abs(after - rail)) >= drop:
                steep += stop - start
        start = stop
    return steep >= needed


@numba.njit(cache=True)
def _mask_runs(lead: Lead, why: Reasons, level: Any, min_samples: float, reason: int) -> None:
    """Mask the constant runs of at least `min_samples` that lie at `level`, or anywhere if it is NaN."""
    start = 0
    while start < len(lead):
        stop = _run_end(lead, start)
        if stop - start >= min_samples and (np.isnan(level) or lead[start] == level):
            why[start:stop] = reason
        start = stop


@numba.njit(cache=True)
def _run_end(lead: Lead, start: int) -> int:
    stop = start + 1
    while stop < len(lead) and lead[stop] == lead[start]:
        stop += 1
    return stop
