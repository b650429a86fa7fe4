"""What a branch must say for `wardflow evaluate`: an export's outcomes, and its own figures and report on them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

import pandas as pd

from wardflow.core.branch import Settings
from wardflow.core.errors import ConfigError
from wardflow.evaluation.observer import Watched
from wardflow.evaluation.paired import Comparator
from wardflow.evaluation.results import Timing

if TYPE_CHECKING:
    from markupsafe import Markup

    from wardflow.reports.blocks import Section


@dataclass(frozen=True)
class Export(Generic[Settings]):
    """A labelled export, and what is said of it."""

    path: str | Path
    stated: Settings
    """The section of params.yaml as it is today, or that of another file."""
    is_elsewhere: bool = False
    """Whether `stated` is another hospital's. Its mapping then takes the place of the version's."""


@dataclass(frozen=True)
class Labelled:
    """An export's outcomes, as the version defines them."""

    rows: pd.DataFrame
    """A row for each prediction whose outcome is known: its keys, `patient_id`, and `label` or `label_<X>`."""
    left_out: pd.Series
    """By id, why a stay or record has no row."""
    ingested: Path
    notes: Sequence[str] = ()


class Assessor(ABC, Generic[Settings]):
    """`rows` are those of `Labelled` with `risk` or `risk_<X>`, which is 0 without a score, and any `alert`."""

    noun = "records"
    timing: Timing | None = None
    """None unless it predicts every hour."""
    burden_unit = "per 100 predictions"
    has_alerts = True
    """A model without them is judged only on what it scored."""

    def __init__(self, watched: Watched[Settings, Any]) -> None:
        self.watched = watched

    def reading(self, export: Export[Settings]) -> Settings:
        """The version's settings, with the mapping that fits this export."""
        if not export.is_elsewhere:
            return self.watched.reading
        return self.watched.trained.with_mapping(export.stated.mapping()).with_todays(export.stated)

    @abstractmethod
    def label(self, export: Export[Settings], scratch: Path) -> Labelled:
        """Read the export with its outcomes, by the pipeline's own code. `scratch` is an empty, private folder."""

    def scores(self, ingested: Path, contract: Any, config: Settings) -> tuple[pd.DataFrame, Sequence[str]]:
        """Those that `score` gives for a folder that was ingested for it, and what a reader must know of them."""
        return self.watched.model.score_checked(ingested, contract, config), ()

    @abstractmethod
    def marks(self, ingested: Path) -> pd.Series:
        """By id, something that is equal for one stay or record in two exports, and seldom for two."""

    def require_recorded(self, export: Export[Settings], names: Sequence[str]) -> None:
        """Raise ConfigError unless the export can hold scores of these names."""
        if names:
            raise ConfigError(
                f"There is no model called {names[0]!r}. Only an ICU export has variables to compare with."
            )

    def recorded(
        self, export: Export[Settings], names: Sequence[str], labelled: Labelled, scratch: Path
    ) -> list[Comparator]:
        """For the labelled rows, the export's own scores: these, and those that its settings name."""
        return []

    @abstractmethod
    def figures(self, rows: pd.DataFrame, others: Sequence[Comparator], seed: int) -> Mapping[str, Any]:
        """The summary of the step `evaluate`, as far as these rows alone give it.

        If that step compares scores, the summary has `others` under `beside`. Otherwise the caller compares them.
        """

    def thresholds(self, rows: pd.DataFrame) -> Mapping[str, float]:
        """By its reason in words, each threshold that these patients would call for. All rows have a score."""
        return {}

    def answer(self, figures: Any) -> "Sequence[Markup]":
        """What the rounded `figures` come to, in plain words, for the report's first screen."""
        return ()

    @abstractmethod
    def sections(self, figures: Any) -> "Sequence[Section]":
        """The report on `figures`, once they are rounded."""
