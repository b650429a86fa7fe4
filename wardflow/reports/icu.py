"""The ICU model's report: results first, then the data, then the factors."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from wardflow.privacy import MIN_PATIENTS
from wardflow.reports import factors, icu_data
from wardflow.reports.blocks import (
    TOO_FEW,
    Section,
    canvas,
    cell,
    details,
    figure,
    note,
    paragraph,
    table,
    tiles,
)
from wardflow.reports.curves import performance, subgroup_table

Summary = Mapping[str, Any]

_MODELS = {"trees": "Trees", "gil": "GIL", "blend": "Blend"}
_METRICS = {
    "utility": "Utility",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "calibration_slope": "Calibration slope",
}
_FEATURES_DRAWN = 15


def sections(results: Mapping[str, Any]) -> list[Section]:
    """`results` holds each ICU stage's summary, by step."""
    test = results["evaluate"]
    return [
        _test_results(test),
        _alerts(test),
        Section("Subgroups", [subgroup_table(test["subgroups"]) if test["subgroups"] else _too_small()]),
        _choice(results["select"]),
        _drivers(results["trees"], results["gil"]),
        *icu_data.sections(results),
        *factors.sections(results["corex"]),
    ]


def _named_candidates(summary: Summary) -> dict[str, Summary]:
    """The shipped model first, and the baseline last."""
    names = {**_MODELS, "baseline": "Hours alone" if summary["task"]["hourly"] else "Age alone"}
    names[summary["shipped"]] += " (shipped)"
    order = sorted(names, key=lambda name: name != summary["shipped"])
    return {names[name]: summary["candidates"][name] for name in order}


def _test_results(test: Summary) -> Section:
    task, shipped = test["task"], test["candidates"][test["shipped"]]
    if shipped["cases"] is None:
        return Section("Results on test patients", [_too_small()])
    candidates = _named_candidates(test)
    metrics = {key: title for key, title in _METRICS.items() if key in shipped}
    if task["hourly"]:
        target = (
            f"Every hour, the model gives the risk that {task['name']} has begun or begins within "
            f"{task['lead_hours']} hours. Utility is the score of the PhysioNet 2019 Challenge: 0 for never "
            "alerting and 1 for the best possible alerts."
        )
    else:
        target = (
            f"Once per stay, at hour {task['prediction_hour']}, the model gives the risk of {task['name']}."
        )
    blocks = [
        tiles({title: cell(shipped[key]["value"]) for key, title in metrics.items()}),
        paragraph(target),
        performance(candidates, "Discrimination and calibration on test patients. The legend gives AUROC."),
        table(
            ["Model", *metrics.values()],
            ([name, *(result[key] for key in metrics)] for name, result in candidates.items()),
            f"{shipped['patients']:,} test patients, of whom {shipped['cases']:,} are cases. "
            "Brackets hold 95% intervals from resampling patients.",
        ),
    ]
    lead = next(iter(metrics))
    if (shipped[lead]["value"] or 0) <= (test["candidates"]["baseline"][lead]["value"] or 0):
        blocks.insert(1, note(f"By {metrics[lead]}, the shipped model is no better than the baseline."))
    return Section("Results on test patients", blocks)


def _alerts(test: Summary) -> Section:
    alarm, hourly = test["alarm"], test["task"]["hourly"]
    rule = "maximised utility" if hourly else "gave as many alerts as cases"
    threshold = paragraph(
        f"The model alerts at a risk of {test['threshold']:.2%} or more, which {rule} on validation patients."
    )
    if alarm is None:
        return Section("Alerts", [threshold, _too_small()])
    rows = [
        ["Share of cases with an alert" + (" before onset" if hourly else ""), alarm["sensitivity"]],
        ["Share of other stays with no alert", alarm["specificity"]],
        ["Share of alerted stays that are cases", alarm["precision"]],
        ["Share of all stays alerted", alarm["alerted_share"]],
    ]
    if hourly:
        quartiles = alarm["lead_hours_quartiles"]
        lead = "{1:.0f} ({0:.0f} to {2:.0f})".format(*quartiles) if quartiles else TOO_FEW
        burden = f"Alerts per 100 patient-days, each silencing its stay for {alarm['silence_hours']} hours"
        rows += [
            [burden, cell(alarm["alerts_per_100_patient_days"], 1)],
            ["Stays to review for each case found", cell(alarm["stays_to_review_per_case"] or TOO_FEW, 1)],
            ["Hours from the first alert to onset: median (quartiles)", lead],
        ]
    return Section("Alerts", [threshold, table(["On test patients", "Shipped model"], rows)])


def _choice(choice: Summary) -> Section:
    columns = {"log_loss": "Log loss", "utility": "Utility", "auroc": "AUROC", "threshold": "Threshold"}
    if not choice["task"]["hourly"]:
        del columns["utility"]
    blocks = [
        paragraph(
            "Each candidate is calibrated on validation patients. The lowest log loss there ships, unless "
            f"icu.ship names another. The blend is {choice['candidates']['blend']['shares']['gil']:.0%} GIL. "
            "These figures made the choice, so they flatter it."
        )
    ]
    if choice["cases"] is None:
        blocks.append(
            note(f"Choice, calibration and threshold rest on under {MIN_PATIENTS} cases. Add stays.")
        )
    else:
        rows = (
            [name, *(cell(row[key], 4) for key in columns)] for name, row in _named_candidates(choice).items()
        )
        caption = f"{choice['patients']:,} validation patients, of whom {choice['cases']:,} are cases."
        blocks.append(table(["Model", *columns.values()], rows, caption))
    return Section("Choice of model", blocks)


def _drivers(trees: Summary, gil: Summary) -> Section:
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
    return Section(
        "What the models use", [figure(drawing, caption), details("GIL's learned importance", importance)]
    )


def _too_small() -> Markup:
    return note(f"The cohort is too small to judge: a class has under {MIN_PATIENTS} test patients.")
