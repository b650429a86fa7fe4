"""Each of Prefect's internals that the adapter relies on, with a real server on loopback."""

import asyncio
import inspect
import os

import httpx
import pytest
from prefect import flow, get_run_logger
from prefect.settings import Settings
from prefect.settings.legacy import _get_valid_setting_names

from tests.support import free_port
from wardflow.flows import prefect_adapter as adapter
from wardflow.flows.local_server import Server, new_password


@flow(name="deployed")
def deployed():
    """A flow that a module defines, as `deploy` needs."""


def test_prefect_knows_every_setting_that_the_adapter_gives_it(tmp_path):
    from prefect.server.api.server import create_app

    given = {
        **adapter.server_environment(tmp_path, "http://127.0.0.1:1/api", "user:secret"),
        **adapter.storage_settings(tmp_path, "postgresql://127.0.0.1/prefect"),
        **adapter.API_ONLY,
    }
    unknown = {name for name in given if name.startswith("PREFECT_")} - _get_valid_setting_names(Settings)
    # Prefect reads these two from the environment itself.
    assert unknown == {"PREFECT__SERVER_EPHEMERAL", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"}
    assert "PREFECT__SERVER_EPHEMERAL" in inspect.getsource(create_app)


@pytest.mark.slow
def test_runs_logs_and_deployments_reach_a_server_that_asks_for_its_password(tmp_path):
    server = Server(tmp_path / "home", tmp_path / "server.log", free_port(), new_password(), adapter.API_ONLY)
    environment, called = dict(os.environ), []

    def twice():
        for _ in range(2):
            adapter.as_task("step", lambda given: called.append(given))("same input")
        get_run_logger().warning("the last line")

    server.start()
    try:
        with adapter.connected(server.home, server.api_url, server.password):
            server.wait_until_ready()
            adapter.as_flow("twice", twice)()
            take_runs = asyncio.run(adapter.deploy(deployed, "here", "0 2 * * *", "Europe/Berlin"))
            asyncio.run(take_runs(run_once=True))
        assert called == ["same input"] * 2 and dict(os.environ) == environment
        with httpx.Client(base_url=server.api_url, trust_env=False) as api:
            assert api.get("/admin/version").status_code == 401
            api.auth = tuple(server.password.split(":"))
            assert api.post("/logs/filter").status_code == 403
            token = api.get("/csrf-token", params={"client": "test"}).json()["token"]
            api.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"})
            assert "the last line" in [line["message"] for line in api.post("/logs/filter").json()]
            deployment = api.get("/deployments/name/deployed/here").json()
            assert deployment["entrypoint"] == f"{__name__}.deployed" and not deployment["paused"]
            assert deployment["schedules"][0]["schedule"]["timezone"] == "Europe/Berlin"
            runs = api.post("/flow_runs/filter").json()
            assert [run["state_type"] for run in runs] == ["COMPLETED"]
    finally:
        server.stop()
