"""The rhythm branch's report."""

from collections.abc import Iterable, Sequence
from typing import cast

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.reports import validation
from wardflow.reports.blocks import TOO_FEW, Section, cell, count, paragraph, table, tiles
from wardflow.rhythm.data.windows import WINDOW_S
from wardflow.rhythm.report import densities as rhythm_densities
from wardflow.rhythm.results import (
    FIGURES,
    AlarmFigures,
    GroupFigures,
    RhythmCohort,
    RhythmEvaluation,
    RhythmResults,
    RhythmValidation,
    SettledValidation,
)

CAUTION = "For research only. This is no defibrillator, and must not decide on a shock."

_CROSSED = " Every row but that of test patients comes from cross-validation."


def sections(results: RhythmResults) -> list[Section]:
    found = results["evaluate"]
    return [
        *alarm_sections([found["test"], *found["protocols"], *found["databases"]], _CROSSED),
        _results(found),
        *rhythm_densities.sections(results["densities"]),
        validation.section(with_models_rules(results)),
    ]


def _cohort(results: RhythmResults) -> RhythmCohort:
    return results.get("labels") or RhythmCohort(
        rhythms=cast(SettledValidation, results["validate"])["rhythms"], checks=[]
    )


def with_models_rules(results: RhythmResults) -> RhythmValidation:
    return {**results["validate"], "checks": results["validate"]["checks"] + _cohort(results)["checks"]}


def alarm_sections(groups: Sequence[GroupFigures], origin: str = "") -> list[Section]:
    """One section, or none for a version whose alarms were not counted."""
    rows = [_alarm_row(group["group"], group["alarms"]) for group in groups if "alarms" in group]
    header = ["Group", "Episodes", "Found", "Median wait (s)", "90th percentile (s)", "False alarms an hour"]
    meaning = paragraph(
        "An episode is a run of shockable windows, with any slow tachycardia between them. One too short to fill a "
        "window is not counted. The wait runs from the annotated onset, or after a slow tachycardia from the first "
        f"rapid window, to the end of the first {WINDOW_S} s window that alerts, over the episodes that "
        "were found. Neighbouring non-shockable windows that alert are one false alarm, and the hours are those of "
        f"non-shockable windows. Intervals are 95%, by patient.{origin}"
    )
    return [Section("Episodes and false alarms", [table(header, rows), meaning])] if rows else []


def _alarm_row(name: str, alarms: AlarmFigures) -> list[object]:
    found, false = alarms["episodes_found"], alarms["false_alarms_per_hour"]
    return [
        name,
        count(alarms["episodes"]),
        found or TOO_FEW,
        cell(alarms["seconds_to_alert"], 0),
        cell(alarms["seconds_to_alert_90"], 0),
        cell(false, 1) if false else TOO_FEW,
    ]


def _results(found: RhythmEvaluation) -> Section:
    crossed = found["protocols"][0]
    shares = "; ".join(f"{share:.1%} because {why}" for why, share in found["not_scored"].items())
    headline = {
        f"Cross-validated {name}": cell(estimate["value"]) if (estimate := crossed[name]) else TOO_FEW
        for name in FIGURES
    }
    return Section(
        "Sensitivity and specificity",
        [
            tiles(headline | {"Alerts from a risk of": cell(found["threshold"])}),
            paragraph(
                "Test patients were scored once, by the registered model. They are few, so the other rows come from "
                f"{found['folds']}-fold cross-validation over all patients, which fits the same design again without "
                "each fold. Intervals are 95%, by patient. A window that is not "
                "scored counts as no alert."
                + (f" Not scored: {shares}." if shares else "")
                + (f" Scored after a repair: {share:.1%}." if (share := found.get("repaired")) else "")
            ),
            *group_tables([found["test"], *found["protocols"]], found["rhythms"], found["databases"]),
            paragraph(
                f"Figures on under {MIN_PATIENTS} patients are hidden. The workspace's owner finds them in "
                "evaluate/groups.csv, in data/rhythm or, for a further model, in data/rhythm/models/<name>."
            ),
        ],
    )


def group_tables(
    protocols: Sequence[GroupFigures], rhythms: Sequence[GroupFigures], databases: Sequence[GroupFigures]
) -> list[Markup]:
    return [
        _pairs("Windows", protocols),
        paragraph(
            "Published studies leave out noise and asystole. Their row also leaves out what is marked unreadable, "
            "and windows that are invalid, clipped or as small as fine fibrillation."
        ),
        table(
            ["Rhythm", "Figure", "Patients", "Result", "AHA goal", "Met"],
            map(_rhythm_row, rhythms),
            "By rhythm, beside the American Heart Association's goals",
        ),
        *([_pairs("Database", databases, "By database")] if databases else []),
    ]


def _pairs(title: str, groups: Iterable[GroupFigures], caption: str = "") -> Markup:
    rows = (
        [
            group["group"],
            *(
                value
                for name in FIGURES
                for value in (group[name] or TOO_FEW, count(group["patients"][name]))
            ),
        ]
        for group in groups
    )
    return table([title, "Sensitivity", "Patients", "Specificity", "Patients"], rows, caption)


def _rhythm_row(group: GroupFigures) -> list[object]:
    name = next(name for name in FIGURES if group["patients"][name] != 0)
    result, goal = group[name], group["goal"]
    met = (result["value"] or 0) > goal if result and goal else None
    return [group["group"], name, group["patients"][name], result or TOO_FEW, goal and f"over {goal:g}", met]


def labels_section(results: RhythmResults) -> Section:
    source, cohort = results["validate"], _cohort(results)
    rows = ([row["rhythm"], count(row["patients"]), row["windows"]] for row in cohort["rhythms"])
    return Section(
        "Who the patients are",
        [
            paragraph(
                f"Windows of 8 s in the records: {count(source['windows'])}. Ventricular fibrillation, "
                "flutter and rapid tachycardia are shockable. Slow tachycardia, and transitions into or out of a "
                "ventricular rhythm, are reported but not counted. Everything else is non-shockable, including "
                "noise and time that nobody marked, which may hide a shockable rhythm."
            ),
            table(["Rhythm", "Patients", "Windows"], rows),
        ],
    )
