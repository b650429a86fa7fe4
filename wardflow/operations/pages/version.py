"""The report on one or more versions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from wardflow.core.branch import branch_named
from wardflow.core.files import digest
from wardflow.core.privacy import COUNT_STEP, MIN_PATIENTS
from wardflow.core.results import SharedResults
from wardflow.operations.pages.decisions import gate_section
from wardflow.registry.entries import Verdict
from wardflow.registry.record import Provenance
from wardflow.reports.blocks import Section, details, note, paragraph, table
from wardflow.reports.page import Chapter, render_page


@dataclass(frozen=True)
class Subject:
    """A version that a report is about."""

    branch: str
    record: Provenance
    results: SharedResults
    outcome: str
    verdict: Verdict | None = None


def render_report(subjects: Sequence[Subject]) -> str:
    chapters, lead = [], []
    for subject in subjects:
        name = subject.record["model"]
        branch = branch_named(subject.branch)
        lead += [outcome_line(name, subject.outcome), *repeat_note(subject.record)]
        gate = [gate_section(subject.verdict)] if subject.verdict else []
        chapters.append(
            Chapter(
                f"{branch.title} model {name}",
                [*branch.report(subject.results), *gate, provenance_section(subject.record)],
            )
        )
    if made_up := [subject.record["model"] for subject in subjects if subject.record["synthetic"]]:
        lead.append(synthetic_note(made_up))
    return render_page("wardflow report", chapters, [*lead, rounding_line()])


def outcome_line(model: str, outcome: str) -> Markup:
    return paragraph(f"The outcome of {model} is {outcome}.")


def repeat_note(record: Provenance) -> list[Markup]:
    if not (first := record.get("tested_as")):
        return []
    return [
        note(
            f"{record['model']} has the weights of {first}, and repeats its figures on test patients. Measured "
            "again, they would differ by the patients who were forgotten since, and describe them."
        )
    ]


def rounding_line() -> Markup:
    return paragraph(
        f"So that nobody is singled out, counts under {MIN_PATIENTS} are hidden and the rest are rounded: those "
        f"of patients to within {COUNT_STEP}. The smaller a group, the more its figures are rounded. Parts need not "
        "add up to totals."
    )


def synthetic_note(models: Sequence[str]) -> Markup:
    return note(
        f"Synthetic data: {' and '.join(models)} learned from a made-up hospital. "
        "The figures say nothing about real patients."
    )


def provenance_section(record: Provenance) -> Section:
    stages = record["stages"]
    params = {key: value for stage in stages.values() for key, value in stage["params"].items()}
    libraries = {key: value for stage in stages.values() for key, value in stage["libraries"].items()}
    rows = (
        [name, len(stage["outputs"]), digest(stage["outputs"])[:12], digest(stage["code"])[:12]]
        for name, stage in stages.items()
    )
    return Section(
        "Provenance",
        [
            paragraph(
                f"Fingerprint {record['fingerprint'][:16]}, on Python {record['environment']['python']}. The "
                "version's record holds the SHA-256 of every file and module behind the short digests below."
            ),
            details("Stages", table(["Stage", "Files written", "Output", "Code"], rows)),
            details(
                "Parameters", table(["Key", "Value"], ([k, json.dumps(v)] for k, v in sorted(params.items())))
            ),
            details("Libraries", table(["Library", "Version"], sorted(libraries.items()))),
        ],
    )
