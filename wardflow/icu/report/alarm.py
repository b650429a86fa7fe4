"""The ICU model as an alarm: its burden, its yield, how early it is, and whether acting on it pays."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.results import HourlyAlarm, LeadTimeBin, NetBenefit
from wardflow.icu.results.data import TaskSummary
from wardflow.icu.results.evaluation import CutOff, IcuEvaluation
from wardflow.reports.blocks import GREY, TOO_FEW, Section, canvas, cell, figure, note, paragraph, table
from wardflow.reports.curves import TOO_FEW_TO_JUDGE

_CUTS = {"none": "Every hour", "onset": "Before onset", "treatment": "Before onset and first treatment"}


def too_small() -> Markup:
    return note(f"The cohort is too small to judge: a class has under {MIN_PATIENTS} test patients.")


def burden_unit(task: TaskSummary) -> str:
    return "per 100 patient-days" if task["hourly"] else "per 100 stays"


def alerts(test: IcuEvaluation) -> Section:
    alarm, hourly = test["alarm"], test["task"]["hourly"]
    rule = "gave as many alerts as cases"
    if test["alert_budget"] is not None:
        rule = f"kept within the budget of {test['alert_budget']:g} alerts {burden_unit(test['task'])}"
    elif hourly:
        rule = "gave the most utility, allowing for risks that run somewhat high or low,"
    threshold = paragraph(
        f"The model alerts at a risk of {test['threshold']:.2%} or more, which {rule} on validation patients."
    )
    if alarm is None:
        return Section("Alerts", [threshold, too_small()])
    rows: list[Sequence[object]] = [
        ["Share of cases with an alert" + (" before onset" if hourly else ""), alarm["sensitivity"]],
        ["Share of other stays with no alert", alarm["specificity"]],
        ["Share of alerted stays that are cases", alarm["precision"]],
        ["Share of all stays alerted", alarm["alerted_share"]],
        *(_burden(alarm) if "silence_hours" in alarm else []),
    ]
    blocks = [threshold, table(["On test patients", "Shipped model"], rows)]
    if "lead_hours_bins" in alarm and len(bins := alarm["lead_hours_bins"] or []) > 1:
        blocks.append(_lead_times(bins))
    if len(test["cut_off"]) > 1:
        blocks += _cut_off(test["cut_off"])
    return Section("Alerts", blocks)


def _burden(alarm: HourlyAlarm) -> list[list[str]]:
    quartiles = alarm["lead_hours_quartiles"]
    lead = "{1:.0f} ({0:.0f} to {2:.0f})".format(*quartiles) if quartiles else TOO_FEW
    burden = f"Alerts per 100 patient-days, each silencing its stay for {alarm['silence_hours']} hours"
    return [
        [burden, cell(alarm["alerts_per_100_patient_days"], 1)],
        ["Stays to review for each case found", cell(alarm["stays_to_review_per_case"] or TOO_FEW, 1)],
        ["Hours from the first alert to onset: median (quartiles)", lead],
    ]


def _lead_times(bins: Sequence[LeadTimeBin]) -> Markup:
    drawing = canvas(9, 2.2)
    axes = drawing.subplots()
    names = [f"{b['above_h']} to {b['up_to_h']}" if b["up_to_h"] else f"over {b['above_h']}" for b in bins]
    axes.bar_label(axes.bar(names, [b["cases"] or 0 for b in bins], width=0.6))
    axes.set(xlabel="Hours from the first alert to onset", ylabel="Cases found")
    caption = (
        "Lead time. An alert that comes days ahead marks a sick patient rather than the start of the event."
    )
    return figure(drawing, caption)


def _cut_off(cuts: Sequence[CutOff]) -> list[Markup]:
    def row(cut: CutOff) -> list[object]:
        found = (
            cut["hourly"]["auroc"],
            cut["per_stay"]["auroc"],
            cut["alerts"] and cut["alerts"]["sensitivity"],
        )
        return [_CUTS[cut["cut"]], *(value or TOO_FEW_TO_JUDGE for value in found)]

    treated = any(cut["cut"] == "treatment" for cut in cuts)
    return [
        paragraph(
            "A model that echoes the clinicians looks good until the hours after they acted are cut off. A stay "
            "with no hour before the cut is left out of AUROC, and counts as missed."
            + ("" if treated else " These data record no treatment, so there is no cut at the first one.")
        ),
        table(
            ["Hours that count", "Hourly AUROC", "AUROC by stay", "Share of cases alerted"], map(row, cuts)
        ),
    ]


def net_benefit(test: IcuEvaluation) -> list[Section]:
    hourly = test["task"]["hourly"]
    curves = {"By the hour" if hourly else "By the stay": test["net_benefit"]}
    if test["per_stay"]:
        curves["By the stay, from its highest risk before onset"] = test["per_stay"]["net_benefit"]
    drawn = {title: curve for title, curve in curves.items() if curve}
    if not drawn:
        return []
    drawing = canvas(9, 2.9)
    for place, (title, curve) in enumerate(drawn.items(), start=1):
        axes = drawing.add_subplot(1, len(drawn), place, title=title)
        _decision_curve(axes, curve, test["threshold"] if curve is test["net_benefit"] else None)
    caption = (
        "True alerts per 100, less the false ones at the rate of exchange that the threshold implies. The model "
        "helps where it lies above both acting on everyone and on no one. The band is the 95% interval."
    )
    return [Section("Net benefit", [figure(drawing, caption)])]


def _decision_curve(axes: Axes, curve: NetBenefit, threshold: float | None) -> None:
    value, low, high = (
        100
        * np.array([(point["value"], point["low"], point["high"]) for point in curve["model"]], dtype=float).T
    )
    axes.plot(curve["thresholds"], value, label="Shipped model")
    axes.fill_between(curve["thresholds"], low, high, alpha=0.2, linewidth=0)
    axes.plot(curve["thresholds"], [100 * benefit for benefit in curve["everyone"]], label="Act on everyone")
    axes.axhline(0, color=GREY, linewidth=1, label="Act on no one")
    if threshold is not None:
        axes.axvline(threshold, color=GREY, linestyle=":", label="The model's threshold")
    axes.set(xlabel="Risk from which one acts", ylabel="Net benefit", ylim=(-0.15 * high[0], 1.05 * high[0]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()
