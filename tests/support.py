"""Driving wardflow as its users do."""

import gzip
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
import yaml

from tests.forked import run_forked, shared_prefect, warm_stages

REPOSITORY = Path(__file__).parent.parent
BIN = Path(sys.executable).parent

# Every stage is real, but trains as little as still gives a usable model.
ICU = {
    "gate": {"min_cases": 5, "floors": {"auroc": 0.7}, "ceilings": {}},
    "trees": {"bags": 1, "rounds": 60},
    "gil": {"epochs": 1, "hidden_units": 8},
    "corex": {"n_factors": 2, "resamples": 3},
}
ECG = {
    "gate": {"min_cases": 3, "floors": {"auroc": 0.6}, "ceilings": {}},
    "predictor": {"epochs": 12, "width": 8},
    "drvae": {"epochs": 1, "betas": [100], "morphs": 1, "latents": 4},
    "corex": {"n_factors": 2, "resamples": 3},
    "compute": {"threads": 1},
}
ANY_MODEL = {
    "min_cases": 5,
    "floors": {},
    "ceilings": {},
    "margin": 1,
    "max_auroc_drop": 1,
    "max_false_alert_share": 1,
    "min_found_share": 0,
    "beat_baselines": False,
}
SMALL = {
    "synthetic": {"stays": 600, "ecgs": 240},
    "icu": {"source": {"format": "sepsis-2019", "path": "data/synthetic/icu"}, **ICU},
    "ecg": {"source": {"format": "files", "path": "data/synthetic/ecg"}, **ECG},
}


def lacking(reason):
    """Skip for want of a dataset or program, except in CI, which must run everything."""
    (pytest.fail if os.environ.get("WARDFLOW_REQUIRE_ALL") else pytest.skip)(reason)


def environment(**extra):
    return {
        **os.environ,
        "WARDFLOW_TRACEBACK": "1",
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        **extra,
    }


def command(*words, code=0, cwd=None, **env):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, cwd=cwd, env=environment(**env)
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def wardflow(*words, code=0, cwd=None, own_prefect=False, **env):
    """Run a command in a fork, or in a new interpreter if it has environment variables, which imports may read.

    Runs in forks share a Prefect server, unless `own_prefect` has them start theirs, as a user's does.
    """
    if env:
        return command("wardflow", *words, code=code, cwd=cwd, **env)
    prefect = shared_prefect() if {"run", "reproduce"} & set(words) and not own_prefect else None
    done = run_forked(list(map(str, words)), cwd, environment(**warm_stages()), prefect)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def answer(folder, *words, **options):
    """What a command prints with --json."""
    return json.loads(wardflow("-C", folder, *words, "--json", **options).stdout)


def dvc_repro(folder, *targets, code=0):
    return command("dvc", "repro", *targets, code=code, cwd=folder, **warm_stages())


def stages_with(status, result):
    return {name for name, outcome in result["stages"].items() if outcome["status"] == status}


def make_workspace(folder, params):
    from wardflow.config.document import parse_params
    from wardflow.tasks.create import create_workspace

    return create_workspace(folder, parse_params(params)).root


def copy_workspace(source, target):
    subprocess.run(["cp", "-a", source, target], check=True)
    return target


def set_params(folder, changes):
    """Edit params.yaml by dotted key."""
    path = folder / "params.yaml"
    params = yaml.safe_load(path.read_text())
    for key, value in changes.items():
        *parents, last = key.split(".")
        section = params
        for name in parents:
            section = section.setdefault(name, {})
        section[last] = value
    path.write_text(yaml.safe_dump(params, sort_keys=False))


def run_page(name, cwd):
    """Run the `sh` blocks of a page of the docs, and return what they printed."""
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", (REPOSITORY / "docs" / name).read_text())
    assert blocks
    return command("bash", "-euo", "pipefail", "-c", "\n".join(blocks), cwd=cwd, **warm_stages()).stdout


def examples(page, **paths):
    """The words after each `$ wardflow` of a page, with real paths for placeholders such as DIR."""
    lines = re.findall(r"(?m)^\$ wardflow (.*)", (REPOSITORY / page).read_text())
    for name, path in paths.items():
        lines = [line.replace(name, shlex.quote(str(path))) for line in lines]
    return [shlex.split(line, comments=True) for line in lines]


def unpacked(data):
    """The files of a .tar.zst by name, read as any program would."""
    import zstandard

    stream = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    with tarfile.open(None, "r|", stream) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def files_holding(marks, *folders):
    """The files that hold any of the marks, also inside gzip, .tar.zst and compressed Parquet columns."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def content(data):
        if data[:4] == b"\x50\x2a\x4d\x18":
            return data + b" ".join(inner.encode() + content(held) for inner, held in unpacked(data).items())
        if data[:2] == b"\x1f\x8b":
            return gzip.decompress(data)
        if data[:4] != b"PAR1" or data[-4:] != b"PAR1":
            return data
        columns = (
            chunk for column in pq.read_table(pa.BufferReader(data)).columns for chunk in column.chunks
        )
        texts = (getattr(chunk, "dictionary", chunk) for chunk in columns)
        return data + repr([text.to_pylist() for text in texts if "string" in str(text.type)]).encode()

    pattern = re.compile("|".join(map(re.escape, marks)).encode())
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [
        path
        for path in files
        if pattern.search(os.fsencode(path.name)) or pattern.search(content(path.read_bytes()))
    ]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, limit_s=300):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return value


def wait_for_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(is_open)
