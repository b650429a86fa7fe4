"""Start, watch and stop a Prefect server of wardflow's own: in the workspace, on loopback, behind a password."""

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

import httpx

from wardflow.core.errors import WardflowError
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace
from wardflow.flows.prefect_adapter import API_ONLY, connected, server_environment

# The first start creates the database, which takes minutes on a busy machine.
START_S = 300


@dataclass
class Server:
    """A server in a child process. `password` is user:password, and `settings` are environment variables."""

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
        environment = server_environment(self.home, self.api_url, self.password) | self.settings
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
        """Wait until the server answers. From then on it is started again whenever it dies."""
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
def temporary_server(workspace: Workspace) -> Iterator[None]:
    """Flows called inside this block run against a server that lives as long as the block."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = Server(workspace.state / "prefect", workspace.log("prefect"), port, new_password(), API_ONLY)
    server.start()
    try:
        # Entered first, so that Prefect is imported while the server starts.
        with connected(server.home, server.api_url, server.password):
            server.wait_until_ready()
            yield
    finally:
        server.stop()
