"""Rows that look like values and are none: stopped, only ordered, withdrawn, or of another patient or specimen."""

import pandas as pd
import pyarrow as pa
import pytest

from tests.icu.hospital import Hospital, at, event, save, stay
from tests.icu.sources import test_clif as clif
from tests.icu.sources.test_export_meaning import LOINC, Read, coding, fhir, instant, observation, table
from wardflow.core.files import read_json
from wardflow.icu.sources.exports import meaning
from wardflow.icu.sources.exports.meaning import ENDS_EARLY
from wardflow.icu.sources.formats.mimic_iv import result_in_comment
from wardflow.icu.sources.set_aside import FILES
from wardflow.icu.sources.specimens import specimen_kind
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.files import read_chunks

SNOMED, RXNORM = "http://snomed.info/sct", "http://www.nlm.nih.gov/research/umls/rxnorm"


def listed(read, name):
    return read_json(read.study.out("ingest") / FILES)[name]


def spans(events, name):
    rows = events[(events["variable"] == name) & (events["number"] > 0)]
    return sorted(
        zip(
            rows["measured_s"] / 3600,
            rows["end_s"] / 3600,
            rows["number"].astype(float).round(3),
            strict=True,
        )
    )


def test_unknown_statuses_routes_and_words_count_only_once_a_setting_says_so(tmp_path):
    statuses = ["Final", "Invalid", "Not Done", "X", "W", "Endbefund", "Storno", "NULL"]
    rows = [event(hour, "sodium", 140, status=status) for hour, status in enumerate(statuses)]
    rows += [event(h, "norepinephrine", word) for h, word in enumerate([0.1, "off", "Held", "aus"])]
    rows += [event(4, "norepinephrine", 0, "mL/h"), event(5, "norepinephrine", 0.1, status="Stopped")]
    rows += [event(6, "norepinephrine", 0.2) | {"way": "ZVK"}, event(1, "antibiotic", "not given")]
    read = table(tmp_path, rows, route="way")
    assert list(read.values("sodium")) == [0, 7] and not read.values("antibiotic")
    assert read.values("vasopressor") == {0: 1, 1: 0, 2: 0, 3: None, 4: 0, 5: 0}
    assert read.values("norepinephrine") == {0: 0.1, 1: 0, 2: 0, 3: None, 4: 0, 5: 0}
    assert listed(read, "unknown_words") == [
        ["route", "ZVK", 1],
        ["status", "Endbefund", 1],
        ["status", "Storno", 1],
    ]
    assert len(meaning.remedies(listed(read, "accounts"))) == 2
    settled = {"columns": {"route": "way"}, "words": {"status": {"Endbefund": 1, "Storno": 0}}}
    variables = {"sodium": {}, "vasopressor": {"words": {"aus": 0}, "routes": "ZVK"}}
    read = Read(tmp_path, "table", variables, tables={"events": settled})
    assert list(read.values("sodium")) == [0, 5, 7] and not meaning.remedies(listed(read, "accounts"))
    assert [read.values("vasopressor")[hour] for hour in (3, 6)] == [0, 1]


def test_units_marks_and_sites_as_people_write_them(tmp_path):
    rows = [
        event(h, "troponin_i", text, "ng/L") for h, text in enumerate(["20 H", "20 L", "20*", "0.02 ng/mL H"])
    ]
    rows += [event(1, "urine", "0.2 L", "mL"), event(1, "fio2", "40 L"), event(0, "weight", 80)]
    rows += [
        event(1, "norepinephrine", "8 mcg/min"),
        event(2, "Norepinephrine (mcg/min)", 16),
        event(3, "NE", 24),
    ]
    stays = [stay(f"s{n}", site=site) for n, site in enumerate(["MICU", "Micu", "SICU", None], start=1)]
    save(tmp_path / "export", stays=stays, events=rows)
    variables = {name: {} for name in ("troponin_i", "urine", "fio2", "weight", "norepinephrine")}
    read = Read(tmp_path, "table", variables | {"dopamine": {"codes": ["NE"], "units": {"NE": "mcg/min"}}})
    assert read.values("troponin_i") == dict.fromkeys(range(4), 0.02)
    assert (read.values("urine"), read.values("fio2")) == ({1: 200}, {1: None})
    assert (read.values("norepinephrine"), read.values("dopamine")) == ({1: 0.1, 2: 0.2}, {3: 0.3})
    assert read.stays["site"].fillna("").tolist() == ["MICU", "MICU", "SICU", ""]
    assert result_in_comment("GREATER THAN 1,000.") == ">1000"


@pytest.mark.parametrize(
    "words",
    [
        "non-arterial blood",
        "Blood (ECMO post-oxygenator arterial)",
        "Umbilical artery",
        "arterialised",
        "art?",
    ],
)
def test_only_plain_words_make_blood_arterial(words):
    assert specimen_kind(words) != "arterial" == specimen_kind("Left radial arterial line")


def test_total_may_be_a_code(tmp_path):
    (tmp_path / "a.csv").write_text(
        "what,stay,time,value\nHR,1,2026-03-14,80\nTotal,1,2026-03-14,15\nTotal,,,95\n"
    )
    chunks = read_chunks(tmp_path / "a.csv", "a.csv", {"stay", "time", "value"}, Encoding("utf-8", "icu"))
    assert pa.concat_tables(chunk.table for chunk in chunks)["value"].cast(pa.string()).to_pylist() == [
        "80",
        "15",
    ]


def test_fhir_orders_other_routes_and_other_patients(tmp_path):
    def given(hour, drug, **more):
        row = {"resourceType": "MedicationAdministration", "effectiveDateTime": instant(hour)}
        return row | {"medicationCodeableConcept": coding((RXNORM, drug))} | more

    def requested(hour, code, status):
        return {
            "resourceType": "ServiceRequest",
            "code": coding(code),
            "authoredOn": instant(hour),
            "status": status,
        }

    mixed = [{"itemCodeableConcept": coding((RXNORM, code))} for code in ("6387", "3992")]
    dialysis, culture = (SNOMED, "302497006"), (LOINC, "600-7")
    urine = observation(3, (LOINC, "2161-8"), valueQuantity={"value": 1})
    resources = [
        given(1, "3992", dosage={"route": coding((SNOMED, "47625008"))}),
        given(2, "3992", dosage={"route": coding((SNOMED, "78421000"))}),
        given(3, "3992", status="on-hold"),
        given(4, "3992", medicationCodeableConcept=None, medicationReference={"reference": "Medication/m"}),
        {"resourceType": "Medication", "id": "m", "ingredient": mixed},
        *(requested(1, code, "active") for code in (dialysis, culture)),
        *(requested(2, code, "on-hold") for code in (dialysis, culture)),
        observation(1, (LOINC, "2951-2"), encounter={"reference": "Encounter/0"}),
        observation(
            2, (LOINC, "2951-2"), encounter={"reference": "Encounter/e"}, subject={"reference": "Patient/q"}
        ),
        urine | {"code": urine["code"] | {"text": "Creatinine"}},
        {"resourceType": "Specimen", "id": "u", "type": {"text": "Urine"}, "subject": None},
    ]
    read = fhir(tmp_path, resources)
    assert [list(read.values(name)) for name in ("vasopressor", "culture", "sodium")] == [[1]] * 3
    assert not read.values("renal_replacement") and not listed(read, "could_be")
    reasons = (meaning.NOT_SYSTEMIC, meaning.NOT_DONE, meaning.ONLY_ORDERED, meaning.ANOTHER_PATIENT)
    assert [read.left_out[reason] for reason in reasons] == [2, 3, 1, 1]
    assert listed(read, "accounts")["specimens"]["used"] == 1


def test_omop_counts_only_infusions_that_were_given(tmp_path):
    kinds = [(32818, 1), (32838, 1), (32865, 1), (32818, 0)]
    drugs = [
        {"drug_exposure_start_datetime": at(hour), "drug_type_concept_id": kind, "quantity": quantity}
        | {"person_id": 1, "drug_concept_id": 1321341}
        for hour, (kind, quantity) in enumerate(kinds, start=1)
    ]
    venous = {"measurement_concept_id": 3024354, "measurement_source_value": "pO2", "value_as_number": 60}
    save(
        tmp_path / "export",
        visit_occurrence=[
            {
                "visit_occurrence_id": 1,
                "person_id": 1,
                "visit_start_datetime": at(0),
                "visit_end_datetime": at(12),
            }
        ],
        drug_exposure=drugs,
        measurement=[venous | {"person_id": 1, "measurement_datetime": at(1)}],
    )
    read = Read(tmp_path, "omop")
    assert list(read.values("vasopressor")) == [1] and not listed(read, "could_be")
    read = Read(tmp_path, "omop", tables={"drugs": {"words": {"status": {"ordered": 1}}}})
    assert list(read.values("vasopressor")) == [1, 2]


def test_mimic_adds_up_the_orders_that_run_together(tmp_path):
    orders = [(1, 1, 4, 0.1), (2, 2, 3, 0.2), (1, 4, 5, 0.4), (3, 8, 7, 0.1)]
    save(
        tmp_path / "export",
        icustays=[{"subject_id": 1, "hadm_id": 2, "stay_id": 3, "intime": at(0), "outtime": at(12)}],
        inputevents=[
            {"subject_id": 1, "itemid": 221906, "linkorderid": order, "rate": rate}
            | {"starttime": at(start), "endtime": at(end)}
            for order, start, end, rate in orders
        ],
    )
    read = Read(tmp_path, "mimic-iv")
    assert spans(read.events, "norepinephrine") == [(1, 4, 0.1), (2, 3, 0.2), (2.5, 3, 0.3), (4, 5, 0.4)]
    assert read.left_out[ENDS_EARLY] == 1


def test_clif_ends_an_infusion_with_its_own_order_and_dialysis_with_its_flows(tmp_path):
    infusions = clif.rows(
        "admin_dttm med_order_id mar_action_category med_dose",
        *[(1, "a", "start", 8), (3, "b", "start", 16), (4, "a", "stop", 0), (9, "b", "stop", 0)],
        *[(12, "c", "start", 8), (14, "never started", "stop", 0)],
    )
    _, events = clif.ingested(
        tmp_path,
        medication_admin_continuous=infusions.assign(med_category="norepinephrine", med_dose_unit="mcg/min"),
        vitals=clif.rows("recorded_dttm vital_category vital_value", (0.5, "weight_kg", 80)),
        crrt_therapy=clif.rows(
            "recorded_dttm blood_flow_rate dialysate_flow_rate ultrafiltration_out",
            *[(1, 200, 0, 0), (2, 0, 0, 0), (3, None, 0, 0), (4, None, None, 0)],
        ),
    )
    assert spans(events, "norepinephrine") == [(1, 3, 0.1), (3, 9, 0.2), (12, 14, 0.1)]
    assert spans(events, "renal_replacement") == [(1, 1, 1), (4, 4, 1)]


def test_init_finds_the_row_that_names_a_gas_s_specimen(tmp_path):
    def gas(hour, specimen):
        results = {50800: specimen, 50820: 7.3, 50821: 90, 50912: 1}
        row = {"SUBJECT_ID": "ps1", "CHARTTIME": at(hour)}
        return [row | {"ITEMID": item, "VALUE": value} for item, value in results.items() if value]

    items = [(50800, "SPECIMEN TYPE", None), (50820, "pH", "11558-4"), (50821, "pO2", "11556-8")]
    save(
        tmp_path / "export",
        stays=[stay()],
        LABEVENTS=[*gas(1, "ART"), *gas(2, "VEN"), *gas(3, None)],
        D_LABITEMS=pd.DataFrame(
            [*items, (50912, "Creatinine", "2160-0")], columns=["ITEMID", "LABEL", "LOINC_CODE"]
        ),
    )
    events = Hospital(tmp_path / "study", tmp_path / "export", "table").run("ingest").events()
    hours = (events["measured_s"] / 3600).groupby(events["variable"].astype(str)).agg(list).to_dict()
    assert hours == {"ph": [1], "pao2": [1], "creatinine": [1, 2, 3]}
