"""Starts a served flow through Prefect's REST API, as any other program can."""

import os
import re
import time
import uuid
from collections.abc import Mapping
from typing import Any, TypedDict

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from wardflow.config.operations import FLOWS
from wardflow.core.errors import ConfigError, WardflowError, suggest
from wardflow.core.files import digest
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace

WORKSPACE = "WARDFLOW_WORKSPACE"
EXIT_CODE = "exit code "
TIMEOUT_S = 60


def deployment_name(workspace: Workspace) -> str:
    """A name that is distinct for each workspace, since several may share a hospital's server."""
    return f"wardflow-{digest(str(workspace.root))[:8]}"


def connection(workspace: Workspace) -> tuple[str, str | None]:
    """The API's address, and its password as user:password. A hospital's own comes from the environment."""
    config, file = workspace.params().serve, workspace.state / "password"
    if config.api_url:
        return config.api_url.rstrip("/"), os.environ.get("PREFECT_API_AUTH_STRING")
    return f"http://127.0.0.1:{config.port}/api", file.read_text().strip() if file.exists() else None


class Api:
    """A client of Prefect's REST API. It retries every call, because SQLite answers 503 while runs are starting."""

    def __init__(self, workspace: Workspace) -> None:
        self.url, password = connection(workspace)
        self._client = str(uuid.uuid4())
        self._session = requests.Session()
        self._session.trust_env = not self.url.startswith("http://127.0.0.1:")
        if password:
            user, _, secret = password.partition(":")
            self._session.auth = (user, secret)
        retry = Retry(
            total=20,
            backoff_jitter=0.5,
            connect=4,
            backoff_factor=0.3,
            backoff_max=10,
            allowed_methods=None,
            status_forcelist=(500, 502, 503),
        )
        self._session.mount(self.url, HTTPAdapter(max_retries=retry))

    def get(self, path: str) -> Any:
        return self._answer(self._send("GET", path))

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        token = self._send("GET", f"/csrf-token?client={self._client}")
        # A server without CSRF protection gives no token, and asks for none.
        headers = (
            {"Prefect-Csrf-Token": token.json()["token"], "Prefect-Csrf-Client": self._client}
            if token.ok
            else {}
        )
        return self._answer(self._send("POST", path, json=body, headers=headers))

    def _send(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            return self._session.request(method, self.url + path, timeout=TIMEOUT_S, **options)
        except requests.RequestException:
            raise WardflowError(
                f"No Prefect server answers at {self.url}. Is `wardflow serve` running?"
            ) from None

    def _answer(self, response: requests.Response) -> Any:
        if response.status_code == requests.codes.unauthorized:
            raise ConfigError(
                f"The server at {self.url} refused the password. Does it serve another workspace?"
            )
        if response.status_code == requests.codes.not_found:
            raise ConfigError(
                "The server does not know this workspace's flows. Start `wardflow serve` first."
            )
        if not response.ok:
            raise WardflowError(f"The Prefect server answered {response.status_code}.")
        return response.json()


class TriggeredRun(TypedDict):
    flow: str
    run: str
    state: str
    exit_code: int


def trigger(workspace: Workspace, flow: str, *, key: str | None = None, wait: bool = False) -> TriggeredRun:
    """Ask for a run. Triggers with one `key` are one run. With `wait`, the answer has the run's `exit_code`."""
    if flow not in FLOWS:
        raise ConfigError(f"There is no flow {flow!r}. {suggest(flow, FLOWS)}")
    api, name = Api(workspace), deployment_name(workspace)
    deployment = api.get(f"/deployments/name/{flow}/{name}")["id"]
    # The key is the caller's own text, so Prefect gets only its hash.
    body = {"idempotency_key": digest([name, flow, key or str(uuid.uuid4())])}
    # SQLite turns away writers that overlap, and in a burst they would all keep retrying together.
    with hold(workspace, "trigger", wait_s=3600):
        run = api.post(f"/deployments/{deployment}/create_flow_run", body)
    while wait and run["state_type"] not in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED"):
        time.sleep(1)
        run = api.get(f"/flow_runs/{run['id']}")
    said = re.match(rf"{EXIT_CODE}(\d)", run["state"]["message"] or "")
    code = (int(said[1]) if said else 1) if wait else 0
    return {"flow": flow, "run": run["id"], "state": run["state_name"], "exit_code": code}


def settle_waiting(workspace: Workspace, flow: str, started: str, exit_code: int) -> None:
    """End the runs that were due before this one started, with its result: it saw all that they would.

    So missed schedules collapse into one run, and a burst of triggers into two.
    """
    api, kind = Api(workspace), "FAILED" if exit_code else "COMPLETED"
    state = {"type": kind, "message": f"{EXIT_CODE}{exit_code}, from the run that started at {started}"}
    due = {"expected_start_time": {"before_": started}}
    while runs := _runs(api, workspace, flow, ["SCHEDULED"], due):
        for run in runs:
            api.post(f"/flow_runs/{run}/set_state", {"state": state, "force": True})


def mark_abandoned(workspace: Workspace) -> None:
    """Mark as crashed the runs that a killed `serve` had begun, and ask for each again."""
    api, crashed = (
        Api(workspace),
        {"type": "CRASHED", "message": "wardflow serve was stopped during this run"},
    )
    for flow in FLOWS:
        for run in _runs(api, workspace, flow, ["PENDING", "RUNNING", "CANCELLING"], {}):
            trigger(workspace, flow, key=f"again-{run}")
            api.post(f"/flow_runs/{run}/set_state", {"state": crashed, "force": True})


def _runs(
    api: Api, workspace: Workspace, flow: str, states: list[str], more: Mapping[str, object]
) -> list[str]:
    where = {
        "flows": {"name": {"any_": [flow]}},
        "deployments": {"name": {"any_": [deployment_name(workspace)]}},
        "flow_runs": {"state": {"type": {"any_": states}}, **more},
    }
    return [run["id"] for run in api.post("/flow_runs/filter", where)]
