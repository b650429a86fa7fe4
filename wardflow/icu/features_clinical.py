"""Bedside scores and ratios from each variable's latest value, in the contract's units.

A score counts the parts that are known, so it is never missing. A ratio is missing until its parts are known.
Scores lack what a grid does not hold, such as vasopressor doses: they are features, not the charted scores.
"""

from collections.abc import Mapping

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
}
_DIFFERENCES = {"pulse_pressure": ("sbp", "dbp")}


def clinical_series(latest: Mapping[str, Series]) -> dict[str, Series]:
    """Every score and ratio that these variables allow. Which ones depends on the names alone."""
    latest = {**latest, **_pressures(latest)}
    derived: dict[str, Series] = {}
    for name, (above, below) in _RATIOS.items():
        if above in latest and below in latest:
            derived[name] = latest[above] / np.where(latest[below] > 0, latest[below], np.float32("nan"))
    for name, (upper, lower) in _DIFFERENCES.items():
        if upper in latest and lower in latest:
            derived[name] = latest[upper] - latest[lower]
    known = {**derived, **latest}
    for name, parts in _SCORES.items():
        points = [_points(known[part], *bands) for part, bands in parts.items() if part in known]
        if len(points) > 1:
            derived[name] = np.sum(points, axis=0, dtype=np.float32)
    return {name: series for name, series in derived.items() if name not in latest}


def _pressures(latest: Mapping[str, Series]) -> dict[str, Series]:
    """Blood pressures, from the cuff where there is no other."""
    cuffs = {name: latest[f"{name}_cuff"] for name in ("sbp", "map", "dbp") if f"{name}_cuff" in latest}
    return {
        name: np.where(np.isnan(latest.get(name, cuff)), cuff, latest.get(name, cuff))
        for name, cuff in cuffs.items()
    }


def _points(values: Series, cuts: tuple[float, ...], points: tuple[int, ...]) -> Series:
    band = np.searchsorted(np.array(cuts, dtype=np.float32), values)
    return np.where(np.isnan(values), np.float32(0), np.array(points, dtype=np.float32)[band])
