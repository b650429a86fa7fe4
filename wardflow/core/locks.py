"""Locks that the operating system frees when their holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wardflow.core.errors import Busy

if TYPE_CHECKING:
    from wardflow.core.workspace import Workspace

# `is_held` takes a lock for an instant, which must not turn a run away.
GLANCE_S = 0.3
# Most locks are held for a few milliseconds.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.05


@contextmanager
def hold(
    workspace: "Workspace", name: str, wait_s: float = GLANCE_S, *, shared: bool = False
) -> Iterator[None]:
    """Hold a named lock, or raise Busy after `wait_s`. Many may hold it `shared`, while nobody holds it alone."""
    if not os.access(workspace.root, os.W_OK):
        # An auditor's read-only copy: it can hold no lock file, and nothing can be written under one.
        yield
        return
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(workspace.state / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        workspace.hand_over(workspace.state, workspace.state / f"{name}.lock")
        deadline = time.monotonic() + wait_s
        pause_s = _FIRST_PAUSE_S
        while not _take(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise Busy(
                    f"The workspace is busy: another process holds its {name} lock. Try again when it ends."
                )
            time.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A fork may still have the descriptor.
        os.close(descriptor)


def is_held(workspace: "Workspace", name: str) -> bool:
    try:
        with hold(workspace, name, 0):
            return False
    except Busy:
        return True


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
