"""An exported model does what its version does, with no workspace and no patient's rows."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import wardflow as library
from tests.icu.scoring import ward
from tests.support import (
    REPOSITORY,
    answer,
    command,
    copy_workspace,
    environment,
    files_holding,
    free_port,
    wait_for_port,
    wardflow,
)
from wardflow.core.branch import branch_named
from wardflow.core.errors import ConfigError, DataRefused, VerificationFailed
from wardflow.core.files import hash_tree, read_json, write_json
from wardflow.operations.backup import restore
from wardflow.operations.evaluate.run import evaluate_model
from wardflow.operations.loading import LoadedModel
from wardflow.operations.portable.evaluate import evaluate_file
from wardflow.operations.portable.export import export_model
from wardflow.operations.portable.model_file import write_model_file
from wardflow.operations.portable.monitor import monitor_file
from wardflow.operations.portable.verify import verify_model_file
from wardflow.registry.registry import Registry
from wardflow.rhythm.synthetic import make_rhythm
from wardflow.waveforms.arrays import Signal

# Each list of words is a command. They run in one interpreter, which then says what it has imported.
ALONE = """
import json, sys
from wardflow.cli.main import app
for words in json.loads(sys.argv[1]):
    assert not app(words, standalone_mode=False), words
print([name for name in ("prefect", "dvc", "dvc_data", "great_expectations") if name in sys.modules])
"""


@pytest.fixture(scope="module")
def champion(dated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    model = library.load(copy_workspace(dated / "study", folder / "study"), "icu")
    return model, export_model(model, folder / "icu.wardflow")["out"]


@pytest.fixture
def exported(champion, tmp_path):
    """The ward's champion, and a copy of its file."""
    return champion[0], Path(shutil.copy(champion[1], tmp_path))


def unzipped(file):
    with zipfile.ZipFile(file) as archive:
        archive.extractall(folder := file.with_suffix(".unzipped"))
    return folder


def assert_same_scores(model, file, given, **options):
    there, here = model.score(given, **options), library.load(file).score(given, **options)
    assert there["not_scored"].isna().any() and here["prediction_id"].isna().all()
    pd.testing.assert_frame_equal(here.assign(prediction_id=there["prediction_id"]), there)


def test_a_file_scores_and_refuses_as_its_version_does(exported):
    (model, file), today = exported, ward.stays(8, 1, today=True)
    assert_same_scores(model, file, today, reasons="newest")
    with pytest.raises(DataRefused, match="no file for"):
        library.load(file).score({name: today[name] for name in ("stays", "vitals")})
    first = file.read_bytes()
    export_model(model, file)
    assert file.read_bytes() == first
    assert files_holding([f"old{number:03}" for number in range(300)], unzipped(file)) == []


def test_any_changed_byte_is_refused(exported):
    file = exported[1]
    whole = file.read_bytes()
    for place in [0, 10, -1, -65, -90, *np.random.default_rng(0).integers(len(whole), size=30)]:
        changed = bytearray(whole)
        changed[place] ^= 1
        file.write_bytes(changed)
        with pytest.raises(VerificationFailed, match="was changed"):
            library.load(file)
    for changed in (b"", whole[:-1], whole + b"\n"):
        file.write_bytes(changed)
        assert verify_model_file(file).faults
    assert "FAULT" in wardflow("audit", "verify", file, code=4).stdout


def test_a_file_that_was_sealed_again_is_held_against_the_record_and_the_history(exported):
    model, file = exported
    assert answer(model.workspace.root, "audit", "verify", file)["checked"]["history entries"] > 1
    facts = read_json((folder := unzipped(file)) / "export.json")
    facts["mapping"]["source"]["encoding"] = "latin-1"
    write_json(folder / "export.json", facts)
    write_model_file(folder, file)
    assert "mapping" in verify_model_file(file, model.workspace).faults[0]
    (folder / "model/select/usual.json").write_bytes(b"")
    facts["made"]["model/select/usual.json"] = hash_tree(folder)["model/select/usual.json"]
    write_json(folder / "export.json", facts)
    write_model_file(folder, file)
    with pytest.raises(VerificationFailed, match=r"usual\.json was changed"):
        library.load(file)


def test_a_file_is_evaluated_and_monitored(exported, tmp_path):
    (model, file), new = exported, ward.stays(60, 2)
    for rows in new.values():
        rows["stay"] = "new" + rows["stay"]
    new["stays"]["patient"] = new["stays"]["stay"]
    folder, portable = ward.write(tmp_path / "new", new), library.load(file)
    here = evaluate_file(file, str(folder), tmp_path / "here")
    there = evaluate_model(model.workspace, "icu", tmp_path / "there", str(folder))
    assert here["metrics"] == there["metrics"] and here["metrics"]["auroc"] > 0.6
    assert any("Overlap" in note and "not checked" in note for note in here["notes"])
    assert monitor_file(portable, folder)["status"] == "no drift"
    labs, vitals = new["labs"], new["vitals"]
    is_pulse = vitals["code"] == "HR"
    faster = vitals.assign(value=vitals["value"] + is_pulse * 1.5 * vitals.loc[is_pulse, "value"].std())
    (cause,) = monitor_file(portable, ward.write(folder, {**new, "vitals": faster}))["causes"]
    assert cause.startswith("heart_rate is unusually high")
    lost = labs[(labs["code"] != "LAC") | (labs["stay"] < "newold030")]
    (cause, *_) = monitor_file(portable, ward.write(folder, {**new, "labs": lost}))["causes"]
    assert "lactate" in cause and "of the rows" in cause
    (cause,) = monitor_file(portable, ward.write(folder, {**new, "labs": labs[labs["code"] != "LAC"]}))[
        "causes"
    ]
    assert "lactate" in cause and "refuse" in cause
    assert monitor_file(portable, ward.write(folder, ward.stays(5, 3)))["status"] == "too small to judge"


@pytest.mark.slow
def test_versions_of_release_0_1_0_are_exported_without_their_exact_counts(tmp_path):
    with tarfile.open(REPOSITORY / "tests/stored/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    place = restore(str(tmp_path / "remote"), tmp_path / "study")
    version, stay = Registry.open(place).versions["icu@1"], next(tmp_path.glob("*.psv"))
    export_model(model := LoadedModel(place, version), file := tmp_path / "icu.wardflow")
    assert_same_scores(model, file, stay)
    folder, rounded = unzipped(file), version.results()
    assert read_json(folder / "report.json") == rounded != read_json(version.folder / "report.json")
    summaries = {path.parent.name: read_json(path) for path in folder.rglob("summary.json")}
    assert summaries == {step: rounded[step] for step in ("trees", "gil", "select")}
    rhythm = Registry.open(place).versions["rhythm@1"]
    (rhythm.folder / "contract").mkdir()  # It has none to make, but the archive retired its data.
    export_model(model := LoadedModel(place, rhythm), file)
    strip = np.concatenate([make_rhythm(code, 16, 250, np.random.default_rng(0)) for code in ("N", "VF")])
    given = {"strip": Signal(samples=strip[:, None], rate_hz=250, leads=["II"], unit="mV")}
    assert_same_scores(model, file, given)
    assert "Record strip" in library.load(file).explain(given)


def test_commands_need_no_workspace_and_none_of_the_pipelines_libraries(study, tmp_path):
    stay = min((study / "data/synthetic/icu").rglob("*.psv"))
    header = min((study / "data/synthetic/ecg").rglob("*.hea"))
    commands = []
    for name, path in (("icu", stay), ("ecg", header)):
        file = tmp_path / f"{name}.wardflow"
        assert answer(study, "export", f"{name}@1", "--out", file)["model"] == f"{name}@1"
        assert_same_scores(library.load(study, f"{name}@1"), file, path)
        members = pd.read_parquet(study / f"data/{name}/register/members.parquet")
        assert files_holding({*members["patient_id"], *members["id"]}, unzipped(file)) == []
        commands += [
            ["score", file, path, "--out", f"{name}.csv"],
            ["explain", file, path, "--out", f"{name}.html"],
            ["monitor", file, path],
            ["audit", "verify", file],
        ]
    commands.append(["evaluate", "icu.wardflow", stay, "--out", "evaluated"])
    shutil.rmtree(study / "registry")
    (tmp_path / "temporary").mkdir()
    words = json.dumps(commands, default=str)
    done = command(sys.executable, "-c", ALONE, words, cwd=tmp_path, TMPDIR=str(tmp_path / "temporary"))
    assert done.stdout.endswith("[]\n") and not list((tmp_path / "temporary").glob("wardflow*"))


def test_a_model_that_stores_rows_is_named():
    icu, rhythm = branch_named("icu"), branch_named("rhythm")
    neighbours = {"import_path": "sklearn.neighbors.KNeighborsClassifier", "may_keep_rows": True}
    assert icu.keeps_rows(icu.settings()(), {}) is None
    assert "may_keep_rows" in icu.keeps_rows(icu.settings()(classifier=neighbours), {})
    assert rhythm.keeps_rows(
        rhythm.settings()(source={"format": "wfdb", "path": "."}), {"densities": {"density": "kernel"}}
    )


def test_mlflow_serves_the_same_risks(exported, tmp_path):
    (model, file), port, today = exported, free_port(), ward.stays(3, 1, today=True)
    folder = export_model(model, file, mlflow=True)["mlflow"]
    tables = {
        name: json.loads(rows.to_json(orient="records", date_format="iso")) for name, rows in today.items()
    }
    words = [
        "mlflow",
        "models",
        "serve",
        "-m",
        folder,
        "--env-manager",
        "local",
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
    ]
    private = environment(MLFLOW_DISABLE_TELEMETRY="true", TMPDIR=str(tmp_path))
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            words, cwd=tmp_path, env=private, stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_for_port(port)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
            served = client.post("/invocations", json={"inputs": {"tables": tables}}).json()
            refused = client.post("/invocations", json={"inputs": {"tables": {"stays": tables["stays"]}}})
            misshapen = client.post("/invocations", json={"inputs": str(tmp_path)})
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    expected, served = model.score(today), pd.DataFrame(served["predictions"])
    np.testing.assert_allclose(served["risk"].astype(float), expected["risk"].astype(float), atol=1e-9)
    assert served["stay_id"].tolist() == expected["stay_id"].tolist()
    assert refused.status_code == misshapen.status_code == 400 and "The input must be" in misshapen.text
    assert "bed000" not in (tmp_path / "log").read_text()
    export_model(model, file, mlflow=True)
    (Path(folder) / "MLmodel").unlink()
    with pytest.raises(ConfigError, match="did not write it"):
        export_model(model, file, mlflow=True)
