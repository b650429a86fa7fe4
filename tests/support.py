"""Driving wardflow as its users do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

REPOSITORY = Path(__file__).parent.parent
BIN = Path(sys.executable).parent

# Every stage is real, but trains as little as still gives a usable model.
ICU = {
    "trees": {"bags": 1, "rounds": 60},
    "gil": {"epochs": 1, "hidden_units": 8},
    "corex": {"n_factors": 2, "resamples": 3},
}
ECG = {
    "predictor": {"epochs": 12, "width": 8},
    "drvae": {"epochs": 1, "betas": [100], "morphs": 1, "latents": 4},
    "corex": {"n_factors": 2, "resamples": 3},
    "compute": {"threads": 1},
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
    return {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **extra}


def command(*words, code=0, cwd=None, **env):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, cwd=cwd, env=environment(**env)
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def wardflow(*words, **options):
    return command("wardflow", *words, **options)


def answer(folder, *words, **options):
    """What a command prints with --json."""
    return json.loads(wardflow("-C", folder, *words, "--json", **options).stdout)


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
