import csv
import hashlib
import json
import os

import numpy as np
import pandas as pd
import pytest

from wardflow.config.split import Split
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import read_json
from wardflow.core.manifest import Source
from wardflow.core.splits import assign_splits
from wardflow.core.spreadsheet import write_csv
from wardflow.core.store import Store


def test_manifest_hashes_every_visible_file_and_survives_loops_and_pipes(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "one.psv").write_bytes(b"1")
    (tmp_path / "._one.psv").write_bytes(b"resource fork")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    source = Source.scan(tmp_path)
    assert source.hashes == {"a/one.psv": hashlib.sha256(b"1").hexdigest(), "pipe": "unreadable"}
    with pytest.raises(OSError, match="cannot be opened"):
        source.read("pipe")


@pytest.mark.parametrize("edit", [lambda path: path.write_bytes(b"2"), lambda path: path.unlink()])
def test_a_file_that_changes_after_hashing_is_refused(tmp_path, edit):
    path = tmp_path / "one.psv"
    path.write_bytes(b"1")
    source = Source.scan(path)
    assert source.read("one.psv") == b"1"
    edit(path)
    for use in (source.read, source.verify):
        with pytest.raises(DataRefused, match="changed while"):
            use("one.psv")


def test_store_builds_once_mends_damage_and_prunes(tmp_path):
    built = []

    def build(folder):
        built.append((folder / "part").write_text("whole"))

    first = Store(tmp_path, "stamp").cached("key", build)
    assert Store(tmp_path, "stamp").cached("key", build) == first and len(built) == 1
    (first / "part").write_text("wh")
    assert (Store(tmp_path, "stamp").cached("key", build) / "part").read_text() == "whole"
    changed = Store(tmp_path, "other code")
    second = changed.cached("key", build)
    changed.prune()
    assert len(built) == 3 and second.exists() and not first.exists()


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "f.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ConfigError, match="Upgrade wardflow"):
        read_json(tmp_path / "f.json")


def test_nobody_changes_split_as_the_cohort_grows():
    patients = [f"{n:06}" for n in range(20_000)]
    whole = assign_splits(patients, Split())
    assert (assign_splits(patients[::-7], Split()) == whole[::-7]).all()
    assert [np.mean(whole == name) for name in ("validation", "test")] == pytest.approx(
        [0.15, 0.15], abs=0.01
    )
    assert (assign_splits(patients, Split(salt="other")) != whole).mean() > 0.4


def test_csv_text_stays_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"id": ["=1+1", "007", None], "@risk": [-0.5, 0.25, np.nan]})
    write_csv(frame, tmp_path / "f.csv")
    rows = list(csv.reader((tmp_path / "f.csv").read_text().splitlines()))
    assert rows == [["id", "'@risk"], ["'=1+1", "-0.5"], ["007", "0.25"], ["", ""]]
