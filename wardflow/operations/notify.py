"""Tells people and monitors what happened. Events hold what the console may: no patient data."""

import json
import os
import subprocess
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal

from wardflow.config.operations import Notify
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace

TIMEOUT_S = 30

Kind = Literal["failure", "data refused", "data went back", "gate failed", "drift", "awaits approval"]


@dataclass(frozen=True)
class Event:
    event: Kind
    text: str
    """A chat service's incoming webhook shows a field of this name as the message."""


def announce(
    workspace: Workspace, config: Notify, flow: str, exit_code: int, events: list[Event]
) -> list[str]:
    """End a flow: send its events, then the heartbeat. Returns what could not be delivered."""
    faults = tell(workspace, config, flow, exit_code, events)
    url = os.environ.get("WARDFLOW_HEARTBEAT", config.heartbeat)
    return faults + _shown(_post("heartbeat", url, _common(workspace, flow, exit_code)))


def tell(workspace: Workspace, config: Notify, flow: str, exit_code: int, events: list[Event]) -> list[str]:
    """Send the events. Returns what could not be delivered, which never fails a run."""
    faults = []
    for message in ({**asdict(event), **_common(workspace, flow, exit_code)} for event in events):
        faults += _post("webhook", os.environ.get("WARDFLOW_WEBHOOK", config.webhook), message)
        faults += _pipe(workspace, config.command, message)
    return _shown(list(dict.fromkeys(faults)))


def _common(workspace: Workspace, flow: str, exit_code: int) -> dict[str, object]:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return {"workspace": workspace.root.name, "flow": flow, "exit_code": exit_code, "time": time}


def _shown(faults: list[str]) -> list[str]:
    for fault in faults:
        progress(fault)
    return faults


def _post(name: str, url: str | None, message: dict[str, object]) -> list[str]:
    if not url:
        return []
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3.util import Retry

    retry = Retry(
        total=3, backoff_factor=0.5, allowed_methods=None, status_forcelist=(429, 500, 502, 503, 504)
    )
    try:
        with requests.Session() as session:
            session.mount(url, HTTPAdapter(max_retries=retry))
            session.post(url, json=message, timeout=TIMEOUT_S).raise_for_status()
    except requests.RequestException as error:
        # The error's own text holds the address, which may be a secret.
        return [f"The {name} was not delivered: {type(error).__name__}."]
    return []


def _pipe(workspace: Workspace, command: tuple[str, ...], message: dict[str, object]) -> list[str]:
    try:
        if command:
            text = json.dumps(message).encode() + b"\n"
            subprocess.run(
                command, input=text, cwd=workspace.root, capture_output=True, timeout=TIMEOUT_S, check=True
            )
    except (OSError, subprocess.SubprocessError) as error:
        return [f"notify.command failed: {type(error).__name__}."]
    return []
