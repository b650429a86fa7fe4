"""The times of scores, stray dates, and a feed that has stopped."""

import os
import time

import pandas as pd
import pytest

from tests.hospital import APPROVAL
from tests.icu.scoring.ward import NOW
from tests.support import set_params
from wardflow.icu.scoring.checked import AHEAD, BEHIND, LOST_TIME
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.operations.remap import remap
from wardflow.registry.registry import Registry

SCORED = ["stay_id", "hour", "risk", "alert", "not_scored", "time"]


def with_rows(tables, *hours, stay="bed001"):
    rows = [{"stay": stay, "time": NOW + pd.Timedelta(hours=h), "code": "HR", "value": 120} for h in hours]
    return tables | {"vitals": pd.concat([tables["vitals"], pd.DataFrame(rows)])}


def test_scores_say_whose_they_are_and_of_when_and_the_audit_shows_neither(unit, today):
    scores = unit.score(today)
    known = scores.merge(today["stays"], left_on="stay_id", right_on="stay")
    assert known["patient_id"].equals(known["patient"]) and scores["time"].max() == NOW
    assert (known["time"] == known["in"] + pd.to_timedelta(known["hour"], unit="h")).all()
    trace = trace_prediction(Registry.open(unit.place), scores["prediction_id"].iloc[-1])
    assert trace["replay"]["matches"] and "bed0" not in str(trace) and "2131" not in str(trace)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%MZ"])
def test_time_is_on_the_hospitals_clock_when_it_changes(unit, today, spelling):
    set_params(unit.study, {"icu.source.time_zone": "Europe/Berlin"})
    remap(unit.place, "icu@1", *APPROVAL[1::2])
    shift, one = pd.Timestamp("2026-03-29 10:00") - NOW, {}
    for name, rows in today.items():
        column, rows = "in" if name == "stays" else "time", rows[rows["stay"] == "bed000"]
        instants = (rows[column] + shift).dt.tz_localize("UTC")
        written = instants if spelling.endswith("Z") else instants.dt.tz_convert("Europe/Berlin")
        one[name] = rows.assign(**{column: written.dt.strftime(spelling)})
    times = unit.score(one)["time"]
    expected = pd.date_range(end="2026-03-29 12:00", periods=len(times), freq="h", tz="Europe/Berlin")
    assert times.tolist() == expected.tz_localize(None).tolist()


@pytest.mark.parametrize("hours", [[20], [480], [480, 480.5, 600], [24 * 365]])
def test_a_stray_date_makes_no_hours(unit, today, hours):
    clean, scores = unit.score(today), unit.score(with_rows(today, *hours))
    pd.testing.assert_frame_equal(scores[SCORED], clean[SCORED])
    flagged = scores[scores["caution"].str.contains(LOST_TIME)]
    assert flagged[["stay_id", "time"]].to_numpy().tolist() == [["bed001", NOW]]


def test_hours_of_withdrawn_rows_leave_and_other_stays_keep_theirs(unit, today):
    unit.flow(today)
    first = unit.delivered()
    unit.flow(with_rows(today, 480, 481, 482, 483))
    ahead = unit.delivered().query("time > @NOW").dropna(subset="risk")
    assert ahead["caution"].tail(4).str.contains("a date may be wrong").all() and len(ahead) < 12
    assert unit.flow({name: rows[rows["stay"] < "bed030"] for name, rows in today.items()}).exit_code == 0
    pd.testing.assert_frame_equal(unit.delivered(), first)


def test_a_feed_that_stops_advancing_is_told_until_it_goes_on(unit, today, monkeypatch):
    assert [unit.flow(today).exit_code for _ in range(2)] == [0, 0]
    later = time.time() + 12 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    # Neither an admission, a discharge, a stray date nor a file that is written anew is a newer value.
    admitted = pd.DataFrame([{"stay": "new", "patient": "p-new", "in": NOW, "site": "north", "age": 50}])
    dead = with_rows(today, 480) | {"stays": pd.concat([today["stays"].iloc[:-1], admitted])}
    assert unit.flow(dead).exit_code == 3
    assert "nothing newer has come for 12 hours" in unit.needs()[0] == unit.told()[-1]["text"]
    assert unit.flow(with_rows(today, 0.5)).exit_code == 0 and unit.needs() == []


def test_a_site_whose_feed_stops_is_flagged_and_told(unit, today, monkeypatch):
    north = today["stays"].query("site == 'north'")["stay"].tolist()

    def export(hours_ago):
        """The north's values end 14 hours before now, and the south's so many."""
        ends = {
            name: rows["stay"].isin(north).map({True: 14, False: hours_ago}) for name, rows in today.items()
        }
        kept = {
            n: today[n][today[n]["time"] < NOW - pd.to_timedelta(ends[n], unit="h")]
            for n in ("vitals", "labs")
        }
        return today | kept

    assert unit.flow(export(14)).exit_code == 0
    later = time.time() + 14 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert unit.flow(export(0)).exit_code == 3 and "for the open stays of one site" in unit.needs()[0]
    newest = unit.delivered().groupby("stay_id").tail(1)
    assert newest.loc[newest["caution"].str.contains(BEHIND), "stay_id"].tolist() == north
    assert unit.flow(today).exit_code == 0
    unit.flow(export(14))
    assert "gone back in time for 40" in unit.needs()[0] and "data went back" in str(unit.told())


def test_a_value_some_hours_ahead_is_flagged_and_an_end_weeks_ahead_makes_no_hours(unit, today):
    clean, scores = unit.score(today), unit.score(with_rows(today, 8))
    given = scores.dropna(subset="risk")
    assert given["caution"].str.contains(AHEAD).equals(given["time"] > NOW) and given["time"].max() > NOW
    for end in (NOW + pd.Timedelta(days=20), "2199-12-31"):
        ended = unit.score(today | {"stays": today["stays"].assign(out=end)})
        pd.testing.assert_frame_equal(ended[SCORED], clean[SCORED])


def test_the_score_flow_has_a_feed_of_its_own(unit, today):
    set_params(unit.study, {"icu.feed": {"marker": "_NIGHT", "wait_minutes": 0}})
    assert unit.flow(today).exit_code == 0
    for path in unit.export.iterdir():
        os.utime(path, (time.time() - 12 * 3600,) * 2)
    for feed, cause in [
        ({}, "stopped advancing"),
        ({"max_age_hours": 2}, "icu.scoring.feed.max_age_hours is 2"),
        ({"marker": "_DONE", "wait_minutes": 0}, "icu.scoring.feed.marker did not appear"),
    ]:
        set_params(unit.study, {"icu.scoring.feed": feed})
        assert unit.flow().exit_code == 3 and cause in unit.needs()[0]
    set_params(unit.study, {"icu.scoring.feed": {"max_stall_hours": None, "max_drop": 0.5}})
    assert unit.flow().exit_code == 0
    assert unit.flow({name: rows[rows["stay"] < "bed010"] for name, rows in today.items()}).exit_code == 3
    assert "shrunk from 40 records with data to 10" in unit.needs()[0]
