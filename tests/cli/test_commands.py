import shutil
import sys

import pandas as pd
import pytest

import wardflow as package
from tests.support import REPOSITORY, answer, command, stages_with, wardflow


def loaded_by(code):
    done = command(
        sys.executable, "-c", f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules, file=sys.stderr)"
    )
    return set(done.stderr.split())


def test_help_and_methods_load_nothing_that_they_do_not_need():
    pipeline = {"prefect", "dvc", "great_expectations", "wfdb"}
    helping = loaded_by("sys.argv[1:] = ['--help']; from wardflow.cli.main import main; main()")
    assert not helping & (pipeline | {"numpy", "pandas", "torch", "pydantic"})
    assert not loaded_by("from wardflow.methods import *") & pipeline


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["init", "study"], "at least one source"),
        (["init", "study", "--icu", "export"], "FORMAT=PATH"),
        (["init", "study", "--icu", "sepsis2019=export"], "Did you mean 'sepsis-2019'"),
        (["init", "study", "--icu", "sepsis-2019=nowhere"], "does not exist"),
        (["init", "export/study", "--icu", "sepsis-2019=export"], "inside the icu source"),
        (["init", "mine", "--icu", "sepsis-2019=export"], "in the way"),
        (["-C", "export", "run"], "not a workspace"),
        (["fetch", "ptbxl", "out"], "Did you mean 'ptb-xl'"),
    ],
)
def test_wrong_calls_exit_2_name_the_cause_and_make_nothing(tmp_path, words, message):
    (tmp_path / "export").mkdir()
    (tmp_path / "mine" / "data").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    assert message in wardflow(*words, code=2, cwd=tmp_path).stderr
    assert set(tmp_path.rglob("*")) == before


def test_score_writes_the_documented_columns_and_python_agrees(study, tmp_path):
    stays = tmp_path / "stays"
    stays.mkdir()
    for path in sorted((study / "data/synthetic/icu").rglob("*.psv"))[:5]:
        shutil.copy(path, stays)
    (stays / "=1+1.psv").write_text("not a stay")
    wardflow("-C", study, "score", "icu@latest", stays, "--out", tmp_path / "f.csv")
    written, scores = pd.read_csv(tmp_path / "f.csv"), package.load(study, "icu@1").score(stays)
    assert list(written) == [
        *("stay_id", "hour", "risk", "alert", "not_scored", "prediction_id", "model_version"),
        *("caution", "patient_id", "time", "outcome"),
    ]
    assert written["risk"].tolist() == pytest.approx(scores["risk"].tolist(), nan_ok=True)
    assert (
        written["prediction_id"].is_unique
        and "'=1+1" in written.dropna(subset="not_scored")["stay_id"].tolist()
    )
    assert "ends in .parquet" in answer(study, "score", "icu@1", stays, "--out", "f.xlsx", code=2)["error"]


def test_ecgs_get_a_risk_for_each_label_or_a_reason(study, tmp_path):
    answer(study, "score", "ecg@latest", study / "data/synthetic/ecg", "--out", tmp_path / "f.parquet")
    scores = pd.read_parquet(tmp_path / "f.parquet")
    risks = scores.filter(like="risk_")
    assert len(scores) == 240 and risks.shape[1] > 1
    assert (risks.isna().all(axis=1) == scores["not_scored"].notna()).all() and scores[
        "not_scored"
    ].notna().any()


def test_the_report_says_that_the_data_are_synthetic(trained, open_page):
    assert "Synthetic data" in open_page(trained / "reports/latest/report.html").inner_text(".note")


def test_a_wheel_holds_all_the_code_that_the_checkout_runs(study, tmp_path):
    """Stamps hash every module and template, so a run with nothing to do shows that none is missing."""
    source = tmp_path / "source"
    source.mkdir()
    names = ["pyproject.toml", "README.md", "wardflow", "flows", "tasks"]
    command("cp", "-a", *(REPOSITORY / name for name in names), source)
    command(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", source)
    assert {path.name for path in (tmp_path / "site").iterdir() if "-" not in path.name} == {
        "bin",
        "wardflow",
    }
    installed = {"PYTHONPATH": str(tmp_path / "site"), "cwd": tmp_path}
    assert (
        str(tmp_path) in command(sys.executable, "-c", "import wardflow; print(wardflow)", **installed).stdout
    )
    result = answer(study, "run", **installed)
    assert {"icu_trees", "ecg_drvae", "report"} <= stages_with("unchanged", result)
