"""One hospital's records in each format, written from the standards and with their own codes."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise

import pandas as pd

from tests.icu.sources.one_hospital.records import DAY, HOUR, LABS, Records

NAMES = {
    "heart_rate": "Heart rate", "temperature": "Temperature", "creatinine": "Creatinine", "sodium": "Sodium",
    "pao2": "pO2",
}  # fmt: skip
UCUM = {
    "heart_rate": "{beats}/min", "temperature": "Cel", "creatinine": "mg/dL", "sodium": "mmol/L", "pao2": "mm[Hg]",
}  # fmt: skip


@dataclass(frozen=True)
class Code:
    loinc: str
    omop: int
    mimic: int
    clif: str


CODES = {
    ("heart_rate", None): Code("8867-4", 3027018, 220045, "heart_rate"),
    ("temperature", None): Code("8310-5", 3020891, 223761, "temp_c"),
    ("creatinine", "serum"): Code("2160-0", 3016723, 50912, "creatinine"),
    ("creatinine", "urine"): Code("2161-8", 3017250, 51082, "creatinine"),
    ("sodium", "serum"): Code("2951-2", 3019550, 50983, "sodium"),
    ("sodium", "urine"): Code("2955-3", 3002079, 51100, "sodium"),
    ("pao2", "arterial"): Code("2703-7", 3027801, 50821, "po2_arterial"),
    ("pao2", "venous"): Code("2705-2", 3024354, 50821, "po2_mixed_venous"),
}


@dataclass(frozen=True)
class Export:
    records: Records
    """As much of them as the format can hold."""
    source: dict = field(default_factory=dict)
    """What its user must add to `icu.source`."""
    stay_ids: dict = field(default_factory=dict)
    """Where they are not the hospital's own."""


def code(result):
    return CODES[result.variable, result.specimen]


def standing(records):
    """For formats that have no way to retract a result, and so lack it."""
    return [row for row in records.results if not row[-1].is_in_error]


def frame(columns, rows):
    return pd.DataFrame(list(rows), columns=columns.split(), dtype=object)


def save_csv(folder, **frames):
    for name, table in frames.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def _own_tables(records, time):
    stays = frame(
        "csn mrn visit icu_in icu_out",
        ((s.id, p.id, a.id, time(s.start), time(s.end)) for p, a, s in records.stays),
    )
    visits = [(a.id, p.id, time(a.start), time(a.end), "Y") for p, a in records.admissions]
    visits += [
        (f"H{p.id}", p.id, *map(time, _care_home(p)), "N") for p in records.patients if p.lives_in_care
    ]
    visits += [(f"T{s.id}", p.id, *map(time, s.trip), "N") for p, _, s in records.stays if s.trip]
    people = (
        (p.id, "FM"[p.is_male], records.birth(p).date().isoformat(), time(p.death)) for p in records.patients
    )
    results = [
        (
            r.id,
            p.id,
            time(r.taken),
            time(v.reported),
            NAMES[r.variable],
            r.specimen,
            v.value,
            UCUM[r.variable],
            status,
        )
        for p, _, _, r in records.results
        for v, status in (
            [(r, "final"), (r, "entered-in-error")]
            if r.is_in_error
            else zip(r.versions, ("final", "corrected"), strict=False)
        )
    ]
    frames = {
        "stays": stays,
        "admissions": frame("visit mrn admitted discharged inpatient", visits),
        "patients": frame("mrn sex born died", people),
        "events": frame("result mrn taken reported test specimen value unit status", results),
    }
    roles = {
        "stays": "stay patient admission start end",
        "admissions": "admission patient start end inpatient",
        "patients": "patient - birth death",
        "events": "key patient time available code specimen value unit status",
    }
    mapping = {
        name: {
            "holds": name,
            "name": name,
            "columns": {
                role: column for role, column in zip(roles[name].split(), rows, strict=True) if role != "-"
            },
        }
        for name, rows in frames.items()
    }
    return frames, mapping


def _care_home(patient):
    return patient.admissions[0].start - 50 * DAY, patient.death or patient.admissions[-1].start + 60 * DAY


def write_table(records, folder):
    frames, mapping = _own_tables(records, lambda moment: moment and moment.strftime("%Y-%m-%dT%H:%M:%SZ"))
    save_csv(folder, **frames)
    return Export(records, {"tables": mapping})


def write_sql(records, folder):
    frames, mapping = _own_tables(records, lambda moment: moment and str(records.local(moment)))
    with closing(sqlite3.connect(folder / "icu.db")) as connection:
        for name, rows in frames.items():
            rows.infer_objects().to_sql(name, connection, index=False)
    return Export(records, {"path": f"sqlite:///{folder / 'icu.db'}", "tables": mapping})


def _as_in_mimic(result):
    """Its value and unit."""
    if result.variable == "temperature":
        return round(result.value * 1.8 + 32, 1), "°F"
    return result.value, {"heart_rate": "bpm", "sodium": "mEq/L", "pao2": "mm Hg"}.get(
        result.variable, "mg/dL"
    )


_GAS_SPECIMENS = {"arterial": "ART.", "venous": "VEN."}


def write_mimic_iv(records, folder):
    """A lab has one row, which holds its last value. Whether a gas is arterial is an item of its own."""
    records = records.corrected()
    local, chart, labs = records.local, [], []
    for p, a, s, r in standing(records):
        times, (value, unit) = (local(r.taken), local(r.reported)), _as_in_mimic(r)
        if r.variable in LABS:
            labs.append((r.id, p.id, a.id, r.id, code(r).mimic, *times, value, value, unit))
        elif s:
            chart.append((p.id, a.id, s.id, code(r).mimic, *times, value, value, unit))
        if r.variable == "pao2":
            labs.append((-r.id, p.id, a.id, r.id, 52033, *times, _GAS_SPECIMENS[r.specimen], None, None))
    result = "itemid charttime storetime value valuenum valueuom"
    save_csv(
        folder,
        patients=frame(
            "subject_id gender anchor_age anchor_year dod",
            (
                (p.id, "FM"[p.is_male], p.age, 2026, p.death and local(p.death).date())
                for p in records.patients
            ),
        ),
        admissions=frame(
            "subject_id hadm_id admittime dischtime deathtime hospital_expire_flag",
            (
                (
                    p.id,
                    a.id,
                    local(a.start),
                    local(a.end),
                    local(a.end) if a.ends_in_death else None,
                    int(a.ends_in_death),
                )
                for p, a in records.admissions
            ),
        ),
        icustays=frame(
            "subject_id hadm_id stay_id intime outtime",
            ((p.id, a.id, s.id, local(s.start), local(s.end)) for p, a, s in records.stays),
        ),
        chartevents=frame(f"subject_id hadm_id stay_id {result}", chart),
        labevents=frame(f"labevent_id subject_id hadm_id specimen_id {result}", labs),
    )
    return Export(records)


def write_meds(records, folder):
    """The standard's own columns, with LOINC codes. It has no ids of stays."""
    records, rows = records.without_report_times(), []
    for p in records.patients:
        rows += [
            (p.id, None, f"GENDER//{'FM'[p.is_male]}", None),
            (p.id, records.birth(p), "MEDS_BIRTH", None),
        ]
    moments = [(p.id, p.death, "MEDS_DEATH") for p in records.patients]
    for p, a in records.admissions:
        whither = "DIED" if a.ends_in_death else "HOME"
        moments += [
            (p.id, a.start, "HOSPITAL_ADMISSION//URGENT"),
            (p.id, a.end, f"HOSPITAL_DISCHARGE//{whither}"),
        ]
    for p, _, s in records.stays:
        moments += [(p.id, s.start, "ICU_ADMISSION//MICU"), (p.id, s.end, "ICU_DISCHARGE//MICU")]
    rows += [(patient, records.local(at), name, None) for patient, at, name in moments if at]
    rows += [
        (p.id, records.local(r.taken), f"LOINC/{code(r).loinc}", r.value) for p, _, _, r in standing(records)
    ]
    types = {"subject_id": "int64", "time": "datetime64[us]", "code": "str", "numeric_value": "float32"}
    data = frame(" ".join(types), rows).astype(types).sort_values(["subject_id", "time"], na_position="first")
    (folder / "data").mkdir()
    data.to_parquet(folder / "data" / "0.parquet", index=False)
    ids = {f"{p.id}@{s.start:%Y-%m-%dT%H:%M}": s.id for p, _, s in records.stays}
    return Export(records, stay_ids=ids)


_INPATIENT, _OUTPATIENT, _CARE_HOME, _INTENSIVE_CARE, _EHR, _STILL_PATIENT = (
    9201,
    9202,
    42898160,
    32037,
    32817,
    32220,
)
_OMOP_UNITS = {"heart_rate": 8541, "temperature": 586323, "creatinine": 8840, "sodium": 8753, "pao2": 8876}


def write_omop(records, folder):
    """Version 5.4. A visit must have an end, so one that goes on is given the time of the extract."""
    records = records.without_report_times()
    extracted = max(result.taken for *_, result in records.results) + HOUR

    def dated(moment):
        return records.local(moment).date(), records.local(moment)

    def visit(number, patient, concept, start, end):
        return (
            number,
            patient.id,
            concept,
            *dated(start),
            *dated(end or extracted),
            _EHR if end else _STILL_PATIENT,
        )

    def columns(name):
        return (
            f"person_id {name}_concept_id {name}_start_date {name}_start_datetime {name}_end_date "
            f"{name}_end_datetime {name}_type_concept_id"
        )

    visits = [visit(a.id, p, _INPATIENT, a.start, a.end) for p, a in records.admissions]
    visits += [visit(p.id, p, _CARE_HOME, *_care_home(p)) for p in records.patients if p.lives_in_care]
    details = [(*visit(s.id, p, _INTENSIVE_CARE, s.start, s.end), a.id, None) for p, a, s in records.stays]
    details += [
        (*visit(s.id + 9000, p, _OUTPATIENT, *s.trip), a.id, s.id) for p, a, s in records.stays if s.trip
    ]
    save_csv(
        folder,
        person=frame(
            "person_id gender_concept_id year_of_birth",
            ((p.id, 8507 if p.is_male else 8532, records.birth(p).year) for p in records.patients),
        ),
        death=frame(
            "person_id death_date death_datetime",
            ((p.id, dated(p.death)[0], None) for p in records.patients if p.death),
        ),
        visit_occurrence=frame(f"visit_occurrence_id {columns('visit')}", visits),
        visit_detail=frame(
            f"visit_detail_id {columns('visit_detail')} visit_occurrence_id parent_visit_detail_id", details
        ),
        measurement=frame(
            "measurement_id person_id visit_occurrence_id measurement_concept_id measurement_source_value "
            "measurement_date measurement_datetime value_as_number unit_concept_id",
            (
                (
                    r.id,
                    p.id,
                    a.id,
                    code(r).omop,
                    NAMES[r.variable],
                    *dated(r.taken),
                    r.value,
                    _OMOP_UNITS[r.variable],
                )
                for p, a, _, r in standing(records)
            ),
        ),
    )
    return Export(records)


def write_fhir(records, folder):
    """R4 as bulk NDJSON, with every version of a resource."""

    def time(moment):
        return moment.astimezone(records.zone).isoformat()

    def encounter(name, patient, kind, start, end, part_of=None, disposition=None):
        return {
            "id": str(name),
            "status": "finished" if end else "in-progress",
            "class": {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": kind},
            "subject": {"reference": f"Patient/{patient.id}"},
            "period": {"start": time(start)} | ({"end": time(end)} if end else {}),
            "partOf": part_of and {"reference": f"Encounter/{part_of.id}"},
            "hospitalization": disposition
            and {
                "dischargeDisposition": {
                    "coding": [
                        {
                            "system": "http://terminology.hl7.org/CodeSystem/discharge-disposition",
                            "code": disposition,
                        }
                    ]
                }
            },
        }

    def observation(patient, visit, result, status, updated):
        codings = [
            {"system": "http://hospital.example/tests", "code": NAMES[result.variable]},
            {"system": "http://loinc.org", "code": code(result).loinc},
        ]
        return {
            "id": str(result.id),
            "meta": {"lastUpdated": time(updated)},
            "status": status,
            "code": {"coding": codings, "text": NAMES[result.variable]},
            "subject": {"reference": f"Patient/{patient.id}"},
            "encounter": {"reference": f"Encounter/{visit}"},
            "effectiveDateTime": time(result.taken),
            "issued": time(result.reported),
            "valueQuantity": {
                "value": result.value,
                "system": "http://unitsofmeasure.org",
                "code": UCUM[result.variable],
            },
        }

    patients = [
        {
            "id": str(p.id),
            "gender": "male" if p.is_male else "female",
            "birthDate": records.birth(p).date().isoformat(),
            "deceasedDateTime": p.death and time(p.death),
        }
        for p in records.patients
    ]
    encounters = [
        encounter(
            a.id, p, "IMP", a.start, a.end, disposition=a.end and ("exp" if a.ends_in_death else "home")
        )
        for p, a in records.admissions
    ]
    encounters += [encounter(s.id, p, "ACUTE", s.start, s.end, a) for p, a, s in records.stays]
    encounters += [encounter(f"T{s.id}", p, "AMB", *s.trip, s) for p, _, s in records.stays if s.trip]
    encounters += [
        encounter(f"H{p.id}", p, "HH", *_care_home(p)) for p in records.patients if p.lives_in_care
    ]
    observations = []
    for p, a, s, r in records.results:
        visit = f"T{s.id}" if s and s.trip and s.trip[0] < r.taken < s.trip[1] else (s or a).id
        observations.append(observation(p, visit, r, "final", r.reported))
        if r.correction:
            observations.append(observation(p, visit, r.correction, "corrected", r.correction.reported))
        if r.is_in_error:
            observations.append(observation(p, visit, r, "entered-in-error", r.reported + HOUR))
    for kind, resources in {
        "Patient": patients,
        "Encounter": encounters,
        "Observation": observations,
    }.items():
        filled = ({"resourceType": kind} | {key: v for key, v in one.items() if v} for one in resources)
        (folder / f"{kind}.ndjson").write_text("".join(f"{json.dumps(one)}\n" for one in filled))
    return Export(records)


def _moves(admission):
    """Where the patient was, and from when. A stay's last hour is spent in another ICU."""
    yield "ed", admission.start
    for stay in admission.stays:
        yield "icu", stay.start
        yield from zip(("radiology", "icu"), stay.trip or (), strict=False)
        if stay.end:
            yield "icu", stay.end - HOUR
        if stay.end != admission.end:
            yield "ward", stay.end
    yield None, admission.end


def write_clif(records, folder):
    """Version 3.0 as Parquet, in UTC."""
    results = standing(records)
    fates = {
        a.id: "expired" if a.ends_in_death else "home" if a.end else "still_admitted"
        for _, a in records.admissions
    }
    frames = {
        "patient": frame(
            "patient_id sex_category death_dttm",
            ((p.id, "male" if p.is_male else "female", p.death) for p in records.patients),
        ),
        "hospitalization": frame(
            "patient_id hospitalization_id admission_dttm discharge_dttm discharge_category age_at_admission",
            ((p.id, a.id, a.start, a.end, fates[a.id], p.age) for p, a in records.admissions),
        ),
        "adt": frame(
            "hospitalization_id location_category in_dttm out_dttm",
            ((a.id, *move, end) for _, a in records.admissions for move, (_, end) in pairwise(_moves(a))),
        ),
        "vitals": frame(
            "hospitalization_id measured_dttm recorded_dttm vital_category vital_value",
            ((a.id, r.taken, r.reported, code(r).clif, r.value) for _, a, _, r in results if not r.specimen),
        ),
        "labs": frame(
            "hospitalization_id lab_collect_dttm lab_result_dttm lab_category lab_specimen_category lab_value_numeric",
            (
                (
                    a.id,
                    r.taken,
                    v.reported,
                    code(r).clif,
                    "urine" if r.specimen == "urine" else "plasma_blood",
                    v.value,
                )
                for _, a, _, r in results
                if r.specimen
                for v in r.versions
            ),
        ),
    }
    for name, rows in frames.items():
        rows.infer_objects().to_parquet(folder / f"clif_{name}.parquet", index=False)
    return Export(
        records, stay_ids={f"{a.id}@{s.start:%Y-%m-%dT%H:%M:%S}": s.id for _, a, s in records.stays}
    )


WRITERS = {
    "table": write_table, "sql": write_sql, "mimic-iv": write_mimic_iv, "meds": write_meds, "omop": write_omop,
    "fhir": write_fhir, "clif": write_clif,
}  # fmt: skip
