"""The one table of stages. dvc.yaml and the Prefect flow are both made from it."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import yaml

from wardflow.config.params import Params
from wardflow.core.branch import branch_named
from wardflow.core.errors import ConfigError, suggest
from wardflow.core.workspace import SYNTHETIC, model_data
from wardflow.tasks import common, demo
from wardflow.tasks.engine.stage import Stage, Step
from wardflow.tasks.engine.stamp import STAMPS, stamp_file

STAMP = "stamp"
SOURCE_STEPS = ("manifest", "ingest", "validate")
"""These run once for a branch. Every other step runs once for each of its models."""


def stage_table(params: Params) -> dict[str, Stage]:
    """The stages of the configured sources and models, each after those that it reads. All follow `stamp`."""
    made_up = ("seed", "synthetic", *(f"{branch}.source.format" for branch in params.branches))
    synthetic = Stage("synthetic", Step("synthetic", demo.synthetic, params=made_up), SYNTHETIC)
    stages = [synthetic] if params.synthetic else []
    for branch in params.branches:
        stages += _branch_stages(params, branch)
    gates = tuple(stage.name for stage in stages if stage.step.name == "gate")
    branches = tuple(map(branch_named, params.branches))
    pages = tuple(page for branch in branches for page in (branch.overview, branch.report))
    stages.append(
        Stage("report", Step("report", common.report, uses=pages, cache=False), "reports/latest", gates)
    )
    if taken := params.models.keys() & {
        STAMP,
        *(n for stage in stages for n in (stage.name, stage.step.name)),
    }:
        raise ConfigError(f"params.yaml: the model {min(taken)!r} has the name of a stage. Choose another.")
    return {stage.name: stage for stage in stages}


def _branch_stages(params: Params, branch: str) -> Iterator[Stage]:
    steps = _steps(branch, after_synthetic=params.synthetic is not None)

    def stage(step: Step, model: str, absent: Collection[str] = ()) -> Stage:
        def name(other: str) -> str:
            return other if other == "synthetic" else f"{branch if other in SOURCE_STEPS else model}_{other}"

        folder = f"models/{model}" if step.weights else model_data(branch, model or branch)
        after = tuple(name(other) for other in step.after if other not in absent)
        return Stage(name(step.name), step, f"{folder}/{step.name}", after, branch, model)

    yield from (stage(step, "") for step in steps if step.name in SOURCE_STEPS)
    for model in (branch, *params.branch(branch).models):
        config = params.model(model)
        absent = [step.name for step in steps if not step.when(config)]
        yield from (stage(step, model, absent) for step in steps if step.name not in (*SOURCE_STEPS, *absent))


def _steps(branch: str, *, after_synthetic: bool) -> list[Step]:
    """The `STEPS` of the branch's file in this package, with those that every branch has."""
    own: dict[str, Step] = {step.name: step for step in import_module(f"{__package__}.{branch}").STEPS}
    # A branch whose source need not be files brings its own manifest step.
    manifest = replace(
        own.pop("manifest", Step("manifest", common.manifest)),
        after=("synthetic",) if after_synthetic else (),
        params=(f"{branch}.source", f"{branch}.feed"),
        always=True,
    )
    pages = (branch_named(branch).overview, branch_named(branch).report, branch_named(branch).rounding)
    register = Step(
        "register", common.register, ("manifest", *own), uses=pages, cache=False, writes_history=True
    )
    # A verdict holds for one champion, which DVC does not track.
    criteria = (f"{branch}.gate", f"{branch}.promotion")
    gate = Step(
        "gate",
        common.gate,
        ("register", "ingest", "evaluate"),
        criteria,
        always=True,
        cache=False,
        writes_history=True,
    )
    return [manifest, *own.values(), register, gate]


def upstream(table: dict[str, Stage], targets: list[str]) -> dict[str, Stage]:
    """The targets and all that they need. A target is a stage, a branch, a model, or a step of all of them."""
    wanted = set()
    for target in targets:
        found = {name for name, s in table.items() if target in (name, s.branch, s.model, s.step.name)}
        if not found or not target:
            raise ConfigError(f"There is no stage {target!r}. {suggest(target, table)}")
        wanted |= found
    for name in reversed(table):
        if name in wanted:
            wanted.update(table[name].after)
    return {name: stage for name, stage in table.items() if name in wanted}


def render_dvc_yaml(table: dict[str, Stage]) -> str:
    stages: dict[str, Any] = {STAMP: {"cmd": _command(STAMP), "outs": [STAMPS], "always_changed": True}}
    for name, stage in table.items():
        stages[name] = {
            "cmd": _command(name),
            "deps": [stamp_file(name), *(table[before].out for before in stage.after)],
            "outs": [stage.out if stage.step.cache else {stage.out: {"cache": False}}],
            **({"always_changed": True} if stage.step.always else {}),
        }
    return (
        "# Generated by wardflow from its stage table; edits are overwritten.\n"
        "# A stage's stamp holds its parameters and the hashes of its code.\n"
        + yaml.safe_dump({"stages": stages}, sort_keys=False)
    )


def _command(name: str) -> str:
    # -P keeps the workspace off the import path.
    return f"python3 -P -m wardflow.tasks {name}"
