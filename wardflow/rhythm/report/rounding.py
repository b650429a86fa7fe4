"""How each number in a rhythm version's results is hidden or rounded."""

from collections.abc import Mapping

from wardflow.reports.rounding.data import (
    INGEST,
    MANIFEST,
    VALIDATE,
    of_kept,
    of_patients,
    patients_around,
)
from wardflow.reports.rounding.evaluation import (
    EVALUATE,
)
from wardflow.reports.rounding.rules import count, figure, safe, total, within
from wardflow.reports.rounding.walk import Rule, Rules


def _in_parts_of_peak(parts: int) -> Rule:
    """A histogram's low bars are single windows, and their height would give the size of the class."""
    return within(lambda field: max(next(field.upwards()).exact) / parts)


# Cross-validation deals its folds anew when a patient leaves, which moves every group's figures.
_DETECTED: Rules = {
    "patients": {"*": count},
    "sensitivity": figure,
    "specificity": figure,
    "goal": safe,
    "alarms": {
        "episodes": total(lambda field: field.around("patients").exact["sensitivity"] or 0),
        **dict.fromkeys(
            ("episodes_found", "seconds_to_alert", "seconds_to_alert_90", "false_alarms_per_hour"), figure
        ),
    },
}
_RHYTHMS: Rules = {"patients": count, "windows": of_patients}

RULES: Mapping[str, Rules] = {
    "manifest": MANIFEST,
    "ingest": INGEST,
    "validate": {
        **VALIDATE,
        "windows": of_kept,
        "rhythms": _RHYTHMS,
    },
    "labels": {"left_out": VALIDATE["left_out"], "rhythms": _RHYTHMS, "checks": VALIDATE["checks"]},
    "densities": {
        **dict.fromkeys(("decision", "threshold", "weights", "held_out"), safe),
        "measures": {
            "*": {
                "range": safe,
                "histograms": _in_parts_of_peak(20),
                "densities": _in_parts_of_peak(200),
                "auroc": figure,
            }
        },
        "unlabelled": {
            **dict.fromkeys(("axes", "paths", "classes", "components", "modes"), safe),
            **dict.fromkeys(("agreement", "shares"), figure),
        },
    },
    "evaluate": {
        **EVALUATE,
        **dict.fromkeys(("test", "protocols", "rhythms", "databases"), _DETECTED),
        "not_scored": figure,
        "repaired": figure,
        "patients": count,
        "records": total(patients_around),
    },
}
