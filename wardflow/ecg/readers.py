"""Finding the records in a folder, and reading one whatever its kind. A new kind is one more Reader."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from posixpath import basename, splitext

from wardflow.ecg import wfdb_records
from wardflow.ecg.leads import lead_position
from wardflow.ecg.recording import Recording, Select, Unusable
from wardflow.manifest import Source


@dataclass(frozen=True)
class Reader:
    read: Callable[[Source, str, Select], Recording]
    """Raises Unusable with the true cause."""
    parts: Callable[[Source, str], list[str]]
    """The other files that the record's own file refers to. It never raises for a bad record."""


READERS = {".hea": Reader(wfdb_records.read, wfdb_records.parts)}
"""By the suffix of the file that stands for a record."""
SUFFIXES = tuple(READERS)
NO_RECORD = f"no file ends in {' or '.join(SUFFIXES)}"


def is_record(folder: Path, name: str) -> bool:
    return _suffix(name) in READERS


def names_patient(file: str) -> bool:
    """Whether files of this kind say whose ECG they hold."""
    return _suffix(file) != ".hea"


def parts(source: Source, file: str) -> list[str]:
    return READERS[_suffix(file)].parts(source, file)


def find_records(source: Source) -> dict[str, list[str]]:
    """Each record's file with its parts. A segment of another record is no record of its own."""
    found = {name: parts(source, name) for name in source.names if _suffix(name) in READERS}
    claimed = {part for names in found.values() for part in names}
    # Headers that name one another would otherwise all vanish without a word.
    return {
        name: names
        for name, names in found.items()
        if name not in claimed or any(part in found for part in names)
    }


def record_ids(files: Iterable[str]) -> list[str]:
    """Each file's stem. Records that share a stem keep their folders in the id."""
    paths = [splitext(file)[0] for file in files]
    uses = Counter(map(basename, paths))
    return [basename(path) if uses[basename(path)] == 1 else path for path in paths]


def standard_leads(names: Sequence[str]) -> Sequence[int]:
    """Select the channels that are named as one of the twelve leads."""
    return _standard_leads(tuple(names))


def read_record(source: Source, file: str, select: Select = standard_leads) -> Recording:
    return READERS[_suffix(file)].read(source, file, select)


def _suffix(file: str) -> str:
    return splitext(file)[1].lower()


@lru_cache(maxsize=256)
def _standard_leads(names: tuple[str, ...]) -> tuple[int, ...]:
    columns = tuple(column for column, name in enumerate(names) if lead_position(name) is not None)
    if not columns:
        raise Unusable("no channel is named as a standard lead", ", ".join(names))
    return columns
