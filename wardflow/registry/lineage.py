"""What a version records of where it came from."""

import platform
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import TypeVar

from wardflow.core.dvc_repo.lock_file import LockFile
from wardflow.core.files import digest
from wardflow.core.workspace import Workspace
from wardflow.registry.record import Environment, StageRecord, Stamp

Value = TypeVar("Value")


def step_of(stage: str) -> str:
    """The step of icu_trees and of kidney_trees is trees."""
    return stage.rpartition("_")[2]


def by_step(stages: Mapping[str, Value]) -> dict[str, Value]:
    """Rekey a mapping from one model's stages to their steps."""
    return {step_of(name): stage for name, stage in stages.items()}


def cohort_steps(stages: Mapping[str, StageRecord]) -> list[str]:
    """The steps of a record that lead from the export's files to what the model learnt from."""
    steps = (step for step, stage in by_step(stages).items() if stage["folder"].startswith("data/"))
    return [step for step in steps if step not in ("manifest", "evaluate")]


def describe_stages(
    workspace: Workspace,
    outputs: Mapping[str, Path],
    stamps: Mapping[str, Stamp],
    hashes: Mapping[str, Mapping[str, str]],
) -> dict[str, StageRecord]:
    """The record of each stage, given its output folder, its stamp and the `hash_tree` of that folder."""
    lock = LockFile.read(workspace)
    makers = {lock.paths_written(name)[0]: name for name in outputs}
    return {
        name: {
            "after": [makers[path] for path in lock.paths_read(name) if path in makers],
            "folder": folder.relative_to(workspace.root).as_posix(),
            **stamps[name],
            "outputs": sorted(hashes[name].values()),
        }
        for name, folder in outputs.items()
    }


def fingerprint(hashes: Mapping[str, Mapping[str, str]], scoring_code: Mapping[str, str]) -> str:
    """Digest the stages' files and the code that scores. The manifest, which lists unread files too, is left out."""
    outputs = {name: files for name, files in hashes.items() if step_of(name) != "manifest"}
    return digest([outputs, scoring_code])


def environment() -> Environment:
    return {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": dict(sorted((package.name.lower(), package.version) for package in distributions())),
    }
