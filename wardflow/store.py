"""Work that outlives a stage's outputs, which DVC clears before each run: parsed batches, checkpoints."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wardflow.files import digest, hash_tree, read_json, write_json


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

    def cached(self, key: Any, build: Callable[[Path], object]) -> Path:
        """The folder that `build` fills for this key. An unfinished or damaged one is built again."""
        entry = self.folder(key)
        content, seal = entry / "content", entry / "seal.json"
        try:
            if read_json(seal)["files"] == hash_tree(content):
                return content
        except (OSError, ValueError, KeyError):
            pass
        shutil.rmtree(entry)
        content.mkdir(parents=True)
        build(content)
        write_json(seal, {"files": hash_tree(content)})
        return content

    def prune(self) -> None:
        """Drop the entries that this run did not ask for."""
        for entry in self._folder.glob("*"):
            if entry.name not in self._used:
                shutil.rmtree(entry)
