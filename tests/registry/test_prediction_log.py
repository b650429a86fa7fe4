"""The log's archives and packs, with packs of four so that a few calls fill several."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import wardflow
from tests.icu.scoring import ward
from tests.support import copy_workspace, files_holding, unpacked
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.tracing import trace_patient, trace_prediction
from wardflow.operations.audit.verify import verify
from wardflow.operations.backup import backup, restore
from wardflow.operations.removal import forget
from wardflow.registry import log_archive, prediction_log
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import Registry

RISKS = np.random.default_rng(0).random(3000)


@pytest.fixture(autouse=True)
def small_packs(monkeypatch):
    monkeypatch.setattr(prediction_log, "PACK_BATCHES", 4)
    monkeypatch.setattr(prediction_log, "PACK_BYTES", 0)
    monkeypatch.setattr(prediction_log, "KEPT_RECENT", 2)
    monkeypatch.setattr(log_archive, "MOST_CELLS", 20_000)


@pytest.fixture
def log(tmp_path):
    return PredictionLog(Workspace(tmp_path))


def add(log, rows):
    """Log the first so many risks. More than 20,000 make a folder."""
    with log.workspace.scratch() as scratch:
        (scratch / "batch/inputs").mkdir(parents=True)
        pd.DataFrame({"risk": np.resize(RISKS, rows)}).to_parquet(scratch / "batch/scores.parquet")
        (scratch / "batch/inputs/files.json").write_text("{}")
        facts = {"model": "icu@1", "model_sha256": "", "mapping_sha256": "", "rows": rows}
        return log.append(scratch / "batch", facts, 0)


def logged_rows(log):
    found = [scores["risk"].to_numpy() for _, scores in log.scores("icu@1", {})]
    assert all(np.array_equal(risks, np.resize(RISKS, len(risks))) for risks in found)
    assert log.verify({}) == ([], len(found))
    return [len(risks) for risks in found]


def test_packs_and_folders_give_back_every_call_in_order_and_store_repeats_once(log):
    sizes = [2000, 2001, 30_000, *range(2002, 2010), 30_001]
    batches = [add(log, rows) for rows in sizes]
    assert [add(log, rows) for rows in (2009, 30_000)] == [batches[-2], batches[2]]
    assert logged_rows(log) == sizes and log.head()["batches"] == len(sizes)
    assert [log.find(f"{batch}-0")[0].entry["rows"] for batch in batches] == sizes
    packs, recent = (sorted((log.folder / name).iterdir()) for name in ("packs", "recent"))
    assert len(packs) == len(recent) == 2 and packs[0].stat().st_size < 1.3 * recent[0].stat().st_size
    assert f"{log.names()[1]}/inputs/files.json" in unpacked(packs[0].read_bytes())
    assert add(log, 2000) == batches[0] and log.find(f"{batches[0]}-0")[0].entry["number"] == 1


def test_small_calls_wait_for_a_larger_pack(log, monkeypatch):
    monkeypatch.setattr(prediction_log, "PACK_BYTES", 60_000)
    monkeypatch.setattr(prediction_log, "MOST_PACK_BATCHES", 8)
    sizes = [*range(1, 9), *range(2990, 2996)]
    for rows in sizes:
        add(log, rows)
    assert [len(log_archive.read_links(place)) for place in log.places()] == [8, 4, 1, 1]
    assert logged_rows(log) == sizes


def test_an_append_looks_at_no_older_batch(log, monkeypatch):
    for rows in range(1, 12):
        add(log, rows)
    listed, listdir = set(), os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.add(path) or listdir(path))
    add(log, 12)
    assert {path for path in listed if "predictions" in str(path)} == {log.folder / "recent"}


def test_damage_to_a_pack_is_named_and_stops_no_score(log):
    for rows in range(1, 8):
        add(log, rows)
    (pack,) = (log.folder / "packs").iterdir()
    whole = pack.read_bytes()
    for at in range(0, len(whole), 17):
        pack.write_bytes(whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :])
        assert f"packs/{pack.name} was changed" in log.verify({})[0][0]
    pack.unlink()
    add(log, 8)
    assert log.verify({})[0] == [f"batch 1 of data/predictions, in {pack.name} or a folder, was removed"]


def test_a_later_call_does_not_hide_that_the_newest_was_removed(log):
    add(log, 1), add(log, 2)
    max((log.folder / "recent").iterdir()).unlink()
    add(log, 3)
    assert "batch 2 " in log.verify({})[0][0]


def test_calls_side_by_side_are_all_logged_while_the_log_is_read(log):
    def work(rows):
        add(log, rows)
        return log.verify({})[0] if rows % 8 == 0 else []

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(work, range(1, 33)))
    assert sorted(logged_rows(log)) == list(range(1, 33)) and any((log.folder / "packs").iterdir())


def killed_at(step, work):
    """Whether `work`, in a fork, came to this rename or removal, and was killed just before it."""
    if (child := os.fork()) == 0:
        left = iter(range(step, -1, -1))
        events = ("os.rename", "os.remove")
        sys.addaudithook(
            lambda event, _: event in events and (next(left) or os.kill(os.getpid(), signal.SIGKILL))
        )
        try:
            work()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_at_any_step_of_a_call_that_packs_loses_nothing(log, tmp_path_factory):
    for rows in range(1, 6):
        add(log, rows)
    for step in range(100):
        again = PredictionLog(
            Workspace(copy_workspace(log.workspace.root, tmp_path_factory.mktemp("kill") / "study"))
        )
        was_killed = killed_at(step, lambda again=again: add(again, 6))
        assert logged_rows(again) in ([1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6])
        killed_at(1, lambda again=again: add(again, 7))
        assert again.verify({})[0] == []
        add(again, 6), add(again, 7)
        assert sorted(logged_rows(again)) == [1, 2, 3, 4, 5, 6, 7]
        if not was_killed:
            break
    assert 8 < step < 99


def test_packed_predictions_replay_and_are_forgotten_and_restored(dated, tmp_path):
    place = Workspace.open(copy_workspace(dated / "study", tmp_path / "study"))
    model, tables = wardflow.load(place.root, "icu"), ward.stays(2, 1, today=True)
    hours = [ward.NOW - pd.Timedelta(hours=ago) for ago in range(6, 0, -1)]
    until = (
        {name: tables[name][tables[name]["time"] < hour] for name in ("vitals", "labs")} for hour in hours
    )
    given = [model.score(tables | values) for values in until]
    assert {path.parent.name for path in files_holding(["bed001"], place.data / "predictions")} == {
        "packs",
        "recent",
    }
    traced = trace_patient(Registry.open(place), "p-bed001")["scored_by"]
    theirs = [scores.query("stay_id == 'bed001'")["prediction_id"].tolist() for scores in given]
    assert [one["prediction_ids"] for one in traced] == theirs

    backup(place, str(tmp_path / "remote"))
    assert forget(place, "p-bed001", "Dr Osei", "Asked for")["prediction_batches"] == len(given)
    backup(place, str(tmp_path / "remote"))
    assert files_holding(["bed001"], place.root, tmp_path / "remote") == []
    again = restore(str(tmp_path / "remote"), tmp_path / "again")
    assert verify(again).faults == []
    other = given[1].query("stay_id == 'bed000'").iloc[-1]
    trace = trace_prediction(Registry.open(again), other["prediction_id"])
    assert trace["logged"]["risk"] == other["risk"] and trace["replay"]["gap"] == 0
