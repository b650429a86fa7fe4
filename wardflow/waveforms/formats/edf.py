"""EDF and EDF+, through edfio. The breaks in a discontinuous recording become gaps."""

from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.core.manifest import Source
from wardflow.waveforms.formats.traces import Trace, join, patient, reading_waveform_of, years_between
from wardflow.waveforms.recording import (
    MAX_SEGMENTS,
    Patient,
    Recording,
    Select,
    Unusable,
    read_file,
    unusable_on_error,
)

_CLAIMED_RECORDS = slice(236, 244)  # edfio replaces the header's count by what it finds
_BREAK_S = 1e-4


def read(source: Source, name: str, select: Select) -> Recording:
    import edfio

    data = read_file(source, name, "EDF file")
    with unusable_on_error("the EDF header is malformed"):
        edf = edfio.read_edf(data, lazy_load_data=True, header_encoding="latin-1")
        time, who = _facts(edf)
    with reading_waveform_of(who, "the EDF signals are malformed"):
        if not edf.signals:
            raise Unusable("the EDF file holds annotations and no signal")
        if edf.num_data_records < int(data[_CLAIMED_RECORDS]):
            raise Unusable("the EDF file is shorter than its header says")
        parts = [[_trace(signal, *run) for signal in edf.signals] for run in _runs(edf)]
        return Recording(join(parts, select), time, who)


def _facts(edf: Any) -> tuple[datetime | None, Patient]:
    time = born = None
    with suppress(ValueError, IndexError):  # a date may be anonymised
        time = edf.startdatetime
    if not edf.reserved.startswith("EDF+"):
        return time, Patient()  # plain EDF's patient field is free text, often a name
    with suppress(ValueError):
        born = datetime.combine(edf.patient.birthdate, datetime.min.time())
    code = edf.patient.code
    return time, patient(None if code == "X" else code, edf.patient.sex, years_between(born, time))


def _runs(edf: Any) -> list[tuple[int, int, float]]:
    """Each unbroken run of data records: its first, the one after its last, and when it starts."""
    count = edf.num_data_records
    if not edf.reserved.startswith("EDF+D"):
        return [(0, count, 0.0)]
    # edfio says whether there are breaks, but has no public way to say where.
    stamps = edf._timekeeping_signal.digital.reshape(count, -1)
    onsets = np.array([float(stamp.tobytes().partition(b"\x14")[0]) for stamp in stamps])
    pauses = np.diff(onsets) - edf.data_record_duration
    if (pauses < -_BREAK_S).any():
        raise Unusable("the EDF file's data records overlap in time")
    edges = [0, *(np.flatnonzero(pauses > _BREAK_S) + 1).tolist(), count]
    if len(edges) - 1 > MAX_SEGMENTS:
        raise Unusable(f"the record has more than the limit of {MAX_SEGMENTS:,} segments")
    return [(first, stop, float(onsets[first])) for first, stop in pairwise(edges)]


def _trace(signal: Any, first: int, stop: int, start_s: float) -> Trace:
    each, levels = signal.samples_per_data_record, signal.digital_max - signal.digital_min
    step = (signal.physical_max - signal.physical_min) / levels if levels else 0.0
    return Trace(
        name=signal.label,
        unit=signal.physical_dimension,
        rate_hz=signal.sampling_frequency,
        samples=(stop - first) * each,
        load=partial(_stored, signal, slice(first * each, stop * each)),
        step=step,
        offset=signal.physical_min - signal.digital_min * step,
        start_s=start_s,
        gap=None,
    )


def _stored(signal: Any, span: slice) -> NDArray[np.int16]:
    return signal.digital[span]
