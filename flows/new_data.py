"""The score and monitor flows: each model's champion on its `scoring.path`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from wardflow.config.operations import Scoring
from wardflow.config.params import Params
from wardflow.core.errors import ConfigError, DataRefused, SourceUnavailable
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.flows.result import FlowResult, conclude
from wardflow.operations.feed import await_arrival
from wardflow.operations.notify import Event
from wardflow.operations.refusals import clear_refusal
from wardflow.registry.registry import Registry

CAUSES_TOLD = 5
WAIT_S = 24 * 3600

Work = Callable[[Workspace, str, FlowResult], None]
Challenge = Callable[[Workspace, str, str, FlowResult], None]


def score(workspace: str | Path) -> FlowResult:
    """Log every prediction, and bring `scoring.out` up to date. A refused export changes nothing there.

    Challengers come last, so that no champion's scores wait for them, or fail with them.
    """
    return _for_each_model(Workspace.open(workspace), "score", _score, _challenge)


def monitor(workspace: str | Path) -> FlowResult:
    """Compare new data with the champion's training data. Drift is told, and is no failure."""
    return _for_each_model(Workspace.open(workspace), "monitor", _monitor)


def _for_each_model(
    place: Workspace, flow: str, work: Work, challenge: Challenge | None = None
) -> FlowResult:
    def every_model() -> None:
        params, registry = place.params(), Registry.open(place)
        names = [name for name in params.models if params.model(name).scoring.path]
        if not names:
            raise ConfigError("No model has new data to read. Set scoring.path in a branch's section.")
        challengers = _challengers(params, names)
        # A silent trial may come before a model's first champion.
        on_trial = {listed.partition("@")[0] for listed in challengers}
        jobs = {
            name: partial(work, place, name)
            for name in names
            if registry.champion(name) or name not in on_trial
        }
        if challenge:
            jobs |= {
                f"{listed} silently": partial(challenge, place, name, listed)
                for listed, name in challengers.items()
            }
        for title, job in jobs.items():
            result.attempt(
                place,
                f"{flow} {title}",
                partial(_with_retries, params.runs.retry_seconds, partial(job, result)),
            )

    with hold(place, flow, WAIT_S):
        result = FlowResult(flow)
        result.attempt(place, flow, every_model)
        return conclude(place, result)


def _challengers(params: Params, names: list[str]) -> dict[str, str]:
    """Each entry of a `scoring.models`, and the model whose new data it scores: its own, if that lists it."""
    found: dict[str, str] = {}
    for name in names:
        for listed in params.model(name).scoring.models:
            if listed not in found or listed.partition("@")[0] == name:
                found[listed] = name
    return found


def _with_retries(waits_s: tuple[float, ...], work: Callable[[], None]) -> None:
    for wait_s in waits_s:
        try:
            return work()
        except SourceUnavailable:
            time.sleep(wait_s)
    return work()


def _await_new_data(place: Workspace, name: str) -> tuple[Scoring, str | Path]:
    config, setting = place.params().model(name).scoring, place.params().setting(name, "scoring")
    path = place.locate(str(config.path))
    await_arrival(path, config.feed, f"{setting}.path", f"{setting}.feed")
    return config, path


def _score(place: Workspace, name: str, result: FlowResult) -> None:
    from wardflow.operations.advance import note_advance
    from wardflow.operations.delivery import deliver, require_some_risk
    from wardflow.operations.loading import load_model

    model = load_model(place.root, name)
    config, path = _await_new_data(place, name)
    out = place.locate(config.out) if config.out else place.scores / f"{name}.parquet"
    # `forget` must wait until the scores are delivered, or it would miss them.
    with place.using_data():
        scores = model.score_quietly(path, config.format, reasons="newest")
        clear_refusal(place, name)
        require_some_risk(scores, model.branch)
        advance = note_advance(model, config.feed, path, scores["prediction_id"].iloc[0])
        delivered = deliver(scores, out, f"{config.table}_{name}", model.branch)
    result.figures |= {
        f"{model.version.name} rows": len(scores),
        f"{model.version.name} rows not scored": int(scores["not_scored"].notna().sum()),
        f"{model.version.name} rows with a caution": int(scores["caution"].notna().sum()),
        f"{model.version.name} rows new or changed": delivered,
    }
    if advance.went_back:
        text = (
            f"score {name}: the export has gone back in time for {advance.went_back:,} records, so their later "
            "hours have left scoring.out. Check whether it comes from an old copy."
        )
        result.events.append(Event("data went back", text))
    if config.feed.max_stall_hours and advance.stalled_hours > config.feed.max_stall_hours:
        where = " for the open stays of one site" if advance.is_of_one_site else ""
        raise DataRefused(
            f"The data have stopped advancing{where}: nothing newer has come for {advance.stalled_hours:,.0f} "
            "hours, so the newest scores are old. Check the job that writes the export. The limit is "
            f"{place.params().setting(name, 'scoring.feed.max_stall_hours')}."
        )


def _challenge(place: Workspace, name: str, listed: str, result: FlowResult) -> None:
    """Log a version's scores of the model `name`'s new data, and deliver them nowhere."""
    from wardflow.operations.delivery import require_some_risk
    from wardflow.operations.loading import load_model

    model, params = load_model(place.root, listed), place.params()
    version = model.version
    if version.branch != params.models[name]:
        raise ConfigError(f"{params.setting(name, 'scoring.models')}: {listed} reads another kind of data.")
    if version.model == name and version == Registry.open(place).champion(name):
        return
    config, path = _await_new_data(place, name)
    scores = model.score_quietly(path, config.format)
    require_some_risk(scores, model.branch)
    result.figures[f"{version.name} rows logged only"] = len(scores)


def _monitor(place: Workspace, name: str, result: FlowResult) -> None:
    from wardflow.operations.loading import load_model
    from wardflow.operations.monitor.run import monitor_model

    model = load_model(place.root, name)
    config, path = _await_new_data(place, name)
    causes = monitor_model(model, path, config.format)["causes"]
    result.figures[f"{model.version.name} signs of drift"] = len(causes)
    if causes:
        more = f", and {len(causes) - CAUSES_TOLD} more" if len(causes) > CAUSES_TOLD else ""
        result.events.append(Event("drift", f"{model.version.name}: {'; '.join(causes[:CAUSES_TOLD])}{more}"))
        if place.params().model(name).monitoring.retrain_on_drift:
            result.details["retrain"] = True
