"""Plots and tables of what `wardflow.evaluation` measured."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.reports.blocks import GREY, canvas, count, figure, note, table

TOO_FEW_TO_JUDGE = "too few to judge"


def performance(results: Mapping[str, Mapping[str, Any]], caption: str) -> Markup:
    """ROC, precision-recall and calibration, with a line for each named result of `evaluate_binary`."""
    drawn = {name: result for name, result in results.items() if result["curves"]}
    if not drawn:
        return note(f"The cohort is too small to judge: a class has under {MIN_PATIENTS} test patients.")
    drawing = canvas(9, 3.1)
    roc, precision, calibration = drawing.subplots(1, 3)
    for name, result in drawn.items():
        curves, bins = result["curves"], result["calibration"]
        roc.plot(
            [0, *curves["grid"]], [0, *curves["sensitivity"]], label=f"{name}  {result['auroc']['value']:.3f}"
        )
        precision.plot(curves["grid"][1:], curves["precision"][1:])
        calibration.plot(bins["predicted"], bins["observed"], marker="o", markersize=3)
    top = max(calibration.get_xlim()[1], calibration.get_ylim()[1])
    for axes, end in ((roc, 1), (calibration, top)):
        axes.plot([0, end], [0, end], color=GREY, linestyle=":", linewidth=1)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    precision.set(title="Precision-recall", xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, None))
    calibration.set(
        title="Calibration", xlabel="Predicted risk", ylabel="Observed rate", xlim=(0, top), ylim=(0, top)
    )
    roc.legend(loc="lower right")
    return figure(drawing, caption)


def metrics_table(results: Mapping[str, Mapping[str, Any]], first_column: str) -> Markup:
    """A row for each named result of `evaluate_binary`."""
    columns = ("auroc", "auprc", "calibration_slope")
    return table(
        [first_column, "Patients", "Cases", "AUROC", "AUPRC", "Calibration slope"],
        (
            [
                name,
                count(result["patients"]),
                result["cases"] or TOO_FEW_TO_JUDGE,
                *(result[key] for key in columns),
            ]
            for name, result in results.items()
        ),
    )


def subgroup_table(groups: Sequence[Mapping[str, Any]]) -> Markup:
    """The result of `evaluate_subgroups`."""
    return table(
        ["By", "Group", "Patients", "AUROC"],
        ([g["grouping"], g["group"], g["patients"], g["auroc"] or TOO_FEW_TO_JUDGE] for g in groups),
    )
