"""Nothing is lost, whenever a command is killed or raced, and a forgotten patient is gone."""

import re
import sqlite3
import threading
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest

import wardflow
from tests import crashes
from tests.crashes import FORMER_ID, PATIENT, STAY, WHO, holdings_of
from tests.forked import call_forked
from tests.icu.hospital import run_stages
from tests.icu.scoring import ward
from tests.support import answer, command, copy_workspace, files_holding, set_params
from wardflow.core.dvc_repo.remote import Remote
from wardflow.core.errors import DataRefused, WardflowError
from wardflow.core.files import hash_tree
from wardflow.core.workspace import Workspace
from wardflow.flows import new_data
from wardflow.operations import backup, delivery
from wardflow.operations.audit.verify import verify
from wardflow.operations.free_text import without_ids
from wardflow.operations.removal import forget
from wardflow.operations.status import workspace_status
from wardflow.registry.promotion import promote
from wardflow.registry.registry import Registry
from wardflow.registry.succession import _has_source
from wardflow.registry.version_data import VersionData


@pytest.fixture(scope="session")
def nightly(once, dated):
    return once("nightly", lambda root: crashes.prepare(root, dated))


@pytest.fixture
def place(nightly, tmp_path):
    """A copy of `nightly`'s workspace, with `remote`, `ward` and `export` beside it."""
    root = copy_workspace(nightly, tmp_path / "root")
    set_params(root / "study", {"icu.source.path": str(root / "export")})
    return Workspace.open(root / "study")


def send(place):
    return backup.backup(place, str(place.root.parent / "remote"))


def but_for(held, stays):
    return {key: rows for key, rows in held.items() if key[1] not in stays}


@pytest.mark.parametrize(
    "name",
    [
        "forget",
        "promote",
        *(pytest.param(name, marks=pytest.mark.long) for name in ("score", "retire", "backup", "restore")),
    ],
)
def test_a_kill_and_a_rerun_give_what_one_run_gives(nightly, tmp_path, name):
    _, kills = call_forked(crashes.kill_at_each_step, nightly, tmp_path, name, False)
    assert kills >= 3


def test_a_merged_id_takes_its_patient_from_every_file_and_nobody_else(place):
    before, scores = holdings_of(place.root), place.scores
    pd.read_parquet(scores / "icu.parquet").to_csv(scores / "all.csv.gz")
    pd.DataFrame({"stay": [STAY]}).to_excel(scores / "book.xlsx")
    (scores / "notes.html").write_text(f"<p>{STAY}</p>")
    done = answer(
        place.root, "forget", FORMER_ID, "--by", "Me", "--reason", f"{PATIENT}, {STAY} and p-old008 on ward 4"
    )
    assert (done["versions"], done["merged_ids"], done["other_files"]) == (
        ["icu@1", "icu@2"],
        1,
        ["data/scores/book.xlsx", "data/scores/notes.html"],
    )
    assert Registry.open(place).history[-1]["reason"] == "[patient], [patient] and [patient] on ward 4"
    send(place)
    assert files_holding([STAY, FORMER_ID], place.root, place.root.parent / "remote") == [
        scores / "notes.html"
    ]
    assert holdings_of(place.root) == but_for(before, {STAY}) != before
    left = pd.read_parquet(scores / "icu.parquet")["prediction_id"].tolist()
    with closing(sqlite3.connect(scores / "ward.db")) as database:
        assert pd.read_sql("SELECT * FROM wardflow_scores_icu", database)["prediction_id"].tolist() == left
    assert pd.read_csv(scores / "old/ward.csv")["prediction_id"].tolist() == left


def test_an_id_that_occurs_nowhere_deletes_nothing_and_is_barred(place):
    assert "--by" in command("wardflow", "-C", place.root, "forget", "TYPO123", code=2).stderr
    (place.quarantine / "icu/list.csv").write_text("old003,unreadable\n")
    before = hash_tree(place.root)
    said = command(
        "wardflow", "-C", place.root, "forget", "TYPO123", "--by", "Me", "--reason", "Asked"
    ).stdout
    changed = {
        name for name, _ in before.items() - hash_tree(place.root).items() if not name.startswith(".dvc/tmp")
    }
    assert changed == {"registry/history.jsonl", "registry/head.json", "reports/index.html"}
    found = verify(place)
    assert "Nothing was deleted" in said and found.faults == found.authorised_removals == []
    assert place.forgotten().covers("icu", "TYPO123")
    assert forget(place, STAY, *WHO)["is_record_id"] and (place.quarantine / "icu/list.csv").exists()


def test_a_merge_that_only_the_scored_export_shows_is_followed(place):
    tables = {name: rows.assign(stay="visit-91") for name, rows in ward.stays(1, 5, today=True).items()}
    tables["stays"]["patient"] = "temporary-91"
    model = wardflow.load(place.root, "icu")
    model.score(ward.write(place.root.parent / "new", tables))
    forget(place, PATIENT, *WHO)
    merges = pd.DataFrame({"old": ["temporary-91"], "new": [PATIENT]})
    with pytest.raises(DataRefused, match="holds no stay"):
        wardflow.load(place.root, "icu@2").score(
            ward.write(place.root.parent / "new", tables | {"merges": merges})
        )
    assert any("`wardflow forget`" in need for need in workspace_status(place)["needs_a_person"])
    assert forget(place, PATIENT, *WHO)["prediction_batches"] == 1
    assert files_holding(["temporary-91", "visit-91"], place.root) == []
    assert not any("`wardflow forget`" in need for need in workspace_status(place)["needs_a_person"])


def test_an_id_that_only_a_refused_night_left_behind_is_found(place):
    (place.quarantine / "icu/list.csv").write_text("mrn-31337,unreadable\n")
    assert forget(place, "mrn-31337", *WHO)["found"] and files_holding(["mrn-31337"], place.root) == []


def test_forget_waits_for_a_score_that_is_under_way(place, monkeypatch):
    deliver, erasing = delivery.deliver, threading.Thread(target=forget, args=(place, PATIENT, *WHO))

    def late(*given):
        erasing.start()
        erasing.join(1.5)
        return deliver(*given)

    monkeypatch.setattr(delivery, "deliver", late)
    assert new_data.score(place.root).exit_code == 0
    erasing.join()
    assert files_holding([STAY], place.root) == [] and verify(place).faults == []


def test_a_backup_restores_whatever_happens_between_its_hashing_and_its_sending(place, monkeypatch, tmp_path):
    sending = Remote.send

    def late(*given):
        promote(place, "icu@2", *WHO)
        (place.reports / "index.html").write_text("new")
        set_params(place.root, {"seed": 5})
        new_data.score(place.root)
        sending(*given)

    victim = max((place.root.parent / "remote/files").rglob("*"), key=lambda path: path.stat().st_size)
    victim.unlink()
    victim.write_text("cut short")
    (place.reports / "index.html").write_text("old")
    monkeypatch.setattr(Remote, "send", late)
    send(place)
    again = backup.restore(str(place.root.parent / "remote"), tmp_path / "again")
    assert Registry.open(again).champion("icu").name == "icu@1" and again.params().seed == 0


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Too many alerts on ward 4 since 2026-03-04", "Too many alerts on ward 4 since 2026-03-04"),
        ("See OLD012 (p-old299), and mrn-70707.", "See [patient] ([patient]), and [patient]."),
        ("gold0123 and old01", "gold0123 and old01"),
    ],
)
def test_known_ids_stay_out_of_free_text(nightly, text, kept):
    assert without_ids(Workspace.open(nightly / "study"), text) == kept


@pytest.mark.parametrize("seed", range(2))
def test_after_any_history_the_forgotten_are_in_no_byte_and_the_others_are_whole(place, seed, monkeypatch):
    random, root = np.random.default_rng(seed), place.root.parent
    patients = [f"p-old{number:03}" for number in range(6)]
    ids = {patient: {patient, patient.removeprefix("p-")} for patient in patients}
    forgotten, tables, before = set(), ward.stays(1, seed), holdings_of(place.root)

    def night(*, is_merge=False):
        """A new stay, whose values come before or after its row. With a merge, it comes under a new id."""
        patient, stay = random.choice(patients), f"new{random.integers(10**6)}"
        alias = f"mrn{random.integers(10**6)}" if is_merge else patient
        ids[patient] |= {stay, alias}
        rows = {name: table.assign(stay=stay) for name, table in tables.items()}
        parts = [{"stays": rows["stays"].assign(patient=alias)}, {"vitals": rows["vitals"]}]
        parts += [{"merges": pd.DataFrame({"old": [patient], "new": [alias]})}] * is_merge
        for number in random.permutation(len(parts)):
            ward.write(root / "export", parts[number])
            run_stages(place, "manifest")
        run_stages(place, "ingest")

    def killed_backup():
        with monkeypatch.context() as patch, suppress(WardflowError):
            writing = backup._write
            patch.setattr(
                backup,
                "_write",
                lambda store, name, *given: (die if name == backup.INDEX else writing)(store, name, *given),
            )
            send(place)

    def die(*_):
        raise WardflowError("killed")

    def erase():
        forgotten.add(patient := random.choice(patients))
        forget(place, patient, *WHO)

    def score():
        assert new_data.score(place.root).exit_code == 0

    steps = [night, night, lambda: night(is_merge=True), lambda: night(is_merge=True), killed_backup, score]
    steps += [erase, erase, erase, lambda: send(place)]
    for step in [killed_backup, *random.permutation(steps)]:
        step()
    if any("forget" in need for need in workspace_status(place)["needs_a_person"]):
        forget(place, min(forgotten), *WHO)
    send(place)
    gone = set().union(*(ids[patient] for patient in forgotten))
    assert files_holding(gone, place.root, root / "remote") == []
    now = holdings_of(place.root)
    assert now.items() >= but_for(before, gone).items() and verify(place).faults == []
    kept = {stay for place, stay in now if "kept" in place}
    assert kept >= {name for names in ids.values() for name in names - gone if name.startswith("new")}


def test_a_patient_who_is_erased_from_the_export_too_leaves_it_the_same_source(place):
    forget(place, PATIENT, *WHO)
    set_params(place.root, {"icu.source.mode": "full"})
    version_data, export = VersionData(Registry.open(place)), place.root.parent / "export"
    for gone, is_same in ((STAY, True), ("old008,2130-02-2[01] 0", False)):
        for path in export.iterdir():
            path.write_text(re.sub(f"(?m)^.*{gone}.*\n", "", path.read_text()))
        run_stages(place, "ingest")
        files = version_data.put_tree(place.data / "icu/manifest") | version_data.put_tree(
            place.data / "icu/ingest"
        )
        assert _has_source(version_data, version_data.registry.resolve("icu@2"), files) == is_same
