"""The rhythm branch, as shared code reaches it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from wardflow.core.branch import Branch, DryRun

if TYPE_CHECKING:
    from wardflow.config.outcome import Outcome
    from wardflow.core.check_report import CheckReport
    from wardflow.core.protocols import BranchModel, StoredData
    from wardflow.evaluation.assessor import Assessor
    from wardflow.evaluation.observer import Watched
    from wardflow.reports.blocks import Section
    from wardflow.reports.overview import Overview
    from wardflow.reports.rounding.walk import Rules
    from wardflow.rhythm.config import Rhythm
    from wardflow.rhythm.results import RhythmResults


class RhythmBranch(Branch["Rhythm", "RhythmResults"]):
    name = "rhythm"
    title = "Rhythm"
    formats = "wfdb"
    ids_recur = True

    def settings(self) -> "type[Rhythm]":
        from wardflow.rhythm.config import Rhythm

        return Rhythm

    def outcome(self, config: "Rhythm", results: "RhythmResults") -> "Outcome":
        from wardflow.rhythm.outcomes.definition import outcome_of

        return outcome_of(config)

    def stored(self) -> "StoredData":
        from wardflow.rhythm.sources import stored

        return stored

    def load(self, folder: Path) -> "BranchModel":
        from wardflow.rhythm.scoring.model import Model

        return Model(folder)

    def keeps_rows(self, config: "Rhythm", results: "RhythmResults") -> str | None:
        is_kernel = results["densities"]["density"] == "kernel"
        return f"rhythm.decision.density: {config.decision.density}" if is_kernel else None

    def rounding(self) -> "Mapping[str, Rules]":
        from wardflow.rhythm.report.rounding import RULES

        return RULES

    def overview(self, config: "Rhythm", results: "RhythmResults") -> "Overview":
        from wardflow.rhythm.report.overview import overview

        return overview(config, results)

    def report(self, results: "RhythmResults") -> "Sequence[Section]":
        from wardflow.rhythm.report.sections import sections

        return sections(results)

    def describe_source(self, tried: "DryRun[Rhythm]") -> "CheckReport":
        from wardflow.rhythm.report.check import describe_source

        return describe_source(tried)

    def assessor(self, watched: "Watched[Rhythm, RhythmResults]") -> "Assessor[Rhythm]":
        from wardflow.rhythm.scoring.assessor import RhythmAssessor

        return RhythmAssessor(watched)

    def describe_labels(self, tried: "DryRun[Rhythm]") -> "CheckReport":
        from wardflow.rhythm.report.check import describe_labels

        return describe_labels(tried)


BRANCH = RhythmBranch()
