"""What the ICU model's accuracy rests on, and how it fares at other sites, later on, and under other habits."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from markupsafe import Markup

from wardflow.icu.report.alarm import burden_unit
from wardflow.icu.results.data import TaskSummary
from wardflow.icu.results.evaluation import (
    IcuEvaluation,
    Refit,
    RefitStudies,
    StressFigures,
    StressScenario,
    StressTest,
)
from wardflow.reports.blocks import (
    GREY,
    TOO_FEW,
    Section,
    alert_rate,
    cell,
    count,
    details,
    figure,
    legend,
    note,
    panel,
    paragraph,
    table,
)

_INPUTS = {"everything": "Values and masks", "masks": "Masks only", "values": "Values only"}
_NOTABLE_CHANGE = 0.2


def sections(test: IcuEvaluation) -> list[Section]:
    task, studies = test["task"], test["studies"]
    found = [_inputs(studies["inputs"], task), _transfer(studies, task)] if studies else []
    return found + ([_stress(test["stress"], task)] if test["stress"] else [])


def _header(task: TaskSummary) -> list[str]:
    return [*(["Utility"] if task["hourly"] else []), "AUROC", "Risk ratio", "Alerts"]


def _caption(task: TaskSummary) -> str:
    return f"Risk ratio: mean risk over the observed rate. Alerts are {burden_unit(task)}."


def _figures(result: Refit) -> list[object]:
    utility = [result["utility"]] if "utility" in result else []
    return [
        *utility,
        result["auroc"],
        cell(result["predicted_over_observed"], 2),
        alert_rate(result["burden"]),
    ]


def _inputs(inputs: Mapping[str, Refit], task: TaskSummary) -> Section:
    text = paragraph(
        "What gets measured shows what clinicians suspect. These small trees see only when each variable was "
        "measured, or only its latest value in every hour. Both also see the hour and the facts known at admission. "
        "The better masks do alone, the more the model depends on this ward's habits."
    )
    rows = ([title, *_figures(inputs[key])] for key, title in _INPUTS.items())
    return Section("Masks or values", [text, table(["Small trees on", *_header(task)], rows, _caption(task))])


def _transfer(studies: RefitStudies, task: TaskSummary) -> Section:
    targets = [(f"Site {site['site']}", "Other sites", "All sites", site) for site in studies["sites"]]
    if studies["later"]:
        targets.append(("Latest 30% of stays", "Earlier stays", "All periods", studies["later"]))
    rows: list[list[object]] = []
    for name, apart, together, study in targets:
        start = [name, study["patients"] or TOO_FEW]
        if "skipped" in study:
            rows.append([*start, study["skipped"], *[None] * len(_header(task))])
        else:
            rows += [
                [*start, apart, *_figures(study["left_out"])],
                ["", "", together, *_figures(study["included"])],
            ]
    sentences = [
        "Small trees learn, and get their calibration and threshold, without the site or the period on whose test "
        "patients they are then judged. The second row of a pair had it to learn from.",
        "" if studies["sites"] else "No site was left out: that needs two sites with enough patients.",
        "" if studies["later"] else "There is no split by time, because the stays have no dates.",
    ]
    blocks = [paragraph(" ".join(filter(None, sentences[0 if rows else 1 :])))]
    if rows:
        blocks.append(table(["Judged on", "Patients", "Fitted on", *_header(task)], rows, _caption(task)))
    return Section("At another site, and later on", blocks)


def _stress(stress: StressTest, task: TaskSummary) -> Section:
    usual, scenarios = stress["as_charted"], stress["scenarios"]
    changes = {
        "thinned": f"taken {stress['lost_share']:.0%} less often",
        "delayed": f"reported {stress['delay_h']} hours late",
    }
    header = [
        "Mean risk, times",
        "Decisions changed",
        f"Alerts {burden_unit(task)}",
        "Cases alerted",
        "AUROC",
        *(["Utility"] if task["hourly"] else []),
    ]
    rows = [["As charted", "", *_stressed(usual)]]
    rows += [[found["tests"], changes[found["change"]], *_stressed(found)] for found in scenarios]
    blocks = [
        paragraph(
            f"The shipped model scores about {count(stress['patients'])} test patients again, with one group of "
            "tests taken less often or reported late. The patients are as ill as before, so every change "
            "comes from what the model was told, and when."
        ),
        *_worst(usual, scenarios, changes),
        *([_stress_plot(usual, scenarios, changes)] if scenarios and usual["burden"] else []),
        details("Every scenario", table(["Tests", "Change", *header], rows)),
    ]
    return Section("If ordering habits change", blocks)


def _stressed(found: StressFigures) -> list[object]:
    return [
        cell(found["mean_risk_ratio"], 2),
        f"{found['flipped_share']:.1%}",
        alert_rate(found["burden"]),
        f"{found['sensitivity']:.0%}",
        found["auroc"],
        *([found["utility"]] if "utility" in found else []),
    ]


def _worst(
    usual: StressFigures, scenarios: Sequence[StressScenario], changes: Mapping[str, str]
) -> list[Markup]:
    if not scenarios or not usual["burden"]:
        return []
    worst = max(scenarios, key=lambda found: abs(found["burden"] - usual["burden"]))
    change = worst["burden"] / usual["burden"] - 1
    if abs(change) < _NOTABLE_CHANGE:
        return []
    before, after = (f"{found['sensitivity']:.0%}" for found in (usual, worst))
    found = "stays about the same" if before == after else f"goes from {before} to {after}"
    return [
        note(
            f"With {worst['tests']} {changes[worst['change']]}, alerts {'rise' if change > 0 else 'fall'} by "
            f"{abs(change):.0%}, and the share of cases with an alert {found}."
        )
    ]


def _stress_plot(
    usual: StressFigures, scenarios: Sequence[StressScenario], changes: Mapping[str, str]
) -> Markup:
    tests = list(dict.fromkeys(found["tests"] for found in scenarios))
    panels = [panel(height_in=1.1 + 0.28 * len(tests)) for _ in range(3)]
    measures: tuple[tuple[str, Callable[[StressFigures], float]], ...] = (
        ("Mean risk (%)", lambda found: found["mean_risk_ratio"] - 1),
        ("Alerts (%)", lambda found: found["burden"] / usual["burden"] - 1),
        ("Cases alerted (points)", lambda found: found["sensitivity"] - usual["sensitivity"]),
    )
    for axes, (title, measure) in zip(panels, measures, strict=True):
        for offset, (change, label) in zip((-0.2, 0.2), changes.items(), strict=True):
            moved = [100 * measure(found) for found in scenarios if found["change"] == change]
            axes.barh(np.arange(len(tests)) + offset, moved, height=0.38, label=label)
        axes.axvline(0, color=GREY, linewidth=1)
        axes.set(title=title, yticks=range(len(tests)), yticklabels=tests, ylim=(len(tests) - 0.4, -0.6))
        legend(axes)
    return figure(panels, "The change from the stays as they were charted.")
