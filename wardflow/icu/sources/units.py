"""Converting a value from the unit that the source declares to its variable's unit."""

import re
import unicodedata


def _per_time(amounts: dict[str, float]) -> dict[str, float]:
    minutes = {"min": 1, "minute": 1, "h": 60, "hr": 60, "hour": 60}
    return {
        f"{amount}/{time}": size / length
        for amount, size in amounts.items()
        for time, length in minutes.items()
    }


# The spellings of a unit, and its size in the first unit of its dimension.
_SIZES: dict[str, dict[str, float]] = {
    "rate": {"/min 1/min min-1 bpm beats/min beats/minute insp/min breaths/min breaths/minute br/min rpm "
             "1/minute perminute permin /minute counts/min": 1, "hz /s": 60},
    "pressure": {"mmhg torr millimetermercurycolumn": 1, "kpa": 7.50062, "cmh2o": 0.735559, "mbar": 0.750062},
    "share": {"1 fraction afraction ratio l/l": 1, "% percent pct": 0.01},
    "mass": {"kg kgs kilogram kilograms": 1, "g grams": 1e-3, "mg": 1e-6, "ug": 1e-9,
             "lb lbs lb_av pounds": 0.45359237, "oz oz_av ounces": 0.028349523125},
    "length": {"cm": 1, "m metres meters": 100, "mm": 0.1, "in in_i inch inches": 2.54, "ft ft_i": 30.48},
    "volume": {"ml cc": 1, "l": 1000, "dl": 100},
    "time": {"s sec secs second seconds": 1, "min minutes": 60, "h hr hour hours": 3600, "d day days": 86400,
             "mo months": 2629800, "a y yr yrs year years": 31557600},
    "count": {"10*3/ul 10*9/l k/ul k/mm3 10*3/mm3 thou/ul /nl k/cumm 10*6/ml": 1,
              "/ul cellsperul cells/ul /mm3 cells/mm3 10*6/l": 1e-3},
    "activity": {"u/l iu/l units/l": 1, "ukat/l": 60},
    "mass per volume": {"mg/dl mg%": 1, "g/dl": 1000, "g/l mg/ml": 100, "mg/l ug/ml": 0.1, "ug/dl": 1e-3,
                        "ug/l ng/ml": 1e-4, "ng/dl": 1e-6, "ng/l pg/ml": 1e-7},
    "amount per volume": {"mmol/l": 1, "umol/l": 1e-3, "nmol/l": 1e-6},
    "charge per volume": {"meq/l": 1},
    "mass per weight and time": _per_time({"ug/kg": 1, "mg/kg": 1e3, "ng/kg": 1e-3}),
    "mass per time": _per_time({"ug": 1, "mg": 1e3}),
    "units per time": _per_time({"u": 1, "iu": 1, "unit": 1, "units": 1, "milliunits": 1e-3}),
}  # fmt: skip
_UNITS = {
    spelling: (dimension, float(size))
    for dimension, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_TO_CELSIUS = {
    **dict.fromkeys(["cel", "c", "celsius", "centigrade"], (1.0, 0.0)),
    **dict.fromkeys(["f", "fahrenheit"], (5 / 9, -160 / 9)),
    **dict.fromkeys(["k", "kelvin"], (1.0, -273.15)),
}
# Grams per mole; that of `bun` is the two nitrogen atoms of a urea molecule.
_MOLAR_MASS = {
    "bicarbonate": 61.017, "bilirubin_direct": 584.66, "bilirubin_total": 584.66, "bun": 28.013,
    "calcium": 40.078, "chloride": 35.45, "cholesterol": 386.65, "creatinine": 113.12, "glucose": 180.16,
    "hemoglobin": 16114.5, "lactate": 90.08, "magnesium": 24.305, "phosphate": 30.974, "potassium": 39.098,
    "sodium": 22.99,
}  # fmt: skip
_CHARGE = {"calcium": 2, "magnesium": 2} | dict.fromkeys(
    ["base_excess", "bicarbonate", "chloride", "lactate", "potassium", "sodium"], 1
)
_NO_UNIT = {"", "unk", "unknown", "none", "null", "na", "n/a", "nan", "-", "nounits"}
# What an earlier system has made of the degree sign. The letter alone settles the scale, which no factor could.
_LOST_DEGREE = re.compile(r"^(?:[?¿\ufffd]+|Â[°º])(?= ?[CFcf]$)")
_PURE_NUMBERS = {"1", "ph", "unit", "units", "phunits", "score", "points", "ratio", "inr"}


def unit_key(unit: str) -> str:
    """What the spellings of one unit have in common.

    >>> [unit_key(unit) for unit in ("mm[Hg]", "°F", "µmol/L", "x10^9/L", "{H.B.}/min", "{INR}")]
    ['mmhg', 'f', 'umol/l', '10*9/l', '/min', 'inr']
    """
    # In UCUM, what stands in braces is a remark. Alone it names a pure number.
    unit = _LOST_DEGREE.sub("°", re.sub(r"\{[^{}]*\}", "", unit).strip() or unit)
    text = unicodedata.normalize("NFKC", re.sub(r"10(?=[³⁹])", "10*", unit).replace("º", "°")).lower()
    text = re.sub(r"[\s\[\]{}().°]|deg(rees?)?", "", text.replace("μ", "u").replace("mcg", "ug"))
    return re.sub(r"^[x×*]?10[\^e*]", "10*", text).replace("mcl", "ul")


def is_unit(text: str) -> bool:
    return unit_key(text) in _UNITS or unit_key(text) in _TO_CELSIUS


def is_temperature(unit: str) -> bool:
    return unit_key(unit) in _TO_CELSIUS


def conversion(declared: str, wanted: str, variable: str) -> tuple[float, float] | None:
    """The scale and shift from one unit to another, or None if there is no way. No unit means `wanted`.

    >>> round(conversion("µmol/L", "mg/dL", "creatinine")[0] * 88.4, 3), conversion("kg", "Cel", "temperature")
    (1.0, None)
    """
    old, new = unit_key(declared), unit_key(wanted)
    if _is_remark(declared) and (_is_remark(wanted) or new in _PURE_NUMBERS):
        return 1.0, 0.0
    if old == new or old in _NO_UNIT or not new or {old, new} <= _PURE_NUMBERS:
        return 1.0, 0.0
    if old in _TO_CELSIUS and new in _TO_CELSIUS:
        (scale, shift), (back_scale, back_shift) = _TO_CELSIUS[old], _TO_CELSIUS[new]
        return scale / back_scale, (shift - back_shift) / back_scale
    if old not in _UNITS or new not in _UNITS:
        return None
    (old_dimension, old_size), (new_dimension, new_size) = _size(old, variable), _size(new, variable)
    return (old_size / new_size, 0.0) if old_dimension == new_dimension else None


def _is_remark(unit: str) -> bool:
    return re.fullmatch(r"\{[^{}]*\}", unit.strip()) is not None


def _size(key: str, variable: str) -> tuple[str, float]:
    dimension, size = _UNITS[key]
    if dimension == "charge per volume" and variable in _CHARGE:
        return "amount per volume", size / _CHARGE[variable]
    if dimension == "mass per volume" and variable in _MOLAR_MASS:
        return "amount per volume", size * 10 / _MOLAR_MASS[variable]
    return dimension, size
