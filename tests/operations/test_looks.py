"""The record of who looked at what concerns a patient."""

import json
import os
import subprocess

import pandas as pd
import pytest

import wardflow
from tests.support import answer, command, files_holding, lacking
from wardflow.core.files import hash_tree
from wardflow.core.processes import account
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.verify import verify
from wardflow.registry.looks import record_look


@pytest.fixture
def looks(hospital, tmp_path):
    """The four commands, by name."""
    row = pd.read_csv(hospital / "january.csv").dropna(subset="risk").iloc[0]
    stay = next((hospital / "ward").rglob(f"{row['stay_id']}.psv"))
    return {
        "explain": ["icu", stay, "--out", tmp_path / "stay.html"],
        "audit patient": [row["stay_id"]],
        "audit prediction": [row["prediction_id"]],
        "audit export": ["icu", "--out", tmp_path / "pack"],
    }


def test_each_look_is_recorded_without_the_patient_and_changes_no_prediction(audited, hospital, looks):
    for name, words in looks.items():
        assert answer(audited, *name.split(), *words)["look_recorded"]
    recorded = answer(audited, "audit", "looks")["looks"]
    assert [(look["command"], look["account"]) for look in recorded] == [(name, account()) for name in looks]
    assert files_holding([*looks["audit patient"], *looks["audit prediction"]], audited / "registry") == []
    again = wardflow.load(audited, "icu").score(hospital / "ward")
    assert again["prediction_id"].tolist() == pd.read_csv(hospital / "january.csv")["prediction_id"].tolist()
    place, path = Workspace.open(audited), audited / "registry/history.jsonl"
    assert verify(place).checked["looks"] == 4
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "history.jsonl" in verify(place).faults[0]


def test_a_read_only_mount_can_be_audited_and_says_that_it_took_no_record(audited, looks):
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        lacking("a read-only mount needs user namespaces")

    def mounted(*words):
        script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && wardflow -C "$0" "$@" --json'
        return command("unshare", "-Urm", "sh", "-c", script, audited, *words)

    for name, words in looks.items():
        done = mounted(*name.split(), *words)
        assert "left no record" in done.stderr and json.loads(done.stdout)["look_recorded"] is False
    assert json.loads(mounted("audit", "verify").stdout)["intact"]


def test_a_copy_that_is_read_only_by_its_modes_is_left_alone_even_by_root(audited):
    before = hash_tree(audited / "registry")
    command("chmod", "-R", "a-w", audited)
    assert not record_look(Workspace.open(audited), "audit patient")
    command("chmod", "-R", "u+w", audited)
    assert hash_tree(audited / "registry") == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another account's workspace")
def test_a_look_by_root_leaves_the_workspace_to_its_owner(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "registry").mkdir()
    command("chown", "-R", "4321:4321", tmp_path)
    assert record_look(Workspace(tmp_path), "audit patient")
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {4321}
