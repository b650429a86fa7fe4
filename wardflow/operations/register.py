"""Turns a finished run of a branch into a version."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wardflow.config.document import parse_params
from wardflow.config.governance import Governed
from wardflow.config.operations import Operated
from wardflow.core.branch import load_branch_model, stored_data
from wardflow.core.files import hash_tree, sha256, write_json, write_text
from wardflow.core.progress import progress
from wardflow.core.splits import require_disjoint
from wardflow.core.workspace import Workspace
from wardflow.icu.outcomes.definition import outcome_of
from wardflow.operations.contracts import CONTRACT, write_contract
from wardflow.operations.probe import write_probe
from wardflow.registry import lineage
from wardflow.registry.cache import Blob
from wardflow.registry.published import read_summaries
from wardflow.registry.registry import Registry, change
from wardflow.registry.succession import public_results
from wardflow.registry.version import RECORD, ROUNDED, TESTED_AS, Version
from wardflow.registry.version_data import MEMBERS, VersionData
from wardflow.reports.model import Subject, render_report

# With these and the parameters, every other stage can be run again.
PINNED_STEPS = ("manifest", "ingest")


def register_version(
    workspace: Workspace,
    branch: str,
    outputs: Mapping[str, Path],
    stamps: Mapping[str, Path],
    params: Mapping[str, Any],
    scoring: Mapping[str, Any],
    out: Path,
) -> Version:
    """A new version from the stages' outputs, or the newest one if it has equal outputs and scoring code.

    `scoring` has the hashes of the `code` that makes scores, and the versions of its `libraries`.
    The cohort's members and the index of pinned files are left in `out`, as spare copies.
    """
    stages = lineage.describe_stages(workspace, outputs, stamps)
    fingerprint = lineage.fingerprint(stages, scoring["code"])
    registry = Registry.open(workspace)
    version_data, latest = VersionData(registry), registry.latest(branch)
    files = _put_in_cache(version_data, branch, outputs, out)
    pinned = version_data.keep(files, out)
    if latest and latest.fingerprint == fingerprint and latest.name not in registry.retired:
        return latest

    # Only a run adds versions, and stages run one at a time, so the number stays free.
    number = latest.number + 1 if latest else 1
    results, tested_as = public_results(
        version_data, branch, read_summaries(outputs.values()), lineage.public(stages), files
    )
    facts = {
        "model": f"{branch}@{number}",
        "fingerprint": fingerprint,
        "synthetic": workspace.is_synthetic(branch),
        "headline": results["evaluate"]["headline"],
        TESTED_AS: tested_as,
        "outcome": outcome_of(
            parse_params(params).branch(branch), results["evaluate"].get("labels", ())
        ).words,
    }
    own = {
        key: value
        for key, value in params[branch].items()
        if key not in Governed.model_fields | Operated.model_fields
    }
    record = {
        **facts,
        "params": {"seed": params["seed"], "split": params["split"], branch: own},
        "stages": lineage.public(stages),
        "scoring": scoring,
        "environment": lineage.environment(),
        ROUNDED: True,
    }
    with workspace.scratch() as scratch:
        draft = scratch / "version"
        for folder in outputs.values():
            if folder.is_relative_to(workspace.root / "models"):
                shutil.copytree(folder, draft / "model" / folder.name)
        model = load_branch_model(branch, draft / "model")
        write_probe(model, draft)
        write_contract(model, outputs[f"{branch}_ingest"], out / MEMBERS, draft / CONTRACT)
        write_json(draft / "report.json", results)
        write_text(draft / "report.html", render_report([Subject(record, results, facts["outcome"])]))
        lineage.write_lock(workspace, list(outputs), draft / "stages.lock")
        write_json(draft / RECORD, {**record, "pinned": pinned, "files": hash_tree(draft)})
        with change(workspace) as pending:
            # Pinned first: a crash here protects too much, never too little.
            version_data.cache.pin({*version_data.all_blobs(), pinned, *files.values()})
            pending.events.append({"event": "registered", "sha256": sha256(draft / RECORD), **facts})
            pending.replace[workspace.registry / branch / str(number)] = draft
    progress(f"registered {facts['model']}")
    return Registry.open(workspace).versions[facts["model"]]


def _put_in_cache(
    version_data: VersionData, branch: str, outputs: Mapping[str, Path], out: Path
) -> dict[str, Blob]:
    workspace = version_data.registry.workspace
    members = stored_data(branch).members(workspace.data / branch)
    require_disjoint(members)
    members.to_parquet(out / MEMBERS, index=False, compression="zstd")
    files = {MEMBERS: version_data.cache.put(out / MEMBERS)}
    for folder in outputs.values():
        if folder.name in PINNED_STEPS or folder.is_relative_to(workspace.root / "models"):
            files |= version_data.put_tree(folder)
    return files
