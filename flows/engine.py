"""Prefect, embedded in the workspace: its own database, loopback only, behind a password."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from wardflow.workspace import Workspace


def private_settings(workspace: Workspace) -> dict[str, str]:
    """Settings that keep the user's own Prefect profile, and any cloud account in it, out of a run."""
    home = workspace.state / "prefect"
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
        "PREFECT_LOGGING_LOG_PRINTS": "false",
    }


@contextmanager
def embedded(workspace: Workspace) -> Iterator[None]:
    """Flows called inside this block run against a server that lives as long as the block."""
    password = f"wardflow:{secrets.token_urlsafe()}"
    settings = private_settings(workspace)
    (workspace.state / "prefect").mkdir(parents=True, exist_ok=True)
    os.environ.update(settings)

    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.server.api.server import SubprocessASGIServer
    from prefect.settings import temporary_settings

    server = SubprocessASGIServer()
    server.port = server.find_available_port()
    # Also given as a context, since a program may have imported Prefect before it called us.
    context = {
        "PREFECT_HOME": settings["PREFECT_HOME"],
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{settings['PREFECT_HOME']}/prefect.db",
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_API_KEY": None,
    }
    with temporary_settings(context):
        # The first start creates the database, which takes over Prefect's 20 s on a busy machine.
        server.start(timeout=180)
        try:
            with temporary_settings({"PREFECT_API_URL": server.api_url}):
                yield
                APILogWorker.drain_all(timeout=10)
                EventsWorker.drain_all(timeout=10)
        finally:
            server.stop()
