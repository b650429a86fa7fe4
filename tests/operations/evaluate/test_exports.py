"""A version on labelled exports, against scorers that know only `score`'s output and the export's own tables."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from pydantic import TypeAdapter
from sklearn.metrics import roc_auc_score

from tests.icu.scoring import ward
from tests.support import answer, copy_workspace, files_holding, set_params, wardflow
from wardflow import load
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.workspace import Workspace
from wardflow.operations.evaluate.results import Evaluation
from wardflow.operations.evaluate.run import evaluate_model

APACHE = {"codes": ["apache"], "group": "static", "range": [0, 71]}


@pytest.fixture
def unit(dated, tmp_path):
    return Workspace.open(copy_workspace(dated / "study", tmp_path / "study"))


def strangers(count, prefix):
    """Stays under new ids, whose signs of dying are often absent or false."""
    tables = ward.stays(count, 5)
    is_flipped = np.arange(count) % 5 == 0
    died = tables["outcomes"]["died"].where(~is_flipped, 1 - tables["outcomes"]["died"])
    tables["outcomes"] = tables["outcomes"].assign(died=died, died_at=tables["stays"]["out"].where(died == 1))
    for rows in tables.values():
        for column in {"stay", "patient"} & set(rows):
            rows[column] = rows[column].str.replace("old", prefix)
    return tables


def with_labels(scores, tables):
    """Death within 12 hours, for each hour before it."""
    rows = scores.merge(tables["outcomes"], left_on="stay_id", right_on="stay")
    rows = rows.merge(tables["stays"][["stay", "out"]])
    rows = rows[(rows["time"] < rows["out"]) | ((rows["time"] == rows["out"]) & (rows["died"] == 0))]
    return rows.assign(label=rows["died_at"] - rows["time"] <= pd.Timedelta(hours=12))


def test_new_stays_are_judged_beside_a_score_that_was_mapped_since(unit, dated, tmp_path, open_page):
    tables = strangers(80, "new")
    points = 10 + 8 * tables["outcomes"]["died"] + np.random.default_rng(0).integers(0, 20, 80)
    tables["stays"]["apache"] = points.where(np.arange(80) < 60)
    seen = {name: rows[rows["stay"] < "old040"] for name, rows in ward.stays(40, 0).items()}
    export = ward.write(tmp_path / "later", {name: pd.concat([tables[name], seen[name]]) for name in tables})
    mapped = {"icu.variables.apache": APACHE, "icu.source.tables.stays.values": ["age", "apache"]}
    # Today's task is another, and must not reach the labels.
    set_params(unit.root, mapped | {"icu.beside": {"apache": {"from_hour": 24}}, "icu.task.horizon_hours": 3})
    found = answer(unit.root, "evaluate", "icu", export, "--beside", "lactate", "--out", tmp_path / "out")
    assert not (unit.data / "predictions").exists()

    cohort = pd.read_parquet(dated / "study/data/icu/grid/cohort.parquet")
    learnt = set(cohort.loc[cohort["split"] != "test", "stay_id"]) & set(seen["stays"]["stay"])
    both = {name: pd.concat([tables[name], seen[name]]) for name in ("stays", "outcomes")}
    rows = with_labels(load(unit.root, "icu").score(export).query("stay_id not in @learnt"), both)
    assert rows["risk"].isna().any() and abs(found["cohort"]["learnt_from"] - len(learnt)) <= 5
    auroc = roc_auc_score(rows["label"], rows["risk"].fillna(0))
    assert found["metrics"]["auroc"] == pytest.approx(auroc, abs=0.001)

    lactate, apache = found["beside"][:2]
    shared = rows.merge(tables["stays"][["stay", "apache"]].dropna())
    theirs = roc_auc_score(shared["label"], shared["apache"].where(shared["hour"] >= 24, -1))
    assert apache["figures"]["auroc"]["other"]["value"] == pytest.approx(theirs, abs=0.001)
    assert apache["patients"] == 60 and lactate["notes"] == ["It is one of the model's inputs."]

    TypeAdapter(Evaluation).validate_json((tmp_path / "out/report.json").read_text(), strict=True)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["report.html", "report.json"]
    assert not files_holding(["new0", "old0", str(tmp_path)], tmp_path / "out")
    text = open_page(tmp_path / "out/report.html").inner_text("body")
    assert "Beside apache" in text and "What this site would need" in text


def test_another_hospital_may_reuse_ids_but_a_mapping_alone_makes_no_new_patients(unit, dated, tmp_path):
    tables = strangers(60, "old")
    tables["vitals"]["code"] = tables["vitals"]["code"].replace("HR", "PULSE")
    tables["outcomes"] = tables["outcomes"].rename(columns={"died": "expired"})
    ward.write(tmp_path / "theirs", tables)
    params = yaml.safe_load(unit.params_file.read_text())
    params["icu"]["source"]["path"], params["icu"]["variables"]["heart_rate"] = "theirs", ["PULSE"]
    params["icu"]["source"]["tables"]["outcomes"]["columns"]["label"] = "expired"
    with pytest.raises(DataRefused, match="name its mapping with --params"):
        evaluate_model(unit, "icu", tmp_path / "out", str(tmp_path / "theirs"))
    (file := tmp_path / "theirs.yaml").write_text(yaml.safe_dump(params))
    found = evaluate_model(unit, "icu", tmp_path / "out", params=file)
    assert (found["cohort"]["evaluated"], found["cohort"]["learnt_from"]) == (60, 0)
    assert "other people" in found["notes"][0] and "'expired'" in found["notes"][1]
    assert 0.7 < found["metrics"]["auroc"] < found["tested_metrics"]["auroc"]

    own = ward.write(tmp_path / "own", ward.stays(40, 0))
    few = evaluate_model(unit, "icu", tmp_path / "out", str(own), params=unit.params_file)
    assert few["cohort"]["learnt_from"] >= 30 and few["metrics"] == {} and few["evaluate"] is None

    del params["icu"]["variables"]["lactate"]
    file.write_text(yaml.safe_dump(params))
    with pytest.raises(ConfigError, match=r"file of --params.*lactate"):
        evaluate_model(unit, "icu", tmp_path / "out", params=file)


@pytest.mark.parametrize("others", [0, 3])
def test_many_cases_beside_few_others_give_no_figure(unit, tmp_path, others):
    tables = strangers(80, "new")
    died = tables["outcomes"].set_index("stay")["died"]
    kept = [*died.index[died == 1], *died.index[died == 0][:others]]
    export = ward.write(
        tmp_path / "few", {name: rows[rows["stay"].isin(kept)] for name, rows in tables.items()}
    )
    found = evaluate_model(unit, "icu", tmp_path / "out", str(export))
    assert found["cohort"]["patients"] >= 20 and "have the outcome, or lack it" in found["notes"][0]
    assert (found["metrics"], found["beside"], found["needs"], found["evaluate"]) == ({}, [], [], None)


def test_wrong_calls_name_their_cause(unit, tmp_path):
    unlabelled = ward.write(tmp_path / "today", ward.stays(4, 1, today=True))
    with pytest.raises(DataRefused, match=r"icu\.source\.tables\.outcomes"):
        evaluate_model(unit, "icu", tmp_path / "out", str(unlabelled))
    with pytest.raises(DataRefused, match=r"scoring\.models"):
        evaluate_model(unit, "icu", tmp_path / "out", logged=True)
    for words, options in {
        "lactate": {"beside": ["lactat"]},
        "that is evaluated": {"beside": ["icu@1"]},
        "PATH does not exist": {"path": str(tmp_path / "none")},
        "did not write": {"out": unit.latest_report.parent},
        "outside": {"out": unit.registry / "icu"},
    }.items():
        with pytest.raises(ConfigError, match=words):
            evaluate_model(unit, "icu", **{"out": tmp_path / "out", **options})
    assert not (tmp_path / "out").exists()


def test_ecgs_are_judged_label_by_label(study, tmp_path):
    found = evaluate_model(Workspace.open(study), "ecg@1", tmp_path / "out")
    rows = pd.read_parquet(study / "data/ecg/evaluate/predictions.parquet").filter(
        regex="^(label_|record_id)"
    )
    rows = rows.merge(load(study, "ecg@1").score(study / "data/synthetic/ecg").query("not_scored.isna()"))
    names = [name.removeprefix("label_") for name in rows.filter(like="label_") if rows[name].nunique() == 2]
    aurocs = [roc_auc_score(rows[f"label_{name}"], rows[f"risk_{name}"]) for name in names]
    assert found["metrics"]["macro_auroc"] == pytest.approx(np.mean(aurocs), abs=0.001)
    assert found["cohort"]["learnt_from"] > 100
    refusal = wardflow(
        "-C", study, "evaluate", "ecg@1", "--beside", "icu@1", "--out", tmp_path, "--json", code=2
    )
    assert "another kind of data" in json.loads(refusal.stdout)["error"]
