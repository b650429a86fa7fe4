"""What a row means beyond its code and number, in each standard and in plain tables."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.icu.hospital import START, Hospital, at, event, observed, save, stay
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.icu.config import IcuSource
from wardflow.icu.data.features_clinical import clinical_series
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.exports import meaning, parts
from wardflow.icu.sources.exports.layout import Layout
from wardflow.icu.sources.exports.staging import INDEX
from wardflow.icu.sources.ledger import Ledger
from wardflow.icu.sources.set_aside import FILES
from wardflow.icu.sources.units import conversion

LOINC = "http://loinc.org"


class Read:
    """An export as ingested, with every built-in variable unless others are given."""

    def __init__(self, folder, form, variables=None, **source):
        self.study = Hospital(folder / "study", folder / "export", form, source=source)
        self.study.section["variables"] = variables or {}
        self.study.set().run("ingest")
        self.events, self.stays = self.study.events(), self.study.stays("ingest")
        accounts = read_json(self.study.out("ingest") / FILES)["accounts"].values()
        self.left_out = pd.DataFrame([own["left_out"] for own in accounts]).sum().to_dict()

    def values(self, name, time="measured_s"):
        rows = self.events[self.events["variable"] == name]
        numbers = [None if np.isnan(number) else round(number, 3) for number in rows["number"].tolist()]
        return dict(zip(rows[time] / 3600, numbers, strict=True))


def table(folder, rows, variables=None, **roles):
    save(folder / "export", stays=[stay(end=30)], events=rows)
    return Read(folder, "table", variables, tables={"events": {"columns": roles}})


def test_specimens_in_a_plain_table_and_the_remedy_for_unknown_words(tmp_path):
    samples = [("Na", "Serum"), ("Na", "URINE"), ("Na", None), ("Na", "Tube 7")]
    samples += [("pO2", "Blood, arterial"), ("pO2", "Venous blood"), ("pO2", "Blood"), ("PaO2", "Blood")]
    rows = [event(hour, code, 100 + hour) | {"kind": kind} for hour, (code, kind) in enumerate(samples)]
    read = table(tmp_path, rows, specimen="kind")
    assert (read.values("sodium"), read.values("pao2")) == ({0: 100, 2: 102}, {4: 104, 7: 107})
    assert read.left_out[meaning.OTHER_SPECIMEN] == read.left_out[meaning.UNKNOWN_SPECIMEN] == 2
    read = table(tmp_path, rows, {"sodium": {"specimens": "tube*"}}, specimen="kind")
    assert list(read.values("sodium")) == [0, 2, 3]


def test_treatments_that_were_not_given_or_not_systemic(tmp_path):
    doses = [(1, None, "IV"), (1, "yes", "IV"), (1, None, "Left eye"), (0, None, None), ("no", None, None)]
    rows = [event(h, "antibiotic", v) | {"held": n, "way": way} for h, (v, n, way) in enumerate(doses)]
    rows += [event(1, "phenylephrine", None) | {"way": "PO"}, event(5, "antibiotic", 1) | {"way": "per os"}]
    read = table(tmp_path, [*rows, event(1, "culture", 0)], negated="held", route="way")
    assert (read.values("antibiotic"), read.values("culture")) == ({0: 1, 5: 1}, {1: 1})
    assert not read.values("vasopressor")
    assert (read.left_out[meaning.NOT_DONE], read.left_out[meaning.NOT_SYSTEMIC]) == (3, 2)


def test_the_gcs_is_summed_from_what_was_known(tmp_path):
    def scores(hour, eye, verbal, motor, stored=None):
        parts = {"gcs_eye": eye, "gcs_verbal": verbal, "gcs_motor": motor}
        return [event(hour, name, score, stored=stored or hour) for name, score in parts.items() if score]

    rows = [*scores(1, 1, 1, 1), *scores(2, 4, None, None), *scores(9, 4, None, 6), *scores(10, 3, "1T", 5)]
    rows += [*scores(17, 4, 5, None), *scores(17, None, None, 6, stored=19), *scores(17, 2, None, None, 21)]
    rows += [*scores(24, 4, 5, 6), event(24, "gcs", 14), *scores(25, 4, "ETT", 6), event(25, "gcs", 11)]
    grid = table(tmp_path, rows, {name: {} for name in ("gcs_eye", "gcs_verbal", "gcs_motor")}).study.scored()
    assert observed(grid, "gcs") == {1: 3, 2: 6, 19: 15, 21: 13, 24: 14}
    assert 10 not in observed(grid, "gcs_verbal")
    points = clinical_series(
        {"gcs": np.float32([3, 15]), "sbp": np.float32([120] * 2), "map": np.float32([80] * 2)}
    )
    assert [-np.diff(points[name])[0] for name in ("saps", "sofa", "news")] == [26, 4, 3]


def test_doses_per_kilogram_and_urine_during_irrigation(tmp_path):
    rows = [event(1, "noradrenaline", 8, "mcg/min"), event(2, "weight", 80), event(3, "weight", 100)]
    rows += [event(4, "norepinephrine", 0.6, "mg/h"), event(5, "norepinephrine", 0.3, "mcg/kg/min")]
    rows += [event(6, "norepinephrine", 5, "mL/h"), event(7, "vasopressin", 2.4, "units/hour")]
    rows += [
        event(8, "irrigation_in", 3000),
        event(8, "irrigation_out", 3200),
        event(9, "irrigation_out", 900),
    ]
    read = table(tmp_path, rows)
    assert read.values("norepinephrine") == {1: 0.1, 4: 0.1, 5: 0.3, 6: None}
    assert read.values("norepinephrine", "available_s")[2] == 0.1
    assert (read.values("vasopressin"), read.values("urine")) == ({7: 0.04}, {8: 200})
    assert list(read.values("vasopressor")) == [1, 4, 5, 6, 7]
    assert table(tmp_path, rows[:1]).values("norepinephrine") == {1: None}
    own = {"norepinephrine": {"codes": ["noradrenaline"], "unit": "mcg/min", "range": [0, 100]}}
    assert table(tmp_path, rows, own).values("norepinephrine") == {1: 8}


def test_no_factor_converts_a_temperature(tmp_path):
    rows = [event(1, "Temp", 98.6, "¿F"), event(2, "Temp", 100.4, "Grad F"), event(3, "Temp", 365, "dC")]
    with pytest.raises(ConfigError, match=r"spellings: .'Grad F': degF"):
        table(tmp_path, rows, {"temperature": {"factors": {"Grad F": 5 / 9}}})
    settings = {"factors": {"¿F": 5 / 9, "dC": 0.1}, "spellings": {"Grad F": "degF"}}
    assert table(tmp_path, rows, {"temperature": settings}).values("temperature") == {1: 37, 2: 38, 3: 36.5}


@pytest.mark.parametrize(
    ("unit", "wanted", "scale"),
    [
        ("{H.B.}/min", "/min", 1),
        ("{cells}/uL", "10*3/uL", 0.001),
        ("{INR}", "1", 1),
        ("mg/g{creat}", "mg/dL", None),
    ],
)
def test_a_ucum_annotation_changes_nothing(unit, wanted, scale):
    assert conversion(unit, wanted, "") == (scale and (scale, 0))


def test_mimic_gases_comments_ventilation_and_prescriptions(tmp_path):
    def lab(hour, item, value, stored=None, **more):
        row = {"subject_id": 1, "specimen_id": hour, "itemid": item, "charttime": at(hour)}
        return row | {"storetime": at(stored or hour), "value": value, "valuenum": None} | more

    def chart(hour, item, text, number):
        return {"subject_id": 1, "charttime": at(hour), "itemid": item, "value": text, "valuenum": number}

    (tmp_path / "export").mkdir()
    save(tmp_path / "export/a", labevents=[lab(1, 52033, "ART.", 2), lab(3, 52033, "VEN.")])
    save(
        tmp_path / "export",
        icustays=[{"subject_id": 1, "hadm_id": 2, "stay_id": 3, "intime": at(0), "outtime": at(12)}],
        labevents=[
            *(lab(hour, 50821, 90 + hour) for hour in (1, 3, 4)),
            lab(3, 50813, 2),
            lab(5, 51003, None, comments="<0.01.  More than 0.1 is high."),
            lab(6, 51003, None, comments="UNABLE TO REPORT."),
        ],
        chartevents=[
            chart(1, 223849, "CMV/ASSIST", 49),
            chart(2, 226732, "None", None),
            chart(3, 223900, "No Response-ETT", 1),
        ],
        prescriptions=[
            {"subject_id": 1, "starttime": at(hour), "drug": drug, "route": "IV"}
            for hour, drug in enumerate(["CefePIME", "Potassium", "Norepinephrine", "Gentamicin 0.1% Cream"])
        ],
    )
    read = Read(tmp_path, "mimic-iv")
    assert (read.values("pao2", "available_s"), read.values("lactate")) == ({2: 91}, {3: 2})
    assert read.left_out[meaning.OTHER_SPECIMEN] == read.left_out[meaning.UNKNOWN_SPECIMEN] == 1
    assert read.values("troponin_t") == {5: 0.01} and read.events["comparator"].dropna().tolist() == ["<"]
    assert (read.values("ventilated"), read.values("gcs_verbal")) == ({1: 1, 2: 0}, {3: None})
    assert read.values("antibiotic") == read.values("antibiotic_order") == {0: 1}
    assert not read.values("vasopressor")


def omop(folder, measurements, visit=None, **tables):
    times = {"visit_start_date": "2026-03-14", "visit_start_datetime": at(0), "visit_end_datetime": at(60)}
    rows = [
        {"measurement_id": number, "person_id": 1, "measurement_concept_id": 3027018, "value_as_number": 80}
        | {"measurement_date": row.get("measurement_datetime", "2026-03-14")[:10]}
        | row
        for number, row in enumerate(measurements)
    ]
    visits = [{"visit_occurrence_id": 2, "person_id": 1} | times | (visit or {})]
    save(folder / "export", visit_occurrence=visits, measurement=rows, **tables)
    return Read(folder, "omop")


def test_omop_source_values_stand_in_only_for_a_missing_concept(tmp_path):
    codes = [(3019550, "x"), (3002079, "Sodium"), (0, "Sodium"), (2000000001, "Sodium"), (0, "3019550")]
    rows = [
        {
            "measurement_concept_id": concept,
            "measurement_source_value": text,
            "measurement_datetime": at(hour),
        }
        for hour, (concept, text) in enumerate(codes)
    ]
    rows += [{"measurement_concept_id": 3027801, "measurement_datetime": at(1), "unit_concept_id": 44777602}]
    drug = {"person_id": 1, "drug_concept_id": 1, "drug_source_value": "Ciprofloxacin 400 mg"}
    drugs = [
        drug | {"drug_exposure_start_datetime": at(hour), "route_concept_id": route}
        for hour, route in enumerate([4171047, 40549429])
    ]
    read = omop(tmp_path, rows, drug_exposure=drugs)
    assert list(read.values("sodium")) == [0, 2, 3]
    assert (read.values("pao2"), read.values("antibiotic")) == ({1: pytest.approx(600, abs=0.1)}, {0: 1})


def test_omop_times_follow_the_date_and_midnight_is_unknown(tmp_path):
    day = {"measurement_date": "2026-03-14"}
    rows = [
        {"measurement_time": "09:00:00"},
        day | {"measurement_datetime": "2026-03-14 00:00:00", "measurement_time": "1000"},
        day | {"measurement_datetime": "1900-01-01 11:00:00"},
        day | {"measurement_datetime": "2026-03-20 12:00:00"},
        *({"measurement_datetime": at(hour)} for hour in (15, 16, 30)),
        {"measurement_datetime": at(16), "measurement_concept_id": 3004501},
    ]
    read = omop(tmp_path, rows, {"visit_end_datetime": "2026-03-15 00:00:00"})
    assert read.stays["end_s"].tolist() == [40 * 3600]
    assert list(read.values("heart_rate")) == [1, 2, 3, 15, 16, 30]
    delayed = read.events.dropna(subset="available_s")
    assert delayed[["variable", "available_s"]].to_numpy().tolist() == [["glucose", 40 * 3600]]
    assert read.left_out["has a date and a datetime that disagree"] == 1


def instant(hour):
    return (START + pd.Timedelta(hours=hour)).isoformat() + "Z"


def coding(*pairs):
    return {"coding": [{"system": system, "code": code} for system, code in pairs]}


def fhir(folder, resources, variables=None, encounter=None):
    subject = {"subject": {"reference": "Patient/p"}}
    visit = {"resourceType": "Encounter", "id": "e", "period": {"start": instant(0), "end": instant(12)}}
    (folder / "export").mkdir(exist_ok=True)
    for number, resource in enumerate([visit | (encounter or {}), *resources]):
        (folder / f"export/{number}.ndjson").write_text(json.dumps({"id": str(number)} | subject | resource))
    return Read(folder, "fhir", variables)


def observation(hour, *pairs, **more):
    result = {"code": coding(*pairs), "valueQuantity": {"value": 140}, "effectiveDateTime": instant(hour)}
    return {"resourceType": "Observation"} | result | more


def test_fhir_codes_belong_to_their_system_and_specimen(tmp_path):
    local = ("urn:lab", "NA")
    urine = {"resourceType": "Specimen", "id": "u", "type": coding(("http://snomed.info/sct", "122575003"))}
    read = fhir(
        tmp_path,
        [
            observation(1, local, (LOINC, "2951-2")),
            observation(2, local),
            observation(3, local, (LOINC, "2955-3")),
            observation(4, ("urn:lab", "50983")),
            observation(5, ("urn:lab", "2951-2")),
            observation(6, local, specimen={"reference": "Specimen/u"}),
            observation(7, local, specimen={"reference": "#u"}, contained=[urine]),
            observation(8, local, subject={"reference": "Device/p"}),
            observation(9, local, focus=[{"reference": "Patient/fetus"}]),
            observation(10, local, modifierExtension=[{"url": "urn:refuted"}]),
            urine,
        ],
    )
    assert list(read.values("sodium")) == [1, 2] and read.left_out[meaning.OTHER_SPECIMEN] == 2


def test_fhir_medication_references_and_negations(tmp_path):
    def given(hour, reference, **more):
        rate = {"numerator": {"value": 12, "unit": "ug/kg"}, "denominator": {"value": 2, "unit": "h"}}
        drug = {"medicationReference": {"reference": reference}, "dosage": {"rateRatio": rate}}
        return {"resourceType": "MedicationAdministration", "effectiveDateTime": instant(hour)} | drug | more

    def order(hour, **more):
        return {
            "resourceType": "ServiceRequest",
            "code": coding((LOINC, "600-7")),
            "authoredOn": instant(hour),
        } | more

    rxnorm = coding(("http://www.nlm.nih.gov/research/umls/rxnorm", "7512"))
    drug = {"resourceType": "Medication", "id": "n", "ingredient": [{"itemCodeableConcept": rxnorm}]}
    resources = [
        given(1, "Medication/n"),
        given(2, "#n", contained=[drug]),
        given(3, "Medication/late"),
        drug,
    ]
    resources += [order(1), order(2, doNotPerform=True), order(3, intent="proposal")]
    read = fhir(tmp_path, resources)
    assert (read.values("norepinephrine"), read.values("culture")) == ({1: 0.1, 2: 0.1}, {1: 1})
    assert (read.left_out[meaning.UNRESOLVED], read.left_out[meaning.NOT_DONE]) == (1, 2)
    late = {"resourceType": "Medication", "id": "late", "code": coding(("urn:drugs", "NE/16"))}
    assert fhir(tmp_path, [*resources, late], {"vasopressor": ["NE/16"]}).values("vasopressor") == {3: 1}


@pytest.mark.parametrize(
    ("form", "key"),
    [
        ("fhir", "3772b9c59c4a"),
        ("meds", "79ac068ab27e"),
        ("mimic-iv", "f0462dc1927c"),
        ("omop", "b16ac270cb16"),
    ],
)
def test_nights_that_release_0_1_0_kept_outlive_a_better_preset(tmp_path, form, key):
    """Each key is the start of the one that the release gave."""

    def next_night(**settings):
        source, ledger = IcuSource(format=form, **settings), Ledger(tmp_path / "kept")
        layout = Layout(format_of(source), source)
        return parts.stage_increments(ledger, Source.scan(tmp_path / "export"), layout, Forgotten(), tmp_path)

    def stage(name, folder):
        pq.write_table(pa.table({"row": [1]}), folder / "0.parquet")
        write_json(folder / INDEX, {"file": name, "ragged": [], "pieces": [{"name": "0.parquet"}]})

    source, ledger = IcuSource(format=form), Ledger(tmp_path / "kept")
    released = Layout(format_of(source), source).settings_key
    assert released.startswith(key)
    kept = ledger.add({"night-1.csv": "hash"}, released, stage)
    ledger.accept({})
    save(tmp_path / "export", readme=[])
    save(tmp_path / "export", license=[])
    assert next_night() == kept
    with pytest.raises(DataRefused, match="Deliver them again"):
        next_night(tables={"more": {"columns": {"patient": "p", "time": "t"}}})


@pytest.mark.parametrize(
    ("visit", "died"),
    [
        ({"discharged_to_concept_id": 4216643}, True),
        ({"discharge_to_concept_id": 0, "discharge_to_source_value": "Expired"}, True),
        ({"discharged_to_concept_id": 8536}, False),
        ({"discharged_to_concept_id": 8536, "visit_type_concept_id": 32220}, None),
    ],
)
def test_omop_says_died_or_still_a_patient(tmp_path, visit, died):
    stays = omop(tmp_path, [{"measurement_datetime": at(1)}], visit).stays
    assert stays[["died_in_hospital", "is_open"]].to_numpy().tolist() == [[died, died is None]]


@pytest.mark.parametrize(
    ("admission", "died"),
    [
        ({"hospitalization": {"dischargeDisposition": coding(("", "exp"))}}, True),
        ({"hospitalization": {"dischargeDisposition": coding(("", "home"))}}, False),
        ({"status": "in-progress"}, None),
    ],
)
def test_fhir_takes_the_outermost_encounter_for_the_admission(tmp_path, admission, died):
    def encounter(name, end):
        return {"resourceType": "Encounter", "id": name, "period": {"start": instant(0), "end": instant(end)}}

    department = encounter("department", 20) | {"partOf": {"reference": "Encounter/hospital"}}
    resources = [department, encounter("hospital", 99) | admission, observation(1, (LOINC, "2951-2"))]
    read = fhir(tmp_path, resources, encounter={"partOf": {"reference": "Encounter/department"}})
    assert read.stays["died_in_hospital"].to_dict() == {"e": died}
