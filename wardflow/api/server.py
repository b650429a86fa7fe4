"""Where the API listens, with which token, and for how long."""

import os
import secrets
import signal
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from wardflow.api.app import BODY_WAIT_S, create_app
from wardflow.api.workers import Workers
from wardflow.core.errors import ConfigError
from wardflow.core.locks import hold
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace

TOKEN = "api-token"
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Address:
    """Where to listen. There is none that would send patients' data over a network in the clear."""

    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        try:
            is_loopback = ip_address(self.host).is_loopback
        except ValueError:
            raise ConfigError("--host must be an IP address, such as 127.0.0.1.") from None
        if bool(self.certificate) != bool(self.key):
            raise ConfigError("TLS needs both --tls-cert and --tls-key.")
        if self.certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                    self.certificate, self.key, lambda: ""
                )
            except OSError:
                raise ConfigError(
                    "--tls-cert and --tls-key must be readable PEM files: a certificate, and its key with no password."
                ) from None
        elif not is_loopback:
            raise ConfigError(
                "Beyond loopback, patients' data and the token would cross the network unencrypted. Give "
                "--tls-cert and --tls-key, or leave out --host."
            )

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on port {self.port}: {os.strerror(error.errno or 0)}. Change --port or --host."
            ) from None
        # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def url(self, port: int) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.certificate else 'http'}://{host}:{port}"


def serve(workspace: Workspace, address: Address, worker_count: int) -> None:
    """Answer until SIGTERM or Ctrl-C, and then finish the open requests."""
    workspace.params()
    token = read_token(workspace)
    with address.listen() as listener, suppress(KeyboardInterrupt):
        # uvicorn raises the signal again once it has stopped, which would skip the workers' end.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        workers = Workers(workspace, worker_count)
        try:
            config = uvicorn.Config(
                create_app(workers, token),
                ssl_certfile=address.certificate,
                ssl_keyfile=address.key,
                # A caller may put anything in a URL.
                access_log=False,
                log_level="error",
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=BODY_WAIT_S,
            )
            workers.wait_until_ready()
            progress(f"Listening at {address.url(listener.getsockname()[1])}, with its manual at /docs")
            progress(f"The token is in {workspace.state / TOKEN}")
            uvicorn.Server(config).run([listener])
        finally:
            workers.stop()


def read_token(workspace: Workspace) -> str:
    """The workspace's token. The first call makes it."""
    path = workspace.state / TOKEN
    with hold(workspace, TOKEN, wait_s=5):
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(32) + "\n")
            workspace.hand_over(path)
        token = path.read_text().strip()
    if len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f".wardflow/{TOKEN} holds fewer than {_SHORTEST_TOKEN} characters. Delete it, and a new one is made."
        )
    return token
