"""The ECG report's sections on data: cohort flow, validation and missingness by lead."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from wardflow.ecg.results import (
    EcgCohort,
    EcgIngest,
    EcgResults,
    EcgValidation,
    SettledValidation,
    SignalsSummary,
)
from wardflow.reports import validation
from wardflow.reports.blocks import TOO_FEW, Section, canvas, count, details, figure, legend, paragraph, table

_FOLD_LABELS_OVER = 12


def sections(results: EcgResults, names: Mapping[str, str] | None = None) -> list[Section]:
    """`names` are the labels in words."""
    ingest, validate, signals = results["ingest"], results["validate"], results["signals"]
    return [
        _cohort(ingest, validate, _labelled(results), signals, names or {}),
        validation.section(_with_models_rules(results)),
        _missingness(validate, signals),
    ]


def faults(results: EcgResults) -> Section:
    """What was wrong with the data, and the private files that list it."""
    by_labels = {
        f"ECGs set aside: {reason}": ecgs for reason, ecgs in _labelled(results)["set_aside"].items()
    }
    lists = ["data/quarantine/ecg/set-aside.csv"] if results["validate"]["set_aside"] else []
    lists += ["left-out.csv in the model's folder of data/quarantine"] if by_labels else []
    return validation.faults_section(_with_models_rules(results), lists, by_labels)


def _labelled(results: EcgResults) -> EcgCohort:
    return results.get("labels") or _settled_cohort(cast(SettledValidation, results["validate"]))


def _with_models_rules(results: EcgResults) -> EcgValidation:
    return {**results["validate"], "checks": results["validate"]["checks"] + _labelled(results)["checks"]}


def _settled_cohort(validate: SettledValidation) -> EcgCohort:
    return EcgCohort(
        set_aside={}, left_out=validate["left_out"], rare_labels=validate["rare_labels"], checks=[]
    )


def _cohort(
    ingest: EcgIngest,
    validate: EcgValidation,
    cohort: EcgCohort,
    signals: SignalsSummary,
    names: Mapping[str, str],
) -> Section:
    flow = {
        f"Found in the {ingest['format']} source": validate["found"],
        **{
            f"Set aside: {reason}": ecgs
            for reason, ecgs in {**validate["set_aside"], **cohort["set_aside"]}.items()
        },
        **{f"Left out: {reason}": ecgs for reason, ecgs in cohort["left_out"].items()},
        "In the cohort": signals["records"],
    }
    splits = signals["splits"]
    sizes = ([split, count(size["patients"]), count(size["records"])] for split, size in splits.items())
    labels = table(
        ["ECGs with the label", *splits],
        ([names.get(name, name), *map(count, cases.values())] for name, cases in signals["labels"].items()),
    )
    if len(signals["labels"]) > _FOLD_LABELS_OVER:
        labels = details(f"The {len(signals['labels'])} labels", labels)
    notes = {**ingest["notes"], "Labels too rare or too common in training to learn": cohort["rare_labels"]}
    remarks = " ".join(f"{caption}: {count(number)}." for caption, number in notes.items() if number != 0)
    return Section(
        "Cohort",
        [
            table(["Step", "ECGs"], ([step, count(ecgs)] for step, ecgs in flow.items())),
            table(["Split", "Patients", "ECGs"], sizes),
            labels,
            *([paragraph(remarks)] if remarks else []),
        ],
    )


def _missingness(validate: EcgValidation, signals: SignalsSummary) -> Section:
    repairs = paragraph(
        f"Limb leads derived from two others: {count(validate['derived_leads'])}. "
        f"Short gaps in a lead that were bridged: {count(validate['bridged_gaps'])}. Models see every other mask."
    )
    return Section("Missingness by lead", [_by_lead(signals["leads"]), repairs])


def _by_lead(leads: Mapping[str, Mapping[str, float]] | None) -> Markup:
    if leads is None:
        return paragraph(f"The ECGs are {TOO_FEW}.")
    reasons = [reason for reason in next(iter(leads.values())) if reason != "observed"]
    shares = np.array([[lead[reason] for lead in leads.values()] for reason in reasons])
    if not shares.any():
        return paragraph("No lead has more of its samples masked than a few ECGs would account for.")
    drawing = canvas(5.2, 3)
    axes = drawing.subplots()
    for reason, share, below in zip(reasons, shares, shares.cumsum(axis=0) - shares, strict=True):
        axes.bar(list(leads), share, bottom=below, label=reason)
    axes.set(ylabel="Samples masked", ylim=(0, 1.05 * shares.sum(axis=0).max()))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes, 3)
    return figure(drawing, "The share of each lead's samples that is masked, by reason, averaged over ECGs.")
