"""Turns a finished run of a branch into a version."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from wardflow.files import hash_tree, read_json, sha256, write_json, write_text
from wardflow.progress import progress
from wardflow.registry import lineage
from wardflow.registry.registry import Registry, change
from wardflow.registry.version import RECORD, Version
from wardflow.reports.model import Subject, render_report
from wardflow.workspace import Workspace


def register_version(
    workspace: Workspace, branch: str, outputs: Mapping[str, Path], stamps: Mapping[str, Path]
) -> Version:
    """A new version from the stages' outputs, or the newest one if it came from equal outputs."""
    stages = lineage.describe_stages(workspace, outputs, stamps)
    fingerprint = lineage.fingerprint(stages)
    latest = Registry.open(workspace).latest(branch)
    if latest and latest.fingerprint == fingerprint:
        return latest

    # Only a run adds versions, and stages run one at a time, so the number stays free.
    number = latest.number + 1 if latest else 1
    name, draft = f"{branch}@{number}", workspace.data / "version-draft"
    shutil.rmtree(draft, ignore_errors=True)
    results = {}
    for folder in outputs.values():
        if (folder / "summary.json").exists():
            results[folder.name] = read_json(folder / "summary.json")
        if folder.is_relative_to(workspace.root / "models"):
            shutil.copytree(folder, draft / "model" / folder.name)
    facts = {
        "model": name,
        "fingerprint": fingerprint,
        "synthetic": workspace.is_synthetic(branch),
        "headline": results["evaluate"]["headline"],
    }
    record = {**facts, "stages": stages, "environment": lineage.environment()}
    write_json(draft / "report.json", results)
    write_text(draft / "report.html", render_report([Subject(record, results)]))
    lineage.write_pins(workspace, list(outputs), draft, name)
    write_json(draft / RECORD, {**record, "files": hash_tree(draft)})

    with change(workspace) as pending:
        pending.events.append({"event": "registered", "sha256": sha256(draft / RECORD), **facts})
        pending.folders[f"{branch}/{number}"] = draft
    progress(f"registered {name}")
    return Registry.open(workspace).versions[name]
