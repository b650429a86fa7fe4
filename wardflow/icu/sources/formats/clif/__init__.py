"""The Common Longitudinal ICU data Format, versions 2.1 and 3.0."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.exports.format import MappedFormat
from wardflow.icu.sources.exports.presets import table_map
from wardflow.icu.sources.formats.clif.columns import STOP, clif_columns
from wardflow.icu.sources.formats.clif.stays import ANYWHERE, HOSPITAL, TRIPS, icu_stays
from wardflow.icu.sources.mapping import TableMap
from wardflow.tabular.columns import Columns

_SAME_NAME = (
    "heart_rate spo2 sbp map dbp gcs_eye gcs_verbal gcs_motor albumin alt ast bicarbonate bilirubin_total bun "
    "chloride creatinine crp fibrinogen hematocrit hemoglobin inr lactate magnesium phosphate potassium "
    "procalcitonin ptt sodium troponin_i troponin_t wbc"
)
_OTHER_NAME = {
    "temperature": "temp_c", "resp_rate": "respiratory_rate", "weight": "weight_kg", "height": "height_cm",
    "gcs": "gcs_total", "fio2": "fio2_set", "ventilated": "invasive_ventilation", "male": "sex_category",
    "alp": "alkaline_phosphatase", "bilirubin_direct": "bilirubin_conjugated", "calcium": "calcium_total",
    "glucose": "glucose_serum glucose_fingerstick glucose", "platelets": "platelet_count",
    "paco2": "pco2_arterial", "pao2": "po2_arterial", "ph": "ph_arterial", "sao2": "so2_arterial",
    "urine": "urine/*", "culture": "culture/*", "antibiotic": "cms_sepsis_qualifying_antibiotics/*",
    "renal_replacement": "dialysis",
}  # fmt: skip
_CATEGORIES: dict[str, tuple[str, ...]] = {name: (name,) for name in _SAME_NAME.split()}
_CATEGORIES |= {name: tuple(categories.split()) for name, categories in _OTHER_NAME.items()}
_VASOPRESSORS = ("norepinephrine", "epinephrine", "phenylephrine", "vasopressin", "dopamine", "angiotensin")
_CATEGORIES |= {drug: (f"infusion/{drug}",) for drug in (*_VASOPRESSORS, "dobutamine", "milrinone")}
_CATEGORIES["vasopressor"] = tuple(f"infusion/{drug}" for drug in _VASOPRESSORS)

# Most tables name only the hospitalization. Its id is read as a further id of its patient, as a merged one is,
# so a row finds its stay by its time, and is forgotten with the patient.
_WHO = {"patient": "hospitalization_id"}


def _table(holds: str, name: str, **columns: Any) -> TableMap:
    return table_map(holds, f"*{name}", **columns)


def _locations(*categories: str) -> TableMap:
    columns = {
        "admission": "hospitalization_id",
        "start": "in_dttm",
        "end": "out_dttm",
        "site": "hospital_id",
    }
    return _table("stays", "adt", where={"location_category": categories}, **_WHO, **columns)


def _events(name: str, time: str | list[str] = "recorded_dttm", **columns: Any) -> TableMap:
    return _table("events", name, **_WHO, time=time, **columns)


_ADMISSION = {**_WHO, "admission": "hospitalization_id", "start": "admission_dttm", "end": "discharged"}
_DOSE = {"time": "admin_dttm", "code": "med_category", "value": "med_dose", "unit": "med_dose_unit"}
_DIALYSIS = {"code": "dialysis", "value": "dialysis_runs", "end": "recorded_dttm"}
_SUPPORT = ("invasive_ventilation", "fio2_set", "peep_set")
_TABLES = {
    "adt": _locations("icu"),
    TRIPS: _locations("procedural", "radiology", "dialysis"),
    ANYWHERE: _locations("*"),
    HOSPITAL: _table("stays", "hospitalization", **_ADMISSION, birth="birth_by_age"),
    "hospitalization": _table("admissions", "hospitalization", **_ADMISSION, died="expired", open="still_admitted"),
    "hospitalization_patients": _table("merges", "hospitalization", **_WHO, into="patient_id"),
    "patient": _table(
        "patients", "patient", values=["sex_category"], patient="patient_id", birth="birth_date", death="death_dttm"
    ),
    "vitals": _events(
        "vitals", ["measured_dttm", "recorded_dttm"], available="entered", code="vital_category", value="vital_value"
    ),
    "labs": _events(
        "labs", ["lab_collect_dttm", "lab_result_dttm"], available="lab_result_dttm", code="lab_category",
        value="lab_result", comparator="lab_comparator", unit="lab_unit",
    ),
    "patient_assessments": _events(
        "patient_assessments", code="assessment_category", value=["numerical_value", "categorical_value"]
    ),
    "respiratory_support": _events("respiratory_support", values=_SUPPORT),
    "medication_admin_continuous": _events(
        "medication_admin_continuous", **_DOSE | {"code": "med_category_infused"}, order_id="med_order_id"
    ),
    "medication_admin_intermittent": _events("medication_admin_intermittent", **_DOSE, negated="not_given"),
    # A culture is an order, known when it is taken. Its result is not read.
    "microbiology_culture": _events("microbiology_culture", ["collect_dttm", "order_dttm"], code="fluid_category"),
    "output": _events("output", code="output_group", value="output_volume"),
    "crrt_therapy": _events("crrt_therapy", **_DIALYSIS),
    "intermittent_dialysis": _events("intermittent_dialysis", **_DIALYSIS),
}  # fmt: skip
_GIVEN = {**_WHO, "time": "admin_dttm", "code": "med_name", "negated": "maybe_not_given"}
_HISTORY = {
    "hospital_diagnosis": _table(
        "diagnoses", "hospital_diagnosis", **_WHO, admission="hospitalization_id", code="diagnosis_code",
        system="diagnosis_code_format",
    ),
    "continuous_drugs": _table("drugs", "medication_admin_continuous", **_GIVEN),
    "intermittent_drugs": _table("drugs", "medication_admin_intermittent", **_GIVEN),
}  # fmt: skip


class Clif(MappedFormat):
    name = "clif"
    tables = _TABLES
    history_tables = _HISTORY
    codes = _CATEGORIES
    needs_stays = True
    knows_every_code = True

    def derived_columns(self, table: pa.Table) -> dict[str, pa.Array]:
        return clif_columns(table)

    def usual_codes(self, name: str) -> tuple[str, ...]:
        """Only the standard's categories: its `bilirubin` and `cholesterol`, say, are not those of blood."""
        return self.codes.get(name, () if name in DICTIONARY else (name,))

    def stop_codes(self, codes: Sequence[str]) -> tuple[str, ...]:
        return tuple(f"{STOP}{code}" for code in codes)

    def stay_rows(self, rows: Columns) -> Columns:
        return Columns.of(icu_stays(rows.frame()))

    def draft(self, source: dict[str, Any]) -> dict[str, Any]:
        """The variables that the export has, without their codes, so that a drug first given later counts too."""
        section = super().draft(source)
        return section | {"variables": {name: {} for name in section["variables"]}}


FORMAT = Clif()
