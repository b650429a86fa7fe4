"""An ECG that a caller holds as an array, and the WFDB record that stands for it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.core.errors import ConfigError
from wardflow.core.given import file_name

_GAP = -(2**31)
_BITS = 23
"""Of the largest sample. The reader's float32 then holds each sample exactly."""


@dataclass(frozen=True, kw_only=True)
class Signal:
    """One recording, for `score({"record id": Signal(...)})`. Its rate, leads and unit are never assumed."""

    samples: ArrayLike
    """A row for each moment and a column for each lead, with gaps NaN or masked."""
    rate_hz: float
    leads: Sequence[str]
    """The name of each column, such as "II" or "V1"."""
    unit: str
    """Of the samples, such as "mV" or "uV"."""
    patient_id: str | None = None
    """By which `forget` finds the record."""
    age: float | None = None
    """In years, for the caution about ages that the model never saw."""


def write_signals(given: Mapping[str, Any], folder: Path) -> pd.DataFrame:
    """Write a WFDB record for each. Returns their `record_id`, `patient_id` and `age`."""
    for number, (record, signal) in enumerate(given.items()):
        if not isinstance(signal, Signal):
            raise ConfigError(
                "Give each recording as wardflow.waveforms.arrays.Signal(samples=…, rate_hz=…, leads=…, unit=…)."
            )
        # A header names its samples' file, and cannot hold every id.
        _write(signal, folder / f"{file_name(record)}.hea", f"signal_{number}")
    rows = [(record, signal.patient_id, signal.age) for record, signal in given.items()]
    return pd.DataFrame(rows, columns=["record_id", "patient_id", "age"], dtype=object)


def _write(signal: Signal, header: Path, name: str) -> None:
    named = [name for name in getattr(signal.samples, "columns", ()) if isinstance(name, str)]
    if named and named != list(signal.leads):
        raise ConfigError(
            "A Signal's samples have named columns, so its leads must be those names, in their order."
        )
    samples: NDArray[np.float64] = np.ma.asarray(signal.samples, dtype=float).filled(np.nan)
    samples = samples[:, None] if samples.ndim == 1 else samples
    if samples.ndim != 2 or samples.shape[1] != len(signal.leads):
        raise ConfigError(
            "A Signal's samples need a row for each moment, and a column for each of its leads."
        )
    if not re.fullmatch(r"\w+", signal.unit) or not all(map(str.isprintable, signal.leads)):
        raise ConfigError("A Signal's unit must be one word, such as mV, and its leads printable text.")
    is_known = np.isfinite(samples)
    gain = 2.0 ** (_BITS - np.frexp(np.abs(samples[is_known]).max(initial=0))[1])
    np.where(is_known, np.round(samples * gain), _GAP).astype("<i4").tofile(header.with_name(f"{name}.dat"))
    unit = re.sub("[µμ]", "u", signal.unit)
    lines = [f"{name} {samples.shape[1]} {signal.rate_hz} {len(samples)}"]
    lines += [f"{name}.dat 32 {gain:f}(0)/{unit} 32 0 0 0 0 {lead}" for lead in signal.leads]
    header.write_text("\n".join(lines) + "\n")
