"""`init` decides only what the data settle, says so, and leaves the rest as questions whose answers work."""

import logging
import re

import pandas as pd
import pytest
import yaml

from tests.icu.hospital import Hospital, at, event, observed, save, stay
from tests.icu.sources import hospital_shapes as shapes
from tests.stages import run_stages
from tests.support import wardflow
from wardflow.config.decisions import open_choices
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import read_json
from wardflow.core.progress import LOGGER
from wardflow.icu.branch import BRANCH
from wardflow.icu.config import Icu
from wardflow.icu.sources.draft import draft_section
from wardflow.icu.sources.set_aside import FILES
from wardflow.tasks.create import init_workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(LOGGER, "handlers", [caplog.handler])
    monkeypatch.setattr(LOGGER, "propagate", False)
    with caplog.at_level(logging.INFO, LOGGER.name):
        yield caplog


def draft(folder, **frames):
    return draft_section("table", str(save(folder, **frames)))


def first_stay(study, variable):
    return observed(study.scored().take([0]), variable)


def test_an_export_like_eicu(tmp_path, said):
    study = Hospital(tmp_path / "study", shapes.eicu(tmp_path / "export"))
    with pytest.raises(ConfigError, match=r"icu\.task\.tables: .* outcomes \(for hospitaldischargestatus\)"):
        study.run("ingest")
    study.set(task={"tables": "outcomes"}).run("ingest")
    stays = study.stays("ingest")
    assert (
        stays["patient_id"].nunique() == 6
        and set(stays["end_s"]) == {48 * 3600}
        and set(stays["male"]) == {0}
    )
    assert first_stay(study, "sodium") == {3: 140} and first_stay(study, "platelets") == {3: 210}
    assert "sao2" not in study.config.variables
    assert study.config.source.ignore and all(name in said.text for name in study.config.source.ignore)
    assert "'Platelets' is not mapped" in said.text
    assert (
        read_json(study.out("ingest") / FILES)["could_be"]
        .keys()
        .isdisjoint({"Fentanyl (mcg/hr)", "Platelets"})
    )


def test_an_export_like_mimic_iii(tmp_path):
    study = Hospital(tmp_path / "study", shapes.mimic_iii(tmp_path / "export")).run("labels")
    codes = {name: entry.codes for name, entry in study.config.variables.items()}
    assert codes == {"heart_rate": ("211",), "platelets": ("51265",), "male": ("gender",)}
    assert study.stays()["label"].to_dict() == {str(n): int(n % 4 == 0) for n in shapes.STAYS}
    assert first_stay(study, "platelets") == {3: 180}


@pytest.mark.parametrize("write", [shapes.epic, shapes.cerner])
def test_a_vendors_extract(tmp_path, write):
    study = Hospital(tmp_path / "study", write(tmp_path / "export")).run("ingest")
    assert study.stays("ingest")["patient_id"].nunique() == 6
    lactate = study.events().query("variable == 'lactate'")
    assert (
        len(lactate) == 12
        and {*lactate["measured_s"] / 3600} == {3.5}
        and {*lactate["available_s"] / 3600} == {5.5}
    )
    assert first_stay(study, "heart_rate") == {2: 90}


def test_a_lab_is_timed_by_its_collection_and_never_silently_by_its_order(tmp_path):
    times = {"lab_order_dttm": at(1), "lab_collect_dttm": at(4), "lab_result_dttm": at(6)}
    row = {"stay_id": "s1", "lab_name": "Lactate", "lab_value_numeric": 3.1, "reference_unit": "mmol/L"}
    study = Hospital(tmp_path / "study", save(tmp_path / "a", labs=[row | times], stays=[stay()])).run(
        "ingest"
    )
    assert study.events()[["measured_s", "available_s"]].to_numpy().tolist() == [[4 * 3600, 6 * 3600]]
    only_ordered = draft(tmp_path / "b", labs=[row | {"lab_order_dttm": at(1)}], stays=[stay()])
    assert list(open_choices(only_ordered)) == ["source.tables.events.columns.time"]


@pytest.mark.parametrize(("unit", "per_hour"), [("minutes", 60), ("milliseconds", 3_600_000)])
def test_the_unit_of_numbered_times_is_asked_for_and_the_answer_works(tmp_path, unit, per_hour):
    start = 2400 * per_hour  # counted from the patient's first admission
    export = save(
        tmp_path / "export",
        admissions=[
            {"patientid": 1, "admissionid": 7, "admittedat": start, "dischargedat": start + 30 * per_hour}
        ],
        items=[{"admissionid": 7, "item": "HR", "value": 90, "measuredat": start + 2 * per_hour}],
    )
    workspace, questions = init_workspace(tmp_path / "study", {"icu": ("table", str(export))})
    assert list(questions) == ["icu.source.time_unit"]
    with pytest.raises(ConfigError, match=r"icu\.source\.time_unit: .*minutes"):
        workspace.params()
    text = workspace.params_file.read_text()
    workspace.params_file.write_text(re.sub(r"time_unit: .*", f"time_unit: {unit}", text))
    run_stages(workspace, "icu_ingest")
    read = pd.read_parquet(workspace.data / "icu" / "ingest" / "events")
    assert read["measured_s"].tolist() == [2 * 3600]

    # Scoring in another format asks too, unless the version has answered for the same columns.
    with pytest.raises(ConfigError, match=r"(?s)wardflow remap.*icu\.source\.time_unit"):
        BRANCH.in_format(Icu(source={"format": "omop"}), "table", str(export))
    from_sql = workspace.params().icu.changed({"source": {"format": "sql"}})
    assert BRANCH.in_format(from_sql, "table", str(export)).source.time_unit == unit


@pytest.mark.parametrize(
    ("column", "unit"),
    [("hour", "hours"), ("minutes_since_admission", "minutes"), ("offset", None), ("time", None)],
)
def test_only_a_name_settles_the_unit_of_time(tmp_path, column, unit):
    found = draft(tmp_path, vitals=[{"patient_id": 1, column: 5, "HR": 80}])
    assert found["source"]["time_unit"] == unit if unit else "source.time_unit" in open_choices(found)


def test_with_no_patient_column_training_asks_and_each_answer_works(tmp_path):
    stays = (
        pd.DataFrame([stay("s1"), stay("s2")]).assign(patient_id="a").rename(columns={"patient_id": "who"})
    )
    rows = [event(1, "HR", 80, stay=name) | {"patient_id": "a"} for name in ("s1", "s2")]
    export = save(tmp_path / "export", stays=stays, events=rows)
    assert list(open_choices(draft_section("table", str(export)))) == ["source.patients_repeat"]
    for answer in (None, True):
        study = Hospital(tmp_path / "study", export, source={"patients_repeat": answer})
        with pytest.raises(DataRefused, match=r"icu\.source\.patients_repeat"):
            study.run("ingest")
    assert len(study.scored().stays) == 2
    assert (
        study.set(source={"patients_repeat": False}).run("ingest").stays("ingest")["patient_id"].nunique()
        == 2
    )
    study.set(source={"patients_repeat": None, "tables": {"stays": {"columns": {"patient": "who"}}}})
    assert set(study.run("ingest").stays("ingest")["patient_id"]) == {"a"}


def test_rival_columns_are_asked_about(tmp_path):
    stays = [stay(name, mrn="same") for name in ("s1", "s2")]
    found = draft(tmp_path, stays=stays, events=[{"stay_id": "s1", "time": at(1), "code": "HR", "wert": 80}])
    assert set(open_choices(found)) == {
        "source.tables.events.columns.value",
        "source.tables.stays.columns.patient",
        "source.tables.outcomes.columns.patient",
    }


@pytest.mark.parametrize(
    ("name", "value", "unit", "variable"),
    [
        ("Na", 140, "mmol/L", "sodium"),
        ("N/A", 140, None, None),
        ("Sodium", 40, "mmol/L", None),
        ("Platelets", 1, "pack", None),
        ("Platelets (mL)", 250, None, None),
        ("Potassium", 10, "mEq", None),
        ("HR", 5000, None, None),
        ("Bilirubin", 12, "µmol/L", "bilirubin_total"),
        ("Bilirubin", 12, None, None),
        ("Ca", 1.15, "mmol/L", None),
        ("Lactate", "ordered", None, None),
        ("Temp", "37,1", None, "temperature"),
    ],
)
def test_a_name_is_mapped_only_if_unit_and_values_agree(tmp_path, name, value, unit, variable):
    found = draft(tmp_path, events=[event(hour, name, value, unit) for hour in range(12)], stays=[stay()])
    assert list(found["variables"]) == [variable or "age"]


def test_a_code_that_two_tables_use_for_different_things_is_not_mapped(tmp_path):
    vital, lab = (event(1, "8", 90) | {"description": name} for name in ("Pulse", "Lipase"))
    assert "heart_rate" not in draft(tmp_path, labs=[lab], vitals=[vital], stays=[stay()])["variables"]


def test_the_advice_on_doubted_names_works(tmp_path, said):
    rows = [event(hour, *pair) for hour in range(12) for pair in (("Bilirubin", 17.1), ("Temp", 98.6))]
    study = Hospital(tmp_path / "study", save(tmp_path / "export", events=rows, stays=[stay(sex=2)]))
    for setting in ("bilirubin_total, and", "temperature.units", "male, and"):
        assert f"icu.variables.{setting}" in said.text
    assert not first_stay(study, "temperature")
    study.set(
        variables={
            "bilirubin_total": {"codes": ["Bilirubin"], "units": {"Bilirubin": "umol/L"}},
            "temperature": {"units": {"Temp": "degF"}},
            "male": {"codes": ["sex"], "words": {"1": 1, "2": 0}},
        }
    )
    assert first_stay(study, "bilirubin_total")[5] == 1 and first_stay(study, "temperature")[5] == 37
    assert study.run("ingest").stays("ingest")["male"].tolist() == [0]


def test_suggestions_agree_with_unit_and_values(tmp_path):
    rows = [
        event(1, "Kreatinin", 88, "µmol/L"),
        event(1, "LAB_K", 4.1),
        event(1, "Fentanyl (mcg/hr)", 75),
        event(1, "Morphine 2 mg", 2),
        event(1, "Heart rate alarm high", 120, "bpm"),
        event(1, "Sodium chloride", 125),
        event(1, "Platelets pooled", 250, "mL"),
        event(1, "Lactate dehydrogenase", 250),
    ]
    study = Hospital(tmp_path / "study", save(tmp_path / "export", events=rows, stays=[stay()])).run("ingest")
    assert read_json(study.out("ingest") / FILES)["could_be"] == {
        "Kreatinin": "creatinine",
        "LAB_K": "potassium",
    }


def test_a_file_that_is_not_read_is_named_and_can_be_added(tmp_path, said):
    extra = [{"fall": "s1", "wann": at(2), "Lactate": 3}]
    export = save(tmp_path / "export", events=[event(1, "HR", 80)], stays=[stay()], gas_0012345=extra)
    study = Hospital(tmp_path / "study", export)
    assert "gas_*.csv" in said.text and "0012345" not in said.text
    tables = {"gas": {"columns": {"stay": "fall", "time": "wann"}}}
    study.set(source={"ignore": [], "tables": tables}, variables={"lactate": {}})
    assert list(first_stay(study, "lactate").values()) == [3]


def test_init_asks_for_the_encoding_and_writes_a_short_file(tmp_path):
    export = save(tmp_path / "export", events=[event(1.5, "Temp", 98.6, "°F")], stays=[stay()])
    (export / "events.csv").write_bytes((export / "events.csv").read_text(encoding="utf-8").encode("cp1252"))
    first = wardflow("init", tmp_path / "first", "--icu", f"table={export}")
    assert "--encoding" in first.stderr and "icu.source.tables.events.columns.time" in first.stdout
    second = wardflow("init", tmp_path / "study", "--icu", f"table={export}", "--encoding", "cp1252")
    assert "time=charttime" in second.stderr and "???" not in second.stdout
    text = (tmp_path / "study" / "params.yaml").read_text()
    written = yaml.safe_load(text)["icu"]
    assert written["source"]["encoding"] == "cp1252" and "temperature" in written["variables"]
    assert sum(not line.lstrip().startswith("#") for line in text.splitlines()) <= 40
