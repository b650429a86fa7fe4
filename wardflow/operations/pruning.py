"""Housekeeping after a run: DVC's cache, old logs, and what killed processes left."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from wardflow.config.params import BRANCHES
from wardflow.dvc_repo import open_repo
from wardflow.errors import ConfigError, VerificationFailed
from wardflow.files import read_json, write_json, write_text
from wardflow.progress import progress
from wardflow.registry.holdings import INDEX, Holdings
from wardflow.registry.pins import Blob
from wardflow.registry.registry import Registry
from wardflow.workspace import Workspace

# Enough that a parameter changed and changed back is restored, not trained again.
RECENT_RUNS = 3


def prune_cache(workspace: Workspace, keep_runs: int = RECENT_RUNS) -> None:
    """Keep what versions pin, and the outputs of the last `keep_runs` runs. The caller holds the run lock."""
    holdings = Holdings(Registry.open(workspace))
    holdings.cache.pin(holdings.all_blobs())
    if not holdings.cache.folder.resolve().is_relative_to(workspace.root):
        return  # A cache elsewhere may hold other projects' files.
    outs = {out["md5"]: out for run in _recent_runs(workspace, keep_runs) for out in run}
    recent = workspace.data / "recent.dvc"
    kept = [
        {**out, "path": f"recent/{name}"} for name, out in outs.items() if holdings.cache.path(name).exists()
    ]
    try:
        if kept:
            write_text(recent, yaml.safe_dump({"outs": kept}))
        with open_repo(workspace) as repo:
            repo.gc(workspace=True, force=True)
    finally:
        recent.unlink(missing_ok=True)
    if keep_runs == 1:
        shutil.rmtree(holdings.cache.folder / "runs", ignore_errors=True)


def prune_leftovers(workspace: Workspace) -> None:
    """Logs past `runs.keep_logs_days`, and scratch folders that nothing has touched for two days."""
    ages = {workspace.logs: workspace.params().runs.keep_logs_days, workspace.data / "scratch": 2}
    for parent, days in ages.items():
        for folder in parent.glob("*/"):
            with suppress(FileNotFoundError):
                newest = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
                if time.time() - newest > days * 24 * 3600:
                    shutil.rmtree(folder)


def mend_pins(workspace: Workspace) -> None:
    """Put back damaged pinned files of the newest versions, where a working copy still has their exact bytes."""
    registry = Registry.open(workspace)
    holdings = Holdings(registry)
    for version in filter(None, map(registry.latest, BRANCHES)):
        data = workspace.data / version.branch
        with suppress(
            ConfigError, VerificationFailed
        ):  # It was retired, or `audit verify` will say what is wrong.
            version.verify()
            _mend(holdings, holdings.index(version), [data / "register" / INDEX])
            for name, blob in holdings.files(version).items():
                _mend(
                    holdings, blob, [data / name, data / "register" / name, version.folder / "model" / name]
                )
    if not holdings.cache.pinned() and registry.versions:
        holdings.cache.pin(holdings.all_blobs())


def _mend(holdings: Holdings, blob: Blob, copies: list[Path]) -> None:
    for path in copies:
        if holdings.cache.fault(blob) and path.is_file() and Blob.of(path) == blob:
            holdings.cache.put(path)
            progress(f"Mended the pinned file {holdings.shown(blob)} from an intact copy")


def read_lock(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_bytes()) if path.exists() else {"schema": "2.0", "stages": {}}


def _recent_runs(workspace: Workspace, count: int) -> list[list[dict[str, Any]]]:
    path = workspace.state / "recent-runs.json"
    now = [
        out for stage in read_lock(workspace.root / "dvc.lock")["stages"].values() for out in stage["outs"]
    ]
    runs = [run for run in (read_json(path)["runs"] if path.exists() else []) if run != now]
    runs = [*runs, now][-count:]
    write_json(path, {"runs": runs})
    return runs
