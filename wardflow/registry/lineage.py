"""What a version records of where it came from."""

import platform
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from wardflow.core.dvc_repo.lock_file import LockFile
from wardflow.core.files import digest, hash_tree, read_json
from wardflow.core.workspace import Workspace


def step_of(stage: str) -> str:
    """The step of icu_trees and of kidney_trees is trees."""
    return stage.rpartition("_")[2]


def by_step(stages: Mapping[str, Any]) -> dict[str, Any]:
    return {step_of(name): stage for name, stage in stages.items()}


def cohort_steps(stages: Mapping[str, Any]) -> list[str]:
    """The steps of a record that lead from the export's files to what the model learnt from."""
    steps = (step for step, stage in by_step(stages).items() if stage["folder"].startswith("data/"))
    return [step for step in steps if step not in ("manifest", "evaluate")]


def describe_stages(
    workspace: Workspace, outputs: Mapping[str, Path], stamps: Mapping[str, Path]
) -> dict[str, Any]:
    """For each stage: what it read, its parameters, code and libraries, and the SHA-256 of what it wrote."""
    lock = LockFile.read(workspace)
    makers = {lock.paths_written(name)[0]: name for name in outputs}
    return {
        name: {
            "after": [makers[path] for path in lock.paths_read(name) if path in makers],
            "folder": folder.relative_to(workspace.root).as_posix(),
            **read_json(stamps[name]),
            "outputs": hash_tree(folder),
        }
        for name, folder in outputs.items()
    }


def fingerprint(stages: Mapping[str, Any], scoring_code: Mapping[str, str]) -> str:
    """The manifest is left out: a file that no reader takes changes nothing."""
    outputs = {name: stage["outputs"] for name, stage in stages.items() if step_of(name) != "manifest"}
    return digest([outputs, scoring_code])


def environment() -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": dict(sorted((package.name.lower(), package.version) for package in distributions())),
    }


def public(stages: Mapping[str, Any]) -> dict[str, Any]:
    """The names of data files can derive from identifiers, so the record keeps only their hashes."""
    return {name: {**stage, "outputs": sorted(stage["outputs"].values())} for name, stage in stages.items()}
