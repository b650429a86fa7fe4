"""The report's sections on Linear CorEx."""

from collections.abc import Callable, Iterator

import numpy as np
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.results import BeatLayout, CorexFit, CorexSummary, Estimate, Factor, SkippedFit
from wardflow.reports.blocks import Section, canvas, cell, count, details, figure, note, paragraph, table

STABLE_OVERLAP = 0.75
LISTED_NAMES = 30

_TABLES = {
    "values": "each variable's latest value, at up to {hours_per_stay} hours of each stay",
    "masks": "whether each variable was measured in the hour, at up to {hours_per_stay} hours of each stay",
    "beats": "the voltage of each patient's usual beat, by lead and by time from the R peak",
}
_CAUTIONS = {
    "values": "Clinical data are not missing at random: tests are ordered in panels, and for sicker patients. "
    "Here {missing:.0%} of values were unknown and count as the average. That weakens every correlation of a "
    "rarely measured variable except those within its own panel, so a factor can reflect what is ordered "
    "together as well as physiology, and it describes the patients who were tested.",
    "masks": "Clinical data are not missing at random, and these factors are the pattern. They describe the "
    "staff's habits and suspicions, so they can predict the outcome here and fail where ordering differs.",
    "beats": "Clinical data are not missing at random: leads and whole beats are lost more often in sick or "
    "restless patients. ECGs without a usual beat are left out, and the {missing:.1%} of values that are "
    "missing count as the average, which weakens those leads' correlations. Waves are named by their usual "
    "timing; they were not delineated.",
}


def sections(summary: CorexSummary, in_words: Callable[[str], str] = str) -> list[Section]:
    """One section per fit in the summary of `icu_corex` or `ecg_corex`. `in_words` spells out names."""
    fits = {
        kind: fit if "skipped" in fit else _reworded(fit, in_words) for kind, fit in summary["fits"].items()
    }
    return [Section(fit["title"], list(_blocks(kind, fit))) for kind, fit in fits.items()]


def _reworded(fit: CorexFit, in_words: Callable[[str], str]) -> CorexFit:
    """The names that stand in tables and figures. The folded lists keep those of params.yaml."""
    factors: list[Factor] = [
        {
            **factor,
            "name": in_words(factor["name"]),
            "auroc": {in_words(outcome): auroc for outcome, auroc in factor["auroc"].items()},
        }
        for factor in fit["factors"]
    ]
    return {
        **fit,
        "factors": factors,
        "map": {**fit["map"], "variables": list(map(in_words, fit["map"]["variables"]))},
    }


def _blocks(kind: str, fit: CorexFit | SkippedFit) -> Iterator[Markup]:
    if "skipped" in fit:
        yield paragraph(f"No factors were fitted: {fit['skipped']}.")
        return
    fitted = _TABLES[kind].format(hours_per_stay=fit.get("hours_per_stay"))
    yield paragraph(
        f"Linear CorEx on {fitted}: {fit['variables']:,} variables of about {count(fit['patients'])} "
        f"training patients. The factors explain {fit['total_correlation']:.2f} nats of "
        f"total correlation. {_choice(fit)}"
    )
    yield from _factor_table(fit)
    yield note(_CAUTIONS[kind].format(missing=fit["missing_share"]))
    if "layout" in fit:
        yield _layout(fit["layout"])
    yield from _associations(fit, "ECG's score" if kind == "beats" else "stay's mean score before any onset")
    yield _correlation_map(fit)
    yield details("The variables of each factor", *_variables(fit))


def _choice(fit: CorexFit) -> str:
    chosen, tried = len(fit["factors"]), [number for number, _ in fit["validation_scores"]]
    if not tried:
        return f"Their number is {chosen}."
    if chosen == max(tried):
        return (
            f"Their number, {chosen}, is the most that was tried; more might fit validation patients better."
        )
    return f"Their number, {chosen}, was chosen by likelihood on validation patients."


def _factor_table(fit: CorexFit) -> Iterator[Markup]:
    rows = (
        [
            f"{number}. {factor['name']}",
            factor["size"],
            cell(factor["total_correlation"], 2),
            *_stability(factor, len(fit["factors"])),
        ]
        for number, factor in enumerate(fit["factors"], 1)
    )
    yield table(["Factor", "Variables", "Nats", "Stability", "Stable"], rows, "Factors, the strongest first")
    yield paragraph(
        f"Stability is the overlap (Jaccard) of a factor's variables with their match in {fit['resamples']} "
        f"refits on resamples of {count(fit['sample_patients'])} patients: the mean, and the 10th to 90th "
        f"percentile. Do not interpret a factor under {STABLE_OVERLAP}."
    )


def _stability(factor: Factor, n_factors: int) -> list[object]:
    # A lone factor holds every variable in every refit, and a lone variable is no group.
    if n_factors == 1 or factor["size"] < 2:
        return [None, None]
    return [_interval(factor["stability"]), (factor["stability"]["value"] or 0) >= STABLE_OVERLAP]


def _interval(estimate: Estimate) -> str:
    return cell(estimate, 2).replace(" ", "\N{NO-BREAK SPACE}")


def _associations(fit: CorexFit, score: str) -> Iterator[Markup]:
    outcomes = list(fit["factors"][0]["auroc"])
    if not outcomes:
        yield paragraph(f"No association is shown: no outcome has {MIN_PATIENTS} patients in each class.")
        return
    rows = (
        [
            f"{number}. {factor['name']}" if len(outcomes) < 3 else number,
            *(_interval(factor["auroc"][outcome]) for outcome in outcomes),
        ]
        for number, factor in enumerate(fit["factors"], 1)
    )
    yield table(["Factor", *outcomes], rows, "Association with the outcome")
    yield paragraph(
        f"The AUROC of each {score}, in training patients, with its 95% interval. 0.5 is no association; "
        "under 0.5, a low score goes with the outcome. Nothing is adjusted for, and none of it shows a cause."
    )


def _correlation_map(fit: CorexFit) -> Markup:
    names, factors = fit["map"]["variables"], np.array(fit["map"]["factors"])
    drawing = canvas(5.6, min(2 + 0.13 * len(names), 7.4))
    axes = drawing.subplots()
    image = axes.imshow(
        np.array(fit["map"]["percent"]) / 100,
        aspect="auto",
        cmap="RdBu_r",
        vmin=-1,
        vmax=1,
        interpolation="none",
    )
    drawing.colorbar(image, ax=axes, label="Correlation", location="bottom", shrink=0.6, pad=0.01)
    numbers, starts, sizes = np.unique(factors, return_index=True, return_counts=True)
    for start, size in zip(starts, sizes, strict=True):
        axes.add_patch(Rectangle((start - 0.5, start - 0.5), size, size, fill=False, linewidth=1.2))
    axes.set_xticks(starts + (sizes - 1) / 2, [str(number + 1) for number in numbers])
    axes.set_yticks(range(len(names)), names, fontsize=min(8, 360 / len(names)))
    axes.set_xlabel("Factor")
    shown = "" if len(names) == fit["variables"] else f" It shows {len(names)} evenly spaced variables."
    return figure(
        drawing, f"Observed correlations as the fit sees them, with a box around each factor.{shown}"
    )


def _layout(layout: BeatLayout) -> Markup:
    factors, times_ms = np.array(layout["factors"]), np.array(layout["times_ms"])
    drawing = canvas(6, 3.2)
    axes = drawing.subplots()
    colours = colormaps["Set3"](factors % 12)
    colours[factors < 0] = 1
    half = (times_ms[1] - times_ms[0]) / 2
    extent = (times_ms[0] - half, times_ms[-1] + half, len(factors) - 0.5, -0.5)
    axes.imshow(colours, aspect="auto", interpolation="none", extent=extent)
    for row, lead in enumerate(factors):
        _number_runs(axes, row, lead, times_ms)
    axes.set_yticks(range(len(factors)), layout["leads"])
    axes.set_xlabel("Time from the R peak (ms)")
    return figure(drawing, "The factor of each lead and moment of the beat. White is left out.")


def _number_runs(axes: Axes, row: int, factors: NDArray[np.int64], times_ms: NDArray[np.int64]) -> None:
    for run in np.split(np.arange(len(factors)), np.flatnonzero(np.diff(factors)) + 1):
        if len(run) > 1 and factors[run[0]] >= 0:
            axes.text(
                times_ms[run].mean(), row, str(factors[run[0]] + 1), ha="center", va="center", fontsize=7
            )


def _variables(fit: CorexFit) -> Iterator[Markup]:
    for number, factor in enumerate(fit["factors"], 1):
        listed = [f"{name} ({correlation:+.2f})" for name, correlation in factor["variables"].items()]
        yield paragraph(f"Factor {number}: {_listing(listed, factor['size'])}.")
    yield paragraph("In brackets is the variable's correlation with its factor.")
    if copies := [f"{copy} with {original}" for copy, original in fit["duplicates"].items()]:
        yield paragraph(f"Fitted as one, because they never differ: {_listing(copies, len(copies))}.")
    if left_out := fit["left_out"]:
        yield paragraph(
            f"Left out, because they vary in fewer than {MIN_PATIENTS} patients: {_listing(left_out, len(left_out))}."
        )


def _listing(names: list[str], total: int) -> str:
    others = total - len(names[:LISTED_NAMES])
    return (", ".join(names[:LISTED_NAMES]) or "none") + (f" and {others:,} more" if others else "")
