"""The concepts of the OMOP vocabularies that the preset knows."""

_VARIABLES = {
    "heart_rate": "3027018", "resp_rate": "3024171", "temperature": "3020891", "spo2": "40762499",
    "sao2": "3016502", "sbp": "3004249", "dbp": "3012888", "map": "3027598", "creatinine": "3016723",
    "lactate": "3014111 3047181", "wbc": "3000905 3010813", "platelets": "3024929 3007461",
    "bilirubin_total": "3024128", "bilirubin_direct": "3027597", "sodium": "3019550 3000285",
    "potassium": "3023103 3005456", "chloride": "3014576", "glucose": "3004501", "bun": "3013682",
    "calcium": "3006906", "hemoglobin": "3000963", "hematocrit": "3023314", "albumin": "3024561", "alt": "3006923",
    "ast": "3013721", "alp": "3035995", "weight": "3025315", "height": "3036277", "pao2": "3027801",
    "paco2": "3027946", "ph": "3019977", "base_excess": "3003396 3012501", "bicarbonate": "3016293",
    "fio2": "3020716", "gcs": "3007194 3032652", "gcs_eye": "3016335", "gcs_verbal": "3009094", "gcs_motor": "3008223",
    "urine": "3014315", "inr": "3022217", "ptt": "3018677", "crp": "3020460", "phosphate": "3011904",
    "magnesium": "3001420", "troponin_i": "3021337", "troponin_t": "3019800", "fibrinogen": "3016407",
    "cholesterol": "3027114", "culture": "3023368",
    "norepinephrine": "1321341", "epinephrine": "1343916", "dopamine": "1337860", "dobutamine": "1337720",
    "phenylephrine": "1135766", "vasopressin": "1507835", "vasopressor": "1321341 1343916 1337860 1135766 1507835",
    "antibiotic": "1707687 1746114 1748975 1777806 1709170 1771162 1797513 1742253 1707164 1734104 1717327 1713332 "
    "1736887 1776684 997881 1738521",
}  # fmt: skip
OMOP_CONCEPTS = {variable: tuple(concepts.split()) for variable, concepts in _VARIABLES.items()}

_UNITS = {
    "/min": "8541 8483", "Cel": "586323 8653", "[degF]": "9289", "K": "9523", "[pH]": "8482",
    "%": "8554 8728 9234", "1": "8523 44777604", "{score}": "44777566", "s": "8555 9212", "h": "8505", "a": "9448",
    "mm[Hg]": "8876", "kPa": "44777602", "cm[H2O]": "44777590", "mbar": "720858",
    "g/dL": "8713", "g/L": "8636", "mg/dL": "8840", "mg/mL": "8861", "mg/L": "8751", "ug/mL": "8859",
    "ug/dL": "8837", "ug/L": "8748", "ng/mL": "8842", "ng/dL": "8817", "ng/L": "8725", "pg/mL": "8845",
    "mmol/L": "8753", "umol/L": "8749", "nmol/L": "8736", "meq/L": "9557", "U/L": "8645 8923",
    "10*3/uL": "8848 8961 8816", "10*9/L": "9444", "/uL": "8647 8784 8785 9442",
    "kg": "9529", "g": "8504", "[lb_av]": "8739", "[oz_av]": "9373", "cm": "8582", "m": "9546", "mm": "8588",
    "[in_i]": "9330", "mL": "8587", "dL": "9486", "L": "8519", "mL/h": "44777613", "mL/(24.h)": "8930",
    "ug/kg/min": "9688", "ug/kg/h": "9690", "mg/kg/min": "9692", "mg/kg/h": "9691", "ug/min": "8774",
    "ug/h": "44777645", "mg/min": "44777611", "mg/h": "44777610",
}  # fmt: skip
UNITS = {concept: unit for unit, concepts in _UNITS.items() for concept in concepts.split()}
OPERATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}
ANSWERS = {"4188539": "yes", "45877994": "yes", "4188540": "no", "45878245": "no"}
ROUTES = {"4132161": "oral", "4302612": "IM", "4142048": "SC", "45956874": "inhaled", "4290759": "rectal"}
ROUTES |= {
    "4263689": "topical",
    "40549429": "eye",
    "4184451": "eye",
    "4023156": "ear",
    "4262914": "nasal",
    "4171047": "IV",
}
DRUG_ORDERS = ("38000177", "32838", "32833", "38000175", "32825")
"""Types of a drug's record that say it was prescribed or dispensed, not that it was given."""
HOME_DRUGS = ("32865", "44787730", "38000178", "32830")
"""Those of a patient's own report, and of a list of medications."""

STILL_PATIENT = "32220"
_LEFT_ALIVE = (
    "8536 581476 8863 8717 8546 8615 8676 8920 8970 8971 4021968 38004277 38004279 38004285 42898160"
)
DIED = dict.fromkeys(["4216643", "4306655"], "1") | dict.fromkeys(_LEFT_ALIVE.split(), "0")
"""By where a patient was discharged to."""
INPATIENT = dict.fromkeys(["9201", "262", "8717", "32037"], "1") | dict.fromkeys(
    ["9202", "42898160", "581476", "581458", "32036", "5083", "581478", "8756", "8863", "38004207"], "0"
)
"""By the kind of visit. An emergency visit is neither."""
