import json

import numpy as np
import pandas as pd
import pytest

import wardflow
from tests.icu.scoring import ward
from tests.support import answer, copy_workspace
from wardflow.operations.delivery import deliver


@pytest.fixture
def model(dated, tmp_path):
    return wardflow.load(copy_workspace(dated / "study", tmp_path / "study"), "icu")


def test_a_reason_is_a_charted_value_whose_usual_course_lowers_the_odds_by_that_much(model):
    tables = ward.stays(2, 5, today=True)
    plain, scores = model.score(tables), model.score(tables, reasons=True)
    pd.testing.assert_frame_equal(scores.drop(columns="reasons"), plain)
    assert scores["reasons"].notna().tolist() == scores["alert"].fillna(False).tolist()
    alert = scores.dropna(subset="reasons").iloc[-1]
    reasons = json.loads(alert["reasons"])
    ratios = [reason["odds_ratio"] for reason in reasons]
    assert 1 <= len(ratios) <= 3 and ratios == sorted(ratios, reverse=True) and ratios[-1] > 1
    values = pd.concat([tables["vitals"], tables["labs"]]).query(
        "stay == @alert.stay_id and time <= @alert.time"
    )
    for reason in (reason for reason in reasons if reason["variable"] != "age"):
        last = values[values["code"].isin(ward.VARIABLES[reason["variable"]])].iloc[-1]
        assert (reason["value"], pd.Timestamp(reason["time"])) == (last["value"], last["time"].ceil("h"))
    # Heart rate is charted every hour in every stay, so its usual course is its usual value.
    pulse = next(reason for reason in reasons if reason["name"] == "heart rate")
    tables["vitals"].loc[tables["vitals"]["code"] == "HR", "value"] = model.model._usual.value["heart_rate"]
    with model.workspace.scratch() as scratch:
        model.ingest(ward.write(scratch / "ward", tables), model.reading(), scratch / "inputs")
        risks = np.array([alert["risk"], model.model.score_ingested(scratch / "inputs")["risk"][alert.name]])
    odds = risks / (1 - risks)
    assert pulse["odds_ratio"] == pytest.approx(odds[0] / odds[1], abs=0.006)


@pytest.mark.parametrize("out", ["scores.csv", "scores.parquet", "sqlite"])
def test_a_delivered_alert_keeps_its_reasons_when_a_newer_one_comes(model, tmp_path, out):
    now = ward.stays(2, 5, today=True)
    hour_ago = {
        name: rows[rows["time"] < ward.NOW - pd.Timedelta(hours=1)]
        for name, rows in now.items()
        if "time" in rows
    }
    place = f"sqlite:///{tmp_path}/scores.db" if out == "sqlite" else tmp_path / out
    first, second = (model.score(tables, reasons="newest") for tables in (now | hour_ago, now))
    added = [deliver(scores, place, "scores", model.branch) for scores in (first, second, second)]
    assert added == [len(first), len(second) - len(first), 0]
    read = {"sqlite": lambda url: pd.read_sql("scores", url), "scores.csv": pd.read_csv}.get(
        out, pd.read_parquet
    )
    every = model.score(now, reasons=True).query("stay_id == 'bed001'")["reasons"].dropna()
    assert read(place).query("stay_id == 'bed001'")["reasons"].dropna().tolist() == every.tolist()[-2:]


def test_the_commands_give_the_same_reasons(model, tmp_path):
    study, export = model.workspace.root, ward.write(tmp_path / "ward", ward.stays(2, 5, today=True))
    answer(study, "score", "icu", export, "--reasons", "--out", tmp_path / "scores.csv")
    alerts = answer(study, "explain", "icu", export, "--out", tmp_path / "stay.html")["alerts"]
    written = pd.read_csv(tmp_path / "scores.csv")["reasons"].dropna().map(json.loads).tolist()
    assert written and [alert["reasons"] for alert in alerts] == written
