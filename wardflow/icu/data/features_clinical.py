"""Bedside scores and ratios from each variable's latest value, in the contract's units.

A score counts the parts that are known, so it is never missing. A ratio is missing until its parts are known.
Scores lack what a grid does not hold, such as vasopressor doses: they are features, not the charted scores.
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float32]

# The cut points of a variable, and the points for each band. A band includes its upper cut.
_Bands = Mapping[str, tuple[tuple[float, ...], tuple[int, ...]]]
_SCORES: Mapping[str, _Bands] = {
    # Royal College of Physicians, National Early Warning Score 2, 2017.
    "news": {
        "resp_rate": ((8, 11, 20, 24), (3, 1, 0, 2, 3)),
        "spo2": ((91, 93, 95), (3, 2, 1, 0)),
        "temperature": ((35, 36, 38, 39), (3, 1, 0, 1, 2)),
        "sbp": ((90, 100, 110, 219), (3, 2, 1, 0, 3)),
        "heart_rate": ((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
        "gcs": ((14,), (3, 0)),
    },
    # Vincent et al., Intensive Care Medicine, 1996.
    "sofa": {
        "platelets": ((19.9, 49.9, 99.9, 149.9), (4, 3, 2, 1, 0)),
        "bilirubin_total": ((1.19, 1.99, 5.99, 11.99), (0, 1, 2, 3, 4)),
        "creatinine": ((1.19, 1.99, 3.49, 4.99), (0, 1, 2, 3, 4)),
        "map": ((69.9,), (1, 0)),
        "gcs": ((5, 9, 12, 14), (4, 3, 2, 1, 0)),
        "pao2_fio2": ((99.9, 199.9, 299.9, 399.9), (4, 3, 2, 1, 0)),
    },
    # Le Gall et al., JAMA, 1993, without the points for urine, chronic disease and type of admission.
    "saps": {
        "age": ((39.9, 59.9, 69.9, 74.9, 79.9), (0, 7, 12, 15, 16, 18)),
        "heart_rate": ((39.9, 69.9, 119.9, 159.9), (11, 2, 0, 4, 7)),
        "sbp": ((69.9, 99.9, 199.9), (13, 5, 0, 2)),
        "temperature": ((38.99,), (0, 3)),
        "pao2_fio2": ((99.9, 199.9), (11, 9, 6)),
        "bun": ((27.9, 83.9), (0, 6, 10)),
        "wbc": ((0.99, 19.99), (12, 0, 3)),
        "potassium": ((2.99, 4.99), (3, 0, 3)),
        "sodium": ((124.9, 144.9), (5, 0, 1)),
        "bicarbonate": ((14.9, 19.9), (6, 3, 0)),
        "bilirubin_total": ((3.99, 5.99), (0, 4, 9)),
        "gcs": ((5, 8, 10, 13), (26, 13, 7, 5, 0)),
    },
    # Bone et al., Chest, 1992.
    "sirs": {
        "temperature": ((35.99, 38), (1, 0, 1)),
        "heart_rate": ((90,), (0, 1)),
        "resp_rate": ((20,), (0, 1)),
        "wbc": ((3.99, 12), (1, 0, 1)),
    },
}
_RATIOS = {
    "shock_index": ("heart_rate", "sbp"),
    "bun_creatinine": ("bun", "creatinine"),
    "spo2_fio2": ("spo2", "fio2"),
    "pao2_fio2": ("pao2", "fio2"),
    "spo2_resp_rate": ("spo2", "resp_rate"),
    "lactate_albumin": ("lactate", "albumin"),
    "bun_albumin": ("bun", "albumin"),
    "bun_bicarbonate": ("bun", "bicarbonate"),
    "ast_alt": ("ast", "alt"),
    "platelets_wbc": ("platelets", "wbc"),
    "gcs_shock_index": ("gcs", "shock_index"),
}
_PRODUCTS = {"age_shock_index": ("age", "shock_index")}
_WEIGHTED_SUMS = {
    "pulse_pressure": {"sbp": 1.0, "dbp": -1.0},
    "osmolarity": {"sodium": 2.0, "glucose": 1 / 18, "bun": 1 / 2.8},
    "oxygen_gradient": {"fio2": 713.0, "paco2": -1.25, "pao2": -1.0},  # alveolar to arterial, at sea level
}


def clinical_series(latest: Mapping[str, Series]) -> dict[str, Series]:
    """Every score and ratio that these variables allow. Which ones depends on the names alone."""
    known = {**latest, **_pressures(latest)}
    given = set(known)
    for name, (above, below) in _RATIOS.items():
        if above in known and below in known:
            known.setdefault(name, known[above] / np.where(known[below] > 0, known[below], np.float32("nan")))
    for name, (first, second) in _PRODUCTS.items():
        if first in known and second in known:
            known.setdefault(name, known[first] * known[second])
    for name, terms in _WEIGHTED_SUMS.items():
        if terms.keys() <= known.keys():
            known.setdefault(name, _total([weight * known[part] for part, weight in terms.items()]))
    for name, parts in _SCORES.items():
        points = [_points(known[part], *bands) for part, bands in parts.items() if part in known]
        if len(points) > 1:
            known.setdefault(name, _total(points))
    return {name: series for name, series in known.items() if name not in given}


def _total(parts: list[Series]) -> Series:
    """Added in a fixed order: numpy's sum changes its order, and so its last bit, with the number of rows."""
    return reduce(np.add, parts)


def _pressures(latest: Mapping[str, Series]) -> dict[str, Series]:
    """Blood pressures, from the cuff where there is no other."""
    cuffs = {name: latest[f"{name}_cuff"] for name in ("sbp", "map", "dbp") if f"{name}_cuff" in latest}
    return {
        name: np.where(np.isnan(latest.get(name, cuff)), cuff, latest.get(name, cuff))
        for name, cuff in cuffs.items()
    }


def _points(values: Series, cuts: tuple[float, ...], points: tuple[int, ...]) -> Series:
    """0 for an unknown value."""
    values = np.ascontiguousarray(values)
    band = (values > np.array(cuts, dtype=np.float32)[:, None]).sum(axis=0, dtype=np.uint8)
    return np.array([0, *points], dtype=np.float32).take(band + ~np.isnan(values))
