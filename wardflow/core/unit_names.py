"""Units as clinicians write them."""

import re

_USUAL = {
    "1": "",
    "a": "years",
    "Cel": "°C",
    "[degF]": "°F",
    "mm[Hg]": "mmHg",
    "cm[H2O]": "cmH₂O",
    "[pH]": "",
    "10*3/uL": "×10³/µL",
    "10*9/L": "×10⁹/L",
}


def usual_unit(ucum: str) -> str:
    """A UCUM code as it is printed. A number without a unit has none.

    >>> [usual_unit(code) for code in ("Cel", "ug/kg/min", "{score}", "mg/dL")]
    ['°C', 'µg/kg/min', '', 'mg/dL']
    """
    return _USUAL.get(ucum, re.sub(r"\bu(?=g|L|mol)", "µ", re.sub(r"\{.*?\}", "", ucum)))
