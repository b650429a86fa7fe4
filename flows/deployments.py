"""The flows as `wardflow serve` deploys them. They take no parameters, so no text can reach Prefect that way."""

import os
from collections.abc import Callable
from typing import Any

from prefect import flow
from prefect.artifacts import create_table_artifact
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from wardflow.core.processes import end_with_parent
from wardflow.core.progress import show_progress
from wardflow.core.workspace import Workspace
from wardflow.flows import new_data
from wardflow.flows import retrain as retraining
from wardflow.flows.result import FlowResult
from wardflow.flows.trigger import EXIT_CODE, WORKSPACE, settle_waiting, trigger


@flow(name="retrain")
def retrain() -> Any:
    return _served(
        "retrain", lambda place: retraining.retrain(place.root, wait_s=new_data.WAIT_S, served=True)
    )


@flow(name="score")
def score() -> Any:
    return _served("score", lambda place: new_data.score(place.root))


@flow(name="monitor")
def monitor() -> Any:
    return _served("monitor", lambda place: new_data.monitor(place.root))


def _served(name: str, run: Callable[[Workspace], FlowResult]) -> Any:
    end_with_parent()
    show_progress()
    place = Workspace.open(os.environ[WORKSPACE])
    result = run(place)
    rows = [
        {"figure": key, "value": value}
        for key, value in {"exit code": result.exit_code, **result.figures}.items()
    ]
    create_table_artifact(rows, key=f"wardflow-{name}", description="Counts and metrics of this run")
    if result.details.get("retrain"):
        trigger(place, "retrain", key=f"drift-{flow_run.id}")
    settle_waiting(place, name, result.started, result.exit_code)
    return (Failed if result.exit_code else Completed)(message=f"{EXIT_CODE}{result.exit_code}")
