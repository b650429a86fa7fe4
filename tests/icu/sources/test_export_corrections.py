"""Corrections, retractions and reused keys, for timed values and static facts, in either order of the rows."""

import pytest

from tests.icu.hospital import Hospital, at, observed, save, stay
from wardflow.core.errors import DataRefused
from wardflow.icu.sources.exports import spool

ROLES = ("stay", "time", "code", "value", "key", "status", "updated", "deleted")
VARIABLES = {"heart_rate": ["HR"], "admission_weight": ["KG"], "urine": ["UO"]}


def row(hour, code, value, key=None, status=None, updated=None, deleted=None, stay="s1"):
    return dict(zip(ROLES, [stay, at(hour), code, value, key, status, at(updated), deleted], strict=True))


@pytest.fixture(params=[1, -1], ids=["forwards", "backwards"])
def read(request, tmp_path):
    def ingested(*rows):
        events = [row(11, "HR", 60), row(11, "HR", 60, stay="s2"), *rows][:: request.param]
        export = save(tmp_path / "export", events=events, stays=[stay(), stay("s2")])
        study = Hospital(tmp_path / "study", export, task={"hourly": True})
        study.section["source"]["tables"]["events"]["columns"] = dict(zip(ROLES, ROLES, strict=True))
        study.section["variables"] = VARIABLES
        return study.set().run("ingest").grid_of(study.out("ingest"))

    return ingested


def weights(grid, hours=(0, 2, 4, 6)):
    rows = (grid.stay_of_row == 0).nonzero()[0]
    column = grid.statics_at(rows)[:, grid.spec.static_names.index("admission_weight")]
    return [None if kg != kg else kg for kg in column[grid.hour[rows].searchsorted(hours)].tolist()]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([row(0, "KG", 170, "a"), row(None, None, None, "a", "cancelled", stay=None)], [None] * 4),
        ([row(0, "KG", 170, "a"), row(0, "KG", 70, "a", "corrected")], [70] * 4),
        ([row(0, "KG", 170, None, "entered-in-error"), row(0, "KG", 70)], [70] * 4),
        ([row(0, "KG", 170, "a", None, 0), row(0, "KG", 170, "a", "corrected", 2, stay="s2")], [None] * 4),
        ([row(0, "KG", 170, "a", None, 0), row(0, "KG", 70, "a", "corrected", 3)], [170, 170, 70, 70]),
        ([row(-9, "KG", 70), row(-5, "KG", 170), row(-1, "KG", 70)], [70] * 4),
        ([row(1, "KG", 70), row(3, "KG", 90), row(5, "KG", 70)], [None, 70, 90, 70]),
        ([row(1, "KG", 70), row(3, "KG", 70), row(1, "KG", 70, deleted=1)], [None, None, 70, 70]),
        ([row(-3, "KG", 70), row(-1, "KG", 70), row(-1, "KG", 90)], [None] * 4),
    ],
)
def test_a_static_fact_is_corrected_as_a_timed_value_is(read, rows, expected):
    assert weights(read(*rows)) == expected


def test_facts_that_wait_on_disk_give_the_same(read, monkeypatch):
    monkeypatch.setattr(spool, "BUCKET_ROWS", 3)
    assert weights(read(row(1, "KG", 70), row(3, "KG", 90), row(5, "KG", 70))) == [None, 70, 90, 70]


def test_a_newer_version_without_a_value_removes_the_result(read):
    grid = read(
        *(row(1, "HR", 70, "a", "given", 1), row(1, "HR", 70, "a", "not given", 2)),
        *(row(2, "HR", 80, "b", None, 2), row(2, "HR", None, "b", "corrected", 3)),
        *(row(3, "HR", None, "c", None, 3), row(3, "HR", 90, "c", None, 4)),
    )
    assert observed(grid.take([0]), "heart_rate") == {3: 90, 11: 60}


@pytest.mark.parametrize("key", ["a", None])
def test_a_final_value_replaces_a_preliminary_one(read, key):
    grid = read(row(1, "UO", 110, key, "final"), row(1, "UO", 100, key, "preliminary"))
    assert observed(grid.take([0]), "urine") == {1: 110}


def test_what_keys_leave_open_is_told(read, caplog):
    read(
        *(row(1, "HR", 80, "a"), row(1, "HR", 120, "a"), row(2, "HR", 70, "same"), row(2, "HR", 70, "same")),
        *(row(3, "HR", 80, "b", None, 3), row(4, "HR", 90, "b", None, 4, stay="s2")),
        *(row(5, "HR", 80, "c"), row(5, "HR", 80, None, "cancelled")),
    )
    for said in ("1 values yield to a later row", "1 rows yield to a newer one", "1 rows take back a result"):
        assert f"Warning: {said}" in caplog.text


def test_keys_that_a_spreadsheet_cut_short_are_refused(read):
    with pytest.raises(DataRefused, match="Keys would erase"):
        read(*(row(n / 20, "HR", 80, "1.23457E+17", None, n / 20, stay=f"s{n % 2 + 1}") for n in range(120)))


def test_a_mark_under_deleted_counts_and_an_unknown_word_is_refused(read):
    grid = read(*(row(hour, "HR", 80, deleted=word) for hour, word in enumerate(["X", "no", "I", "D"], 1)))
    assert observed(grid.take([0]), "heart_rate") == {2: 80, 3: 80, 11: 60}
    with pytest.raises(DataRefused, match="neither yes nor no under `deleted`"):
        read(row(1, "HR", 80, deleted="ja"))
