"""The score and monitor flows: each branch's champion on its `scoring.path`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from wardflow.core.errors import ConfigError, DataRefused, SourceUnavailable
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.flows.outcome import FlowResult, conclude
from wardflow.operations.feed import await_marker, require_fresh
from wardflow.operations.notify import Event

CAUSES_TOLD = 5
WAIT_S = 24 * 3600

Work = Callable[[Workspace, str, FlowResult], None]


def score(workspace: str | Path) -> FlowResult:
    """Log every prediction, and bring `scoring.out` up to date. A refused export changes nothing there."""
    return _for_each_branch(Workspace.open(workspace), "score", _score)


def monitor(workspace: str | Path) -> FlowResult:
    """Compare new data with the champion's training data. Drift is told, and is no failure."""
    return _for_each_branch(Workspace.open(workspace), "monitor", _monitor)


def _for_each_branch(place: Workspace, flow: str, work: Work) -> FlowResult:
    def every_branch() -> None:
        params = place.params()
        branches = [name for name in params.branches if params.branch(name).scoring.path]
        if not branches:
            raise ConfigError("No branch has new data to read. Set icu.scoring.path, or another branch's.")
        for branch in branches:
            job = partial(_patiently, params.runs.retry_seconds, partial(work, place, branch, result))
            result.attempt(place, f"{flow} {branch}", job)

    with hold(place, flow, WAIT_S):
        result = FlowResult(flow)
        result.attempt(place, flow, every_branch)
        return conclude(place, result)


def _patiently(waits: tuple[float, ...], work: Callable[[], None]) -> None:
    for wait in waits:
        try:
            return work()
        except SourceUnavailable:
            time.sleep(wait)
    return work()


def _new_data(place: Workspace, branch: str) -> tuple[Any, str | Path]:
    config = place.params().branch(branch).scoring
    path = place.locate(config.path)
    await_marker(path, config.feed, f"{branch}.scoring.feed")
    if isinstance(path, Path) and not path.exists():
        raise SourceUnavailable(f"{branch}.scoring.path is not there. Check it, and its drive.")
    require_fresh(path, config.feed, f"{branch}.scoring.feed")
    return config, path


def _score(place: Workspace, branch: str, result: FlowResult) -> None:
    from wardflow.operations.advance import note_advance
    from wardflow.operations.delivery import deliver, require_some_risk
    from wardflow.operations.loading import load_model

    model = load_model(place.root, branch)
    config, path = _new_data(place, branch)
    out = place.locate(config.out) if config.out else place.scores / f"{branch}.parquet"
    # Until they are delivered, or the scores of a patient who was forgotten meanwhile would be.
    with place.using_data():
        scores = model.score_quietly(path, config.format)
        require_some_risk(scores)
        advance = note_advance(place, branch, config.feed, path, scores["prediction_id"].iloc[0])
        delivered = deliver(scores, out, f"{config.table}_{branch}")
    result.figures |= {
        f"{model.version.name} rows": len(scores),
        f"{model.version.name} rows not scored": int(scores["not_scored"].notna().sum()),
        f"{model.version.name} rows with a caution": int(scores["caution"].notna().sum()),
        f"{model.version.name} rows new or changed": delivered,
    }
    if advance.went_back:
        text = (
            f"score {branch}: the export has gone back in time for {advance.went_back:,} records, so their later "
            "hours have left scoring.out. Check whether it comes from an old copy."
        )
        result.events.append(Event("data went back", text))
    if config.feed.max_stall_hours and advance.stalled_hours > config.feed.max_stall_hours:
        where = " for the open stays of one site" if advance.is_of_one_site else ""
        raise DataRefused(
            f"The data have stopped advancing{where}: nothing newer has come for {advance.stalled_hours:,.0f} "
            "hours, so the newest scores are old. Check the job that writes the export. The limit is "
            f"{branch}.scoring.feed.max_stall_hours."
        )


def _monitor(place: Workspace, branch: str, result: FlowResult) -> None:
    from wardflow.operations.loading import load_model
    from wardflow.operations.monitor.run import monitor_model

    model = load_model(place.root, branch)
    config, path = _new_data(place, branch)
    causes = monitor_model(model, path, config.format)["causes"]
    result.figures[f"{model.version.name} signs of drift"] = len(causes)
    if causes:
        more = f", and {len(causes) - CAUSES_TOLD} more" if len(causes) > CAUSES_TOLD else ""
        result.events.append(Event("drift", f"{model.version.name}: {'; '.join(causes[:CAUSES_TOLD])}{more}"))
        if place.params().branch(branch).monitoring.retrain_on_drift:
            result.details["retrain"] = True
