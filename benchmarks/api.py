"""Latency and rate of `wardflow api` and of `mlflow models serve`, for a blend on a synthetic mapped table.

    python -m benchmarks.api FOLDER [SECONDS]

It trains in FOLDER the first time. Every request has new values, so each is logged. Both servers have two workers.
MLflow gives every hour's row, but no reasons, and logs nothing.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd
import psutil

from tests.hospital import APPROVAL
from tests.icu.scoring import ward
from tests.support import (
    ANY_MODEL,
    BIN,
    command,
    copy_workspace,
    environment,
    free_port,
    make_workspace,
    wait_for_port,
)

CLIENTS = 8
_NUMBERS = count()


def train(root):
    export = ward.write(root / "export", ward.stays(300, 0))
    source = {"format": "table", "path": str(export), "tables": ward.TABLES}
    section = {"source": source, "variables": ward.VARIABLES, "task": {"hourly": True}, "ship": "blend"}
    section |= {"gate": ANY_MODEL, "refit_studies": False, "alert_budget": 50}
    study = make_workspace(root / "trained", {"icu": section})
    command("wardflow", "-C", study, "run")
    command("wardflow", "-C", study, "promote", "icu@1", *APPROVAL)


def template(chosen=None):
    """A body with 40 stays of 48 hours, or with the one that is chosen."""
    tables, start = ward.stays(200, 1, today=True), ward.NOW - pd.Timedelta(hours=48)
    stays = tables.pop("stays").query("`in` <= @start")[:40].assign(**{"in": start})
    stays = stays[stays["stay"].str.endswith(chosen[-3:])] if chosen else stays
    tables = {
        name: rows[rows["stay"].isin(stays["stay"]) & (rows["time"] > start)] for name, rows in tables.items()
    }
    rows = {name: table.to_dict("records") for name, table in (tables | {"stays": stays}).items()}
    return json.dumps({"tables": rows}, default=str)


def ask(send, body):
    """The seconds to an answer, and its rows. The stays get ids that no earlier request had."""
    content = body.replace("bed", f"r{next(_NUMBERS)}-")
    began = time.perf_counter()
    rows = send(content)
    return time.perf_counter() - began, rows


def stays_in(rows):
    return len({row["stay_id"] for row in rows})


def cpu_s(server):
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children(recursive=True)))


def one_client(send, server, name, body, repeats):
    for _ in range(4):
        _, rows = ask(send, body)
    before_s = cpu_s(server)
    median_s = np.median([ask(send, body)[0] for _ in range(repeats)])
    reasons = sum(bool(row.get("newest_alert")) for row in rows)
    print(
        f"{name}: median {1000 * median_s:.0f} ms, CPU {1000 * (cpu_s(server) - before_s) / repeats:.0f} ms "
        f"({stays_in(rows)} stays, {reasons} with reasons)",
        flush=True,
    )


def many_clients(send, name, body, seconds):
    def client(_):
        found = []
        while time.perf_counter() < began + seconds:
            found.append(ask(send, body))
        return found

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda _: ask(send, body), range(CLIENTS)))  # so that every worker is warm
        began = time.perf_counter()
        answers = [answer for found in pool.map(client, range(CLIENTS)) for answer in found]
    rate = sum(stays_in(rows) for _, rows in answers) / (time.perf_counter() - began)
    slow_ms = 1000 * np.quantile([taken_s for taken_s, _ in answers], 0.99)
    print(f"{CLIENTS} clients, {name}: {rate:.1f} stays a second, 99% within {slow_ms:.0f} ms", flush=True)


@contextmanager
def wardflow_api(study):
    """A function that sends it a body and gives the rows, and its process."""
    words = [BIN / "wardflow", "-C", study, "api", "--port", "0", "--workers", "2"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[\d.:]+", process.stderr.readline())[0]
            headers = {"Authorization": f"Bearer {(study / '.wardflow/api-token').read_text().strip()}"}
            with httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False) as client:

                def send(body):
                    return (
                        client.post("/v1/models/icu/score", content=body).raise_for_status().json()["scores"]
                    )

                yield send, psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def mlflow_server(study):
    """Likewise, for the same version."""
    folder, port = study.parent, free_port()
    command("wardflow", "-C", study, "export", "icu", "--out", folder / "icu.wardflow", "--mlflow")
    words = [BIN / "mlflow", "models", "serve", "-m", folder / "icu.mlflow", "--env-manager", "local"]
    words += ["--workers", "2", "-h", "127.0.0.1", "-p", str(port)]
    env = environment(MLFLOW_DISABLE_TELEMETRY="true", TMPDIR=str(folder), OMP_NUM_THREADS="1")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, cwd=folder, env=env, start_new_session=True, **quiet) as process:
        try:
            wait_for_port(port)
            url, headers = f"http://127.0.0.1:{port}", {"Content-Type": "application/json"}
            with httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False) as client:

                def send(body):
                    answer = client.post("/invocations", content=f'{{"inputs": {body}}}')
                    return answer.raise_for_status().json()["predictions"]

                yield send, psutil.Process(process.pid)
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def main(root, seconds):
    root.mkdir(parents=True, exist_ok=True)
    if not (root / "trained").exists():
        train(root)
    repeats, forty = max(3, seconds // 2), template()
    with TemporaryDirectory(dir=root) as folder:
        study = copy_workspace(root / "trained", Path(folder, "study"))
        with wardflow_api(study) as (send, server):
            by_alert = {bool(row["newest_alert"]): row["stay_id"] for row in ask(send, forty)[1]}
            one, ill = template(by_alert[False]), template(by_alert[True])
            many_clients(send, "one stay a call", one, seconds)
            many_clients(send, "40 beds a call", forty, seconds)
            one_client(send, server, "One stay of 48 hours", one, repeats)
            one_client(send, server, "One stay with reasons", ill, repeats)
            one_client(send, server, "40 beds", forty, repeats)
        with mlflow_server(study) as (send, server):
            many_clients(send, "one stay a call to MLflow", one, seconds)
            one_client(send, server, "One stay to MLflow", one, repeats)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 60)
