"""Labels that delivered alerts may have changed, and labels that went missing."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.icu.scoring import ward
from tests.support import ICU, answer, set_params, wardflow
from wardflow.operations.gate import pass_through_gate
from wardflow.registry.registry import Registry


def test_a_version_that_learnt_from_alerted_stays_counts_them_and_waits_for_a_person(unit, today, tmp_path):
    old = ward.stays(300, 0)
    assert unit.score(old)["alert"].any()  # These outcomes were known, so their alerts changed nothing.
    unit.flow(today)
    alerted = set(unit.delivered().query("alert == True")["stay_id"])
    ended = today | {"stays": today["stays"].assign(out=ward.NOW)}
    ended["outcomes"] = today["stays"][["stay"]].assign(died=0, aki=0)
    export = ward.write(tmp_path / "export", {name: pd.concat([old[name], ended[name]]) for name in old})
    gate = ICU["gate"] | {"margin": 1, "max_auroc_drop": 1}
    set_params(unit.study, {"icu.source.path": str(export), "icu.promotion": "automatic", "icu.gate": gate})
    assert "not promoted automatically" in wardflow("-C", unit.study, "run").stdout

    registry = Registry.open(unit.place)
    verdict = registry.verdicts["icu@2"]
    assert verdict["passed"] and registry.champion("icu").name == "icu@1"
    assert len(alerted) >= 11 and verdict["alerted"]["stays"] == pytest.approx(len(alerted), abs=10)
    rows = pd.read_parquet(unit.study / "data/icu/evaluate/predictions.parquet")
    assert 0 < rows.loc[rows["stay_id"].isin(alerted), "patient_id"].nunique() < 11
    assert verdict["alerted"]["without"] == {}

    # With every bed among the test patients, enough are alerted for the figures without them to be told.
    more = pd.concat(
        rows[rows["stay_id"] == rows["stay_id"][0]].assign(stay_id=bed, patient_id=bed) for bed in alerted
    )
    others = rows[~rows["stay_id"].isin(alerted)]
    pd.concat([others, more]).to_parquet(unit.study / "data/icu/evaluate/predictions.parquet")
    set_params(unit.study, {"icu.gate": {**gate, "max_alerted_share": 0.5}})
    again = pass_through_gate(unit.place, "icu@2", unit.place.params().model("icu"))
    expected = roc_auc_score(others["label"], others["risk"])
    assert again["alerted"]["without"]["auroc"] == pytest.approx(expected, abs=5e-4)
    assert Registry.open(unit.place).champion("icu").name == "icu@2"


def test_a_cut_file_of_outcomes_is_refused_before_training(unit, tmp_path):
    tables = ward.stays(300, 0)
    export = ward.write(tmp_path / "export", tables | {"outcomes": tables["outcomes"].head(120)})
    set_params(unit.study, {"icu.source.path": str(export)})
    refusal = wardflow("-C", unit.study, "run", "labels", code=3).stderr
    assert (
        "shrunk since icu@1: about 120 stays against about 300; about 60 cases against about 150" in refusal
    )
    set_params(unit.study, {"icu.feed.max_drop": 1})
    answer(unit.study, "check")
    set_params(unit.study, {"icu.feed.max_drop": 0.5})
    checked = wardflow("-C", unit.study, "check", code=3)
    assert "labelled cohort has shrunk" in checked.stdout + checked.stderr
