import math
import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from tests.icu.exports import NO_FLOORS, Study, assert_same_inputs, configured, scored, series, write
from wardflow.core.errors import DataRefused
from wardflow.icu.grid import Reason
from wardflow.icu.sources.formats.mortality_2012 import VARIABLES

CONFIG = configured("mortality-2012")
ROWS = [
    "00:00,RecordID,1", "00:00,Age,54", "00:00,Gender,0", "00:00,Height,-1", "00:00,ICUType,4", "00:00,Weight,70",
    "00:07,HR,70", "01:00,HR,80", "01:01,HR,100", "01:30,HR,-1", "01:30,Urine,900", "01:30,Urine,60",
    "02:10,Lactate,2.5", "02:50,Lactate,4", "02:50,NA,1.4e+02", "05:00,pH,735", "09:00,Weight,75",
    "47:30,Glucose,120", "48:00,Temp,38", "48:01,Temp,39", "876000:00,HR,90", "noon,HR,90", "10:00,Mood,3",
]  # fmt: skip


def record(rows=ROWS):
    return "\n".join(["Time,Parameter,Value", *rows])


def observed(grid, variable):
    return {
        hour: value for hour, value in enumerate(series(grid, variable).tolist()) if not math.isnan(value)
    }


def test_a_worked_stay(tmp_path):
    grid, _ = scored(write(tmp_path, {"1.txt": record()}), CONFIG)
    assert grid.hour.tolist() == list(range(49))
    assert grid.hour[grid.predict].tolist() == [48]
    assert observed(grid, "heart_rate") == {1: 75, 2: 100}
    assert observed(grid, "urine") == {2: 960}
    assert observed(grid, "temperature") == {48: 38}
    # Labs arrive an hour late, and the later of two stands.
    assert observed(grid, "lactate") == {4: 4}
    assert series(grid, "lactate", "counts")[4] == 2
    assert observed(grid, "sodium") == {4: 140}
    assert observed(grid, "glucose") == {}
    assert series(grid, "glucose", "reasons")[48] == Reason.NOT_YET_AVAILABLE
    assert series(grid, "ph", "reasons")[6] == Reason.IMPLAUSIBLE
    stay = grid.stays.iloc[0]
    assert list(stay[["sex", "age", "admission_weight", "surgical_icu", "medical_icu"]]) == [
        "female",
        54,
        70,
        1,
        0,
    ]
    assert np.isnan(stay["height"])


def test_the_order_of_rows_and_a_spreadsheets_clock_change_nothing(tmp_path):
    resaved = [row.replace(",", ":00,", 1).removeprefix("0") for row in reversed(ROWS)]
    grid, _ = scored(write(tmp_path, {"1.txt": record(), "2.txt": record(resaved).replace(",", ";")}), CONFIG)
    assert_same_inputs(grid.take(np.array([0])), grid.take(np.array([1])))


def test_nothing_after_the_prediction_hour_is_on_the_grid(tmp_path):
    write(tmp_path, {"1.txt": record(), "2.txt": record(ROWS[:12])})
    grid, _ = scored(tmp_path, configured("mortality-2012", task={"prediction_hour": 2}))
    assert_same_inputs(grid.take(np.array([0])), grid.take(np.array([1])))


def test_a_stay_with_no_measurement_is_scored_and_two_stays_in_a_file_are_not(tmp_path):
    files = {
        "1.txt": record(ROWS[:2]),
        "2.txt": record([*ROWS, "00:00,RecordID,2"]),
        "Outcomes.txt": "broken",
    }
    grid, unreadable = scored(write(tmp_path, files), CONFIG)
    assert list(grid.stays["stay_id"]) == ["1"]
    assert np.isnan(grid.values).all()
    assert unreadable == {"2": "the file holds more than one RecordID"}


def test_an_unmatched_or_disputed_outcome_is_unknown_not_negative(tmp_path):
    files = {f"set-a/{number}.txt": record() for number in range(1, 6)}
    files["Outcomes-a.txt"] = "RecordID,SOFA,In-hospital_death\n1,3,1\n2,3,0\n3,3,1\n4,3,-1\n"
    files["outcomes-b.csv"] = "recordid;in-hospital death\n3;0\n1;1\n"
    study = Study(
        write(tmp_path / "export", files), tmp_path, configured("mortality-2012", contract=NO_FLOORS)
    ).run()
    grid, results = study.grid(), study.results
    assert grid.labels[grid.predict].tolist() == [1, 0]
    assert (grid.labels[~grid.predict] == -1).all()
    assert sorted(results["grid"]["flow"]["left_out"].values()) == [1, 1, 1]
    assert results["validate"]["masked"] == {"unparseable": 5, "implausible": 5, "outside the stay": 10}


def test_training_without_outcomes_is_refused_with_the_cause(tmp_path):
    config = configured("mortality-2012", contract={"min_values": 1, "max_masked": 1})
    with pytest.raises(DataRefused, match="not a RecordID in any Outcomes file"):
        Study(write(tmp_path / "export", {"1.txt": record()}), tmp_path, config).run()


def test_real_stays_equal_a_plain_reading(real_data, tmp_path):
    folder = real_data("mortality-2012")
    paths = sorted(folder.glob("set-a/*.txt"))[::50]
    (tmp_path / "export").mkdir()
    for path in [*paths, folder / "Outcomes-a.txt"]:
        shutil.copy(path, tmp_path / "export")
    grid = Study(tmp_path / "export", tmp_path, CONFIG).run().grid()
    expected = np.stack([plain_grid(path, grid.spec) for path in paths])
    np.testing.assert_allclose(grid.values.reshape(expected.shape), expected, rtol=1e-6)
    deaths = pd.read_csv(folder / "Outcomes-a.txt", index_col=0)["In-hospital_death"]
    assert grid.labels[grid.predict].tolist() == [deaths[int(path.stem)] for path in paths]


def plain_grid(path, spec):
    cells = defaultdict(list)
    for line in path.read_text().splitlines()[1:]:
        clock, name, text = line.split(",")
        if name in VARIABLES and float(text) != -1:
            column = spec.variable_names.index(VARIABLES[name])
            entry, minute = spec.variables[column], int(clock[:2]) * 60 + int(clock[3:])
            hour = math.ceil(minute / 60) + (entry.group == "lab")
            if entry.low <= float(text) <= entry.high and hour <= 48:
                cells[hour, column].append((minute, float(text)))
    grid = np.full((49, len(spec.variables)), np.nan)
    for (hour, column), found in cells.items():
        values = [value for _, value in found]
        latest = [value for minute, value in found if minute == max(found)[0]]
        rules = {"sum": sum(values), "max": max(values), "mean": np.mean(values), "last": np.mean(latest)}
        grid[hour, column] = rules[spec.variables[column].repeat]
    return grid
