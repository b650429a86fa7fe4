"""Locks that the operating system frees when their holder dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from wardflow.errors import Busy
from wardflow.workspace import Workspace

# `is_held` takes a lock for an instant, which must not turn a run away.
GLANCE_S = 0.3


@contextmanager
def hold(workspace: Workspace, name: str, wait_s: float = GLANCE_S) -> Iterator[None]:
    if not os.access(workspace.root, os.W_OK):
        # An auditor's read-only copy: it can hold no lock file, and nothing can be written under one.
        yield
        return
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    lock = FileLock(workspace.state / f"{name}.lock", timeout=wait_s, mode=0o600)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(
            f"The workspace is busy: another process holds its {name} lock. Try again when it ends."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_held(workspace: Workspace, name: str) -> bool:
    try:
        with hold(workspace, name, 0):
            return False
    except Busy:
        return True
