"""Where `check --out` writes what it has read. The files are patient data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.branch import Branch, DryRun
from wardflow.core.errors import ConfigError
from wardflow.core.files import replacing
from wardflow.core.workspace import Workspace

_MARK = {b"written_by": b"wardflow check"}


def require_room(workspace: Workspace, branches: Sequence[Branch[Any, Any]], out: Path) -> None:
    """Refuse, before the work is done, a folder in which writing would harm the user's own files."""
    if any(path.exists() and not path.is_dir() for path in (out, *out.parents)):
        raise ConfigError("--out must name a folder, and this is a file.")
    for branch in branches:
        if out.resolve().is_relative_to(workspace.source_path(branch.name).resolve()):
            raise ConfigError(
                f"--out lies in {branch.name}.source.path, where its files would be read as part of the export. "
                "Name another folder."
            )
        for name in branch.files_as_read:
            if (out / name).exists() and not _is_ours(out / name):
                raise ConfigError(f"--out holds a {name} that `check` did not write. Name another folder.")


def write_as_read(
    branch: Branch[Any, Any], source: DryRun[Any], models: Mapping[str, DryRun[Any]], out: Path
) -> str:
    """Write a branch's files, for their owner's eyes only. Returns a sentence that says what was written."""
    if not branch.files_as_read:
        return (
            f"{branch.name}: --out has no files for this branch. What it sets aside or leaves out is listed in "
            f"data/quarantine/{branch.name}."
        )
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, rows in zip(branch.files_as_read, branch.as_read(source, models), strict=True):
        with replacing(out / name) as draft:
            draft.touch(mode=0o600)
            with pq.ParquetWriter(draft, rows.schema.with_metadata(_MARK), compression="zstd") as writer:
                for batch in rows:
                    writer.write_batch(batch)
    return f"{branch.name}: wrote {' and '.join(branch.files_as_read)} to {out}. They hold patient data."


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and pq.read_schema(path).metadata == _MARK
    except pa.ArrowInvalid:
        return False
