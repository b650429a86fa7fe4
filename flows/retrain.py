"""The retrain flow: a Prefect task for each stage, with the DAG's real edges."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wardflow.errors import WardflowError
from wardflow.files import write_json
from wardflow.flows.engine import embedded
from wardflow.tasks.driver import Driver, Outcome, drive
from wardflow.workspace import Workspace


@dataclass(frozen=True)
class RunResult:
    started: str
    stages: dict[str, Outcome]

    @property
    def exit_code(self) -> int:
        """0, or the gravest code among the stages: a crash before bad configuration before bad data."""
        return min((outcome.exit_code for outcome in self.stages.values() if outcome.exit_code), default=0)

    def plain(self) -> dict[str, Any]:
        return {**asdict(self), "exit_code": self.exit_code}


def retrain(workspace: str | Path, stages: Sequence[str] = (), wait_s: float = 0) -> RunResult:
    """Bring a workspace up to date, or as far as the named stages. A failed branch does not stop another."""
    place, started = Workspace.open(workspace), datetime.now(UTC).isoformat(timespec="seconds")
    with drive(place, list(stages), wait_s) as driver:
        if driver.has_work():
            with embedded(place):
                _as_flow(driver)
        result = RunResult(started, {name: driver.settle(name) for name in driver.edges})
        write_json(place.last_run, result.plain())
    return result


def _as_flow(driver: Driver) -> None:
    from prefect import flow

    state = flow(lambda: run_tasks(driver), name="retrain")(return_state=True)
    if state.is_crashed():
        state.result()


def run_tasks(driver: Driver) -> None:
    """The body of the flow. Prefect learns the stages' names and exit codes, and nothing else."""
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    def settle(name: str) -> None:
        if not (outcome := driver.settle(name)).ok:
            raise WardflowError(f"{name} ended with exit code {outcome.exit_code}")

    states: dict[str, Any] = {}
    for name, before in driver.edges.items():
        step: Any = task(settle, name=name, task_run_name=name, cache_policy=NO_CACHE)
        states[name] = step(name, wait_for=[states[other] for other in before], return_state=True)
    failed = [name for name in driver.edges if driver.settle(name).status == "failed"]
    driver.report_what_finished()
    if failed:
        raise WardflowError(f"Failed: {', '.join(failed)}")
