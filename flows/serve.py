"""`wardflow serve`: a Prefect server, and the runners of this workspace's three deployments."""

import asyncio
import os
import signal
from contextlib import suppress

from wardflow.config.operations import FLOWS, Serve
from wardflow.core.files import write_json, write_text
from wardflow.core.locks import hold
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace
from wardflow.flows.local_server import Server, new_password
from wardflow.flows.prefect_adapter import connect_for_good, deploy, storage_settings
from wardflow.flows.result import now
from wardflow.flows.trigger import WORKSPACE, connection, deployment_name, mark_abandoned


def serve(workspace: Workspace) -> None:
    """Serve until SIGTERM or Ctrl-C. Changes to `serve` in params.yaml need a restart; others do not."""
    config = workspace.params().serve
    with hold(workspace, "serve", wait_s=2):
        server = None if config.api_url else _own_server(workspace, config)
        try:
            if server:
                server.start()
                server.wait_until_ready()
            connect_for_good(workspace.state / "server", *connection(workspace))
            os.environ[WORKSPACE] = str(workspace.root)
            with suppress(asyncio.CancelledError):
                asyncio.run(_serve(workspace, config, server))
        finally:
            if server:
                server.stop()


def _own_server(workspace: Workspace, config: Serve) -> Server:
    file = workspace.state / "password"
    if not file.exists():
        write_text(file, new_password() + "\n")
        file.chmod(0o600)
    settings = storage_settings(workspace.state / "server" / "ui", config.database)
    return Server(
        workspace.state / "server", workspace.log("server"), config.port, file.read_text().strip(), settings
    )


async def _serve(workspace: Workspace, config: Serve, server: Server | None) -> None:
    # This imports Prefect, which reads the environment only then.
    from wardflow.flows import deployments

    name = deployment_name(workspace)
    runners = [
        await deploy(getattr(deployments, flow), name, getattr(config.schedules, flow), config.time_zone)
        for flow in FLOWS
    ]
    await asyncio.to_thread(mark_abandoned, workspace)
    if not workspace.last_run("serve").exists():
        write_json(workspace.last_run("serve"), {"started": now()})
    progress(f"Serving {', '.join(FLOWS)} at {connection(workspace)[0].removesuffix('/api')}")
    if server:
        progress(f"The password is in {workspace.state / 'password'}")
    work = asyncio.gather(*(take_runs() for take_runs in runners))
    await asyncio.sleep(0)
    # Each runner has just claimed SIGTERM for itself alone.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    await work
