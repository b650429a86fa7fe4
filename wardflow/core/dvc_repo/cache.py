"""The files that versions keep in DVC's cache: their ingested data, manifests, members and models.

One pin, data/pinned.dvc, lists them all, so `dvc gc` keeps them and `dvc push` sends them. A pin for each
version would slow every DVC command as versions pile up.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import yaml

from wardflow.core.files import replacing, sha256, write_text
from wardflow.core.workspace import Workspace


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


def _matches(path: Path) -> bool:
    return path.exists() and md5(path) == path.parent.name + path.name.removesuffix(".dir")


class Cache:
    """DVC's cache, in its documented layout."""

    def __init__(self, workspace: Workspace) -> None:
        from dvc.config import Config

        self.workspace = workspace
        dvc_dir = workspace.root / ".dvc"
        self.folder = Path(Config(str(dvc_dir))["cache"].get("dir") or dvc_dir / "cache")
        self.pin_file = workspace.data / "pinned.dvc"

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
        path = self.path(blob.md5)
        if not path.is_file():
            return "removed"
        return None if sha256(path) == blob.sha256 else "changed"

    def discard_damaged(self, listing: str | None = None) -> bool:
        """Delete the files of one cached folder, or of all, that do not match their MD5. True if any did not."""
        paths = self.folder.glob("files/md5/*/*") if listing is None else self.with_contents(listing)
        damaged = [path for path in paths if not _matches(path)]
        for path in damaged:
            path.unlink(missing_ok=True)
        return bool(damaged)

    def pin_texts(self, blobs: Iterable[Blob]) -> dict[Path, str]:
        """DVC's listing of a folder that holds these files, and the pin that points to the listing."""
        entries = [{"md5": blob.md5, "relpath": blob.sha256} for blob in sorted(set(blobs))]
        listing = json.dumps(entries, sort_keys=True)
        checksum = hashlib.md5(listing.encode(), usedforsecurity=False).hexdigest() + ".dir"
        out = {"md5": checksum, "nfiles": len(entries), "hash": "md5", "path": "pinned"}
        return {self.path(checksum): listing, self.pin_file: yaml.safe_dump({"outs": [out]}, sort_keys=False)}

    def pin(self, blobs: Iterable[Blob]) -> None:
        for path, text in self.pin_texts(blobs).items():
            write_text(path, text)

    def draft_pin(self, blobs: Iterable[Blob], scratch: Path) -> dict[Path, Path]:
        """The files that `pin` would write, as drafts in `scratch`."""
        drafts: dict[Path, Path] = {}
        for path, text in self.pin_texts(blobs).items():
            write_text(drafts.setdefault(path, scratch / path.name), text)
        return drafts

    def with_contents(self, checksum: str) -> set[Path]:
        """A cached file or, if it lists a folder, that and the folder's files."""
        path = self.path(checksum)
        listed = json.loads(path.read_bytes()) if checksum.endswith(".dir") and _matches(path) else []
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
