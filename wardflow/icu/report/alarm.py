"""The ICU model as an alarm: its burden, its yield, how early it is, and whether acting on it pays."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.paired_results import Comparison
from wardflow.evaluation.results import (
    DayOfStay,
    Estimate,
    FoundByBurden,
    HourlyAlarm,
    LeadTimeBin,
    NetBenefit,
)
from wardflow.icu.results.data import TaskSummary
from wardflow.icu.results.evaluation import CutOff, HeldOutFigures
from wardflow.icu.words import variable_name
from wardflow.reports.blocks import (
    GREY,
    TOO_FEW,
    Section,
    alert_rate,
    bar,
    cell,
    count,
    figure,
    legend,
    note,
    panel,
    paragraph,
    percent,
    table,
)
from wardflow.reports.curves import TOO_FEW_TO_JUDGE

_CUTS = {"none": "Every hour", "onset": "Before onset", "treatment": "Before onset and first treatment"}
_MOST_HOURS = 0.5


def too_small() -> Markup:
    return note(f"The cohort is too small to judge: a class has under {MIN_PATIENTS} test patients.")


def burden_unit(task: TaskSummary) -> str:
    return "per 100 patient-days" if task["hourly"] else "per 100 stays"


def comparator_name(key: str, task: TaskSummary) -> str:
    """A simple baseline, or a score that the export holds."""
    alone, score = ("Hours alone", "NEWS2") if task["hourly"] else ("Age alone", "SAPS II")
    return {"baseline": alone, "bedside": f"{score}, in part"}.get(key) or variable_name(key)


def in_time(window_hours: int | None) -> str:
    """The alerts that find a case of an hourly task. Release 0.1.0 had no window."""
    return f"an alert in the {window_hours} hours before onset" if window_hours else "an alert before onset"


def window_of(test: HeldOutFigures) -> int | None:
    return timing["window_hours"] if (timing := test.get("timing")) else None


def sections(test: HeldOutFigures) -> list[Section]:
    return [*_beside(test), _alerts(test), *_by_day(test)]


def _alerts(test: HeldOutFigures) -> Section:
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
    found = in_time(alarm.get("window_hours")) if "silence_hours" in alarm else "an alert"
    rows: list[Sequence[object]] = [
        [f"Cases with {found}", percent(alarm["sensitivity"])],
        ["Other stays with no alert", percent(alarm["specificity"])],
        ["Alerted stays that are cases found", percent(alarm["precision"])],
        ["All stays that are alerted", percent(alarm["alerted_share"])],
        *(_burden(alarm, test) if "silence_hours" in alarm else []),
    ]
    blocks = [threshold, table(["On test patients", "With its 95% interval"], rows)]
    if "lead_hours_bins" in alarm and len(bins := alarm["lead_hours_bins"] or []) > 1:
        blocks.append(_lead_times(bins))
    if len(test["cut_off"]) > 1:
        blocks += _cut_off(test["cut_off"])
    return Section("Alerts", blocks)


def _alert_rate(alarm: HourlyAlarm, test: HeldOutFigures) -> Estimate:
    """The headline rounds this rate in its own way, and a reader should meet one number."""
    rate = alarm["alerts_per_100_patient_days"]
    return {**rate, "value": test["headline"].get("alerts_per_100_days", rate["value"])}


def _burden(alarm: HourlyAlarm, test: HeldOutFigures) -> list[list[str]]:
    quartiles, window_hours = alarm["lead_hours_quartiles"], alarm.get("window_hours")
    lead = "{1:.0f} ({0:.0f} to {2:.0f})".format(*quartiles) if quartiles else TOO_FEW
    first = f"in those {window_hours} hours" if window_hours else "of the stay, however early"
    burden = f"Alerts per 100 patient-days, each silencing its stay for {alarm['silence_hours']} hours"
    stale = alarm.get("stale_share")
    return [
        *([["Cases alerted only earlier, which count as missed", percent(stale)]] if stale else []),
        [burden, alert_rate(_alert_rate(alarm, test))],
        ["Stays to review for each case found", cell(alarm["stays_to_review_per_case"] or TOO_FEW, 1)],
        [f"Hours to onset from the first alert {first}: median (quartiles)", lead],
    ]


def _lead_times(bins: Sequence[LeadTimeBin]) -> Markup:
    most = max(b["cases"] or 1 for b in bins)
    rows = (
        [
            f"{b['above_h']} to {b['up_to_h']}" if b["up_to_h"] else f"over {b['above_h']}",
            bar((b["cases"] or 0) / most, count(b["cases"])),
        ]
        for b in bins
    )
    return table(["Hours before onset", "Cases found"], rows, "How early that alert came")


def _beside(test: HeldOutFigures) -> list[Section]:
    if not (comparisons := test.get("beside")):
        return []
    task, window_hours = test["task"], window_of(test)
    clock = (
        f" A case is found by {in_time(window_hours)}, and no hour from onset on counts. Hours alone knows only how "
        "long the patient has been in the ICU: a model must beat that clock."
    )
    text = f"Each comparator is given as many alerts as the model raises, on the same patients.{clock * task['hourly']}"
    blocks = [paragraph(text)]
    if (curve := test.get("found_by_burden")) and len(curve["burdens"]) > 1:
        blocks.append(_found_by_burden(curve, test))
    for comparison in comparisons:
        blocks += _comparison(comparison, comparator_name(comparison["name"], task))
    return [Section("Beside other scores", blocks)]


def _comparison(comparison: Comparison, name: str) -> list[Markup]:
    notes = [note(f"{name}: {text}") for text in comparison["notes"]]
    if not (figures := comparison["figures"]):
        return [paragraph(f"{name}: {TOO_FEW_TO_JUDGE}."), *notes]
    shares = {"Cases found": figures["found"], "Others alerted": figures["others_alerted"]}
    rows: list[list[object]] = [
        [title, percent(pair["model"]), percent(pair["other"]), percent(pair["difference"], "{:+.0f}")]
        for title, pair in shares.items()
    ]
    rankings = {"AUROC": figures["auroc"], "AUPRC": figures["auprc"]}
    rows += [[title, pair["model"], pair["other"], pair["difference"]] for title, pair in rankings.items()]
    caption = f"Beside {name}"
    if comparison["patients_without"] != 0:
        caption += f", on the {count(comparison['patients'])} patients who have that score"
    return [table(["", "This model", name, "Difference"], rows, caption), *notes]


def _found_by_burden(curve: FoundByBurden, test: HeldOutFigures) -> Markup:
    axes, alarm = (
        panel(5.2, 3.8, xlabel="Alerts per 100 patient-days", ylabel="Cases found in time"),
        test["alarm"],
    )
    axes.plot(curve["burdens"], curve["model"], linewidth=2, label="This model")
    for key, found in curve["comparators"].items():
        axes.plot(curve["burdens"], found, "--", label=comparator_name(key, test["task"]))
    if alarm and "silence_hours" in alarm:
        burden = _alert_rate(alarm, test)["value"] or 0
        axes.axvline(burden, color=GREY, linestyle=":", label="The model's threshold")
    axes.set(xlim=(0, None), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    return figure([axes], f"The share of cases with {in_time(window_of(test))}, as the threshold is lowered.")


def _by_day(test: HeldOutFigures) -> list[Section]:
    if len(days := test.get("by_day", [])) < 2:
        return []
    rows = (
        [
            _days(day),
            count(day["patients"]),
            bar(day["alerting_share"], f"{day['alerting_share']:.0%}"),
            cell(day["alerts_per_100_patient_days"], 0),
            percent(day["found"]) if day["found"] else TOO_FEW_TO_JUDGE,
            day["auroc"] or None,
        ]
        for day in days
    )
    header = [
        "Day",
        "Patients",
        "Hours over the threshold",
        "Alerts per 100 patient-days",
        "Cases found",
        "AUROC",
    ]
    blocks = [
        paragraph("Hours before onset, by the day of the stay. A case belongs to the day on which it began."),
        table(header, rows),
    ]
    if (busiest := max(days, key=lambda day: day["alerting_share"]))["alerting_share"] > _MOST_HOURS:
        blocks.append(
            note(
                f"On day {_days(busiest)}, {busiest['alerting_share']:.0%} of hours are over the threshold. An alert "
                "then says little about which patient is at risk."
            )
        )
    return [Section("By day of stay", blocks)]


def _days(day: DayOfStay) -> str:
    first, last = day["first_day"], day["last_day"]
    return f"{first} and later" if last is None else f"{first}" if first == last else f"{first} to {last}"


def _cut_off(cuts: Sequence[CutOff]) -> list[Markup]:
    def row(cut: CutOff) -> list[object]:
        found = (
            cut["hourly"]["auroc"],
            cut["per_stay"]["auroc"],
            cut["alerts"] and percent(cut["alerts"]["sensitivity"]),
        )
        return [_CUTS[cut["cut"]], *(value or TOO_FEW_TO_JUDGE for value in found)]

    treated = any(cut["cut"] == "treatment" for cut in cuts)
    return [
        paragraph(
            "A model that echoes the clinicians looks good until the hours after they acted are cut off. A stay "
            "with no hour before the cut is left out of AUROC, and counts as missed."
            + ("" if treated else " These data record no treatment, so there is no cut at the first one.")
        ),
        table(["Hours that count", "Hourly AUROC", "AUROC by stay", "Cases with any alert"], map(row, cuts)),
    ]


def net_benefit(test: HeldOutFigures) -> list[Section]:
    hourly = test["task"]["hourly"]
    curves = {"By the hour" if hourly else "By the stay": test["net_benefit"]}
    if test["per_stay"]:
        curves["By the stay, from its highest risk before onset"] = test["per_stay"]["net_benefit"]
    drawn = {title: curve for title, curve in curves.items() if curve}
    if not drawn:
        return []
    panels = [panel(height_in=3.3, title=title) for title in drawn]
    for axes, curve in zip(panels, drawn.values(), strict=True):
        _decision_curve(axes, curve, test["threshold"] if curve is test["net_benefit"] else None)
    caption = (
        "True alerts per 100, less the false ones at the rate of exchange that the threshold implies. The model "
        "helps where it lies above both acting on everyone and on no one. The band is the 95% interval."
    )
    return [Section("Net benefit", [figure(panels, caption)])]


def _decision_curve(axes: Axes, curve: NetBenefit, threshold: float | None) -> None:
    value, low, high = (
        100
        * np.array([(point["value"], point["low"], point["high"]) for point in curve["model"]], dtype=float).T
    )
    axes.plot(curve["thresholds"], value, label="This model")
    axes.fill_between(curve["thresholds"], low, high, alpha=0.2, linewidth=0)
    axes.plot(curve["thresholds"], [100 * benefit for benefit in curve["everyone"]], label="Act on everyone")
    axes.axhline(0, color=GREY, linewidth=1, label="Act on no one")
    if threshold is not None:
        axes.axvline(threshold, color=GREY, linestyle=":", label="The model's threshold")
    axes.set(xlabel="Risk from which one acts", ylabel="Net benefit", ylim=(-0.15 * high[0], 1.05 * high[0]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)
