"""The adapter to DVC: the only code that imports it, or knows how its files are laid out.

DVC's Python internals may change in any release. pyproject.toml bounds its version, and
tests/core/test_dvc_repo.py exercises what is used here. A workspace is a DVC repository without Git, analytics or
files outside it.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wardflow.core.dvc_repo.quick_yaml import quick_yaml
from wardflow.core.errors import Busy
from wardflow.core.files import write_text
from wardflow.core.workspace import Workspace

TEMPORARY = ".dvc/tmp"
# DVC's site cache lists file names. By default it is world-readable and outside the workspace.
SITE_CACHE = f"{TEMPORARY}/site"
CONFIG = f"""[core]
    no_scm = true
    analytics = false
    check_update = false
    site_cache_dir = {SITE_CACHE}
"""
# It gives today's status with its date, which must neither reach dvc.lock nor make a stage run again.
LIVE_PAGE = "/reports/latest/report.html"
SETTINGS_FILES = ("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/config.local")


def ensure_repo(workspace: Workspace) -> None:
    """Make the workspace a DVC repository, unless it is one."""
    config = workspace.root / ".dvc" / "config"
    if not config.exists():
        write_text(config, CONFIG)
    ignored = workspace.root / ".dvcignore"
    lines = ignored.read_text(encoding="utf-8").splitlines() if ignored.exists() else []
    if LIVE_PAGE not in lines:
        write_text(ignored, "\n".join([*lines, LIVE_PAGE, ""]))


@contextmanager
def open_repo(workspace: Workspace, extra: dict[str, object] | None = None) -> Iterator[Any]:
    """DVC's `Repo`, with `extra` configuration. For this package's own modules."""
    from dvc import parsing
    from dvc.lock import LockError
    from dvc.repo import Repo

    # DVC would load params.yaml for templates, which dvc.yaml has none of, and fail on any unquoted date in it.
    parsing.DEFAULT_PARAMS_FILE = ""
    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    # DVC takes a relative site cache from the current folder, which need not be the workspace.
    settings = {"core": {"site_cache_dir": str(workspace.root / SITE_CACHE)}, **(extra or {})}
    try:
        with quick_yaml(), Repo(str(workspace.root), config=settings) as repo:
            yield repo
    except LockError:
        raise Busy("The workspace is busy: a DVC command is running in it. Try again when it ends.") from None


@contextmanager
def blocking_dvc_commands(workspace: Workspace) -> Iterator[None]:
    """Hold DVC's lock, or raise Busy. DVC lets go of that lock while a stage's command runs."""
    with open_repo(workspace) as repo, repo.lock:
        yield
