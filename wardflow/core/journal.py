"""Changes to several files of a workspace that happen together or not at all.

The new files are moved into data/journal/, and writing its plan commits them. Every step of a plan can be
repeated, so after a crash whoever comes next carries it out again.
"""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from wardflow.core.files import flush, read_json, sync, write_json
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace

WAIT_S = 600
_PLAN = "plan.json"


def commit(workspace: Workspace, replace: Mapping[Path, Path], remove: Iterable[Path] = ()) -> None:
    """Put each draft, a file or folder on the workspace's disk, in the place that is its key. Then remove."""
    journal = _journal(workspace)

    def name(path: Path) -> str:
        """A plan still holds when the workspace has moved."""
        return str(path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path)

    with hold(workspace, "journal", WAIT_S):
        _carry_out(workspace)
        journal.mkdir(parents=True)
        for number, draft in enumerate(replace.values()):
            draft.rename(journal / str(number))
        write_json(
            journal / "draft", {"replace": list(map(name, replace)), "remove": list(map(name, remove))}
        )
        workspace.hand_over(journal, *journal.rglob("*"))
        flush(journal)
        (journal / "draft").rename(journal / _PLAN)
        sync(journal, journal.parent)
        _carry_out(workspace)


def recover(workspace: Workspace) -> None:
    """Finish what was committed, and discard what was not. Call it before reading what a change may touch."""
    if _journal(workspace).exists():
        with hold(workspace, "journal", WAIT_S):
            _carry_out(workspace)


def _carry_out(workspace: Workspace) -> None:
    journal = _journal(workspace)
    if (journal / _PLAN).exists():
        plan = read_json(journal / _PLAN)
        places, gone = ([workspace.root / name for name in plan[key]] for key in ("replace", "remove"))
        for number, place in enumerate(places):
            draft = journal / str(number)
            place.parent.mkdir(parents=True, exist_ok=True)
            if draft.is_dir():
                _remove(place)
                draft.rename(place)
            elif draft.exists():
                shutil.move(draft, place)  # Scores may lie on another disk.
        for path in gone:
            _remove(path)
        sync(*filter(Path.exists, {path.parent for path in (*places, *gone)}))
    _remove(journal)


def _remove(path: Path) -> None:
    if path.is_symlink() and path.is_dir():  # A folder that was moved to another disk is emptied.
        for inner in path.iterdir():
            _remove(inner)
        return
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _journal(workspace: Workspace) -> Path:
    return workspace.data / "journal"
