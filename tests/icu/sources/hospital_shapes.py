"""Made-up exports with the table and column names of eICU, MIMIC-III, Epic and Cerner."""

from tests.icu.hospital import at, save

STAYS = range(1, 13)
"""Each patient has two."""


def rows(header, *lines):
    """Each line gives a row for each stay."""
    return [dict(zip(header.split(), line(n), strict=True)) for n in STAYS for line in lines]


def patient(stay):
    return 100 + (stay + 1) // 2


def hour(stay, hours):
    return at(stay * 1000 + hours + 0.25)


# fmt: off
def eicu(folder):
    def fate(n):
        return "Expired" if n % 4 == 0 else "Alive"

    return save(
        folder,
        patient=rows(
            "patientunitstayid patienthealthsystemstayid gender age hospitalid wardid hospitaladmitoffset "
            "hospitaldischargestatus unitadmittime24 unitvisitnumber admissionweight dischargeweight "
            "unitdischargeoffset unitdischargestatus uniquepid",
            lambda n: (n, 900 + n, "Female", 60 + n, 73, 97, -30, fate(n), "08:00:00", 1, 70, 68,
                       2880, "Alive", f"002-{patient(n)}"),
        ),
        vitalPeriodic=rows(
            "vitalperiodicid patientunitstayid observationoffset temperature sao2 heartrate respiration cvp",
            lambda n: (n, n, 125, 37.1, 97, 80 + n, 18, 8),
        ),
        lab=rows(
            "labid patientunitstayid labresultoffset labtypeid labname labresult labresulttext "
            "labmeasurenamesystem labresultrevisedoffset",
            lambda n: (n, n, 70, 1, "sodium", 140, "140", "mmol/L", 170),
            lambda n: (n, n, 70, 3, "platelets x 1000", 210, "210", "K/mcL", 170),
        ),
        infusionDrug=rows(
            "infusiondrugid patientunitstayid infusionoffset drugname drugrate",
            lambda n: (n, n, 200, "Fentanyl (mcg/hr)", 75),
        ),
        intakeOutput=rows(
            "intakeoutputid patientunitstayid intakeoutputoffset celllabel cellvaluenumeric",
            lambda n: (n, n, 300, "Platelets", 250),
            lambda n: (n, n, 300, "Urine", 120),
        ),
        apachePredVar=rows("apachepredvarid patientunitstayid gender age", lambda n: (n, n, 1, 60 + n)),
        hospital=[{"hospitalid": 73, "numbedscategory": "<100", "region": "West"}],
    )


def mimic_iii(folder):
    def who(n):
        return n, patient(n), 500 + n

    def death(n):
        return hour(n, 60) if n % 4 == 0 else None

    return save(
        folder,
        PATIENTS=rows(
            "row_id subject_id gender dob dod expire_flag",
            lambda n: (n, patient(n), "F", "1960-01-01", death(n + 1), int(n % 4 == 3)),
        )[::2],
        ADMISSIONS=rows(
            "row_id subject_id hadm_id admittime dischtime deathtime hospital_expire_flag",
            lambda n: (*who(n), hour(n, -5), hour(n, 60), death(n), int(n % 4 == 0)),
        ),
        ICUSTAYS=rows(
            "row_id subject_id hadm_id icustay_id first_careunit intime outtime los",
            lambda n: (*who(n), n, "MICU", hour(n, 0), hour(n, 48), 2),
        ),
        TRANSFERS=rows(
            "row_id subject_id hadm_id icustay_id eventtype intime outtime",
            lambda n: (*who(n), n, "admit", hour(n, 0), hour(n, 5)),
            lambda n: (*who(n), n, "transfer", hour(n, 5), hour(n, 48)),
        ),
        CHARTEVENTS=rows(
            "row_id subject_id hadm_id icustay_id itemid charttime storetime value valuenum valueuom error",
            lambda n: (*who(n), n, 211, hour(n, 1.5), hour(n, 1.5), 90, 90, "BPM", 0),
            lambda n: (*who(n), n, 7001, hour(n, 1.5), hour(n, 1.5), 139, 139, None, 0),
        ),
        LABEVENTS=rows(
            "row_id subject_id hadm_id itemid charttime value valuenum valueuom",
            lambda n: (*who(n), 51265, hour(n, 1.5), 180, 180, "K/uL"),
            lambda n: (*who(n), 51478, hour(n, 1.5), 100, 100, "mg/dL"),
            lambda n: (*who(n), 50821, hour(n, 1.5), 90, 90, "mm Hg"),
        ),
        INPUTEVENTS_MV=rows(
            "row_id subject_id hadm_id icustay_id starttime endtime itemid amount amountuom storetime",
            lambda n: (*who(n), n, hour(n, 5), hour(n, 6), 225170, 250, "ml", hour(n, 6)),
        ),
        D_ITEMS=[
            {"row_id": 1, "itemid": item, "label": label, "param_type": "Numeric"}
            for item, label in {211: "Heart Rate", 7001: "N/A", 225170: "Platelets"}.items()
        ],
        D_LABITEMS=[
            {"row_id": 1, "itemid": 51265, "label": "Platelet Count", "fluid": "Blood", "loinc_code": "777-3"},
            {"row_id": 2, "itemid": 51478, "label": "Glucose", "fluid": "Urine", "loinc_code": None},
            {"row_id": 3, "itemid": 50821, "label": "pO2", "fluid": "Blood", "loinc_code": "11556-8"},
        ],
        CAREGIVERS=[{"row_id": 1, "cgid": 14, "label": "RN", "description": "Nurse"}],
    )


def epic(folder):
    return save(
        folder,
        PAT_ENC_HSP=rows(
            "PAT_ENC_CSN_ID PAT_ID PAT_MRN_ID HOSP_ADMSN_TIME HOSP_DISCH_TIME DEATH_DATE",
            lambda n: (n, f"Z{patient(n)}", patient(n), hour(n, 0), hour(n, 48), None),
        ),
        IP_FLWSHT_MEAS=rows(
            "PAT_ENC_CSN_ID FLO_MEAS_ID DISP_NAME RECORDED_TIME ENTRY_TIME MEAS_VALUE",
            lambda n: (n, 8, "Pulse", hour(n, 1.5), hour(n, 1.6), 90),
            lambda n: (n, 5, "BP", hour(n, 1.5), hour(n, 1.6), "120/80"),
        ),
        ORDER_RESULTS=rows(
            "PAT_MRN_ID COMPONENT_ID COMPONENT_NAME ORDER_TIME SPECIMN_TAKEN_TIME RESULT_TIME ORD_VALUE "
            "ORD_NUM_VALUE REFERENCE_UNIT",
            lambda n: (patient(n), 15, "LACTATE", hour(n, 0.5), hour(n, 3.5), hour(n, 5.5), "3.1", 3.1, "mmol/L"),
        ),
    )


def cerner(folder):
    return save(
        folder,
        encounter=rows(
            "ENCNTR_ID PERSON_ID REG_DT_TM DISCH_DT_TM DECEASED_DT_TM",
            lambda n: (n, patient(n), hour(n, 0), hour(n, 48), None),
        ),
        clinical_event=rows(
            "EVENT_ID ENCNTR_ID EVENT_CD EVENT_DISP EVENT_END_DT_TM VERIFIED_DT_TM RESULT_VAL RESULT_UNITS_DISP",
            lambda n: (n, n, 703, "Heart Rate", hour(n, 1.5), hour(n, 1.6), 90, "bpm"),
            lambda n: (n + 50, n, 704, "Lactic Acid", hour(n, 3.5), hour(n, 5.5), 3.1, "mmol/L"),
        ),
    )
# fmt: on
