"""`wardflow check`: the stages as far as each model's labels, tried in a scratch folder."""

from dataclasses import replace
from pathlib import Path

from wardflow.core.branch import DryRun, branch_named
from wardflow.core.check_report import CheckReport
from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.operations.feed import compare_with_earlier
from wardflow.tasks.engine.stage import Run, Stage
from wardflow.tasks.table import stage_table


def check_sources(workspace: Workspace) -> dict[str, CheckReport]:
    """A report for each model. That of a branch's own model begins with its source."""
    params, reports = workspace.params(), dict[str, CheckReport]()
    table = stage_table(params)
    for name in params.branches:
        branch, stages = branch_named(name), [stage for stage in table.values() if stage.branch == name]
        with workspace.scratch() as folder:
            source, refusal = _try(workspace, table, [stage for stage in stages if not stage.model], folder)
            tried = DryRun(params.model(name), source, workspace.quarantine / name)
            found = branch.describe_source(tried) if "validate" in source else CheckReport()
            reports[name] = replace(found, refusal=refusal)
            for stage in (stage for stage in stages if stage.step.name == "labels" and not refusal):
                labels, why = _try(workspace, table, [stage], folder)
                tried = DryRun(params.model(stage.model), source | labels, workspace.quarantine / stage.model)
                before = reports.get(stage.model, CheckReport())
                reports[stage.model] = before + replace(branch.describe_labels(tried), refusal=why)
    return reports


def _try(
    workspace: Workspace, table: dict[str, Stage], stages: list[Stage], folder: Path
) -> tuple[dict[str, Path], str | None]:
    """The folder of each step that was begun, and why the last one refused the data, if it did."""
    params, outputs = workspace.params(), {}
    for stage in stages:
        run = Run.of(workspace, table, stage.name, params, Store(folder / "store" / stage.name), folder)
        run.out.mkdir(parents=True)
        outputs[stage.step.name] = run.out
        try:
            stage.step.function(run)
            if stage.step.name == "validate":
                summary = read_json(run.out / "summary.json")
                compare_with_earlier(workspace, stage.branch, params.branch(stage.branch).feed, summary)
        except DataRefused as error:
            return outputs, str(error)
    return outputs, None
