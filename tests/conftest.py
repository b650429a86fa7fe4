import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from filelock import FileLock

from tests.hospital import six_months
from tests.icu.scoring import ward
from tests.postgres import postgres  # noqa: F401
from tests.support import (
    ANY_MODEL,
    REPOSITORY,
    SMALL,
    copy_workspace,
    lacking,
    make_workspace,
    set_params,
    wardflow,
)
from wardflow.core.cores import use_one_thread
from wardflow.core.processes import collect_less_often

use_one_thread()
collect_less_often()

ARCHIVES = Path(os.environ.get("WARDFLOW_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
# A test that needs a built workspace, a dataset, a browser or a server is left out of `make test-quick`.
SLOW_FIXTURES = {"once", "study", "real_data", "chromium", "postgres", "mariadb"}
SHARED_WORKSPACES = ("hospital", "trained", "dated", "sample_study")


@pytest.fixture(scope="session")
def real_data():
    """`real_data(name)` is the folder of an unpacked open dataset. Tests must not change it."""

    def unpack(name):
        archive = ARCHIVES / f"{name}.tar.xz"
        if not archive.exists():
            lacking(f"the {name} dataset is not here")
        folder = REPOSITORY / "build" / "datasets" / name
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = folder.with_suffix(".part")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                subprocess.run(["tar", "xf", archive, "-C", draft, "--strip-components=1"], check=True)
                draft.rename(folder)
        return folder

    return unpack


@pytest.fixture(scope="module")
def chromium():
    """It ends with the module, since Playwright's event loop would stop a later test from starting its own."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        lacking("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browser(chromium):
    """Its pages close with the test: Prefect's UI, left open, would keep a core busy."""
    with chromium.new_context() as context:
        yield context


@pytest.fixture
def open_page(browser):
    """`open_page(path)` loads an HTML file. A console error or a network request fails the test."""
    faults = []

    def load(path):
        page = browser.new_page()
        local = (path.as_uri(), "data:")
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield load
    assert faults == []


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, build)` is a folder that `build` filled once for all workers. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    # Name a folder to keep these between test runs, while you work on code that they do not depend on.
    base = Path(os.environ.get("WARDFLOW_TEST_KEEP", base))

    def get(name, build):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                shutil.rmtree(base / name, ignore_errors=True)
                build(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return get


@pytest.fixture(scope="session")
def trained(once):
    """A small synthetic workspace after one `wardflow run`. Use `study` to change it."""
    return once(
        "trained", lambda folder: wardflow("-C", make_workspace(folder, SMALL), "run", own_prefect=True)
    )


@pytest.fixture
def study(trained, tmp_path):
    """A copy of `trained`."""
    return copy_workspace(trained, tmp_path / "study")


@pytest.fixture(scope="session")
def hospital(once):
    """The folder of `tests.hospital.six_months`. Use `audited` to change it."""
    return once("hospital", six_months)


@pytest.fixture
def audited(hospital, tmp_path):
    """A copy of the hospital's workspace, with icu@1 as its champion."""
    return copy_workspace(hospital / "study", tmp_path / "study")


@pytest.fixture
def supplied(audited, hospital, tmp_path):
    """`audited` with its export back, at `export` beside it, and nothing to do until something changes."""
    shutil.copytree(hospital / "export-as-it-was", tmp_path / "export")
    set_params(audited, {"icu.source.path": str(tmp_path / "export"), "runs.retry_seconds": []})
    set_params(audited, {"icu.promotion": "manual", "icu.gate": ANY_MODEL})
    return audited


@pytest.fixture(scope="session")
def dated(once):
    """The folder of `tests.icu.scoring.ward.train`."""
    return once("dated", ward.train)


@pytest.fixture
def listener():
    """A web server on loopback. `url` is its address, and `received` has the path and JSON of each POST."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.received = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and share all among the workers so that nothing is built twice or waited for."""
    groups = {}
    for item in items:
        fixtures = getattr(item, "fixturenames", ())
        if SLOW_FIXTURES.intersection(fixtures):
            item.add_marker(pytest.mark.slow)
        groups[item] = next((name for name in SHARED_WORKSPACES if name in fixtures), item.location[0])
        item.add_marker(pytest.mark.xdist_group(groups[item]))
    # Longest first, so that the workers finish together.
    slow = {groups[item] for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (groups[item] not in SHARED_WORKSPACES, groups[item] not in slow))
