"""The ICU report's sections on the data: cohort flow, validation and the missingness map."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.icu.results import IcuResults
from wardflow.icu.results.data import (
    THE_LABEL,
    GridSummary,
    IcuIngest,
    IcuLabels,
    RecordedValidation,
    SplitSize,
    TaskSummary,
)
from wardflow.reports import validation
from wardflow.reports.blocks import TOO_FEW, Section, canvas, count, details, figure, note, paragraph, table

_LABEL_WIDTH = 22
_TASKS = {
    "table": "the outcome in the export's outcome table",
    "rule": "the rule in params.yaml",
    "labels": "that of the label files",
    "septic-shock": "septic shock",
    "sepsis-3": "sepsis (Sepsis-3)",
    "aki": "acute kidney injury (KDIGO)",
    "long-stay": "a stay of 7 days or more",
    "readmission": "readmission to the ICU",
}


def sections(results: IcuResults) -> list[Section]:
    """From the summaries of the `ingest`, `validate`, `labels` and `grid` steps."""
    grid = results["grid"]
    ingest, validated = results["ingest"], results["validate"]
    labels = results.get("labels") or IcuLabels(withheld=validated.get("withheld", {}), checks=[])
    with_models_rules: RecordedValidation = {**validated, "checks": [*validated["checks"], *labels["checks"]]}
    return [
        _cohort(grid, ingest),
        *_export(grid, ingest, labels["withheld"]),
        *_parts(grid, labels),
        validation.section(with_models_rules),
        _missingness(grid),
    ]


def _export(grid: GridSummary, ingest: IcuIngest, withheld: Mapping[str, str]) -> list[Section]:
    """What became of a mapped export's rows, and which clock its values follow."""
    if "rows" not in ingest:
        return []
    rows = {
        "Read": ingest["rows"],
        "Code is not mapped": ingest["unmapped"],
        **{reason.capitalize(): number for reason, number in ingest["dropped"].items()},
        "Timed values kept, after duplicates and retractions": ingest["values"],
        "Outcome rows that match no stay": ingest["unmatched_outcomes"],
    }
    clocks: dict[tuple[str, int], list[bool]] = {}
    for variable in grid["variables"]:
        has_time = variable["name"].partition("__")[0] in ingest["with_available_time"]
        clocks.setdefault((variable["group"], variable["delay_minutes"]), []).append(has_time)
    blocks = [
        table(["Rows of the export", "Count"], ([what, count(number)] for what, number in rows.items())),
        paragraph(
            "A value is used from the later of its measured and available times. "
            "Where the export gives no available time, its group's delay is assumed."
        ),
        table(
            ["Group", "Variables", "With available times", "Assumed delay (minutes)"],
            ([group, len(found), sum(found), minutes] for (group, minutes), found in clocks.items()),
        ),
    ]
    if withheld:
        blocks.append(table(["Read, but not a feature", "Why"], withheld.items()))
    if ingest["as_of"]:
        blocks.insert(0, note(f"Only what was known as of {ingest['as_of']} is used."))
    return [Section("Export", blocks)]


def _parts(grid: GridSummary, labels: IcuLabels) -> list[Section]:
    """Which variables define the label and the derived ones, and whether the models saw them."""
    seen = {column["name"].partition("__")[0] for column in (*grid["variables"], *grid["statics"])}
    rows = [
        [name, ", ".join(part["part_of"]), count(part["never_measured"]), "yes" if name in seen else "no"]
        for name, part in labels.get("parts", {}).items()
        if not {THE_LABEL, *seen}.isdisjoint(part["part_of"])
    ]
    blocks = [
        paragraph(
            "An order or a treatment that is not recorded is taken for not given. A reading that was never made "
            "meets no condition, and adds no points to a score. A variable that defines the label is a feature "
            "only if it is permitted, and predictions end before the outcome begins."
        ),
        table(["Variable", "Part of", "Stays with no value", "A feature"], rows),
    ]
    return [Section("What the rules are made of", blocks)] if rows else []


def _cohort(grid: GridSummary, ingest: IcuIngest) -> Section:
    flow = grid["flow"]
    steps = {
        f"Found in the {ingest['format']} export": flow["found"],
        "Set aside as unreadable": flow["set_aside"],
        **{f"Left out, {why}": stays for why, stays in flow["left_out"].items()},
        "In the cohort": flow["included"],
    }
    blocks = [
        paragraph(_task(grid["task"])),
        table(["Step", "Stays"], ([step, count(stays)] for step, stays in steps.items())),
        table(
            ["Split", "Patients", "Stays", "Hours", "Cases"],
            (_split(*item) for item in flow["splits"].items()),
        ),
        paragraph(
            "A salted hash of the patient decides the split. "
            f"Patients in more than one split: {count(flow['patients_in_two_splits'])}."
        ),
    ]
    if (ingest["copies"], ingest["ignored"]) != (0, 0):
        blocks.append(
            paragraph(
                "Not counted above are files that another of the same name holds in full "
                f"({count(ingest['copies'])}), and files that are not stays ({count(ingest['ignored'])})."
            )
        )
    return Section("Cohort", blocks)


def _task(task: TaskSummary) -> str:
    when = f"once per stay, from what is usable up to and including hour {task['prediction_hour']}"
    when = "once per stay, at discharge" if task["prediction_hour"] is None else when
    gap, horizon = task["gap_hours"], task["horizon_hours"]
    window = f" A prediction is positive if onset comes {f'more than {gap} hours ' if gap else ''}after it"
    end = "the day of leaving hospital" if task["name"] == "death" else "the end of the stay"
    window += f", and at most {gap + horizon} hours after." if horizon else f", by {end}."
    if task["name"] == "labels":
        when, window = "at the times that they give" if task["hourly"] else "at each stay's first label", ""
    elif task["hourly"]:
        when = "every hour"
    if task["name"] in ("sepsis", "mortality"):
        window = (
            f" An hour is positive from {task['lead_hours']} hours before onset." if task["hourly"] else ""
        )
    return f"The task is {_TASKS.get(task['name'], task['name'])}, predicted {when}.{window}"


def _split(name: str, counts: SplitSize) -> list[object]:
    cases = (
        TOO_FEW
        if counts["cases"] is None or not counts["stays"]
        else f"{counts['cases']:,} ({counts['cases'] / counts['stays']:.1%})"
    )
    if counts["hours"] is None:
        return [name.capitalize(), *[TOO_FEW] * 4]
    return [name.capitalize(), counts["patients"], counts["stays"], counts["hours"], cases]


def _missingness(grid: GridSummary) -> Section:
    missingness = grid["missingness"]
    groups = {f"Site {name}": shares for name, shares in missingness["by_site"].items()}
    groups |= {f"Hours {name}": shares for name, shares in missingness["by_hours"].items()}
    blocks = [_map(missingness["variables"], groups, len(missingness["by_site"]))] if groups else []
    if missingness["hidden"]:
        blocks.append(
            note(f"Groups under {MIN_PATIENTS} patients are not shown: {missingness['hidden']:,} here.")
        )
    rows = (
        [v["name"], v["group"], v["unit"], f"{v['low']:g} to {v['high']:g}", v["repeat"], v["delay_minutes"]]
        for v in grid["variables"]
    )
    header = ["Variable", "Group", "Unit", "Plausible range", "Repeats in an hour", "Usable after (minutes)"]
    return Section("Missingness", [*blocks, details("The variables", table(header, rows))])


def _map(variables: list[str], groups: Mapping[str, list[float]], sites: int) -> Markup:
    """A row per variable: there can be hundreds, and a page only grows downwards."""
    shares = np.array(list(groups.values())).T
    names = [fill(name, _LABEL_WIDTH) for name in groups]
    drawing = canvas(height_in=1.8 + 0.17 * len(variables))
    axes = drawing.subplots()
    # Labs are measured in a few hours of a hundred; the root keeps them apart from never.
    axes.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1, edgecolors="white", linewidth=0.5)
    for (row, column), share in np.ndenumerate(shares):
        text = "<1" if 0 < share < 0.005 else f"{100 * share:.0f}"
        colour = "white" if share > 0.4 else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=7, color=colour)
    if sites:
        axes.axvline(sites, color="white", linewidth=4)
    axes.xaxis.tick_top()
    axes.set_xticks(np.arange(len(groups)) + 0.5, names, rotation=90, fontsize=8)
    axes.set_yticks(np.arange(len(variables)) + 0.5, variables, fontsize=8)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure(
        drawing,
        "Percentage of hours with a usable value, by site and by hours since admission. "
        "Small groups are rounded further, so a rare variable may read 0.",
    )
