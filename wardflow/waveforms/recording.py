"""What every ECG reader yields, and the limits that every reader keeps."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import UNREADABLE, Source

MAX_TABLE_BYTES = 2**29
MAX_DURATION_H = 48
MAX_SAMPLES = 50_000_000  # over the channels that are read: a day of one lead at 500 Hz, or 2 hours of twelve
MAX_CHANNELS = 256
MAX_SEGMENTS = 10_000
MAX_HEADER_BYTES = 2**20
MAX_FILE_BYTES = 2**30
MIN_RATE_HZ, MAX_RATE_HZ = 50, 32_000

INVALID_INT16 = -32768
_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male"}

Select = Callable[[Sequence[str]], Sequence[int]]
"""Given a record's channel names, the positions of those to read."""


class Unusable(Exception):
    """One record cannot be used. `reason` is safe to print; `detail` may quote the file, so it is private."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.detail = detail
        self.patient_id: str | None = None  # if the file got as far as saying


@dataclass(frozen=True)
class Channels:
    """Channels that share a rate. Channel c measures (values[:, c] - baselines[c]) / gains[c] of units[c].

    `values` is [samples, channels]: int16 with INVALID_INT16 in gaps, or float32 with NaN.
    """

    names: tuple[str, ...]
    units: tuple[str, ...]
    gains: tuple[float, ...]
    baselines: tuple[float, ...]
    rate_hz: float
    values: NDArray[Any]


@dataclass(frozen=True)
class Patient:
    """All that is taken from a file about its patient: never a name or a date of birth."""

    patient_id: str | None = None
    age: float | None = None
    sex: str | None = None


@dataclass(frozen=True)
class Recording:
    """A record as it was stored. Free text in a header, which may name the patient, is not carried."""

    groups: tuple[Channels, ...]
    time: datetime | None = None
    patient: Patient = Patient()


def sex_of(text: str) -> str | None:
    """female, male or None. A number is never guessed."""
    return _SEXES.get(text.strip().lower())


@contextmanager
def unusable_on_error(reason: str, quote: bool = False) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into Unusable. Its words may hold a name, so need `quote`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except (Unusable, ImportError):
            raise
        except Exception as error:
            kind = type(error).__name__
            raise Unusable(reason, f"{kind}: {error}"[:500] if quote else kind) from None


def check_size(samples: int, channels: int, rate_hz: float) -> None:
    """Refuse what a header claims before anything of that size is allocated."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise Unusable(f"the rate is outside {MIN_RATE_HZ} to {MAX_RATE_HZ:,} Hz", f"{rate_hz} Hz")
    if samples / rate_hz > MAX_DURATION_H * 3600:
        raise Unusable(f"the recording is longer than the limit of {MAX_DURATION_H} hours")
    if samples * channels > MAX_SAMPLES:
        raise Unusable(f"the recording has more than the limit of {MAX_SAMPLES:,} samples")
    if samples == 0:
        raise Unusable("the recording has no samples")


def file_bytes(source: Source, name: str, kind: str, limit: int = MAX_FILE_BYTES) -> int:
    """The size of a file that the manifest lists. `kind` names it in a refusal."""
    if name not in source.hashes:
        raise Unusable(f"the {kind} is missing", name)
    if source.hashes[name] == UNREADABLE:
        raise Unusable(f"the {kind} cannot be opened", name)
    if (size := source.size(name)) > limit:
        raise Unusable(f"the {kind} is larger than the limit of {limit // 2**20:,} MiB", name)
    return size


def read_file(source: Source, name: str, kind: str, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's bytes, checked against the manifest."""
    file_bytes(source, name, kind, limit)
    try:
        return source.read(name)
    except OSError as error:
        # It opened for the manifest, so the fault is not the record's and must not be remembered as such.
        raise DataRefused(f"A file of the ECG source can no longer be read: {error.strerror}.") from None
