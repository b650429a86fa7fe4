"""WFDB records: every storage format, several rates in one record, and multi-segment records."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from wardflow.core.manifest import UNREADABLE, Source
from wardflow.waveforms.ages import read_age
from wardflow.waveforms.recording import (
    MAX_CHANNELS,
    MAX_HEADER_BYTES,
    MAX_SEGMENTS,
    Channels,
    Patient,
    Recording,
    Select,
    Unusable,
    check_size,
    file_bytes,
    read_file,
    unusable_on_error,
)
from wardflow.waveforms.wfdb_plain import TRUNCATED, parse_plain

_NO_FILE = "~"
_BITS = {
    "8": 8,
    "80": 8,
    "212": 12,
    "310": 32 / 3,
    "311": 32 / 3,
    "16": 16,
    "61": 16,
    "160": 16,
    "24": 24,
    "32": 32,
}
# A comment such as "#Age: 61" or "# <age>: 61 <sex>: F". The age ends where the next field begins.
_AGE = re.compile(rb"(?i)#[ \t]*+<?age>?[ \t]*+[:=]([^\r\n]{0,80})")
_NEXT_FIELD = re.compile(r"(?i)[,;]? ?(?:<|\b)[a-z]+>? ?[:=]")
_FILE_NAME = re.compile(r"[-\w][-\w.]*")


def parts(source: Source, name: str) -> list[str]:
    """The other files that a header refers to, present or not: segment headers and signal files."""
    try:
        if plain := parse_plain(_header_bytes(source, name)):
            return [_beside(name, plain.signal_file)]
        segments = _segments(source, name, _header(source, name))
    except Unusable:
        return []
    return [part for part in _files(segments) if part != name]


def read(source: Source, name: str, select: Select) -> Recording:
    """The selected channels of the record whose header is `name`."""
    header = _header_bytes(source, name)
    if plain := parse_plain(header):
        columns = plain.selected(select)
        recording = plain.decode(read_file(source, _beside(name, plain.signal_file), "signal file"), columns)
    else:
        recording = read_with_wfdb(source, name, select)
    return Recording(recording.groups, recording.time, Patient(age=_age(header)))


def read_with_wfdb(source: Source, name: str, select: Select) -> Recording:
    """wfdb opens whatever a header names, a URL too, so every name is first looked up in the manifest."""
    header = _header(source, name)
    segments = _segments(source, name, header)
    for segment in segments.values():
        if isinstance(segment, Unusable):
            raise segment
    # The first segment has every channel: it is either the layout or laid out like the rest.
    signals = next(iter(segments.values())).signals if segments else ()
    columns = list(select([signal.name or "" for signal in signals]))
    frames = _frames(source, name, header)
    for column in columns:
        per_frame = signals[column].samples_per_frame or 1
        check_size(frames * per_frame, len(columns), header.fs * per_frame)
    record = _decode(source, name, segments, columns)
    dated = header.base_date and header.base_time
    return Recording(
        _by_rate(record), datetime.combine(header.base_date, header.base_time) if dated else None
    )


def _age(header: bytes) -> float | None:
    if not (said := _AGE.search(header)):
        return None
    return read_age(_NEXT_FIELD.split(said[1].decode(errors="replace"))[0])


def _decode(source: Source, name: str, segments: dict[str, Any], columns: list[int]) -> Any:
    import wfdb

    path = _path(source, name)
    try:
        for part, segment in segments.items():
            _check_signal_files(source, part, segment)
        with unusable_on_error("the signal file cannot be decoded", quote=True):
            return wfdb.read_record(path, layout="expanded", channels=columns, resolution=32)
    finally:
        # Also after a failure: a file that is being rewritten must not be remembered as a bad record.
        for part in (name, *_files(segments)):
            if source.hashes.get(part, UNREADABLE) != UNREADABLE:
                source.verify(part)


def _header_bytes(source: Source, name: str) -> bytes:
    return read_file(source, name, "header", MAX_HEADER_BYTES)


def _header(source: Source, name: str) -> Any:
    import wfdb

    if not _header_bytes(source, name).strip():
        raise Unusable("the header is empty")
    path = _path(source, name)
    with unusable_on_error("the header is malformed", quote=True):
        header = wfdb.read_header(path)
    if header.n_signals > MAX_CHANNELS:
        raise Unusable(f"the record has more than the limit of {MAX_CHANNELS} channels")
    return header


def _segments(source: Source, name: str, header: Any) -> dict[str, Any]:
    """The single-segment headers that make up a record, by file; for a bad one, what is wrong with it."""
    if not hasattr(header, "segments"):
        return {name: header}
    if len(header.segments) > MAX_SEGMENTS:
        raise Unusable(f"the record has more than the limit of {MAX_SEGMENTS:,} segments")
    found: dict[str, Any] = {}
    for reference in header.segments:
        if reference.name == _NO_FILE or (part := _beside(name, f"{reference.name}.hea")) in found:
            continue
        try:
            file_bytes(source, part, "header of a segment")
            found[part] = _header(source, part)
            if hasattr(found[part], "segments"):
                raise Unusable("a segment has segments of its own", part)
        except Unusable as problem:
            found[part] = problem
    return found


def _files(segments: dict[str, Any]) -> list[str]:
    signal_files = (
        posixpath.join(posixpath.dirname(part), signal.file_name)
        for part, segment in segments.items()
        for signal in getattr(segment, "signals", ())
        if signal.file_name != _NO_FILE
    )
    return list(dict.fromkeys([*segments, *signal_files]))


def _signal_files(source: Source, name: str, header: Any) -> Iterator[tuple[int, float]]:
    """For each signal file, its bytes of samples and the bytes of one frame; 0 for a compressed file."""
    by_file = defaultdict(list)
    for signal in header.signals:
        if signal.file_name != _NO_FILE:
            by_file[signal.file_name].append(signal)
    for file, signals in by_file.items():
        size = file_bytes(source, _beside(name, file), "signal file") - (signals[0].byte_offset or 0)
        yield size, sum(_BITS.get(s.format, 0) * (s.samples_per_frame or 1) for s in signals) / 8


def _check_signal_files(source: Source, name: str, header: Any) -> None:
    for size, frame in _signal_files(source, name, header):
        if size < int(frame * (header.n_frames or 0)):
            raise Unusable(TRUNCATED)
    if any((signal.skew or 0) > (header.n_frames or header.fs) for signal in header.signals):
        raise Unusable("the header is malformed", "a skew is longer than the recording")


def _frames(source: Source, name: str, header: Any) -> int:
    """The longest length that the header claims or, if it claims none, that its files hold."""
    if hasattr(header, "segments"):
        return max(header.n_frames or 0, sum(segment.n_frames for segment in header.segments))
    if header.n_frames:
        return header.n_frames
    held = [int(size / frame) for size, frame in _signal_files(source, name, header) if frame]
    if not held:
        raise Unusable("the header does not give the length of a compressed recording")
    return max(*held, 0)


def _beside(header_name: str, file: str) -> str:
    if not _FILE_NAME.fullmatch(file):
        raise Unusable("the header names a file outside its own folder", file)
    return header_name[: header_name.rfind("/") + 1] + file


def _path(source: Source, name: str) -> str:
    # wfdb opens paths through fsspec, which takes what stands before :// or beside :: for a protocol.
    path = str((source.root / name).absolute())
    if "::" in path:
        raise Unusable("the record's path has a double colon, which wfdb cannot open")
    if not path.endswith(".hea"):
        raise Unusable("the header's extension is not in lower case, which wfdb needs")
    return path


def _by_rate(record: Any) -> tuple[Channels, ...]:
    positions = defaultdict(list)
    for position, per_frame in enumerate(record.signals.samples_per_frame):
        positions[per_frame].append(position)
    return tuple(_group(record, columns, per_frame) for per_frame, columns in positions.items())


def _group(record: Any, columns: Sequence[int], per_frame: int) -> Channels:
    signals = [record.metadata.signals[column] for column in columns]
    return Channels(
        names=tuple(signal.name or "" for signal in signals),
        units=tuple(signal.units or "" for signal in signals),
        gains=(1.0,) * len(columns),
        baselines=(0.0,) * len(columns),
        rate_hz=float(record.metadata.fs * per_frame),
        values=np.stack([record.signals.values[column] for column in columns], axis=1, dtype=np.float32),
    )
