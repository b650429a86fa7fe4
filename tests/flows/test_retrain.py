"""One DAG: the flow and `dvc repro`, with real Prefect and DVC."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import yaml

from tests.support import SMALL, answer, command, dvc_repro, make_workspace, set_params, stages_with, wardflow
from wardflow.core.files import hash_tree
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace

ALWAYS = {"stamp", "icu_manifest", "ecg_manifest", "icu_gate", "ecg_gate"}


def versions(folder):
    return [version["model"] for version in answer(folder, "models")["models"]]


def ran_by_dvc(folder):
    lines = dvc_repro(folder).stdout.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("Running stage")}


def test_dvc_repro_writes_the_flows_lock(trained, tmp_path):
    folder = make_workspace(tmp_path / "by-dvc", SMALL)
    command("dvc", "repro", "icu_grid", cwd=folder)  # Here alone, each stage starts in a new interpreter.
    dvc_repro(folder)
    locks = [yaml.safe_load((root / "dvc.lock").read_text()) for root in (folder, trained)]
    assert locks[0] == locks[1]
    assert stages_with("ran", answer(folder, "run")) == ALWAYS


def test_a_second_run_trains_nothing_even_in_a_copied_workspace(study):
    shutil.rmtree(study / ".wardflow")
    lock = (study / "dvc.lock").read_bytes()
    assert stages_with("ran", answer(study, "run", own_prefect=True)) == ALWAYS
    assert not (study / ".wardflow" / "prefect").exists(), "nothing to do needs no server"
    assert ran_by_dvc(study) == ALWAYS
    assert (study / "dvc.lock").read_bytes() == lock and versions(study) == ["icu@1", "ecg@1"]


def test_prefect_holds_every_stage_with_its_real_edges(trained):
    with closing(
        sqlite3.connect(f"file:{trained}/.wardflow/prefect/prefect.db?mode=ro", uri=True)
    ) as database:
        rows = database.execute("select id, name, state_type, task_inputs from task_run").fetchall()
        assert database.execute("select state_type from flow_run").fetchall() == [("COMPLETED",)]
    names = {key: name for key, name, *_ in rows}
    edges = {
        name: {names[e["id"]] for e in json.loads(inputs).get("wait_for", [])} for _, name, _, inputs in rows
    }
    stages = yaml.safe_load((trained / "dvc.yaml").read_text())["stages"]
    assert set(edges) == set(stages) and {row[2] for row in rows} == {"COMPLETED"}
    assert edges["icu_validate"] == {"icu_ingest"} and edges["report"] == {"icu_gate", "ecg_gate"}


def test_a_parameter_reruns_what_depends_on_it_and_going_back_needs_no_training(study):
    original = (study / "params.yaml").read_text()
    set_params(study, {"icu.corex.resamples": 2})
    assert stages_with("ran", answer(study, "run")) - ALWAYS == {"icu_corex", "icu_register", "report"}
    (study / "params.yaml").write_text(original)
    assert ran_by_dvc(study) - ALWAYS == {"icu_register", "report"}
    assert versions(study) == ["icu@1", "ecg@1", "icu@2", "icu@3"]
    assert hash_tree(study / "registry/icu/3/model") == hash_tree(study / "registry/icu/1/model")


def test_bad_data_stop_their_branch_alone_and_the_models_stay(study, tmp_path):
    export = shutil.copytree(study / "data/synthetic/icu", tmp_path / "export")
    for number, path in enumerate(sorted(export.rglob("*.psv"))[::2]):
        path.unlink()
        path.with_name(f"MARK{number}.psv").write_text("MARK|MARK\n1|2|3\n")
    set_params(study, {"icu.source.path": str(export), "ecg.corex.resamples": 2})
    models, registered = hash_tree(study / "models/icu"), hash_tree(study / "registry/icu")
    done = wardflow("-C", study, "run", code=3, own_prefect=True)
    assert "were set aside" in done.stderr and "data/quarantine/icu/set-aside.csv" in done.stderr
    assert "MARK0.psv" in (study / "data/quarantine/icu/set-aside.csv").read_text()
    assert (hash_tree(study / "models/icu"), hash_tree(study / "registry/icu")) == (models, registered)
    assert versions(study) == ["icu@1", "ecg@1", "ecg@2"]
    assert "ecg@2" in (study / "reports/latest/report.html").read_text()
    assert "icu_validate: " in wardflow("-C", study, "status").stdout
    public = [file for name in (".wardflow", "registry", "reports") for file in (study / name).rglob("*.*")]
    assert "MARK" not in done.stdout + done.stderr
    assert not [file for file in public if file.is_file() and b"MARK0" in file.read_bytes()]


def test_a_second_run_at_once_is_told_the_workspace_is_busy(study):
    with hold(Workspace.open(study), "run"):
        assert "busy" in answer(study, "run", code=5)["error"]
        assert answer(study, "status")["flows"]["retrain"]["running"] is True


@pytest.mark.parametrize("name", [".", ".dvc/tmp/site"])
def test_the_workspace_is_private_and_holds_dvcs_site_cache(trained, name):
    assert (trained / name).is_dir() and trained.stat().st_mode & 0o077 == 0
