"""The commonest WFDB layout, read without wfdb: one file of 16-bit samples, one sample per frame.

Parsing a header costs wfdb far more than reading ten seconds of signal. Whatever this module does not
recognise in full is left to wfdb, which the tests also use as the oracle for what it does.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wardflow.waveforms.recording import Channels, Recording, Select, Unusable, check_size

TRUNCATED = "the signal file is shorter than its header says"

_RECORD = re.compile(rb"[-\w]+ (\d{1,2}) (\d{1,6}(?:\.\d*)?) ([1-9]\d{0,17})\r?\n([-\w]+\.\w+) ")
# Between the calibration and the name stand the first sample and the checksum, which differ in every record.
_SIGNAL = rb"(\S++ \S++ \d++ \S++) -?\d++ -?\d++ 0 ([!-~][ -~]{0,99})\r?(?:\n|\Z)"
_CALIBRATION = re.compile(
    rb"16(?:x1)?(?:\+(?P<offset>\d{1,9}))? (?P<gain>[1-9]\d*(?:\.\d*)?|0\.0*[1-9]\d*)(?:\((?P<baseline>-?\d+)\))?"
    rb"(?:/(?P<unit>[A-Za-z]+))? \d+ (?P<zero>-?\d+)"
)
_COMMENTS = re.compile(rb"(?:[ \r]*+(?:#[^\n]*+)?+\n)*+[ \r]*+(?:#[^\n]*+)?")


@dataclass(frozen=True)
class _Layout:
    offset: int
    names: tuple[str, ...]
    units: tuple[str, ...]
    gains: tuple[float, ...]
    baselines: tuple[float, ...]


@dataclass(frozen=True)
class PlainHeader:
    signal_file: str
    rate_hz: float
    samples: int
    layout: _Layout

    def selected(self, select: Select) -> Sequence[int]:
        """The channels to read, once their size has passed the limits."""
        columns = select(self.layout.names)
        check_size(self.samples, len(columns), self.rate_hz)
        return columns

    def decode(self, data: bytes, columns: Sequence[int]) -> Recording:
        layout, width = self.layout, len(self.layout.names)
        if len(data) < layout.offset + 2 * self.samples * width:
            raise Unusable(TRUNCATED)
        values = np.frombuffer(data, "<i2", self.samples * width, layout.offset).reshape(-1, width)
        names, units, gains, baselines = layout.names, layout.units, layout.gains, layout.baselines
        if list(columns) != list(range(width)):
            names, units = (tuple(field[c] for c in columns) for field in (names, units))
            gains, baselines = (tuple(field[c] for c in columns) for field in (gains, baselines))
            values = values[:, columns]
        return Recording((Channels(names, units, gains, baselines, self.rate_hz, values),))


def parse_plain(header: bytes) -> PlainHeader | None:
    """The header, or None if it is anything but plain."""
    record = _RECORD.match(header)
    if record is None:
        return None
    signals = _signal_lines(int(record[1])).match(header, record.start(4))
    if signals is None or not _COMMENTS.fullmatch(header, signals.end()):
        return None
    layout = _layout(signals.groups()[1:])
    if layout is None:
        return None
    return PlainHeader(record[4].decode(), float(record[2]), int(record[3]), layout)


@lru_cache(maxsize=100)
def _signal_lines(count: int) -> re.Pattern[bytes]:
    """`count` lines that all name the first one's file."""
    return re.compile(rb"(?=(\S+))" + (rb"\1 " + _SIGNAL) * count)


@lru_cache(maxsize=256)
def _layout(fields: tuple[bytes, ...]) -> _Layout | None:
    lines = [line for field in fields[::2] if (line := _CALIBRATION.fullmatch(field))]
    offsets = {int(line["offset"] or 0) for line in lines}
    if 2 * len(lines) != len(fields) or len(offsets) != 1:
        return None
    return _Layout(
        offsets.pop(),
        names=tuple(name.decode().strip() for name in fields[1::2]),
        units=tuple((line["unit"] or b"mV").decode() for line in lines),
        gains=tuple(float(line["gain"]) for line in lines),
        baselines=tuple(float(line["baseline"] or line["zero"]) for line in lines),
    )
