"""What the readers of single-file formats share: laying leads on one clock, and the facts about a patient."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.waveforms.ages import UNREADABLE_AGE, plausible, read_age
from wardflow.waveforms.recording import (
    INVALID_INT16,
    MAX_CHANNELS,
    MAX_SEGMENTS,
    Channels,
    Patient,
    Select,
    Unusable,
    check_size,
    sex_of,
    unusable_on_error,
)

SHORT = "a lead has fewer samples than the file says"


@dataclass(frozen=True)
class Trace:
    """A stretch of one channel, which measures `load() * step + offset` of `unit`."""

    name: str
    unit: str
    rate_hz: float
    samples: int
    """As claimed. `load` is called only once this has passed the limits."""
    load: Callable[[], NDArray[Any]]
    step: float
    offset: float = 0.0
    start_s: float = 0.0
    gap: float | None = INVALID_INT16


def join(parts: Sequence[Sequence[Trace]], select: Select) -> tuple[Channels, ...]:
    """The selected channels of a file's parts, on one clock. Time that no part covers is a gap."""
    if len(parts) > MAX_SEGMENTS:
        raise Unusable(f"the record has more than the limit of {MAX_SEGMENTS:,} segments")
    found: dict[tuple[Any, ...], list[Trace]] = defaultdict(list)
    for part in parts:
        seen = Counter[str]()
        for trace in part:
            seen[trace.name] += 1  # two of one name in one part are two channels
            found[trace.name, seen[trace.name], trace.rate_hz, trace.unit].append(trace)
    if len(found) > MAX_CHANNELS:
        raise Unusable(f"the record has more than the limit of {MAX_CHANNELS} channels")
    if not found:
        raise Unusable("the file holds no waveform")
    channels = list(found.values())
    chosen = [channels[column] for column in select([traces[0].name for traces in channels])]
    pieces = [trace for traces in chosen for trace in traces]
    for trace in pieces:
        check_size(max(trace.samples, 0), 1, trace.rate_hz)
        if not (trace.step and isfinite(trace.step) and isfinite(trace.offset)):
            raise Unusable("a lead has no calibration")
    start_s = min(trace.start_s for trace in pieces)
    duration_s = max(trace.start_s + trace.samples / trace.rate_hz for trace in pieces) - start_s
    by_rate = defaultdict(list)
    for traces in chosen:
        check_size(round(duration_s * traces[0].rate_hz), len(chosen), traces[0].rate_hz)
        by_rate[traces[0].rate_hz].append(traces)
    return tuple(_group(alike, start_s, round(duration_s * rate_hz)) for rate_hz, alike in by_rate.items())


def patient(identifier: object, sex: object, age: float | None) -> Patient:
    return Patient(str(identifier or "").strip() or None, age and plausible(age), sex_of(str(sex)))


def parse_time(text: object, *layouts: str) -> datetime | None:
    """The time in the first layout that fits. An odd date costs a record only its date."""
    for layout in layouts:
        try:
            return datetime.strptime(str(text).strip(), layout)
        except ValueError:
            continue
    return None


def parse_compact_time(text: object) -> datetime | None:
    """YYYYMMDDHHMMSS or its beginning, as DICOM and HL7 write it, on the machine's own clock."""
    digits = str(text).strip().replace("-", "+").partition("+")[0].partition(".")[0]
    return parse_time(digits.ljust(14, "0"), "%Y%m%d%H%M%S")


def age_of(said: str, born: datetime | None, time: datetime | None) -> float | None:
    """What the file says, or failing that what its dates give."""
    age, counted = read_age(said), years_between(born, time)
    return counted if age in (None, UNREADABLE_AGE) and counted is not None else age


def years_between(born: datetime | None, time: datetime | None) -> float | None:
    if born is None or time is None:
        return None
    return float(time.year - born.year - ((time.month, time.day) < (born.month, born.day)))


@contextmanager
def reading_waveform_of(who: Patient, reason: str) -> Iterator[None]:
    """Turn a failure into Unusable that names the patient, so that the record can still be forgotten."""
    try:
        with unusable_on_error(reason):
            yield
    except Unusable as problem:
        problem.patient_id = who.patient_id
        raise


def _group(channels: Sequence[Sequence[Trace]], start_s: float, length: int) -> Channels:
    firsts = [traces[0] for traces in channels]
    values = np.full((length, len(channels)), np.nan, dtype=np.float32)
    for column, (first, traces) in enumerate(zip(firsts, channels, strict=True)):
        for trace in traces:
            stored = trace.load()[: trace.samples]
            if len(stored) < trace.samples:
                raise Unusable(SHORT)
            steps = stored.astype(np.float32)
            steps[stored == trace.gap] = np.nan
            steps *= trace.step / first.step
            steps += (trace.offset - first.offset) / first.step
            at = round((trace.start_s - start_s) * trace.rate_hz)
            values[at : at + len(steps), column] = steps[: length - at]
    return Channels(
        names=tuple(trace.name for trace in firsts),
        units=tuple(trace.unit for trace in firsts),
        gains=tuple(1 / trace.step for trace in firsts),
        baselines=tuple(-trace.offset / trace.step for trace in firsts),
        rate_hz=float(firsts[0].rate_hz),
        values=_compact(values),
    )


def _compact(values: NDArray[np.float32]) -> NDArray[Any]:
    """As int16 where that loses nothing, which halves what is stored."""
    whole = np.nan_to_num(values, nan=INVALID_INT16).astype(np.int16)
    exact = np.where(whole == INVALID_INT16, np.isnan(values), whole == values)
    return whole if exact.all() else values
