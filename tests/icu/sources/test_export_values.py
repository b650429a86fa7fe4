"""Values, clocks and versions as hospitals really export them."""

import numpy as np
import pandas as pd
import pytest

from tests.icu.hospital import Hospital, at, event, observed, save, stay
from wardflow.core.errors import DataRefused
from wardflow.icu.data.features import features
from wardflow.icu.grid import Reason
from wardflow.tasks.check import check_sources

EVERY_HOUR = {"task": {"hourly": True}, "contract": {"lab_delay_minutes": None}}
NO_DELAY = {"lab_delay_minutes": 0}


@pytest.fixture
def hospital(tmp_path):
    def build(events, stays=None, **sections):
        export = save(tmp_path / "export", events=events, stays=stays or [stay()])
        return Hospital(tmp_path / "study", export, **EVERY_HOUR | sections)

    return build


def reasons(grid, variable):
    column = grid.reasons[:, grid.spec.variable_names.index(variable)]
    return {int(hour): Reason(why) for hour, why in zip(grid.hour, column, strict=True) if why > 1}


def test_real_values_become_numbers_or_masks_with_their_reason(hospital):
    rows = [
        event(1, "Troponin T", "<0.01", "ng/mL"),
        event(1, "BP", "120/80"),
        event(2, "BP", "110 / 70 (83)"),
        event(3, "BP", "115"),
        event(1, "K", "hemolyzed"),
        event(2, "K", "9999999"),
        event(3, "K", "4.1", "mEq/L"),
        event(4, "K", "4.1", "furlongs"),
        event(1, "Temp", "98.6", "[degF]"),
        event(2, "Temp", "99.5 F"),
        event(1, "Weight", "2822", "oz"),
        event(1, "Creatinine", "88.4", "µmol/L"),
        *(event(hour, "FiO2", value) for hour, value in enumerate(["0.4", "40", "100", "1", "1000", "5"], 1)),
    ]
    study = hospital(rows, contract=NO_DELAY).run("ingest")
    grid = study.grid_of(study.out("ingest"))
    assert observed(grid, "troponin_t") == {1: 0.01}
    assert study.events()["comparator"].dropna().tolist() == ["<"]
    assert (observed(grid, "sbp"), observed(grid, "dbp")) == ({1: 120, 2: 110, 3: 115}, {1: 80, 2: 70})
    assert observed(grid, "potassium") == {3: 4.1}
    assert reasons(grid, "potassium") == dict.fromkeys([1, 2, 4], Reason.UNPARSEABLE)
    assert observed(grid, "temperature") == {1: 37, 2: 37.5}
    assert observed(grid, "weight") == {1: pytest.approx(80, abs=0.01)}
    assert observed(grid, "creatinine") == {1: 1}
    assert observed(grid, "fio2") == {1: 0.4, 2: 0.4, 3: 1, 4: 1}
    assert reasons(grid, "fio2") == dict.fromkeys([5, 6], Reason.IMPLAUSIBLE)
    listed = pd.read_parquet(study.out("ingest") / "bad-rows.parquet").set_index("text")
    assert listed.loc["hemolyzed", ["file", "row", "stay_id"]].tolist() == ["events.csv", 5, "s1"]


def test_check_names_what_does_not_map_and_what_looks_like_fahrenheit(hospital):
    rows = [event(hour, "Temp", value, "Cel") for hour, value in enumerate([97.2, 99, 98.9, 37], 1)]
    rows += [event(hour, "KREATININ", 1) for hour in range(3)] + [event(1, "BED", 4)]
    study = hospital(rows)
    found = {table.title: table.rows for table in check_sources(study.workspace)["icu"].tables}
    assert found["codes that are not mapped"] == [["KREATININ", 3, "", "creatinine"], ["BED", 1, "", None]]
    assert [row[:3] for row in found["doubtful units"]] == [
        ["temperature", 3, "looks like Fahrenheit; masked, not converted"]
    ]
    assert observed(study.scored(), "temperature") == {4: 37}
    assert {path.name for path in study.workspace.data.rglob("*") if path.is_file()} == {
        "unmapped-codes.csv", "set-aside.csv", "masked-values.parquet", "bad-rows.parquet",
    }  # fmt: skip


def test_ids_and_codes_keep_their_leading_zeros(hospital):
    rows = [event(1, "0042", 70, stay="007"), event(1, "42", 5, stay="007"), event(1, "0042", 90, stay="7")]
    study = hospital(rows, [stay("007"), stay("7")], variables={"heart_rate": ["0042"]})
    grid = study.scored()
    assert grid.stays["stay_id"].tolist() == ["007", "7"]
    assert grid.values[grid.hour == 1, 0].tolist() == [70, 90]


def test_repeats_combine_by_variable_and_duplicates_count_once(hospital):
    rows = [event(0.2, "Urine", 100), event(0.7, "Urine", 50), event(0.2, "SBP", 100), event(0.7, "SBP", 120)]
    grid = hospital(rows + rows[:3]).scored()
    assert (observed(grid, "urine"), observed(grid, "sbp")) == ({1: 150}, {1: 110})
    assert grid.counts[1].tolist() == [2, 2]


def test_a_value_is_usable_from_the_later_of_its_two_times(hospital):
    rows = [
        event(1, "Lactate", 1, stored=3.5),
        event(6, "Lactate", 2, stored=5),
        event(7.5, "Lactate", 3),
        event(7.5, "HR", 80),
        event("2026-03-14", "Na", 140),
    ]
    study = hospital(rows, [stay(end=20)])
    grid = study.scored()
    assert observed(grid, "lactate") == {4: 1, 6: 2, 9: 3}
    assert observed(grid, "heart_rate") == {8: 80}
    assert observed(grid, "sodium") == {16: 140}
    assert observed(study.set(contract={"delay_minutes": {"vital": 45}}).scored(), "heart_rate") == {9: 80}


def test_a_code_that_is_always_at_midnight_has_no_time_of_day(hospital):
    rows = [event(16 + 24 * day, "Na", 130 + day) for day in range(20)]
    rows += [event(hour, "HR", 60 + hour) for hour in (1, *range(10, 40))]
    grid = hospital(rows, [stay(end=600)]).scored()
    assert min(observed(grid, "sodium")) == 40
    assert observed(grid, "heart_rate")[16] == 76


@pytest.mark.parametrize("keyed", [True, False])
def test_an_amendment_counts_from_its_own_time_and_a_retraction_for_good(hospital, keyed):
    def result(key, *cells, **options):
        return event(*cells, **options, key=key if keyed else None)

    rows = [
        result("a", 1, "K", 6.5, stored=2),
        result("a", 1, "K", 4.0, stored=5, status="corrected"),
        result("b", 1, "Urine", 500, stored=1),
        result("b", 1, "Urine", 50, stored=3, status="amended"),
        result("c", 6.1, "Urine", 900, stored=6.2),
        result("c", 6.1, "Urine", 90, stored=6.5),
        result("d", 2, "HR", 170, status="Entered-in-error"),
        result("d", 2, "HR", 170),
        result("e", 2, "HR", 70),
        result("f", 1, "Na", 140, stored=2, status="preliminary"),
        result("f", 1, "Na", 140, stored=4, status="final"),
    ]
    grid = hospital(rows).scored()
    assert observed(grid, "potassium") == {2: 6.5, 5: 4}
    assert observed(grid, "urine") == {1: 500, 3: -450, 7: 90}
    assert observed(grid, "heart_rate") == {2: 70}
    assert observed(grid, "sodium") == {2: 140}


def test_the_grid_is_bounded_by_the_stay_and_the_rest_is_counted(hospital):
    rows = [event(hour, "HR", 80) for hour in (1, 2, 3, 4, -2, 13, 24 * 365)]
    study = hospital(rows).run("validate")
    assert study.scored().hour.tolist() == list(range(13))
    assert study.summary("validate")["masked"] == {"outside the stay": 3}


def test_without_a_table_of_stays_a_mistyped_year_does_not_stretch_one(tmp_path):
    rows = [event(hour, "HR", 80) for hour in (-24 * 365, 0, 1.5, 3, 24 * 365)]
    grid = Hospital(tmp_path / "study", save(tmp_path / "export", events=rows)).scored()
    assert list(observed(grid, "heart_rate")) == [0, 2, 3] and len(grid.hour) == 4


def test_hours_count_real_time_across_the_autumn_change(hospital):
    times = ["2026-10-25 01:00", "2026-10-25 02:30", "2026-10-25T02:30+02:00", "2026-10-25 05:00"]
    rows = [event(time, "HR", 60 + number) for number, time in enumerate(times)]
    study = hospital(rows, [stay() | {"intime": "2026-10-25 00:00", "outtime": "2026-10-25 09:00"}])
    with pytest.raises(DataRefused, match=r"icu\.source\.time_zone"):
        study.scored()
    grid = study.set(source={"time_zone": "Europe/Berlin"}).scored()
    assert observed(grid, "heart_rate") == {1: 60, 3: 62, 4: 61, 6: 63}


def test_a_static_fact_counts_only_if_known_at_admission(hospital):
    rows = [event(-1, "Height", 70, "in"), event(5, "Height", 160, stay="s2"), event(1, "HR", 80)]
    stays = [stay(dob="1960-03-15", sex="F"), stay("s2", dob="1960-03-14", sex="male")]
    found = hospital(rows, stays).scored().stays
    np.testing.assert_allclose(found[["height", "age", "male"]], [[177.8, 65, 0], [np.nan, 66, 1]])


def test_merged_patients_are_one_and_rows_find_their_stay_by_time(tmp_path):
    rows = [{"mrn": "old", "charttime": at(hour), "code": "HR", "value": hour} for hour in (30, 50, 101)]
    stays = [stay("s1", 20, 40, patient_id="old"), stay("s2", 100, 110, patient_id="new")]
    merges = [{"mrn": "old", "merged_into": "mid"}, {"mrn": "mid", "merged_into": "new"}]
    study = Hospital(tmp_path / "study", save(tmp_path / "export", events=rows, stays=stays, merges=merges))
    study.run("ingest")
    assert study.stays("ingest")["patient_id"].tolist() == ["new", "new"]
    assert study.events().query("measured_s >= 0")[["stay_id", "number"]].to_numpy().tolist() == [
        ["s1", 30],
        ["s2", 101],
    ]


def test_categories_orders_and_intervals_become_columns(tmp_path):
    results = [event(1, "CX", "No growth"), event(4, "CX", "E. coli 10^5"), event(6, "CX", "mixed flora")]
    results += [event(2, "PCR", None), event(2.5, "TUBE IN", None), event(5.5, "TUBE OUT", None)]
    drips = [{"stay_id": "s1", "starttime": at(1.5), "endtime": at(3.2), "drug": "Norepinephrine"}]
    drips += [{"stay_id": "s1", "starttime": at(10.5), "endtime": None, "drug": "Norepinephrine"}]
    variables = {
        "growth": {"codes": "CX", "categories": {"none": "no growth", "coli": "E. coli*"}},
        "pcr": {"codes": "PCR", "kind": "presence"},
        "tube": {"codes": "TUBE IN", "stop_codes": "TUBE OUT", "kind": "interval"},
    }
    export = save(tmp_path / "export", results=results, drips=drips, stays=[stay()])
    study = Hospital(
        tmp_path / "study", export, variables=variables, contract=NO_DELAY, task={"hourly": True}
    )
    assert study.scored().spec.variable_names == ["growth__coli", "growth__none", "growth__other"]
    grid = study.set(task={"permit": ["order", "treatment"]}).run("validate").scored()
    assert study.summary("validate")["masked"] == {}
    assert observed(grid, "growth__none") == {1: 1, 4: 0, 6: 0}
    assert observed(grid, "growth__other") == {1: 0, 4: 0, 6: 1}
    assert observed(grid, "pcr") == {2: 1}
    assert observed(grid, "vasopressor") == {2: 1, 3: 1, 4: 1, 5: 0, 11: 1, 12: 1}
    assert observed(grid, "tube") == {3: 1, 4: 1, 5: 1, 6: 1, 7: 0}
    assert study.stays("validate")["treatment_s"].tolist() == [1.5 * 3600]


def test_as_of_gives_the_features_that_there_were_then(hospital):
    rows = [event(hour + 0.5, "Lactate", 1 + hour / 10, stored=hour + 3) for hour in range(0, 40, 2)]
    rows += [event(10.5, "Lactate", 9, stored=30, status="corrected"), event(31, "HR", 80, stay="s2")]
    study = hospital(rows, [stay(end=40), stay("s2", 30, 40)], task={"hourly": True})
    whole, then = study.scored(), study.set(source={"as_of": "2026-03-14"}).scored()
    assert then.stays["stay_id"].tolist() == ["s1"] and then.hour[-1] == 15
    hours = np.arange(16)
    np.testing.assert_array_equal(features(then, hours).matrix, features(whole, hours).matrix)
    assert study.run("ingest").stays("ingest")["is_open"].all()


def test_an_export_with_no_rows_is_refused(tmp_path):
    study = Hospital(
        tmp_path / "study", save(tmp_path / "export", events=[event(1, "HR", 80)], stays=[stay()])
    )
    for name in ("events", "stays"):
        path = study.export / f"{name}.csv"
        path.write_text(path.read_text().splitlines()[0])
        with pytest.raises(DataRefused, match=r"values are usable|Some stay can be read"):
            study.run()
