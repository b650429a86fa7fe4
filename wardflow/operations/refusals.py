"""An export that `score` refused, outside any flow. It is told, and kept for `status` until a good one comes."""

from contextlib import suppress
from pathlib import Path

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json, write_json
from wardflow.core.workspace import Workspace
from wardflow.operations.notify import Event, tell
from wardflow.registry.version import Version


def tell_refusal(workspace: Workspace, version: Version, refusal: DataRefused) -> None:
    event = Event("data refused", f"score {version.name}: {refusal}")
    undelivered = tell(workspace, workspace.params().notify, "score", refusal.exit_code, [event])
    write_json(_file(workspace, version.model), {"needs": [event.text, *undelivered]})


def clear_refusal(workspace: Workspace, model: str) -> None:
    _file(workspace, model).unlink(missing_ok=True)


def open_refusal(workspace: Workspace, model: str) -> list[str]:
    """The messages of the model's last refusal, unless a good export has come since."""
    with suppress(FileNotFoundError):
        return read_json(_file(workspace, model))["needs"]
    return []


def _file(workspace: Workspace, model: str) -> Path:
    return workspace.last_run(f"refusal-{model}")
