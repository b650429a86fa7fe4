"""Housekeeping after a run: DVC's cache, old logs, and what killed processes left."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from wardflow.core.dvc_repo import open_repo
from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import read_json, write_json, write_text
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace, model_data
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import INDEX, VersionData

# Enough that a parameter changed and changed back is restored, not trained again.
RECENT_RUNS = 3
_RECENT = "recent-runs.json"


def prune_cache(workspace: Workspace) -> None:
    """Keep what versions pin, and the outputs of the last few runs. The caller holds the run lock."""
    version_data = VersionData(Registry.open(workspace))
    version_data.cache.pin(version_data.all_blobs())
    if not version_data.cache.folder.resolve().is_relative_to(workspace.root):
        return  # A cache elsewhere may hold other projects' files.
    runs = _recent_runs(workspace)
    write_json(workspace.state / _RECENT, {"runs": runs})
    outs = {out["md5"]: out for run in runs for out in run}
    recent = workspace.data / "recent.dvc"
    kept = [
        {**out, "path": f"recent/{name}"}
        for name, out in outs.items()
        if version_data.cache.path(name).exists()
    ]
    try:
        if kept:
            write_text(recent, yaml.safe_dump({"outs": kept}))
        with open_repo(workspace) as repo:
            repo.gc(workspace=True, force=True)
    finally:
        recent.unlink(missing_ok=True)


def unneeded_cache_files(version_data: VersionData, blobs: set[Blob], lock: dict[str, Any]) -> list[Path]:
    """What can go once only these files are pinned, and `lock` stands for dvc.lock."""
    cache, workspace = version_data.cache, version_data.registry.workspace
    needed = {*(cache.path(blob.md5) for blob in blobs), *cache.pin_texts(blobs)}
    needed = needed.union(*(cache.with_contents(out["md5"]) for out in _outs(lock)))
    if cache.folder.resolve().is_relative_to(workspace.root):
        ours = {
            *cache.folder.glob("files/md5/*/*"),
            *cache.folder.glob("files/md5/*.tmp"),
            cache.folder / "runs",
        }
    else:  # A cache elsewhere may hold other projects' files.
        outs = (cache.with_contents(out["md5"]) for run in _recent_runs(workspace) for out in run)
        ours = {cache.path(blob.md5) for blob in version_data.all_blobs() | cache.pinned()}.union(*outs)
    return sorted(ours - needed)


def prune_leftovers(workspace: Workspace) -> None:
    """Logs past `runs.keep_logs_days`, and scratch folders that nothing has touched for two days."""
    ages = {workspace.logs: workspace.params().runs.keep_logs_days, workspace.data / "scratch": 2}
    for parent, days in ages.items():
        for folder in parent.glob("*/"):
            with suppress(FileNotFoundError):
                newest = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
                if time.time() - newest > days * 24 * 3600:
                    shutil.rmtree(folder)


def prune_removed_models(workspace: Workspace) -> None:
    """The working data of models that params.yaml no longer has. Their versions stay."""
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


def mend_pins(workspace: Workspace) -> None:
    """Put back damaged pinned files of the newest versions, where a working copy still has their exact bytes."""
    registry = Registry.open(workspace)
    version_data = VersionData(registry)
    for version in filter(None, map(registry.latest, registry.models)):
        source, data = (
            workspace.data / version.branch,
            workspace.root / model_data(version.branch, version.model),
        )
        with suppress(
            ConfigError, VerificationFailed
        ):  # It was retired, or `audit verify` will say what is wrong.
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


def read_lock(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_bytes()) if path.exists() else {"schema": "2.0", "stages": {}}


def _outs(lock: dict[str, Any]) -> list[dict[str, Any]]:
    return [out for stage in lock["stages"].values() for out in stage["outs"]]


def _recent_runs(workspace: Workspace) -> list[list[dict[str, Any]]]:
    path, now = workspace.state / _RECENT, _outs(read_lock(workspace.root / "dvc.lock"))
    runs = [run for run in (read_json(path)["runs"] if path.exists() else []) if run != now]
    return [*runs, now][-RECENT_RUNS:]
