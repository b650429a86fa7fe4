"""Visits that lie in or across a stay neither take its values nor remove it."""

import numpy as np

from tests.icu.hospital import Hospital, at, save, stay
from wardflow.icu.outcomes.reasons import OVERLAPPED
from wardflow.icu.sources.exports.visits import whereabouts
from wardflow.tabular.columns import Columns

VISITS = {
    "inside": (10, 10.5),
    "same start": (0, 11),
    "across the start": (-3, 2),
    "across the end": (28, 33),
    "never closed": (9, None),
    "part of it": (10, 13),
}
HOURS = [1, 10.25, 12, 29.5]


def test_a_stay_keeps_its_values_and_stays_the_first(tmp_path):
    stays = [stay(name, end=30) for name in VISITS] + [stay("open", end=None), stay("moved", end=11)]
    stays += [stay(f"visit {name}", *times, patient_id=f"p{name}") for name, times in VISITS.items()]
    stays[-1]["part_of"] = "part of it"
    stays += [
        stay("visit open", 10, 10.5, patient_id="popen"),
        stay("moved to", 10.25 + 1, 30, patient_id="pmoved"),
    ]
    events = [
        {"patient_id": f"p{name}", "charttime": at(hour), "code": "HR", "value": 80}
        for name in (*VISITS, "open", "moved")
        for hour in HOURS
    ]
    events[1]["stay_id"] = "visit inside"
    export = save(tmp_path / "export", stays=stays, events=events)
    study = Hospital(
        tmp_path / "study", export, source={"tables": {"stays": {"columns": {"parent": "part_of"}}}}
    )
    hours = (
        (study.run("ingest").events().set_index("stay_id")["measured_s"] / 3600).groupby(level=0).agg(list)
    )
    assert hours.to_dict() == dict.fromkeys([*VISITS, "open"], HOURS) | {
        "moved": HOURS[:2],
        "moved to": [0.75, 18.25],
    }
    found = study.stays("ingest")
    assert (found.loc[[*VISITS, "open"], "stay_number"] == 1).all() and found.loc[
        "moved to", "stay_number"
    ] == 2
    left_out = found["contradiction"].dropna()
    assert set(left_out) == {OVERLAPPED} and left_out.index.str.startswith("visit").all()
    assert found["next_stay_s"].dropna().to_dict() == {"moved": 11.25 * 3600}


def test_a_patient_with_two_stays_that_have_only_ends_is_in_one_of_them():
    ends = np.array([5e5, 9e5])
    stays = Columns(patient_number=np.zeros(2, int), start=ends * np.nan, end_from=ends, end=ends)
    assert whereabouts(stays.assign(number=np.arange(2)))["number"][-1] == 1
