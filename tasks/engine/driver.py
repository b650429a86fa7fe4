"""Runs stages through DVC, which alone decides what is up to date."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Literal

from wardflow.core.dvc_repo import ensure_repo
from wardflow.core.dvc_repo.stages import (
    CommandFailed,
    NotRecorded,
    any_out_of_date,
    recover_from_crash,
    restore_or_run,
)
from wardflow.core.files import read_json
from wardflow.core.locks import hold
from wardflow.core.parallel import Pool
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace
from wardflow.tasks.engine.runner import AS_OF, DRIVEN, INTERRUPTED, StageExit, outcome_file, refresh_dvc_yaml
from wardflow.tasks.engine.schedule import Schedule
from wardflow.tasks.engine.stage import Stage
from wardflow.tasks.engine.warm import warm_process
from wardflow.tasks.table import STAMP, stage_table

Status = Literal["ran", "restored", "unchanged", "failed", "blocked"]

LOW_DISK_BYTES = 2**22


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float = 0.0
    exit_code: int = 0
    message: str = ""
    passing: bool = False
    """Whether the fault is temporary, so that another try may succeed."""

    @property
    def ok(self) -> bool:
        return self.status not in ("failed", "blocked")


@dataclass
class Driver:
    """One pass over the chosen stages. Each is settled once, however often it is asked for."""

    workspace: Workspace
    stages: dict[str, Stage]
    cores: int | None
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def edges(self) -> dict[str, tuple[str, ...]]:
        """Every stage in order, with those that it waits for."""
        return {STAMP: (), **{name: stage.after or (STAMP,) for name, stage in self.stages.items()}}

    def settle(self, name: str) -> Outcome:
        """Bring a stage up to date, after those that it waits for."""
        if name not in self.outcomes:
            ready = all(self.settle(before).ok for before in self.edges[name])
            self.outcomes[name] = self._reproduce(name) if ready else Outcome("blocked")
        return self.outcomes[name]

    def for_each_stage(self, work: Callable[[str], object]) -> None:
        """Do work that settles a stage for each of them, side by side where they do not wait for one another."""
        work(STAMP)
        schedule = Schedule(self.workspace.root, self.stages, Pool(self.cores).size)
        schedule.run(work, stop=partial(_driven(self.workspace).unlink, missing_ok=True))

    def has_work(self) -> bool:
        """Go through the quick stages that always run, until DVC says that another is out of date."""
        self.settle(STAMP)
        for always, group in groupby(self.stages.values(), lambda stage: stage.step.always):
            waiting = [stage.name for stage in group if not self._is_blocked(stage.name)]
            if always:
                for name in waiting:
                    self.settle(name)
            elif names := [name for name in waiting if name not in self.outcomes]:
                if any_out_of_date(self.workspace, names):
                    return True
                self.outcomes.update(dict.fromkeys(names, Outcome("unchanged")))
        return False

    def start_again(self) -> None:
        """Forget the branches whose fault may have passed, so that their exports are hashed afresh."""
        again = {self.stages[name].branch for name, outcome in self.outcomes.items() if outcome.passing}
        for name, stage in self.stages.items():
            if stage.branch in again or name == "report":
                self.outcomes.pop(name, None)

    def report_what_finished(self) -> None:
        """Write the report that DVC holds back when one model fails, if another model has a new version."""
        ran = (name for name, outcome in self.outcomes.items() if outcome.status == "ran" and name != STAMP)
        registered = [self.stages[name].step.name == "register" for name in ran]
        if self.outcomes.get("report") == Outcome("blocked") and any(registered):
            failed = subprocess.run(
                [sys.executable, "-P", "-m", "wardflow.tasks", "report"], check=False
            ).returncode
            self.outcomes["report"] = self._failure("report", 0) if failed else Outcome("ran")

    def _is_blocked(self, name: str) -> bool:
        return any(
            not self.outcomes[before].ok if before in self.outcomes else self._is_blocked(before)
            for before in self.edges[name]
        )

    def _reproduce(self, name: str) -> Outcome:
        record, start = outcome_file(self.workspace, name), time.monotonic()
        record.unlink(missing_ok=True)
        try:
            changed = restore_or_run(self.workspace, name, has_run=record.exists)
        except (CommandFailed, NotRecorded) as error:
            seconds = time.monotonic() - start
            if isinstance(error, CommandFailed):
                failure = self._failure(name, seconds)
            else:
                failure = Outcome("failed", seconds, error.exit_code, str(error))
            progress(f"{name}: failed")  # Only now: Ctrl-C is no failure, and `_failure` raises for it.
            return failure
        if not changed:
            return Outcome("unchanged")
        outcome = Outcome("ran" if record.exists() else "restored", time.monotonic() - start)
        if name in self.stages and not self.stages[name].step.always:
            progress(f"{name}: {outcome.status} in {outcome.seconds:.1f} s")
        return outcome

    def _failure(self, name: str, seconds: float) -> Outcome:
        """Why a stage's command failed: as the stage recorded it, or else the likeliest cause."""
        record = outcome_file(self.workspace, name)
        said: StageExit | None = read_json(record) if record.exists() else None
        if said and said["exit_code"]:
            if said["exit_code"] == INTERRUPTED:
                raise KeyboardInterrupt  # DVC keeps Ctrl-C from this process while a stage runs.
            return Outcome("failed", seconds, **said)
        if shutil.disk_usage(self.workspace.root).free < LOW_DISK_BYTES:
            return Outcome(
                "failed", seconds, 1, "No space is left on the workspace's disk. Free some, and run again."
            )
        if name != STAMP and seconds >= 60 * (limit := self.workspace.params().runs.stage_limit_minutes):
            return Outcome(
                "failed",
                seconds,
                1,
                f"Stopped after {limit:g} minutes, the limit of runs.stage_limit_minutes.",
            )
        return Outcome(
            "failed", seconds, 1, "The stage was killed, perhaps for lack of memory. Run again to go on."
        )


@contextmanager
def drive(workspace: Workspace, as_of: str | None = None) -> Iterator[None]:
    """Inside this block a `Driver` can run stages. The caller holds the workspace's run lock."""
    with _stage_environment(workspace, as_of):
        ensure_repo(workspace)
        refresh_dvc_yaml(workspace, stage_table(workspace.params()))
        with hold(workspace, "stage", wait_s=3):
            recover_from_crash(workspace)
        _driven(workspace).touch()
        with warm_process(workspace.root):
            yield


def _driven(workspace: Workspace) -> Path:
    return workspace.state / "driven"


@contextmanager
def _stage_environment(workspace: Workspace, as_of: str | None) -> Iterator[None]:
    """Set this process's folder, environment and file mode, which the stages inherit through DVC."""
    environment, mode = dict(os.environ), os.umask(0o077)
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    )
    # DVC runs commands through SHELL, which is `nologin` for a service account.
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    os.environ.update({DRIVEN: str(_driven(workspace)), AS_OF: as_of or "", "SHELL": shell})
    try:
        with chdir(workspace.root):
            yield
    finally:
        os.umask(mode)
        os.environ.clear()
        os.environ.update(environment)
