"""Listing an export's files, and reading one that is not the workspace's own source.

Readers are imported only where they are needed, so that a run with nothing to do stays quick.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.icu.config import IcuData, IcuSource, is_database

if TYPE_CHECKING:
    from wardflow.icu.sources.interface import ReadOptions


def list_export(
    path: str,
    source: IcuSource,
    forgotten: Forgotten,
    root: Path,
    snapshot_folder: Path,
    increments: Sequence[Path] = (),
    options: "ReadOptions | None" = None,
) -> tuple[Source, Forgotten]:
    """The export's files, and `forgotten` with the stays and ids that they and the increments link to it.

    A database's tables are first written to `snapshot_folder`.
    """
    files = None if is_database(path) else Source.scan(root / Path(path).expanduser()).without(forgotten)
    if files is not None and not forgotten:
        return files, forgotten
    from wardflow.icu.sources.catalog import format_of
    from wardflow.icu.sources.interface import FOR_TRAINING

    form, options = format_of(source), options or FOR_TRAINING
    if files is not None:
        forgotten = form.link_forgotten(files, source, options, increments, forgotten)
        return files.without(forgotten), forgotten
    shutil.rmtree(snapshot_folder, ignore_errors=True)
    forgotten = form.snapshot(path, source, options, increments, forgotten, root, snapshot_folder)
    return Source.scan(snapshot_folder), forgotten


def ingest_export(
    path: str | Path, config: IcuData, out: Path, forgotten: Forgotten, options: "ReadOptions"
) -> Forgotten:
    """Like the steps `manifest` and `ingest`, leaving no trace outside `out`. Returns the linked `forgotten`."""
    from wardflow.icu.sources.catalog import format_of

    form = format_of(config.source)
    form.check_path(str(path))
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out) as work:
        files, forgotten = list_export(
            str(path), config.source, forgotten, Path(), Path(work) / "snapshot", options=options
        )
        form.ingest(files, config, Store(Path(work) / "store"), out, forgotten, None, options)
    return forgotten
