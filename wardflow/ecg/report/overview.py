"""The first screen of an ECG model's report, and the two tables that follow it."""

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.ecg.config import Ecg
from wardflow.ecg.report import data as ecg_data
from wardflow.ecg.report.words import label_names
from wardflow.ecg.results import EcgEvaluation, EcgResults
from wardflow.reports.blocks import aside, count, note, paragraph, table
from wardflow.reports.overview import Overview, patients_section

_FALSE_ALERTS_IN_100 = 10
_LABELS_SHOWN = 5


def overview(config: Ecg, results: EcgResults) -> Overview:
    test = results["evaluate"]
    patients = patients_section(test["subgroups"], test["patients"])
    return Overview(
        question(config, test), answer(test, config.source.format), [patients, ecg_data.faults(results)]
    )


def question(config: Ecg, test: EcgEvaluation) -> str:
    names, labels = list(label_names(test["labels"], config.source.format).values()), config.labels
    finding = names[0] if len(names) == 1 else f"each of {len(names)} findings"
    if not labels.future:
        return f"From one ECG, the model gives the chance that it shows {finding}."
    end = f"to {labels.horizon_days:g}" if labels.horizon_days else "or more"
    return (
        f"From one ECG, the model gives the risk that {finding} appears {labels.gap_days:g} {end} days later."
    )


def answer(test: EcgEvaluation, format: str | None = None) -> list[Markup]:
    """The model has no threshold, so each label's ROC curve is read at one share of false alerts."""
    names, rows = label_names(test["labels"], format), []
    for label, result in sorted(test["labels"].items(), key=lambda item: -(item[1]["cases"] or 0)):
        if (curves := result["curves"]) and (prevalence := result["prevalence"]):
            points = zip(curves["grid"], curves["sensitivity"], strict=True)
            found = max(share for at, share in points if round(100 * at) <= _FALSE_ALERTS_IN_100)
            rows.append([names[label], round(100 * prevalence) or "under 1", f"{found:.0%}"])
    if not rows:
        return [
            note(f"Too few to judge: no label has {MIN_PATIENTS} test patients with it and as many without.")
        ]
    rest = len(names) - len(rows[:_LABELS_SHOWN])
    return [
        paragraph(
            "It gives risks, and raises no alerts. These are the cases that it would find, if set to flag "
            f"{_FALSE_ALERTS_IN_100} of 100 ECGs without the finding. Chance would find {_FALSE_ALERTS_IN_100}%."
        ),
        table(["Finding", "Cases in 100 ECGs", "Found"], rows[:_LABELS_SHOWN]),
        aside(
            f"Measured on about {count(test['patients'])} patients that the model did not learn from."
            + (f" The results for specialists have the other labels: {rest}." if rest else "")
        ),
    ]
