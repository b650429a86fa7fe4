"""Hash a source's files only when they are read, so that scoring one record does not scan its whole archive."""

import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from wardflow.core.files import sha256
from wardflow.core.manifest import UNREADABLE

# File systems keep times no coarser than this, so a later change to an older file shows in its status.
_SETTLED_S = 3


class LazyHashes(Mapping[str, str]):
    """Files that are hashed when first asked for: one record may lie among a million. It lists only `names`."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder = folder
        self._names = [name for name in dict.fromkeys(names) if (folder / name).is_file()]
        self._hashes: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self._hashes:
            if not (self._folder / name).is_file():
                raise KeyError(name)
            try:
                self._hashes[name] = _hash(self._folder / name)
            except OSError:
                self._hashes[name] = UNREADABLE
        return self._hashes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _hash(path: Path) -> str:
    """An archive's table takes longer to hash than a record to score, and seldom changes between two calls."""
    status = path.stat()
    if time.time() - status.st_ctime < _SETTLED_S:
        return sha256(path)
    return _remembered(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=16)
def _remembered(path: Path, *_status: int) -> str:
    return sha256(path)
