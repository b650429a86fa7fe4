"""A format with a file per stay, fixed variables and an outcome of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wardflow.config.outcome import Outcome
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.given import file_name
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.icu.config import IcuData, IcuSource
from wardflow.icu.grid import TaskSpec
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.interface import FOR_TRAINING, IcuFormat, ReadOptions
from wardflow.icu.sources.ledger import Ledger
from wardflow.icu.sources.stay_files.parsing import StayFiles
from wardflow.icu.sources.stay_files.shards import write_shards
from wardflow.icu.sources.tables import EVENTS, Tables
from wardflow.icu.sources.variable_map import VariableMap
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.frames import text_table


@dataclass
class StayFileFormat(IcuFormat):
    files: StayFiles
    own_task: TaskSpec
    event: str
    """What is predicted, in words."""
    lab_delay_minutes: int = IcuFormat.lab_delay_minutes

    def __post_init__(self) -> None:
        self.name, self.labels_are_separate = self.files.name, self.files.outcome_files is not None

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
        source = config.source
        if options.labels and (source.mode != "full" or source.as_of or source.tables):
            raise self._has_no_dates()
        write_shards(files, self.files.for_source(source), store, out, forgotten, labels=options.labels)

    def write_given(self, tables: Mapping[str, Any], source: IcuSource, folder: Path) -> None:
        """Each table is one stay's file, under the stay's id."""
        for stay, given in tables.items():
            try:
                rows = text_table(given).to_pandas()
            except UnreadableTable as error:
                raise DataRefused(f"A stay's table cannot be read: {error}.") from None
            path = folder / f"{file_name(stay)}{self.files.suffix}"
            separator = "|" if path.suffix == ".psv" else ","
            rows.to_csv(path, sep=separator, index=False, encoding=source.encoding, errors="replace")

    def add_increments(
        self, ledger: Ledger, files: Source, source: IcuSource, forgotten: Forgotten, quarantine: Path
    ) -> list[Path]:
        raise self._has_no_dates()

    def ingest_increments(
        self, increments: Sequence[Path], config: IcuData, out: Path, forgotten: Forgotten
    ) -> None:
        raise self._has_no_dates()

    def variables(self, config: IcuData) -> list[Mapped]:
        if config.variables:
            raise self._brings_its_own()
        if config.source.families:
            raise ConfigError(f"{self.name} has neither diagnoses nor drugs. Take out icu.source.families.")
        ranges, seconds = config.contract.ranges, []
        for second in self.files.second_variables:
            # A user's range that takes these values in says that they are of the column's first variable.
            low, high = ranges.get(
                second.first, (DICTIONARY[second.first].low, DICTIONARY[second.first].high)
            )
            if second.entry.high < low or high < second.entry.low:
                seconds.append(second.entry)
        timed, statics = (
            [DICTIONARY[name] for name in part] for part in (self.files.variables, self.files.statics)
        )
        return [Mapped(entry, VariableMap(), (), ()) for entry in (*timed, *seconds, *statics)]

    def variables_in_absent_columns(self, config: IcuData) -> list[str]:
        files, optional = self.files, self.files.for_source(config.source).optional
        pairs = zip(files.columns, files.variables + files.statics, strict=False)
        absent = [name for column, name in pairs if column in optional]
        return absent + [second.entry.name for second in files.second_variables if second.first in absent]

    def task(self, config: IcuData) -> TaskSpec:
        hour, last_hour = config.task.prediction_hour, self.own_task.prediction_hour
        if config.task != IcuTask(prediction_hour=hour, not_features=config.task.not_features):
            raise self._brings_its_own()
        if last_hour and (hour or 0) > last_hour:
            raise ConfigError(f"icu.task.prediction_hour: {self.name} ends at hour {last_hour}.")
        return self.own_task if hour is None else replace(self.own_task, prediction_hour=hour)

    def outcome(self, config: IcuData) -> Outcome:
        if self.own_task.hourly:
            return Outcome(f"{self.event}, predicted every hour", {"source.format": self.name})
        hour = config.task.prediction_hour
        hour = self.own_task.prediction_hour if hour is None else hour
        definition = {"source.format": self.name, "task.prediction_hour": hour}
        return Outcome(f"{self.event}, predicted at hour {hour}", definition)

    def labelled(self, shard: Tables, config: IcuData) -> Tables:
        return replace(shard, events=EVENTS.empty_table())

    def _has_no_dates(self) -> ConfigError:
        return ConfigError(
            f"{self.name} has a file per stay and no dates, so icu.source.mode, as_of and tables do not "
            "apply. To add stays, add their files to the folder."
        )

    def _brings_its_own(self) -> ConfigError:
        return ConfigError(
            f"{self.name} brings its own variables and outcome. Leave icu.variables empty, and under icu.task "
            "set only prediction_hour and not_features."
        )
