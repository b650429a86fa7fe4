"""The rule for each number in the summaries that describe the test patients.

A test patient's leaving changes no weight, so it would move the figures of their own groups and of no other. Those
are therefore told no more finely than a few patients would move them.
"""

from collections.abc import Mapping
from typing import Any

from wardflow.core.privacy import mean_tolerance, narrow_tolerance, near, share_tolerance
from wardflow.reports.rounding.rules import (
    count,
    curve,
    decision_curve,
    figure,
    rate,
    safe,
    share,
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


def _patients(field: Field) -> float:
    return field.around("patients").exact or 0


def _everyone(field: Field) -> float:
    return _whole(field)["patients"]


def _cases(field: Field) -> float:
    return _whole(field)["cases"] or 1


def _others(field: Field) -> float:
    return max(_everyone(field) - _cases(field), 1)


def _group_cases(field: Field) -> float:
    """The smaller class of a group: as counted, or else as it would be at the whole's rate."""
    patients, whole = _patients(field), _whole(field)
    expected = patients * (_cases(field) / whole["patients"] if whole else _ASSUMED_CASES)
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
    if field.around("rows").exact == _everyone(field):
        return round((count(field.around("cases")) or 0) / (count(field.around("patients")) or 1), 3)
    return near(field.exact, field.exact * share_tolerance(_cases(field)), field.earlier)


def _brier(field: Field) -> Any:
    """A poor model's is all but the prevalence."""
    return dict.fromkeys(field.exact) if _is_unjudged(field) else rate(_cases)(field)


def _bin_tolerance(field: Field) -> float:
    """A bin that held every case would have the rate `full`, and each case adds its part of that."""
    full = _whole(field)["prevalence"] * len(next(field.upwards()).exact)
    return narrow_tolerance(_cases(field) / full)


def _subgroup_cases(field: Field) -> int | None:
    """Where a class is too small to judge, the count would say that nearly all of a group are of the other."""
    return count(field) if field.around("auroc").exact else None


def _stressed_burden(field: Field) -> float:
    """The change is rounded, not each side of it, or a hair's difference could read as a whole step."""
    usual = field.around("as_charted")["burden"]
    told = rate(_patients)
    return round(told(usual) * round(field.exact / usual.exact, 2), 6) if usual.exact else told(field)


def _stressed_sensitivity(field: Field) -> float:
    usual = field.around("as_charted")["sensitivity"]
    change = near(field.exact - usual.exact, narrow_tolerance(_group_cases(field)))
    return round(min(max(share(_group_cases)(usual) + change, 0), 1), 6)


_in_group = within(lambda field: narrow_tolerance(_group_cases(field)))
_BINARY: Mapping[str, Rules] = {
    **dict.fromkeys(("auroc", "auprc", "utility", "calibration_slope", "calibration_intercept"), _quality),
    "rows": total(_patients),
    "patients": count,
    "cases": count,
    "prevalence": _prevalence,
    "brier": _brier,
    "curves": {"grid": safe, "sensitivity": curve(_others, _cases), "precision": curve(_cases, _cases)},
    "calibration": {"predicted": rate(_cases), "observed": within(_bin_tolerance)},
    "net_benefit": decision_curve(_cases),
}
_ALERTS: Mapping[str, Rules] = {
    **dict.fromkeys(("sensitivity", "precision"), share(_cases)),
    **dict.fromkeys(("specificity", "alerted_share"), share(_others)),
}
_RANKING: Mapping[str, Rules] = dict.fromkeys(("auroc", "auprc", "utility"), figure)
_REFITTED: Rules = {**_RANKING, "burden": rate(_everyone), "predicted_over_observed": rate(_cases)}
_IN_GROUP: Rules = {
    **dict.fromkeys(_RANKING, _in_group),
    **dict.fromkeys(("burden", "predicted_over_observed"), rate(_group_cases)),
}
_TRANSFER: Rules = {"patients": count, "left_out": _IN_GROUP, "included": _IN_GROUP}
_STRESSED: Rules = {
    **_RANKING,
    "mean_risk_ratio": figure,
    "flipped_share": within(lambda field: mean_tolerance(field.exact, _patients(field))),
    "burden": _stressed_burden,
    "sensitivity": _stressed_sensitivity,
}
# Cross-validation deals its folds anew when a patient leaves, which moves every group's figures.
_DETECTED: Rules = {"patients": {"*": count}, "sensitivity": figure, "specificity": figure, "goal": safe}

EVALUATION: Rules = {
    "headline": _headline,
    **dict.fromkeys(("task", "threshold", "alert_budget", "folds"), safe),
    "subgroups": {"patients": count, "cases": _subgroup_cases, "auroc": _in_group},
    # ICU
    "candidates": {"*": _BINARY},
    "per_stay": _BINARY,
    "net_benefit": _BINARY["net_benefit"],
    "alarm": {
        **_ALERTS,
        "silence_hours": safe,
        "alerts_per_100_patient_days": rate(_everyone),
        "stays_to_review_per_case": rate(_cases),
        "lead_hours_quartiles": within(lambda field: max(1, field.exact / 4)),
        "lead_hours_bins": {"above_h": safe, "up_to_h": safe, "cases": count},
    },
    "cut_off": {"hourly": _RANKING, "per_stay": _RANKING, "alerts": _ALERTS},
    "studies": {"inputs": {"*": _REFITTED}, "sites": _TRANSFER, "later": _TRANSFER},
    "stress": {
        **dict.fromkeys(("lost_share", "delay_h"), safe),
        **dict.fromkeys(("as_charted", "scenarios"), _STRESSED),
        "patients": count,
    },
    # ECG
    "patients": count,
    "records": total(_patients),
    "macro": figure,
    "labels": {"*": _BINARY},
    "lead_sets": {"auroc": figure},
    "reconstruction": {
        "beats_auroc": figure,
        "*": {"auroc": figure, **dict.fromkeys(("generative", "discriminative", "logit_rmse"), safe)},
    },
    # Rhythm
    **dict.fromkeys(("test", "protocols", "rhythms", "databases"), _DETECTED),
    "not_scored": figure,
}
