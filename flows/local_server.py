"""Prefect as wardflow runs it: its own home in the workspace, loopback only, behind a password."""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from wardflow.core.errors import WardflowError
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace

# The first start creates the database, which takes minutes on a busy machine.
START_S = 300


def client_settings(home: Path) -> dict[str, str]:
    """Keeps the user's own Prefect profile out of a run, and a run's text out of Prefect."""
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


@dataclass
class Server:
    home: Path
    log: Path
    port: int
    password: str
    settings: dict[str, str]
    _process: "subprocess.Popen[bytes] | None" = field(default=None, init=False)
    _stopping: threading.Event = field(default_factory=threading.Event, init=False)
    _keeper: threading.Thread | None = field(default=None, init=False)

    @property
    def api_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/api"

    def start(self) -> None:
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
        environment |= client_settings(self.home) | {
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
            "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
            "PREFECT_API_URL": self.api_url,
            "PREFECT_SERVER_API_AUTH_STRING": self.password,
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": self.api_url.removesuffix("/api"),
            "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
            "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            **self.settings,
        }
        self.log.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-m", "wardflow.flows.server", str(self.port)]
        with self.log.open("ab") as log:
            # Out of Ctrl-C's reach: a flow that is interrupted would go on calling a dead server for minutes.
            self._process = subprocess.Popen(
                command, env=environment, cwd=self.home, stdout=log, stderr=log, start_new_session=True
            )

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def wait_until_ready(self) -> None:
        """From then on, a server that dies is started again."""
        deadline = time.monotonic() + START_S
        user, _, secret = self.password.partition(":")
        with httpx.Client(auth=(user, secret), trust_env=False) as client:
            while self.alive and time.monotonic() < deadline:
                try:
                    if client.get(f"{self.api_url}/admin/version").is_success:
                        self._keeper = threading.Thread(target=self._keep_alive, daemon=True)
                        self._keeper.start()
                        return
                except httpx.TransportError:
                    pass
                time.sleep(0.1)
        raise WardflowError(
            f"The Prefect server did not start on port {self.port}. Is the port taken, or its database away? "
            f"See {self.log}."
        )

    def _keep_alive(self) -> None:
        while not self._stopping.wait(1):
            if not self.alive:
                progress("The Prefect server ended. Starting it again")
                with suppress(OSError):
                    self.start()
                self._stopping.wait(5)

    def stop(self) -> None:
        self._stopping.set()
        if self._keeper:
            self._keeper.join()
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()


def new_password() -> str:
    return f"wardflow:{secrets.token_urlsafe()}"


@contextmanager
def embedded(workspace: Workspace, name: str = "prefect") -> Iterator[None]:
    """Flows called inside this block run against a server that lives as long as the block."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    only_the_api = {
        "PREFECT__SERVER_EPHEMERAL": "1",
        "PREFECT_SERVER_UI_ENABLED": "false",
        # Runs are recorded. Their events are three times as large, and only `serve` would ever prune them.
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    }
    server = Server(workspace.state / name, workspace.log("prefect"), port, new_password(), only_the_api)
    before = dict(os.environ)
    server.start()
    try:
        os.environ.update(client_settings(server.home))
        # Imported while the server starts.
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.settings import temporary_settings

        server.wait_until_ready()
        # A context rather than the environment, since a program may have imported Prefect before it called us.
        address: dict[Any, Any] = {
            "PREFECT_API_URL": server.api_url,
            "PREFECT_API_AUTH_STRING": server.password,
            "PREFECT_API_KEY": None,
        }
        with temporary_settings(address):
            try:
                yield
            finally:
                APILogWorker.drain_all(timeout=10)
                EventsWorker.drain_all(timeout=10)
    finally:
        server.stop()
        os.environ.clear()
        os.environ.update(before)
