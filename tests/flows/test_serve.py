"""`wardflow serve`, with a real Prefect server."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest
import requests

from tests.support import answer, environment, examples, files_holding, free_port, set_params, until, wardflow
from wardflow.core.locks import hold, is_held
from wardflow.core.workspace import Workspace
from wardflow.flows.local_server import Server
from wardflow.flows.trigger import Api, trigger

FINAL = ("COMPLETED", "FAILED", "CRASHED")


@contextmanager
def serving(folder, **env):
    console = folder.parent / "console.txt"
    with console.open("w") as out:
        words = ["wardflow", *examples("README.md", study=folder)[-1]]
        process = subprocess.Popen(words, stdout=out, stderr=out, env=environment(**env))
    try:
        until(lambda: "Serving" in console.read_text() or process.poll() is not None)
        assert process.poll() is None, console.read_text()
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait(120)


def runs(api, flow):
    return api.post("/flow_runs/filter", {"flows": {"name": {"any_": [flow]}}})


def test_schedules_triggers_and_a_burst(supplied, hospital, listener, tmp_path):
    port, place = free_port(), Workspace.open(supplied)
    schedules = {"retrain": None, "score": "* * * * *"}
    set_params(
        supplied, {"serve.port": port, "serve.schedules": schedules, "serve.time_zone": "Asia/Kolkata"}
    )
    set_params(
        supplied, {"icu.scoring.path": str(hospital / "ward"), "notify.heartbeat": f"{listener.url}/beat"}
    )
    with serving(supplied, WARDFLOW_WEBHOOK=f"{listener.url}/hook-SECRET") as process:
        api, url = Api(place), f"http://127.0.0.1:{port}/api/flow_runs/filter"
        password = tuple((place.state / "password").read_text().strip().split(":"))
        assert requests.post(url, json={}).status_code in (401, 403)
        assert requests.get(f"{api.url}/admin/settings").status_code == 401
        assert requests.post(url, json={}, auth=password).status_code == 403, "no CSRF token"
        listening = [
            c for child in process.children() for c in child.net_connections() if c.status == "LISTEN"
        ]
        assert [tuple(c.laddr) for c in listening] == [("127.0.0.1", port)]

        # While something else retrains, triggers wait their turn and scoring goes on.
        with hold(place, "run"), ThreadPoolExecutor(8) as pool:
            burst = {run["run"] for run in pool.map(lambda _: trigger(place, "retrain"), range(100))}
            until(
                lambda: any(
                    run["auto_scheduled"] and run["state_type"] == "COMPLETED" for run in runs(api, "score")
                )
            )
            assert [run["state_type"] for run in runs(api, "retrain")].count("RUNNING") == 1
        until(lambda: all(run["state_type"] in FINAL for run in runs(api, "retrain")))
        assert (
            len(burst) == 100
            and {run["id"] for run in runs(api, "retrain") if run["state_type"] == "COMPLETED"} == burst
        )
        scores = pd.read_parquet(supplied / "data/scores/icu.parquet")
        assert len(scores) == len(pd.read_csv(hospital / "january.csv"))

        (tmp_path / "export").rename(tmp_path / "unmounted")
        first, second = (
            answer(supplied, "trigger", "retrain", "--key", "MRN-0042", "--wait", code=3) for _ in range(2)
        )
        assert first["run"] == second["run"]
        tasks = api.post("/task_runs/filter", {"flow_runs": {"id": {"any_": list(burst)}}})
        assert any(task["name"] == "icu_ingest" and task["task_inputs"]["wait_for"] for task in tasks)
        assert any("icu@1 rows" in artifact["data"] for artifact in api.post("/artifacts/filter", {}))
        status = answer(supplied, "status")
        assert status["serving"] and status["flows"]["score"]["next"].endswith("+05:30")
        children = process.children(recursive=True)
    assert psutil.wait_procs(children, 30)[1] == []
    told = [message["event"] for path, message in listener.received if path == "/hook-SECRET"]
    assert told == ["awaits approval", "data refused"]
    assert {"retrain", "score"} == {message["flow"] for path, message in listener.received if path == "/beat"}
    assert files_holding(["hook-SECRET", "MRN-0042"], supplied) == []
    assert files_holding([password[1]], supplied) == [place.state / "password"]


def test_a_hospitals_own_server_runs_the_flows_and_its_ui_shows_them(supplied, browser, tmp_path):
    place, password = Workspace.open(supplied), "hospital:its-own-secret"
    ui = {"PREFECT_SERVER_UI_STATIC_DIRECTORY": str(tmp_path / "ui")}
    server = Server(tmp_path / "theirs", tmp_path / "theirs.log", free_port(), password, ui)
    set_params(supplied, {"serve.api_url": server.api_url, "serve.schedules.retrain": None})
    server.start()
    try:
        server.wait_until_ready()
        with serving(supplied, PREFECT_API_AUTH_STRING=password) as process:
            assert process.children() == []
            words = examples("docs/operate.md", study=supplied)[0]
            run = json.loads(wardflow(*words, "--json", PREFECT_API_AUTH_STRING=password).stdout)["run"]
            page, address = browser.new_page(), server.api_url.removesuffix("/api")
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            page.goto(address)
            page.get_by_placeholder("admin:pass").fill(password)
            page.keyboard.press("Enter")
            page.wait_for_url(lambda url: "login" not in url)
            page.goto(f"{address}/runs/flow-run/{run}?tab=Task+Runs")
            page.get_by_text("icu_gate").first.wait_for()
    finally:
        server.stop()
    assert not (place.state / "password").exists() and files_holding([password], supplied) == []


@pytest.mark.long
def test_after_kill_9_of_the_server_or_of_serve_the_run_is_done(supplied, postgres):
    place = Workspace.open(supplied)
    set_params(supplied, {"serve.port": free_port(), "serve.schedules.retrain": None})
    set_params(supplied, {"serve.database": postgres.url(postgres.new_database())})
    with serving(supplied, PGPASSWORD=postgres.password) as process:
        (server,) = process.children()
        server.kill()
        until(
            lambda: [
                c for child in process.children() for c in child.net_connections() if c.status == "LISTEN"
            ]
        )
        with hold(place, "run"):
            first = trigger(place, "retrain")["run"]
            until(lambda: Api(place).get(f"/flow_runs/{first}")["state_type"] == "RUNNING")
            children = process.children(recursive=True)
            process.kill()
            assert psutil.wait_procs(children, 30)[1] == [], (
                "nothing is left holding the port or the workspace"
            )
    assert not is_held(place, "serve")
    with serving(supplied, PGPASSWORD=postgres.password):
        api = Api(place)
        until(lambda: all(run["state_type"] in FINAL for run in runs(api, "retrain")))
        assert sorted(run["state_type"] for run in runs(api, "retrain")) == ["COMPLETED", "CRASHED"]
    assert (
        not (place.state / "server" / "prefect.db").exists()
        and files_holding([postgres.password], supplied) == []
    )
