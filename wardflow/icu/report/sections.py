"""The ICU model's report for specialists: results first, then the data, then the factors."""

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
from wardflow.icu.report.alarm import comparator_name, too_small
from wardflow.icu.results import IcuResults
from wardflow.icu.results.data import TaskSummary
from wardflow.icu.results.evaluation import HeldOutFigures, SelectionSummary, StayEvaluation
from wardflow.icu.results.predictors import ClassifierSummary, GilSummary, TreesSummary
from wardflow.icu.words import feature_name, in_words
from wardflow.reports import factors
from wardflow.reports.blocks import (
    Section,
    bar,
    cell,
    count,
    note,
    paragraph,
    table,
    tiles,
)
from wardflow.reports.curves import performance, subgroup_table
from wardflow.reports.overview import sentence_case

Row = TypeVar("Row")

_MODELS = {**{kind.name: kind.title for kind in PREDICTORS}, BLEND: "Blend"}
_METRICS: Mapping[Literal["utility", "auroc", "auprc", "calibration_slope"], str] = {
    "utility": "Utility",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "calibration_slope": "Calibration slope",
}
_FEATURES_SHOWN = 15
_SMALLEST_IMPORTANCE_GAP = 0.1


def sections(results: IcuResults) -> list[Section]:
    test = results["evaluate"]
    return [
        *evaluation_sections(test),
        *icu_studies.sections(test),
        _choice(results["select"], results.get("classifier")),
        _drivers(results["trees"], results["gil"]),
        *icu_data.sections(results),
        *factors.sections(results["corex"], in_words),
    ]


def evaluation_sections(test: HeldOutFigures) -> list[Section]:
    """All that follows from the risks of patients whom the model has not seen."""
    return [
        *icu_alarm.sections(test),
        _test_results(test),
        *_per_stay(test["per_stay"]),
        *icu_alarm.net_benefit(test),
        Section("Subgroups", [subgroup_table(test["subgroups"]) if test["subgroups"] else too_small()]),
    ]


def _baseline_titles(task: TaskSummary) -> dict[str, str]:
    return {key: comparator_name(key, task) for key in ("baseline", "bedside")}


def _named_candidates(candidates: Mapping[str, Row], shipped: str, task: TaskSummary) -> dict[str, Row]:
    """By title, with the shipped model first."""
    titles = _MODELS | _baseline_titles(task)
    return {
        titles.get(name, name) + (" (shipped)" if name == shipped else ""): candidates[name]
        for name in sorted(candidates, key=lambda name: name != shipped)
    }


def _test_results(test: HeldOutFigures) -> Section:
    task, shipped = test["task"], test["candidates"][test["shipped"]]
    if shipped["cases"] is None:
        return Section("Results on test patients", [too_small()])
    candidates = _named_candidates(test["candidates"], test["shipped"], task)
    metrics = {key: title for key, title in _METRICS.items() if key in shipped}
    blocks = [
        tiles({title: cell(shipped[key]["value"]) for key, title in metrics.items()}),
        paragraph(_scope(task, "utility" in shipped)),
        performance(candidates, "Discrimination and calibration on test patients. The legend gives AUROC."),
        table(
            ["Model", *metrics.values()],
            ([name, *(result[key] for key in metrics)] for name, result in candidates.items()),
            f"About {count(shipped['patients'])} test patients, of whom about {shipped['cases']:,} are cases. "
            "Brackets hold 95% intervals by patient.",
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


def _scope(task: TaskSummary, has_utility: bool) -> str:
    """Which predictions the figures are of. The first screen says what they predict."""
    if not task["hourly"]:
        return "Each stay counts once."
    if task["lead_hours"] and not (task.get("horizon_hours") or task.get("gap_hours")):
        return (
            "These are the figures of the PhysioNet 2019 Challenge. Every hour counts, also after onset, and is "
            f"positive from {task['lead_hours']} hours before it. Utility is 0 for never alerting and 1 for the best "
            "possible alerts."
        )
    utility = (
        " Utility is 0 for never alerting and 1 for the best possible alerts, if an alert in a positive hour is "
        "worth 20 false ones."
    )
    return "Each hourly prediction before onset counts once." + utility * has_utility


def _per_stay(result: StayEvaluation | None) -> list[Section]:
    if not result or not result["cases"]:
        return []
    caption = (
        "Each stay is judged by its highest risk before onset, rescaled on validation patients to the risk that "
        "the stay is a case. Longer stays have more chances of a high risk. "
        "A stay with no hour before onset is left out."
    )
    figures = [result["auroc"], result["auprc"], result["calibration_slope"]]
    blocks = [
        performance({"This model": result}, caption),
        table(["AUROC", "AUPRC", "Calibration slope"], [figures]),
    ]
    return [Section("Results by stay", blocks)]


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
    leading = list(trees["importance"].items())[:_FEATURES_SHOWN]
    most = max((share for _, share in leading), default=0) or 1
    features = table(
        ["Feature", "Share of the trees' gain"],
        ([sentence_case(feature_name(name)), bar(share / most, f"{share:.0%}")] for name, share in leading),
    )
    blocks = [
        paragraph(
            f"The leading {len(leading)} of the trees' {trees['features']:,} features. How often and how lately "
            "something was measured reflects what clinicians ordered."
        ),
        features,
        _importance(gil),
    ]
    return Section("What the models use", blocks)


def _importance(gil: GilSummary) -> Markup:
    """GIL's importance, if every seed sets observed entries apart from missing ones in the same way."""
    if gil["variant"] == "gil-h":
        return paragraph("GIL's importance was not learned: it is 1 where observed and 0 where missing.")
    seeds = [(weight["observed"], weight["missing"]) for weight in gil.get("importance_by_seed", [])]
    if len(seeds) < 2:
        return paragraph("GIL's importance is not shown, as it was not checked with other seeds.")
    observed, missing = np.array(seeds, dtype=float).T
    if not any((gap >= _SMALLEST_IMPORTANCE_GAP).all() for gap in (observed - missing, missing - observed)):
        return paragraph(
            f"GIL's importance is not shown: over {len(seeds)} seeds, it did not consistently differ from a constant."
        )
    names = ["This model", *["A short start with another seed"] * (len(seeds) - 1)]
    return table(
        ["GIL's importance", "When observed", "When missing"],
        ([name, *(cell(weight, 2) for weight in pair)] for name, pair in zip(names, seeds, strict=True)),
        "The mean weight, from 0 to 1, that GIL learned to give an entry's gradient in training. "
        "All variables share the rule. It is not an effect on risk.",
    )
