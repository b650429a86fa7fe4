"""The report on one or more versions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from wardflow.config.branch import BranchSettings
from wardflow.config.split import Split
from wardflow.core.branch import branch_named
from wardflow.core.files import digest
from wardflow.core.privacy import COUNT_STEP, MIN_PATIENTS
from wardflow.core.results import SharedResults
from wardflow.registry.record import Provenance
from wardflow.registry.version import Version
from wardflow.reports.blocks import Section, aside, details, note, paragraph, table
from wardflow.reports.overview import Overview, listed, plain_overview
from wardflow.reports.page import Chapter, render_page, slot

_SEALED = (
    "This copy was sealed before the gate. The verdict and status are in the workspace's reports/index.html, "
    "and in an audit pack's model-card.html."
)


@dataclass(frozen=True)
class Subject:
    """A version that a report is about."""

    branch: str
    record: Provenance
    results: SharedResults
    outcome: str
    settings: BranchSettings

    @classmethod
    def of(cls, version: Version) -> "Subject":
        return cls(version.branch, version.record(), version.results(), version.predicts, version.settings)

    def overview(self) -> Overview:
        own = branch_named(self.branch).overview(self.settings, self.results)
        return own or plain_overview(self.outcome, self.results["evaluate"]["headline"])


def render_report(subjects: Sequence[Subject], in_place_of_the_rest: Markup | None = None) -> str:
    """The report as it is sealed into a version. `refill` gives it the `live_parts`."""
    made_up = [subject.record["model"] for subject in subjects if subject.record["synthetic"]]
    chapters, lead = [], [synthetic_note(made_up)] if made_up else []
    for subject in subjects:
        name, branch, overview = subject.record["model"], branch_named(subject.branch), subject.overview()
        lead += [Markup("<h2>{} model {}</h2>").format(branch.title, name), slot(f"links of {name}")]
        lead += overview.first_screen([slot(f"standing of {name}", [aside(_SEALED)])])
        lead += [*_split_line(subject), *repeat_note(subject.record)]
        decisions = Section(
            "Gate and approval",
            [outcome_line(name, subject.outcome), slot(f"gate of {name}", [aside(_SEALED)])],
        )
        chapters.append(Chapter(f"{name}: patients, data and approval", [*overview.sections, decisions]))
        rest = (
            [Section("Results", [in_place_of_the_rest])]
            if in_place_of_the_rest
            else branch.report(subject.results)
        )
        chapters.append(Chapter(f"{name}: for specialists", [*rest, provenance_section(subject.record)]))
    names = ", ".join(subject.record["model"] for subject in subjects)
    return render_page(f"Report on {names}", chapters, [*lead, rounding_line()])


def live_parts(
    name: str, links: Markup, standing: Markup, gate: Sequence[Markup]
) -> Mapping[str, Sequence[Markup]]:
    """By slot, the parts of a version's report that change after it is sealed."""
    return {f"links of {name}": [links], f"standing of {name}": [standing], f"gate of {name}": gate}


def _split_line(subject: Subject) -> list[Markup]:
    """Who the test patients are, where a date or a site chose them."""
    split = Split.model_validate(subject.record["params"]["split"]).of(subject.branch)
    ways = [f"first came on or after {split.test_from}"] if split.test_from else []
    ways += [f"were at site {listed(split.test_sites, 'or')}"] if split.test_sites else []
    return [aside(f"The test patients are those who {' or '.join(ways)}.")] if ways else []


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
    return aside(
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
