"""The ECG branch, as shared code reaches it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardflow.core.branch import Branch, DryRun

if TYPE_CHECKING:
    from wardflow.config.outcome import Outcome
    from wardflow.core.check_report import CheckReport
    from wardflow.core.protocols import BranchModel, StoredData
    from wardflow.ecg.config import Ecg
    from wardflow.ecg.results import EcgResults
    from wardflow.evaluation.assessor import Assessor
    from wardflow.evaluation.observer import Observer, Watched
    from wardflow.reports.blocks import Section
    from wardflow.reports.overview import Overview
    from wardflow.reports.rounding.walk import Rules


class EcgBranch(Branch["Ecg", "EcgResults"]):
    name = "ecg"
    title = "ECG"
    formats = "files, ptb-xl or challenge-2021"
    reader_revision = 1
    ids_recur = True
    steps_not_exported = ("corex",)

    def settings(self) -> "type[Ecg]":
        from wardflow.ecg.config import Ecg

        return Ecg

    def outcome(self, config: "Ecg", results: "EcgResults") -> "Outcome":
        from wardflow.ecg.outcomes.definition import outcome_of

        return outcome_of(config, results["evaluate"]["labels"])

    def stored(self) -> "StoredData":
        from wardflow.ecg.sources import stored

        return stored

    def load(self, folder: Path) -> "BranchModel":
        from wardflow.ecg.scoring.model import Model

        return Model(folder)

    def rounding(self) -> "Mapping[str, Rules]":
        from wardflow.ecg.report.rounding import RULES

        return RULES

    def overview(self, config: "Ecg", results: "EcgResults") -> "Overview":
        from wardflow.ecg.report.overview import overview

        return overview(config, results)

    def report(self, results: "EcgResults") -> "Sequence[Section]":
        from wardflow.ecg.report.sections import sections

        return sections(results)

    def describe_source(self, tried: "DryRun[Ecg]") -> "CheckReport":
        from wardflow.ecg.report.check import describe_source

        return describe_source(tried)

    def describe_labels(self, tried: "DryRun[Ecg]") -> "CheckReport":
        from wardflow.ecg.report.check import describe_labels

        return describe_labels(tried)

    def require_trainable(self, tried: "DryRun[Ecg]", scratch: Path) -> None:
        if tried.config.compute.device != "auto":
            from wardflow.ecg.models.predictor import require_device  # torch is slow to import

            require_device(tried.config.compute)

    def draft(self, format: str, path: str, encoding: str) -> dict[str, Any]:
        from wardflow.ecg.sources.draft import draft_section

        return draft_section(format, path, encoding)

    def assessor(self, watched: "Watched[Ecg, EcgResults]") -> "Assessor[Ecg]":
        from wardflow.ecg.scoring.assessor import EcgAssessor

        return EcgAssessor(watched)

    def observer(self, watched: "Watched[Ecg, EcgResults]") -> "Observer[Ecg]":
        from wardflow.ecg.scoring.observer import EcgObserver

        return EcgObserver(watched)


BRANCH = EcgBranch()
