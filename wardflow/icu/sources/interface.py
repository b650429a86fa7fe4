"""What every ICU format does: draft its settings, read an export, and say what its variables and labels are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wardflow.config.outcome import Outcome
from wardflow.core.errors import ConfigError
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.icu.config import STRAY_HOURS, IcuData, IcuSource, is_database
from wardflow.icu.grid import TaskSpec
from wardflow.icu.sources.ledger import Ledger
from wardflow.icu.sources.tables import Tables
from wardflow.icu.sources.variables import Mapped


@dataclass(frozen=True)
class ReadOptions:
    """The defaults are those of training."""

    labels: bool = True
    """False to score an export, which then needs no outcomes."""
    skipped_tables: frozenset[str] = field(default_factory=frozenset)
    """Tables of outcomes or labels that are neither read nor needed."""
    stray_hours: int = STRAY_HOURS


FOR_TRAINING = ReadOptions()


class IcuFormat(ABC):
    """Implemented by `stay_files.format.StayFileFormat` and by `exports.format.MappedFormat`."""

    name: str
    lab_delay_minutes = 60
    """Unless icu.contract gives another."""
    labels_are_separate = True
    """False if the labels stand in the stays' own rows, so that an export read for scoring has them already."""
    can_derive = False
    """Whether icu.variables may hold derived variables."""
    midnight_is_unknown = False
    """Whether it writes 00:00 for an unknown time of day. icu.source.midnight_is_date overrules this."""
    has_local_codes = False
    """Whether its codes are the hospital's own, and so the same in any other such format."""
    knows_every_code = False
    """Whether its codes are a closed list, so that one that it leaves unmapped is no built-in variable."""

    def check_path(self, path: str) -> None:
        """Raise ConfigError if the format cannot be read from there."""
        if is_database(path):
            raise self._not_a_database()

    def locate(self, path: str) -> str:
        """The path or URL for params.yaml, given what a user typed."""
        self.check_path(path)
        if not Path(path).expanduser().exists():
            raise ConfigError("The path of the ICU export does not exist.")
        return str(Path(path).expanduser().absolute())

    def draft(self, source: dict[str, Any]) -> dict[str, Any]:
        """The `icu` section for this `source`, with as much of a mapping as the export shows."""
        return {"source": source}

    def snapshot(
        self,
        url: str,
        source: IcuSource,
        options: ReadOptions,
        increments: Sequence[Path],
        forgotten: Forgotten,
        root: Path,
        out: Path,
    ) -> Forgotten:
        """Write a database's tables to `out` as files. Returns what `link_forgotten` would."""
        raise self._not_a_database()

    def link_forgotten(
        self,
        files: Source,
        source: IcuSource,
        options: ReadOptions,
        increments: Sequence[Path],
        forgotten: Forgotten,
    ) -> Forgotten:
        """`forgotten`, with the stays, ids and files that the export and the increments link to those patients."""
        return forgotten

    @abstractmethod
    def ingest(
        self,
        files: Source,
        config: IcuData,
        store: Store,
        out: Path,
        forgotten: Forgotten,
        quarantine: Path | None,
        options: ReadOptions = FOR_TRAINING,
    ) -> None:
        """Write a whole export to `out` as shards of the three tables, with a summary."""

    @abstractmethod
    def write_given(self, tables: Mapping[str, Any], source: IcuSource, folder: Path) -> None:
        """Write a caller's data frames, Arrow tables or lists of rows to `folder`, as an export."""

    @abstractmethod
    def add_increments(
        self, ledger: Ledger, files: Source, source: IcuSource, forgotten: Forgotten, quarantine: Path
    ) -> list[Path]:
        """Add the export's new files to the ledger. Returns the folder of each increment that counts, oldest first."""

    @abstractmethod
    def ingest_increments(
        self, increments: Sequence[Path], config: IcuData, out: Path, forgotten: Forgotten
    ) -> None:
        """As `ingest`, from what `add_increments` returned."""

    @abstractmethod
    def variables(self, config: IcuData) -> list[Mapped]:
        """Everything that it reads, static facts included, in the order of a grid's columns."""

    @abstractmethod
    def variables_in_absent_columns(self, config: IcuData) -> list[str]:
        """Those that icu.source.absent_columns lets an export lack."""

    @abstractmethod
    def task(self, config: IcuData) -> TaskSpec:
        """When predictions are made, and for which window. Raises ConfigError if icu.task cannot apply."""

    @abstractmethod
    def outcome(self, config: IcuData) -> Outcome:
        """What is predicted, in words and as the settings that comparable versions share."""

    def outcome_tables(self, source: IcuSource) -> dict[str, str]:
        """The tables that icu.task.tables may name, each with what it holds: "outcomes" or "labels"."""
        return {}

    def tables_in_use(self, config: IcuData) -> list[str]:
        """Those of `outcome_tables` that give the task's outcome."""
        return []

    @abstractmethod
    def labelled(self, shard: Tables, config: IcuData) -> Tables:
        """An ingested shard with its outcomes under the task, and with no events but the rows of label files.

        Its stays may gain a column `excluded`. Only a rule and label files need the shard's events.
        """

    def shares_labels_with(self, other: "IcuFormat") -> bool:
        """Whether its labels can answer the question that a model learnt from the other format."""
        return other is self

    def _not_a_database(self) -> ConfigError:
        return ConfigError(f"The format {self.name} is read from files, not from a database.")
