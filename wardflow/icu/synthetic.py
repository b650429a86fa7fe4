"""A synthetic hospital's ICU export, in the sepsis-2019 format. No value comes from a patient.

One hidden severity drives each stay. It climbs before a sepsis onset, and in some other stays it flares and
settles. It moves the vitals and labs, and it makes the staff order more labs, so missingness is informative.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.formats.sepsis_2019 import HOUR, LABEL, LEAD_HOURS, STATICS, VARIABLES

SEPTIC_SHARE = 0.18
FLARE_SHARE = 0.25

# Typical value, spread between patients, change at full severity, and the panel that measures it.
_PHYSIOLOGY = {
    "HR": (82, 10, 24, "monitor"), "O2Sat": (97, 1.2, -3, "monitor"), "Temp": (36.9, 0.35, 1.3, "round"),
    "SBP": (123, 13, -22, "monitor"), "MAP": (82, 9, -15, "monitor"), "DBP": (63, 8, -11, "monitor"),
    "Resp": (18, 2.5, 7, "monitor"), "EtCO2": (35, 4, -5, "capnograph"), "BaseExcess": (0, 2.2, -5, "gas"),
    "HCO3": (24, 2.2, -4, "chemistry"), "FiO2": (0.4, 0.06, 0.2, "gas"), "pH": (7.39, 0.035, -0.08, "gas"),
    "PaCO2": (41, 4.5, -4, "gas"), "SaO2": (96, 1.4, -3, "gas"), "AST": (42, 11, 60, "liver"),
    "BUN": (21, 6, 14, "chemistry"), "Alkalinephos": (90, 22, 30, "liver"),
    "Calcium": (8.5, 0.45, -0.5, "chemistry"), "Chloride": (105, 3.5, 2, "chemistry"),
    "Creatinine": (1.1, 0.25, 0.8, "chemistry"), "Bilirubin_direct": (0.4, 0.1, 0.6, "liver"),
    "Glucose": (130, 24, 30, "chemistry"), "Lactate": (1.6, 0.4, 2.4, "gas"),
    "Magnesium": (2, 0.22, 0, "chemistry"), "Phosphate": (3.5, 0.6, 0.4, "chemistry"),
    "Potassium": (4.1, 0.35, 0.3, "chemistry"), "Bilirubin_total": (0.9, 0.22, 1.1, "liver"),
    "TroponinI": (0.2, 0.05, 0.2, "liver"), "Hct": (32, 3.8, -2, "blood"),
    "Hgb": (10.6, 1.3, -0.7, "blood"), "PTT": (34, 5, 9, "blood"), "WBC": (10, 2.3, 7, "blood"),
    "Fibrinogen": (300, 60, 110, "liver"), "Platelets": (215, 48, -65, "blood"),
}  # fmt: skip
# The chance of a measurement in an hour: at site A, at site B, and what full severity adds.
_PANELS = {
    "monitor": (0.92, 0.86, 0.05), "round": (0.34, 0.28, 0.2), "capnograph": (0, 0.08, 0),
    "gas": (0.07, 0.025, 0.25), "chemistry": (0.08, 0.06, 0.1), "blood": (0.08, 0.06, 0.1),
    "liver": (0.015, 0.02, 0.05),
}  # fmt: skip
_COLUMNS = [*VARIABLES, *STATICS, HOUR, LABEL]
_TYPICAL, _SPREAD, _CHANGE = np.array([_PHYSIOLOGY[name][:3] for name in VARIABLES], dtype=float).T
_PANEL = np.array([list(_PANELS).index(_PHYSIOLOGY[name][3]) for name in VARIABLES])
_CHANCES = np.array(list(_PANELS.values()))
_LOW, _HIGH = np.array([(DICTIONARY[name].low, DICTIONARY[name].high) for name in VARIABLES.values()]).T
_DECIMALS = np.select([_SPREAD < 0.3, _SPREAD < 1.35], [2, 1], 0)


def write_hospital(folder: Path, stays: int = 1200, seed: int = 0) -> None:
    """Write the stays of two sites. Asking for more stays later leaves the earlier files as they were.

    Planted faults: about one stay in 12 has a typing error, a result in words or another unit, and one
    file in 200 is broken.
    """
    for letter in "AB":
        (folder / f"training_set{letter}").mkdir(parents=True, exist_ok=True)
    for number in range(stays):
        random = np.random.default_rng([seed, number])
        site = number % 2
        rows = _stay(random, site)
        _plant_value_fault(rows, random)
        lines = ["|".join(row) for row in [_COLUMNS, *rows]]
        if number % 200 == 137:
            lines = _break_file(lines, number // 200)
        path = folder / f"training_set{'AB'[site]}" / f"p{site}{number // 2 + 1:05d}.psv"
        path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def _stay(random: np.random.Generator, site: int) -> list[list[str]]:
    age = float(np.clip(random.normal(62, 16), 18, 90))
    is_septic = random.random() < SEPTIC_SHARE * age / 62
    # As in the Challenge, a septic record ends three hours after onset.
    hours = int(np.clip(random.lognormal(3.55, 0.45), 12, 200))
    hour = np.arange(1, hours + 1)
    onset = hours - 3
    severity = _severity(random, hour, onset if is_septic else None)

    drift = lfilter([0.45], [1, -0.75], random.normal(size=(hours, len(VARIABLES))), axis=0)
    response = random.uniform(0.2, 1.4, len(VARIABLES))
    values = (
        _TYPICAL
        + _SPREAD * (random.normal(size=len(VARIABLES)) + drift)
        + np.outer(severity, _CHANGE * response)
    )
    values = np.clip(values, _LOW, _HIGH)
    ordered = random.random((hours, len(_PANELS))) < _CHANCES[:, site] + np.outer(severity, _CHANCES[:, 2])
    measured = ordered[:, _PANEL] & (random.random(values.shape) < 0.95)

    is_medical = int(random.random() < 0.5)
    units = [str(is_medical), str(1 - is_medical)] if random.random() < 0.7 else ["NaN", "NaN"]
    facts = [f"{age:.0f}", str(random.integers(2)), *units, f"{-random.exponential(30):.2f}"]
    rows = [
        ["NaN"] * len(VARIABLES) + [*facts, str(h), str(int(is_septic and h >= onset - LEAD_HOURS))]
        for h in hour
    ]
    for row, column in np.argwhere(measured).tolist():
        rows[row][column] = f"{values[row, column]:.{_DECIMALS[column]}f}"
    return rows


def _severity(random: np.random.Generator, hour: NDArray[np.int64], onset: int | None) -> NDArray[np.float64]:
    if onset is not None:
        return random.uniform(0.3, 1.1) / (1 + np.exp(-(hour - onset + random.uniform(4, 12)) / 3))
    height = random.uniform(0.2, 0.7) * (random.random() < FLARE_SHARE)
    return height * np.exp(-(((hour - random.uniform(0, len(hour))) / 6) ** 2))


def _plant_value_fault(rows: list[list[str]], random: np.random.Generator) -> None:
    fault = random.integers(60)
    typed = {0: ("HR", "999"), 1: ("SBP", "0"), 2: ("Potassium", "hemolyzed")}
    converted = {3: ("Temp", 1.8, 32), 4: ("FiO2", 100, 0)}
    if fault in typed:
        name, text = typed[int(fault)]
        rows[random.integers(len(rows))][_COLUMNS.index(name)] = text
    elif fault in converted:
        name, scale, shift = converted[int(fault)]
        column = _COLUMNS.index(name)
        for row in rows:
            if row[column] != "NaN":
                row[column] = f"{float(row[column]) * scale + shift:.1f}"


def _break_file(lines: list[str], kind: int) -> list[str]:
    cut_off = [*lines[:-1], lines[-1][:40]]
    without_heart_rate = [line.split("|", 1)[1] for line in lines]
    hour_twice = [*lines, "|".join(["71.5", *lines[-1].split("|")[1:]])]
    return [cut_off, [], without_heart_rate, hour_twice][kind % 4]
