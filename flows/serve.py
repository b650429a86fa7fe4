"""`wardflow serve`: a Prefect server, and the runners of this workspace's three deployments."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any

from wardflow.config.operations import FLOWS, Serve
from wardflow.core.files import write_json, write_text
from wardflow.core.locks import hold
from wardflow.core.progress import progress
from wardflow.core.workspace import Workspace
from wardflow.flows.local_server import Server, client_settings, new_password
from wardflow.flows.outcome import now
from wardflow.flows.trigger import WORKSPACE, connection, deployment_name, mark_abandoned

POLL_S = 2


def serve(workspace: Workspace) -> None:
    """Serve until SIGTERM or Ctrl-C. Changes to `serve` in params.yaml need a restart; others do not."""
    config = workspace.params().serve
    with hold(workspace, "serve", wait_s=2):
        server = None if config.api_url else _own_server(workspace, config)
        try:
            if server:
                server.start()
                server.wait_until_ready()
            url, password = connection(workspace)
            os.environ.pop("PREFECT_API_KEY", None)
            os.environ.update(client_settings(workspace.state / "server"), PREFECT_API_URL=url)
            os.environ.update(
                {WORKSPACE: str(workspace.root)},
                **({"PREFECT_API_AUTH_STRING": password} if password else {}),
            )
            # Prefect reads .env and prefect.toml from the current folder.
            os.chdir(workspace.state / "server")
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
    settings = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.state / "server" / "ui")}
    if config.database:
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = (
            "postgresql+asyncpg://" + config.database.partition("://")[2]
        )
    return Server(
        workspace.state / "server", workspace.log("server"), config.port, file.read_text().strip(), settings
    )


async def _serve(workspace: Workspace, config: Serve, server: Server | None) -> None:
    runners = [await _runner(workspace, config, flow) for flow in FLOWS]
    await asyncio.to_thread(mark_abandoned, workspace)
    if not workspace.last_run("serve").exists():
        write_json(workspace.last_run("serve"), {"started": now()})
    progress(f"Serving {', '.join(FLOWS)} at {connection(workspace)[0].removesuffix('/api')}")
    if server:
        progress(f"The password is in {workspace.state / 'password'}")
    work = asyncio.gather(*(runner.start() for runner in runners))
    await asyncio.sleep(0)
    # Each runner has just claimed SIGTERM for itself alone.
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    await work


async def _runner(workspace: Workspace, config: Serve, flow: str) -> Any:
    """One runner for each flow, so that a long retrain holds up no scoring.

    The runner's own limit keeps runs in line. A deployment's concurrency limit would stay taken after a crash.
    """
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from wardflow.flows import deployments

    cron = getattr(config.schedules, flow)
    runner = Runner(
        f"wardflow-{flow}", query_seconds=POLL_S, prefetch_seconds=0, limit=1, pause_on_shutdown=False
    )
    deployment = await getattr(deployments, flow).ato_deployment(
        deployment_name(workspace),
        schedules=[Cron(cron, timezone=config.time_zone)] if cron else [],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    await runner.aadd_deployment(deployment)
    return runner
