"""Marked identifiers, names and values go in, and come out only where patient data may be."""

import re
import shutil
import subprocess

import pytest

from tests.hospital import APPROVAL
from tests.support import ANY_MODEL, ICU, environment, files_holding, lacking, make_workspace, set_params

NAME, VALUE = "Zyxwqvut", "98765.4321"
MARKS = [NAME, NAME.lower(), VALUE[:7]]


@pytest.fixture
def export(hospital, tmp_path):
    folder = tmp_path / "export"
    folder.mkdir()
    for number, path in enumerate(sorted((hospital / "export-as-it-was").rglob("*.psv"))[:500]):
        header, first, *rest = path.read_text().splitlines()
        rest_of_row = first.partition("|")[2]
        rows = {
            0: [f"Patient {NAME}", header, first, *rest],
            1: [header, f"{NAME}|{rest_of_row}", *rest],
            2: [header, f"{VALUE}|{rest_of_row}", *rest],
            3: [header, first, f"{NAME}|{VALUE}", *rest],
            4: [f"{NAME}|{VALUE}", first],
            5: [f"{header}|{NAME}", *(f"{row}|{VALUE}" for row in (first, *rest))],
        }.get(number % 100, [header, first, *rest])
        (folder / f"{NAME}{number}.psv").write_text("\n".join(rows))
    return folder


def test_no_command_leaks_a_mark_or_connects_beyond_loopback(export, tmp_path, listener):
    if not shutil.which("strace"):
        lacking("strace is not on PATH")
    source = {"source": {"format": "sepsis-2019", "path": str(export)}, "ship": "trees", "gate": ANY_MODEL}
    study = make_workspace(
        tmp_path / "study", {"icu": {**ICU, **source}, "notify": {"webhook": listener.url}}
    )
    outside, console = tmp_path / "outside", []
    outside.mkdir()
    places = dict.fromkeys(("TMPDIR", "HOME", "XDG_CACHE_HOME"), str(outside))
    watch = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect",
        "-A",
        "-o",
        tmp_path / "connections",
    ]

    def run(*words, code=0):
        env = environment(**places, WARDFLOW_TRACEBACK="")
        done = subprocess.run(
            [*watch, "wardflow", "-C", study, *words], capture_output=True, text=True, env=env
        )
        console.append(done.stdout + done.stderr)
        assert done.returncode == code, console[-1]

    run("run")
    run("promote", "icu@1", *APPROVAL)
    run("score", "icu", export, "--out", tmp_path / "scores.csv")
    run("score", "icu", export / f"{NAME}4.psv", "--out", tmp_path / "scores.csv")
    run("score", "icu", export / f"{NAME}-missing.psv", "--out", tmp_path / "scores.csv", code=2)
    run("explain", "icu", export / f"{NAME}7.psv", "--out", tmp_path / "stay.html")
    run("monitor", "icu", export)
    run("audit", "export", "icu", "--out", outside / "pack")
    run("audit", "patient", f"{NAME}7")
    set_params(study, {"icu.contract.max_set_aside": 0})
    run("check", code=3)
    run("run", code=3)
    for words in (
        ["status"],
        ["models"],
        ["audit", "show", "icu"],
        ["audit", "verify"],
        ["forget", f"{NAME}7", "--by", "Me", "--reason", f"{NAME}7 asked"],
    ):
        run(*words)

    assert files_holding(MARKS, study / "data"), "the marks did get in"
    public = [outside, *(study / name for name in ("registry", "reports", "models", ".wardflow"))]
    assert files_holding(MARKS, *public) == []
    said = "".join(console) + str(listener.received) + (study / "dvc.lock").read_text()
    assert len(listener.received) == 2 and not any(mark in said for mark in MARKS)
    addresses = re.findall(r'inet_(?:addr|pton)\([^"]*"([^"]+)"', (tmp_path / "connections").read_text())
    assert set(addresses) == {"127.0.0.1"}
    assert study.stat().st_mode & 0o077 == 0 and (tmp_path / "scores.csv").stat().st_mode & 0o077 == 0
