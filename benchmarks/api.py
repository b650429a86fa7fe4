"""Latency and rate of `wardflow api`, for the shipped blend on a synthetic mapped table.

    python -m benchmarks.api FOLDER [SECONDS]

It trains in FOLDER the first time. Every request has new values, so each is logged.
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

from tests.hospital import APPROVAL
from tests.icu.scoring import ward
from tests.support import ANY_MODEL, BIN, command, copy_workspace, make_workspace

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


def ask(client, body):
    """The seconds to an answer, and its rows. The stays get ids that no earlier request had."""
    content = body.replace("bed", f"r{next(_NUMBERS)}-")
    began = time.perf_counter()
    response = client.post("/v1/models/icu/score", content=content).raise_for_status()
    return time.perf_counter() - began, response.json()["scores"]


def cpu_s(server):
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children()))


def one_client(client, server, name, body, repeats):
    for _ in range(4):
        _, rows = ask(client, body)
    before_s = cpu_s(server)
    median_s = np.median([ask(client, body)[0] for _ in range(repeats)])
    reasons = sum(bool(row["newest_alert"]) for row in rows)
    print(
        f"{name}: median {1000 * median_s:.0f} ms, CPU {1000 * (cpu_s(server) - before_s) / repeats:.0f} ms "
        f"({len(rows)} stays, {reasons} with reasons)",
        flush=True,
    )


def many_clients(client, name, body, seconds):
    def send(_):
        found = []
        while time.perf_counter() < began + seconds:
            found.append(ask(client, body))
        return found

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = [answer for found in pool.map(send, range(CLIENTS)) for answer in found]
    rate = sum(len(rows) for _, rows in answers) / (time.perf_counter() - began)
    slow_ms = 1000 * np.quantile([taken_s for taken_s, _ in answers], 0.99)
    print(f"{CLIENTS} clients, {name}: {rate:.1f} stays a second, 99% within {slow_ms:.0f} ms", flush=True)


def main(root, seconds):
    root.mkdir(parents=True, exist_ok=True)
    if not (root / "trained").exists():
        train(root)
    study = copy_workspace(root / "trained", root / f"study-{time.time_ns()}")
    words = [BIN / "wardflow", "-C", study, "api", "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, server = (
                re.search(r"http://[\d.:]+", process.stderr.readline())[0],
                psutil.Process(process.pid),
            )
            headers = {"Authorization": f"Bearer {(study / '.wardflow/api-token').read_text().strip()}"}
            with httpx.Client(base_url=url, headers=headers, timeout=600) as client:
                repeats, forty = max(3, seconds // 2), template()
                by_alert = {bool(row["newest_alert"]): row["stay_id"] for row in ask(client, forty)[1]}
                one, ill = template(by_alert[False]), template(by_alert[True])
                one_client(client, server, "One stay of 48 hours", one, repeats)
                one_client(client, server, "One stay with reasons", ill, repeats)
                one_client(client, server, "40 beds", forty, repeats)
                many_clients(client, "one stay a call", one, seconds)
                many_clients(client, "40 beds a call", forty, seconds)
        finally:
            process.terminate()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 60)
