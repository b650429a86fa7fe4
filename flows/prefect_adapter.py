"""The adapter to Prefect: the only code that uses its workers, runners, server and private settings.

These may change in any release. pyproject.toml bounds Prefect's version, and tests/flows/test_prefect_adapter.py
exercises what is used here. Functions import Prefect when they are called, since that takes seconds.
"""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

POLL_S = 2
_DRAIN_S = 10

API_ONLY = {
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_SERVER_UI_ENABLED": "false",
    # Runs are recorded. Their events are three times as large, and only `serve` would ever prune them.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
}
"""The settings of a server that lives for one command: no UI, and no scheduler."""


def client_settings(home: Path) -> dict[str, str]:
    """Environment variables that keep the user's own Prefect profile out of a run, and a run's text out of Prefect."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_LOGGING_LOG_PRINTS": "false",
        "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
        "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "false",
        # A proxy of the hospital's must not be asked for loopback.
        "no_proxy": ",".join(
            filter(None, ["127.0.0.1", os.environ.get("no_proxy", os.environ.get("NO_PROXY"))])
        ),
    }


def server_environment(home: Path, api_url: str, password: str) -> dict[str, str]:
    """This process's environment, with wardflow's settings of Prefect in place of the user's."""
    return {
        **{key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")},
        **client_settings(home),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_API_URL": api_url,
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": api_url.removesuffix("/api"),
        "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


def storage_settings(ui_folder: Path, postgres_url: str | None) -> dict[str, str]:
    """Where a lasting server keeps its UI's files and its database, which is SQLite without a URL."""
    settings = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(ui_folder)}
    if postgres_url:
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = (
            "postgresql+asyncpg://" + postgres_url.partition("://")[2]
        )
    return settings


def run_server(port: int) -> None:
    """Be Prefect's server on loopback, until this process is stopped."""
    import uvicorn
    from prefect.server.api.server import create_app

    uvicorn.run(create_app(final=True), host="127.0.0.1", port=port, log_level="error")


@contextmanager
def connected(home: Path, api_url: str, password: str) -> Iterator[None]:
    """Flows called in this block use that server, which need not be up yet. The environment is restored after it."""
    before = dict(os.environ)
    try:
        os.environ.update(client_settings(home))
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import temporary_settings

        # A context rather than the environment, since a program may have imported Prefect before it called us.
        address: dict[Any, Any] = {
            "PREFECT_API_URL": api_url,
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_API_KEY": None,
        }
        with temporary_settings(address):
            try:
                yield
            finally:
                APILogWorker.drain_all(timeout=_DRAIN_S)
                EventsWorker.drain_all(timeout=_DRAIN_S)
    finally:
        os.environ.clear()
        os.environ.update(before)


def connect_for_good(home: Path, api_url: str, password: str | None) -> None:
    """Make this process and its children use that server. Call it before Prefect is imported."""
    os.environ.pop("PREFECT_API_KEY", None)
    os.environ.update(client_settings(home), PREFECT_API_URL=api_url)
    if password:
        os.environ["PREFECT_API_AUTH_STRING"] = password
    # Prefect reads .env and prefect.toml from the current folder.
    os.chdir(home)


def as_flow(name: str, function: Callable[[], None]) -> Any:
    from prefect import flow

    return flow(name=name)(function)


def as_task(name: str, function: Callable[[str], None]) -> Any:
    """A task that Prefect never caches: DVC alone decides what is up to date."""
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    return task(name=name, task_run_name=name, cache_policy=NO_CACHE)(function)


async def deploy(flow: Any, name: str, cron: str | None, time_zone: str) -> Callable[[], Awaitable[None]]:
    """Deploy a flow that a module defines. Returns the coroutine function that takes its runs, one at a time.

    Each flow has its own runner, so that a long retrain holds up no scoring. The runner's limit keeps runs in
    line, because a deployment's concurrency limit would stay taken after a crash.
    """
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    runner = Runner(
        f"wardflow-{flow.name}", query_seconds=POLL_S, prefetch_seconds=0, limit=1, pause_on_shutdown=False
    )
    deployment = await flow.ato_deployment(
        name,
        schedules=[Cron(cron, timezone=time_zone)] if cron else [],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    await runner.aadd_deployment(deployment)
    return runner.start
