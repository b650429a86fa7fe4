"""CLIF, in small exports that are written from its data dictionary."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.icu.hospital import Hospital, observed
from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.icu.config import IcuData
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import FORMATS
from wardflow.icu.sources.formats.clif.stays import UNLISTED
from wardflow.icu.sources.interface import FOR_TRAINING
from wardflow.icu.sources.set_aside import read_set_aside

START = pd.Timestamp("2026-03-14 08:00", tz="UTC")
CLIF = FORMATS["clif"]
CONFIG = IcuData(source={"format": "clif"})


def rows(columns, *cells):
    """A table of hospitalization 1, unless a column says otherwise. Times are given in hours."""
    frame = pd.DataFrame(cells, columns=columns.split())
    for name in frame.columns[frame.columns.str.endswith("_dttm")]:
        frame[name] = START + pd.to_timedelta(frame[name].astype(float), unit="h")
    return frame.assign(hospitalization_id=frame.get("hospitalization_id", "1"))


def adt(*cells):
    return rows("location_category in_dttm out_dttm", *cells).assign(hospital_id="north")


def hospitalization(*cells):
    columns = (
        "hospitalization_id patient_id admission_dttm discharge_dttm discharge_category age_at_admission"
    )
    return rows(columns, *cells)


def export(folder, suffix="parquet", **frames):
    usual = {
        "adt": adt(("icu", 0, 30)),
        "hospitalization": hospitalization(("1", "p", -2, 100, "home", 61)),
        "patient": pd.DataFrame({"patient_id": ["p"], "sex_category": ["Female"], "death_dttm": [None]}),
        "vitals": rows("recorded_dttm vital_category vital_value", (0.5, "heart_rate", 80)),
    }
    folder.mkdir()
    for name, frame in (usual | frames).items():
        getattr(frame, f"to_{suffix}")(folder / f"clif_{name}.{suffix}", index=False)
    return folder


def ingested(folder, forgotten=None, **frames):
    """The one shard, as frames of its stays and events."""
    files, out = Source.scan(export(folder / "export", **frames)), folder / "out"
    out.mkdir()
    forgotten = (
        CLIF.link_forgotten(files, CONFIG.source, FOR_TRAINING, [], forgotten) if forgotten else Forgotten()
    )
    CLIF.ingest(files, CONFIG, Store(folder / "store"), out, forgotten, None)
    ((_, shard),) = tables.read_tables(out)
    return shard.stays.to_pandas(), shard.events.to_pandas()


def values(events, variable, *columns):
    chosen = events[(events["variable"] == variable) & events["absent_reason"].isna()]
    hours = chosen[["measured_s", *columns]] / 3600
    return [(*times, round(float(n), 3)) for times, n in zip(hours.to_numpy(), chosen["number"], strict=True)]


@pytest.mark.parametrize(
    ("moves", "stays"),
    [
        ([("ed", -2, 0), ("ICU", 0, 10), ("icu", 10, 30), ("ward", 30, 100)], [(0, 30)]),
        ([("icu", 0, 10), ("icu", 2, 4), ("icu", 10.01, 30), ("icu", 0, 10)], [(0, 30)]),
        ([("icu", 0, 10), ("procedural", 10, 14), ("icu", 14, 30), ("radiology", 30, 31)], [(0, 30)]),
        ([("procedural", -2, 0), ("icu", 0, 10), ("ward", 10, 11), ("icu", 11, 30)], [(0, 10), (11, 30)]),
        ([("icu", 0, None), ("ward", 20, 50), ("icu", 50, None)], [(0, 20), (50, 100)]),
    ],
    ids=["two units", "overlaps and copies", "theatre", "readmitted", "ends not given"],
)
def test_a_stay_is_an_unbroken_time_in_intensive_care(tmp_path, moves, stays):
    found, _ = ingested(tmp_path, adt=adt(*reversed(moves)))
    bounds = (found[["start", "end"]] - START.tz_localize(None)) / pd.Timedelta(hours=1)
    assert list(bounds.itertuples(index=False, name=None)) == stays
    assert found[["patient_id", "site", "age", "male"]].drop_duplicates().to_numpy().tolist() == [
        ["p", "north", 61, 0]
    ]


def test_each_hospitalization_has_its_own_patient_age_and_values(tmp_path):
    """Ids of patients and of hospitalizations are often both small numbers."""
    admissions = hospitalization(
        ("1", "2", -2, 100, "home", 61), ("2", "1", -2, 100, "home", 40), ("3", "2", 5000, 6000, "home", 62)
    )
    ids = {"hospitalization_id": ["1", "2", "3"]}
    stays, events = ingested(
        tmp_path,
        hospitalization=admissions,
        adt=adt(("icu", 0, 30), ("icu", 0, 30), ("icu", 5500, 5530)).assign(**ids),
        vitals=rows("recorded_dttm vital_value", (1, 71), (1, 72), (5501, 73)).assign(
            vital_category="heart_rate", **ids
        ),
    )
    found = stays.merge(events.astype({"stay_id": "str"}), on="stay_id")
    assert found[["patient_id", "age", "number"]].to_numpy().tolist() == [
        ["2", 61, 71],
        ["1", 40, 72],
        ["2", 62, 73],
    ]


def test_nothing_of_a_forgotten_patient_is_staged_though_their_values_name_only_the_hospitalization(tmp_path):
    ids = {"hospitalization_id": ["1", "2"]}
    stays, _ = ingested(
        tmp_path,
        Forgotten("00" * 32).adding("patient", ["gone"]),
        hospitalization=hospitalization(("1", "p", -2, 100, "home", 61), ("2", "gone", -2, 100, "home", 40)),
        adt=adt(("icu", 0, 30), ("icu", 0, 30)).assign(**ids),
        vitals=rows("recorded_dttm vital_value", (1, 71), (1, 177)).assign(
            vital_category="heart_rate", **ids
        ),
    )
    staged = pd.concat(map(pd.read_parquet, (tmp_path / "store").rglob("*.parquet")))
    assert stays["patient_id"].tolist() == ["p"]
    assert set(staged["patient"]) == {"p", "hospitalization 1"}
    assert set(staged["value"].dropna()) == {"71", "Female"}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_labs_are_those_of_blood_from_their_result_time(tmp_path, suffix):
    labs = rows(
        "lab_category lab_specimen_category lab_order_category lab_value lab_value_numeric reference_unit",
        ("creatinine", "blood/plasma/serum", "bmp", "88", 1.0, "mg/dL"),
        ("creatinine", "urine", "misc", "25", 25, "mg/dL"),
        ("sodium", None, "urine_chemistry", "120", 120, "mmol/L"),
        ("bilirubin", None, "misc", "2", 2, "mg/dL"),
        ("po2_arterial", "plasma_blood", "blood_gas", "90", 90, "mmHg"),
        ("pco2_venous", None, "blood_gas", "50", 50, "mmHg"),
        ("ph_arterial", None, "blood_gas", "7.31", None, "(no units)"),
        ("troponin_t", None, "misc", "<0.01", 10, None),
    )
    times = rows("lab_order_dttm lab_collect_dttm lab_result_dttm", *[(1, 4, 6)] * len(labs))
    _, events = ingested(tmp_path, suffix=suffix, labs=labs.assign(**times))
    events = events[events["source"] == "labs"].set_index("variable")
    assert events["number"].to_dict() == pytest.approx(
        {"creatinine": 1, "pao2": 90, "ph": 7.31, "troponin_t": 0.01}
    )
    assert events["comparator"].dropna().to_dict() == {"troponin_t": "<"}
    assert set(zip(events["measured_s"], events["available_s"], strict=True)) == {(4 * 3600, 6 * 3600)}


def test_a_vital_sign_that_is_entered_late_is_available_late(tmp_path):
    vitals = rows("measured_dttm recorded_dttm vital_value", (1, 3, 37), (None, 5, 38)).assign(
        vital_category="temp_c"
    )
    _, events = ingested(tmp_path, vitals=vitals)
    np.testing.assert_equal(values(events, "temperature", "available_s"), [(1, 3, 37), (5, np.nan, 38)])


def test_treatments_and_orders(tmp_path):
    infusions = rows(
        "admin_dttm med_category mar_action_category med_dose med_route_category",
        (1.5, "norepinephrine", "start", 0.3, "iv"),
        (2.5, "norepinephrine", "dose_change", 0.1, "iv"),
        (3.5, "vasopressin", "start", 0.04, "iv"),
        (4.5, "norepinephrine", "stop", 0.1, "iv"),
        (6.5, "vasopressin", "stop", None, "iv"),
        (12, "epinephrine", "start", 0.1, "inhaled"),
        (13, "albumin", "start", 4, "iv"),
    )
    doses = rows(
        "admin_dttm med_category med_group mar_action_category",
        (2, "cefepime", "CMS_sepsis_qualifying_antibiotics", "given"),
        (9, "cefepime", "cms_sepsis_qualifying_antibiotics", "not_given"),
        (15, "phenylephrine", "vasopressor", "bolus"),
    )
    frames = {
        "medication_admin_continuous": infusions.assign(med_dose_unit="mcg/kg/min"),
        "medication_admin_intermittent": doses.assign(med_dose=1, med_dose_unit="g"),
        "microbiology_culture": rows(
            "collect_dttm result_dttm fluid_category method_category",
            (1, 50, "blood_buffy", "culture"),
            (7, 8, "woundsite", "gram_stain"),
        ),
        "output": rows(
            "recorded_dttm output_group output_category output_volume",
            (3, "urine", "urethral", 50),
            (3, "urine", "nephrostomy", 50),
            (3, "drains", "wound_drain", 400),
        ),
        "respiratory_support": rows(
            "recorded_dttm device_category fio2_set",
            (1, "IMV", 0.6),
            (2, None, 0.5),
            (8, "High Flow NC", None),
        ),
    }
    hospital = Hospital(
        tmp_path / "workspace",
        export(tmp_path / "export", **frames),
        "clif",
        task={"hourly": True, "permit": ["order", "treatment"]},
    )
    grid = hospital.scored()
    running = {
        name: {h: v for h, v in observed(grid, name).items() if v} for name in grid.spec.variable_names
    }
    assert running["vasopressor"] == dict.fromkeys(range(2, 8), 1)
    assert running["norepinephrine"] == {2: 0.3, 3: 0.3, 4: 0.1, 5: 0.1}
    assert (running["antibiotic"], running["culture"], running["urine"]) == ({2: 1}, {1: 1}, {3: 100})
    assert running["fio2"] == {1: 0.6, 2: 0.5}
    assert (min(running["ventilated"]), observed(grid, "ventilated").get(9, 0)) == (1, 0)
    assert "albumin" not in running


def test_a_table_without_its_category_is_refused_by_that_name(tmp_path):
    with pytest.raises(DataRefused, match="lacks the column lab_category"):
        ingested(tmp_path, labs=rows("lab_collect_dttm lab_name lab_value", (1, "NA", "140")))


def test_nights_add_up_and_a_later_one_closes_the_stay(tmp_path):
    (tmp_path / "feed").mkdir()
    admitted = hospitalization(("1", "p", -2, 20, "Still Admitted", 61))
    export(tmp_path / "feed" / "1", adt=adt(("icu", 0, None)), hospitalization=admitted)
    hospital = Hospital(tmp_path / "workspace", tmp_path / "feed", "clif", source={"mode": "incremental"})
    first = hospital.run("ingest").stays("ingest")
    export(
        tmp_path / "feed" / "2",
        adt=adt(("icu", 0, 20), ("icu", 20, 40)),
        hospitalization=hospitalization(("1", "p", -2, 40, "Expired", 61)),
        vitals=rows("recorded_dttm vital_category vital_value", (30, "heart_rate", 120)),
    )
    second = hospital.run("ingest").stays("ingest")
    assert [*first.index, *second.index] == ["1@2026-03-14T08:00:00"] * 2
    assert (first["is_open"].item(), first["died_in_hospital"].isna().item()) == (True, True)
    assert second[["is_open", "end_s", "died_in_hospital"]].to_numpy().tolist() == [[False, 40 * 3600, True]]
    assert hospital.events()["number"].tolist() == [80, 120]


def test_a_database_whose_step_down_beds_count_as_intensive_care(tmp_path):
    files = export(tmp_path / "export", adt=adt(("icu", 0, 30), ("stepdown", 30, 50), ("ward", 50, 100)))
    with closing(sqlite3.connect(tmp_path / "clif.db")) as connection:
        for file in files.iterdir():
            pd.read_parquet(file).to_sql(file.stem.removeprefix("clif_"), connection, index=False)
    beds = {"adt": {"where": {"location_category": ["icu", "stepdown"]}}}
    hospital = Hospital(
        tmp_path / "workspace", f"sqlite:///{tmp_path}/clif.db", "clif", source={"tables": beds}
    )
    assert hospital.run("ingest").stays("ingest")["end_s"].tolist() == [50 * 3600]


def test_the_coma_scale_has_no_total_while_the_verbal_score_is_0(tmp_path):
    """The consortium's own export of MIMIC gives an intubated patient 15."""
    scores = {1: (1, 0, 1, 15), 10: (3, 4, 6, 13), 20: (4, 5, 5, None)}
    parts = ("gcs_eye", "gcs_verbal", "gcs_motor", "gcs_total")
    cells = ((hour, *score) for hour, numbers in scores.items() for score in zip(parts, numbers, strict=True))
    _, events = ingested(
        tmp_path, patient_assessments=rows("recorded_dttm assessment_category numerical_value", *cells)
    )
    assert sorted(values(events, "gcs")) == [(10, 13), (20, 14)]


def test_an_export_without_hospitalizations_is_refused(tmp_path):
    with pytest.raises(DataRefused, match="no rows of `hospitalization`"):
        ingested(tmp_path, hospitalization=hospitalization())


def test_an_export_without_intensive_care_is_refused(tmp_path):
    with pytest.raises(DataRefused, match="location_category"):
        ingested(tmp_path, adt=adt(("ward", 0, 30)))


def test_a_stay_whose_hospitalization_is_not_listed_is_set_aside(tmp_path):
    stays, _ = ingested(
        tmp_path, adt=adt(("icu", 0, 30), ("icu", 0, 30)).assign(hospitalization_id=["1", "2"])
    )
    assert stays["patient_id"].tolist() == ["p"]
    assert [entry.reason for entry in read_set_aside(tmp_path / "out")] == [UNLISTED]
