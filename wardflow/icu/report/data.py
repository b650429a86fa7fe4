"""The ICU report's sections on the data: cohort flow, validation and the missingness map."""

from collections.abc import Mapping
from dataclasses import replace
from math import sqrt

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.unit_names import usual_unit
from wardflow.icu.results import IcuResults
from wardflow.icu.results.data import (
    THE_LABEL,
    GridSummary,
    IcuIngest,
    IcuLabels,
    RecordedValidation,
    SplitSize,
)
from wardflow.icu.sources.dictionary import SECOND_VARIABLES
from wardflow.icu.words import in_words, variable_name
from wardflow.reports import validation
from wardflow.reports.blocks import TOO_FEW, Section, count, details, note, paragraph, table
from wardflow.reports.overview import sentence_case

_QUARANTINE = "data/quarantine/icu"
_SHADE = Markup('<span class="shade" style="background:rgb(0 114 178/{:.2f});color:{}">{}</span>')


def sections(results: IcuResults) -> list[Section]:
    """From the summaries of the `ingest`, `validate`, `labels` and `grid` steps."""
    grid, ingest, labels = results["grid"], results["ingest"], _labels(results)
    return [
        _cohort(grid, ingest),
        *_export(grid, ingest, labels["withheld"]),
        *_parts(grid, labels),
        validation.section(_with_models_rules(results), in_words),
        _missingness(grid),
    ]


def faults(results: IcuResults) -> Section:
    """What was wrong with the data, and the private files that list it."""
    validated, ingest = _with_models_rules(results), results["ingest"]
    lists = {
        "set-aside.csv": validated["set_aside"],
        "bad-rows.parquet" if "rows" in ingest else "masked-values.parquet": validated["masked"]
        or ingest.get("dropped"),
    }
    others = {f"Rows dropped: {reason}": rows for reason, rows in ingest.get("dropped", {}).items()}
    others["Outcome rows that match no stay"] = ingest.get("unmatched_outcomes", 0)
    unknown = {why: stays for why, stays in results["grid"]["flow"]["left_out"].items() if "unknown" in why}
    others |= {f"Stays left out, {why}": stays for why, stays in unknown.items()}
    files = [f"{_QUARANTINE}/{name}" for name, has_rows in lists.items() if has_rows]
    section = validation.faults_section(validated, files, others, in_words)
    # A long list of broken rules is folded away, and what a format assumes should be seen.
    declarations = {second.declaration for second in SECOND_VARIABLES.values()}
    assumed = [note(check["advice"]) for check in validated["checks"] if check["advice"] in declarations]
    return replace(section, blocks=[*section.blocks, *assumed])


def _labels(results: IcuResults) -> IcuLabels:
    return results.get("labels") or IcuLabels(withheld=results["validate"].get("withheld", {}), checks=[])


def _with_models_rules(results: IcuResults) -> RecordedValidation:
    return {**results["validate"], "checks": [*results["validate"]["checks"], *_labels(results)["checks"]]}


def _name(variable: str) -> str:
    return sentence_case(variable_name(variable))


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
        blocks.append(
            table(["Read, but not a feature", "Why"], ([_name(n), why] for n, why in withheld.items()))
        )
    if ingest["as_of"]:
        blocks.insert(0, note(f"Only what was known as of {ingest['as_of']} is used."))
    return [Section("Export", blocks)]


def _parts(grid: GridSummary, labels: IcuLabels) -> list[Section]:
    """Which variables define the label and the derived ones, and whether the models saw them."""
    seen = {column["name"].partition("__")[0] for column in (*grid["variables"], *grid["statics"])}
    rows = [
        [
            _name(name),
            ", ".join(map(variable_name, part["part_of"])),
            count(part["never_measured"]),
            "yes" if name in seen else "no",
        ]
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
        table(["Step", "Stays"], ([step, count(stays)] for step, stays in steps.items())),
        table(
            ["Split", "Patients", "Stays", "Hours", "Stays with the outcome"],
            (_split(*item) for item in flow["splits"].items()),
        ),
        paragraph(f"Patients in more than one split: {count(flow['patients_in_two_splits'])}."),
    ]
    if (ingest["copies"], ingest["ignored"]) != (0, 0):
        blocks.append(
            paragraph(
                "Not counted above are files that another of the same name holds in full "
                f"({count(ingest['copies'])}), and files that are not stays ({count(ingest['ignored'])})."
            )
        )
    return Section("Cohort", blocks)


def _split(name: str, counts: SplitSize) -> list[object]:
    """Cases are a share of stays here. Their count, which is of patients, stands with the results."""
    if counts["hours"] is None:
        return [name.capitalize(), *[TOO_FEW] * 4]
    cases, stays = counts["cases"], counts["stays"]
    share = TOO_FEW if cases is None or not stays else f"{cases / stays:.{0 if cases > stays / 20 else 1}%}"
    return [name.capitalize(), counts["patients"], stays, counts["hours"], share]


def _missingness(grid: GridSummary) -> Section:
    missingness = grid["missingness"]
    groups = {f"Site {name}": shares for name, shares in missingness["by_site"].items()}
    groups |= {f"Hours {name}": shares for name, shares in missingness["by_hours"].items()}
    blocks = _map(missingness["variables"], groups) if groups else []
    if missingness["hidden"]:
        blocks.append(
            note(f"Groups under {MIN_PATIENTS} patients are not shown: {missingness['hidden']:,} here.")
        )
    rows = (
        [
            _name(v["name"]),
            v["name"],
            v["group"],
            usual_unit(v["unit"]),
            f"{v['low']:g} to {v['high']:g}",
            v["repeat"],
            v["delay_minutes"],
        ]
        for v in grid["variables"]
    )
    header = [
        "Variable",
        "In params.yaml",
        "Group",
        "Unit",
        "Plausible range",
        "Repeats in an hour",
        "Usable after (minutes)",
    ]
    return Section("Missingness", [*blocks, details("The variables", table(header, rows))])


def _map(variables: list[str], groups: Mapping[str, list[float]]) -> list[Markup]:
    """A row per variable: there can be hundreds, and a page only grows downwards."""
    rows = (
        [_name(variable), *(_shaded(shares[row]) for shares in groups.values())]
        for row, variable in enumerate(variables)
    )
    text = paragraph(
        "The percentage of hours with a usable value, by site and by hours since admission. "
        "Small groups are rounded further, so a rare variable may read 0."
    )
    return [text, table(["Variable", *groups], rows)]


def _shaded(share: float) -> Markup:
    text = "<1" if 0 < share < 0.005 else f"{100 * share:.0f}"
    # Labs are measured in a few hours of a hundred; the root keeps them apart from never.
    return _SHADE.format(sqrt(share), "#fff" if share > 0.6 else "#000", text)
