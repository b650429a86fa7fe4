"""The ECG report's sections on data: cohort flow, validation and missingness by lead."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from wardflow.reports import validation
from wardflow.reports.blocks import TOO_FEW, Section, canvas, details, figure, paragraph, table

_FOLD_LABELS_OVER = 12


def sections(results: Mapping[str, Any]) -> list[Section]:
    ingest, validate, signals = results["ingest"], results["validate"], results["signals"]
    return [_cohort(ingest, validate, signals), validation.section(validate), _missingness(validate, signals)]


def _cohort(ingest: Mapping[str, Any], validate: Mapping[str, Any], signals: Mapping[str, Any]) -> Section:
    remaining = validate["found"]
    flow: list[list[Any]] = [[f"Found in the {ingest['format']} source", None, remaining]]
    for verb, reasons in (("Set aside", validate["set_aside"]), ("Left out", validate["left_out"])):
        for reason, count in reasons.items():
            remaining -= count
            flow.append([f"{verb}: {reason}", count, remaining])
    splits = signals["splits"]
    sizes = ([split, _count(size["patients"]), _count(size["records"])] for split, size in splits.items())
    labels = table(
        ["ECGs with the label", *splits],
        ([name, *map(_count, cases.values())] for name, cases in signals["labels"].items()),
    )
    if len(signals["labels"]) > _FOLD_LABELS_OVER:
        labels = details(f"The {len(signals['labels'])} labels", labels)
    notes = {**ingest["notes"], "Labels too rare or too common in training to learn": validate["rare_labels"]}
    remarks = " ".join(f"{caption}: {count:,}." for caption, count in notes.items() if count)
    return Section(
        "Cohort",
        [
            table(["Step", "Removed", "ECGs"], flow),
            table(["Split", "Patients", "ECGs"], sizes),
            labels,
            *([paragraph(remarks)] if remarks else []),
        ],
    )


def _count(value: int | None) -> int | str:
    return TOO_FEW if value is None else value


def _missingness(validate: Mapping[str, Any], signals: Mapping[str, Any]) -> Section:
    repairs = paragraph(
        f"{validate['derived_leads']:,} limb leads were derived from two others, and "
        f"{validate['bridged_gaps']:,} short gaps in a lead were bridged. Models see every other mask."
    )
    return Section("Missingness by lead", [_by_lead(signals["leads"]), repairs])


def _by_lead(leads: Mapping[str, Mapping[str, float]] | None) -> Markup:
    if leads is None:
        return paragraph(f"The ECGs are {TOO_FEW}.")
    reasons = [reason for reason in next(iter(leads.values())) if reason != "observed"]
    shares = np.array([[lead[reason] for lead in leads.values()] for reason in reasons])
    if not shares.any():
        return paragraph("All twelve leads are observed throughout, or all but a millionth of their samples.")
    drawing = canvas(9, 2.6)
    axes = drawing.subplots()
    for reason, share, below in zip(reasons, shares, shares.cumsum(axis=0) - shares, strict=True):
        axes.bar(list(leads), share, bottom=below, label=reason)
    axes.set(ylabel="Samples masked", ylim=(0, 1.05 * shares.sum(axis=0).max()))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    drawing.legend(loc="outside right upper")
    return figure(drawing, "The share of each lead's samples that is masked, by reason, averaged over ECGs.")
