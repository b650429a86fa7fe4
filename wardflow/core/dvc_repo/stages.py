"""Ask DVC which stages are out of date, and have it restore or run one."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wardflow.core.dvc_repo import open_repo
from wardflow.core.dvc_repo.cache import Cache
from wardflow.core.dvc_repo.lock_file import lock_path, recording
from wardflow.core.errors import WardflowError, safe_message
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace


class CommandFailed(WardflowError):
    """A stage's own command ended with an error, or was killed."""


class NotRecorded(WardflowError):
    """DVC failed before or after a stage's command, as it does on a full disk."""


def any_out_of_date(workspace: Workspace, names: list[str]) -> bool:
    """Whether one of these stages has an input or output that differs from dvc.lock."""
    with open_repo(workspace) as repo, repo.lock:
        # `repo.status` would load all stages anew for each name.
        stages = {stage.name: stage for stage in repo.stage.load_all(str(workspace.root / "dvc.yaml"))}
        return any(
            name not in stages or any(why != ["always changed"] for why in stages[name].status().values())
            for name in names
        )


def forget_hashes(workspace: Workspace) -> None:
    """Have DVC hash the outputs again. It trusts a file whose size, time of modification and inode are the same."""
    # Emptied and not deleted, because a `dvc repro` that runs this has the table open.
    with open_repo(workspace) as repo:
        repo.state.hashes.clear()


def restore_or_run(workspace: Workspace, name: str, has_run: Callable[[], bool]) -> bool:
    """Bring one stage up to date, and return whether it was out of date.

    Several threads may call this. Only their stages' commands run at the same time.
    DVC does not say whether it ran the command or took its output from the cache, so `has_run` must.
    """
    from dvc.exceptions import ReproductionError
    from dvc.lock import LockError
    from dvc.stage.exceptions import StageCmdFailedError

    with _in_turn(workspace) as repo:
        try:
            return _reproduce_checked(repo, Cache(workspace), name, has_run)
        except ReproductionError as error:
            cause = error.__cause__ or error
            if isinstance(cause, LockError):
                raise cause from None
            if isinstance(cause, StageCmdFailedError):
                raise CommandFailed(f"{name} failed.") from None
            raise NotRecorded(f"DVC could not record it. {safe_message(cause)}") from None


def recover_from_crash(workspace: Workspace) -> None:
    """Remove what a crash or a full disk leaves behind that would block every later run. No stage may be running."""
    from dvc.exceptions import DvcException

    with open_repo(workspace) as repo, repo.lock:
        # DVC's note of who is writing what: empty, or naming a PID that is in use again.
        Path(repo.tmp_dir, "rwlock").unlink(missing_ok=True)
        try:
            repo.stage.load_all("dvc.yaml")
        except DvcException:
            # DVC writes its lock in place. Without it, finished stages come back from the run cache.
            lock_path(workspace).unlink(missing_ok=True)


@contextmanager
def _in_turn(workspace: Workspace) -> Iterator[Any]:
    """A `Repo` whose work waits for that of other threads. DVC's own locks do not tell threads apart."""
    with ExitStack() as turn:
        turn.enter_context(recording(workspace))
        with open_repo(workspace) as repo:
            repo.lock = _LockWithTurn(repo.lock, turn, workspace)
            yield repo


@dataclass(frozen=True)
class _LockWithTurn:
    """DVC calls `unlock` before a stage's command, and `lock` after it. Between them, other threads have their turn."""

    own: Any
    turn: ExitStack
    workspace: Workspace

    @property
    def is_locked(self) -> bool:
        return self.own.is_locked

    def __enter__(self) -> None:
        self.own.lock()

    def __exit__(self, *_: object) -> None:
        self.own.unlock()

    def unlock(self) -> None:
        self.own.unlock()
        self.turn.close()

    def lock(self) -> None:
        self.turn.enter_context(recording(self.workspace))
        self.own.lock()


def _reproduce_checked(repo: Any, cache: Cache, name: str, has_run: Callable[[], bool]) -> bool:
    """Run the stage again if what was restored is damaged. DVC trusts its cache without reading it."""
    from dvc.exceptions import ReproductionError

    try:
        changed = repo.reproduce(name, single_item=True)
        if not changed or has_run() or not cache.discard_damaged(changed[0].outs[0].hash_info.value):
            return bool(changed)
    except ReproductionError as error:
        if has_run() or not _is_cache_error(error.__cause__):
            raise
        cache.discard_damaged()
    progress(f"{name}: its cached output is damaged, so it runs again")
    return bool(repo.reproduce(name, single_item=True, force=True))


def _is_cache_error(cause: BaseException | None) -> bool:
    from dvc.exceptions import CheckoutError
    from dvc_data.hashfile.checkout import CheckoutError as DataCheckoutError
    from dvc_objects.errors import ObjectFormatError

    return isinstance(cause, CheckoutError | DataCheckoutError | ObjectFormatError | json.JSONDecodeError)
