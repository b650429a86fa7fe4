"""Lets stages that run at the same time share the cores: each has its own, and their jobs borrow the rest."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from math import inf

from wardflow.core.errors import Busy
from wardflow.core.locks import hold, is_held
from wardflow.core.workspace import Workspace

_PAUSE_S = 0.005


@contextmanager
def own_core(workspace: Workspace, cores: int) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Keep one core for this stage. Yields a context in which a job has that core, or one that no stage keeps."""
    names = [f"core-{number}" for number in range(cores)]

    def usable() -> Iterator[str]:
        yield f"{own}-job"
        yield from (f"{name}-job" for name in names if name != own and not is_held(workspace, name))

    @contextmanager
    def for_a_job() -> Iterator[None]:
        with ExitStack() as held:
            # Without a queue, a worker that has just ended a job would keep the core from one that waits.
            with hold(workspace, f"{own}-queue", inf):
                _take_one(held, workspace, usable)
            yield

    with ExitStack() as kept:
        own = _take_one(kept, workspace, lambda: names)
        yield for_a_job


def _take_one(held: ExitStack, workspace: Workspace, locks: Callable[[], Iterable[str]]) -> str:
    while True:
        for name in locks():
            with suppress(Busy):
                held.enter_context(hold(workspace, name, 0))
                return name
        time.sleep(_PAUSE_S)
