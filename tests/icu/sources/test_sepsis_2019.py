import shutil

import numpy as np
import pandas as pd
import pytest

from tests.icu.exports import (
    COLUMNS,
    Study,
    as_text,
    assert_same_inputs,
    configured,
    scored,
    sepsis_stay,
    series,
    ward,
    write,
)
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.icu.grid import Reason
from wardflow.icu.report.data import faults
from wardflow.icu.sources.formats.sepsis_2019 import VARIABLES

STAY = sepsis_stay()


def test_real_stays_equal_what_pandas_reads(real_data, tmp_path):
    paths = sorted(real_data("sepsis-2019").glob("*/*.psv"))[::130]
    for path in paths:
        (tmp_path / "export" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "export" / path.parent.name)
    grid = Study(tmp_path / "export", tmp_path, configured()).run().grid()
    files = [pd.read_csv(path, sep="|") for path in paths]
    rows = pd.concat(files)
    ionised = rows["Calcium"] < 2
    rows = rows.assign(Ionised=rows["Calcium"].where(ionised), Calcium=rows["Calcium"].mask(ionised))
    expected = rows[[*VARIABLES, "Ionised"]].to_numpy(np.float32)
    low, high = np.array([(entry.low, entry.high) for entry in grid.spec.variables], np.float32).T
    outside = (expected < low) | (expected > high)
    assert outside.any() and ionised.any()
    np.testing.assert_array_equal(grid.values, np.where(outside, np.nan, expected))
    np.testing.assert_array_equal(grid.reasons == Reason.IMPLAUSIBLE, outside)
    np.testing.assert_array_equal(grid.reasons == Reason.OBSERVED, grid.counts == 1)
    np.testing.assert_array_equal(grid.hour, rows["ICULOS"])
    np.testing.assert_array_equal(grid.labels, rows["SepsisLabel"])
    onsets = [file["ICULOS"][file["SepsisLabel"] == 1].min() + 6 for file in files]
    np.testing.assert_array_equal(grid.stays["onset_hour"], onsets)
    np.testing.assert_allclose(grid.stays["age"], [file["Age"][0] for file in files], rtol=1e-6)
    assert list(grid.stays["site"]) == [path.parent.name[-1] for path in paths]


@pytest.mark.parametrize(
    "text",
    [
        as_text(STAY, sep=";", decimal=",", na_rep="", lineterminator="\r\n"),
        as_text(STAY, sep=",", quoting=1),
        "\ufeffExport\n\n" + as_text(STAY).lower() + "\n\n",
        as_text(STAY[COLUMNS[::-1]].assign(Note="seen")),
        as_text(STAY.drop(columns="SepsisLabel")),
        as_text(STAY.assign(SepsisLabel="?")),
        as_text(STAY.sample(frac=1, random_state=0)),
        as_text(pd.concat([STAY, STAY[4:7]])),
    ],
    ids=["european", "quoted", "title", "columns", "no label", "bad label", "shuffled", "repeated rows"],
)
def test_a_saved_form_gives_the_clean_files_grid(text, tmp_path):
    grid, unreadable = scored(write(tmp_path, {"p1.psv": STAY, "deep/er/p2.CSV": text}))
    assert not unreadable
    assert_same_inputs(grid.take(np.array([0])), grid.take(np.array([1])))
    assert (grid.labels == -1).all()


def test_a_stay_alone_or_cut_short_has_the_rows_that_it_has_in_a_batch(tmp_path):
    stay = sepsis_stay(Age=[np.nan] * 6 + [70] * 6, Unit1=[0] * 6 + [1] * 6)
    write(tmp_path, {"p1.psv": stay, "p2.psv": stay[:5], "p3.psv": sepsis_stay(3)})
    batch, _ = scored(tmp_path)
    assert_same_inputs(scored(tmp_path / "p1.psv")[0], batch.take(np.array([0])))
    np.testing.assert_array_equal(batch.values[:5], batch.take(np.array([1])).values)
    np.testing.assert_array_equal(batch.statics[0], batch.statics[1])


def test_bad_values_are_masked_with_their_reason_and_the_ranges_ends_are_kept(tmp_path):
    stay = sepsis_stay(hours=6, FiO2=[0.2, 1, 40, "1e99", "high", np.nan], Age=300, ICULOS=[3, 4, 5, 6, 7, 9])
    grid, _ = scored(write(tmp_path, {"p1.psv": stay}))
    assert grid.hour.tolist() == [3, 4, 5, 6, 7, 8, 9]
    np.testing.assert_array_equal(series(grid, "fio2"), np.array([0.2, 1, *[np.nan] * 5], np.float32))
    assert series(grid, "fio2", "reasons").tolist() == [0, 0, 2, 2, 3, 1, 1]
    assert grid.stays["age"].isna().all()


def test_low_calcium_is_ionised_only_for_a_model_that_has_that_variable(tmp_path):
    nan, charted = np.nan, [0.4, 0.5, 1.2, 1.99, 2.2, 8.5]
    export = write(tmp_path / "export", {"p1.psv": sepsis_stay(hours=6, Calcium=charted)})
    grid, _ = scored(export)
    np.testing.assert_allclose(series(grid, "ionised_calcium"), [nan, 0.5, 1.2, 1.99, nan, nan], 1e-6)
    assert series(grid, "calcium", "reasons").tolist() == [2, 1, 1, 1, 2, 0]
    without, _ = scored(export, configured(task={"not_features": ["ionised_calcium"]}))
    assert series(without, "calcium", "reasons").tolist() == [2, 2, 2, 2, 2, 0]
    wide, _ = scored(export, configured(contract={"ranges": {"calcium": [0, 30]}}))
    np.testing.assert_allclose(series(wide, "calcium"), charted, 1e-6)
    assert "ionised_calcium" not in wide.spec.variable_names


def test_validation_tells_of_ionised_calcium_and_refuses_total_calcium_in_its_unit(tmp_path):
    study = Study(write(tmp_path / "mixed", ward(12, Calcium=[1.2, 8.5, 9] * 4)), tmp_path / "one").run()
    [told] = [check for check in study.results["validate"]["checks"] if "declares" in check["advice"]]
    assert (told["rows"], told["unexpected"], study.results["validate"]["masked"]) == (144, 48, {})
    assert any(told["advice"] in block and "<table" not in block for block in faults(study.results).blocks)
    assert np.nansum(series(study.grid(), "ionised_calcium") > 0) == 48
    with pytest.raises(DataRefused, match=r"calcium \(96 of 96 values; looks like mmol/L"):
        Study(write(tmp_path / "molar", ward(12, Calcium=[1.9, 2.1, 2.3] * 4)), tmp_path / "two").run()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (STAY[:0], "no rows"),
        (as_text(STAY)[:-30], "fewer cells"),
        (bytes(range(256)) * 20, "UTF-8"),
        (STAY.drop(columns="Lactate"), "column Lactate"),
        (STAY.assign(ICULOS=[*range(1, 12), 11]), "two rows"),
        (STAY.assign(ICULOS=[*range(1, 12), np.nan]), "whole number"),
        (STAY.assign(ICULOS=[*range(1, 12), 876_000]), "limit of 26,280"),
        (STAY.assign(ICULOS=[*range(1, 12), 1212]), "jumps"),
        (as_text(STAY.assign(Temp=37, HospAdmTime=0, pH=7.345), decimal=","), "decimal mark"),
        (b" " * (2**24 + 1), "limit of 16 MiB"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_set_aside_and_its_neighbours_are_untouched(content, cause, tmp_path):
    grid, unreadable = scored(write(tmp_path, {"p1.psv": STAY, "p2.psv": content, "p3.psv": STAY}))
    assert list(unreadable) == ["p2"]
    assert cause in unreadable["p2"]
    assert list(grid.stays["stay_id"]) == ["p1", "p3"]
    assert_same_inputs(grid.take(np.array([1])), scored(tmp_path / "p1.psv")[0])
    alone, unreadable = scored(tmp_path / "p2.psv")
    assert alone is None
    assert cause in unreadable["p2"]


def test_a_column_may_be_declared_absent(tmp_path):
    write(tmp_path, {"p1.psv": STAY.drop(columns=["EtCO2", "Unit1"]), "p2.psv": STAY})
    grid, _ = scored(tmp_path, configured(absent_columns=["etco2", "Unit1"]))
    assert_same_inputs(grid.take(np.array([0])), grid.take(np.array([1])))
    with pytest.raises(ConfigError, match="no optional column 'ICULOS'"):
        scored(tmp_path, configured(absent_columns=["ICULOS"]))


def test_one_id_in_several_files_is_its_fullest_extract_or_set_aside(tmp_path):
    files = {
        "monday/p1.psv": STAY[:5], "tuesday/p1.psv": STAY, "monday/p2.psv": STAY, "tuesday/p2.psv": STAY,
        "monday/p3.psv": STAY, "tuesday/p3.psv": sepsis_stay(1), "LICENSE.txt": "Open", "monday/LICENSE.txt": "Free",
    }  # fmt: skip
    grid, unreadable = scored(write(tmp_path, files))
    assert dict(zip(grid.stays["stay_id"], grid.lengths, strict=True)) == {"p1": 12, "p2": 12}
    assert unreadable == {"p3": "files with the same name hold different rows"}


def test_a_file_whose_name_is_not_text_is_set_aside(tmp_path):
    grid, unreadable = scored(write(tmp_path, {"p1.psv": STAY, "p\udce9.psv": STAY}))
    assert list(grid.stays["stay_id"]) == ["p1"]
    assert list(unreadable.values()) == ["the file's path is not UTF-8"]
