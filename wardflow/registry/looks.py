"""Who looked at what concerns a patient, and when.

A look is an entry of the history, so it is chained, backed up and covered by a kept head like any other. It
names no patient, file or prediction: each of those leads to a person, and the history outlives `forget`.
"""

import os
import stat

from wardflow.core.progress import LOGGER
from wardflow.core.workspace import Workspace
from wardflow.registry.registry import change


def record_look(workspace: Workspace, command: str, model: str | None = None) -> bool:
    """Record a look, before anything is shown. On a read-only copy, warn and return False."""
    if is_read_only(workspace):
        LOGGER.warning("This workspace is read-only, so this look left no record.")
        return False
    with change(workspace) as pending:
        pending.events.append({"event": "looked", "command": command, "model": model})
    return True


def is_read_only(workspace: Workspace) -> bool:
    """Whether its mount or its modes forbid writing. Modes bind root too, who would alter an auditor's copy."""
    folders = (path for path in (workspace.root, workspace.data, workspace.registry) if path.exists())
    return not all(os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR for path in folders)
