"""The 100 patients of the MIMIC-IV demo, as their three publishers give them. Each difference is traced to the data."""

import numpy as np
import pandas as pd
import pytest

from tests.icu.sources.one_hospital.reading import as_read

PRESSURES = ("sbp", "map", "dbp")
VITALS = (
    "heart_rate",
    "spo2",
    "resp_rate",
    "temperature",
    *PRESSURES,
    *(f"{name}_cuff" for name in PRESSURES),
)
HOUR = pd.Timedelta(hours=1)
CLIF_AHEAD = 5 * HOUR  # CLIF's makers took MIMIC's clock for Eastern Standard Time
CELL = ["stay_id", "hour"]


@pytest.fixture(scope="module")
def demo(real_data, tmp_path_factory):
    """By format, the stays and a table of hourly vital signs. Stays that MIMIC has go by its ids."""
    icu = pd.read_csv(
        real_data("mimic-iv-demo") / "icu/icustays.csv.gz", dtype=str, parse_dates=["intime", "outtime"]
    )
    clif_ids = icu["hadm_id"] + (icu["intime"] + CLIF_AHEAD).dt.strftime("@%Y-%m-%dT%H:%M:%S")
    ids, found = {"stay_id": dict(zip(clif_ids, icu["stay_id"], strict=True))}, {"icu": icu}
    for form, folder in {"mimic-iv": "", "meds": "", "clif": "3.0"}.items():
        source = {"format": form, "path": str(real_data(f"{form}-demo") / folder)}
        stays, values = as_read(tmp_path_factory.mktemp(form), source, VITALS, prediction_hour=1)
        hourly = values.pivot(index=CELL, columns="variable", values="value").reindex(columns=VITALS)
        found[form] = stays.replace(ids), hourly.rename(index=ids["stay_id"], level="stay_id")
    return found


def hours_of(rows, icu):
    """The stay and hour of rows with a `subject_id` and a `time`."""
    pairs = rows[["subject_id", "time"]].astype({"subject_id": str}).merge(icu, on="subject_id")
    hour = np.ceil((pairs["time"] - pairs["intime"]) / HOUR)
    return set(zip(pairs["stay_id"], hour, strict=True))


def differing(one, other, tolerance=0.01):
    one, other = one.align(other)
    return set(one.index[~np.isclose(one, other, rtol=0, atol=tolerance, equal_nan=True)])


def dead(stays):
    return set(stays.loc[stays["label"] == 1, "patient_id"])


def test_the_same_patients_die(demo, real_data):
    admissions = pd.read_csv(real_data("mimic-iv-demo") / "hosp/admissions.csv.gz", dtype=str)
    expired = pd.read_parquet(real_data("clif-demo") / "3.0/clif_hospitalization.parquet").query(
        "discharge_category == 'expired'"
    )
    mimic, meds, clif = (demo[form][0] for form in ("mimic-iv", "meds", "clif"))
    assert dead(mimic) == dead(meds) == set(admissions.query("hospital_expire_flag == '1'")["subject_id"])
    assert dead(clif) == set(expired["patient_id"])
    assert len(dead(clif)) == 17
    later_admissions = expired[~expired["hospitalization_id"].isin(admissions["hadm_id"])]
    assert dead(clif) - dead(mimic) == set(later_admissions["patient_id"])
    labels = pd.concat(
        [stays.set_index("stay_id")["label"] for stays in (mimic, meds, clif)], axis=1, join="inner"
    )
    assert len(labels) == 137
    assert labels.nunique(axis=1, dropna=False).eq(1).all()


def test_meds_has_the_vital_signs_of_mimic_and_two_more_sources_of_them(demo, real_data):
    mimic, meds = demo["mimic-iv"][1], demo["meds"][1]
    further = {"temperature": "LAB//50825//UNK", "sbp": "Blood Pressure", "dbp": "Blood Pressure"}
    rows = pd.read_parquet(real_data("meds-demo") / "data", filters=[("code", "in", list(further.values()))])
    # A blood gas's temperature, which MEDS lists under the LOINC code, and clinics' pressures, which have only a day.
    rows.loc[rows["code"] == "Blood Pressure", "time"] += 24 * HOUR
    assert mimic.count().min() > 3000
    for name in VITALS:
        assert differing(mimic[name], meds[name]) <= hours_of(
            rows[rows["code"] == further.get(name)], demo["icu"]
        ), name


def test_clif_has_the_vital_signs_of_mimic_but_for_its_choice_of_beds_and_items(demo, real_data):
    icu, mimic, clif = demo["icu"], demo["mimic-iv"][1], demo["clif"][1]
    in_step_down = icu["first_careunit"].str.contains("Stepdown|Intermediate") | icu[
        "last_careunit"
    ].str.contains("Stepdown|Intermediate")
    around_recovery_room = ["39543480", "36035031"]
    same = icu.loc[~in_step_down & ~icu["stay_id"].isin(around_recovery_room), "stay_id"].tolist()
    mimic, clif = mimic.loc[same], clif.loc[same]
    assert len(same) == 135
    chart = pd.read_csv(
        real_data("mimic-iv-demo") / "icu/chartevents.csv.gz", usecols=["subject_id", "charttime", "itemid"]
    )

    def charted(*items):
        rows = chart[chart["itemid"].isin(items)]
        return hours_of(rows.assign(time=pd.to_datetime(rows["charttime"])), icu)

    for name in ("heart_rate", "spo2"):
        assert not differing(mimic[name], clif[name])
    # CLIF lacks the ventilator's total rate, rounds temperatures, and of two at one time keeps that in Celsius.
    assert differing(mimic["resp_rate"], clif["resp_rate"]) <= charted(224690)
    assert differing(mimic["temperature"], clif["temperature"], 0.06) <= charted(223761) & charted(223762)
    # It has one pressure for line, cuff and manual readings, and keeps one of two lines' equal readings.
    manual, second_line = charted(224167, 227243, 224643, 227242), charted(225309, 225310, 225312)
    for name in PRESSURES:
        line, cuff = mimic[name], mimic[f"{name}_cuff"]
        mixed = set(mimic.index[line.notna() & cuff.notna()]) | manual | second_line
        assert differing(line.fillna(cuff), clif[name]) <= mixed, name
