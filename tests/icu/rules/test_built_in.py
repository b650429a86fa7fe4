"""The built-in scores and outcomes, against their definitions and the MIMIC Code Repository."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from tests.icu.hospital import at
from tests.icu.rules.charts import Charts, hospital, row, series
from tests.support import REPOSITORY
from wardflow.cli.main import app
from wardflow.core.errors import ConfigError
from wardflow.core.workspace import Workspace
from wardflow.icu.config import IcuData
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.outcomes import reasons
from wardflow.icu.report.data import sections
from wardflow.icu.rules import built_in
from wardflow.icu.rules.printing import definitions
from wardflow.icu.scoring.input_survey import survey
from wardflow.icu.scoring.observer import icu_labels
from wardflow.icu.scoring.remapping import require_same_inputs
from wardflow.icu.sources.catalog import format_of
from wardflow.tasks.check import check_sources

pytestmark = pytest.mark.slow

_GAS = [row(1, "fio2", 0.8), row(2, "pao2", 70)]
_LOW_PLATELETS = row(20, "platelets", 90)
_LONG = {"outtime": at(200)}


def test_sofa(tmp_path):
    points = {
        "not ventilated": (_GAS, 2),
        "ventilated": ([*_GAS, row(1, "ventilated", 1)], 4),
        "extubated": ([*_GAS, row(0.5, "ventilated", 1), row(1, "ventilated", 0)], 2),
        "on the cuts": ([row(1, "platelets", 150), row(1, "bilirubin_total", 1.2), row(1, "map", 70)], 1),
        "low dose": ([row(1, "norepinephrine", 0.1, until=3), row(1, "map", 50)], 3),
        "high dose": ([row(1, "dopamine", 16, until=3), row(1, "gcs", 9)], 7),
        "a day apart": ([row(1, "gcs", 3), row(26, "creatinine", 3.5)], 4),
        "before the stay": ([row(-2, "platelets", 10), row(-2, "dopamine", 3, until=1)], 2),
        "in micromoles": ([row(1, "bilirubin_total", "20 umol/L"), row(1, "creatinine", "171 umol/L")], 3),
        "more micromoles": ([row(1, "bilirubin_total", "102 umol/L"), row(1, "creatinine", "300 umol/L")], 6),
        "most micromoles": ([row(1, "bilirubin_total", "204 umol/L"), row(1, "creatinine", "441 umol/L")], 7),
        "under the cuts": ([row(1, "bilirubin_total", 11.9), row(1, "creatinine", 3.4)], 5),
        "no urine": (series("urine", [8] * 24), 4),
        "too soon to tell": ([*series("urine", [8] * 23), row(1, "gcs", 15)], 0),
    }
    found = Charts(tmp_path, {name: rows for name, (rows, _) in points.items()}).hourly("sofa")
    assert found.groupby(level=0).max().to_dict() == {name: sofa for name, (_, sofa) in points.items()}


def test_sepsis(tmp_path):
    rows = {
        "culture first": [row(30, "culture"), row(102, "antibiotic"), _LOW_PLATELETS],
        "antibiotic too late": [row(30, "culture"), row(102.1, "antibiotic"), _LOW_PLATELETS],
        "antibiotic first": [row(30, "antibiotic"), row(54, "culture"), _LOW_PLATELETS],
        "culture too late": [row(30, "antibiotic"), row(54.1, "culture"), _LOW_PLATELETS],
        "failure follows": [row(5, "culture"), row(6, "antibiotic"), _LOW_PLATELETS],
        "failure long before": [row(93, "culture"), row(94, "antibiotic"), _LOW_PLATELETS],
        "no failure": [row(5, "culture"), row(6, "antibiotic"), row(6, "platelets", 140)],
        "at admission": [row(-5, "culture"), row(6, "antibiotic"), row(-2, "platelets", 40)],
        "before admission": [row(-3, "culture"), row(-2, "antibiotic"), row(-3, "platelets", 80)],
        "second culture": [
            row(10, "culture"),
            row(60, "culture"),
            row(62, "antibiotic"),
            row(65, "platelets", 80),
        ],
        "during a course": [row(5, "antibiotic", until=100), row(60, "culture"), row(62, "platelets", 80)],
        "after a course": [row(5, "antibiotic", until=9), row(60, "culture"), row(62, "platelets", 80)],
        "no part of sofa": [row(5, "culture"), row(6, "antibiotic")],
    }
    assert Charts(tmp_path, rows, dict.fromkeys(rows, _LONG)).verdicts(outcome="sepsis-3") == {
        "culture first": 30,
        "antibiotic first": 30,
        "failure follows": 20,
        "at admission": reasons.TOO_EARLY,
        "before admission": reasons.TOO_EARLY,
        "second culture": 65,
        "during a course": 62,
        "no part of sofa": reasons.NOT_MEASURED,
    }


def test_kidney_injury(tmp_path):
    weighed = [row(40, "weight", 100)]
    rows = {
        "chronic": series("creatinine", [4.5, 4.6], step_hours=24),
        "acute on chronic": series("creatinine", [4.5, 4.8], step_hours=24),
        "doubled": [row(-100, "creatinine", 0.8), row(10, "creatinine", 1.2), row(30, "creatinine", 1.6)],
        "little urine": weighed + series("urine", [40] * 30),
        "none": weighed + series("urine", [0] * 13),
        "dialysed": [row(1, "creatinine", 1), row(9, "renal_replacement", until=13)],
        "before": [row(-50, "creatinine", 1), row(-30, "creatinine", 3)],
        "blind": series("heart_rate", [80]),
        "lone creatinine": [row(2, "creatinine", 6)],
        "lone, with urine": [row(2, "creatinine", 6), *weighed, *series("urine", [200] * 30)],
        "lone and normal": [row(2, "creatinine", 0.9), *weighed, *series("urine", [200] * 30)],
        "never weighed": series("urine", [15] * 30),
        "weighed late": [row(0.2, "admission_weight", 100), *series("urine", [40] * 30)],
        "six hours": weighed + series("urine", [200] * 10 + [40] * 6 + [200] * 10),
        "twelve hours": weighed + series("urine", [900] * 10 + [0] * 12 + [900] * 10),
        "gap": weighed + series("urine", [100] * 10) + series("urine", [100] * 18, first_hour=30),
        "every quarter": weighed + series("urine", [13] * 100, step_hours=0.25),
        "by 26.5": series("creatinine", ["80 umol/L", "106.5 umol/L"]),
        "by 26": series("creatinine", ["80 umol/L", "106 umol/L"]),
        "to 353.6": series("creatinine", ["300 umol/L", "353.6 umol/L"]),
    }
    charts = Charts(tmp_path, rows)
    blind = dict.fromkeys(["blind", "lone creatinine", "never weighed"], reasons.NOT_MEASURED)
    blind["lone, with urine"] = reasons.NOT_SETTLED
    third = blind | {"before": reasons.TOO_EARLY, "acute on chronic": 25, "none": 12, "dialysed": 9}
    third |= {"twelve hours": 22, "to 353.6": 2}
    assert charts.verdicts(outcome="aki", stage=3) == third
    second = {"doubled": 30, "little urine": 13, "weighed late": 13}
    assert charts.verdicts(outcome="aki", stage=2) == third | second
    first = {"doubled": 10, "six hours": 16, "twelve hours": 16, "by 26.5": 2}
    first |= dict.fromkeys(["little urine", "weighed late", "none"], 6)
    assert charts.verdicts(outcome="aki") == third | first


def test_a_label_sees_the_labs_of_the_patients_stay_in_the_week_before(tmp_path):
    starts = {"first": 0, "soon": 60, "other": 60, "late": 300}
    spans = {
        name: {"patient_id": "q" if name == "other" else "p", "intime": at(hour), "outtime": at(hour + 30)}
        for name, hour in starts.items()
    }
    values = {"first": 1, "soon": 2.5, "other": 2.5, "late": 6}
    rows = {name: series("creatinine", [values[name]] * 2, hour + 5, 15) for name, hour in starts.items()}
    assert Charts(tmp_path, rows, spans).verdicts(outcome="aki", stage=2) == {"soon": 5}


def test_any_mapped_vasopressor_shows_shock(tmp_path):
    septic = [row(5, "culture"), row(6, "antibiotic"), row(10, "lactate", 3)]
    rows = {drug: [*septic, row(12, drug, 1, until=20)] for drug in ("VP", "dopamine", "dobutamine")}
    rows["no lactate"] = [*septic[:2], row(12, "VP", 1, until=20)]
    rows["old lactate"] = [row(-20, "lactate", 1), *rows["no lactate"]]
    rows["normal lactate"] = [row(15, "lactate", 1), *rows["no lactate"]]
    rows["no shock"] = septic[:2]
    variables = {
        "vasopressor": ["VP"],
        **{name: {} for name in ("dopamine", "dobutamine", "culture", "antibiotic", "lactate")},
    }
    charts = Charts(tmp_path, rows, variables=variables | {"heart_rate": {}})
    unsettled = dict.fromkeys(["no lactate", "old lactate"], reasons.NOT_SETTLED)
    assert charts.verdicts(outcome="septic-shock") == {"VP": 12, "dopamine": 12} | unsettled


def test_the_monitor_takes_no_labels_from_an_export_that_lacks_the_rules_inputs(tmp_path):
    charts = Charts(tmp_path, {"a": [*series("platelets", [90] * 20), row(5, "antibiotic")]})
    config = charts.config(task={"outcome": "sepsis-3"})
    assert icu_labels(charts.study.out("ingest"), config, grid_spec(config)).empty


def test_long_stay_and_readmission(tmp_path):
    spans = {
        "first": {"patient_id": "p", "outtime": at(47.5)},
        "back": {"patient_id": "p", "intime": at(100), "outtime": at(268)},
        "much later": {"patient_id": "p", "intime": at(1000), "outtime": at(1167)},
        "moved": {"patient_id": "q"},
        "moved to": {"patient_id": "q", "intime": at(48.5), "outtime": at(90)},
        "died": {"deathtime": at(48)},
    }
    rows = {
        name: [row(0, "heart_rate", 80) | {"time": span.get("intime", at(0))}] for name, span in spans.items()
    }
    charts = Charts(tmp_path, rows, spans)
    assert charts.verdicts(outcome="long-stay") == {"back": 168}
    assert charts.verdicts(outcome="readmission") == {
        "first": 100,
        "much later": reasons.PAST_THE_EXPORT,
        "moved": reasons.TRANSFERRED,
        "died": reasons.DIED_IN_THE_UNIT,
    }
    assert "first" not in charts.verdicts(outcome="readmission", horizon_hours=48)
    study = charts.study.set(task={"outcome": "readmission"}).run()
    for grid in (study.grid(), study.scored()):
        predicted = dict(zip(grid.stays["stay_id"], grid.hour[grid.predict], strict=True))
        assert (predicted["first"], predicted["back"]) == (48, 168)
    monitored = icu_labels(study.out("ingest"), study.config, grid.spec)
    assert monitored.loc[monitored["label"] == 1, ["stay_id", "hour"]].to_numpy().tolist() == [["first", 48]]


@pytest.mark.parametrize("name", definitions())
def test_what_is_printed_is_what_is_built_in(name):
    source, section = {"format": "table", "path": "."}, yaml.safe_load(definitions()[name])["icu"]
    own = {"task": {"outcome": name}} if name in built_in.OUTCOMES else {"variables": {name: {}}}
    printed, named = (IcuData(source=source, **keys) for keys in (section, own))
    assert grid_spec(printed).variables == grid_spec(named).variables
    assert printed.task.conditions == named.task.conditions
    assert {**vars(grid_spec(printed).task), "name": ""} == {**vars(grid_spec(named).task), "name": ""}


def test_the_command_prints_a_definition():
    assert CliRunner().invoke(app, ["definition", "aki"]).stdout == definitions()["aki"]


@pytest.mark.parametrize("name", ["sepsis-3", "aki"])
def test_earlier_values_are_features_and_what_clinicians_do_is_not(name):
    spec = grid_spec(IcuData(source={"format": "mimic-iv"}, task={"outcome": name}))
    assert {"map", "creatinine", "urine", "platelets", "weight"} <= set(spec.variable_names)
    assert {variable.group for variable in spec.variables} == {
        "vital",
        "lab",
    } and "sofa" not in spec.variable_names


def test_an_outcome_covers_its_stage_its_parts_and_their_codes():
    def outcome(stage=None, **variables):
        task, variables = {"outcome": "aki", "stage": stage}, {"creatinine": {}, "urine": {}} | variables
        config = IcuData(source={"format": "table"}, task=task, variables=variables)
        return format_of(config.source).outcome(config)

    assert outcome().differences(outcome(1, lactate="LAC")) == []
    assert outcome().differences(outcome(2)) == ["task.stage"]
    assert outcome().differences(outcome(urine="UO")) == ["variables.urine"]
    assert "variables.kdigo_urine" in outcome().differences(outcome(kdigo_urine={"derive": "urine"}))


def test_the_manuals_own_outcome(tmp_path):
    page = (REPOSITORY / "docs/icu-rules.md").read_text()
    section = yaml.safe_load(re.findall(r"(?ms)^```yaml\n(.*?)^```", page)[1])["icu"]
    vitals = [row(1, "heart_rate", 120), row(0.5, "sbp", 80)]
    lactate = series("lactate", [1, 2.5], step_hours=5)
    rows = {
        "shock": vitals + lactate + series("map", [60] * 3, first_hour=8),
        "brief": vitals + lactate + series("map", [60, 60, 70], first_hour=8),
    }
    study = hospital(tmp_path, rows, **section).run()
    grid = study.grid()
    assert grid.stays.set_index("stay_id")["onset_hour"].dropna().to_dict() == {"shock": 10}
    for found in (grid, study.scored()):
        assert found.values[1, found.spec.variable_names.index("shock_index")] == 1.5
    assert icu_labels(study.out("ingest"), study.config, grid.spec)["label"].sum() == 6
    report = sections({step: study.summary(step) for step in ("ingest", "validate", "labels", "grid")})
    text = " ".join(block.striptags() for part in report for block in part.blocks)
    assert "Lactatethe label0yes" in text and "Vasopressorthe label2no" in text


def test_a_version_needs_the_parts_of_its_derived_features(tmp_path):
    variables = {"heart_rate": {}, "sofa_cardiovascular": {}}
    rows = {"a": [row(1, "heart_rate", 80), row(1, "dopamine", 3, until=2)]}
    charts = Charts(tmp_path, rows, variables=variables, task={"permit": ["sofa_cardiovascular"]})
    trained = charts.config()
    contract = survey(charts.study.out("ingest"), grid_spec(trained), {"a"})
    assert contract.tables == {"events": ["heart_rate", "sofa_cardiovascular"]}
    require_same_inputs(trained, trained, contract)
    with pytest.raises(ConfigError, match="does not map"):
        require_same_inputs(trained, charts.config(variables={"heart_rate": {}}), contract)


def test_agreement_with_the_mimic_code_repository(real_data, tmp_path):
    folder, concepts = real_data("mimic-iv-demo"), real_data("mimic-iv-concepts")
    models = {"kidney": {"task": {"outcome": "aki", "stage": 2}}}
    params = {"source": {"format": "mimic-iv", "path": str(folder)}, "task": {"outcome": "sepsis-3"}}
    (study := tmp_path / "study").mkdir()
    (study / "params.yaml").write_text(yaml.safe_dump({"icu": params | {"models": models}}))
    check_sources(Workspace(study), tmp_path / "out")
    stays, values = (pd.read_parquet(tmp_path / f"out/{name}.parquet") for name in ("stays", "values"))
    ids = pd.read_csv(concepts / "stays.csv")["stay_id"]
    start = pd.read_csv(folder / "icu/icustays.csv.gz", index_col="stay_id", parse_dates=["intime"])["intime"]
    sepsis, kidney, sofa = (
        pd.read_csv(concepts / f"{name}.csv", index_col="stay_id")
        for name in ("sepsis3", "kdigo_stages", "sofa")
    )
    onsets = {
        "icu": sepsis[["suspected_infection_time", "sofa_time"]].max(axis=1),
        "kidney": kidney.loc[kidney["aki_stage"] >= 2, "charttime"].groupby("stay_id").min(),
    }
    for model, times in onsets.items():
        theirs = ((pd.to_datetime(times) - start) / pd.Timedelta(hours=1)).clip(lower=0).reindex(ids)
        ours = stays[stays["model"] == model].astype({"stay_id": int}).set_index("stay_id").reindex(ids)
        assert (ours["label"] == theirs.notna()).mean() >= 0.93
        assert ((ours["onset_hour"] - theirs).dropna().abs() <= 2).mean() >= 0.9
    highest = values[values["variable"] == "sofa"].astype({"stay_id": int}).groupby("stay_id")["value"].max()
    assert np.mean((highest - sofa.groupby("stay_id")["sofa_24hours"].max()).reindex(ids).abs() <= 1) >= 0.9
