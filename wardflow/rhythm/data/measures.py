"""Each window reduced to numbers on its shape and its spectrum. None depends on gain or polarity."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import hilbert
from scipy.signal.windows import tukey
from scipy.special import entr

from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data import classic
from wardflow.rhythm.data.artefacts import non_shockable
from wardflow.rhythm.data.classic import TINY, Values
from wardflow.rhythm.data.windows import RATE_HZ, SAMPLES, Strip, Waves, band_pass, blocks

Named = Iterator[tuple[str, Values]]

CLASSIC = ("leakage", "tcsc", "sample_entropy", "fsmn", "a2", "phase_space_fill")

_BANDS_HZ = ((0.3, 1), (1, 2), (2, 2.8), (2.8, 4), (4, 7), (7, 12), (12, 20), (20, 35), (35, 48))
_RAPID_S = (0.14, 0.336)
"""Periods of 430 to 180 a minute."""
_LOCAL_LAGS = (18, 46, 130)
"""At 125 Hz: from 415 to 165 a minute is rapid, and from there to 58 is slow."""


def measure_strip(
    strip: Strip, gates: WindowGates, alter: Callable[[Waves], Waves] = np.asarray, *, gated_too: bool = False
) -> pd.DataFrame:
    """A row for each window: `start_s`, `gated`, `repaired` and, if it can be scored or `gated_too`, the measures."""
    parts = []
    for block in blocks(strip, gates):
        part = pd.DataFrame({"start_s": block.start_s, "gated": pd.array(block.gated, dtype="str")})
        part["repaired"] = block.repaired
        passed = barred(part).isna().to_numpy()
        # Apart, so that measuring the gated windows cannot change how the others round.
        groups = [chosen for chosen in (passed, ~passed & gated_too) if chosen.any()]
        measured = [
            measure(alter(block.millivolts[chosen])).set_axis(part.index[chosen]) for chosen in groups
        ]
        parts.append(part.join(pd.concat(measured)) if measured else part)
    return pd.concat(parts, ignore_index=True)


def barred(windows: pd.DataFrame) -> pd.Series:
    """Why each window cannot be scored, if it is gated and was not repaired."""
    return windows["gated"].mask(windows["repaired"])


def measure(windows: Waves) -> pd.DataFrame:
    """From [windows, SAMPLES] without their means. Ratios with long tails are given as logarithms."""
    unit = windows / (np.abs(windows).max(axis=1, keepdims=True) + TINY)
    wave = band_pass(unit)
    slope = np.diff(wave, prepend=wave[:, :1])
    qrs = band_pass(unit, 6.5, 30)
    views = {"wave": wave, "slope": slope, "qrs_band": qrs, "14_hz_band": band_pass(unit, 13, 16.5)}
    energies = {view: _envelope(waves) for view, waves in views.items()}
    energy = energies["qrs_band"]
    found = dict([*_published(wave), *_spectrum(unit), *_regularity(wave, slope, energy)])
    steps = np.abs(np.diff(unit))
    found["largest_step"] = _log_ratio(steps.max(axis=1), steps.mean(axis=1))
    for view, waves in views.items():
        found |= {f"{view}_{name}": values for name, values in _spikiness(waves, energies[view])}
    for view in ("wave", "slope", "qrs_band"):
        found |= {f"{view}_{name}": values for name, values in _levelled(views[view])}
    for view, waves in {"wave": wave[:, ::2], "slope": slope[:, ::2], "energy": energy}.items():
        found |= {f"{view}_{name}": values for name, values in _local_repeats(waves)}
    return pd.DataFrame(np.array(list(found.values()), dtype=np.float32).T, columns=list(found))


@cache
def noise_measures() -> pd.DataFrame:
    return pd.concat(map(measure, np.array_split(non_shockable(), 12)), ignore_index=True)


def _published(wave: Waves) -> Named:
    counts, (peak_hz, fsmn, a2) = classic.crossing_counts(wave), classic.spectral(wave)
    yield "leakage", classic.leakage(wave)
    yield "tcsc", counts.mean(axis=1)
    # Nothing is left above 30 Hz, and a quarter of the samples take a sixteenth of the time.
    yield "sample_entropy", classic.sample_entropy(wave[:, ::4])
    yield "fsmn", fsmn
    yield "a2", a2
    yield "phase_space_fill", classic.phase_space_fill(wave)
    yield "lowest_tcsc", counts.min(axis=1)
    yield "peak_frequency", np.log(peak_hz)


def _spectrum(unit: Waves) -> Named:
    power = np.abs(fft.rfft(unit * tukey(SAMPLES, 0.25).astype(np.float32))) ** 2
    hz = fft.rfftfreq(SAMPLES, 1 / RATE_HZ)
    main = (hz >= 1) & (hz < 30)
    shares = power / (power[:, main].sum(axis=1, keepdims=True) + TINY)
    for low, high in _BANDS_HZ:
        yield f"power_{low:g}_to_{high:g}_hz", np.log(shares[:, (hz >= low) & (hz < high)].sum(axis=1) + 1e-5)
    yield "mean_frequency", np.log((shares * hz)[:, main].sum(axis=1) + TINY)
    yield "power_entropy", entr(shares[:, main]).sum(axis=1)
    slow = band_pass(unit, 2, 10)
    yield "leakage_2_to_10_hz", classic.leakage(slow)
    yield "crossing_frequency", np.log1p(np.diff(slow > 0).sum(axis=1))


def _regularity(wave: Waves, slope: Waves, energy: Waves) -> Named:
    periodic = {"wave": wave, "slope": slope, "energy": energy - energy.mean(axis=1, keepdims=True)}
    for name, waves in periodic.items():
        rate_hz = RATE_HZ * waves.shape[1] // SAMPLES
        shortest, longest = (round(period_s * rate_hz) for period_s in _RAPID_S)
        likeness = classic.autocorrelation(waves, 2 * rate_hz)
        yield f"{name}_rapid_repeat", likeness[:, shortest:longest].max(axis=1)
        yield f"{name}_slow_repeat", likeness[:, longest:].max(axis=1)
        if name != "energy":
            yield f"{name}_inverse_repeat", likeness[:, : round(0.4 * rate_hz)].min(axis=1)
            yield (
                f"{name}_skew",
                np.abs((waves * waves * waves).mean(axis=1)) / (waves.std(axis=1) + TINY) ** 3,
            )
    analytic = hilbert(wave)
    size, seconds = np.abs(analytic), wave.reshape(len(wave), -1, RATE_HZ).std(axis=2)
    mobility = _log_ratio(slope.std(axis=1), wave.std(axis=1))
    yield "hilbert_fill", classic.grid_fill(wave, analytic.imag)
    yield "envelope_variation", _log_ratio(size.std(axis=1), size.mean(axis=1))
    yield "steadiness", _log_ratio(seconds.min(axis=1), seconds.max(axis=1))
    yield "mobility", mobility
    yield "complexity", _log_ratio(np.diff(slope).std(axis=1), slope.std(axis=1)) - mobility


def _local_repeats(waves: Waves) -> Named:
    """How each 2 s repeat themselves, at half the rate. An artefact seldom hides the slow beat in all four."""
    quarters = waves.reshape(4 * len(waves), -1)
    quarters = quarters - quarters.mean(axis=1, keepdims=True)
    likeness = classic.autocorrelation(
        quarters / (quarters.std(axis=1, keepdims=True) + TINY), _LOCAL_LAGS[2]
    )
    rapid, slow = (likeness[:, first:end].max(axis=1) for first, end in pairwise(_LOCAL_LAGS))
    for name, values in {"rapid_repeat": rapid, "slow_over_rapid": slow - rapid}.items():
        ordered = np.sort(values.reshape(-1, 4))
        yield f"lowest_{name}", ordered[:, 0]
        yield f"median_{name}", ordered[:, 1:3].mean(axis=1)
        yield f"highest_{name}", ordered[:, 3]


def _levelled(waves: Waves) -> Named:
    """With every second brought to one size, a large burst counts only for as long as it lasts."""
    squares = waves * waves
    squares /= uniform_filter1d(squares, RATE_HZ, axis=1).clip(0) + 1e-10
    yield "levelled_kurtosis", np.log((squares * squares).mean(axis=1) + 1e-3)
    yield "levelled_mean_size", np.sqrt(squares).mean(axis=1)


def _spikiness(waves: Waves, energy: Waves) -> Named:
    """An organised rhythm is quiet between its complexes, and fibrillation never is."""
    size = np.abs(waves).reshape(len(waves), 4, -1)
    size /= size.max(axis=2, keepdims=True) + TINY
    squares = size * size
    yield "mean_size", np.log(size.mean(axis=(1, 2)) + TINY)
    yield (
        "kurtosis",
        np.median(_log_ratio((squares * squares).mean(axis=2), squares.mean(axis=2) ** 2), axis=1),
    )
    floor, middle, top = _quantiles(energy, 0.1, 0.5, 0.9)
    yield "floor", _log_ratio(floor, top)
    yield "middle", _log_ratio(middle, top)
    quarters = _log_ratio(*_quantiles(energy.reshape(len(waves), 4, -1), 0.25, 0.95))
    yield "lowest_floor", quarters.min(axis=1)
    yield "highest_floor", quarters.max(axis=1)


def _envelope(waves: Waves) -> Waves:
    """The root mean square over 0.1 s, at half the rate."""
    return np.sqrt(uniform_filter1d(waves * waves, RATE_HZ // 10, axis=1)[:, ::2].clip(0))


def _quantiles(values: Waves, *shares: float) -> list[Values]:
    ordered = np.sort(values)
    return [ordered[..., round(share * (values.shape[-1] - 1))] for share in shares]


def _log_ratio(above: Values, below: Values) -> Values:
    return np.log(above / (below + TINY) + 1e-4)
