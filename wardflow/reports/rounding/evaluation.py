"""The rule for each number in the summaries that describe the test patients.

A test patient's leaving changes no weight, so it would move the figures of their own groups and of no other. Those
are therefore told no more finely than a few patients would move them.
"""

from collections.abc import Mapping
from typing import Any

from wardflow.core.privacy import narrow_tolerance, near, share_tolerance
from wardflow.reports.rounding.data import patients_around
from wardflow.reports.rounding.rules import (
    count,
    curve,
    decision_curve,
    figure,
    rate,
    safe,
    total,
    within,
)
from wardflow.reports.rounding.walk import Field, Rules

# With several labels, no one of them gives a group its cases.
_ASSUMED_CASES = 0.25


def _whole(field: Field) -> Mapping[str, Any]:
    """The result that has the `patients` and `cases` of the field's own outcome."""
    for holder in (above.exact for above in field.upwards() if isinstance(above.exact, Mapping)):
        if "prevalence" in holder:
            return holder
        if "candidates" in holder:
            return holder["candidates"][holder["shipped"]]
    return {}


def all_patients(field: Field) -> float:
    return _whole(field)["patients"]


def all_cases(field: Field) -> float:
    return _whole(field)["cases"] or 1


def all_others(field: Field) -> float:
    return max(all_patients(field) - all_cases(field), 1)


def group_cases(field: Field) -> float:
    """The smaller class of a group: as counted, or else as it would be at the whole's rate."""
    patients, whole = patients_around(field), _whole(field)
    expected = patients * (all_cases(field) / whole["patients"] if whole else _ASSUMED_CASES)
    cases = next(field.upwards()).exact.get("cases") or expected
    return min(cases, patients - cases)


def _is_unjudged(field: Field) -> bool:
    """An hourly task's many rows make figures look sound that are the hours of a few patients."""
    is_hourly = field.around("evaluate").exact.get("task", {}).get("hourly")
    return bool(is_hourly) and _whole(field)["cases"] is None


def _headline(field: Field) -> dict[str, float | None]:
    return {} if _is_unjudged(field) else figure(field)


def _quality(field: Field) -> Any:
    return dict.fromkeys(field.exact) if _is_unjudged(field) else figure(field)


def _prevalence(field: Field) -> float:
    if field.around("rows").exact == all_patients(field):
        return round((count(field.around("cases")) or 0) / (count(field.around("patients")) or 1), 3)
    return near(field.exact, field.exact * share_tolerance(all_cases(field)), field.earlier)


def _brier(field: Field) -> Any:
    """A poor model's is all but the prevalence."""
    return dict.fromkeys(field.exact) if _is_unjudged(field) else rate(all_cases)(field)


def _bin_tolerance(field: Field) -> float:
    """A bin that held every case would have the rate `full`, and each case adds its part of that."""
    full = _whole(field)["prevalence"] * len(next(field.upwards()).exact)
    return narrow_tolerance(all_cases(field) / full)


def _subgroup_cases(field: Field) -> int | None:
    """Where a class is too small to judge, the count would say that nearly all of a group are of the other."""
    return count(field) if field.around("auroc").exact else None


in_group = within(lambda field: narrow_tolerance(group_cases(field)))
BINARY: Mapping[str, Rules] = {
    **dict.fromkeys(("auroc", "auprc", "utility", "calibration_slope", "calibration_intercept"), _quality),
    "rows": total(patients_around),
    "patients": count,
    "cases": count,
    "prevalence": _prevalence,
    "brier": _brier,
    "curves": {
        "grid": safe,
        "sensitivity": curve(all_others, all_cases),
        "precision": curve(all_cases, all_cases),
    },
    "calibration": {"predicted": rate(all_cases), "observed": within(_bin_tolerance)},
    "net_benefit": decision_curve(all_cases),
}

EVALUATE: Mapping[str, Rules] = {
    "headline": _headline,
    **dict.fromkeys(("task", "threshold", "alert_budget", "folds"), safe),
    "subgroups": {"patients": count, "cases": _subgroup_cases, "auroc": in_group},
}
