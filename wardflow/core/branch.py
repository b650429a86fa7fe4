"""A branch is a kind of data, such as ICU stays. Shared code reaches its package only through its `Branch`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wardflow.core.check_report import CheckReport
from wardflow.core.errors import ConfigError
from wardflow.core.protocols import BranchModel, Kept, StoredData

if TYPE_CHECKING:
    import pyarrow as pa

    from wardflow.config.branch import BranchSettings
    from wardflow.config.outcome import Outcome
    from wardflow.config.split import Split
    from wardflow.core.workspace import Workspace
    from wardflow.evaluation.assessor import Assessor
    from wardflow.evaluation.observer import Observer, Watched
    from wardflow.reports.blocks import Section
    from wardflow.reports.overview import Overview
    from wardflow.reports.rounding.walk import Rules

BRANCHES = ("icu", "ecg", "rhythm")
"""Each has a package with a `branch.BRANCH`, a file in tasks/ with its `STEPS`, and a section of params.yaml."""

Settings = TypeVar("Settings", bound="BranchSettings")
Results = TypeVar("Results", bound=Mapping[str, Any])


@dataclass(frozen=True)
class DryRun(Generic[Settings]):
    """What `wardflow check` has left of a model's first stages, as far as the one that refused the data."""

    config: Settings
    outputs: Mapping[str, Path]
    """By step. The last one may be unfinished."""
    quarantine: Path
    """The private folder of the lists that the report points to."""
    split: "Split"


class Branch(ABC, Generic[Settings, Results]):
    """`Settings` is the branch's section of params.yaml, and `Results` a version's summaries by step.

    Methods import what they need when they are called, so that no command waits for another branch's libraries.
    """

    name: str
    title: str
    """Of its models in a report."""
    formats: str
    """Those that it reads, in words, for `wardflow init --help`."""
    reader_revision = 0
    """Raise it with each fix that changes the values or labels that are read. `status` then advises a retrain."""
    ids_recur = False
    """Whether two patients' records may have one id, as the names of files do."""
    files_as_read: tuple[str, ...] = ()
    """The Parquet files that `check --out` writes for it."""
    steps_not_exported: tuple[str, ...] = ()
    """Folders of models/<model>/ that scores and explanations do not need, and that `export` leaves out."""

    @abstractmethod
    def settings(self) -> type[Settings]:
        """The class of its section."""

    @abstractmethod
    def outcome(self, config: Settings, results: Results) -> "Outcome":
        """What a version with these settings and results predicts."""

    @abstractmethod
    def stored(self) -> StoredData:
        """Its reader for scoring, and its ingested folders."""

    @abstractmethod
    def load(self, folder: Path) -> BranchModel:
        """The model in a folder laid out as models/<model>/."""

    @abstractmethod
    def rounding(self) -> "Mapping[str, Rules]":
        """By step, how each number of the results is hidden or rounded before anybody sees it."""

    @abstractmethod
    def report(self, results: Results) -> "Sequence[Section]":
        """The sections of a version's report for specialists, from its rounded results."""

    def overview(self, config: Settings, results: Results) -> "Overview | None":
        """What a version's report says first, in plain words. Without it, its outcome and headline figures do."""
        return None

    def in_words(self, text: str) -> str:
        """A sentence with its variables and units as clinicians name them."""
        return text

    def draft(self, format: str, path: str, encoding: str) -> dict[str, Any]:
        """The section that `init` writes, with as much of the mapping as the export settles.

        It tells its decisions by `progress`. A setting that the export does not settle is `left_open`.
        """
        return {"source": {"format": format, "path": path, "encoding": encoding}}

    def definitions(self) -> Mapping[str, str]:
        """Its built-in outcomes and scores by name, each as lines for params.yaml."""
        return {}

    def describe_source(self, tried: DryRun[Settings]) -> CheckReport:
        """What `check` says of the export, whichever model learns from it."""
        return CheckReport()

    def describe_labels(self, tried: DryRun[Settings]) -> CheckReport:
        """What `check` says of one model's labels. It is asked once the step `labels` has run or refused."""
        return CheckReport()

    def can_label(self, tried: DryRun[Settings]) -> bool:
        """Whether a source that was refused was read far enough for `check` to try its models' labels."""
        return False

    def require_trainable(self, tried: DryRun[Settings], scratch: Path) -> None:
        """Raise what the steps after `labels` would before they train. `scratch` is an empty, private folder."""
        return

    def as_read(
        self, source: DryRun[Settings], models: Mapping[str, DryRun[Settings]]
    ) -> "Sequence[pa.RecordBatchReader]":
        """The rows of each of `files_as_read`, however early the data were refused."""
        return ()

    def in_format(self, config: Settings, format: str, path: str) -> Settings:
        """The settings that read an export of another format than `config`'s."""
        return config.changed({"source": {"format": format}})

    def require_same_inputs(self, trained: Settings, today: Settings, contract: Any) -> None:
        """Raise ConfigError if today's mapping would give a version other inputs than it learnt from."""
        return

    def keeps_rows(self, config: Settings, results: Results) -> str | None:
        """The setting by which a version may hold training patients' rows, if any. `export` then refuses it."""
        return None

    def uncovered_reasons(self) -> Sequence[str]:
        """The values of `not_scored` for a record that the export holds only in part. Its earlier scores stand."""
        return ()

    def early_reasons(self) -> Sequence[str]:
        """The values of `not_scored` for a record whose time of prediction has not come."""
        return ()

    def shifts(self, ingested: Path, contract: Any) -> Sequence[str]:
        """In words, the inputs that have moved since training, by the contract alone. For a model with no workspace."""
        return ()

    def observer(self, watched: "Watched[Settings, Results]") -> "Observer[Settings] | None":
        """What the monitor sees of new data besides their scores, if anything."""
        return None

    def assessor(self, watched: "Watched[Settings, Results]") -> "Assessor[Settings]":
        """How `wardflow evaluate` labels an export, and judges a version's scores for it."""
        raise ConfigError(f"The branch {self.name} cannot evaluate a model on another export.")

    def kept(self, workspace: "Workspace") -> Kept:
        """What it carries from one run to the next."""
        return Kept()


def branch_named(name: str) -> Branch[Any, Any]:
    return import_module(f"wardflow.{name}.branch").BRANCH
