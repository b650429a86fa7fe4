"""Which data each version holds today, after the removals that the history authorises."""

import shutil
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from wardflow.errors import ConfigError, VerificationFailed
from wardflow.files import read_json, write_json
from wardflow.registry.pins import Blob, Cache
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

MEMBERS = "members.parquet"


class Holdings:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.cache = Cache(registry.workspace)

    def keep(self, files: Mapping[str, Path], scratch: Path) -> dict[str, object]:
        """Put files in the cache, and return what a version records of them.

        Names can derive from identifiers, so they go in a private index and the record gets hashes only.
        """
        blobs = {name: self.cache.put(path) for name, path in files.items()}
        write_json(scratch / "index.json", {"files": blobs})
        return {"index": self.cache.put(scratch / "index.json"), "files": sorted(set(blobs.values()))}

    def current(self, blob: Blob) -> Blob:
        """What stands for a file since patients were removed from it."""
        for replaced in self._replacements:
            blob = Blob(*replaced.get(blob.sha256, blob))
        return blob

    def blobs(self, version: Version) -> list[Blob]:
        if version.name in self.registry.retired:
            return []
        return self.of_record(version.record()["pinned"])

    def of_record(self, pinned: Mapping[str, Any]) -> list[Blob]:
        return [self.current(Blob(*pair)) for pair in (pinned["index"], *pinned["files"])]

    def all_blobs(self) -> set[Blob]:
        return {blob for version in self.registry.versions.values() for blob in self.blobs(version)}

    def files(self, version: Version) -> dict[str, Blob]:
        """A version's pinned files by name, such as ingest/summary.json."""
        if version.name in self.registry.retired:
            raise ConfigError(f"{version.name} was retired, and its data are gone.")
        index = read_json(self.checked(Blob(*version.record()["pinned"]["index"])))
        return {name: self.current(Blob(*pair)) for name, pair in index["files"].items()}

    def checked(self, blob: Blob) -> Path:
        if fault := self.cache.fault(blob):
            raise VerificationFailed(
                f"The pinned file {self.shown(blob)} was {fault}. Restore it from a backup."
            )
        return self.cache.path(blob.md5)

    def shown(self, blob: Blob) -> Path:
        path, root = self.cache.path(blob.md5), self.registry.workspace.root
        return path.relative_to(root) if path.is_relative_to(root) else path

    def check_out(self, version: Version, parts: Iterable[str], folder: Path) -> None:
        """Copy the files of parts such as "ingest" below `folder`."""
        wanted = set(parts)
        for name, blob in self.files(version).items():
            if name.partition("/")[0] in wanted:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.checked(blob), folder / name)

    @cached_property
    def _replacements(self) -> list[dict[str, list[str]]]:
        return [entry["replaced"] for entry in self.registry.history if entry["event"] == "forgot"]
