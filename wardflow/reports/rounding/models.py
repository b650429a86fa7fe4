"""The rule for each number in the summaries that describe the fitted models."""

from collections.abc import Mapping
from typing import Any

from wardflow.reports.rounding.rules import count, figure, safe, within
from wardflow.reports.rounding.walk import Field, Rule, Rules


def _in_parts_of_peak(parts: int) -> Rule:
    """A histogram's low bars are single windows, and their height would give the size of the class."""
    return within(lambda field: max(next(field.upwards()).exact) / parts)


def _validation_figure(field: Field) -> Any:
    return None if field.around("select").exact["cases"] is None else figure(field)


MODELS: Mapping[str, Rules] = {
    "corex": {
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
    },
    "trees": dict.fromkeys(("features", "trees", "importance"), safe),
    "gil": dict.fromkeys(("validation_losses", "best_epoch", "importance"), safe),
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
    "predictor": {"weights": safe, "epochs": safe, "training_cases": {"*": count}, "validation": figure},
    "drvae": {
        **dict.fromkeys(("latents", "generative_allowance", "beta", "sweep", "ppca", "morphs"), safe),
        "start_patients": count,
    },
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
}
