"""How each number in an ICU version's results is hidden or rounded."""

from collections.abc import Mapping

from wardflow.core.privacy import mean_tolerance, narrow_tolerance, near
from wardflow.icu.models.predictors.table import PREDICTORS
from wardflow.reports.rounding.data import (
    COUNTS,
    INGEST,
    MANIFEST,
    VALIDATE,
    of_kept,
    of_patients,
    patients_around,
)
from wardflow.reports.rounding.evaluation import (
    BINARY,
    EVALUATE,
    all_cases,
    all_others,
    all_patients,
    group_cases,
    in_group,
)
from wardflow.reports.rounding.factors import COREX
from wardflow.reports.rounding.paired import COMPARISON
from wardflow.reports.rounding.rules import count, faults, figure, rate, safe, share, within
from wardflow.reports.rounding.walk import Field, Rules


def _stressed_burden(field: Field) -> float:
    """The change is rounded, not each side of it, or a hair's difference could read as a whole step."""
    usual = field.around("as_charted")["burden"]
    told = rate(patients_around)
    return round(told(usual) * round(field.exact / usual.exact, 2), 6) if usual.exact else told(field)


def _stressed_sensitivity(field: Field) -> float:
    usual = field.around("as_charted")["sensitivity"]
    change = near(field.exact - usual.exact, narrow_tolerance(group_cases(field)))
    return round(min(max(share(group_cases)(usual) + change, 0), 1), 6)


def _validation_figure(field: Field) -> object:
    return None if field.around("select").exact["cases"] is None else figure(field)


def _map_tolerance(field: Field) -> float:
    group, kind, missingness, *_ = field.upwards()
    # Release 0.1.0 did not record the size of a group, so it is taken for a small one.
    guess = field.around("flow").exact["included"] / (4 * len(kind.exact))
    stays = missingness.exact.get("stays", {}).get(kind.key, {}).get(group.key, guess)
    return mean_tolerance(field.exact, stays)


_map: Rules = {"*": within(_map_tolerance)}
_ALERTS: Mapping[str, Rules] = {
    **dict.fromkeys(("sensitivity", "precision"), share(all_cases)),
    **dict.fromkeys(("specificity", "alerted_share"), share(all_others)),
}
_RANKING: Mapping[str, Rules] = dict.fromkeys(("auroc", "auprc", "utility"), figure)
_REFITTED: Rules = {**_RANKING, "burden": rate(all_patients), "predicted_over_observed": rate(all_cases)}
_IN_GROUP: Rules = {
    **dict.fromkeys(_RANKING, in_group),
    **dict.fromkeys(("burden", "predicted_over_observed"), rate(group_cases)),
}
_TRANSFER: Rules = {"patients": count, "left_out": _IN_GROUP, "included": _IN_GROUP}
_STRESSED: Rules = {
    **_RANKING,
    "mean_risk_ratio": figure,
    "flipped_share": within(lambda field: mean_tolerance(field.exact, patients_around(field))),
    "burden": _stressed_burden,
    "sensitivity": _stressed_sensitivity,
}

RULES: Mapping[str, Rules] = {
    "manifest": MANIFEST,
    "ingest": {
        **INGEST,
        **dict.fromkeys(("rows", "values"), of_kept),
        **dict.fromkeys(("unmapped", "unmatched_outcomes"), faults),
        "dropped": {"*": faults},
    },
    "validate": VALIDATE,
    "labels": {"checks": VALIDATE["checks"], "parts": {"*": {"never_measured": count}}},
    "grid": {
        **dict.fromkeys(("task", "variables", "statics"), safe),
        "flow": {
            **dict.fromkeys(("found", "set_aside", "included", "patients_in_two_splits"), count),
            "left_out": COUNTS,
            "splits": {"*": {"patients": count, "cases": count, "stays": of_patients, "hours": of_patients}},
        },
        "learnt_from": {"patients": count},
        "missingness": {"by_site": _map, "by_hours": _map, "stays": {"*": COUNTS}, "hidden": safe},
    },
    "corex": COREX,
    **{kind.name: dict.fromkeys(kind.published, safe) for kind in PREDICTORS},
    "select": {
        "task": safe,
        "patients": count,
        "cases": count,
        "candidates": {
            "*": {
                **dict.fromkeys(("shares", "threshold"), safe),
                **dict.fromkeys(("log_loss", "auroc", "auprc", "utility"), _validation_figure),
            }
        },
    },
    "evaluate": {
        **EVALUATE,
        "candidates": {"*": BINARY},
        "beside": COMPARISON,
        "per_stay": BINARY,
        "net_benefit": BINARY["net_benefit"],
        "alarm": {
            **_ALERTS,
            **dict.fromkeys(("silence_hours", "window_hours"), safe),
            "stale_share": share(all_cases),
            "alerts_per_100_patient_days": rate(all_patients),
            "stays_to_review_per_case": rate(all_cases),
            "lead_hours_quartiles": within(lambda field: max(1, field.exact / 4)),
            "lead_hours_bins": {"above_h": safe, "up_to_h": safe, "cases": count},
        },
        "timing": safe,
        "found_by_burden": {
            "burdens": safe,
            "model": share(all_cases),
            "comparators": {"*": share(all_cases)},
        },
        "by_day": {
            **dict.fromkeys(("first_day", "last_day"), safe),
            **dict.fromkeys(("patients", "case_stays"), count),
            "alerting_share": within(lambda field: mean_tolerance(field.exact, patients_around(field))),
            "alerts_per_100_patient_days": rate(patients_around),
            "found": share(lambda field: field.around("case_stays").exact),
            "auroc": in_group,
        },
        "cut_off": {"hourly": _RANKING, "per_stay": _RANKING, "alerts": _ALERTS},
        "studies": {"inputs": {"*": _REFITTED}, "sites": _TRANSFER, "later": _TRANSFER},
        "stress": {
            **dict.fromkeys(("lost_share", "delay_h"), safe),
            **dict.fromkeys(("as_charted", "scenarios"), _STRESSED),
            "patients": count,
        },
    },
}
