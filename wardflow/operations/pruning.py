"""Frees DVC's cache of what no version pins and no recent run made."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from wardflow.dvc_repo import open_repo
from wardflow.files import read_json, write_json, write_text
from wardflow.registry.holdings import Holdings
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
