"""The model card, and the page of a version's lineage."""

from collections.abc import Mapping

from markupsafe import Markup

from wardflow.core.branch import branch_named
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.lineage import Lineage
from wardflow.operations.free_text import without_ids
from wardflow.operations.pages.decisions import gate_section, history_table
from wardflow.operations.pages.graph import lineage_figure
from wardflow.operations.pages.version import (
    Subject,
    outcome_line,
    provenance_section,
    repeat_note,
    rounding_line,
    synthetic_note,
)
from wardflow.reports.blocks import Section, cell, figure_name, headline_figure, note, paragraph, table, tiles
from wardflow.reports.page import Chapter, render_page

GAP = "GAP: not stated"

_STATEMENTS = {
    "owner": "Owner",
    "intended_use": "Intended use",
    "setting": "Setting and dates",
    "outcome": "How the outcome was established",
    "treatments": "Treatments",
    "ethics": "Ethical approval",
    "cautions": "Cautions",
}

# Item, topic, and the evidence: a text for what is measured, a statement's key, or None for a gap.
_TRIPOD: list[tuple[str, str, str | None]] = [
    ("3, 4", "Background, purpose and users", "intended_use"),
    ("5a", "Sources of data", "Lineage"),
    ("5b, 6a", "Dates and setting", "setting"),
    (
        "6b, 20a",
        "Eligibility and the flow of participants",
        "the sections on the patients, the data and the cohort",
    ),
    ("6c", "Treatments received", "treatments"),
    ("7", "Data preparation", "Validation"),
    ("8", "Outcome", "outcome"),
    ("9", "Predictors", "the sections on the model and its missingness"),
    ("10", "How the sample size was decided", None),
    ("11", "Missing data", "the sections on missingness"),
    ("12, 22", "Analytical methods and the model's specification", "Provenance"),
    ("13", "Class imbalance", "counts of cases, and calibration"),
    ("14, 23a", "Fairness, and performance by subgroup", "the subgroup tables"),
    ("15", "Model output and threshold", "Summary"),
    ("16, 20c", "Differences between training and evaluation data", "the cohort by split"),
    ("17", "Ethical approval", "ethics"),
    ("18", "Funding, conflicts, protocol and registration", None),
    ("19", "Patient and public involvement", None),
    ("21, 23", "Numbers analysed, and performance with intervals", "the results sections"),
    ("24", "Model updating", "Gate, and Decisions"),
    ("25", "Interpretation", None),
    ("26, 27", "Limitations and usability", "cautions"),
]


def render_lineage(shown: Lineage) -> str:
    return render_page(f"Lineage of {shown['model']}", [Chapter("Record", _record(shown))], _lead(shown))


def owners_statements(workspace: Workspace, model: str) -> dict[str, str]:
    """What params.yaml states for a model's card, by topic."""
    params = workspace.params()
    stated = params.model(model).card.model_dump() if model in params.models else {}
    return {topic: text and without_ids(workspace, text) for topic, text in stated.items()}


def render_card(
    shown: Lineage,
    subject: Subject,
    standing: Markup,
    statements: Mapping[str, str],
    links: Markup | None = None,
) -> str:
    """With `links` to the report, the card leaves the measurements to it. Without, it stands alone."""
    record, overview = subject.record, subject.overview()
    measured = [*overview.sections, *([] if links else branch_named(subject.branch).report(subject.results))]
    stated = [
        paragraph("The owner wrote these in params.yaml. wardflow has not checked them."),
        table(
            ["Topic", "Statement"],
            ([title, statements.get(key) or GAP] for key, title in _STATEMENTS.items()),
        ),
    ]
    items = [
        paragraph(
            "Where this card and the report hold evidence for the TRIPOD+AI checklist. "
            "It claims no compliance with any rule."
        ),
        table(
            ["Item", "Topic", "Evidence"],
            ([item, topic, _evidence(where, statements)] for item, topic, where in _TRIPOD),
        ),
    ]
    return render_page(
        f"Model card: {shown['model']}",
        [
            Chapter("Recorded by wardflow", _record(shown)),
            Chapter("Stated by the owner", [Section("Statements", stated)]),
            Chapter("Measured by wardflow", [*measured, provenance_section(record)]),
            Chapter("Checklist", [Section("TRIPOD+AI", items)]),
        ],
        [
            *([links] if links else []),
            *_lead(shown),
            *overview.first_screen([standing]),
            *repeat_note(record),
            rounding_line(),
        ],
    )


def _lead(shown: Lineage) -> list[Markup]:
    return [synthetic_note([shown["model"]])] if shown["synthetic"] else []


def _record(shown: Lineage) -> list[Section]:
    facts = {"Status": shown["status"], "Registered": shown["registered"][:10]}
    facts |= {
        f"Test {figure_name(name)}": headline_figure(name, value) for name, value in shown["metrics"].items()
    }
    if shown["threshold"] is not None:
        facts["Alerts from a risk of"] = cell(shown["threshold"], 4)
    approved = any(entry["event"] == "promoted" for entry in shown["history"])
    notes = [] if approved else ["Nobody has approved this version."]
    notes += [f"Warning: {warning}." for warning in shown["warnings"]]
    return [
        Section("Summary", [outcome_line(shown["model"], shown["outcome"]), tiles(facts), *map(note, notes)]),
        gate_section(shown["gate"]),
        Section("Decisions", [history_table(shown["history"])]),
        Section("Lineage", [lineage_figure(shown)]),
    ]


def _evidence(where: str | None, statements: Mapping[str, str]) -> str:
    if where in _STATEMENTS:
        return f"Stated: {_STATEMENTS[where]}" if statements.get(where) else GAP
    return f"Measured: see {where}" if where else "GAP: wardflow holds no record of this"
