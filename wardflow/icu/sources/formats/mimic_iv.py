"""MIMIC-IV (Johnson et al., Scientific Data, 2023): the tables of its `hosp` and `icu` modules."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import rewritten, table_map

_ITEMS = {
    "heart_rate": "220045", "spo2": "220277", "temperature": "223761 223762", "resp_rate": "220210 224690",
    "sbp": "220050 225309", "map": "220052 225312", "dbp": "220051 225310",
    "sbp_cuff": "220179", "map_cuff": "220181", "dbp_cuff": "220180", "etco2": "228640", "fio2": "223835",
    "gcs_eye": "220739", "gcs_verbal": "223900", "gcs_motor": "223901", "weight": "224639",
    "urine": "226557 226558 226559 226560 226561 226563 226564 226565 226567 226584",
    "albumin": "50862", "alp": "50863", "alt": "50861", "ast": "50878", "base_excess": "50802",
    "bicarbonate": "50882 50803", "bilirubin_direct": "50883", "bilirubin_total": "50885", "bun": "51006",
    "calcium": "50893", "chloride": "50902 50806", "creatinine": "50912", "crp": "50889",
    "fibrinogen": "51214", "glucose": "50931 50809", "hematocrit": "51221 50810",
    "hemoglobin": "51222 50811", "inr": "51237", "lactate": "50813", "magnesium": "50960", "paco2": "50818",
    "pao2": "50821", "ph": "50820", "phosphate": "50970", "platelets": "51265", "potassium": "50971 50822",
    "ptt": "51275", "sao2": "50817", "sodium": "50983 50824", "troponin_t": "51003", "wbc": "51301",
    "culture": "90201 90039 90036 90037 90038 90264",
    "vasopressor": "221289 221662 221749 221906 222315",
    "antibiotic": "225798 225840 225842 225843 225845 225847 225850 225851 225853 225855 225859 225860 225863 "
    "225865 225875 225876 225879 225881 225883 225884 225886 225888 225889 225890 225892 225893 225899 225902",
}  # fmt: skip
MIMIC_ITEMS = {variable: tuple(items.split()) for variable, items in _ITEMS.items()}

_SUBJECT = {"patient": "subject_id"}
_CHARTED = {**_SUBJECT, "stay": "stay_id", "time": "charttime", "available": "storetime", "code": "itemid"}
_RESULT = {"value": "valuenum", "text": "value", "unit": "valueuom"}
_TABLES = {
    "stays": table_map(
        "stays", "icustays", **_SUBJECT, stay="stay_id", start="intime", end="outtime", site="first_careunit"
    ),
    "admissions": table_map(
        "admissions", "admissions", **_SUBJECT, admission="hadm_id",
        start="admittime", end="dischtime", death="deathtime"
    ),
    "patients": table_map("patients", "patients", values=["gender"], **_SUBJECT, birth="birth_year", death="dod"),
    "chart": table_map("events", "chartevents", **_CHARTED, **_RESULT),
    "labs": table_map("events", "labevents", **_CHARTED, **_RESULT, key="labevent_id"),
    "outputs": table_map("events", "outputevents", **_CHARTED, value="value", unit="valueuom"),
    "inputs": table_map(
        "events", "inputevents", **_CHARTED | {"time": "starttime"},
        end="endtime", value="rate", unit="rateuom", status="statusdescription",
    ),
    # A culture is an order, known when it is taken. Its storetime is that of the result.
    "cultures": table_map(
        "events", "microbiologyevents", **_SUBJECT,
        time=["charttime", "chart_day"], code="test_itemid", description="test_name",
    ),
    "items": table_map("codes", "d_*items", code="itemid", description="label"),
}  # fmt: skip


class MimicIv(MappedFormat):
    name = "mimic-iv"
    tables = _TABLES
    codes = MIMIC_ITEMS
    needs_stays = True

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        made = {}
        if {"anchor_year", "anchor_age"} <= set(table.column_names):
            year, age = (
                rewritten(table[name], lambda text: text if text.isdigit() else None).cast(pa.int64())
                for name in ("anchor_year", "anchor_age")
            )
            made["birth_year"] = pc.subtract(year, age)
        if "chartdate" in table.column_names:
            made["chart_day"] = rewritten(table["chartdate"], lambda text: text[:10])
        return made

    def draft(self, source: dict[str, Any]) -> dict[str, Any]:
        """Its items are known and its tables take long to read, so the export is not opened."""
        variables = {name: {"codes": list(items)} for name, items in MIMIC_ITEMS.items()}
        return {
            "source": source,
            "variables": variables | {"male": {"codes": ["gender"]}},
            "task": {"outcome": "death"},
        }


FORMAT = MimicIv()
