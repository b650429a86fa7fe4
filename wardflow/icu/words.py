"""The ICU's variables and features as a clinician would name them. A hospital's own names stay its own."""

import re

from wardflow.core.unit_names import usual_unit
from wardflow.icu.sources.dictionary import DICTIONARY

_VARIABLES = {
    "spo2": "SpO₂",
    "sbp": "systolic pressure",
    "map": "mean arterial pressure",
    "dbp": "diastolic pressure",
    "sbp_cuff": "systolic pressure (cuff)",
    "map_cuff": "mean arterial pressure (cuff)",
    "dbp_cuff": "diastolic pressure (cuff)",
    "resp_rate": "respiratory rate",
    "etco2": "end-tidal CO₂",
    "fio2": "FiO₂",
    "gcs": "Glasgow Coma Scale",
    "gcs_eye": "GCS eye opening",
    "gcs_verbal": "GCS verbal response",
    "gcs_motor": "GCS motor response",
    "urine": "urine output",
    "alp": "alkaline phosphatase",
    "alt": "ALT",
    "ast": "AST",
    "bilirubin_direct": "direct bilirubin",
    "bilirubin_total": "total bilirubin",
    "bun": "urea nitrogen",
    "ionised_calcium": "ionised calcium",
    "paco2": "PaCO₂",
    "pao2": "PaO₂",
    "ph": "pH",
    "ptt": "aPTT",
    "sao2": "SaO₂",
    "troponin_i": "troponin I",
    "troponin_t": "troponin T",
    "wbc": "white cell count",
    "crp": "C-reactive protein",
    "inr": "INR",
    "hours_in_hospital": "hours in hospital before the ICU",
    "medical_icu": "medical ICU",
    "surgical_icu": "surgical ICU",
    "coronary_icu": "coronary care unit",
    "cardiac_surgery_icu": "cardiac surgery ICU",
    "sofa": "SOFA",
    "kdigo_stage": "KDIGO stage",
    "in_icu": "in the ICU",
}
# What the features add to the variables.
_SERIES = {
    "hour": "hours since admission",
    "hours_charted": "hours since the first measurement",
    "news": "NEWS2",
    "saps": "SAPS II",
    "sirs": "SIRS criteria",
    "bun_creatinine": "urea nitrogen / creatinine",
    "spo2_fio2": "SpO₂ / FiO₂",
    "pao2_fio2": "PaO₂ / FiO₂",
    "spo2_resp_rate": "SpO₂ / respiratory rate",
    "lactate_albumin": "lactate / albumin",
    "bun_albumin": "urea nitrogen / albumin",
    "bun_bicarbonate": "urea nitrogen / bicarbonate",
    "ast_alt": "AST / ALT",
    "platelets_wbc": "platelets / white cells",
    "gcs_shock_index": "GCS / shock index",
    "age_shock_index": "age × shock index",
    "oxygen_gradient": "A–a oxygen gradient",
    "vitals_measured": "vital signs measured",
}
_STATISTICS = {
    "last": "latest value",
    "since_h": "hours since it was measured",
    "count": "number of measurements",
    "rate": "measurements per hour",
    "step": "change from the value before",
    "change": "change",
    "min": "lowest",
    "max": "highest",
    "mean": "mean",
    "sum": "total",
    "sd": "variability",
    "slope": "trend",
    "excess": "latest value against the stay's mean",
    "shift": "mean against the stay's mean",
}
_FEATURE = re.compile(rf"(.+)\.({'|'.join(_STATISTICS)})(?:\.(\d+)h)?")
# Not a part of a setting's key or a file's name, nor "map" as a verb.
_NAME = re.compile(r"(?<![\w./'`-])[a-z][a-z0-9_]*(?![\w/'`-]|\.\w| (?:the|it|its|them|each)\b)")
_UNIT = re.compile(r"(?<=\d )(?:Cel\b|a$|mm\[Hg\]|\[pH\]|\{score\}|10\*3/uL|ug/kg/min)")


def variable_name(name: str) -> str:
    """A variable, or one category of it.

    >>> variable_name("resp_rate"), variable_name("ward__north_wing")
    ('respiratory rate', 'ward: north wing')
    """
    variable, _, category = name.partition("__")
    words = _VARIABLES.get(variable, variable)
    return (f"{words}: {category}" if category else words).replace("_", " ")


def feature_name(name: str) -> str:
    """One of the trees' features.

    >>> feature_name("saps.mean.12h")
    'SAPS II: mean, in the last 12 hours'
    """
    parts = _FEATURE.fullmatch(name)
    series, statistic, hours = parts.groups() if parts else (name, None, None)
    window = "" if not hours else ", in the last hour" if hours == "1" else f", in the last {hours} hours"
    words = _SERIES.get(series) or variable_name(series)
    return f"{words}: {_STATISTICS[statistic]}{window}" if statistic else words


def in_words(text: str) -> str:
    """A sentence with the built-in variables and units in it spelt out.

    >>> in_words("sbp is from 20 to 320 mm[Hg]: see icu.variables.sbp, and map the code")
    'systolic pressure is from 20 to 320 mmHg: see icu.variables.sbp, and map the code'
    """

    def spelt(name: re.Match[str]) -> str:
        return variable_name(name[0]) if name[0] in DICTIONARY or name[0] in _VARIABLES else name[0]

    return _NAME.sub(spelt, _UNIT.sub(lambda unit: usual_unit(unit[0]), text)).rstrip()
