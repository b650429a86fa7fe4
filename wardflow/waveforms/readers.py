"""Finding the records in a folder, and reading one whatever its kind. A new kind is one more Reader."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from posixpath import basename

from wardflow.core.manifest import Source
from wardflow.waveforms import wfdb_records
from wardflow.waveforms.calibration_pulse import without_pulse
from wardflow.waveforms.channels import lead_position
from wardflow.waveforms.formats import dicom, edf, xml_records
from wardflow.waveforms.recording import Recording, Select, Unusable


@dataclass(frozen=True)
class Reader:
    read: Callable[[Source, str, Select], Recording]
    """Raises Unusable with the true cause."""
    parts: Callable[[Source, str], list[str]] = lambda source, name: []
    """The other files that the record's own file refers to. It never raises for a bad record."""


_DICOM = Reader(dicom.read)
READERS = {
    ".hea": Reader(wfdb_records.read, wfdb_records.parts),
    ".dcm": _DICOM,
    ".dicom": _DICOM,
    ".xml": Reader(xml_records.read),
    ".edf": Reader(edf.read),
}
"""By the suffix of the file that stands for a record. A DICOM file may also have none."""
SUFFIXES = tuple(READERS)
NO_RECORD = f"no file is DICOM or ends in {', '.join(SUFFIXES)}"


def is_record(folder: Path, name: str) -> bool:
    suffix = _suffix(name)
    if suffix[1:].strip("0123456789") or basename(name).upper() == "DICOMDIR":
        return suffix in READERS
    return (folder / name).is_file() and dicom.looks_like(folder / name)


def can_name_patient(file: str) -> bool:
    """Whether files of this kind say whose ECG they hold."""
    return _suffix(file) != ".hea"


def parts(source: Source, file: str) -> list[str]:
    return READERS.get(_suffix(file), _DICOM).parts(source, file)


def find_records(source: Source) -> dict[str, list[str]]:
    """Each record's file with its parts. A segment of another record is no record of its own."""
    found = {name: parts(source, name) for name in source.names if is_record(source.root, name)}
    claimed = {part for names in found.values() for part in names}
    # Headers that name one another would otherwise all vanish without a word.
    return {
        name: names
        for name, names in found.items()
        if name not in claimed or any(part in found for part in names)
    }


def without_suffix(file: str) -> str:
    suffix = _suffix(file)
    return file[: -len(suffix)] if suffix in READERS else file


def record_ids(files: Iterable[str]) -> list[str]:
    """Each file's stem. Records that share a stem keep their folders in the id, and then their suffixes."""
    paths = {file: without_suffix(file) for file in files}
    stems = [path.rpartition("/")[2] for path in paths.values()]
    stem_uses, path_uses = Counter(stems), Counter(paths.values())
    return [
        stem if stem_uses[stem] == 1 else path if path_uses[path] == 1 else file
        for stem, (file, path) in zip(stems, paths.items(), strict=True)
    ]


def standard_leads(names: Sequence[str]) -> Sequence[int]:
    """Select the channels that are named as one of the twelve leads."""
    return _standard_leads(tuple(names))


def read_record(source: Source, file: str, select: Select = standard_leads) -> Recording:
    """The selected channels, less a calibration pulse at their end. Raises Unusable with the true cause."""
    recording = READERS.get(_suffix(file), _DICOM).read(source, file, select)
    return replace(recording, groups=tuple(map(without_pulse, recording.groups)))


def _suffix(file: str) -> str:
    _, dot, last = file.rpartition(".")
    return f".{last.lower()}" if dot and "/" not in last else ""


@lru_cache(maxsize=256)
def _standard_leads(names: tuple[str, ...]) -> tuple[int, ...]:
    columns = tuple(column for column, name in enumerate(names) if lead_position(name) is not None)
    if not columns:
        raise Unusable("no channel is named as a standard lead", ", ".join(names))
    return columns
