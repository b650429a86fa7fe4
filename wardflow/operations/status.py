"""Quick answers about a workspace. They read neither data nor DVC, so they work during a run."""

from typing import Any

from wardflow.files import read_json
from wardflow.locks import is_held
from wardflow.registry.registry import Registry
from wardflow.registry.wording import unmet
from wardflow.workspace import Workspace


def workspace_status(workspace: Workspace) -> dict[str, Any]:
    registry = Registry.open(workspace)
    branches = {}
    for branch in workspace.params().branches:
        current = {"latest": registry.latest(branch), "champion": registry.champion(branch)}
        branches[branch] = {role: version and version.name for role, version in current.items()}
    return {
        "running": is_held(workspace, "run"),
        "last_run": read_json(workspace.last_run) if workspace.last_run.exists() else None,
        "branches": branches,
        "report": workspace.latest_report if workspace.latest_report.exists() else None,
    }


def list_versions(workspace: Workspace) -> list[dict[str, Any]]:
    registry = Registry.open(workspace)
    return [
        {
            "model": version.name,
            "status": registry.statuses[version.name],
            "unmet": unmet(verdict) if (verdict := registry.verdicts.get(version.name)) else [],
            "test_uses": verdict and verdict["test_uses"],
            "created": version.created,
            "synthetic": version.synthetic,
            "metrics": version.headline,
            "report": version.folder / "report.html",
        }
        for version in registry.versions.values()
    ]
