"""The records of a folder, and the one loop that reads them, for training and for scoring."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.parallel import spread
from wardflow.core.progress import tally
from wardflow.core.store import Build, Store
from wardflow.waveforms.lazy_hashes import LazyHashes
from wardflow.waveforms.readers import (
    SUFFIXES,
    can_name_patient,
    find_records,
    is_record,
    parts,
    read_record,
    record_ids,
)
from wardflow.waveforms.recording import Unusable

ALL_FORGOTTEN = (
    "Each record is a forgotten patient's, or has the name of one of theirs and names no other patient."
)

Parse = Callable[[Source, list[str], Path], None]
"""Reads the records that these files stand for, and writes the result to the folder."""


class Record(NamedTuple):
    file: str
    record_id: str
    own_files: list[str]
    """Those that no other record needs, which go when its patient is forgotten."""


@dataclass(frozen=True)
class Archive:
    source: Source
    parts: Mapping[str, list[str]]
    """By the file that stands for each record, the other files that it needs."""

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(source, find_records(source))

    @classmethod
    def for_scoring(
        cls, path: Path, tables: Sequence[str], table_levels: int, suffixes: Sequence[str] = SUFFIXES
    ) -> Self:
        """Every record in a folder, or one record named by any of its files or by its stem.

        For one record no folder is listed. Its source starts at the nearest of the `table_levels` folders above
        it that has one of the `tables`.
        """
        if not (file := _one_record(path, suffixes)):
            return cls.of(Source.scan(path))
        above = (up for up in file.parents[:table_levels] if any((up / name).is_file() for name in tables))
        root = next(above, file.parent)
        name = file.relative_to(root).as_posix()
        source = Source(root, LazyHashes(root, [name, *tables]))
        return cls(source, {name: parts(source, name)})

    def where(self, is_kept: Callable[[str], bool]) -> Self:
        """The records whose files pass a test."""
        return type(self)(self.source, {file: rest for file, rest in self.parts.items() if is_kept(file)})

    def wfdb_only(self) -> Self:
        return self.where(lambda file: file.lower().endswith(".hea"))

    def records(self, branch: str, patients: Mapping[str, str | None], forgotten: Forgotten) -> list[Record]:
        """All but the forgotten. `patients` has each file's patient, as far as a table names them."""
        users, found = Counter(part for names in self.parts.values() for part in names), []
        for (file, others), record_id in zip(self.parts.items(), record_ids(self.parts), strict=True):
            patient = patients.get(file)
            has_name = forgotten.covers(branch, None, record_id) or forgotten.covers_file(file)
            if has_name and patient is None:
                patient = self._own_patient(file)
            if not forgotten.covers_recording(patient, record_id, has_their_name=has_name):
                found.append(Record(file, record_id, [file, *(part for part in others if users[part] == 1)]))
        return found

    def _own_patient(self, file: str) -> str | None:
        try:
            return read_record(self.source, file).patient.patient_id
        except Unusable as problem:
            return problem.patient_id


@dataclass(frozen=True)
class Parser:
    """How a branch turns a batch of records into stored files."""

    parse: Parse
    noun: str
    """Of the records, in progress messages."""
    settings: object = None
    """All that `parse` depends on besides the files, as a JSON value."""


def read_batches(
    archive: Archive,
    batches: Sequence[Sequence[Record]],
    parser: Parser,
    forgotten: Forgotten,
    out: Path,
    store: Store | None,
) -> Iterator[tuple[Sequence[Record], Path]]:
    """Each batch with the folder that the parser has filled for it. Batches are spread over the cores.

    One whose files are unchanged is taken from the store. Without a store, as in scoring, the folders lie in `out`
    until the last has been yielded.
    """
    jobs = [_job(archive, [record.file for record in batch], parser, forgotten) for batch in batches]
    done, total = 0, sum(map(len, batches))
    out.mkdir(parents=True, exist_ok=True)
    folders = store.cached_each(jobs) if store else _built_for_now([build for _, build in jobs], out)
    for batch, folder in zip(batches, folders, strict=True):
        yield batch, folder
        done += len(batch)
        tally("Read", done, total, parser.noun)


def _job(archive: Archive, files: list[str], parser: Parser, forgotten: Forgotten) -> tuple[object, Build]:
    """A batch's key in the store, and what fills its folder."""
    source = archive.source
    needed = (part for file in files for part in (file, *archive.parts[file]))
    hashes = {part: source.hashes[part] for part in needed if part in source.hashes}
    # Only the parser learns of a forgotten patient whom a record's own file names.
    marks = sorted(forgotten.marks) if forgotten and any(map(can_name_patient, files)) else []
    # The parser sees only the files in the key, so a reused batch cannot be stale.
    return [files, hashes, marks, parser.settings], partial(parser.parse, Source(source.root, hashes), files)


def _built_for_now(builds: Sequence[Build], out: Path) -> Iterator[Path]:
    with TemporaryDirectory(dir=out) as work:
        yield from spread(_build, [(build, Path(work, str(number))) for number, build in enumerate(builds)])


def _build(job: tuple[Build, Path]) -> Path:
    build, folder = job
    folder.mkdir(exist_ok=True)
    build(folder)
    return folder


def _one_record(path: Path, suffixes: Sequence[str]) -> Path | None:
    """The file that stands for the record, given that file, another of its stem, or the bare stem."""
    if path.is_dir():
        return None
    stem = path.with_suffix("") if path.exists() else path
    candidates = [path, *(Path(f"{stem}{suffix}") for suffix in suffixes)]
    return next(
        (file.absolute() for file in candidates if file.is_file() and is_record(file.parent, file.name)), None
    )
