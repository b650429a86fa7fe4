"""The retrain flow: a Prefect task for each stage, with the DAG's real edges."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from wardflow.core.errors import ConfigError, VerificationFailed, WardflowError
from wardflow.core.locks import GLANCE_S, hold
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace, model_data
from wardflow.flows.local_server import temporary_server
from wardflow.flows.prefect_adapter import as_flow, as_task
from wardflow.flows.result import FlowResult, conclude
from wardflow.operations.notify import Event
from wardflow.operations.pruning import mend_pinned_files, prune_cache, prune_leftovers, prune_removed_models
from wardflow.operations.validation import validation_figures
from wardflow.registry.registry import AWAITING, Registry
from wardflow.registry.wording import describe_event
from wardflow.tasks.engine.driver import Driver, Outcome, drive
from wardflow.tasks.engine.settled import Glance
from wardflow.tasks.engine.warm import expect
from wardflow.tasks.table import stage_table, upstream


def retrain(
    workspace: str | Path,
    stages: Sequence[str] = (),
    *,
    wait_s: float = 0,
    as_of: str | None = None,
    rehash: bool = False,
    served: bool = False,
) -> FlowResult:
    """Bring a workspace up to date, or as far as the named stages. A failed model does not stop another.

    `rehash` reads every byte even if no file looks changed. `served` says that the caller is a Prefect flow
    already. Otherwise Prefect is started if there is work.
    """
    place = Workspace.open(workspace)
    with hold(place, "run", max(wait_s, GLANCE_S)):
        result = FlowResult("retrain", details={"stages": {}, "registered": []})
        result.attempt(place, "retrain", lambda: _retrain(place, list(stages), as_of, rehash, served, result))
        return conclude(place, result)


def _retrain(
    place: Workspace, targets: list[str], as_of: str | None, rehash: bool, served: bool, result: FlowResult
) -> None:
    params = place.params()
    if as_of and not params.dated_branches:
        raise ConfigError("--as-of applies to an ICU source, and params.yaml has none.")
    known, table = len(Registry.open(place).history), stage_table(params)
    driver = Driver(place, upstream(table, targets) if targets else table, params.workers.cores)
    glance = Glance.take(place, driver.stages, as_of)
    if not rehash and glance.finds_nothing_to_do():
        driver.outcomes = dict.fromkeys(driver.edges, Outcome("unchanged"))
        if served:
            _run_tasks(driver)
        _tell_of_stages(driver, known, result)
    else:
        glance.forget()
        with drive(place, as_of):
            worked = _with_retries(driver, served)
        _tell_of_stages(driver, known, result)
        mend_pinned_files(place)
        if worked:
            prune_cache(place)
        if all(outcome.ok for outcome in driver.outcomes.values()):
            glance.remember()
    prune_removed_models(place)
    prune_leftovers(place)


def _with_retries(driver: Driver, served: bool) -> bool:
    """Settle every stage, again while a source is away, and say whether there was work."""
    waits = list(driver.workspace.params().runs.retry_seconds)
    while True:
        worked = _one_pass(driver, served)
        if not waits or not any(outcome.passing for outcome in driver.outcomes.values()):
            break
        progress(f"The source is away or changing. Trying again in {waits[0]:g} s")
        time.sleep(waits.pop(0))
        driver.start_again()
    driver.report_what_finished()
    return worked


def _tell_of_stages(driver: Driver, known: int, result: FlowResult) -> None:
    """Add to the result how each stage ended, the new versions, and the figures of a run that ended with a choice."""
    place = driver.workspace
    for name in driver.edges:
        outcome = driver.outcomes[name]
        result.details["stages"][name] = asdict(outcome)
        if outcome.status == "failed":
            result.fail_with(name, outcome.exit_code, outcome.message)
    _tell_of_versions(Registry.open(place), known, result)
    for name, stage in driver.stages.items():
        is_last = not any(name in other.after for other in driver.stages.values())
        if stage.step.validation_rows and is_last and driver.outcomes[name].ok:
            rows = stage.step.validation_rows(place.root / model_data(stage.branch, stage.model))
            result.details.setdefault("validation", {})[stage.model] = validation_figures(
                place, stage.model, rows
            )


def _one_pass(driver: Driver, served: bool) -> bool:
    """Settle every stage, and say whether there was work."""
    has_work = driver.has_work()
    if served:
        _run_tasks(driver)
    elif has_work:
        expect(name for name in driver.stages if name not in driver.outcomes)
        with temporary_server(driver.workspace):
            as_flow("retrain", lambda: _run_tasks(driver, strict=True))(return_state=True)
    # If Prefect's server died midway, the remaining stages still run.
    driver.for_each_stage(driver.settle)
    return has_work


def _run_tasks(driver: Driver, *, strict: bool = False) -> None:
    """Settle each stage as a task. Prefect learns its name and exit code only. With `strict`, a failure is raised."""

    def settle(name: str) -> None:
        try:
            code = driver.settle(name).exit_code
        except Exception:
            code = 1  # Settled again outside Prefect, where the error's text may go.
        if code:
            raise WardflowError(f"{name} ended with exit code {code}") from None

    states: dict[str, Any] = {}

    def run_task(name: str) -> None:
        before = [states[other] for other in driver.edges[name]]
        states[name] = as_task(name, settle)(name, wait_for=before, return_state=True)

    driver.for_each_stage(run_task)
    if strict and (failed := [name for name in driver.edges if states[name].is_failed()]):
        raise WardflowError(f"Failed: {', '.join(failed)}")


def _tell_of_versions(registry: Registry, known: int, result: FlowResult) -> None:
    """Add to the result what the history has gained since it had `known` entries."""
    for entry in registry.history[known:]:
        if entry["event"] == "registered":
            result.details["registered"].append(model := entry["model"])
            result.figures |= {f"{model} {name}": value for name, value in entry["headline"].items()}
        elif entry["event"] == "gated" and not entry["passed"]:
            result.fail(VerificationFailed.exit_code, Event("gate failed", describe_event(entry)))
        elif entry["event"] == "gated" and registry.statuses[model := entry["model"]] == AWAITING:
            text = (
                f"{describe_event(entry)} Approve it with `wardflow promote {model} --by NAME --reason TEXT`."
            )
            result.events.append(Event("awaits approval", text))
