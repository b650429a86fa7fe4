"""The monitor's page: what changed in the latest data, and the history of earlier looks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from wardflow.operations.monitor.results import CheckRow, DriftStatus, HistoryPoint, MonitorResult
from wardflow.operations.pages import addresses
from wardflow.operations.pages.links import links_from
from wardflow.operations.pages.next_steps import next_steps
from wardflow.operations.pages.standing import day
from wardflow.operations.pages.version import rounding_line, synthetic_note
from wardflow.reports.blocks import (
    COLOURS,
    GREY,
    TOO_FEW,
    Section,
    bullets,
    cell,
    count,
    details,
    figure,
    legend,
    note,
    panel,
    paragraph,
    table,
    tiles,
    verdict,
    with_code,
)
from wardflow.reports.overview import sentence_case
from wardflow.reports.page import Chapter, render_page

DRAWN_POINTS = 180
_FIRST_CAUSES, _LEADING_CAUSES = 3, 12
_VERDICTS: Mapping[DriftStatus, tuple[str, Literal["good", "wait", "bad"]]] = {
    "drift": ("Drift: the new data differ from those that the model learnt from.", "bad"),
    "no drift": ("No drift: the checks found no change from the data that the model learnt from.", "good"),
    "too small to judge": ("Too small to judge: nothing is known about drift.", "wait"),
}
_TRACKED = 6


# By kind and aspect: the chapter's section, and what the two numbers are.
_MEANINGS = {
    "frequency share": ("What is measured, and how often", "hours with a measurement"),
    "recorded share": ("What is measured, and how often", "hours with a record"),
    "repeats share": ("What is measured, and how often", "hours with several"),
    "unknown share": ("What is measured, and how often", "unknown"),
    "value level": ("Values", "mean percentile"),
    "value spread": ("Values", "outside the usual range"),
    "unusable share": ("Values", "implausible or unreadable"),
    "unknown unit share": ("Values", "in an unknown unit"),
    "fact share": ("Values", "share"),
    "site share": ("Sites", "share of patients"),
    "quality level": ("ECG quality", "mean percentile"),
    "quality spread": ("ECG quality", "outside the usual range"),
    "fault share": ("ECG quality", "share"),
    "factor level": ("CorEx factors", "mean percentile"),
    "factor spread": ("CorEx factors", "outside the usual range"),
    "score level": ("Scores and alerts", "risk, mean percentile"),
    "score spread": ("Scores and alerts", "risk outside the usual range"),
    "alert share": ("Scores and alerts", "alert rate"),
    "sensitivity share": ("Scores and alerts", "sensitivity"),
    "not scored share": ("Scores and alerts", "not scored"),
    "cases AUROC": ("Scores and alerts", "AUROC"),
}
_ALWAYS_DRAWN = ("alert share", "score level", "not scored share", "cases AUROC")


def history_point(result: MonitorResult, time: str) -> HistoryPoint:
    """What the history keeps of a result: its verdict, and each check on all the data."""
    sites = {row["site"] for row in result["checks"] if row["kind"] != "site"}
    whole = None if None in sites else min(filter(None, sites), default=None)
    rows = [row for row in result["checks"] if row["site"] in (None, whole)]
    return {
        "time": time,
        "model": result["model"],
        "input_sha256": result["input_sha256"],
        "status": result["status"],
        "patients": result["patients"],
        "causes": result["causes"],
        "figures": {_title(row): [row["new"], row["reference"]] for row in rows if row["aspect"] != "spread"},
        "headline": [_title(row) for name in _ALWAYS_DRAWN for row in rows if _key(row) == name],
        "drifted": list(dict.fromkeys(_title(row) for row in result["checks"] if row["drifted"])),
    }


def render_monitor(
    result: MonitorResult, history: Sequence[HistoryPoint], in_words: Callable[[str], str] = str
) -> str:
    """`in_words` spells out variables. The tables of checks keep the names of params.yaml."""
    name, causes = result["model"], [sentence_case(in_words(cause)) for cause in result["causes"]]
    targets = {"All versions": addresses.INDEX, f"Report on {name}": addresses.report_of(name)}
    seen = next(
        p["time"]
        for p in reversed(history)
        if (p["model"], p["input_sha256"]) == (name, result["input_sha256"])
    )
    text, kind = _VERDICTS[result["status"]]
    grounds = paragraph(f"New patients: {count(result['patients'])}, first seen on {day(seen)}.")
    lead = [
        links_from(addresses.drift_of(name.partition("@")[0]), targets),
        *([synthetic_note([name])] if result["synthetic"] else []),
        verdict(text, kind, grounds, *([bullets(causes[:_FIRST_CAUSES])] if causes else [])),
        Markup("<h2>What to do next</h2>"),
        bullets(map(with_code, next_steps(result))),
    ]
    chapters = [
        Chapter(
            "The latest data",
            [_changes(result, causes), *_performance(result), *_frequencies(result, in_words)],
        ),
        Chapter("History", [Section("Each look at new data", list(_history(history, in_words)))]),
    ]
    if result["checks"]:
        chapters.append(Chapter("Every check", list(_checks(result["checks"]))))
    return render_page(f"Monitoring {name}", chapters, [*lead, rounding_line()])


def _key(row: CheckRow) -> str:
    return f"{row['kind']} {row['aspect']}"


def _title(row: CheckRow) -> str:
    return ": ".join(filter(None, [row["name"].rstrip(","), _MEANINGS[_key(row)][1]]))


def _changes(result: MonitorResult, causes: Sequence[str]) -> Section:
    figures = {
        "Verdict": result["status"],
        "New patients": count(result["patients"]),
        "Reference patients": count(result["reference_patients"]),
        "Checks": cell(len(result["checks"])),
    }
    blocks = [tiles(figures), *([bullets(causes[:_LEADING_CAUSES])] if causes else [])]
    if rest := causes[_LEADING_CAUSES:]:
        blocks.append(details(f"{len(rest)} more", bullets(rest)))
    if result["sites"]:
        blocks.append(
            paragraph(
                "Patients by site: " + "; ".join(f"{n:,} at {s}" for s, n in result["sites"].items()) + "."
            )
        )
    return Section("What changed", [*blocks, *([note(" ".join(result["notes"]))] if result["notes"] else [])])


def _performance(result: MonitorResult) -> Iterator[Section]:
    if result["performance"]:
        header = ["Outcome", "Site", "Cases", "AUROC", "On held-out patients", "Observed rate", "Mean risk"]
        rows = (
            [
                r["outcome"] or "as trained",
                r["site"] or "all",
                r["cases"],
                r["auroc"],
                r["reference_auroc"],
                r["observed_rate"],
                r["mean_risk"],
            ]
            for r in result["performance"]
        )
        yield Section("Performance", [table(header, rows), paragraph("Intervals are 95%, by patient.")])


def _frequencies(result: MonitorResult, in_words: Callable[[str], str]) -> Iterator[Section]:
    rows = [r for r in result["checks"] if r["kind"] == "frequency" and np.isfinite(_relative_change(r))]
    if not rows:
        return
    names = list(dict.fromkeys(row["name"] for row in rows))
    by_site = any(row["site"] for row in rows)
    axes = panel(5, 1.2 + 0.17 * len(names))
    axes.axvline(0, color=GREY, linewidth=0.8)
    sites = dict.fromkeys(row["site"] for row in rows if row["site"] or not by_site)
    for number, site in enumerate(sites):
        own, colour = [row for row in rows if row["site"] == site], COLOURS[number % len(COLOURS)]
        axes.scatter(
            [min(_relative_change(row), 2) for row in own],
            [names.index(row["name"]) + 0.5 * ((number + 0.5) / len(sites) - 0.5) for row in own],
            facecolors=[colour if row["drifted"] else "none" for row in own],
            edgecolors=colour,
        )
        axes.plot([], [], "o", color=colour, label=f"site {site}" if site else "all sites")
    axes.set_yticks(range(len(names)), list(map(in_words, names)), fontsize=8)
    axes.set(xlim=(-1.1, 2.1), ylim=(len(names), -1), xlabel="Change from training")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)
    caption = "How often each variable is measured. Filled marks are drift; rises beyond 200% stand at 200%."
    yield Section("Measurements", [figure([axes], caption)])


def _relative_change(row: CheckRow) -> float:
    new, reference = row["new"], row["reference"]
    return new / reference - 1 if reference and new is not None else np.nan


def _history(history: Sequence[HistoryPoint], in_words: Callable[[str], str]) -> Iterator[Markup]:
    points = history[-DRAWN_POINTS:]
    if len(points) > 1:
        yield _trends(points)
    rows = (
        [
            p["time"][:16].replace("T", " "),
            p["model"],
            p["patients"],
            p["status"],
            in_words(next(iter(p["causes"]), "")),
        ]
        for p in reversed(points)
    )
    yield table(["First seen (UTC)", "Model", "Patients", "Verdict", "Leading cause"], rows)


def _trends(points: Sequence[HistoryPoint]) -> Markup:
    headline = list(dict.fromkeys(title for point in reversed(points) for title in point["headline"]))
    drifted = _most_changed(points, set(headline))
    titles = [
        title
        for title in (*headline[: _TRACKED - 1], *drifted[:_TRACKED])
        if sum(point["figures"].get(title, [None])[0] is not None for point in points) > 1
    ]
    counts, *others = panels = [panel(2.9, 1.8) for _ in range(len(titles) + 1)]
    counts.bar(range(1, len(points) + 1), [len(point["causes"]) for point in points], color=COLOURS[1])
    counts.set_title("causes found", fontsize=8.5)
    counts.set(ylim=(0, max(counts.get_ylim()[1], 1)))
    counts.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    for axes, title in zip(others, titles, strict=True):
        _trend(axes, points, title)
    for axes in panels:
        ticks = np.unique(np.linspace(0, len(points) - 1, 3).round().astype(int))
        axes.set_xticks(ticks + 1, [points[tick]["time"][5:10] for tick in ticks])
        axes.set_xlim(0.4, len(points) + 0.6)
    return figure(
        panels, "New data in blue, their reference in grey, and drift ringed. A point for each export."
    )


def _most_changed(points: Sequence[HistoryPoint], drawn: set[str]) -> list[str]:
    """What drifted most recently, and then the furthest."""
    found = {}
    for number, point in enumerate(points):
        for title in set(point["drifted"]) & set(point["figures"]) - drawn:
            new, old = (value or 0 for value in point["figures"][title])
            found[title] = number, abs(new - old) / (new + old + 0.01), title
    return sorted(found, key=found.__getitem__, reverse=True)


def _trend(axes: Axes, points: Sequence[HistoryPoint], title: str) -> None:
    new, old = np.array([point["figures"].get(title, [None, None]) for point in points], dtype=float).T
    place, drifted = np.arange(1, len(points) + 1), np.array([title in point["drifted"] for point in points])
    axes.plot(place, old, "_--", color=GREY, linewidth=1)
    axes.plot(place, new, ".-", color=COLOURS[0], linewidth=1)
    axes.plot(place[drifted], new[drifted], "o", color=COLOURS[1], fillstyle="none", markersize=9)
    axes.set_title(title if len(title) < 38 else f"{title[:17]}…{title[-19:]}", fontsize=8.5)
    top = max(np.nanmax([*new, *old, 0]), 0.05)
    axes.set_ylim(-0.1 * top, 1.15 * top)
    if not title.endswith("AUROC"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _checks(checks: Sequence[CheckRow]) -> Iterator[Section]:
    def share(value: float | None) -> str:
        return TOO_FEW if value is None else f"{value:.1%}" if value >= 0.01 or not value else f"{value:.2%}"

    def p_value(value: float | None) -> str:
        return "–" if value is None else "< 1e-09" if value < 1e-9 else f"{value:g}"

    def listing(rows: Sequence[CheckRow]) -> Markup:
        cells = (
            [_title(r), r["site"] or "all", share(r["new"]), share(r["reference"]), p_value(r["p_value"])]
            for r in rows
        )
        return table(["Check", "Site", "New data", "Reference", "p, to a power of ten"], cells)

    for title in dict.fromkeys(section for section, _ in _MEANINGS.values()):
        if rows := [row for row in checks if _MEANINGS[_key(row)][0] == title]:
            drifted, steady = ([row for row in rows if row["drifted"] == flag] for flag in (True, False))
            blocks = [listing(drifted) if drifted else paragraph("No drift.")]
            yield Section(
                title, [*blocks, *([details(f"{len(steady)} without drift", listing(steady))] * bool(steady))]
            )
