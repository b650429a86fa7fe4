"""What an export does not settle, or says in a broken row, never makes a survivor."""

import json

import pandas as pd
import pytest

from tests.icu.hospital import Hospital, at, event, save, stay
from tests.icu.outcomes.test_follow_up import study_of, verdicts
from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.icu.outcomes import reasons
from wardflow.icu.sources.exports.listing import NO_PATIENT
from wardflow.icu.sources.exports.meaning import ANOTHER_PATIENT
from wardflow.icu.sources.set_aside import FILES, read_set_aside

pytestmark = pytest.mark.slow

DISPUTED, OPEN = reasons.DEATH_DISPUTED, reasons.OPEN
DEATHS = {"patient": "who", "death": "dod"}
# By stay: where the patient went at hour 100, the hour of their death, and the label.
FATES = {
    "home": ("Home", None, 0),
    "word": ("DEAD/EXPIRED", None, 1),
    "conflict": ("Home", 70, DISPUTED),
    "foreign": ("Verstorben", None, DISPUTED),
    "dated": ("Verstorben", 100, 1),
    "number": ("1", None, DISPUTED),
    "silent": ("Unknown", None, 0),
    "placeholder": ("Unknown", None, OPEN),
}


def people():
    for name, (went, death, _) in FATES.items():
        yield name, went, at(death), "2099-12-31 12:00:00" if name == "placeholder" else at(100)


def as_tables(folder):
    return save(
        folder,
        stays=[
            {"stay_id": n, "patient_id": n, "hadm_id": n, "intime": at(0), "outtime": at(50)} for n in FATES
        ],
        events=[event(1, "HR", 80, stay=n) for n in FATES],
        patients=[{"patient_id": n, "dod": dod} for n, _, dod, _ in people()],
        admissions=[
            {"hadm_id": n, "patient_id": n, "admittime": at(-5), "dischtime": end}
            | {"discharge_disposition": "code 1" if went == "1" else went}
            for n, went, _, end in people()
        ],
    )


def as_mimic(folder):
    ids = {n: {"subject_id": n, "hadm_id": n} for n in FATES}
    return save(
        folder,
        icustays=[ids[n] | {"stay_id": n, "intime": at(0), "outtime": at(50)} for n in FATES],
        chartevents=[ids[n] | {"charttime": at(1), "itemid": 220045, "valuenum": 80} for n in FATES],
        patients=[{"subject_id": n, "dod": dod} for n, _, dod, _ in people()],
        admissions=[
            ids[n] | {"admittime": at(-5), "dischtime": end, "discharge_location": went}
            for n, went, _, end in people()
        ],
    )


def as_meds(folder):
    rows = []
    for n, went, dod, end in people():
        times = {"HOSPITAL_ADMISSION": at(-5), "ICU_ADMISSION": at(0), "LOINC/8867-4": at(1)}
        times |= {"ICU_DISCHARGE//Surgical": at(50), f"HOSPITAL_DISCHARGE//{went}": end, "MEDS_DEATH": dod}
        rows += [{"subject_id": n, "time": t, "code": c, "numeric_value": 80} for c, t in times.items() if t]
    return save(folder, data=rows)


def as_omop(folder):
    ids = {n: {"person_id": n, "visit_occurrence_id": n} for n in FATES}
    period = {"visit_detail_start_datetime": at(0), "visit_detail_end_datetime": at(50)}
    value = {"measurement_datetime": at(1), "measurement_concept_id": 3027018, "value_as_number": 80}
    return save(
        folder,
        visit_detail=[
            ids[n] | period | {"visit_detail_id": n, "discharged_to_source_value": "4B"} for n in FATES
        ],
        measurement=[ids[n] | value for n in FATES],
        death=[{"person_id": n, "death_datetime": dod} for n, _, dod, _ in people() if dod],
        visit_occurrence=[
            ids[n]
            | {"visit_start_datetime": at(-5), "visit_end_datetime": end, "discharged_to_source_value": went}
            for n, went, _, end in people()
        ],
    )


def as_clif(folder):
    ids = {n: {"hospitalization_id": n} for n in FATES}
    return save(
        folder,
        adt=[ids[n] | {"in_dttm": at(0), "out_dttm": at(50), "location_category": "icu"} for n in FATES],
        vitals=[
            ids[n] | {"recorded_dttm": at(1), "vital_category": "heart_rate", "vital_value": 80}
            for n in FATES
        ],
        patient=[{"patient_id": n, "death_dttm": dod} for n, _, dod, _ in people()],
        hospitalization=[
            ids[n]
            | {"patient_id": n, "admission_dttm": at(-5), "discharge_dttm": end, "discharge_category": went}
            for n, went, _, end in people()
        ],
    )


def fhir_stay(name, went=None, dod=None, end=None, subject=None):
    """A patient, a stay with one value and, if it has an end, the admission that the stay is part of."""
    who = {"subject": {"reference": f"Patient/{name}"}}
    visit = {"resourceType": "Encounter"} | who
    yield {"resourceType": "Patient", "id": name, "deceasedDateTime": dod}
    yield visit | {"id": name, "period": {"start": at(0), "end": at(50)}, "partOf": {"reference": f"h{name}"}}
    if end:
        left = {"hospitalization": {"dischargeDisposition": went or {}}}
        yield visit | left | {"id": f"h{name}", "period": {"start": at(-5), "end": end}}
    value = {"code": {"text": "HR"}, "effectiveDateTime": at(1), "valueQuantity": {"value": 80}}
    where = {"encounter": {"reference": name}, "subject": {"reference": subject or name}}
    yield {"resourceType": "Observation"} | value | where


def save_fhir(folder, *stays):
    folder.mkdir(exist_ok=True)
    (folder / "all.ndjson").write_text("".join(json.dumps(row) + "\n" for rows in stays for row in rows))
    return folder


def as_fhir(folder):
    return save_fhir(folder, *(fhir_stay(n, {"text": went}, dod, end) for n, went, dod, end in people()))


def labels_of(study):
    return {name.partition("@")[0]: label for name, label in verdicts(study.run("ingest")).items()}


@pytest.mark.parametrize(
    ("form", "write", "table"),
    [
        ("table", as_tables, "admissions"),
        ("mimic-iv", as_mimic, "admissions"),
        ("meds", as_meds, "admission_ends"),
        ("omop", as_omop, "admissions"),
        ("clif", as_clif, "hospitalization"),
        ("fhir", as_fhir, "admissions"),
    ],
)
def test_dispositions_say_the_same_in_every_format(tmp_path, form, write, table):
    study = Hospital(tmp_path / "study", write(tmp_path / "export"), form, task={"outcome": "death"})
    expected = {name: label for name, (_, _, label) in FATES.items()}
    assert labels_of(study) == expected
    study.set(source={"tables": {table: {"words": {"died": {"Verstorben": 1, "code 1": 0}}}}})
    assert labels_of(study) == expected | {"foreign": 1, "number": 0}


def test_fhir_codes_missing_parents_other_subjects_and_cut_lines(tmp_path):
    def coded(system, code):
        return {"coding": [{"system": system, "code": code}]}

    nubc = "https://www.nubc.org/CodeSystem/PatDischargeStatus"
    export = save_fhir(
        tmp_path / "export",
        fhir_stay("died", coded(nubc, "20"), end=at(100)),
        fhir_stay("home", coded(nubc, "01"), end=at(100), subject="died"),
        fhir_stay("local", coded("urn:ward", "01"), end=at(100)),
        fhir_stay("orphan", dod=at(200)),
        list(fhir_stay("unlisted", end=at(100)))[1:],
    )
    study = Hospital(tmp_path / "study", export, "fhir")
    assert labels_of(study) == {
        "died": 1,
        "home": 0,
        "local": DISPUTED,
        "orphan": reasons.DEATH_NEAR_DISCHARGE,
        "unlisted": reasons.NO_DEATHS,
    }
    assert "home" not in set(study.events()["stay_id"])
    assert read_json(study.out("ingest") / FILES)["accounts"]["events"]["left_out"] == {ANOTHER_PATIENT: 1}
    first, *others = (export / "all.ndjson").read_text().splitlines()
    for kept in (10, 40):
        (export / "all.ndjson").write_text("\n".join([first[:kept], *others]))
        with pytest.raises(DataRefused, match="row 1 does not fit the table"):
            study.run("ingest")


@pytest.mark.parametrize("row", [f"ps1,{at(50)},sudden, at night", "ps1", f",{at(50)},"])
def test_a_broken_record_of_death_stops_training_until_it_is_corrected(tmp_path, row):
    rows = [{"who": name, "dod": at(50), "cause": None} for name in ("ps1", "ps2")]
    study = study_of(tmp_path, [stay(f"s{n}", end=50) for n in range(3)], patients=(DEATHS, rows))
    (study.export / "patients.csv").write_text(f"who,dod,cause\n{row}\nps2,{at(50)},\n")
    with pytest.raises(DataRefused, match=r"[Rr]ow 1 .*the table patients"):
        study.run("ingest")
    assert len(study.scored().stays) == 3
    save(study.export, patients=rows)
    assert labels_of(study) == {"s0": 0, "s1": 1, "s2": 1}


def test_an_outcome_table_has_no_end_but_must_say_whose_each_case_is(tmp_path):
    cases = [{"id": "after", "who": "pafter", "at": at(90)}, {"id": "mixed", "who": "pafter", "at": at(40)}]
    roles = {"stay": "id", "patient": "who", "onset": "at"}
    study = study_of(
        tmp_path, [stay(name, end=50) for name in ("after", "mixed", "well")], outcomes=(roles, cases)
    )
    expected = {"after": 1, "mixed": "its row in the outcome table names another patient", "well": 0}
    assert verdicts(study.run("ingest"), unlisted="negative") == expected
    save(study.export, outcomes=[*cases, {"at": at(30)}])
    assert verdicts(study.run("ingest"), unlisted="negative") == expected | {"well": reasons.NAMELESS_CASE}


def test_a_stay_without_a_patient_is_set_aside_unless_nobody_repeats(tmp_path):
    study = study_of(tmp_path, [stay("a", dod=None), stay("b", patient_id=None)], {"death": "dod"})
    assert [(e.stay_id, e.reason) for e in read_set_aside(study.run("ingest").out("ingest"))] == [
        ("b", NO_PATIENT)
    ]
    assert len(study.scored().stays) == 2
    assert set(labels_of(study.set(source={"patients_repeat": False}))) == {"a", "b"}


def test_a_stay_keeps_its_rows_from_a_long_visit_around_it(tmp_path):
    stays = [stay("icu", 0, 50, patient_id="p"), stay("care home", -500, 900, patient_id="p")]
    events = [{"patient_id": "p", "charttime": at(h), "code": "HR", "value": 80} for h in (-9, 1, 49, 60)]
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=stays, events=events)).run("ingest")
    hours = (study.events().set_index("stay_id")["measured_s"] / 3600).groupby(level=0).agg(list)
    assert hours.to_dict() == {"icu": [1, 49], "care home": [491, 560]}


def test_the_floor_of_stays_says_how_many_are_copies(tmp_path):
    stays = pd.DataFrame([stay(f"s{n}", end=50, outcome=n % 2) for n in range(4)])
    events = [event(hour, "HR", 80, stay=name) for name in stays["stay_id"] for hour in range(25)]
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=stays, events=events))
    with pytest.raises(DataRefused, match=r"Found 1;.* Another 3 have the same values"):
        study.set(contract={"min_stays": 4}).run("labels")
