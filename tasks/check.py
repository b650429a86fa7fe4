"""`wardflow check`: the stages as far as each model's labels, tried in a scratch folder."""

from pathlib import Path
from typing import Any

from wardflow.core.branch import Branch, DryRun, branch_named
from wardflow.core.check_report import CheckReport
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import read_json
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.operations.as_read import require_room, write_as_read
from wardflow.operations.feed import compare_with_earlier
from wardflow.tasks.engine.stage import Run, Stage
from wardflow.tasks.table import stage_table


def check_sources(workspace: Workspace, out: Path | None = None) -> dict[str, CheckReport]:
    """A report for each model. That of a branch's own model begins with its source.

    What was read is written to the folder `out`, if one is given, also when `run` would refuse it.
    """
    branches, reports = [branch_named(name) for name in workspace.params().branches], dict[str, CheckReport]()
    if out:
        require_room(workspace, branches, out)
    for branch in branches:
        with workspace.scratch() as folder:
            reports |= _Trial(workspace, branch, folder).reports(out)
    return reports


class _Trial:
    """One branch's stages, whose outputs go to `folder`."""

    def __init__(self, workspace: Workspace, branch: Branch[Any, Any], folder: Path) -> None:
        self._workspace, self._branch, self._folder = workspace, branch, folder
        self._params = workspace.params()
        self._table = stage_table(self._params)

    def reports(self, out: Path | None) -> dict[str, CheckReport]:
        branch, stages = self._branch, [s for s in self._table.values() if s.branch == self._branch.name]
        source, verdict = self._try(branch.name, [stage for stage in stages if not stage.model], {})
        found = branch.describe_source(source) if "validate" in source.outputs else CheckReport()
        reports, models = {branch.name: found + verdict}, {}
        for stage in (stage for stage in stages if stage.step.name == "labels"):
            if not verdict.refusal or branch.can_label(source):
                tried, own = self._try(stage.model, [stage], dict(source.outputs))
                before = reports.get(stage.model, verdict)
                reports[stage.model] = before + branch.describe_labels(tried) + own
            else:
                tried = self._dry_run(stage.model, dict(source.outputs))
            models[stage.model] = tried
        if out:
            reports[branch.name] += CheckReport(remarks=[write_as_read(branch, source, models, out)])
        return reports

    def _try(
        self, model: str, stages: list[Stage], outputs: dict[str, Path]
    ) -> tuple[DryRun[Any], CheckReport]:
        """`outputs` gains the folder of each step that is begun. The report says why the last refused, if it did."""
        workspace, params, tried = self._workspace, self._params, self._dry_run(model, outputs)
        for stage in stages:
            store = Store(self._folder / "store" / stage.name)
            run = Run.of(workspace, self._table, stage.name, params, store, self._folder)
            run.out.mkdir(parents=True)
            outputs[stage.step.name] = run.out
            try:
                stage.step.function(run)
                if stage.step.name == "validate":
                    summary = read_json(run.out / "summary.json")
                    compare_with_earlier(workspace, stage.branch, params.branch(stage.branch).feed, summary)
            except (DataRefused, ConfigError) as error:
                # Wrong settings of the source leave nothing to report. Those of one model spare the others.
                if isinstance(error, ConfigError) and not stage.model:
                    raise
                return tried, CheckReport(refusal=str(error), exit_code=error.exit_code)
        return tried, CheckReport()

    def _dry_run(self, model: str, outputs: dict[str, Path]) -> DryRun[Any]:
        return DryRun(
            self._params.model(model), outputs, self._workspace.quarantine / model, self._params.split
        )
