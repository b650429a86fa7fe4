"""Quick answers about a workspace. They read neither data nor DVC, so they work during a run."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim

from wardflow.config.branch import mapping_differences
from wardflow.config.operations import FLOWS, Serve
from wardflow.core.files import read_json
from wardflow.core.locks import is_held
from wardflow.core.workspace import Workspace
from wardflow.operations.refusals import open_refusal
from wardflow.registry.registry import AWAITING, Registry
from wardflow.registry.wording import describe_event, unmet


def workspace_status(workspace: Workspace, now: datetime | None = None) -> dict[str, Any]:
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
    branches = {}
    for model, branch in params.models.items():
        latest, champion = registry.latest(model), registry.champion(model)
        branches[model] = {"latest": latest and latest.name, "champion": champion and champion.name}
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


def _flow(workspace: Workspace, config: Serve, name: str, now: datetime) -> dict[str, Any]:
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
    return {"running": running, "last": last, "next": coming and coming.isoformat(), "overdue": overdue}


def list_versions(workspace: Workspace) -> list[dict[str, Any]]:
    registry = Registry.open(workspace)
    return [
        {
            "model": version.name,
            "status": registry.statuses[version.name],
            "outcome": version.predicts,
            "unmet": unmet(verdict) if (verdict := registry.verdicts.get(version.name)) else [],
            "test_uses": verdict and verdict["test_uses"],
            "created": version.created,
            "synthetic": version.synthetic,
            "metrics": version.headline,
            "tested_as": version.tested_as,
            "report": version.folder / "report.html",
        }
        for version in registry.versions.values()
    ]
