"""The same patients in several standards and stores."""

import gzip
import json
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.icu.exports import assert_same_inputs, configured, scored
from tests.icu.hospital import START, Hospital, event, observed, save, stay
from tests.postgres import postgres  # noqa: F401
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree
from wardflow.icu.data.features import features
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.draft import draft_section
from wardflow.icu.sources.exports.visits import _BRIEF_S
from wardflow.icu.sources.formats.mimic_iv import MIMIC_ITEMS
from wardflow.icu.sources.formats.omop.concepts import OMOP_CONCEPTS
from wardflow.icu.sources.formats.sepsis_2019 import VARIABLES

OTHER_UNITS = {
    "Temp": ("degF", 1.8, 32),
    "FiO2": ("%", 100, 0),
    "Glucose": ("mmol/L", 1 / 18.016, 0),
    "Hgb": ("g/L", 10, 0),
    "Creatinine": ("umol/L", 88.4017, 0),
}
LOCAL = {column: f"{number:04d}" for number, column in enumerate(VARIABLES)}
FACTS = {"age": ["age"], "male": ["sex", "gender"]}


@pytest.fixture(scope="module")
def sepsis(real_data, tmp_path_factory):
    """Some real stays: their own grid, and the same as stays and shuffled long rows."""
    folder, frames = tmp_path_factory.mktemp("sepsis"), []
    for path in sorted(real_data("sepsis-2019").rglob("*.psv"))[::400]:
        frames.append(pd.read_csv(shutil.copy(path, folder), sep="|").assign(stay_id=path.stem))
    wide = pd.concat(frames)
    wide["charttime"] = START + pd.to_timedelta(wide["ICULOS"], unit="h")
    rows = wide.melt(["stay_id", "charttime"], list(VARIABLES), "column").dropna()
    unit, scale, shift = zip(
        *(OTHER_UNITS.get(column, (None, 1, 0)) for column in rows["column"]), strict=True
    )
    rows = rows.assign(value=rows["value"] * np.array(scale) + np.array(shift), unit=list(unit)).sample(
        frac=1, random_state=0
    )
    stays = wide.groupby("stay_id").agg(
        outtime=("charttime", "max"), age=("Age", "first"), sex=("Gender", "first")
    )
    # No mapped format takes low calcium for ionised.
    own_grid, _ = scored(folder, configured(task={"not_features": ["ionised_calcium"]}))
    return own_grid, stays.reset_index().assign(intime=START), rows


def assert_same_features(grid, original):
    """At the hours that the original has. A dated stay also has those from admission to its first row."""
    rows = np.flatnonzero(grid.hour >= original.hour[original.offsets[:-1]][grid.stay_of_row])
    assert grid.counts.sum() == grid.counts[rows].sum()
    ours, theirs = features(grid, rows), features(original, np.arange(len(rows)))
    names = ours.names
    assert len(names) > 250
    ours, theirs = (pd.DataFrame(found.matrix, columns=found.names)[names] for found in (ours, theirs))
    assert [
        n for n in names if not np.allclose(ours[n], theirs[n], rtol=1e-4, atol=1e-3, equal_nan=True)
    ] == []


def local_study(folder, path, form):
    variables = {name: [LOCAL[column]] for column, name in VARIABLES.items()}
    return Hospital(folder, path, form, variables=variables | FACTS, task={"hourly": True})


def test_sepsis_as_a_long_table_in_csv_and_postgresql(sepsis, tmp_path, postgres, monkeypatch):  # noqa: F811
    original, stays, rows = sepsis
    rows = rows.assign(code=rows["column"].map(LOCAL)).drop(columns="column")
    from_csv = local_study(
        tmp_path / "csv", save(tmp_path / "export", stays=stays, events=rows), "table"
    ).scored()
    assert_same_features(from_csv, original)
    database = postgres.new_database()
    for name, frame in (("stays", stays), ("events", rows)):
        frame.to_sql(name, postgres.engine(database), index=False)
    with pytest.raises(ConfigError, match="WARDFLOW_SQL_PASSWORD"):
        draft_section("sql", postgres.url(database))
    with pytest.raises(ConfigError, match="Take the password out"):
        draft_section("sql", postgres.url(database).replace("@", f":{postgres.password}@"))
    monkeypatch.setenv("WARDFLOW_SQL_PASSWORD", postgres.password)
    study = local_study(tmp_path / "sql", postgres.url(database), "sql").run("ingest")
    assert_same_inputs(study.grid_of(study.out("ingest")), from_csv)
    before = hash_tree(study.out("manifest"))
    rows[::-1].to_sql("events", postgres.engine(database), index=False, if_exists="replace")
    assert hash_tree(study.run("manifest").out("manifest")) == before
    stored = (path.read_bytes() for path in study.workspace.root.rglob("*") if path.is_file())
    assert not any(postgres.password.encode() in content for content in stored)


def test_sepsis_as_omop(sepsis, tmp_path):
    original, stays, rows = sepsis
    person = {
        "person_id": stays["stay_id"],
        "year_of_birth": START.year - stays["age"].astype(int),
        "gender_concept_id": 8532 - 25 * stays["sex"],
    }
    visits = {"visit_occurrence_id": stays["stay_id"], "person_id": stays["stay_id"]}
    visits |= {"visit_start_datetime": START, "visit_end_datetime": stays["outtime"]}
    name = rows["column"].map(VARIABLES)
    measurement = {
        "measurement_id": range(len(rows)),
        "person_id": rows["stay_id"],
        "measurement_concept_id": name.map(lambda variable: OMOP_CONCEPTS.get(variable, "0")[0]),
        "measurement_source_value": name.map(lambda variable: DICTIONARY[variable].loinc[0]),
        "measurement_date": rows["charttime"].dt.date,
        "measurement_datetime": rows["charttime"],
        "value_as_number": rows["value"],
        "unit_concept_id": np.where(rows["unit"] == "degF", 9289, 0),
        "unit_source_value": rows["unit"],
    }
    export = save(tmp_path / "omop", PERSON=person, VISIT_OCCURRENCE=visits, MEASUREMENT=measurement)
    variables = {name: {} for name in VARIABLES.values()}
    settings = {"variables": variables, "task": {"hourly": True}, "source": {"midnight_is_date": False}}
    grid = Hospital(tmp_path / "study", export, "omop", **settings).scored()
    assert_same_features(grid, replace(original, stays=original.stays.assign(age=original.stays["age"] // 1)))


def test_text_stays_text_in_sqlite(tmp_path):
    table, code = 'events"; DROP TABLE stays; --', "'); DROP TABLE stays; --"
    with sqlite3.connect(tmp_path / "icu.db") as connection:
        pd.DataFrame([stay()]).to_sql("stays", connection, index=False)
        pd.DataFrame([event(1, code, 70), event(2, "HR", 80)]).to_sql(table, connection, index=False)
    study = Hospital(tmp_path / "study", tmp_path / "icu.db", "sql", variables={"heart_rate": [code, "HR"]})
    url = study.config.source.path
    assert observed(study.scored(url), "heart_rate") == {1: 70, 2: 80}
    query = {"query": "SELECT * FROM stays WHERE intime LIKE '% 08:00%'"}
    assert len(study.set(source={"tables": {"stays": query}}).scored(url).stays) == 1
    with pytest.raises(ConfigError, match="does not exist"):
        study.scored(f"{url}.other")


@pytest.fixture(scope="module")
def mimic(real_data, tmp_path_factory):
    return Hospital(tmp_path_factory.mktemp("mimic"), real_data("mimic-iv-demo"), "mimic-iv").run()


def test_mimic_and_its_meds_copy_give_the_same_events_and_deaths(mimic, real_data, tmp_path):
    meds = Hospital(
        tmp_path, real_data("meds-demo"), "meds", variables={n: list(c) for n, c in MIMIC_ITEMS.items()}
    )
    meds.run()
    labels = pd.read_parquet(next(real_data("meds-demo").glob("tasks/*")))["boolean_value"]
    assert meds.stays()["label"].agg(["count", "sum"]).tolist() == [len(labels), labels.sum()]
    # MEDS holds no cultures, and no time of storage, without which two entries of one value are one.
    # Nor has it the comments with results like <0.01. It does have procedures, which the demo's tables lack.
    facts = ["stay_id", "variable", "measured_s", "number"]
    shared = [name for name in (*MIMIC_ITEMS, "gcs") if name not in ("culture", "renal_replacement")]

    def distinct(rows):
        rows = rows[rows["variable"].isin(shared) & rows["comparator"].isna()]
        # MEDS rounds a rate to 32 bits before its unit is converted.
        rows = rows.assign(
            number=rows["number"].mask(rows["variable"] == "vasopressin", rows["number"].round(6))
        )
        return set(rows[rows["source"] != "prescriptions"][facts].fillna(-1).itertuples(index=False))

    ours = distinct(mimic.events())
    assert len(ours) > 130_000 and ours == distinct(meds.events())
    same = ["patient_id", "start", "end_s", "age", "male", "died_in_hospital"]
    pd.testing.assert_frame_equal(mimic.stays()[same], meds.stays()[same])
    folder = real_data("mimic-iv-demo")
    truth = pd.read_csv(folder / "icu/icustays.csv.gz", dtype={"stay_id": str})
    truth = truth.merge(pd.read_csv(folder / "hosp/admissions.csv.gz"), on="hadm_id").set_index("stay_id")
    assert mimic.stays()["died_in_hospital"].to_dict() == truth["hospital_expire_flag"].astype(bool).to_dict()


def reference(real_data, name, *times):
    """A table that the MIMIC Code Repository computes from the demo."""
    ids = dict.fromkeys(["stay_id", "subject_id"], str)
    return pd.read_csv(real_data("mimic-iv-concepts") / f"{name}.csv", dtype=ids, parse_dates=list(times))


@pytest.fixture(scope="module")
def charted(mimic, real_data):
    """The events that stand, of the stays that the reference covers, with their time and patient."""
    stays = mimic.stays("ingest").loc[reference(real_data, "stays")["stay_id"]]
    rows = mimic.events().join(stays[["patient_id", "start"]], on="stay_id", how="inner")
    rows["charttime"] = rows["start"] + pd.to_timedelta(rows["measured_s"], unit="s")
    return stays, rows[rows["superseded_s"].isna()]


def test_arterial_gases_agree_with_the_reference(charted, real_data):
    stays, rows = charted
    gases = reference(real_data, "bg", "charttime").merge(stays, left_on="subject_id", right_on="patient_id")
    gases = gases[gases["charttime"].between(gases["start"], gases["end"])]
    rows = rows[rows["charttime"].between(rows["start"], rows["stay_id"].map(stays["end"]))]
    assert (gases["specimen"] != "ART.").sum() > 50
    # The reference has only the samples in which pO2 was measured.
    with_po2 = pd.MultiIndex.from_frame(gases[["patient_id", "charttime"]])
    has_po2 = pd.MultiIndex.from_frame(rows[["patient_id", "charttime"]]).isin(with_po2)
    for name, column in {"pao2": "po2", "paco2": "pco2", "sao2": "so2", "ph": "ph"}.items():
        ours = rows[(rows["variable"] == name) & (has_po2 | (name == "pao2"))]
        theirs = gases[gases["specimen"] == "ART."].dropna(subset=column)
        assert len(ours) > 50
        assert set(zip(ours["patient_id"], ours["charttime"], ours["number"], strict=True)) == set(
            zip(theirs["patient_id"], theirs["charttime"], theirs[column].astype("float32"), strict=True)
        )


def test_the_gcs_agrees_with_the_reference(charted, real_data):
    """The reference takes a part that is not known for normal, and gives 15 to a patient with a tube."""
    _, rows = charted
    both = reference(real_data, "gcs", "charttime").merge(
        rows[rows["variable"] == "gcs"], how="outer", on=["stay_id", "charttime"], validate="1:1"
    )
    has_tube = both["gcs_verbal"] == 0
    is_whole = both[["gcs_motor", "gcs_verbal", "gcs_eyes"]].notna().all(axis=1) & ~has_tube
    assert is_whole.sum() > 1200 and has_tube.sum() > 1000
    is_summed = is_whole | both["number"].notna()
    assert both["number"][is_summed].tolist() == both["gcs"][is_summed].tolist()
    assert both["number"][has_tube].isna().all() and (both["category"][has_tube] == "not assessable").all()


def test_antibiotics_cultures_and_ventilation_cover_the_reference(charted, real_data):
    _, rows = charted

    def times(name, chosen=True):
        own = rows[(rows["variable"] == name) & chosen]
        return set(zip(own["stay_id"], own["charttime"], strict=True))

    pairs = reference(real_data, "suspicion_of_infection", "antibiotic_time", "culture_time").dropna(
        subset="stay_id"
    )
    ordered = set(zip(pairs["stay_id"], pairs["antibiotic_time"], strict=True))
    found = times("antibiotic_order", rows["measured_s"] >= 0)
    assert ordered <= found and len(found) < 1.02 * len(ordered)
    pairs = pairs[
        pairs["culture_time"].between(*(pairs["stay_id"].map(charted[0][n]) for n in ("start", "end")))
    ]
    assert len(pairs) > 100 and set(zip(pairs["stay_id"], pairs["culture_time"], strict=True)) <= times(
        "culture"
    )
    spells = reference(real_data, "ventilation", "starttime").query("ventilation_status == 'InvasiveVent'")
    assert set(zip(spells["stay_id"], spells["starttime"], strict=True)) <= times(
        "ventilated", rows["number"] == 1
    )


def test_septic_shock_on_mimic_matches_a_plain_reading_of_the_rule(mimic):
    events, stays = mimic.events(), mimic.stays("ingest")
    found = mimic.set(task={"outcome": "septic-shock", "hourly": True}).run().grid()
    assert not {"lactate", "vasopressor", "antibiotic", "culture"} & set(found.spec.variable_names)
    expected = {}
    for name, rows in events[events["superseded_s"].isna()].groupby("stay_id"):
        rows = rows[(rows["variable"] != "lactate") | (rows["number"] > 2)]
        hours = {"vasopressor": 0, "lactate": 6, "culture": 72, "antibiotic": 24}
        rows = rows[rows["variable"].isin(hours)]
        until = rows["end_s"].fillna(rows["measured_s"]) + 3600 * rows["variable"].map(hours).astype(float)
        for time in sorted(rows["measured_s"].clip(lower=0)):
            if rows["variable"][(rows["measured_s"] <= time) & (time <= until)].nunique() == 4:
                expected |= {name: time / 3600} if 0 < time <= stays.loc[name, "end_s"] else {}
                break
    assert len(expected) > 10
    assert found.stays.set_index("stay_id")["onset_hour"].dropna().to_dict() == expected


def test_fhir_blood_pressure_and_absent_reasons(real_data, tmp_path):
    folder = real_data("fhir-demo")
    with gzip.open(folder / "fhir/MimicObservationVitalSignsED.ndjson.gz") as file:
        vitals = [json.loads(line) for line in file]
    visits = {}
    for name in ("MimicEncounter", "MimicEncounterED"):
        with gzip.open(folder / f"fhir/{name}.ndjson.gz") as file:
            visits |= {f"Encounter/{visit['id']}": visit for visit in map(json.loads, file)}

    def stay_of(reference):
        """A brief visit in the middle of its admission gives its values to that."""
        visit = visits[reference]
        around = visits.get(visit.get("partOf", {}).get("reference"), visit)
        start, end, first, last = (
            pd.Timestamp(each["period"][bound]) for each in (visit, around) for bound in ("start", "end")
        )
        is_brief = end - start < pd.Timedelta(seconds=_BRIEF_S)
        return (around if is_brief and start > first + pd.Timedelta(hours=1) and end < last else visit)["id"]

    expected = {
        (
            stay_of(resource["encounter"]["reference"]),
            resource["effectiveDateTime"],
            part["code"]["coding"][0]["code"],
            part.get("valueQuantity", {}).get("value"),
        )
        for resource in vitals
        for part in resource.get("component", [resource])
    }
    events = Hospital(tmp_path, folder, "fhir").run("ingest").events()
    for name, code in (("sbp", "8480-6"), ("dbp", "8462-4"), ("heart_rate", "8867-4")):
        rows = events[events["variable"] == name]
        assert sorted(zip(rows["stay_id"], rows["number"].fillna(-1), strict=True)) == sorted(
            (visit, -1 if value is None else value) for visit, _, other, value in expected if other == code
        )
    absent = events[events["number"].isna()]
    assert set(zip(absent["absent_reason"], absent["category"], strict=True)) == {
        ("recorded as absent", "unknown")
    }


def test_a_fhir_bundle_with_versions_and_local_references(tmp_path):
    def observation(name, hour, value, **more):
        coding = [{"code": "local"}, {"system": "http://loinc.org", "code": "8310-5"}]
        return {
            "resourceType": "Observation",
            "id": name,
            "status": "final",
            "code": {"coding": coding},
            "subject": {"reference": "urn:uuid:1"},
            "effectiveDateTime": f"2026-03-14T{hour:02d}:00:00Z",
            "valueQuantity": {"value": value, "unit": "wrong", "code": "Cel"},
        } | more

    period = {"start": "2026-03-14T09:00:00+01:00", "end": "2026-03-14T20:00:00Z"}
    newer = {"meta": {"lastUpdated": "2026-03-14T14:00:00Z"}}
    resources = [
        {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1950"},
        {"resourceType": "Encounter", "id": "e", "subject": {"reference": "urn:uuid:1"}, "period": period},
        observation("a", 9, 37.5, status="corrected", **newer),
        observation("a", 9, 39),
        observation("b", 10, 38, status="entered-in-error"),
        observation("c", 10, 36, effectiveDateTime="2026-03-13"),
    ]
    entries = [{"fullUrl": f"urn:uuid:{n}", "resource": resource} for n, resource in enumerate(resources, 1)]
    (tmp_path / "bundle.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}, indent=1))
    grid = Hospital(tmp_path / "study", tmp_path / "bundle.json", "fhir").scored()
    assert observed(grid, "temperature") == {1: 39, 6: 37.5}
    assert grid.stays[["patient_id", "age", "sex"]].to_numpy().tolist() == [["p", 76, "female"]]
