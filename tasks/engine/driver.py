"""Runs stages one at a time through DVC, which alone decides what is up to date."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from wardflow.core.dvc_repo import ensure_repo, open_repo
from wardflow.core.dvc_repo.cache import Cache
from wardflow.core.errors import safe_message
from wardflow.core.files import read_json
from wardflow.core.locks import hold
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace
from wardflow.tasks.engine.runner import AS_OF, DRIVEN, INTERRUPTED, outcome_file, refresh_dvc_yaml
from wardflow.tasks.engine.stage import Stage
from wardflow.tasks.engine.warm import warm_process
from wardflow.tasks.table import STAMP, stage_table, upstream

Status = Literal["ran", "restored", "unchanged", "failed", "blocked"]

LOW_DISK_BYTES = 2**22


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float = 0.0
    exit_code: int = 0
    message: str = ""
    passing: bool = False
    """The fault may be gone at the next try."""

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
        self.settle(STAMP)
        for always, group in groupby(self.stages.values(), lambda stage: stage.step.always):
            waiting = [stage.name for stage in group if not self._is_blocked(stage.name)]
            if always:
                for name in waiting:
                    self.settle(name)
            elif names := [name for name in waiting if name not in self.outcomes]:
                with open_repo(self.workspace) as repo:
                    if repo.status(targets=names):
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
        """DVC holds the report back when a model fails, but the other models' versions belong in it."""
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
        from dvc.exceptions import ReproductionError
        from dvc.lock import LockError
        from dvc.stage.exceptions import StageCmdFailedError

        record, start = outcome_file(self.workspace, name), time.monotonic()
        record.unlink(missing_ok=True)
        with open_repo(self.workspace) as repo:
            try:
                changed = self._restore_or_run(repo, name)
            except ReproductionError as error:
                cause = error.__cause__ or error
                if isinstance(cause, LockError):
                    raise cause from None
                progress(f"{name}: failed")
                if isinstance(cause, StageCmdFailedError):
                    return self._failure(name, time.monotonic() - start)
                return Outcome(
                    "failed", time.monotonic() - start, 1, f"DVC could not record it. {safe_message(cause)}"
                )
        if not changed:
            return Outcome("unchanged")
        outcome = Outcome("ran" if record.exists() else "restored", time.monotonic() - start)
        if name in self.stages and not self.stages[name].step.always:
            progress(f"{name}: {outcome.status} in {outcome.seconds:.1f} s")
        return outcome

    def _restore_or_run(self, repo: Any, name: str) -> bool:
        """DVC trusts its cache unread, and would hand a damaged file to the next stage."""
        from dvc.exceptions import ReproductionError

        cache, record = Cache(self.workspace), outcome_file(self.workspace, name)
        try:
            changed = repo.reproduce(name, single_item=True)
            if (
                not changed
                or record.exists()
                or not cache.discard_damaged(changed[0].outs[0].hash_info.value)
            ):
                return bool(changed)
        except ReproductionError as error:
            if record.exists() or not _is_from_the_cache(error.__cause__):
                raise
            cache.discard_damaged()
        progress(f"{name}: its cached output is damaged, so it runs again")
        return bool(repo.reproduce(name, single_item=True, force=True))

    def _failure(self, name: str, seconds: float) -> Outcome:
        record = outcome_file(self.workspace, name)
        if record.exists() and (said := read_json(record))["exit_code"]:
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


def _is_from_the_cache(cause: BaseException | None) -> bool:
    from dvc.exceptions import CheckoutError
    from dvc_data.hashfile.checkout import CheckoutError as DataCheckoutError
    from dvc_objects.errors import ObjectFormatError

    return isinstance(cause, CheckoutError | DataCheckoutError | ObjectFormatError | json.JSONDecodeError)


@contextmanager
def drive(workspace: Workspace, targets: list[str], as_of: str | None = None) -> Iterator[Driver]:
    """A run as far as the targets, or all of it. The caller holds the workspace's run lock."""
    table = stage_table(workspace.params())
    stages = upstream(table, targets) if targets else table
    with _stage_environment(workspace, as_of):
        ensure_repo(workspace)
        refresh_dvc_yaml(workspace, table)
        _clear_wreckage(workspace)
        with warm_process(workspace.root):
            yield Driver(workspace, stages)


def _clear_wreckage(workspace: Workspace) -> None:
    """What a crash or a full disk leaves behind, and would block every later run."""
    from dvc.exceptions import DvcException

    with hold(workspace, "stage", wait_s=3), open_repo(workspace) as repo, repo.lock:
        # DVC's note of who is writing what: empty, or naming a PID that is in use again.
        Path(repo.tmp_dir, "rwlock").unlink(missing_ok=True)
        try:
            repo.stage.load_all("dvc.yaml")
        except DvcException:
            # DVC writes its lock in place. Without it, finished stages come back from the run cache.
            (workspace.root / "dvc.lock").unlink(missing_ok=True)


@contextmanager
def _stage_environment(workspace: Workspace, as_of: str | None) -> Iterator[None]:
    """DVC starts stages with this process's folder, environment and file mode."""
    environment, mode = dict(os.environ), os.umask(0o077)
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]
    )
    # DVC runs commands through SHELL, which is `nologin` for a service account.
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    os.environ.update({DRIVEN: "1", AS_OF: as_of or "", "SHELL": shell})
    try:
        with chdir(workspace.root):
            yield
    finally:
        os.umask(mode)
        os.environ.clear()
        os.environ.update(environment)
