"""The ICU model's report: results first, then the data, then the factors."""

from collections.abc import Mapping
from typing import Literal, TypeVar

import numpy as np
from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.icu.models.config import BLEND
from wardflow.icu.models.predictors.table import PREDICTORS
from wardflow.icu.report import alarm as icu_alarm
from wardflow.icu.report import data as icu_data
from wardflow.icu.report import studies as icu_studies
from wardflow.icu.report.alarm import too_small
from wardflow.icu.results import IcuResults
from wardflow.icu.results.data import TaskSummary
from wardflow.icu.results.evaluation import IcuEvaluation, SelectionSummary, StayEvaluation
from wardflow.icu.results.predictors import ClassifierSummary, GilSummary, GradientWeights, TreesSummary
from wardflow.reports import factors
from wardflow.reports.blocks import (
    GREY,
    Section,
    canvas,
    cell,
    count,
    details,
    figure,
    note,
    paragraph,
    table,
    tiles,
)
from wardflow.reports.curves import metrics_table, performance, subgroup_table

Row = TypeVar("Row")

_MODELS = {**{kind.name: kind.title for kind in PREDICTORS}, BLEND: "Blend"}
_METRICS: Mapping[Literal["utility", "auroc", "auprc", "calibration_slope"], str] = {
    "utility": "Utility",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "calibration_slope": "Calibration slope",
}
_FEATURES_DRAWN, _VARIABLES_DRAWN = 15, 70


def sections(results: IcuResults) -> list[Section]:
    test = results["evaluate"]
    return [
        _test_results(test),
        *_per_stay(test["per_stay"]),
        icu_alarm.alerts(test),
        *icu_alarm.net_benefit(test),
        Section("Subgroups", [subgroup_table(test["subgroups"]) if test["subgroups"] else too_small()]),
        *icu_studies.sections(test),
        _choice(results["select"], results.get("classifier")),
        _drivers(results["trees"], results["gil"]),
        *icu_data.sections(results),
        *factors.sections(results["corex"]),
    ]


def _baseline_titles(task: TaskSummary) -> dict[str, str]:
    alone, score = ("Hours alone", "NEWS2") if task["hourly"] else ("Age alone", "SAPS II")
    return {"baseline": alone, "bedside": f"{score}, in part"}


def _named_candidates(candidates: Mapping[str, Row], shipped: str, task: TaskSummary) -> dict[str, Row]:
    """By title, with the shipped model first."""
    titles = _MODELS | _baseline_titles(task)
    return {
        titles.get(name, name) + (" (shipped)" if name == shipped else ""): candidates[name]
        for name in sorted(candidates, key=lambda name: name != shipped)
    }


def _test_results(test: IcuEvaluation) -> Section:
    task, shipped = test["task"], test["candidates"][test["shipped"]]
    if shipped["cases"] is None:
        return Section("Results on test patients", [too_small()])
    candidates = _named_candidates(test["candidates"], test["shipped"], task)
    metrics = {key: title for key, title in _METRICS.items() if key in shipped}
    blocks = [
        tiles({title: cell(shipped[key]["value"]) for key, title in metrics.items()}),
        paragraph(_target(task)),
        performance(candidates, "Discrimination and calibration on test patients. The legend gives AUROC."),
        table(
            ["Model", *metrics.values()],
            ([name, *(result[key] for key in metrics)] for name, result in candidates.items()),
            f"About {count(shipped['patients'])} test patients, of whom about {shipped['cases']:,} are cases. "
            "Brackets hold 95% intervals from resampling patients.",
        ),
    ]
    lead = next(iter(metrics))
    for key, name in _baseline_titles(task).items():
        result = test["candidates"].get(key)
        if result and (shipped[lead]["value"] or 0) <= (result[lead]["value"] or 0):
            blocks.insert(
                1, note(f"By {metrics[lead]}, the shipped model is no better than the baseline: {name}.")
            )
    return Section("Results on test patients", blocks)


def _target(task: TaskSummary) -> str:
    gap_h, horizon_h = task["gap_hours"], task["horizon_hours"]
    window = f" between {gap_h} and {gap_h + horizon_h} hours later" if horizon_h else ""
    if not task["hourly"]:
        when = (
            "at its own prediction time"
            if task["prediction_hour"] is None
            else f"at hour {task['prediction_hour']}"
        )
        return f"Once per stay, {when}, the model gives the risk of the outcome ({task['name']}){window}."
    if task["lead_hours"] and not window:
        return (
            f"Every hour, the model gives the risk that {task['name']} has begun or begins within "
            f"{task['lead_hours']} hours. Utility is the score of the PhysioNet 2019 Challenge: 0 for never "
            "alerting and 1 for the best possible alerts."
        )
    return (
        f"Every hour, the model gives the risk of the outcome ({task['name']}){window}. Utility is 0 for never "
        "alerting and 1 for the best possible alerts; an alert in a positive hour is worth 20 false ones."
    )


def _per_stay(result: StayEvaluation | None) -> list[Section]:
    if not result or not result["cases"]:
        return []
    named = {"Shipped model": result}
    caption = (
        "Each stay is judged by its highest risk before onset, rescaled on validation patients to the risk that "
        "the stay is a case. Longer stays have more chances of a high risk."
    )
    return [Section("Results by stay", [performance(named, caption), metrics_table(named, "Model")])]


def _choice(choice: SelectionSummary, own: ClassifierSummary | None) -> Section:
    columns: dict[Literal["log_loss", "utility", "auroc", "threshold"], str] = {
        "log_loss": "Log loss",
        "utility": "Utility",
        "auroc": "AUROC",
        "threshold": "Threshold",
    }
    if not choice["task"]["hourly"]:
        del columns["utility"]
    shares = choice["candidates"][BLEND]["shares"]
    mix = " and ".join(f"{share:.0%} {_MODELS.get(name, name)}" for name, share in shares.items())
    blocks = [
        paragraph(
            "Each candidate is calibrated on validation patients. The lowest log loss there ships, unless "
            f"icu.ship names another. The blend is {mix}. "
            "These figures made the choice, so they flatter it."
        )
    ]
    if own:
        inputs = "standardised and with their masks" if own["filled"] else "with NaN where unknown"
        weights = (
            "" if own["weighted"] else " It takes no sample weights, so every row that it saw counted alike."
        )
        blocks.append(
            paragraph(
                f"The own classifier is {own['import_path']}, on {own['features']:,} features, {inputs}.{weights}"
            )
        )
    if choice["cases"] is None:
        blocks.append(
            note(f"Choice, calibration and threshold rest on under {MIN_PATIENTS} cases. Add stays.")
        )
    else:
        rows = (
            [name, *(cell(row[key], 4 if key == "threshold" else 3) for key in columns)]
            for name, row in _named_candidates(
                choice["candidates"], choice["shipped"], choice["task"]
            ).items()
        )
        caption = f"About {count(choice['patients'])} validation patients, of whom about {choice['cases']:,} are cases."
        blocks.append(table(["Model", *columns.values()], rows, caption))
    return Section("Choice of model", blocks)


def _drivers(trees: TreesSummary, gil: GilSummary) -> Section:
    names, shares = zip(*list(trees["importance"].items())[:_FEATURES_DRAWN], strict=True)
    drawing = canvas(9, 3.4)
    axes = drawing.subplots()
    axes.barh(names[::-1], [100 * share for share in shares[::-1]])
    axes.set(xlabel="Share of the loss that the trees removed (%)")
    caption = (
        f"The leading {len(names)} of the trees' {trees['features']:,} features. A name gives the variable, "
        "statistic and window. Counts and since_h (hours since measured) reflect what clinicians ordered."
    )
    importance = table(
        ["Variable", "When observed", "When missing"],
        ([name, weight["observed"], weight["missing"]] for name, weight in gil["importance"].items()),
        "The mean weight, from 0 to 1, that GIL's policy gave a variable's gradient in training. "
        "It is not the variable's effect on risk.",
    )
    blocks = [
        figure(drawing, caption),
        _importance_plot(gil["importance"]),
        details("GIL's importance", importance),
    ]
    return Section("What the models use", blocks)


def _importance_plot(importance: Mapping[str, GradientWeights]) -> Markup:
    names = list(importance)[:_VARIABLES_DRAWN]
    observed, missing = np.array(
        [(importance[name]["observed"], importance[name]["missing"]) for name in names], dtype=float
    ).T
    drawing = canvas(9, 3.3)
    axes, places = drawing.subplots(), np.arange(len(names))
    axes.vlines(places, observed, missing, color=GREY, linewidth=1)
    axes.plot(places, observed, "o", markersize=4, label="When observed")
    axes.plot(places, missing, "o", markersize=7, markerfacecolor="none", label="When missing")
    axes.set_xticks(places, names, rotation=90, fontsize=7)
    axes.set(ylabel="Importance", ylim=(-0.03, 1.03), xlim=(-1, len(names)))
    axes.legend(ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    caption = (
        "GIL's learned importance: the weight that its policy gave each variable's gradient in training."
    )
    rest = f" These are the first {len(names)}; the table has all." if len(names) < len(importance) else ""
    return figure(drawing, caption + rest)
