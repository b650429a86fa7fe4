"""Philips Sierra ECG XML, 1.03 and 1.04.

sierraecg decompresses. Its `read_file` is the tests' oracle: it bounds nothing and gives no calibration.
"""

import struct
from base64 import b64decode
from functools import partial
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray
from sierraecg.lzw import LzwDecoder
from sierraecg.xli import xli_decode_deltas

from wardflow.waveforms.channels import LEADS, lead_position
from wardflow.waveforms.formats.document import attribute, digits, number, text
from wardflow.waveforms.formats.traces import (
    SHORT,
    Trace,
    age_of,
    join,
    parse_time,
    patient,
    reading_waveform_of,
)
from wardflow.waveforms.recording import Recording, Select, Unusable, check_size

MAX_COMPRESSED_SAMPLES = 2_000_000  # over 5 minutes of twelve leads; decompression is slow

_SIGNAL = "dataacquisition/signalcharacteristics"
_PATIENT = "patient/generalpatientdata"
_CHUNK = struct.Struct("<Ihh")


def read(root: Element, select: Select) -> Recording:
    date, clock = (attribute(root, "dataacquisition", part) for part in ("date", "time"))
    time = parse_time(f"{date} {clock}", "%Y-%m-%d %H:%M:%S")
    units = ("years", "months", "weeks", "days", "hours")
    age = " ".join(f"{count} {unit}" for unit in units if (count := text(root, f"{_PATIENT}/age/{unit}")))
    years = age_of(age, parse_time(text(root, f"{_PATIENT}/age/dateofbirth"), "%Y-%m-%d"), time)
    who = patient(text(root, f"{_PATIENT}/patientid"), text(root, f"{_PATIENT}/sex"), years)
    with reading_waveform_of(who, "the Philips waveform is malformed"):
        if (waveforms := root.find(".//parsedwaveforms")) is None:
            raise Unusable("the file holds no rhythm waveform")
        return Recording(join([_traces(root, waveforms)], select), time, who)


def _traces(root: Element, waveforms: Element) -> list[Trace]:
    rate_hz = number(waveforms.get("samplespersecond") or text(root, f"{_SIGNAL}/samplingrate"))
    samples = round(int(waveforms.attrib["durationperchannel"]) * rate_hz / 1000)
    resolutions = (text(root, f"{_SIGNAL}/{name}") for name in ("resolution", "signalresolution"))
    step_uv = number(waveforms.get("resolution") or next(filter(None, resolutions), "0"))
    names = waveforms.get("leadlabels", "").split()
    names = names[: int(waveforms.get("numberofleads", len(names)))]
    if not names and text(root, f"{_SIGNAL}/acquisitiontype") in ("STD-12", "10-WIRE"):
        names = list(LEADS)
    if not names:
        raise Unusable("no channel is named as a standard lead")
    check_size(samples, len(names), rate_hz)
    values = _decode(waveforms, names, samples)
    return [
        Trace(name, "uV", rate_hz, len(lead), partial(np.asarray, lead), step_uv)
        for name, lead in zip(names, values, strict=True)
    ]


def _decode(waveforms: Element, names: list[str], samples: int) -> NDArray[Any]:
    """[leads, samples] in steps."""
    method = waveforms.get("compressmethod") or waveforms.get("compression") or "Uncompressed"
    encoding, written = waveforms.get("dataencoding"), waveforms.text or ""
    is_compressed = method != "Uncompressed" and waveforms.get("compressflag") != "False"
    if is_compressed and (method, encoding) == ("XLI", "Base64"):
        return _add_predictions(_decompress(b64decode(written), len(names), samples), names)
    if is_compressed or encoding not in ("Base64", "Plain"):
        raise Unusable("the Philips waveform has an unknown encoding or compression")
    flat = digits(written) if encoding == "Plain" else np.frombuffer(b64decode(written), "<i2")
    if len(flat) < len(names) * samples:
        raise Unusable(SHORT)
    return flat[: len(names) * samples].reshape(len(names), samples)


def _decompress(data: bytes, leads: int, samples: int) -> NDArray[np.int32]:
    if leads * samples > MAX_COMPRESSED_SAMPLES:
        raise Unusable(
            f"the recording has more than the limit of {MAX_COMPRESSED_SAMPLES:,} compressed samples"
        )
    values, at = np.empty((leads, samples), dtype=np.int32), 0
    for lead in values:
        size, _, first = _CHUNK.unpack_from(data, at)
        at += _CHUNK.size + size
        decoded = list(islice(iter(LzwDecoder(data[at - size : at], bits=10).read, -1), 2 * samples + 1))
        if len(decoded) > 2 * samples:
            raise Unusable("a lead unpacks to more samples than the file says")
        if len(decoded) < 2 * samples - 1:
            raise Unusable(SHORT)
        lead[:] = xli_decode_deltas(decoded + [0] * (len(decoded) % 2), first)
    return values


def _add_predictions(values: NDArray[np.int32], names: list[str]) -> NDArray[np.int32]:
    """XLI stores III, aVR, aVL and aVF as their differences from what I and II predict."""
    if [lead_position(name) for name in names[:6]] != list(range(6)):
        raise Unusable("the compressed Philips waveform does not begin with the six limb leads")
    one, two, three, avr, avl, avf = values[:6]
    three[:] = two - one - three
    avr[:] = -avr - (one + two) // 2
    avl[:] = (one - three) // 2 - avl
    avf[:] = (two + three) // 2 - avf
    return values
