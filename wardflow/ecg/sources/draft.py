"""The `ecg` section that `init` writes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.sources.files_format import draft_labels
from wardflow.waveforms.lazy_hashes import LazyHashes


def draft_section(format: str, path: Path | str) -> dict[str, Any]:
    """The source and, for `files`, the table and columns that were found, so that they can be read and changed.

    No record is opened. A table that cannot be understood is left for `check` to explain.
    """
    section: dict[str, Any] = {"source": {"format": format, "path": str(path)}}
    folder = Path(path)
    if format == "files" and folder.is_dir():
        names = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
        with suppress(ConfigError, DataRefused):
            section["labels"] = draft_labels(Source(folder, LazyHashes(folder, names)))
    return section
