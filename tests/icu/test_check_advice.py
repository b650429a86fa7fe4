"""Each remedy that `wardflow check` offers for an ICU export, followed."""

import pandas as pd
import pytest
import yaml

from tests.icu.hospital import Hospital, at, event, save, stay, ward
from wardflow.core.errors import DataRefused
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.units import conversion
from wardflow.tasks.check import check_sources

pytestmark = pytest.mark.slow

HEART = [event(hour, "HR", 80) for hour in range(1, 5)]


def advice(study, out):
    """The report's tables by title, its remarks, and the first value that was read of each variable."""
    report = check_sources(study.workspace, out)["icu"]
    values = pd.read_parquet(out / "values.parquet").groupby("variable")["value"].first()
    return (
        {table.title: table.rows for table in report.tables},
        " ".join(report.remarks),
        values.round(2).to_dict(),
    )


def test_advice_on_codes_units_and_features(tmp_path):
    events = [*HEART, event(1, "X17", 18), event(1, "BCX", 1), event(1, "T1", 98.6, "Grad: F")]
    events += [event(1, "CREA", 88.4, "mikromol"), event(1, "K", 40, "tenths")]
    events += [event(hour, "GLU", 5) for hour in range(1, 5)]
    variables = {"heart_rate": ["HR"], "culture": ["BCX"]}
    coded = {"temperature": "T1", "creatinine": "CREA", "potassium": "K", "glucose": "GLU"}
    variables |= {name: {"codes": [code]} for name, code in coded.items()}
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=[stay()], events=events))
    study.section["variables"] = variables
    tables, remarks, values = advice(study.set(), tmp_path / "out")
    assert values == {"heart_rate": 80, "culture": 1} and "add the codes you want to icu.variables" in remarks
    remedies = {name: remedy.split(", ") for name, *_, remedy in tables["doubtful units"]}
    filled = {
        "temperature": remedies["temperature"][0].replace("UNIT", "degF"),
        "creatinine": remedies["creatinine"][0].replace("UNIT", "umol/L"),
        "potassium": remedies["potassium"][1].removeprefix("or ").replace("NUMBER", "0.1"),
        "glucose": remedies["glucose"][0].replace("CODE", "GLU").replace("UNIT", "mmol/L"),
    }
    changes = {name: yaml.safe_load(text) for name, text in filled.items()}
    changes["resp_rate"] = [tables["codes that are not mapped"][0][0]]
    withheld = [name for name, _ in tables["read, but not features; see icu.task.permit"]]
    tables, _, values = advice(study.set(variables=changes, task={"permit": withheld}), tmp_path / "out")
    right = {"temperature": 37, "creatinine": 1, "potassium": 4, "glucose": 90.08, "resp_rate": 18}
    assert values == {"heart_rate": 80, "culture": 1} | right and withheld == ["culture"]
    assert not any(rows for title, rows in tables.items() if "units" in title or "not " in title)


def test_a_unit_that_values_look_like_can_be_declared_by_that_name():
    for name, entry in DICTIONARY.items():
        for unit in entry.other_units:
            found = conversion(unit.name.partition(",")[0], entry.unit, name)
            assert found == pytest.approx((unit.scale, unit.shift), rel=1e-3), (name, unit.name)


def numbers_as_times(study):
    save(study.export, events=[event(str(hour), "HR", 80) for hour in range(1, 5)])
    return "icu.source.time_unit", {"source": {"time_unit": "hours"}}


def events_in_another_zone(study):
    times = [
        f"{pd.Timestamp(at(hour), tz='Asia/Tokyo').tz_convert('UTC'):%Y-%m-%dT%H:%MZ}" for hour in range(1, 5)
    ]
    save(study.export, events=[event(time, "HR", 80) for time in times])
    return "time_zone", {"source": {"time_zone": "Asia/Tokyo"}}


def a_stray_file(study):
    save(study.export, beds={"bed": [1], "ward": ["north"]})
    return "icu.source.ignore", {"source": {"ignore": ["beds"]}}


def many_bad_values(study):
    save(study.export, events=[*HEART, event(5, "HR", "high")])
    return "icu.contract.max_masked", {"contract": {"max_masked": 0.25}}


def many_values_outside(study):
    save(study.export, events=[*HEART, *(event(20 + hour, "HR", 80) for hour in range(76))])
    return "icu.contract.max_outside", {"contract": {"max_outside": 0.96}}


@pytest.mark.parametrize(
    "spoil", [numbers_as_times, events_in_another_zone, a_stray_file, many_bad_values, many_values_outside]
)
def test_the_setting_that_a_refusal_names_ends_it(tmp_path, spoil):
    export = save(tmp_path / "export", stays=[stay()], events=HEART)
    study = Hospital(tmp_path / "study", export, contract={"max_masked": 0.1})
    setting, changes = spoil(study)
    with pytest.raises(DataRefused, match=setting):
        study.run("validate")
    events = study.set(**changes).run("validate").events("validate")
    assert events.loc[events["absent_reason"].isna(), "measured_s"].tolist() == [3600, 7200, 10800, 14400]


def test_a_cohort_that_is_too_small_passes_with_lower_floors_and_then_more_stays(tmp_path):
    stays, events = ward(60, hours=4)
    export = save(tmp_path / "export", stays=stays[:6], events=events[events["stay_id"] < "0006"])
    task = {
        "hourly": False,
        "prediction_hour": 2,
        "outcome": "rule",
        "rule": [{"variable": "ph", "above": 7.35}],
    }
    study = Hospital(tmp_path / "study", export, contract={"min_stays": 50, "min_values": 1000})
    study.section["task"] = task
    refusal = check_sources(study.set().workspace)["icu"].refusal
    assert "icu.contract.min_stays" in refusal and "icu.contract.min_values" in refusal
    study.set(contract={"min_stays": 6, "min_values": 24})
    assert "add stays" in check_sources(study.workspace)["icu"].refusal
    save(export, stays=stays, events=events)
    assert check_sources(study.workspace)["icu"].refusal is None
