"""Hashes, atomic writes and the versioned JSON that everything stored uses."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wardflow.core.errors import ConfigError

FORMAT_VERSION = 1


def sha256(path: Path) -> str:
    """SHA-256 of every byte of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_tree(folder: Path) -> dict[str, str]:
    """SHA-256 of every file below a folder, by relative name."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256(path) for path in files}


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_plain).encode()).hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that replaces `path` in one step, so that a reader or a crash sees the old file or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def flush(folder: Path) -> None:
    """Force a folder to disk, so that a power cut cannot leave a committed name with no bytes behind it."""
    sync(*folder.rglob("*"), folder)


def sync(*paths: Path) -> None:
    """Force files to disk, and of folders their lists of names."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Store a mapping with the format's version. NumPy values are fine; NaN is not, so use None."""
    stored = {"format_version": FORMAT_VERSION, **content}
    write_text(path, json.dumps(stored, indent=1, allow_nan=False, default=_plain) + "\n")


def read_json(path: Path) -> Any:
    """Read what `write_json` stored. The caller states its type."""
    content = json.loads(path.read_bytes())
    require_format(content.pop("format_version"), path.name)
    return content


def require_format(version: int, name: str) -> None:
    """Refuse a file that a newer release wrote."""
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{name} has format version {version}, and this wardflow reads up to {FORMAT_VERSION}. "
            "Upgrade wardflow."
        )


def _plain(value: Any) -> Any:
    return value.tolist()
