import json

import pandas as pd
import pytest

from tests.icu.exports import Study, configured, sepsis_stay, ward, write
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.icu.data.spec import grid_spec


def study(tmp_path, files, **contract):
    return Study(write(tmp_path / "export", files), tmp_path, configured(contract=contract)).run()


def test_a_few_faults_are_counted_and_listed_in_private(tmp_path):
    files = ward(60) | {
        "p777001.psv": sepsis_stay(101, Temp=98.6),
        "p777002.psv": sepsis_stay(102, Age=471)[::-1],
        "p777003.psv": "",
    }
    done = study(tmp_path, files)
    summary = done.results["validate"]
    assert (summary["found"], summary["kept"], summary["set_aside"]) == (63, 62, {"the file is empty": 1})
    assert summary["masked"] == {"implausible": 13}
    unmet = {check["name"]: check for check in summary["checks"] if not check["passed"]}
    assert {name: check["unexpected"] for name, check in unmet.items()} == {
        "A stay's rows are in time order": 1,
        "Each variable is in the contract's unit": 1,
        "Each variable is observed in some stay": 33,
        "temperature is from 20 to 45 Cel": 12,
        "age is from 0 to 120 a": 1,
    }
    assert "looks like Fahrenheit" in unmet["temperature is from 20 to 45 Cel"]["advice"]
    assert not any(secret in json.dumps(done.results) for secret in ("p777", "98.6", "98.59", "471"))
    listed = pd.read_parquet(done.quarantine / "masked-values.parquet").set_index("variable")
    assert list(listed.loc["temperature", "source_row"]) == list(range(1, 13))
    assert list(listed.loc["age", ["source", "number"]]) == ["p777002.psv", 471]
    assert list(pd.read_csv(done.quarantine / "set-aside.csv")["file"]) == ["p777003.psv"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lambda: ward(60, Temp=98.6), "temperature .720 of 720 values; looks like Fahrenheit"),
        (lambda: ward(60, HR=None), "stays have a usable heart_rate"),
        (lambda: ward(60, SepsisLabel=None), r"no SepsisLabel \(60\)"),
        (lambda: ward(40), "Found 40; the floor is icu.contract.min_stays"),
        (lambda: dict.fromkeys(ward(60), sepsis_stay()), "Found 1; the floor"),
        (lambda: ward(60) | dict.fromkeys(ward(9), ""), "9 of 60 stays were set aside"),
        (lambda: {"p000001.psv": "a|b\n1|2\n"}, "no header has the column ICULOS"),
        (lambda: {"p000001.psv": sepsis_stay()[:0]}, "no rows"),
        (lambda: {"a.zip": "", "b.zip": ""}, "None of the source's 2 files"),
    ],
)
def test_a_bad_export_is_refused_with_its_cause(files, cause, tmp_path):
    with pytest.raises(DataRefused, match=cause) as refusal:
        study(tmp_path, files())
    assert "p0000" not in str(refusal.value)


def test_the_users_range_replaces_the_built_in_one(tmp_path):
    files = ward(60)
    done = study(tmp_path, files, ranges={"heart_rate": [60, 115]})
    assert done.results["validate"]["masked"] == {
        "implausible": sum((f["HR"] > 115).sum() for f in files.values())
    }


def test_a_variable_can_be_kept_from_the_models():
    assert "lactate" not in grid_spec(configured(task={"not_features": ["lactate"]})).variable_names


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"contract": {"ranges": {"heartrate": [1, 2]}}}, "Did you mean 'heart_rate'"),
        ({"task": {"not_features": ["lactat"]}}, "Did you mean 'lactate'"),
        ({"task": {"prediction_hour": 24}}, "predicts every hour"),
    ],
)
def test_a_setting_that_cannot_apply_is_an_error(sections, cause):
    with pytest.raises(ConfigError, match=cause):
        grid_spec(configured(**sections))
