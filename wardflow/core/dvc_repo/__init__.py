"""The workspace as a DVC repository, without Git, analytics or files outside it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wardflow.core.errors import Busy
from wardflow.core.files import write_text
from wardflow.core.workspace import Workspace

# DVC's site cache lists file names. By default it is world-readable and outside the workspace.
SITE_CACHE = ".dvc/tmp/site"
CONFIG = f"""[core]
    no_scm = true
    analytics = false
    check_update = false
    site_cache_dir = {SITE_CACHE}
"""


def ensure_repo(workspace: Workspace) -> None:
    config = workspace.root / ".dvc" / "config"
    if not config.exists():
        write_text(config, CONFIG)


@contextmanager
def open_repo(workspace: Workspace, extra: dict[str, Any] | None = None) -> Iterator[Any]:
    from dvc.lock import LockError
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    # DVC takes a relative site cache from the current folder, which need not be the workspace.
    settings = {"core": {"site_cache_dir": str(workspace.root / SITE_CACHE)}, **(extra or {})}
    try:
        with Repo(str(workspace.root), config=settings) as repo:
            yield repo
    except LockError:
        raise Busy("The workspace is busy: a DVC command is running in it. Try again when it ends.") from None
