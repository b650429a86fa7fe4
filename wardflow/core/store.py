"""Work that outlives a stage's outputs, which DVC clears before each run: parsed batches, checkpoints."""

import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from wardflow.core.files import digest, hash_tree, read_json, write_json
from wardflow.core.parallel import spread

Build = Callable[[Path], object]

_CONTENT, _SEAL = "content", "seal.json"


class Store:
    """Folders keyed by content. `stamp` (the stage's code and parameters) is part of every key."""

    def __init__(self, folder: Path, stamp: str = "") -> None:
        self._folder = folder
        self._stamp = stamp
        self._used: set[str] = set()

    def folder(self, key: Any) -> Path:
        """A folder that survives an interruption, for checkpoints. `key` is any JSON value."""
        name = digest([self._stamp, key])
        self._used.add(name)
        path = self._folder / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def cached(self, key: Any, build: Build) -> Path:
        """The folder that `build` fills for this key. An unfinished or damaged one is built again."""
        return filled(self.folder(key), build)

    def cached_each(self, jobs: Iterable[tuple[Any, Build]]) -> Iterator[Path]:
        """`cached` for each key and its `build`, in order. Those that are not in the store are spread."""
        entries = [(self.folder(key), build) for key, build in jobs]
        missing = {entry: build for entry, build in entries if not _is_whole(entry)}
        built = spread(lambda job: filled(*job), missing.items())
        for entry, _ in entries:
            yield next(built) if missing.pop(entry, None) else entry / _CONTENT
        next(built, None)  # Lets the workers go.

    def prune(self) -> None:
        """Drop the entries that this run did not ask for."""
        for entry in self._folder.glob("*"):
            if entry.name not in self._used:
                shutil.rmtree(entry)


def filled(entry: Path, build: Build) -> Path:
    """Have `build` fill an entry from `Store.folder`, unless it is whole, and return the folder of its content."""
    if not _is_whole(entry):
        for old in entry.glob("*/"):
            shutil.rmtree(old, ignore_errors=True)
        # A cluster's worker may still be writing its own draft, for a run that was killed.
        draft = entry / uuid.uuid4().hex
        draft.mkdir()
        build(draft)
        write_json(entry / _SEAL, {"files": hash_tree(draft)})
        draft.rename(entry / _CONTENT)
    return entry / _CONTENT


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _CONTENT).is_dir() and read_json(entry / _SEAL)["files"] == hash_tree(
            entry / _CONTENT
        )
    except (OSError, ValueError, KeyError):
        return False
