"""The ICU branch, as shared code reaches it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardflow.core.branch import Branch, DryRun
from wardflow.icu.sources.formats import FORMAT_NAMES

if TYPE_CHECKING:
    import pyarrow as pa

    from wardflow.config.outcome import Outcome
    from wardflow.core.check_report import CheckReport
    from wardflow.core.protocols import BranchModel, Kept, StoredData
    from wardflow.core.workspace import Workspace
    from wardflow.evaluation.assessor import Assessor
    from wardflow.evaluation.observer import Observer, Watched
    from wardflow.icu.config import Icu
    from wardflow.icu.results import IcuResults
    from wardflow.reports.blocks import Section
    from wardflow.reports.overview import Overview
    from wardflow.reports.rounding.walk import Rules


class IcuBranch(Branch["Icu", "IcuResults"]):
    name = "icu"
    title = "ICU"
    formats = ", ".join(FORMAT_NAMES)
    reader_revision = 1
    files_as_read = ("stays.parquet", "values.parquet")
    steps_not_exported = ("corex",)

    def settings(self) -> "type[Icu]":
        from wardflow.icu.config import Icu

        return Icu

    def outcome(self, config: "Icu", results: "IcuResults") -> "Outcome":
        from wardflow.icu.sources.catalog import format_of

        return format_of(config.source).outcome(config)

    def stored(self) -> "StoredData":
        from wardflow.icu.sources import stored

        return stored

    def load(self, folder: Path) -> "BranchModel":
        from wardflow.icu.scoring.model import Model

        return Model(folder)

    def keeps_rows(self, config: "Icu", results: "IcuResults") -> str | None:
        own = vars(config)["classifier"]
        return "icu.classifier.may_keep_rows" if own.import_path and own.may_keep_rows else None

    def rounding(self) -> "Mapping[str, Rules]":
        from wardflow.icu.report.rounding import RULES

        return RULES

    def overview(self, config: "Icu", results: "IcuResults") -> "Overview":
        from wardflow.icu.report.overview import overview

        return overview(config, results)

    def report(self, results: "IcuResults") -> "Sequence[Section]":
        from wardflow.icu.report.sections import sections

        return sections(results)

    def in_words(self, text: str) -> str:
        from wardflow.icu.words import in_words

        return in_words(text)

    def definitions(self) -> Mapping[str, str]:
        from wardflow.icu.rules.printing import definitions

        return definitions()

    def describe_source(self, tried: "DryRun[Icu]") -> "CheckReport":
        from wardflow.icu.report.check import describe_source

        return describe_source(tried)

    def describe_labels(self, tried: "DryRun[Icu]") -> "CheckReport":
        from wardflow.icu.report.check import describe_labels

        return describe_labels(tried)

    def can_label(self, tried: "DryRun[Icu]") -> bool:
        from wardflow.icu.report.as_read import has_stays

        return has_stays(tried)

    def require_trainable(self, tried: "DryRun[Icu]", scratch: Path) -> None:
        from wardflow.icu.models.readiness import require_trainable

        require_trainable(tried, scratch)

    def as_read(
        self, source: "DryRun[Icu]", models: "Mapping[str, DryRun[Icu]]"
    ) -> "Sequence[pa.RecordBatchReader]":
        from wardflow.icu.report.as_read import stays_as_read, values_as_read

        return stays_as_read(source, models), values_as_read(source)

    def draft(self, format: str, path: str, encoding: str) -> dict[str, Any]:
        from wardflow.icu.sources.draft import draft_section

        return draft_section(format, path, encoding)

    def assessor(self, watched: "Watched[Icu, IcuResults]") -> "Assessor[Icu]":
        from wardflow.icu.scoring.assessor import IcuAssessor

        return IcuAssessor(watched)

    def observer(self, watched: "Watched[Icu, IcuResults]") -> "Observer[Icu]":
        from wardflow.icu.scoring.observer import IcuObserver

        return IcuObserver(watched)

    def in_format(self, config: "Icu", format: str, path: str) -> "Icu":
        from wardflow.icu.sources.draft import for_format

        other = for_format(config, format, path)
        return config.model_copy(update={"source": other.source, "variables": other.variables})

    def require_same_inputs(self, trained: "Icu", today: "Icu", contract: Any) -> None:
        from wardflow.icu.scoring.remapping import require_same_inputs

        require_same_inputs(trained, today, contract)

    def shifts(self, ingested: Path, contract: Any) -> Sequence[str]:
        from wardflow.icu.scoring.shifts import shifts

        return list(shifts(ingested, contract))

    def uncovered_reasons(self) -> Sequence[str]:
        from wardflow.icu.sources.tables import BEFORE_THE_EXPORT

        return BEFORE_THE_EXPORT

    def early_reasons(self) -> Sequence[str]:
        from wardflow.icu.sources.tables import NO_PREDICTION_TIME

        return [NO_PREDICTION_TIME]

    def kept(self, workspace: "Workspace") -> "Kept":
        from wardflow.icu.sources.kept import KeptIncrements
        from wardflow.icu.sources.steps import SourceState

        return KeptIncrements(SourceState(workspace).ledger())


BRANCH = IcuBranch()
