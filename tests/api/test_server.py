"""`wardflow api` as a process, on loopback."""

import http.client
import json
import re
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.hospital import APPROVAL
from tests.support import answer, command, copy_workspace, environment, until, wardflow
from wardflow import load
from wardflow.api.app import MAX_BODY_BYTES, OPEN_REQUESTS_PER_WORKER
from wardflow.api.server import Address
from wardflow.core.errors import ConfigError
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.registry.registry import Registry

SCORE = "/v1/models/icu/score"


@dataclass
class Running:
    study: Path
    process: subprocess.Popen
    url: str
    headers: dict
    client: httpx.Client


@contextmanager
def running(study, *options, verify=True):
    words = ["wardflow", "-C", study, "api", "--port", "0", *options]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment()) as process:
        try:
            url = re.search(r"https?://127.0.0.1:\d+", line := process.stderr.readline())
            assert url, line
            headers = {"Authorization": f"Bearer {(study / '.wardflow/api-token').read_text().strip()}"}
            with httpx.Client(base_url=url[0], headers=headers, timeout=120, verify=verify) as client:
                yield Running(study, process, url[0], headers, client)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def api(hospital, tmp_path_factory):
    study = copy_workspace(hospital / "study", tmp_path_factory.mktemp("api") / "study")
    with running(study, "--workers", "1") as server:
        yield server
        server.process.terminate()
        assert server.process.wait() == 0
        assert [line for line in server.process.stderr if "The token is in" not in line] == []


def stay(path, hours=None):
    rows = pd.read_csv(path, sep="|").drop(columns="SepsisLabel")
    rows = rows[rows["ICULOS"] <= hours] if hours else rows
    return {"tables": {path.stem: json.loads(rows.to_json(orient="records"))}}


def test_real_stays_replayed_hour_by_hour_get_the_batchs_risks_and_cautions(api, real_data):
    paths = sorted(real_data("sepsis-2019").rglob("*.psv"))[:2]
    batch = load(api.study, "icu").score({path.name: path.read_bytes() for path in paths})
    batch = batch.astype(object).where(batch.notna(), None)
    assert batch["caution"].any() and batch["risk"].any()
    for path in paths:
        for row in batch[batch["stay_id"] == path.stem][:16].itertuples():
            (found,) = api.client.post(SCORE, json=stay(path, row.hour)).json()["scores"]
            assert found["risk"] == pytest.approx(row.risk, abs=1e-6)
            for name in ("hour", "alert", "caution", "not_scored"):
                assert found[name] == getattr(row, name)


def test_the_token_the_size_and_the_load_are_checked_before_a_body_is_read(api):
    def begin(headers, size):
        connection = stack.enter_context(closing(http.client.HTTPConnection(api.url.removeprefix("http://"))))
        connection.request("POST", SCORE, headers={**headers, "Content-Length": size})
        return connection

    assert (api.study / ".wardflow/api-token").stat().st_mode & 0o077 == 0
    assert httpx.get(f"{api.url}/health").json() == {"status": "ok"}
    assert httpx.get(f"{api.url}/metrics").status_code == 401
    with ExitStack() as stack:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert begin(headers, 10).getresponse().status == 401
        assert begin(api.headers, MAX_BODY_BYTES + 1).getresponse().status == 413
        for _ in range(OPEN_REQUESTS_PER_WORKER):
            begin(api.headers, 10)
        until(lambda: f"wardflow_open_requests {OPEN_REQUESTS_PER_WORKER}" in api.client.get("/metrics").text)
        busy = api.client.post(SCORE, json={})
        assert (busy.status_code, busy.headers["Retry-After"]) == (503, "1")
    until(lambda: api.client.post(SCORE, json={}).status_code == 422)
    unannounced = (bytes(2**20) for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    assert api.client.post(SCORE, content=unannounced).status_code == 413
    assert 'wardflow_requests_total{route="score",status="413"} 2' in api.client.get("/metrics").text


def test_schemathesis_finds_no_crash_and_no_answer_outside_the_spec(api):
    import schemathesis
    from schemathesis.specs.openapi import checks

    schema = schemathesis.openapi.from_url(f"{api.url}/openapi.json")
    wanted = [schemathesis.checks.not_a_server_error, checks.status_code_conformance]
    wanted += [checks.content_type_conformance, checks.response_schema_conformance]
    modes = list(schemathesis.GenerationMode)
    for operation in (found.ok() for found in schema.get_all_operations()):
        named = {"path_parameters": {"model": "icu"}} if operation.method.upper() == "POST" else {}

        @settings(
            max_examples=15 if named else 1,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(operation.as_strategy(generation_mode=m, **named) for m in modes[: 1 + len(named)]))
        def holds(case):
            case.call_and_validate(base_url=api.url, headers=api.headers, checks=wanted, timeout=120)

        holds()


def test_the_openapi_page_needs_no_other_host(api, browser):
    page, requested = browser.new_page(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{api.url}/docs")
    page.get_by_text("Score Bundle").wait_for()
    assert [url for url in requested if not url.startswith((api.url, "data:"))] == []


def test_under_load_a_promotion_and_a_kill_lose_no_answer(audited, hospital, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=ward"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key),
    )
    paths, received, stop = sorted((hospital / "stays").rglob("*.psv")), [], threading.Event()

    def send(first):
        for path in paths[first::3]:
            try:
                response = server.client.post(SCORE, json=stay(path))
            except httpx.TransportError:
                return
            assert response.status_code in (200, 503), response.text
            received.extend(response.json().get("scores", ()))
            if stop.wait(0.1):
                return

    def answered_by(version):
        return sum(row["model_version"] == version for row in received)

    trusting = ssl.create_default_context(cafile=certificate)
    options = ["--tls-cert", certificate, "--tls-key", key]
    with running(audited, *options, verify=trusting) as server, ThreadPoolExecutor(3) as pool:
        clients, parent = [pool.submit(send, first) for first in range(3)], psutil.Process(server.process.pid)
        try:
            until(lambda: answered_by("icu@1") >= 3)
            wardflow(
                "-C", audited, "promote", "icu@2", *APPROVAL, PYTHONHASHSEED="0"
            )  # no fork beside threads
            until(lambda: answered_by("icu@2") >= 3)
            next(child for child in parent.children() if "spawn_main" in " ".join(child.cmdline())).kill()
            before = len(received)
            until(lambda: len(received) >= before + 6)
            for process in [*parent.children(), parent][::-1]:
                process.kill()
        finally:
            stop.set()
        for client in clients:
            client.result()

    registry = Registry.open(Workspace.open(audited))
    for number, row in enumerate(received):
        found = trace_prediction(registry, row["prediction_id"], replay=number in (0, len(received) - 1))
        assert found["model"] == row["model_version"]
        assert found["logged"]["risk"] == pytest.approx(row["risk"], abs=1e-12)
        assert found.get("replay", {"matches": True})["matches"]
    answer(audited, "audit", "verify")


def test_no_address_beyond_loopback_is_taken_without_tls(tmp_path):
    """An `Address` binds nothing until it is asked to listen."""
    for host in ("0.0.0.0", "::", "192.0.2.1"):
        with pytest.raises(ConfigError, match="--tls-cert and --tls-key"):
            Address(host, 0)
    with pytest.raises(ConfigError, match="readable PEM files"):
        Address("192.0.2.1", 0, tmp_path / "absent.pem", tmp_path / "absent.pem")
    with Address("127.0.0.1", 0).listen() as taken, pytest.raises(ConfigError, match="Change --port"):
        Address(*taken.getsockname()).listen()
