"""Which data each version holds today, after the removals that the history authorises."""

import shutil
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wardflow.core.dvc_repo.cache import Blob, Cache
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import read_json, write_json
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

if TYPE_CHECKING:
    import pandas as pd

INDEX = "index.json"
MEMBERS = "members.parquet"
PINNED_STEPS = ("manifest", "ingest")
"""With their outputs and the parameters, every other stage can be run again."""


class VersionData:
    """The versions' pinned files. Each version has an index in DVC's cache, which lists its files there by name."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.cache = Cache(registry.workspace)

    def put_index(self, files: Mapping[str, Blob], scratch: Path) -> Blob:
        """Store the index of files that are in the cache.

        Names can derive from identifiers, so they stay in this private index, and records hold its hash.
        """
        write_json(scratch / INDEX, {"files": dict(sorted(files.items()))})
        return self.cache.put(scratch / INDEX)

    def put_tree(self, folder: Path) -> dict[str, Blob]:
        """Put a folder's files in the cache. Their names begin with the folder's."""
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder.parent).as_posix(): self.cache.put(path) for path in files}

    def index(self, version: Version) -> Blob:
        """The index that a version was registered with, or the one that `forget` last put in its place."""
        return Blob(*(self._amended.get(version.name) or version.record()["pinned"]))

    def files(self, version: Version) -> dict[str, Blob]:
        """A version's pinned files by name, such as ingest/summary.json."""
        if version.name in self.registry.retired:
            raise ConfigError(f"{version.name} was retired, and its data are gone.")
        return {
            name: Blob(*pair) for name, pair in read_json(self.checked(self.index(version)))["files"].items()
        }

    def members(self, version: Version) -> "pd.DataFrame":
        """A version's cohort, as `StoredData.members` gave it."""
        import pandas as pd

        return pd.read_parquet(self.checked(self.files(version)[MEMBERS]))

    def blobs(self, version: Version) -> list[Blob]:
        return (
            []
            if version.name in self.registry.retired
            else [self.index(version), *self.files(version).values()]
        )

    def all_blobs(self, but_for: Collection[Version] = ()) -> set[Blob]:
        """What must stay pinned. Where a damaged record cannot say, that is all that is pinned now."""
        blobs: set[Blob] = set()
        for version in self.registry.versions.values():
            try:
                blobs.update(() if version in but_for else self.blobs(version))
            except (VerificationFailed, OSError, ValueError, KeyError):
                blobs |= self.cache.pinned()
        return blobs

    def checked(self, blob: Blob) -> Path:
        """The path of a pinned file, after checking its hash."""
        if fault := self.cache.fault(blob):
            raise VerificationFailed(f"The pinned file {self.shown(blob)} was {fault}.")
        return self.cache.path(blob.md5)

    def shown(self, blob: Blob) -> Path:
        """The path of a pinned file, for a message."""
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
    def _amended(self) -> dict[str, list[str]]:
        return self.registry.amended_versions()
