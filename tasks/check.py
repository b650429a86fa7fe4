"""`wardflow check`: all that `run` does before it trains, tried in a scratch folder."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from wardflow.core.branch import Branch, DryRun, branch_named
from wardflow.core.check_report import CheckReport
from wardflow.core.errors import ConfigError, DataRefused, WardflowError
from wardflow.core.files import read_json
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.operations.as_read import require_room, write_as_read
from wardflow.operations.feed import await_export, compare_labelled, compare_with_earlier
from wardflow.operations.register import require_own_name
from wardflow.registry.registry import Registry
from wardflow.tasks.engine.stage import Run, Stage
from wardflow.tasks.table import stage_table, upstream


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
        self._feed = self._params.branch(branch.name).feed
        self._stages = [stage for stage in self._table.values() if stage.branch == branch.name]

    def reports(self, out: Path | None) -> dict[str, CheckReport]:
        branch, outputs = self._branch, dict[str, Path]()
        at_once = self._feed.model_copy(update={"wait_minutes": 0})
        arrival = _verdict(partial(await_export, self._workspace, branch.name, at_once), DataRefused)
        # Wrong settings of the source leave nothing to report, so they are raised.
        reading = _verdict(partial(self._read_source, outputs), DataRefused)
        source, models = self._dry_run(branch.name, outputs), {}
        found = branch.describe_source(source) if "validate" in outputs else CheckReport()
        reports = {branch.name: found + arrival + reading}
        for stage in (stage for stage in self._stages if stage.step.name == "labels"):
            own, report = dict(outputs), reports.get(stage.model, arrival + reading)
            models[stage.model] = tried = self._dry_run(stage.model, own)
            if not reading.refusal or branch.can_label(source):
                verdict = _verdict(partial(self._run, stage, own), DataRefused, ConfigError)
                report += branch.describe_labels(tried) + verdict
            if not report.refusal:
                report += _verdict(
                    partial(self._require_trainable, stage.model, tried), DataRefused, ConfigError
                )
            reports[stage.model] = report
        if out:
            reports[branch.name] += CheckReport(remarks=[write_as_read(branch, source, models, out)])
        return reports

    def _read_source(self, outputs: dict[str, Path]) -> None:
        for stage in (stage for stage in self._stages if not stage.model):
            self._run(stage, outputs)
        summary = read_json(outputs["validate"] / "summary.json")
        compare_with_earlier(self._workspace, self._branch.name, self._feed, summary)

    def _run(self, stage: Stage, outputs: dict[str, Path]) -> None:
        """`outputs` gains the step's folder, also if it refuses."""
        store = Store(self._folder / "store" / stage.name)
        run = Run.of(self._workspace, self._table, stage.name, self._params, store, self._folder)
        run.out.mkdir(parents=True)
        outputs[stage.step.name] = run.out
        stage.step.function(run)

    def _require_trainable(self, model: str, tried: DryRun[Any]) -> None:
        require_own_name(Registry.open(self._workspace), model, self._branch.name)
        compare_labelled(self._workspace, model, tried.config, tried.outputs["labels"])
        with self._workspace.scratch() as folder:
            self._branch.require_trainable(tried, folder)
        # Only a model with the user's own code has this stage.
        if (trial := f"{model}_trial") in self._table:
            for stage in upstream(self._table, [trial]).values():
                if stage.model and stage.step.name not in tried.outputs:
                    self._run(stage, {})

    def _dry_run(self, model: str, outputs: Mapping[str, Path]) -> DryRun[Any]:
        quarantine = self._workspace.quarantine / model
        return DryRun(self._params.model(model), outputs, quarantine, self._params.split)


def _verdict(attempt: Callable[[], None], *refusals: type[WardflowError]) -> CheckReport:
    """A report that holds the refusal, if the attempt raises one of these."""
    try:
        attempt()
    except refusals as error:
        return CheckReport(refusal=str(error), exit_code=error.exit_code)
    return CheckReport()
