"""The report of `wardflow evaluate`: the findings first, then the branch's own sections."""

from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.assessor import Assessor
from wardflow.evaluation.paired_results import Comparison
from wardflow.operations.evaluate.results import BACKFILL_HOURS, Cohort, Evaluation, SiteNeeds, Trial
from wardflow.operations.pages.version import outcome_line, rounding_line, synthetic_note
from wardflow.reports.blocks import (
    TOO_FEW,
    Section,
    alert_rate,
    aside,
    bullets,
    cell,
    count,
    figure_name,
    headline_figure,
    note,
    paragraph,
    table,
)
from wardflow.reports.page import Chapter, render_page

_LABELS_IN_WORDS = 1
"""With more outcomes than this, the tables say it better."""


def render_evaluation(result: Evaluation, assessor: Assessor[Any]) -> str:
    name, figures = result["model"], result["evaluate"]
    lead = [outcome_line(name, result["outcome"]), *([synthetic_note([name])] if result["synthetic"] else [])]
    lead += [*assessor.answer(figures), _metrics(result)] if figures and result["metrics"] else []
    lead += [*map(note, result["notes"]), bullets(findings(result))]
    sections = [_cohort(result["cohort"])]
    if figures:
        lead.append(aside("The test patients of the sections below are those who were evaluated here."))
        # A branch whose figures hold the comparisons shows them itself.
        beside = [] if "beside" in figures else _beside(result["beside"], assessor.burden_unit)
        sections = [
            *_needs(result["needs"], assessor.burden_unit),
            *beside,
            *sections,
            *assessor.sections(figures),
        ]
    title = f"{name}, as it was logged" if result["logged"] else f"{name} on other patients"
    chapter = Chapter("Results on this export", sections)
    return render_page(title, [chapter], [*lead, rounding_line()])


def findings(result: Evaluation) -> Iterator[str]:
    """Who was evaluated, how the others did, and what the site needs, in sentences."""
    cohort = result["cohort"]
    yield f"Of {_about(cohort['found'])} {cohort['unit']}, {_about(cohort['evaluated'])} were evaluated."
    if cohort["learnt_from"] != 0:
        yield f"Patients left out because a model was trained or tuned on them: {_about(cohort['learnt_from'])}."
    if share := cohort["unscored_share"]:
        yield f"About {_percent(share)} of the predictions have no score, and count as no alert."
    if result["logged"]:
        yield _trial(result["logged"])
    if len({comparison.get("outcome") for comparison in result["beside"]}) <= _LABELS_IN_WORDS:
        yield from (_compared(other) for other in result["beside"] if other["kind"] != "baseline")
    if result["evaluate"] and not result["needs"]:
        yield f"Under {MIN_PATIENTS} patients have the outcome, or lack it: too few to say what this site would need."
    if len(result["needs"]) == _LABELS_IN_WORDS:
        yield from _needed(result["needs"][0])


def _about(rounded: int | None) -> str:
    return f"about {rounded:,}" if rounded else f"under {MIN_PATIENTS}" if rounded is None else "none"


def _trial(trial: Trial) -> str:
    revised, backfilled = trial["revised_share"], trial["backfilled_share"]
    return (
        f"Each score counts as it was first given, in {count(trial['calls'])} calls from {trial['first_day']} to "
        f"{trial['last_day']}."
        + (f" Later calls gave {_percent(revised)} of them differently." if revised else "")
        + (
            f" At least {_percent(backfilled)} were first given over {BACKFILL_HOURS} hours late, "
            "when nobody could have acted on them."
            if backfilled
            else ""
        )
    )


def _compared(other: Comparison) -> str:
    if not (figures := other["figures"]):
        return f"Too few patients with and without the outcome have a score of {other['name']} to compare with it."
    found, auroc = figures["found"], figures["auroc"]
    low, high = found["difference"]["low"], found["difference"]["high"]
    judged = (
        "clearly more" if (low or 0) > 0 else "clearly fewer" if (high or 0) < 0 else "no clear difference"
    )
    if other.get("is_reread"):
        judged = "not like for like"
    return (
        f"Beside {other['name']}, on {_about(other['patients'])} patients and with as many alerts, it finds "
        f"{found['model']['value'] or 0:.0%} of cases against {found['other']['value'] or 0:.0%}: {judged}. "
        f"Its gain in AUROC is {cell(auroc['difference'])}."
    )


def _needed(needs: SiteNeeds) -> Iterator[str]:
    yield f"The outcome came {needs['observed_over_expected']:.2f} times as often as its risks said."
    if len(needs["thresholds"]) > 1:
        own, *others = needs["thresholds"]
        wanted = ", or ".join(f"{_percent(other['threshold'])} {other['reason']}" for other in others)
        yield f"It alerts from a risk of {_percent(own['threshold'])}. These patients would need {wanted}."


def _percent(share: float) -> str:
    return f"{100 * share:.{3 if share < 0.99 else 7}g}%"


def _rounded_share(share: float) -> str:
    text = f"{share:.0%}"
    return f"near {text}" if text in ("0%", "100%") else text


def _metrics(result: Evaluation) -> Markup:
    tested = result["tested_metrics"]
    rows = (
        [figure_name(name), headline_figure(name, value), headline_figure(name, tested.get(name))]
        for name, value in result["metrics"].items()
    )
    return table(["Figure", "Here", "On its own test patients"], rows)


def _cohort(cohort: Cohort) -> Section:
    unit = cohort["unit"]
    fates = {"Found": cohort["found"], **{f"Left out: {why}": n for why, n in cohort["left_out"].items()}}
    fates |= {"Evaluated": cohort["evaluated"], "Their patients": cohort["patients"]}
    blocks = [
        table(
            ["What became of the export", "Number"],
            ([name, count(n)] for name, n in fates.items()),
            f"In {unit}",
        )
    ]
    if cohort["not_scored"]:
        rows = ([why, count(number)] for why, number in cohort["not_scored"].items())
        caption = f"The {unit} that lack a score at some time"
        blocks.append(table(["Why there was no score", "Number"], rows, caption))
    if cohort["caution_share"]:
        blocks.append(
            paragraph(f"About {_percent(cohort['caution_share'])} of the predictions came with a caution.")
        )
    return Section("Who was evaluated", blocks)


def _needs(needs: Sequence[SiteNeeds], burden_unit: str) -> list[Section]:
    if not needs:
        return []
    blocks = [
        paragraph(
            "These were chosen on the patients that they are shown for, so they flatter somewhat. Nothing changes "
            "the version: apply them to its risks, or train a version at this site."
        )
    ]
    if tried := needs[0]["thresholds"]:
        has_utility = "utility" in tried[0]
        header = ["Threshold", "Risk", f"Alerts {burden_unit}", "Cases found", "Others alerted"]
        rows = (
            [
                at["reason"],
                _percent(at["threshold"]),
                alert_rate(at["burden"]),
                _rounded_share(at["found"]),
                _rounded_share(at["others_alerted"]),
                *[at.get("utility")] * has_utility,
            ]
            for at in tried
        )
        blocks.append(table([*header, *["Utility"] * has_utility], rows))
    lines = (
        [
            need.get("outcome", "The outcome"),
            *(cell(value, 2) for value in (need["observed_over_expected"], need["slope"], need["intercept"])),
        ]
        for need in needs
    )
    caption = "The risk that fits these patients is sigmoid(slope × logit(risk) + intercept). 1 and 0 change nothing."
    blocks.append(table(["Calibration of", "Observed over expected", "Slope", "Intercept"], lines, caption))
    return [Section("What this site would need", blocks)]


def _beside(comparisons: Sequence[Comparison], burden_unit: str) -> list[Section]:
    def row(other: Comparison) -> list[object]:
        name, figures = " ".join([other["name"], other.get("outcome", "")]).strip(), other["figures"]
        if not figures:
            return [name, count(other["patients"]), *[TOO_FEW] * 4]
        gains = (figures[figure]["difference"] for figure in ("auroc", "found"))
        return [name, count(other["patients"]), figures["auroc"]["other"], f"{figures['burden']:g}", *gains]

    header = [
        "Beside",
        "Patients",
        "Its AUROC",
        f"Alerts {burden_unit}",
        "Gain in AUROC",
        "Gain in share found",
    ]
    caption = "Gains are the model's, on the same patients and with as many alerts. Brackets hold paired 95% intervals."
    notes = dict.fromkeys(f"{other['name']}: {text}" for other in comparisons for text in other["notes"])
    blocks = [table(header, map(row, comparisons), caption), *map(note, notes)]
    return [Section("Beside other scores", blocks)] if comparisons else []
