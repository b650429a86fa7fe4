"""Quick answers about a workspace. They read neither data nor DVC, so they work during a run."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypedDict
from zoneinfo import ZoneInfo

from cronsim import CronSim

from wardflow.config.branch import mapping_differences
from wardflow.config.operations import FLOWS, Serve
from wardflow.core.branch import branch_named
from wardflow.core.files import read_json
from wardflow.core.locks import is_held
from wardflow.core.results import Headline
from wardflow.core.workspace import Workspace
from wardflow.operations.last_run import FlowRecord
from wardflow.operations.refusals import open_refusal
from wardflow.registry.registry import AWAITING, Registry
from wardflow.registry.wording import describe_event, unmet


class FlowStatus(TypedDict):
    running: bool
    last: FlowRecord | None
    next: str | None
    overdue: bool


class ModelStatus(TypedDict):
    latest: str | None
    champion: str | None


class Status(TypedDict):
    serving: bool
    flows: dict[str, FlowStatus]
    branches: dict[str, ModelStatus]
    """By model."""
    needs_a_person: list[str]
    report: Path | None


class ListedVersion(TypedDict):
    model: str
    status: str
    outcome: str
    unmet: list[str]
    test_uses: int | None
    created: str
    synthetic: bool
    metrics: Headline
    tested_as: str | None
    report: Path


def workspace_status(workspace: Workspace, now: datetime | None = None) -> Status:
    """What ran, what is next, and what needs a person."""
    registry, params = Registry.open(workspace), workspace.params()
    flows = {name: _flow(workspace, params.serve, name, now or datetime.now(UTC)) for name in FLOWS}
    needs = [
        f"{name} is overdue. Is `wardflow serve` running?" for name, flow in flows.items() if flow["overdue"]
    ]
    for last in (flow["last"] for flow in flows.values() if flow["last"]):
        needs += [
            event["text"]
            for event in last["events"]
            if event["event"] in ("failure", "data refused", "data went back", "drift")
        ]
        needs += last["undelivered"]
    if workspace.forgotten().has_new_merge:
        needs.append(
            "An export has merged a forgotten patient with another id, which runs now leave out too. To remove it "
            "from stored versions and scores, run `wardflow forget` for that patient again."
        )
    branches: dict[str, ModelStatus] = {}
    for model, branch in params.models.items():
        latest, champion = registry.latest(model), registry.champion(model)
        branches[model] = {
            "latest": latest.name if latest else None,
            "champion": champion.name if champion else None,
        }
        needs += open_refusal(workspace, model)
        if champion and champion.branch == branch and not champion.faults():
            own, todays = (
                side.mapping_for_scores()
                for side in (registry.scoring_settings(champion), params.branch(branch))
            )
            if keys := list(mapping_differences(branch, own, todays)):
                needs.append(
                    f"{champion.name} reads exports by its own mapping, and params.yaml differs in {', '.join(keys)}. "
                    f"To adopt that: wardflow remap {champion.name} --by NAME --reason TEXT"
                )
            if champion.record().get("reader_revision", 0) < branch_named(branch).reader_revision:
                needs.append(
                    f"{champion.name} was trained before a fix to the readers, and may have learnt from wrong values "
                    "or labels. Retrain, and promote the new version."
                )
        if latest and registry.statuses[latest.name] == AWAITING:
            needs.append(
                f"{latest.name} awaits approval: wardflow promote {latest.name} --by NAME --reason TEXT"
            )
        elif latest and registry.statuses[latest.name] == "failed its gate":
            needs.append(describe_event(registry.verdicts[latest.name]))
    return {
        "serving": is_held(workspace, "serve"),
        "flows": flows,
        "branches": branches,
        "needs_a_person": needs,
        "report": workspace.latest_report if workspace.latest_report.exists() else None,
    }


def _flow(workspace: Workspace, config: Serve, name: str, now: datetime) -> FlowStatus:
    last, served = (
        read_json(path) if path.exists() else None for path in map(workspace.last_run, (name, "serve"))
    )
    running, cron = is_held(workspace, "run" if name == "retrain" else name), getattr(config.schedules, name)
    # Schedules count only in a workspace that has been served.
    if not (cron and served):
        return {"running": running, "last": last, "next": None, "overdue": False}
    zone = ZoneInfo(config.time_zone)
    since = max(datetime.fromisoformat(record["started"]) for record in (last, served) if record)
    due, coming = (next(CronSim(cron, moment.astimezone(zone)), None) for moment in (since, now))
    overdue = not running and due is not None and now > due + timedelta(minutes=config.grace_minutes)
    return {
        "running": running,
        "last": last,
        "next": coming.isoformat() if coming else None,
        "overdue": overdue,
    }


def list_versions(workspace: Workspace) -> list[ListedVersion]:
    registry = Registry.open(workspace)
    return [
        {
            "model": version.name,
            "status": registry.statuses[version.name],
            "outcome": version.predicts,
            "unmet": unmet(verdict) if (verdict := registry.verdicts.get(version.name)) else [],
            "test_uses": verdict["test_uses"] if verdict else None,
            "created": version.created,
            "synthetic": version.synthetic,
            "metrics": version.headline,
            "tested_as": version.tested_as,
            "report": version.folder / "report.html",
        }
        for version in registry.versions.values()
    ]
