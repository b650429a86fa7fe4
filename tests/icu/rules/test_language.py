"""What each part of the language means, on charts small enough to work out by hand."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.icu.hospital import at
from tests.icu.rules.charts import Charts, hospital, row, series
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.icu.config import IcuData
from wardflow.icu.data.spec import grid_spec, withheld
from wardflow.icu.outcomes.reasons import OPEN
from wardflow.icu.rules.language import Rule
from wardflow.icu.sources.catalog import format_of


def config(**sections):
    return IcuData(source={"format": "table", "path": "."}, **sections)


def test_a_rate_of_zero_is_not_running(tmp_path):
    rows = {
        "never": [row(5, "norepinephrine", 0, until=9)],
        "later": [row(5, "norepinephrine", 0, until=9), row(9, "norepinephrine", 0.1, until=12)],
        "charted": [row(hour, "norepinephrine", 0.2 * (hour < 8), until=hour) for hour in range(5, 12)],
    }
    charts = Charts(tmp_path, rows)
    assert charts.onsets("vasopressor") == charts.onsets("norepinephrine") == {"later": 9, "charted": 5}
    assert charts.onsets({"variable": "norepinephrine", "at_most": 0.1}) == {"later": 9}
    assert charts.onsets({"variable": "vasopressor", "sustained_hours": 2.5}) == {
        "later": 11.5,
        "charted": 7.5,
    }
    assert charts.onsets({"variable": "vasopressor", "within_hours": 1}, {"not": "vasopressor"}) == {
        "later": 12,
        "charted": 8,
    }


def test_a_threshold_on_urine_is_on_the_hours_sum(tmp_path):
    quarters = series("urine", [20] * 12, first_hour=10, step_hours=0.25)
    rows = {
        "ample": quarters,
        "in bursts": quarters[:4] + series("urine", [20] * 4, first_hour=20, step_hours=0.25),
        "falling": quarters + series("urine", [5] * 8, first_hour=13, step_hours=0.25),
        "hourly": series("urine", [80, 80, 20, 80]),
    }
    charts = Charts(tmp_path, rows)
    assert charts.onsets({"variable": "urine", "below": 30}) == {"falling": 13.75, "hourly": 3}
    assert charts.onsets({"variable": "urine", "take": "sum", "over_hours": 2, "at_most": 100})["hourly"] == 3


def test_sustained_and_within_differ(tmp_path):
    rows = {
        "once": series("map", [80, 60, 80, 80, 80]),
        "last reading": series("map", [80, 60]),
        "broken": series("map", [60, 60, 60, 70, 60, 60, 60]),
        "far apart": series("map", [60, 60], step_hours=10),
        "lasting": series("map", [80, 60, 60, 60, 60]),
    }
    charts, low = Charts(tmp_path, rows), {"variable": "map", "below": 65}
    assert charts.onsets(low | {"sustained_hours": 3}) == {"lasting": 5}
    assert charts.onsets(low | {"sustained_hours": 3, "max_gap_hours": 10}) == {"lasting": 5, "far apart": 11}
    assert charts.onsets(low | {"within_hours": 3}).keys() == rows.keys()


@pytest.mark.slow
def test_the_first_treatment_is_the_first_that_ran(tmp_path):
    rows = [
        row(1, "heart_rate", 80),
        row(5, "norepinephrine", 0, until=9),
        row(9, "norepinephrine", 0.1, until=12),
    ]
    assert (
        hospital(tmp_path, {"a": rows}).run("validate").stays("validate").loc["a", "treatment_s"] == 9 * 3600
    )


@pytest.mark.slow
def test_the_old_spelling_loads_but_does_not_train(tmp_path):
    def task(key):
        return {"outcome": "rule", "rule": [{"variable": "map", "below": 65, key: 2}]}

    old, new = (config(task=task(key)) for key in ("for_hours", "within_hours"))
    assert format_of(old.source).outcome(old) == format_of(new.source).outcome(new)
    assert grid_spec(old) == grid_spec(new)
    charts = {
        name: series("map", [80, value, 80]) + series("heart_rate", [70])
        for name, value in (("a", 60), ("b", 70))
    }
    study = hospital(tmp_path, charts, task=task("for_hours"))
    with pytest.raises(ConfigError, match=r"`within_hours` for a value in the last.*`sustained_hours`"):
        study.run("labels")
    assert study.config.respelt().task == new.task
    assert study.set(task=task("within_hours")).run("labels").stays()["label"].tolist() == [1, 0]


def test_what_was_not_measured_meets_neither_a_condition_nor_its_opposite(tmp_path):
    culture = [row(5, "culture")]
    rows = {
        "high": [*culture, row(4, "lactate", 5)],
        "low": [*culture, row(4, "lactate", 1)],
        "none": culture,
    }
    charts, high = Charts(tmp_path, rows), {"variable": "lactate", "above": 2, "within_hours": 1}
    assert charts.onsets("culture", high) == {"high": 5}
    assert charts.onsets("culture", {"not": high}) == {"low": 5}
    assert charts.onsets("culture", high | {"within_hours": 0.99}) == {}


def test_a_rise_on_the_cut_counts(tmp_path):
    rows = {
        "by 0.3": series("creatinine", [3.8, 4.1]),
        "threefold": series("creatinine", [0.7, 2.1], step_hours=30),
    }
    charts, rise = Charts(tmp_path, rows), {"variable": "creatinine", "take": "rise", "at_least": 0.3}
    assert charts.onsets(rise | {"over_hours": 29}) == {"by 0.3": 2}
    assert charts.onsets(rise | {"take": "rise_ratio", "over_hours": 30, "at_least": 3}) == {"threefold": 31}


def test_an_open_stay_is_not_negative_while_the_rule_still_looks_ahead(tmp_path):
    rows = {
        name: [row(5, "culture"), *series("heart_rate", [80] * 20)] for name in ("open", "closed", "treated")
    }
    rows["treated"].append(row(15, "antibiotic"))
    charts = Charts(tmp_path, rows, {"open": {"outtime": None}})
    rule = ("culture", {"variable": "antibiotic", "within_next_hours": 24})
    assert charts.onsets(*rule) == {"open": OPEN, "treated": 5}


def test_a_derived_variable_is_the_same_cut_short_alone_and_among_others(tmp_path):
    random, rows = np.random.default_rng(0), {}
    usual = {"map": 70, "urine": 20, "platelets": 120, "creatinine": 2, "weight": 80, "norepinephrine": 0.1}
    for name in "abc":
        rows[name] = []
        for code, hour in zip(
            random.choice(list(usual), 300), random.uniform(-3, 48, 300).round(2), strict=True
        ):
            value = round(usual[code] * random.uniform(0.5, 1.5), 2)
            rows[name].append(row(hour, code, value, hour + random.uniform(0, 4), hour + 2))
    rate = {"variable": "urine", "take": "rate", "over_hours": 6, "per_kg": True}
    low = {"variable": "map", "below": 80, "sustained_hours": 1}
    variables = {"sofa": {}, "kdigo_stage": {}, "flow": {"derive": rate}, "low": {"derive": low}}
    whole = Charts(tmp_path / "whole", rows, variables=variables)
    known = [event for event in rows["b"] if event["stored"] <= at(30)]
    known = [event | {"until": None} if event["until"] > at(30) else event for event in known]
    cut = Charts(tmp_path / "cut", {"b": known}, {"b": {"outtime": None}}, variables=variables)
    for name in variables:
        early = cut.hourly(name)["b"]
        assert early.nunique() > 1 and early.to_dict() == whole.hourly(name)["b"].loc[:30].to_dict()


def test_a_label_goes_by_when_it_was_measured_and_a_feature_by_when_it_was_known(tmp_path):
    charts = Charts(tmp_path, {"a": [row(2, "platelets", 40, stored=6.5), row(9, "creatinine", 2)]})
    assert charts.onsets({"variable": "sofa", "at_least": 3}) == {"a": 2}
    assert charts.hourly("sofa")["a"].loc[lambda values: values.diff() != 0].to_dict() == {7: 3, 10: 5, 31: 2}


def test_a_derived_variable_is_a_feature_only_if_its_parts_are():
    variables = {
        "index": {"derive": {"ratio": ["heart_rate", "sbp"]}},
        "soon": {"derive": {"variable": "sbp", "below": 90, "within_next_hours": 1}},
    }
    task = {"outcome": "rule", "rule": ["soon"]}
    hidden = withheld(config(variables=variables, task=task))
    assert hidden["index"] == "derived from sbp" and hidden["sofa"].startswith("derived from dobutamine")
    names = grid_spec(
        config(variables=variables, task=task | {"permit": ["vital", "treatment"]})
    ).variable_names
    assert {"index", "sofa", "sbp"} <= set(names) and "soon" not in names
    with pytest.raises(ConfigError, match="soon looks ahead"):
        grid_spec(config(variables=variables, task=task | {"permit": ["soon"]}))


def test_a_no_is_not_a_finding(tmp_path):
    answers = ["No", "0", "denies", "not given", "Yes", "NYHA II", None]
    rows = {answer or "empty": [row(3, "PMH", answer), row(4, "antibiotic", answer)] for answer in answers}
    variables = {"chf": {"codes": ["PMH"], "group": "static", "kind": "presence"}, "antibiotic": {}}
    charts = Charts(tmp_path, rows, variables=variables | {"heart_rate": {}})
    assert charts.onsets("chf") == {"Yes": 3, "NYHA II": 3, "empty": 3}
    assert charts.onsets("antibiotic").keys().isdisjoint({"No", "0", "not given"})


@pytest.mark.slow
def test_an_export_without_the_rules_inputs_is_refused(tmp_path):
    charts = {
        name: series("map", [60, 70]) + series("creatinine", [1, 3]) + [row(1, "culture")] for name in "ab"
    }
    study = hospital(tmp_path, charts, task={"outcome": "sepsis-3"})
    with pytest.raises(DataRefused, match="No stay has a usable value of antibiotic_order, antibiotic"):
        study.run("labels")
    with pytest.raises(ConfigError, match="cannot be found without culture"):
        grid_spec(config(variables={"map": {}, "antibiotic": {}}, task={"outcome": "sepsis-3"}))
    summary = study.set(task={"outcome": "aki"}).run("labels").summary("labels")
    assert summary["parts"]["urine"] == {"part_of": ["the label", "sofa"], "never_measured": 2}
    assert any("No stay has a usable value of urine" in check["advice"] for check in summary["checks"])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"variable": "map", "all": ["culture"]}, "exactly one of"),
        ({"variable": "map", "take": "lowest"}, "goes together"),
        ({"variable": "map", "above": 70, "below": 60}, "no value can meet"),
        ({"all": [{"variable": "map", "take": "lowest", "over_hours": 1}]}, "is a number"),
        ({"any": ["culture"], "above": 1}, "takes no window"),
        ({"total": ["map"], "within_hours": 1}, "need a condition"),
        ({"variable": "map", "sustained_hour": 1}, "Did you mean 'sustained_hours'"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(rule, message):
    with pytest.raises(ValidationError, match=message):
        Rule.model_validate(rule)


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"total": ["own", "map"]}, "own uses own"),
        ("lactat", "Did you mean 'lactate'"),
        ({"variable": "vasopressor", "take": "sum", "over_hours": 1}, "entries that add up"),
    ],
)
def test_a_derived_variable_must_fit_the_others(derive, message):
    with pytest.raises(ConfigError, match=message):
        grid_spec(config(variables={"own": {"derive": derive}}))
