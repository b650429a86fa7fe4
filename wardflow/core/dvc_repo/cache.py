"""DVC's cache, which holds the stages' outputs and the files that versions keep.

A version's files (its manifest, ingested data, members and model) are pinned: data/pinned.dvc lists them all, so
`dvc gc` keeps them and `dvc push` sends them. A pin for each version would slow every DVC command as versions
pile up.
"""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import yaml

from wardflow.core.dvc_repo import open_repo
from wardflow.core.dvc_repo.lock_file import Tracked
from wardflow.core.files import replacing, sha256, write_text
from wardflow.core.workspace import Workspace

DEFAULT_FOLDER = ".dvc/cache"
LISTING_SUFFIX = ".dir"
"""Ends the checksum of a folder, which the cache holds as a listing of its files."""


class Blob(NamedTuple):
    """A file by its content. DVC finds it by MD5; only SHA-256 is trusted to verify it."""

    sha256: str
    md5: str

    @classmethod
    def of(cls, path: Path) -> "Blob":
        return cls(sha256(path), md5(path))


def md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _is_intact(path: Path) -> bool:
    return path.exists() and md5(path) == path.parent.name + path.name.removesuffix(LISTING_SUFFIX)


class Cache:
    """DVC's cache, in its documented layout."""

    def __init__(self, workspace: Workspace) -> None:
        from dvc.config import Config

        self.workspace = workspace
        moved_to = Config(str(workspace.root / ".dvc"))["cache"].get("dir")
        self.folder = Path(moved_to or workspace.root / DEFAULT_FOLDER)
        self.run_records = self.folder / "runs"
        """DVC's run cache: the outputs that each stage gave for earlier inputs."""
        self.pin_file = workspace.data / "pinned.dvc"

    @property
    def is_shared(self) -> bool:
        """Whether it lies outside the workspace, where it may hold other projects' files."""
        return not self.folder.resolve().is_relative_to(self.workspace.root)

    def path(self, checksum: str) -> Path:
        return self.folder / "files" / "md5" / checksum[:2] / checksum[2:]

    def put(self, path: Path) -> Blob:
        """Keep a file, mending the cache's copy if that is damaged."""
        blob = Blob.of(path)
        if self.fault(blob):
            with replacing(self.path(blob.md5)) as draft:
                shutil.copyfile(path, draft)
                draft.chmod(0o444)
        return blob

    def fault(self, blob: Blob) -> str | None:
        """Say whether a file was "removed" or "changed". None if it is intact."""
        path = self.path(blob.md5)
        if not path.is_file():
            return "removed"
        return None if sha256(path) == blob.sha256 else "changed"

    def discard_damaged(self, listing: str | None = None) -> bool:
        """Delete the files of one cached folder, or of all, that do not match their MD5. True if any did not."""
        paths = self.folder.glob("files/md5/*/*") if listing is None else self._with_contents(listing)
        damaged = [path for path in paths if not _is_intact(path)]
        for path in damaged:
            path.unlink(missing_ok=True)
        return bool(damaged)

    def pin_texts(self, blobs: Iterable[Blob]) -> dict[Path, str]:
        """DVC's listing of a folder that holds these files, and the pin that points to the listing."""
        entries = [{"md5": blob.md5, "relpath": blob.sha256} for blob in sorted(set(blobs))]
        listing = json.dumps(entries, sort_keys=True)
        checksum = hashlib.md5(listing.encode(), usedforsecurity=False).hexdigest() + LISTING_SUFFIX
        out = {"md5": checksum, "nfiles": len(entries), "hash": "md5", "path": "pinned"}
        return {self.path(checksum): listing, self.pin_file: yaml.safe_dump({"outs": [out]}, sort_keys=False)}

    def pin(self, blobs: Iterable[Blob]) -> None:
        """Protect these files, and no others, from `dvc gc`."""
        for path, text in self.pin_texts(blobs).items():
            write_text(path, text)

    def draft_pin(self, blobs: Iterable[Blob], scratch: Path) -> dict[Path, Path]:
        """The files that `pin` would write, as drafts in `scratch`."""
        drafts: dict[Path, Path] = {}
        for path, text in self.pin_texts(blobs).items():
            write_text(drafts.setdefault(path, scratch / path.name), text)
        return drafts

    def all_files(self) -> set[Path]:
        """Every cached file, finished or not."""
        return {*self.folder.glob("files/md5/*/*"), *self.folder.glob("files/md5/*.tmp")}

    def files_for(self, pinned: Collection[Blob], outputs: Iterable[Tracked]) -> set[Path]:
        """The cached files that a pin of these blobs needs, and those of these outputs."""
        listing, _ = self.pin_texts(pinned)
        checksums = {blob.md5 for blob in pinned} | {output["md5"] for output in outputs}
        return {listing}.union(*map(self._with_contents, checksums))

    def tracked_outputs(self) -> list[Tracked]:
        """What `dvc gc --workspace` would keep: the stages' outputs, the pin, and what a user gave to `dvc add`."""
        with open_repo(self.workspace) as repo:
            return [
                {"path": out.def_path, "md5": out.hash_info.value} for out in repo.index.outs if out.hash_info
            ]

    def _with_contents(self, checksum: str) -> set[Path]:
        """A cached file or, if it lists a folder, that and the folder's files."""
        path = self.path(checksum)
        listed = (
            json.loads(path.read_bytes()) if checksum.endswith(LISTING_SUFFIX) and _is_intact(path) else []
        )
        return {path, *(self.path(entry["md5"]) for entry in listed)}

    def pinned(self) -> set[Blob]:
        """What the pin protects now. Nothing, if it or its listing is damaged."""
        try:
            checksum = yaml.safe_load(self.pin_file.read_bytes())["outs"][0]["md5"]
            blobs = {
                Blob(entry["relpath"], entry["md5"]) for entry in json.loads(self.path(checksum).read_bytes())
            }
            if all(path.read_bytes() == text.encode() for path, text in self.pin_texts(blobs).items()):
                return blobs
        except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
            pass
        return set()
