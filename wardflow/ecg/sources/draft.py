"""The `ecg` section that `init` writes."""

from pathlib import Path
from typing import Any

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.core.progress import progress
from wardflow.ecg.sources.files_format import draft_labels
from wardflow.tabular.encoding import UTF_8
from wardflow.waveforms.lazy_hashes import LazyHashes


def draft_section(format: str, path: Path | str, encoding: str = UTF_8) -> dict[str, Any]:
    """The source and, for `files`, the table and columns that were found, so that they can be read and changed.

    No record is opened. A table that cannot be understood is left for `check` to explain.
    """
    section: dict[str, Any] = {"source": {"format": format, "path": str(path), "encoding": encoding}}
    folder = Path(path)
    if format == "files" and folder.is_dir():
        names = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
        try:
            section["labels"] = draft_labels(Source(folder, LazyHashes(folder, names)), encoding)
            progress("The ECGs' table of labels and its columns are under ecg.labels.")
        except (ConfigError, DataRefused):
            progress("Warning: no table of ECG labels could be read. `check` says why.")
    return section
