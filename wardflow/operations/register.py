"""Turns a finished run of a model into a version."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wardflow.config.branch import BranchSettings
from wardflow.config.params import Params
from wardflow.core.branch import branch_named
from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.dvc_repo.lock_file import LockFile
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree, read_json, sha256, write_json, write_text
from wardflow.core.progress import progress
from wardflow.core.splits import require_disjoint
from wardflow.core.workspace import Workspace, model_data
from wardflow.operations.contracts import CONTRACT, write_contract
from wardflow.operations.pages.version import Subject, render_report
from wardflow.operations.probe import write_probe
from wardflow.registry import lineage
from wardflow.registry.entries import Seal
from wardflow.registry.published import read_summaries
from wardflow.registry.record import CodeRecord, Provenance, VersionFacts, VersionRecord
from wardflow.registry.registry import Registry, change
from wardflow.registry.succession import public_results
from wardflow.registry.version import RECORD, Version
from wardflow.registry.version_data import MEMBERS, PINNED_STEPS, VersionData


@dataclass(frozen=True)
class Training:
    """A finished run of one model."""

    model: str
    params: Params
    """As the stages saw them."""
    outputs: Mapping[str, Path]
    stamps: Mapping[str, Path]
    """Both by the name of the stage."""
    scoring: CodeRecord
    """The code that makes scores."""


def require_own_name(registry: Registry, model: str, branch: str) -> None:
    """Refuse a model whose name has versions from another branch."""
    if registry.models.get(model, branch) != branch:
        raise ConfigError(
            f"The versions of {model} are of the branch {registry.models[model]}. Choose another name."
        )


def register_version(workspace: Workspace, training: Training, out: Path) -> Version:
    """A new version from the stages' outputs, or the newest one if it has equal outputs and scoring code.

    The cohort's members and the index of pinned files are left in `out`, as spare copies.
    """
    name, params, outputs = training.model, training.params, training.outputs
    branch, config = branch_named(params.models[name]), params.model(name)
    hashes = {stage: hash_tree(folder) for stage, folder in outputs.items()}
    stamps = {stage: read_json(path) for stage, path in training.stamps.items()}
    stages = lineage.describe_stages(workspace, outputs, stamps, hashes)
    fingerprint = lineage.fingerprint(hashes, training.scoring["code"])
    registry = Registry.open(workspace)
    require_own_name(registry, name, branch.name)
    version_data, latest = VersionData(registry), registry.latest(name)
    members = branch.stored().members(workspace.root / model_data(branch.name, name))
    files = _put_in_cache(version_data, members, outputs, out)
    pinned = version_data.put_index(files, out)
    if latest and latest.fingerprint == fingerprint and latest.name not in registry.retired:
        return latest

    # Only a run adds versions, and it adds one at a time, so the number stays free.
    number = latest.number + 1 if latest else 1
    results, tested_as = public_results(
        version_data, name, branch.name, read_summaries(outputs.values()), stages, files
    )
    facts: VersionFacts = {
        "model": f"{name}@{number}",
        "branch": branch.name,
        "fingerprint": fingerprint,
        "synthetic": workspace.is_synthetic(branch.name),
        "headline": results["evaluate"]["headline"],
        "tested_as": tested_as,
        "outcome": branch.outcome(config, results).words,
    }
    # The keys that every branch has say how a model is operated, and not how it was made.
    own = config.model_dump(mode="json", exclude=set(BranchSettings.model_fields))
    record: Provenance = {
        **facts,
        "params": {**params.model_dump(mode="json", include={"seed", "split"}), branch.name: own},
        "stages": stages,
        "scoring": training.scoring,
        "reader_revision": branch.reader_revision,
        "environment": lineage.environment(),
        "rounded": True,
    }
    with workspace.scratch() as scratch:
        draft = scratch / "version"
        for folder in outputs.values():
            if folder.is_relative_to(workspace.root / "models"):
                shutil.copytree(folder, draft / "model" / folder.name)
        model = branch.load(draft / "model")
        write_probe(model, draft)
        write_contract(model, lineage.by_step(outputs)["ingest"], out / MEMBERS, draft / CONTRACT)
        write_json(draft / "report.json", results)
        write_text(
            draft / "report.html",
            render_report([Subject(branch.name, record, results, facts["outcome"], config)]),
        )
        LockFile.read(workspace).only(outputs).write(draft / "stages.lock")
        sealed: VersionRecord = {**record, "pinned": list(pinned), "files": hash_tree(draft)}
        write_json(draft / RECORD, sealed)
        with change(workspace) as pending:
            # Pinned first: a crash here protects too much, never too little.
            version_data.cache.pin({*version_data.all_blobs(), pinned, *files.values()})
            # The empty seal tells mypy that `facts` holds none of its keys.
            pending.events.append(
                {"event": "registered", "sha256": sha256(draft / RECORD), **facts, **Seal()}
            )
            pending.replace[workspace.registry / name / str(number)] = draft
    progress(f"registered {facts['model']}")
    return Registry.open(workspace).versions[facts["model"]]


def _put_in_cache(
    version_data: VersionData, members: pd.DataFrame, outputs: Mapping[str, Path], out: Path
) -> dict[str, Blob]:
    workspace = version_data.registry.workspace
    require_disjoint(members)
    members.to_parquet(out / MEMBERS, index=False, compression="zstd")
    files = {MEMBERS: version_data.cache.put(out / MEMBERS)}
    for folder in outputs.values():
        if folder.name in PINNED_STEPS or folder.is_relative_to(workspace.root / "models"):
            files |= version_data.put_tree(folder)
    return files
