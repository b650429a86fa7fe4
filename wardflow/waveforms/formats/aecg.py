"""HL7 annotated ECG: the first rhythm series. Derived series, such as representative beats, are not read."""

from datetime import datetime
from xml.etree.ElementTree import Element

from wardflow.waveforms.channels import units_per_mv
from wardflow.waveforms.formats.document import attribute, digits, number, text
from wardflow.waveforms.formats.traces import (
    Trace,
    join,
    parse_compact_time,
    patient,
    reading_waveform_of,
    years_between,
)
from wardflow.waveforms.recording import Recording, Select, Unusable

_SECONDS = {"s": 1.0, "": 1.0, "ms": 1e-3, "us": 1e-6}


def read(root: Element, select: Select) -> Recording:
    rhythms = [
        s for s in root.iterfind("component/series") if attribute(s, "code", "code").upper() == "RHYTHM"
    ]
    places = ("effectivetime/low", "effectivetime/center", "effectivetime")
    stamps = (attribute(element, place, "value") for element in (*rhythms[:1], root) for place in places)
    time = parse_compact_time(next(filter(None, stamps), ""))
    who = patient(
        attribute(root, ".//trialsubject/id", "extension"),
        attribute(root, ".//trialsubject//administrativegendercode", "code"),
        years_between(parse_compact_time(attribute(root, ".//trialsubject//birthtime", "value")), time),
    )
    with reading_waveform_of(who, "the aECG waveform is malformed"):
        if not rhythms:
            raise Unusable("the file holds no rhythm waveform")
        sets = rhythms[0].findall("component/sequenceset")
        return Recording(join([_traces(part, time, len(sets) == 1) for part in sets], select), time, who)


def _traces(part: Element, start: datetime | None, alone: bool) -> list[Trace]:
    """Leads that were recorded together. A machine may record one group of leads after another."""
    sequences = [(attribute(found, "code", "code"), found) for found in part.iterfind("component/sequence")]
    code, clock = next(pair for pair in sequences if pair[0].upper().startswith("TIME_"))
    if alone:
        start_s = 0.0
    elif code.upper() == "TIME_RELATIVE":
        start_s = _seconds(clock, "value/head")
    else:
        start_s = _since(attribute(clock, "value/head", "value"), start)
    rate_hz = round(1 / _seconds(clock, "value/increment"), 6)
    return [_trace(name, found, rate_hz, start_s) for name, found in sequences if found is not clock]


def _trace(name: str, sequence: Element, rate_hz: float, start_s: float) -> Trace:
    values, unit = digits(text(sequence, "value/digits")), attribute(sequence, "value/scale", "unit")
    origin = number(attribute(sequence, "value/origin", "value") or "0")
    ours, theirs = units_per_mv(unit), units_per_mv(attribute(sequence, "value/origin", "unit"))
    offset = origin * ours / theirs if ours and theirs else origin
    step = number(attribute(sequence, "value/scale", "value") or "0")
    return Trace(name, unit, rate_hz, len(values), lambda: values, step, offset, start_s)


def _seconds(element: Element, path: str) -> float:
    return number(attribute(element, path, "value")) * _SECONDS[attribute(element, path, "unit")]


def _since(stamp: str, start: datetime | None) -> float:
    if (whole := parse_compact_time(stamp)) is None or start is None:
        raise Unusable("a group of leads has no start time")
    fraction = stamp.replace("-", "+").partition("+")[0].partition(".")[2]
    return (whole - start).total_seconds() + float(f"0.{fraction}")
