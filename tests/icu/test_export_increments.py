"""Night after night: increments, refusals, erasure, and the work that is reused."""

import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.icu.exports import assert_same_inputs
from tests.icu.hospital import Hospital, at, event, observed, save, stay, ward
from wardflow import sharding
from wardflow.errors import DataRefused
from wardflow.files import hash_tree
from wardflow.forgotten import Forgotten
from wardflow.icu import cohort, validate
from wardflow.operations.icu import stored
from wardflow.parallel import Pool, using

INCREMENTAL = {"mode": "incremental"}


def deliver(study, **frames):
    shutil.rmtree(study.export)
    save(study.export, **frames)
    return study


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


def test_an_erased_patient_leaves_no_trace_and_does_not_come_back(tmp_path):
    rows = [event(1, "HR", 70), event(1, "HR", "high", stay="secret"), event(2, "HR", 71, stay="secret")]
    export = save(tmp_path / "export", stays=[stay("secret", age=50), stay(start=1)], events=rows)
    study = Hospital(tmp_path / "study", export, source=INCREMENTAL).run("ingest")

    def holds_secret(folder):
        texts = [str(pq.read_table(path).to_pydict()) for path in folder.rglob("*.parquet")]
        return "secret" in "".join(texts + [path.read_text() for path in folder.rglob("*.json")])

    for folder in (study.workspace.kept / "icu", study.out("ingest")):
        theirs = stored.identities(folder).query("patient_id == 'psecret'")
        assert holds_secret(folder) and theirs[["id", "files"]].to_numpy().tolist() == [["secret", []]]
        stored.drop(folder, set(theirs["id"]))
        assert not holds_secret(folder) and stored.identities(folder)["id"].tolist() == ["s1"]
    Forgotten().adding("patient", ["psecret"]).adding("icu", ["secret"]).save(study.workspace.forgotten_file)
    deliver(study, stays=[stay("secret2", patient_id="psecret")], events=rows[::-1]).run("ingest")
    assert not holds_secret(study.workspace.data)
