"""Housekeeping after a run: DVC's cache, old logs, and what killed processes left."""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from wardflow.core.dvc_repo import blocking_dvc_commands
from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.dvc_repo.lock_file import LockFile, Tracked
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import read_json, write_json
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace, model_data
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import INDEX, VersionData

# Enough that a parameter changed and changed back is restored, not trained again.
RECENT_RUNS = 3
_RECENT = "recent-runs.json"


def prune_cache(workspace: Workspace) -> None:
    """Keep what versions pin, what DVC tracks, and the last few runs' outputs. The caller holds the run lock."""
    version_data = VersionData(Registry.open(workspace))
    cache, blobs = version_data.cache, version_data.all_blobs()
    cache.pin(blobs)
    if cache.is_shared:
        return
    runs = _recent_runs(workspace)
    write_json(workspace.state / _RECENT, {"runs": runs})
    with blocking_dvc_commands(workspace):
        for path in unneeded_cache_files(version_data, blobs, chain(cache.tracked_outputs(), *runs)):
            path.unlink(missing_ok=True)


def unneeded_cache_files(
    version_data: VersionData, blobs: set[Blob], outputs: Iterable[Tracked]
) -> list[Path]:
    """The workspace's cached files that can go once only `blobs` are pinned and only `outputs` are kept."""
    cache = version_data.cache
    if cache.is_shared:
        ours = cache.files_for(
            version_data.all_blobs() | cache.pinned(), chain(*_recent_runs(cache.workspace))
        )
    else:
        ours = cache.all_files()
    return sorted(ours - cache.files_for(blobs, outputs))


def cache_leftovers(version_data: VersionData, blobs: set[Blob], lock: LockFile) -> list[Path]:
    """What a removal deletes from the cache: all but `blobs` and the outputs in `lock`, so earlier runs go too."""
    run_records = [] if version_data.cache.is_shared else [version_data.cache.run_records]
    return [*unneeded_cache_files(version_data, blobs, lock.outputs()), *run_records]


def prune_leftovers(workspace: Workspace) -> None:
    """Delete logs past `runs.keep_logs_days`, and scratch folders that nothing has touched for two days."""
    ages = {workspace.logs: workspace.params().runs.keep_logs_days, workspace.data / "scratch": 2}
    for parent, days in ages.items():
        for folder in parent.glob("*/"):
            with suppress(FileNotFoundError):
                newest = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
                if time.time() - newest > days * 24 * 3600:
                    shutil.rmtree(folder)


def prune_removed_models(workspace: Workspace) -> None:
    """Delete the working data of models that params.yaml no longer has. Their versions stay."""
    params = workspace.params()
    for branch in params.branches:
        for folder in (workspace.data / branch / "models").glob("*/"):
            if params.models.get(folder.name) != branch:
                stores = (workspace.data / "store").glob(f"{folder.name}_*")
                for path in (
                    *(store for store in stores if store.name.rpartition("_")[0] == folder.name),
                    folder,
                ):
                    shutil.rmtree(path)


def mend_pinned_files(workspace: Workspace) -> None:
    """Put back damaged pinned files of the newest versions, where a working copy still has their exact bytes."""
    registry = Registry.open(workspace)
    version_data = VersionData(registry)
    for version in filter(None, map(registry.latest, registry.models)):
        source, data = (
            workspace.data / version.branch,
            workspace.root / model_data(version.branch, version.model),
        )
        # It may have been retired. Of other faults `audit verify` will tell.
        with suppress(ConfigError, VerificationFailed):
            version.verify()
            _mend(version_data, version_data.index(version), [data / "register" / INDEX])
            for name, blob in version_data.files(version).items():
                _mend(
                    version_data,
                    blob,
                    [source / name, data / "register" / name, version.folder / "model" / name],
                )
    if not version_data.cache.pinned() and registry.versions:
        version_data.cache.pin(version_data.all_blobs())


def _mend(version_data: VersionData, blob: Blob, copies: list[Path]) -> None:
    for path in copies:
        if version_data.cache.fault(blob) and path.is_file() and Blob.of(path) == blob:
            version_data.cache.put(path)
            progress(f"Mended the pinned file {version_data.shown(blob)} from an intact copy")


def _recent_runs(workspace: Workspace) -> list[list[Tracked]]:
    """The outputs of each of the last few runs, ending with those in dvc.lock."""
    path, now = workspace.state / _RECENT, LockFile.read(workspace).outputs()
    runs = [run for run in (read_json(path)["runs"] if path.exists() else []) if run != now]
    return [*runs, now][-RECENT_RUNS:]
