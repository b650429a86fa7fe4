"""A broken export is refused, and a doubtful hour is withheld or flagged."""

import pandas as pd
import pytest

import wardflow
from tests.hospital import APPROVAL
from tests.icu.scoring.ward import NOW, write
from tests.support import answer, set_params
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.icu.scoring.cautions import NOTHING_YET
from wardflow.operations.remap import remap
from wardflow.registry.prediction_log import PredictionLog


def hours_ago(hours):
    return NOW - pd.Timedelta(hours=hours)


def edit(tables, table, where, **columns):
    rows = tables[table].astype({"value": object})
    for name, value in columns.items():
        rows.loc[rows.eval(where), name] = value(rows) if callable(value) else value
    return tables | {table: rows}


def fahrenheit(tables, where="code == 'TEMP'"):
    return edit(tables, "vitals", where, value=lambda rows: rows["value"] * 1.8 + 32)


def without(tables, where, names=("vitals", "labs")):
    return tables | {name: tables[name][~tables[name].eval(where)] for name in names}


def beds(tables, count):
    return {name: rows[rows["stay"] < f"bed{count:03}"] for name, rows in tables.items()}


def newest(scores):
    return scores.sort_values("hour").groupby("stay_id").tail(1).set_index("stay_id").sort_index()


FAULTS = {
    "Fahrenheit": (fahrenheit, "temperature: implausible or unreadable in .* looks like Fahrenheit"),
    "Fahrenheit since this morning": (
        lambda tables: fahrenheit(tables, f"code == 'TEMP' and time > '{hours_ago(4)}'"),
        "temperature: .* looks like Fahrenheit",
    ),
    "a plausible other unit": (
        lambda tables: edit(tables, "labs", "code == 'LAC'", value=lambda rows: rows["value"] * 9),
        "lactate: .* looks like mg/dL",
    ),
    "two codes renamed": (
        lambda tables: edit(
            edit(tables, "labs", "code == 'LAC'", code="L2"), "vitals", "code == 'HR'", code="P"
        ),
        "lactate: no usable value .* heart_rate: no usable value .* rows have a code that the version's mapping lacks",
    ),
    "a code renamed last night": (
        lambda tables: edit(tables, "vitals", f"code == 'HR' and time > '{hours_ago(9)}'", code="P"),
        "heart_rate: no recent value",
    ),
    "every value ERR": (
        lambda tables: tables | {name: tables[name].assign(value="ERR") for name in ("vitals", "labs")},
        "all measurements: implausible or unreadable",
    ),
    "headers only": (lambda tables: without(tables, "code != ''"), "none of its .* stays has a usable"),
    "labs with only a header": (
        lambda tables: without(tables, "code != ''", ["labs"]),
        "labs: no usable value",
    ),
    "no lab file": (
        lambda tables: {name: rows for name, rows in tables.items() if name != "labs"},
        "no file for icu.source.tables.labs, from which the model takes creatinine, lactate",
    ),
    "no ages": (lambda tables: tables | {"stays": tables["stays"].assign(age=None)}, "age: no usable value"),
    "unreadable times": (
        lambda tables: tables | {"vitals": tables["vitals"].assign(time="#####")},
        "cannot be used: each has no time",
    ),
    "no stays": (lambda tables: {name: rows.head(0) for name, rows in tables.items()}, "holds no stay"),
}


@pytest.mark.parametrize("count", [8, 40])
def test_each_fault_is_refused_with_its_cause_and_changes_nothing(unit, today, count):
    good = beds(today, count)
    assert unit.flow(good).exit_code == 0 and unit.needs() == []
    assert newest(unit.delivered())["alert"].tolist() == [False, True] * (count // 2)
    delivered, logged = unit.out.read_bytes(), PredictionLog(unit.place).names()
    for fault, cause in FAULTS.values():
        assert unit.flow(fault(good)).exit_code == 3, cause
        (need,), told = unit.needs(), unit.told()[-1]
        assert pd.Series(need).str.contains(cause).all(), need
        assert (told["event"], told["text"]) == ("data refused", need) and "bed0" not in need
    assert unit.out.read_bytes() == delivered and PredictionLog(unit.place).names() == logged
    assert len(unit.told()) == len(FAULTS)
    assert unit.flow(good).exit_code == 0 and unit.needs() == []


def test_the_command_and_python_refuse_tell_and_remember_too(unit, today, tmp_path, listener):
    set_params(unit.study, {"notify.heartbeat": listener.url})
    out = tmp_path / "scores.csv"
    out.write_text("yesterday's")
    error = answer(unit.study, "score", "icu", write(unit.export, fahrenheit(today)), "--out", out, code=3)[
        "error"
    ]
    assert "Fahrenheit" in error and out.read_text() == "yesterday's"
    assert unit.needs() == [f"score icu@1: {error}"] == [event["text"] for event in unit.told()]
    with pytest.raises(DataRefused, match="Fahrenheit"):
        unit.score(fahrenheit(today))
    with pytest.raises(DataRefused, match="Fahrenheit"):
        wardflow.load(unit.study, "icu").explain(unit.export)
    assert len(unit.told()) == 2 and listener.received == [], "only a flow has a heartbeat"
    unit.score(today)
    assert unit.needs() == []


def test_a_fault_is_found_at_one_site_and_among_the_current_stays_of_a_long_export(unit, today, dated):
    south = today["stays"].query("site == 'south'")["stay"].tolist()
    with pytest.raises(DataRefused, match="labs: no usable value in 20 of 20 stays of site south"):
        unit.score(without(today, f"stay in {south}", ["labs"]))
    broken = fahrenheit(beds(today, 8))
    history = {name: pd.concat([pd.read_csv(dated / f"export/{name}.csv"), broken[name]]) for name in broken}
    with pytest.raises(DataRefused, match="in 8 of 8 current stays"):
        unit.score(history)


def test_a_ward_on_which_everybody_is_very_ill_is_scored(unit, today):
    scores = newest(unit.score(edit(today, "vitals", "code == 'HR'", value=lambda rows: rows["value"] + 60)))
    assert scores["risk"].notna().all()
    assert scores["caution"].str.contains("unusually high in most stays of the export: heart_rate").all()


def test_a_few_odd_stays_are_flagged_from_the_hour_that_shows_it_and_alone_too(unit, today):
    clean = unit.score(today)
    assert clean["caution"].notna().mean() < 0.05
    odd = fahrenheit(today, f"code == 'TEMP' and stay == 'bed000' and time > '{hours_ago(6)}'")
    odd = without(odd, "stay == 'bed001'", ["labs"])
    odd = without(odd, f"stay == 'bed002' and code == 'HR' and time > '{hours_ago(10)}'")
    odd["stays"].loc[3, "age"] = 9
    odd = edit(odd, "vitals", f"stay == 'bed004' and code == 'HR' and time > '{hours_ago(8)}'", value=80)
    scores = unit.score(odd)
    expected = {
        "bed000": "the latest value is implausible or unreadable: temperature",
        "bed001": "no value so far, unlike in training: labs",
        "bed002": "no value for longer than in training: heart_rate",
        "bed003": "outside the range of the training data: age",
        "bed004": "the same value more often than in training: heart_rate",
    }
    assert newest(scores)["caution"].head(5).to_dict() == expected
    flagged = scores.dropna(subset="caution").groupby("stay_id")["time"].min()
    assert hours_ago(6) < flagged["bed000"] <= hours_ago(4) and flagged["bed002"] == hours_ago(6)
    others = [table[table["stay_id"] > "bed004"].drop(columns="prediction_id") for table in (clean, scores)]
    pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in others))
    for stay, caution in expected.items():
        alone = unit.score({name: rows[rows["stay"] == stay] for name, rows in odd.items()})
        assert newest(alone)["caution"].item() == caution


def test_hours_without_measurements_get_no_risk_whatever_comes_later(unit, today, tmp_path, open_page):
    one = {name: rows[rows["stay"] == "bed001"] for name, rows in today.items()}
    start = one["stays"]["in"].item()
    at = [start + pd.Timedelta(hours=hours) for hours in (2, 7, 20)]
    one = without(one, f"time < '{at[0]}' or (time > '{at[1]}' and time < '{at[2]}')")
    scores = unit.score(one).set_index("hour")
    reasons = scores["not_scored"].dropna()
    # The lactate of 06:30 is usable in hour 8, and the next value comes in hour 21.
    assert reasons.to_dict() == dict.fromkeys([0, 1, 2], NOTHING_YET) | dict.fromkeys(
        range(15, 21), "no usable measurement for over 6 hours"
    )
    assert scores[["risk", "alert"]].isna().eq(scores["not_scored"].notna(), axis=0).all(axis=None)
    (tmp_path / "stay.html").write_text(wardflow.load(unit.study, "icu").explain(unit.export))
    assert "Not scored at hours 15 to 20" in open_page(tmp_path / "stay.html").inner_text("body")
    for hour in (1, 5, 17, 24):
        end = start + pd.Timedelta(hours=hour)
        cut = unit.score(without(one, f"time > '{end}'") | {"stays": one["stays"].assign(out=end)})
        shown = ["risk", "not_scored", "caution"]
        pd.testing.assert_frame_equal(cut.set_index("hour")[shown], scores.loc[:hour, shown])


def test_a_site_can_say_that_it_never_had_a_variable(unit, today):
    south = today["stays"].query("site == 'south'")["stay"].tolist()
    lacking = without(today, f"code == 'LAC' and stay in {south}")
    set_params(unit.study, {"icu.source.never_measured": {"South": ["lactat"]}})
    with pytest.raises(ConfigError, match="Did you mean 'lactate'"):
        remap(unit.place, "icu@1", *APPROVAL[1::2])
    set_params(unit.study, {"icu.source.never_measured": {"South": ["lactate"]}})
    with pytest.raises(DataRefused, match=r"lactate: no usable value .*never_measured"):
        unit.score(lacking)
    remap(unit.place, "icu@1", *APPROVAL[1::2])
    scores = newest(unit.score(lacking))
    assert scores["risk"].notna().all() and not scores["caution"].str.contains("no value").any()
    with pytest.raises(DataRefused, match="lactate: no usable value in 20 of 20"):
        unit.score(without(today, "code == 'LAC'"))
