"""DICOM waveforms, through pydicom. Median beats and other derived groups are not read."""

import re
import zlib
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.core.manifest import Source
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.formats.traces import (
    SHORT,
    Trace,
    age_of,
    join,
    parse_compact_time,
    patient,
    reading_waveform_of,
)
from wardflow.waveforms.recording import Recording, Select, Unusable, read_file, unusable_on_error

MAX_DICOM_BYTES = 2**27
MAX_ITEMS = 100_000

_PREAMBLE, _MAGIC, _ITEM = 128, b"DICM", b"\xfe\xff\x00\xe0"
_DEFLATED = "1.2.840.10008.1.2.1.99"
_BEAT = re.compile("median|represent|average|template", re.IGNORECASE)
# SCP-ECG's lead numbers, which the ISO 11073 nomenclature shares.
_CODES = {
    f"{scheme}{number}": lead
    for lead, number in zip(LEADS, (1, 2, 61, 62, 63, 64, 3, 4, 5, 6, 7, 8), strict=True)
    for scheme in ("5.6.3-9-", "2:")
}


def looks_like(path: Path) -> bool:
    """For archives that name their files by a number or a UID, with no extension."""
    try:
        with path.open("rb") as file:
            return file.read(_PREAMBLE + len(_MAGIC))[_PREAMBLE:] == _MAGIC
    except OSError:
        return False


def read(source: Source, name: str, select: Select) -> Recording:
    data = read_file(source, name, "DICOM file", MAX_DICOM_BYTES)
    with unusable_on_error("the DICOM file is malformed or cut off"):
        dataset = _open(data)
        dated = "".join(str(dataset.get(f"Content{part}") or "") for part in ("Date", "Time"))
        time = parse_compact_time(dataset.get("AcquisitionDateTime") or dated)
        born = parse_compact_time(dataset.get("PatientBirthDate"))
        years = age_of(str(dataset.get("PatientAge") or ""), born, time)
        who = patient(dataset.get("PatientID"), dataset.get("PatientSex"), years)
    with reading_waveform_of(who, "the DICOM waveform is malformed"):
        return Recording(join([_traces(dataset, index) for index in _rhythms(dataset)], select), time, who)


def _open(data: bytes) -> Any:
    from pydicom.filereader import dcmread, read_dataset

    content, file = data, BytesIO(data)
    if data[_PREAMBLE:].startswith(_MAGIC):
        file.seek(_PREAMBLE + len(_MAGIC))
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        if meta.get("TransferSyntaxUID") == _DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(), MAX_DICOM_BYTES + 1)
    elif not data.startswith((b"\x02\x00", b"\x08\x00")):  # old systems leave the preamble out
        raise Unusable("the file is not DICOM")
    if len(content) > MAX_DICOM_BYTES:
        raise Unusable(f"the DICOM file unpacks to more than the limit of {MAX_DICOM_BYTES // 2**20} MiB")
    if content.count(_ITEM) > MAX_ITEMS:
        raise Unusable(f"the DICOM file has more than the limit of {MAX_ITEMS:,} items")
    return dcmread(BytesIO(data), force=True)


def _rhythms(dataset: Any) -> list[int]:
    if not (groups := dataset.get("WaveformSequence")):
        raise Unusable("the DICOM file holds no waveform; it may be a picture or a PDF of one")
    strips = [n for n, group in enumerate(groups) if not _BEAT.search(group.get("MultiplexGroupLabel") or "")]
    if not strips:
        raise Unusable("the file holds no rhythm waveform")
    return [n for n in strips if groups[n].get("WaveformOriginality") == "ORIGINAL"] or strips[:1]


def _traces(dataset: Any, index: int) -> list[Trace]:
    from pydicom.waveforms.numpy_handler import multiplex_array

    group = dataset.WaveformSequence[index]
    samples, width = int(group.NumberOfWaveformSamples), int(group.NumberOfWaveformChannels)
    if group.WaveformSampleInterpretation in ("MB", "AB"):
        raise Unusable("the DICOM waveform is companded, as only audio is")

    @cache
    def stored() -> NDArray[Any]:
        if len(group.WaveformData) < samples * width * group.WaveformBitsAllocated // 8:
            raise Unusable(SHORT)
        values = multiplex_array(dataset, index, as_raw=True)
        values = values.byteswap() if dataset.original_encoding[1] is False else values
        padding = group.get("WaveformPaddingValue")
        return (
            np.where(values == np.frombuffer(padding, values.dtype)[0], np.nan, values) if padding else values
        )

    return [
        Trace(
            name=_name(channel),
            unit=str(_code(channel, "ChannelSensitivityUnitsSequence").get("CodeValue") or ""),
            rate_hz=float(group.SamplingFrequency),
            samples=samples,
            load=partial(lambda column: stored()[:, column], column),
            step=float(channel.get("ChannelSensitivity") or 0)
            * float(channel.get("ChannelSensitivityCorrectionFactor") or 1),
            offset=float(channel.get("ChannelBaseline") or 0),
            start_s=float(group.get("MultiplexGroupTimeOffset") or 0) / 1000,
        )
        for column, channel in enumerate(group.ChannelDefinitionSequence)
    ]


def _name(channel: Any) -> str:
    code = _code(channel, "ChannelSourceSequence")
    return _CODES.get(code.get("CodeValue")) or str(
        code.get("CodeMeaning") or channel.get("ChannelLabel") or ""
    )


def _code(channel: Any, sequence: str) -> Any:
    return (channel.get(sequence) or [{}])[0]
