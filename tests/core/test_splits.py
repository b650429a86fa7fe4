import numpy as np
import pandas as pd
import pytest

from wardflow.config.document import parse_params
from wardflow.config.split import Split
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.splits import OTHER_SIDE, UNPLACED, assign_splits, place_records, require_both_sides
from wardflow.ecg.outcomes import cohort as ecg
from wardflow.icu.data import cohort as icu
from wardflow.rhythm.outcomes.cohort import labelled_cohort

DAY = pd.Timestamp("2026-09-01")
BY_DATE, BY_SITE = Split(test_from=DAY.date()), Split(test_sites="North")


@pytest.fixture(scope="module")
def records():
    """In order of time. Most patients come back, and some at another site."""
    random = np.random.default_rng(0)
    time = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.sort(random.integers(365, size=900)), "D")
    patient, site = random.integers(500, size=900).astype(str), random.choice(["north", "south", "west"], 900)
    return pd.DataFrame({"patient_id": patient, "time": time, "site": site}).drop_duplicates(
        ["patient_id", "time"]
    )


@pytest.mark.parametrize("split", [BY_DATE, BY_SITE, Split(test_from="2026-09-01", test_sites=["north"])])
def test_each_patient_is_on_one_side_and_stays_there_as_nights_are_added(records, split):
    placed = place_records(records, split)
    assert placed.groupby(records["patient_id"])["split"].nunique().max() == 1
    is_held = (records["time"] >= DAY) & bool(split.test_from) | (records["site"] == "north") & bool(
        split.test_sites
    )
    kept = placed["left_out"].isna()
    assert ((placed["split"] == "test") == is_held)[kept].all()
    assert set(placed["split"][kept]) == {"train", "validation", "test"}
    assert (
        set(placed["left_out"].dropna()) == {OTHER_SIDE} and kept[~records["patient_id"].duplicated()].all()
    )
    for count in (300, 700):
        assert place_records(records.head(count).iloc[::-1], split).sort_index().equals(placed.head(count))


def test_without_dates_any_record_at_a_test_site_makes_a_test_patient(records):
    placed = place_records(records.assign(time=pd.NaT), BY_SITE)
    assert set(records["patient_id"][placed["split"] == "test"]) == set(
        records.query("site == 'north'")["patient_id"]
    )


def test_a_record_without_the_date_or_site_is_left_out_unless_the_hash_decides(records):
    blank = records.assign(
        time=records["time"].mask(records.index < 5), site=records["site"].mask(records.index < 5)
    )
    for split in (BY_DATE, BY_SITE):
        assert (place_records(blank, split)["left_out"] == UNPLACED).tolist() == (records.index < 5).tolist()
    hashed = place_records(blank, Split())
    assert (
        hashed["left_out"].isna().all()
        and (hashed["split"] == assign_splits(blank["patient_id"], Split())).all()
    )


@pytest.mark.parametrize(
    ("split", "blank", "cause"),
    [
        (BY_DATE, {"time": pd.NaT}, "have no dates"),
        (BY_SITE, {"site": None}, "have no sites"),
        (Split(test_sites=["north", "nrth"]), {}, "have no site 'nrth'"),
        (Split(test_from="2030-01-01"), {}, "left to test on"),
        (Split(test_from="2020-01-01"), {}, "left to learn from"),
    ],
)
def test_a_split_that_the_data_cannot_fill_is_refused_unless_it_is_for_another_branch(
    records, split, blank, cause
):
    with pytest.raises(DataRefused, match=cause):
        require_both_sides(records.assign(**blank), split.of("ecg"), "ecg")
    elsewhere = split.model_copy(update={"branches": ("icu",)})
    assert elsewhere.of("ecg") == Split() and elsewhere.of("icu") == split


def test_no_branch_learns_from_the_test_period(records):
    ids = records.index.astype(str)
    stays = records.assign(
        start=records["time"], label=1, fingerprint=ids, unknown_reason=pd.Series(dtype="str")
    )
    ecgs = records.assign(record_id=ids, content=ids, split="train", labels="", findings="")
    ecgs = ecgs.assign(problem=None, unlabelled=None)
    for used in (
        icu.choose_cohort(stays, BY_DATE).query("left_out.isna()"),
        ecg.taught(ecg.choose_cohort(ecgs, BY_DATE)),
    ):
        assert len(used) > 600 and ((used["split"] == "test") == (used["time"] >= DAY)).all()


@pytest.mark.parametrize(
    ("split", "cause"), [({"test_from": "1/9/26"}, "YYYY-MM-DD"), ({"branches": "icy"}, "'icu'")]
)
def test_a_wrong_day_or_branch_is_a_wrong_setting(split, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_params({"split": split, "icu": {}})


def test_rhythm_tests_on_its_test_sites_alone():
    windows = pd.DataFrame({"record_id": np.arange(200) // 2, "rhythm": "sinus", "rate_bpm": np.nan})
    windows = windows.assign(
        patient_id=windows["record_id"] % 90, site=np.where(windows.index < 40, "north", "south")
    )
    used = labelled_cohort(windows.astype({"patient_id": str}), 150, BY_SITE)
    assert len(used) == 180 and (used["split"] == used["site"].map({"north": "test", "south": "train"})).all()
