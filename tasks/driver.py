"""Runs stages one at a time through DVC, which alone decides what is up to date."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Literal

from wardflow.dvc_repo import ensure_repo, open_repo
from wardflow.files import read_json
from wardflow.locks import hold
from wardflow.progress import progress
from wardflow.tasks.runner import DRIVEN, outcome_file, refresh_dvc_yaml
from wardflow.tasks.stage import Stage
from wardflow.tasks.table import STAMP, stage_table, upstream
from wardflow.workspace import Workspace

Status = Literal["ran", "restored", "unchanged", "failed", "blocked"]


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float = 0.0
    exit_code: int = 0
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.status not in ("failed", "blocked")


@dataclass
class Driver:
    """One pass over the chosen stages. Each is settled once, however often it is asked for."""

    workspace: Workspace
    stages: dict[str, Stage]
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    @property
    def edges(self) -> dict[str, tuple[str, ...]]:
        """Every stage in order, with those that it waits for."""
        return {STAMP: (), **{name: stage.after or (STAMP,) for name, stage in self.stages.items()}}

    def settle(self, name: str) -> Outcome:
        if name not in self.outcomes:
            ready = all(self.settle(before).ok for before in self.edges[name])
            self.outcomes[name] = self._reproduce(name) if ready else Outcome("blocked")
        return self.outcomes[name]

    def has_work(self) -> bool:
        """Go through the quick stages that always run, until DVC says that another is out of date."""
        if not self.settle(STAMP).ok:
            return False
        for always, group in groupby(self.stages.values(), lambda stage: stage.always):
            names = [stage.name for stage in group]
            if always:
                if not all(self.settle(name).ok for name in names):
                    return True
                continue
            with open_repo(self.workspace) as repo:
                if repo.status(targets=names):
                    return True
            self.outcomes.update(dict.fromkeys(names, Outcome("unchanged")))
        return False

    def report_what_finished(self) -> None:
        """DVC holds the report back when a branch fails, but the other branches' versions belong in it."""
        registered = [o.status == "ran" for name, o in self.outcomes.items() if name.endswith("_register")]
        if self.outcomes.get("report") == Outcome("blocked") and any(registered):
            code = subprocess.run(
                [sys.executable, "-P", "-m", "wardflow.tasks", "report"], check=False
            ).returncode
            self.outcomes["report"] = (
                Outcome("failed", 0, code, self._message("report")) if code else Outcome("ran")
            )

    def _reproduce(self, name: str) -> Outcome:
        from dvc.exceptions import ReproductionError
        from dvc.lock import LockError
        from dvc.stage.exceptions import StageCmdFailedError

        record, start = outcome_file(self.workspace, name), time.monotonic()
        record.unlink(missing_ok=True)
        with open_repo(self.workspace) as repo:
            try:
                changed = repo.reproduce(name, single_item=True)
            except ReproductionError as error:
                if isinstance(error.__cause__, LockError):
                    raise error.__cause__ from None
                seconds = time.monotonic() - start
                progress(f"{name}: failed")
                if not isinstance(error.__cause__, StageCmdFailedError):
                    return Outcome("failed", seconds, 1, f"DVC could not record the stage: {error.__cause__}")
                code = read_json(record)["exit_code"] if record.exists() else 1
                return Outcome("failed", seconds, code or 1, self._message(name))
        if not changed:
            return Outcome("unchanged")
        outcome = Outcome("ran" if record.exists() else "restored", time.monotonic() - start)
        progress(f"{name}: {outcome.status} in {outcome.seconds:.1f} s")
        return outcome

    def _message(self, name: str) -> str:
        record = outcome_file(self.workspace, name)
        killed = "The stage was killed, perhaps for lack of memory. Run again to go on from here."
        return (record.exists() and read_json(record)["message"]) or killed


@contextmanager
def drive(workspace: Workspace, targets: list[str], wait_s: float = 0) -> Iterator[Driver]:
    """Hold the workspace for a run as far as the targets, or for all of it."""
    table = stage_table(workspace.params())
    stages = upstream(table, targets) if targets else table
    with hold(workspace, "run", wait_s), _stage_environment(workspace):
        ensure_repo(workspace)
        refresh_dvc_yaml(workspace, table)
        # DVC's note of who is writing what blocks every run if a crash left it empty or its PID was reused.
        with hold(workspace, "stage", wait_s=max(wait_s, 3)), open_repo(workspace) as repo, repo.lock:
            Path(repo.tmp_dir, "rwlock").unlink(missing_ok=True)
        yield Driver(workspace, stages)


@contextmanager
def _stage_environment(workspace: Workspace) -> Iterator[None]:
    """DVC starts stages with this process's folder, environment and file mode."""
    environment, mode = dict(os.environ), os.umask(0o077)
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    )
    # DVC runs commands through SHELL, which is `nologin` for a service account.
    os.environ.update({DRIVEN: "1", "SHELL": "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"})
    try:
        with chdir(workspace.root):
            yield
    finally:
        os.umask(mode)
        os.environ.clear()
        os.environ.update(environment)
