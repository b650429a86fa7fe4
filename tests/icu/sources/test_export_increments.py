"""Night after night: increments, refusals, erasure, and the work that is reused."""

import shutil

import pandas as pd
import pytest

from tests.icu.exports import assert_same_inputs
from tests.icu.hospital import Hospital, at, event, observed, save, stay, ward
from tests.support import files_holding
from wardflow.core import sharding
from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, hash_tree
from wardflow.core.forgotten import Forgotten
from wardflow.core.parallel import Pool, using
from wardflow.icu.config import IcuSource
from wardflow.icu.data import cohort, validate
from wardflow.icu.sources.catalog import FORMATS
from wardflow.icu.sources.exports.layout import Layout

INCREMENTAL = {"mode": "incremental"}


def deliver(study, **frames):
    shutil.rmtree(study.export)
    save(study.export, **frames)
    return study


@pytest.mark.slow
def test_thirty_increments_give_the_features_of_one_full_export(tmp_path):
    stays, events = ward(30, hours=60)
    events = events.assign(event_id=range(len(events)), deleted=0)
    full = Hospital(tmp_path / "full", save(tmp_path / "whole", stays=stays, events=events))
    nightly = Hospital(
        tmp_path / "nightly", shutil.copytree(full.export, tmp_path / "drop"), source=INCREMENTAL
    )
    # Each night has wrong rows that the next one updates, and extra rows that the next one deletes.
    wrong = extra = events[:0]
    for night in range(30):
        since, until = at(3 * night), at(3 * night + 3)
        new = events[events["charttime"].between(since, until, "left")]
        mended = [events.loc[wrong.index], extra[["event_id"]].assign(deleted=1)]
        wrong = new[: 2 * (night < 29)].assign(value=1, stay_id="0000", charttime=at(1))
        extra = wrong.assign(event_id=wrong["event_id"] + 10_000, value=99)
        current = stays[(stays["intime"] <= until) & (stays["outtime"] >= since)]
        current = current.assign(outtime=current["outtime"].where(current["outtime"] <= until))
        rows = pd.concat([new.drop(wrong.index), wrong, extra, *mended])
        deliver(nightly, stays=current, events=rows).run("manifest")
    assert_same_inputs(nightly.run().grid(), full.run().grid())
    assert len(nightly.grid().stays) == 30
    assert hash_tree(nightly.out("ingest") / "events") == hash_tree(full.out("ingest") / "events")


@pytest.mark.slow
def test_a_refused_night_is_undone_by_replacing_it_and_a_small_one_is_kept(tmp_path):
    export = save(tmp_path / "export", stays=[stay()], events=[event(1, "HR", 70)])
    study = Hospital(
        tmp_path / "study",
        export,
        source=INCREMENTAL,
        contract={"min_values": 2, "max_masked": 0.1},
        task={"hourly": True},
    )
    with pytest.raises(DataRefused, match="values are usable"):
        study.run()
    deliver(study, events=[event(2, "HR", 71)]).run()
    with pytest.raises(DataRefused, match="values are bad"):
        deliver(study, events=[event(3, "HR", 7200)]).run()
    deliver(study, events=[event(4, "HR", 73), event(1, "HR", 69)]).run("validate")
    assert observed(study.grid_of(study.out("ingest")), "heart_rate") == {1: 69, 2: 71, 4: 73}
    listed = hash_tree(study.out("manifest"))
    assert hash_tree(deliver(study, events=[event(2, "HR", 71)]).run("manifest").out("manifest")) == listed


@pytest.mark.slow
def test_a_full_export_that_lost_its_stays_is_refused(tmp_path):
    stays, events = ward(10)
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=stays[:5], events=events)).run(
        "validate"
    )
    deliver(study, stays=stays, events=events).run("validate")
    with pytest.raises(DataRefused, match="lacks 4 of the 10 stays"):
        deliver(study, stays=stays[4:], events=events).run("ingest")
    # DVC would restore the later stages of an export that it has seen, so the first must refuse it.
    with pytest.raises(DataRefused, match="lacks 5 of the 10 stays"):
        deliver(study, stays=stays[:5], events=events).run("manifest")
    study.set(source={"max_lost_stays": 0.5}).run("ingest")


@pytest.mark.slow
def test_new_stays_leave_old_shards_and_their_work_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "MEAN_MEMBERS", 8)
    stays, events = ward(61)
    old = events[events["stay_id"] != "0060"]
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=stays[:60], events=old)).run()
    before, calls = hash_tree(study.out("ingest") / "events"), []
    for owner, name in ((validate, "mask"), (cohort, "write_grid")):
        work = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *given, work=work: calls.append(work.__name__) or work(*given)
        )
    with using(Pool(cores=1)):  # A fork's calls could not be counted.
        deliver(study, stays=stays, renamed=events.sample(frac=1, random_state=0)).run()
    assert len(before) > 4 >= len(before.items() - hash_tree(study.out("ingest") / "events").items()) + 3
    assert calls == ["mask", "write_grid"]
    assert hash_tree(study.out("grid")) == hash_tree(
        Hospital(tmp_path / "afresh", study.export).run().out("grid")
    )


def test_a_forgotten_patients_later_stays_and_merged_ids_are_never_kept(tmp_path):
    rows = [
        event(1, "HR", 70),
        event(1, "HR", "high", stay="secret-early"),
        event(1, "HR", 72, stay="psecret"),
    ]
    namesake = stay("psecret", patient_id="somebody")
    export = save(tmp_path / "export", stays=[stay(), namesake], events=rows)
    merges = {"holds": "merges", "name": "merges", "columns": {"patient": "old", "into": "new"}}
    study = Hospital(tmp_path / "study", export, source=INCREMENTAL | {"tables": {"merges": merges}})
    Forgotten().adding("patient", ["psecret"]).save(study.workspace.forgotten_file)
    study.run("ingest")
    nights = [
        {
            "stays": [
                stay("secret-early", patient_id="psecret"),
                stay("secret-late", patient_id="secret-alias"),
            ]
        },
        {"merges": [{"old": "psecret", "new": "secret-alias"}]},
        {"events": [event(2, "HR", 71, stay=name) for name in ("s1", "secret-early", "secret-late")]},
    ]
    for night in nights:
        deliver(study, **night).run("ingest")
    assert files_holding(["secret-"], study.workspace.data) == []
    assert study.events().groupby("stay_id").size().to_dict() == {"psecret": 1, "s1": 2}


def test_the_default_encoding_leaves_the_keys_of_kept_increments_as_released():
    plain, other = (
        Layout(FORMATS["mimic-iv"], IcuSource(format="mimic-iv", encoding=name))
        for name in ("UTF8", "cp1252")
    )
    tables = {name: table.model_dump(mode="json") for name, table in plain.tables.items()}
    assert plain.key == digest(["mimic-iv", tables, (), (), True]) != other.key
    assert plain.key_for("x.csv") == digest(["mimic-iv", [], ()]) != other.key_for("x.csv")
    assert plain.key_for("x.parquet") == other.key_for("x.parquet")


@pytest.mark.slow
def test_a_corrected_mapping_asks_for_the_nights_that_it_would_change(tmp_path):
    stays, events = ward(4)
    export = save(tmp_path / "export", stays=stays, events=events)
    names = {"stays": {"name": "stays*"}, "events": {"name": "events*"}, "outcomes": {"name": "stays*"}}
    study = Hospital(tmp_path / "study", export, source=INCREMENTAL | {"tables": names}).run("ingest")
    deliver(study, events2=[event(1, "HR", 70, stay="0000")]).run("ingest")
    study.set(source={"tables": {name: {"where": {"site": ["A"]}} for name in ("stays", "outcomes")}})
    with pytest.raises(DataRefused, match=r"1 files .* Deliver them again"):
        study.run("ingest")
    assert (study.workspace.quarantine / "icu/deliver-again.txt").read_text() == "'stays.csv'\n"
    assert set(deliver(study, stays=stays).run("ingest").stays("ingest")["site"]) == {"A"}

    deliver(study, events3=[event(2, "HR", 70, stay="0000")]).run("ingest")
    before = study.events()
    study.set(source={"tables": {"events": {"columns": {"value": ["result", "value"]}}}})
    with pytest.raises(DataRefused, match="2 files"):
        study.run("ingest")
    for keep in (True, False):
        pd.testing.assert_frame_equal(
            study.set(source={"keep_earlier_nights": keep}).run("ingest").events(), before
        )
