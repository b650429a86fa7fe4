"""A source export as a list of files and their hashes.

DVC hashes a stage's inputs only after the stage has run, so a file edited meanwhile would be recorded
with another file's results. Readers therefore take their bytes from `Source.read`, which checks them.
"""

import hashlib
import os
import stat
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wardflow.core.errors import ConfigError, SourceUnavailable
from wardflow.core.files import digest, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.parallel import spread
from wardflow.core.summary import ManifestSummary, write_summary

MEAN_PART_FILES = 1024
UNREADABLE = "unreadable"
_BLOCK_BYTES = 2**16
_FILES_PER_JOB = 8192
_AHEAD_FILES, _AHEAD_BYTES = 256, 2**18


@dataclass(frozen=True)
class Source:
    """Files below `root`, by relative POSIX name in sorted order, with their SHA-256."""

    root: Path
    hashes: Mapping[str, str]

    @classmethod
    def scan(cls, path: Path) -> "Source":
        """Hash the files of `list_files`."""
        root, names = list_files(path)
        parts = (names[first : first + _FILES_PER_JOB] for first in range(0, len(names), _FILES_PER_JOB))
        hashes = chain.from_iterable(
            spread(lambda part: [_hash(f"{root}/{name}") for name in read_ahead(root, part)], parts)
        )
        return cls(root, dict(zip(names, hashes, strict=True)))

    @classmethod
    def load(cls, folder: Path, path: Path) -> "Source":
        """The manifest stored in `folder`, for the export that now lies at `path`."""
        hashes = sorted(
            item for part in folder.glob("part-*.json") for item in read_json(part)["files"].items()
        )
        return cls(path if path.is_dir() else path.parent, dict(hashes))

    def save(self, folder: Path) -> None:
        """Store names and hashes. The root is left out, so moving an export reruns nothing.

        Parts end where a name's checksum says so, and new files leave the other parts as they were.
        """
        parts: list[dict[str, str]] = [{}]
        for name, value in self.hashes.items():
            parts[-1][name] = value
            if zlib.crc32(os.fsencode(name)) % MEAN_PART_FILES == 0:
                parts.append({})
        for part in filter(None, parts):
            write_json(folder / f"part-{digest(part)[:16]}.json", {"files": part})
        write_summary(folder, ManifestSummary(files=len(self.hashes), sha256=digest(dict(self.hashes))))

    def without(self, forgotten: Forgotten) -> "Source":
        kept = {name: value for name, value in self.hashes.items() if not forgotten.covers_file(name)}
        return Source(self.root, kept)

    @property
    def names(self) -> list[str]:
        return list(self.hashes)

    def size(self, name: str) -> int:
        """A file's bytes on disk, or 0 if it has gone: reading it gives the reason."""
        try:
            return os.stat(f"{self.root}/{name}").st_size
        except OSError:
            return 0

    def read(self, name: str) -> bytes:
        """A file's bytes, as they were hashed. Raises OSError for a file that could never be read."""
        self._require_readable(name)
        try:
            # Path objects and buffers cost more than a small file's bytes.
            with open(f"{self.root}/{name}", "rb", buffering=0) as file:
                data = file.readall()
        except FileNotFoundError:
            raise _changed() from None
        if hashlib.sha256(data).hexdigest() != self.hashes[name]:
            raise _changed()
        return data

    def verify(self, name: str) -> None:
        """Check a file that a library has just read by its path."""
        self._require_readable(name)
        if _hash(self.root / name) != self.hashes[name]:
            raise _changed()

    def _require_readable(self, name: str) -> None:
        if self.hashes[name] == UNREADABLE:
            raise PermissionError("the file cannot be opened")


def list_files(path: Path) -> tuple[Path, list[str]]:
    """A root, and the names of one file or of every file below a folder. Hidden files and folders are left out."""
    if not path.exists():
        raise ConfigError("The source path does not exist. Check it, and that its drive is mounted.")
    return (path, sorted(_walk(path))) if path.is_dir() else (path.parent, [path.name])


def read_ahead(root: Path, names: Sequence[str]) -> Iterator[str]:
    """The names, with the disk asked for a run of their files at once. One by one, small files take thrice as long."""
    for first in range(0, len(names), _AHEAD_FILES):
        run = names[first : first + _AHEAD_FILES]
        for name in run if sys.platform == "linux" else ():
            with suppress(OSError):  # Reading it will give the reason.
                descriptor = os.open(f"{root}/{name}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                try:
                    os.posix_fadvise(descriptor, 0, _AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)
        yield from run


def _changed() -> SourceUnavailable:
    return SourceUnavailable("The export changed while it was being read. Run again once it is complete.")


def _hash(path: Path | str) -> str:
    """As `files.sha256`, at half its cost for the small files that most exports consist of."""
    try:
        # Opening a pipe or a device would never return.
        if not stat.S_ISREG(os.stat(path).st_mode):
            return UNREADABLE
        descriptor, state = os.open(path, os.O_RDONLY), hashlib.sha256()
        try:
            while block := os.read(descriptor, _BLOCK_BYTES):
                state.update(block)
        finally:
            os.close(descriptor)
    except OSError:
        return UNREADABLE
    return state.hexdigest()


def _walk(root: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise SourceUnavailable(f"A folder of the source cannot be listed: {error.strerror}.") from None

    seen: set[str] = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        prefix = Path(folder).relative_to(root).as_posix()
        yield from (name if prefix == "." else f"{prefix}/{name}" for name in files if name[0] != ".")
