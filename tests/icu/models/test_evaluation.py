from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from wardflow.core.files import read_json
from wardflow.icu.data.features import features
from wardflow.icu.data.features_habits import Usual, delayed
from wardflow.icu.grid import concatenate, read_grids
from wardflow.icu.models import studies
from wardflow.icu.models.evaluation import evaluate, periods, predictions
from wardflow.icu.models.predictors.scores import load_predictors, score_labelled
from wardflow.icu.models.selection import AlertRule, Selection
from wardflow.icu.models.stress import risks_after, stress_test
from wardflow.icu.models.targets import gains, labelled_rows, outcomes
from wardflow.icu.models.trees import HOURLY
from wardflow.icu.report import alarm as icu_alarm
from wardflow.icu.report import studies as icu_studies


@pytest.fixture(scope="module")
def stays(study):
    """Every stay, admitted a day apart, and treated 3 hours before any onset."""
    grid = concatenate(list(read_grids(study[0] / "data/icu/grid")))
    days = np.random.default_rng(0).permutation(len(grid.stays))
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D")
    return replace(
        grid, stays=grid.stays.assign(start=start, first_treatment_hour=grid.stays["onset_hour"] - 3)
    )


@pytest.fixture(scope="module")
def selection(study):
    return Selection.load(study[0] / "models/icu/select")


def test_cut_offs_and_periods_equal_a_plain_reading(study, stays, selection):
    predictors = load_predictors({name: study[0] / "models/icu" / name for name in ("trees", "gil")})
    rows = predictions(score_labelled(predictors, [stays.take(np.arange(300))]), selection)
    assert (rows.groupby("stay_id")["time"].diff().dropna() == pd.Timedelta(hours=1)).all()
    result = evaluate(rows, selection, seed=0)
    assert [cut["cut"] for cut in result["cut_off"]] == ["none", "onset", "treatment"]
    for cut, limit_h in zip(result["cut_off"], (np.inf, 0, -3), strict=True):
        counted = rows[~(rows["hours_since_onset"] >= limit_h)]
        by_stay = counted.groupby("stay_id").agg(
            {"hours_since_onset": "count", "risk": "max", "alert": "any"}
        )
        case = by_stay["hours_since_onset"] > 0
        assert cut["hourly"]["auroc"]["value"] == pytest.approx(
            roc_auc_score(counted["label"], counted["risk"])
        )
        assert cut["per_stay"]["auroc"]["value"] == pytest.approx(roc_auc_score(case, by_stay["risk"]))
        assert cut["alerts"]["sensitivity"]["value"] == pytest.approx(by_stay["alert"][case].mean())
    assert result["per_stay"]["auroc"] == pytest.approx(result["cut_off"][1]["per_stay"]["auroc"])
    assert sum(group["patients"] for group in result["subgroups"] if group["grouping"] == "Period") == 300
    assert "first treatment</td>" in "".join(
        block for part in icu_alarm.sections(result) for block in part.blocks
    )


def test_without_dates_there_is_no_time_and_the_headline_has_the_burden(study):
    folder = study[0] / "data/icu/evaluate"
    summary = read_json(folder / "summary.json")
    assert "time" not in pd.read_parquet(folder / "predictions.parquet")
    burden = summary["alarm"]["alerts_per_100_patient_days"]["value"]
    assert summary["headline"]["alerts_per_100_days"] == pytest.approx(burden)


@pytest.mark.parametrize(
    ("last", "names"),
    [
        ("2021-12-31", ["2020 Q1", "2021 Q4"]),
        ("2024-06-01", ["2020", "2024"]),
        ("2099-01-01", ["2020 to 2029", "2090 to 2099"]),
    ],
)
def test_periods_widen_with_the_span(last, names):
    found = periods(pd.to_datetime(pd.Series(["2020-02-03", last, None])))
    assert found[:2].tolist() == names and pd.isna(found[2])


def test_refits_never_learn_from_those_they_are_judged_on(stays, monkeypatch):
    fitted_on, fit = [], studies.TreeModel.fit

    def noting(training, *arguments, **options):
        fitted_on.append(pd.concat(map(outcomes, training)))
        return fit(training, *arguments, **options)

    monkeypatch.setattr(studies.TreeModel, "fit", noting)
    training, validation, test = (
        [stays.take(part)]
        for part in np.split(np.random.default_rng(0).permutation(len(stays.stays)), [200, 280])
    )
    settings = replace(HOURLY, rounds=30, learning_rate=0.1)
    result = studies.Studies(training, validation, test, settings, AlertRule(), 0).run(Usual.of(training))
    assert all(set(rows["stay_id"]) <= set(training[0].stays["stay_id"]) for rows in fitted_on)
    assert [site["site"] for site in result["sites"]] == ["A", "B"]
    # The fits run side by side, so any may come first.
    apart = [rows for rows in fitted_on if rows["stay_id"].nunique() < len(training[0].stays)]
    by_sites = {"".join(sorted(rows["site"].unique())): rows for rows in apart}
    assert len(apart) == 3 and by_sites.keys() == {"A", "B", "AB"}
    latest = test[0].stays["start"].nlargest(result["later"]["patients"])
    assert by_sites["AB"]["time"].max() < latest.min()
    assert all(study["left_out"]["auroc"]["value"] > 0.6 for study in (*result["sites"], result["later"]))
    shown = icu_studies.sections({"task": {"hourly": True}, "studies": result, "stress": None})
    assert "Earlier stays" in "".join(shown[1].blocks)


def test_the_stress_test_finds_the_habit_that_a_model_reads(stays, selection):
    column = stays.spec.variable_names.index("lactate")

    def alerts_on_lactate(grid, rows):
        return np.where(grid.counts[rows, column] > 0, 9.0, -12.0)

    result = stress_test(alerts_on_lactate, selection, [stays], seed=0)
    moved = {
        (s["tests"], s["change"]): s["mean_risk_ratio"] for s in result["scenarios"] if s["flipped_share"]
    }
    assert {tests for tests, _ in moved} == {"lactate", "all labs"}
    assert moved["lactate", "thinned"] == pytest.approx(0.5, abs=0.08)


def test_scoring_only_the_hours_after_a_change_gives_the_risks_of_scoring_all(stays):
    def log_odds(grid, rows):
        return np.nansum(features(grid, rows).matrix, axis=1, dtype=float) / 1e4

    rows, lactate = labelled_rows(stays), np.array(stays.spec.variable_names) == "lactate"
    changed, usual = delayed(stays, lactate, 4), expit(log_odds(stays, rows))
    expected = expit(log_odds(changed, rows))
    assert 0 < np.mean(expected != usual) < 1
    np.testing.assert_array_equal(risks_after(changed, stays, usual, log_odds), expected)


@pytest.mark.parametrize("task", [{"lead_hours": 0}, {"horizon_hours": 12, "gap_hours": 2}])
def test_other_hourly_tasks_gain_exactly_where_they_are_positive(stays, task):
    grid = replace(stays, spec=replace(stays.spec, task=replace(stays.spec.task, **task)))
    assert np.array_equal(gains(grid) > 0, grid.labels == 1)
