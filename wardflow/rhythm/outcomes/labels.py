"""From annotations to each window's rhythm, and from that to whether it is shockable."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import find_peaks

from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data.classic import autocorrelation, spectral
from wardflow.rhythm.data.windows import RATE_HZ, WINDOW_S, Strip, Waves, band_pass, blocks
from wardflow.rhythm.sources import annotations as marks

RAPID = "rapid ventricular tachycardia"
SLOW = "slow ventricular tachycardia"
TRANSITION = "transition"

SHOCKABLE = (marks.FIBRILLATION, marks.FLUTTER, RAPID)
UNCOUNTED = (SLOW, TRANSITION)
"""Neither sensitivity nor specificity counts these."""

WINDOW_COLUMNS = ["start_s", "gated", "rhythm", "unreadable", "rate_bpm", "onset_s"]

_VENTRICULAR = {marks.FIBRILLATION, marks.FLUTTER, marks.TACHYCARDIA}
_QUALITY = (marks.READABLE, marks.UNREADABLE)
_MIN_BEATS = 8
_PERIODIC = 0.5


def annotate_windows(strip: Strip, events: pd.DataFrame, gates: WindowGates) -> pd.DataFrame:
    """`start_s`, `gated`, `rhythm` and `unreadable` (as annotated) for each window, and a tachycardia's `rate_bpm`.

    `onset_s` is when a ventricular rhythm last began, at or before the window's start.
    """
    beats_s = events.loc[events["event"] == marks.BEAT, "time_s"].to_numpy()
    is_quality = events["event"].isin(_QUALITY)
    changes = events[~is_quality & (events["event"] != marks.BEAT)]
    rhythms, onsets_s = _states(changes, marks.UNMARKED, strip.windows), _onsets_s(changes, strip.windows)
    quality = _states(events[is_quality], marks.READABLE, strip.windows)
    rows = []
    for block in blocks(strip, gates):
        for start_s, wave, gated in zip(block.start_s, block.millivolts, block.gated, strict=True):
            rhythm, rate = _one_rhythm(rhythms[start_s // WINDOW_S]), np.nan
            if rhythm == marks.TACHYCARDIA:
                beats = beats_s[slice(*beats_s.searchsorted([start_s, start_s + WINDOW_S]))]
                rate = rate_bpm(wave, beats)
            is_unreadable = marks.UNREADABLE in quality[start_s // WINDOW_S]
            rows.append((start_s, gated, rhythm, is_unreadable, rate, onsets_s[start_s // WINDOW_S]))
    return pd.DataFrame(rows, columns=WINDOW_COLUMNS).astype({"gated": "str"})


def label_windows(windows: pd.DataFrame, rapid_bpm: float) -> pd.DataFrame:
    """Annotated windows with each tachycardia called rapid or slow, and with their `label`."""
    by_rate = np.where(windows["rate_bpm"] > rapid_bpm, RAPID, SLOW)
    rhythms = windows["rhythm"].mask(windows["rhythm"] == marks.TACHYCARDIA, by_rate)
    return windows.drop(columns="rate_bpm").assign(rhythm=rhythms, label=shockable(rhythms))


def shockable(rhythms: pd.Series) -> pd.Series:
    """1, 0, or NaN for a window that is not counted."""
    return rhythms.isin(SHOCKABLE).astype(float).mask(rhythms.isin(UNCOUNTED))


def rate_bpm(window: Waves, beats_s: NDArray[np.float64]) -> float:
    """From annotated beats; failing those from the wave's period; and if it has none, from its spectral peak."""
    if len(beats_s := np.unique(beats_s)) >= _MIN_BEATS:
        return float(60 / np.median(np.diff(beats_s)))
    wave = band_pass(window[None])
    likeness = autocorrelation(wave, RATE_HZ)[0]
    lags = find_peaks(likeness, height=_PERIODIC)[0]
    if len(lags):
        # Every multiple of the period is a peak too.
        return float(60 * RATE_HZ / lags[likeness[lags] >= 0.6 * likeness[lags].max()][0])
    return float(60 * spectral(wave)[0][0])


def _states(changes: pd.DataFrame, initial: str, windows: int) -> list[set[str]]:
    """The states that hold at some time in each window [start, start + 8 s)."""
    changes = changes.drop_duplicates("time_s", keep="last")
    times_s, states = changes["time_s"].to_numpy(), [initial, *changes["event"]]
    starts_s = WINDOW_S * np.arange(windows)
    firsts, lasts = times_s.searchsorted(starts_s, "right"), times_s.searchsorted(starts_s + WINDOW_S, "left")
    return [set(states[first : last + 1]) for first, last in zip(firsts, lasts, strict=True)]


def _onsets_s(changes: pd.DataFrame, windows: int) -> NDArray[np.float64]:
    changes = changes.drop_duplicates("time_s", keep="last")
    is_ventricular = changes["event"].isin(_VENTRICULAR)
    times_s = changes["time_s"][is_ventricular & ~is_ventricular.shift(fill_value=False)].to_numpy(
        dtype=float
    )
    return np.append(np.nan, times_s)[times_s.searchsorted(WINDOW_S * np.arange(windows), "right")]


def _one_rhythm(held: set[str]) -> str:
    if len(held) == 1:
        return next(iter(held))
    if held <= _VENTRICULAR:
        return marks.FIBRILLATION if marks.FIBRILLATION in held else marks.FLUTTER
    if held & _VENTRICULAR:
        return TRANSITION
    return marks.NOISE if marks.NOISE in held else marks.OTHER
