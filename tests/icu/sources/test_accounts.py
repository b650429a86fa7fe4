"""Rows read equal rows used plus rows left out, in every format."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.icu.exports import sepsis_stay, write
from tests.icu.hospital import START, Hospital, at, event, save, stay
from wardflow.core.files import read_json
from wardflow.icu.sources import accounts as why
from wardflow.icu.sources.exports.statics import AFTER_THE_STAY
from wardflow.icu.sources.formats import FORMAT_NAMES
from wardflow.icu.sources.set_aside import FILES
from wardflow.icu.sources.tables import NO_STAY, NO_TIME

# In each format: two heart rates, one of them twice, a row of another code, and one of an unknown patient.
ROWS = [(1, 1, True, 80), (1, 2, True, 90), (1, 2, True, 90), (1, 3, False, 5), (9, 1, True, 70)]
FATES = {"read": 5, "used": 2, "left_out": {why.REPLACED: 1, why.UNMAPPED: 1, NO_STAY: 1}}


def accounts(study):
    """Those of the study's export, each of which must balance."""
    found = read_json(study.run("ingest").out("ingest") / FILES)["accounts"]
    for name, account in found.items():
        assert min(account["used"], *account["left_out"].values(), 0) == 0, name
        assert account["read"] == account["used"] + sum(account["left_out"].values()), name
    return found


def long_rows(columns, code, other, **fixed):
    rows = [(who, at(hour), code if is_mapped else other, value) for who, hour, is_mapped, value in ROWS]
    return pd.DataFrame(rows, columns=columns.split()).assign(**fixed)


def table(folder):
    return save(folder, stays=[stay("1")], events=long_rows("stay_id charttime code value", "HR", "mood"))


def sql(folder):
    with closing(sqlite3.connect(folder.with_suffix(".db"))) as connection:
        for path in table(folder).iterdir():
            pd.read_csv(path).to_sql(path.stem, connection, index=False)
    return f"sqlite:///{folder.with_suffix('.db')}"


def mimic_iv(folder):
    events = long_rows("subject_id charttime itemid valuenum", 220045, 1)
    ids = {"subject_id": [1], "hadm_id": 1}
    return save(
        folder,
        patients={"subject_id": [1], "gender": "F", "anchor_age": 60, "anchor_year": 2026, "dod": None},
        admissions=ids | {"admittime": at(-1), "dischtime": at(50), "deathtime": None},
        icustays=ids | {"stay_id": 1, "intime": at(0), "outtime": at(12)},
        chartevents=events.assign(stay_id=events["subject_id"]),
    )


def meds(folder):
    bounds = pd.DataFrame(
        {"subject_id": 1, "time": [at(0), at(12)], "code": ["ICU_ADMISSION", "ICU_DISCHARGE"]}
    )
    rows = pd.concat([bounds, long_rows("subject_id time code numeric_value", "heart_rate", "mood")])
    (folder / "data").mkdir(parents=True)
    rows.assign(time=pd.to_datetime(rows["time"])).to_parquet(folder / "data" / "0.parquet", index=False)
    return folder


def omop(folder):
    visit = {"visit_occurrence_id": [1], "person_id": 1, "visit_concept_id": 9201}
    return save(
        folder,
        person={"person_id": [1], "year_of_birth": 1960, "gender_concept_id": 8532},
        visit_occurrence=visit | {"visit_start_datetime": at(0), "visit_end_datetime": at(12)},
        measurement=long_rows(
            "person_id measurement_datetime measurement_concept_id value_as_number", 3027018, 1
        ),
    )


def fhir(folder):
    def moment(hour):
        return pd.Timestamp(at(hour), tz="UTC").isoformat()

    period = {"start": moment(0), "end": moment(12)}
    visit = {"class": {"code": "IMP"}, "subject": {"reference": "Patient/1"}, "period": period}
    resources = [{"resourceType": "Patient", "id": "1"}, {"resourceType": "Encounter", "id": "1", **visit}]
    resources += [
        {
            "resourceType": "Observation",
            "id": f"{who}-{hour}",
            "status": "final",
            "subject": {"reference": f"Patient/{who}"},
            "code": {"coding": [{"system": "http://loinc.org", "code": "8867-4" if is_mapped else "0000-0"}]},
            "effectiveDateTime": moment(hour),
            "valueQuantity": {"value": value},
        }
        for who, hour, is_mapped, value in ROWS
    ]
    return write(folder, {"all.ndjson": "\n".join(map(json.dumps, resources))})


def clif(folder):
    visit = {"hospitalization_id": [1], "patient_id": 1, "discharge_category": "home", "age_at_admission": 60}
    return save(
        folder,
        clif_patient={"patient_id": [1], "sex_category": "Female", "death_dttm": None},
        clif_hospitalization=visit | {"admission_dttm": at(-1), "discharge_dttm": at(50)},
        clif_adt={
            "hospitalization_id": [1],
            "location_category": "icu",
            "in_dttm": at(0),
            "out_dttm": at(12),
        },
        clif_vitals=long_rows(
            "hospitalization_id recorded_dttm vital_category vital_value", "heart_rate", "mood"
        ),
    )


def sepsis_2019(folder):
    twice, broken = sepsis_stay(hours=3).iloc[[0, 1, 1, 2]], sepsis_stay(hours=2, ICULOS="soon")
    return write(folder, {"p1.psv": twice, "p2.psv": broken})


def mortality_2012(folder):
    rows = (
        "00:00,RecordID,1 00:00,Age,54 00:00,Age,54 00:00,Height,-1 03:00,Height,170 01:00,HR,80 02:00,Mood,3"
    )
    files = {"1.txt": "Time,Parameter,Value\n" + rows.replace(" ", "\n")}
    return write(folder, files | {"Outcomes.txt": "RecordID,In-hospital_death\n1,0\n1,0\n2,1\n"})


EXPORTS = {
    "table": (table, [FATES]),
    "sql": (sql, [FATES]),
    "mimic-iv": (mimic_iv, [FATES]),
    # A stay's bounds stand among the events, where their codes are not mapped.
    "meds": (meds, [FATES | {"read": 7, "left_out": FATES["left_out"] | {why.UNMAPPED: 3}}]),
    "omop": (omop, [FATES]),
    "fhir": (fhir, [FATES]),
    "clif": (clif, [FATES]),
    "sepsis-2019": (sepsis_2019, [{"read": 6, "used": 3, "left_out": {why.REPEATED: 1, why.SET_ASIDE: 2}}]),
    "mortality-2012": (
        mortality_2012,
        [
            {"read": 3, "used": 1, "left_out": {why.REPEATED: 1, NO_STAY: 1}},
            {
                "read": 7,
                "used": 3,
                "left_out": dict.fromkeys([why.REPLACED, why.NO_VALUE, why.AFTER_ADMISSION, why.UNMAPPED], 1),
            },
        ],
    ),
}


@pytest.mark.parametrize("form", FORMAT_NAMES)
def test_every_row_is_used_or_left_out_for_one_reason(tmp_path, form):
    make, expected = EXPORTS[form]
    found = list(accounts(Hospital(tmp_path / "study", make(tmp_path / "export"), form)).values())
    assert [account for account in expected if account not in found] == [], found


def test_planted_faults_are_each_counted_once(tmp_path):
    """A blood pressure is one row, though it gives two values."""
    random = np.random.default_rng(0)
    kinds = {
        "used": lambda hour: [event(hour, "BP", "120/80")],
        why.NO_CODE: lambda hour: [event(hour, None, 80)],
        why.UNMAPPED: lambda hour: [event(hour, "mood", 80)],
        why.NO_VALUE: lambda hour: [event(hour, "BP", None)],
        why.NO_ID: lambda hour: [event(hour, "BP", "120/80", stay=None)],
        NO_TIME: lambda hour: [event("noon", "BP", "120/80")],
        NO_STAY: lambda hour: [event(hour, "BP", "120/80", stay="other")],
        why.SET_ASIDE: lambda hour: [event(hour, "BP", "120/80", stay="backwards")],
        why.AFTER_AS_OF: lambda hour: [event(hour, "BP", "120/80", stored=1000)],
        why.NOT_WANTED: lambda hour: [event(hour, "BP", "120/80", "test")],
        why.RETRACTED: lambda hour: [event(hour, "BP", "120/80", status="cancelled")],
    }
    counts = dict(zip(kinds, random.integers(1, 9, len(kinds)).tolist(), strict=True))
    hours = iter(np.arange(1, 200) / 20)
    rows = [row for kind, count in counts.items() for _ in range(count) for row in kinds[kind](next(hours))]
    rows += [event(11, "BP", "120/80", key="a"), event(11, "BP", None, key="a", status="deleted"), rows[0]]
    stays = [stay(), stay(), stay("backwards", 5, 0), stay(None) | {"patient_id": None}]
    export = save(tmp_path / "export", stays=stays, events=random.permutation(rows).tolist())
    source = {
        "as_of": str((START + pd.Timedelta(days=2)).date()),
        "tables": {"events": {"where": {"unit": [""]}}},
    }
    study = Hospital(tmp_path / "study", export, source=source, variables={"sbp": ["BP"], "dbp": ["BP"]})
    with (export / "events.csv").open("a") as file:
        file.write(
            "s1,a,b,c,d,e,f,g,h,i,j\n" + f"\n,,,,,,,\n# a comment\ns1,{at(11.5)},mood,1,,,,\nTotal,,,1,,,,\n"
        )
    counts |= {why.RETRACTED: counts[why.RETRACTED] + 1, why.UNMAPPED: counts[why.UNMAPPED] + 1}
    found, used = accounts(study), counts.pop("used")
    assert found["events"] == {
        "read": len(rows) + 6,
        "used": used,
        "left_out": counts | {why.REPLACED: 2, why.RAGGED: 1, why.NOT_DATA: 4},
    }
    assert len(study.events()) == 2 * used
    assert found["stays"] == {
        "read": 4,
        "used": 1,
        "left_out": {why.REPEATED: 1, why.SET_ASIDE: 1, why.NO_ID: 1},
    }


def test_a_wide_table_is_counted_by_the_cell(tmp_path):
    vitals = {
        "stay_id": "s1",
        "charttime": [at(1), at(2), at(3)],
        "HR": [80, 81, None],
        "mood": [3, None, None],
    }
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=[stay()], vitals=vitals))
    assert {"read": 4, "used": 2, "left_out": {why.UNMAPPED: 1, why.NO_VALUE: 1}} in accounts(study).values()


@pytest.mark.parametrize(
    ("rows", "height", "left_out"),
    [
        ([(0, 67, "in"), (0, 170, "cm")], 170, {why.REPLACED: 1}),
        ([(0, 700123, "in"), (0, 170, "cm")], 170, {why.REPLACED: 1}),
        ([(-5, 160, "cm"), (-1, 170, "cm")], 170, {why.REPLACED: 1}),
        ([(0, 150, "cm"), (0, 170, "cm")], np.nan, {why.DISPUTED: 2}),
        ([(0.3, 170, "cm")], np.nan, {}),
        ([(12, 170, "cm")], np.nan, {AFTER_THE_STAY: 1}),
    ],
    ids=["two units", "one implausible", "newer", "disagree", "late", "at the end"],
)
def test_a_static_fact_gives_a_value_or_a_reason(tmp_path, rows, height, left_out):
    events = [event(1, "HR", 80), *(event(hour, f"HT_{unit}", value, unit) for hour, value, unit in rows)]
    export = save(tmp_path / "export", stays=[stay()], events=events)
    study = Hospital(tmp_path / "study", export, variables={"height": ["HT_in", "HT_cm"]})
    assert accounts(study)["events"]["left_out"] == left_out
    np.testing.assert_equal(study.stays("ingest")["height"].item(), height)


def test_a_sex_that_the_rows_dispute_is_unknown(tmp_path):
    export = save(tmp_path / "export", stays=[stay(sex="F"), stay(sex="M")], events=[event(1, "HR", 80)])
    study = Hospital(tmp_path / "study", export)
    assert accounts(study)["stays (cells)"]["left_out"] == {why.DISPUTED: 2}
    assert study.stays("ingest")["male"].isna().all()
