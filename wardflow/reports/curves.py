"""Plots and tables of what `wardflow.evaluation` measured."""

from collections.abc import Mapping, Sequence
from textwrap import fill

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.results import BinaryEvaluation, Subgroup
from wardflow.reports.blocks import GREY, cell, count, figure, legend, note, panel, table

TOO_FEW_TO_JUDGE = "too few to judge"
_LEGEND_WIDTH = 38


def performance(results: Mapping[str, BinaryEvaluation], caption: str) -> Markup:
    """ROC, precision-recall and calibration, with a line for each named result of `evaluate_binary`."""
    drawn = [
        (f"{fill(name, _LEGEND_WIDTH)}  {cell(result['auroc']['value'])}", curves, bins)
        for name, result in results.items()
        if (curves := result["curves"]) and (bins := result["calibration"])
    ]
    if not drawn:
        return note(f"The cohort is too small to judge: a class has under {MIN_PATIENTS} test patients.")
    roc, precision, calibration = panel(3.2, 3 + 0.18 * len(drawn)), panel(2.8, 2.9), panel(2.8, 2.9)
    for label, curves, bins in drawn:
        roc.plot([0, *curves["grid"]], [0, *curves["sensitivity"]], label=label)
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
    legend(roc, 1)
    return figure([roc, precision, calibration], caption)


def metrics_table(results: Mapping[str, BinaryEvaluation], first_column: str) -> Markup:
    """A row for each named result of `evaluate_binary`."""
    return table(
        [first_column, "Patients", "Cases", "AUROC", "AUPRC", "Calibration slope"],
        (
            [
                name,
                count(result["patients"]),
                result["cases"] or TOO_FEW_TO_JUDGE,
                result["auroc"],
                result["auprc"],
                result["calibration_slope"],
            ]
            for name, result in results.items()
        ),
    )


def subgroup_table(groups: Sequence[Subgroup]) -> Markup:
    """The result of `evaluate_subgroups`."""
    return table(
        ["By", "Group", "Patients", "AUROC"],
        ([g["grouping"], g["group"], g["patients"], g["auroc"] or TOO_FEW_TO_JUDGE] for g in groups),
    )
