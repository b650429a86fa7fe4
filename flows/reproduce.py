"""Trains a version again from its pinned data, in a scratch workspace, and compares."""

import subprocess
import sys
from pathlib import Path
from typing import Literal, TypedDict

from wardflow.config.document import parse_params
from wardflow.core.errors import WardflowError
from wardflow.core.files import hash_tree, read_json
from wardflow.core.own_code.sources import own_code_below
from wardflow.core.privacy import rounded_figure
from wardflow.core.progress import progress
from wardflow.core.results import EvaluatedFigures
from wardflow.core.summary import read_summary
from wardflow.core.workspace import Workspace
from wardflow.flows.local_server import temporary_server
from wardflow.flows.prefect_adapter import as_flow, as_task
from wardflow.operations.audit.diff import Changes, changes
from wardflow.registry.lineage import by_step, step_of
from wardflow.registry.record import Stamp
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import PINNED_STEPS, VersionData
from wardflow.tasks.create import create_workspace
from wardflow.tasks.engine.stamp import stamp_file
from wardflow.tasks.engine.warm import warm_process
from wardflow.tasks.table import STAMP, stage_table

# Another processor, thread count or library rounds differently, and training amplifies it.
TOLERANCE = 0.02


class Reproduction(TypedDict):
    model: str
    verdict: Literal["identical", "within tolerance", "different"]
    """The tolerance is that of each headline figure."""
    stages_that_differ: list[str]
    metrics: dict[str, tuple[float, float | None]]
    """Each headline figure then and now."""
    tolerance: float
    code_that_differs: list[str]
    libraries_that_differ: Changes
    patients_forgotten_since: int


def reproduce(workspace: str | Path, model: str) -> Reproduction:
    """Train a version again with the installed wardflow and its own copy of the user's code, and compare."""
    place = Workspace.open(workspace)
    registry = Registry.open(place)
    version = registry.resolve(model)
    version.verify()
    record, params = version.record(), parse_params(version.record()["params"])
    params = params.model_copy(update={version.branch: params.branch(version.branch).respelt()})
    table = stage_table(params)
    recorded = by_step(record["stages"])
    # The scratch workspace has the version's settings as its branch's own model.
    stages = {
        stage.step.name: stage
        for stage in table.values()
        if stage.branch and stage.step.name not in (*PINNED_STEPS, "register", "gate")
    }
    steps = [step for step in stages if step in recorded]
    with place.scratch() as folder:
        scratch = create_workspace(folder, params)
        for own in own_code_below(version.folder):
            own.write_files(scratch.root)
        VersionData(registry).check_out(version, ["ingest"], scratch.data / version.branch)
        with temporary_server(scratch), warm_process(scratch.root):
            _run_stages(scratch, [STAMP, *(stage.name for stage in stages.values())])
        stamps: dict[str, Stamp] = {
            step: read_json(scratch.root / stamp_file(stages[step].name)) for step in steps
        }
        made = {step: sorted(hash_tree(scratch.root / stages[step].out).values()) for step in steps}
        exact = read_summary(scratch.root / stages["evaluate"].out, EvaluatedFigures)
    headline = {name: value and rounded_figure(name, value) for name, value in exact["headline"].items()}
    differing = [
        name
        for name, stage in record["stages"].items()
        if made.get(step_of(name), stage["outputs"]) != stage["outputs"]
    ]
    figures = {
        name: (value, headline.get(name)) for name, value in version.headline.items() if value is not None
    }
    close = bool(figures) and all(
        now is not None and abs(now - then) <= TOLERANCE for then, now in figures.values()
    )
    code: Changes = {}
    libraries: Changes = {}
    for step in steps:
        code |= changes(recorded[step]["code"], stamps[step]["code"])
        libraries |= changes(recorded[step]["libraries"], stamps[step]["libraries"])
    return {
        "model": version.name,
        "verdict": "identical" if not differing else "within tolerance" if close else "different",
        "stages_that_differ": differing,
        "metrics": figures,
        "tolerance": TOLERANCE,
        "code_that_differs": sorted(code),
        "libraries_that_differ": libraries,
        "patients_forgotten_since": sum(
            entry["event"] == "forgot" and version.name in entry["versions"] for entry in registry.history
        ),
    }


def _run_stages(scratch: Workspace, names: list[str]) -> None:
    def run(name: str) -> None:
        command = [sys.executable, "-P", "-m", "wardflow.tasks", name]
        if code := subprocess.run(command, cwd=scratch.root, check=False).returncode:
            raise WardflowError(f"{name} could not be run again: it ended with exit code {code}.")
        progress(f"{name}: ran")

    def in_order() -> None:
        for name in names:
            as_task(name, run)(name)

    as_flow("reproduce", in_order)()
