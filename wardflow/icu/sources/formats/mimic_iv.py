"""MIMIC-IV (Johnson et al., Scientific Data, 2023): the tables of its `hosp` and `icu` modules."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.drugs import VASOPRESSORS, as_drug
from wardflow.icu.sources.exports.dispositions import as_disposition
from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import cells_of, is_among, rewritten, table_map
from wardflow.icu.sources.specimens import ARTERIAL

_ITEMS = {
    "heart_rate": "220045", "spo2": "220277", "temperature": "223761 223762", "resp_rate": "220210 224690",
    "sbp": "220050 225309", "map": "220052 225312", "dbp": "220051 225310",
    "sbp_cuff": "220179", "map_cuff": "220181", "dbp_cuff": "220180", "etco2": "228640",
    "fio2": "223835 50816", "ventilated": "226732 223849 229314",
    "gcs_eye": "220739", "gcs_verbal": "223900", "gcs_motor": "223901", "weight": "224639 226512",
    "admission_weight": "226512", "height": "226730",
    "urine": "226557 226558 226559 226560 226561 226563 226564 226565 226567 226584",
    "irrigation_in": "227488", "irrigation_out": "227489",
    "albumin": "50862", "alp": "50863", "alt": "50861", "ast": "50878", "base_excess": "50802",
    "bicarbonate": "50882 50803", "bilirubin_direct": "50883", "bilirubin_total": "50885", "bun": "51006",
    "calcium": "50893", "chloride": "50902 50806", "creatinine": "50912", "crp": "50889",
    "fibrinogen": "51214", "glucose": "50931 50809", "hematocrit": "51221 50810",
    "hemoglobin": "51222 50811", "inr": "51237", "lactate": "50813", "magnesium": "50960", "paco2": "50818",
    "pao2": "50821", "ph": "50820", "phosphate": "50970", "platelets": "51265", "potassium": "50971 50822",
    "ptt": "51275", "sao2": "50817", "sodium": "50983 50824", "troponin_t": "51003", "wbc": "51301",
    "culture": "microbiology 90201 90039 90036 90037 90038 90264",
    "norepinephrine": "221906", "epinephrine": "221289 229617", "dopamine": "221662", "dobutamine": "221653",
    "phenylephrine": "221749 229630 229631 229632", "vasopressin": "222315",
    "renal_replacement": "227290 225441 225802 225803 225805 225809 225955",
    "antibiotic": "225798 225840 225842 225843 225845 225847 225850 225851 225853 225855 225859 225860 225863 "
    "225865 225875 225876 225879 225881 225883 225884 225886 225888 225889 225890 225892 225893 225899 225902 "
    "225862 225866 225898 225900 227691 229059 229061 229064 229587",
}  # fmt: skip
MIMIC_ITEMS = {variable: tuple(items.split()) for variable, items in _ITEMS.items()}
_ANGIOTENSIN = ("229709", "229764")
MIMIC_ITEMS["vasopressor"] = (*(item for drug in VASOPRESSORS for item in MIMIC_ITEMS[drug]), *_ANGIOTENSIN)
GAS_ITEMS = tuple(item for variable in ARTERIAL for item in MIMIC_ITEMS[variable])
SPECIMEN_ITEM = "52033"
"""Says in a row of its own whether a blood gas is arterial."""

# Oxygen devices and ventilator modes, as the MIMIC Code Repository sorts them.
_VENTILATED = {
    1.0: "Endotracheal tube, (S) CMV, APRV, APRV/Biphasic+ApnPress, APRV/Biphasic+ApnVol, APV (cmv), APV (simv), "
    "Ambient, Apnea Ventilation, ASV, CMV, CMV/ASSIST, CMV/ASSIST/AutoFlow, CMV/AutoFlow, CPAP/PPS, CPAP/PSV, "
    "CPAP/PSV+Apn TCPL, CPAP/PSV+ApnPres, CPAP/PSV+ApnVol, MMV, MMV/AutoFlow, MMV/PSV, MMV/PSV/AutoFlow, P-CMV, "
    "P-SIMV, PCV+, PCV+/PSV, PCV+Assist, PRES/AC, PRVC/AC, PRVC/SIMV, PSV/SBT, SIMV, SIMV/AutoFlow, SIMV/PRES, "
    "SIMV/PSV, SIMV/PSV/AutoFlow, SIMV/VOL, SYNCHRON MASTER, SYNCHRON SLAVE, VOL/AC, VS",
    0.0: "None, Nasal cannula, Aerosol-cool, Bipap mask, CPAP mask, DuoPaP, Face tent, High flow nasal cannula, "
    "High flow neb, Medium conc mask, NIV, NIV-ST, Non-rebreather, Oxymizer, T-piece, Trach mask, Ultrasonic neb, "
    "Vapomist, Venti mask",
    float("nan"): "Tracheostomy tube, Other, Standby, CPAP, SPONT, nCPAP-PS",
}
MIMIC_WORDS = {
    "ventilated": {word: number for number, words in _VENTILATED.items() for word in words.split(", ")}
}
_RESULT_IN_COMMENT = re.compile(
    r"(?P<sign>[<>]=?|LESS THAN|GREATER THAN)\s*(?P<number>\d{1,3}(,\d{3})+|\d*\.?\d+)\*?\.?(\s\s|$)",
    re.IGNORECASE,
)
_SIGNS = {"LESS THAN": "<", "GREATER THAN": ">"}

_SUBJECT = {"patient": "subject_id"}
_CHARTED = {**_SUBJECT, "stay": "stay_id", "time": "charttime", "available": "storetime", "code": "itemid"}
_RESULT = {"value": "valuenum", "text": "value", "unit": "valueuom"}
_TABLES = {
    "stays": table_map(
        "stays", "icustays", **_SUBJECT, stay="stay_id", start="intime", end="outtime", site="first_careunit",
        admission="hadm_id",
    ),
    "admissions": table_map(
        "admissions", "admissions", **_SUBJECT, admission="hadm_id",
        start="admittime", end="dischtime", death="deathtime", died=["hospital_expire_flag", "disposition"],
    ),
    "patients": table_map("patients", "patients", values=["gender"], **_SUBJECT, birth="birth_year", death="dod"),
    "chart": table_map("events", "chartevents", **_CHARTED, **_RESULT),
    "labs": table_map(
        "events", "labevents", **_CHARTED, **_RESULT | {"text": ["comment_result", "value"]},
        key="labevent_id", specimen_id="gas_sample",
    ),
    "specimens": table_map(
        "specimens", "labevents", where={"itemid": [SPECIMEN_ITEM]}, **_SUBJECT,
        specimen_id="gas_sample", specimen="value", available="storetime",
    ),
    "outputs": table_map("events", "outputevents", **_CHARTED, value="value", unit="valueuom"),
    "inputs": table_map(
        "events", "inputevents", **_CHARTED | {"time": "starttime"},
        end="endtime", value="rate", unit="rateuom", status="statusdescription", order_id="linkorderid",
    ),
    "procedures": table_map("events", "procedureevents", **_CHARTED | {"time": "starttime"}, end="endtime"),
    "prescriptions": table_map(
        "events", "prescriptions", **_SUBJECT, time="starttime", code="prescribed", route="route"
    ),
    # A culture is an order, known when it is taken. Its storetime is that of the result.
    "cultures": table_map(
        "events", "microbiologyevents", **_SUBJECT,
        time=["charttime", "chart_day"], code=["test_itemid", "any_test"], description="test_name",
    ),
    "items": table_map("codes", "d_*items", code="itemid", description="label"),
}  # fmt: skip
_HISTORY = {
    "diagnosis_codes": table_map(
        "diagnoses", "diagnoses_icd", **_SUBJECT, admission="hadm_id", code="icd_code", system="icd_version"
    ),
    "drug_codes": table_map("drugs", "prescriptions", **_SUBJECT, time="starttime", code="prescribed", route="route"),
}  # fmt: skip


def result_in_comment(comment: str) -> str | None:
    """A result beyond what the assay can measure has no value, and opens its comment.

    >>> [result_in_comment(text) for text in ("<0.01.  Normal <0.1.", "GREATER THAN 500.", "<5 suggests x", "___")]
    ['<0.01', '>500', None, None]
    """
    found = _RESULT_IN_COMMENT.match(comment)
    return (
        _SIGNS.get(found["sign"].upper(), found["sign"]) + found["number"].replace(",", "") if found else None
    )


def _lab_columns(table: pa.Table) -> dict[str, pa.Array]:
    is_gas = is_among(cells_of(table, "itemid"), [*GAS_ITEMS, SPECIMEN_ITEM])
    sample = pa.nulls(len(table), pa.string())
    if is_gas.true_count:
        moment = pc.binary_join_element_wise(cells_of(table, "subject_id"), cells_of(table, "charttime"), "@")
        sample = pc.if_else(is_gas, pc.coalesce(cells_of(table, "specimen_id"), moment), None)
    if "comments" not in table.column_names:
        return {"gas_sample": sample}
    lacks_value = pc.and_(
        cells_of(table, "valuenum").is_null(), is_among(cells_of(table, "value").fill_null("___"), ["___"])
    )
    comments = pc.if_else(lacks_value, cells_of(table, "comments"), None)
    return {"gas_sample": sample, "comment_result": rewritten(comments, result_in_comment)}


class MimicIv(MappedFormat):
    name = "mimic-iv"
    tables = _TABLES
    history_tables = _HISTORY
    codes = MIMIC_ITEMS
    words = MIMIC_WORDS
    needs_stays = True
    deaths_known_days = 365

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        made = {}
        if {"anchor_year", "anchor_age"} <= set(table.column_names):
            year, age = (
                rewritten(table[name], lambda text: text if text.isdigit() else None).cast(pa.int64())
                for name in ("anchor_year", "anchor_age")
            )
            made["birth_year"] = pc.subtract(year, age)
        if "discharge_location" in table.column_names:
            made["disposition"] = rewritten(table["discharge_location"], as_disposition)
        if "chartdate" in table.column_names:
            made["chart_day"] = rewritten(table["chartdate"], lambda text: text[:10])
            made["any_test"] = pa.repeat("microbiology", len(table))
        if "drug" in table.column_names:
            made["prescribed"] = as_drug(cells_of(table, "drug"), ordered=True)
        if "itemid" in table.column_names:
            made |= _lab_columns(table)
        return made

    def draft(self, source: dict[str, Any]) -> dict[str, Any]:
        """Its items are known and its tables take long to read, so the export is not opened."""
        variables: dict[str, Any] = {name: {"codes": list(items)} for name, items in MIMIC_ITEMS.items()}
        variables |= {"gcs": {}, "antibiotic": {}, "antibiotic_order": {}, "sofa": {}}
        return {
            "source": source,
            "variables": variables | {"male": {"codes": ["gender"]}},
            "task": {"outcome": "death"},
        }


FORMAT = MimicIv()
