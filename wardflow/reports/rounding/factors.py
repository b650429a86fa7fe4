"""The rule for each number in the summary of a Linear CorEx fit."""

from collections.abc import Mapping

from wardflow.reports.rounding.rules import count, figure, safe
from wardflow.reports.rounding.walk import Rules

COREX: Mapping[str, Rules] = {
    "fits": {
        "*": {
            **dict.fromkeys(("patients", "sample_patients"), count),
            **dict.fromkeys(("variables", "total_correlation", "validation_scores", "resamples"), safe),
            **dict.fromkeys(("hours_per_stay", "map", "layout"), safe),
            "missing_share": figure,
            "factors": {
                **dict.fromkeys(("size", "variables", "total_correlation", "stability"), safe),
                "auroc": figure,
            },
        }
    }
}
