"""Made-up annotated strips. They exercise the pipeline, and say nothing about real patients."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from wardflow.rhythm.data.windows import WINDOW_S

Signal = NDArray[np.float64]

_STEPS_PER_MV = 400
_DATABASES = {"ward": 250, "holter": 360}
_BEATS_PER_MINUTE = {"N": (55, 110), "AFIB": (80, 160), "NOISE": (60, 110)}


def make_rhythm(code: str, seconds: float, rate_hz: float, rng: np.random.Generator) -> Signal:
    """Millivolts of the rhythm that WFDB calls N, AFIB, NOISE, ASYS, VT or VF."""
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz

    def drift(smoothing_s: float) -> Signal:
        values = gaussian_filter1d(rng.normal(size=len(time_s)), smoothing_s * rate_hz, mode="wrap")
        return values / np.sqrt(np.mean(values**2))

    background = rng.uniform(0.02, 0.1) * drift(0.5) + rng.uniform(0.004, 0.02) * drift(0.003)
    if code == "ASYS":
        return background
    if code in ("VF", "VT"):
        hz, unrest = (rng.uniform(3, 6.5), 0.2) if code == "VF" else (rng.uniform(2.8, 4), 0.02)
        phase = 2 * np.pi * np.cumsum(hz * (1 + unrest * drift(0.15))) / rate_hz
        wave = np.sin(phase) + rng.uniform(0, 0.5) * np.sin(2 * phase + rng.uniform(0, 6))
        return background + rng.uniform(0.25, 0.9) * np.exp(1.5 * unrest * drift(0.3)) * wave
    beats = _beats(time_s, rng.uniform(*_BEATS_PER_MINUTE[code]), 0.2 if code == "AFIB" else 0.03, rng)
    return background + beats + {"N": 0, "AFIB": 0.04, "NOISE": rng.uniform(0.1, 0.4)}[code] * drift(0.03)


def write_archive(folder: Path, records: int, seed: int) -> None:
    """Two databases of 2-minute records. A record is the same however many are asked for."""
    for number in range(records):
        rng = np.random.default_rng([seed, number])
        database = list(_DATABASES)[number % 2]
        codes = [
            "N",
            rng.choice(["AFIB", "NOISE"]),
            rng.choice(["VT", "VF", "VF", "N"]),
            rng.choice(["ASYS", "N"]),
        ]
        spans = [(str(code), count * WINDOW_S + 2) for code, count in zip(codes, (4, 3, 5, 2), strict=True)]
        rate_hz = _DATABASES[database]
        signal = np.concatenate([make_rhythm(code, seconds, rate_hz, rng) for code, seconds in spans])
        starts_s = np.cumsum([0, *(seconds for _, seconds in spans)])
        marks = [
            (float(start_s), "+", f"({code}") for start_s, (code, _) in zip(starts_s, spans, strict=False)
        ]
        write_record(folder / database / f"strip{number:04}", signal, rate_hz, marks)


def write_record(stem: Path, millivolts: Signal, rate_hz: float, marks: list[tuple[float, str, str]]) -> None:
    """One channel in format 16. `marks` are times in seconds, symbols and notes; without any there is no file."""
    import wfdb

    stem.parent.mkdir(parents=True, exist_ok=True)
    steps = np.nan_to_num(np.rint(millivolts * _STEPS_PER_MV), nan=-32768).astype("<i2")
    Path(f"{stem}.dat").write_bytes(steps.tobytes())
    Path(f"{stem}.hea").write_text(
        f"{stem.name} 1 {rate_hz:g} {len(steps)}\n"
        f"{stem.name}.dat 16 {_STEPS_PER_MV}/mV 16 0 {steps[0]} {steps.sum(dtype=np.int16)} 0 ECG\n"
    )
    if marks:
        times_s, symbols, notes = map(list, zip(*marks, strict=True))
        samples = np.rint(np.array(times_s) * rate_hz).astype(np.int64)
        annotation = wfdb.Annotation(stem.name, "atr", samples, symbol=symbols, aux_note=notes)
        wfdb.write_annotations(f"{stem}.atr", annotation)


def _beats(time_s: Signal, per_minute: float, unrest: float, rng: np.random.Generator) -> Signal:
    intervals_s = 60 / per_minute * np.exp(rng.normal(0, unrest, int(time_s[-1] * per_minute / 30) + 4))
    beats_s = np.cumsum(intervals_s) - intervals_s[0]
    after_s = time_s - beats_s[beats_s.searchsorted(time_s, "right") - 1]
    width_s = rng.uniform(0.009, 0.028)
    # Height, time and width of the R, S and T waves.
    waves = ((1, 0.09, width_s), (-0.3, 0.09 + 2 * width_s, width_s), (rng.uniform(-0.2, 0.4), 0.3, 0.04))
    shape = np.sum([size * np.exp(-(((after_s - at) / width) ** 2) / 2) for size, at, width in waves], axis=0)
    return rng.uniform(0.7, 1.8) * shape
