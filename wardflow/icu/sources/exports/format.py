"""A format that is read by a mapping of tables and codes. A preset is a subclass that brings its own."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from wardflow.config.outcome import Outcome
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.icu.config import IcuData, IcuSource, is_database
from wardflow.icu.grid import TaskSpec
from wardflow.icu.outcomes.definition import mapped_outcome
from wardflow.icu.outcomes.labels import task_spec, with_task
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.rules.source import book_of
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.drugs import DRUG_CODES
from wardflow.icu.sources.exports import parts
from wardflow.icu.sources.exports.draft import draft_mapping
from wardflow.icu.sources.exports.given import write_tables
from wardflow.icu.sources.exports.layout import Layout, merged_tables
from wardflow.icu.sources.exports.links import linked
from wardflow.icu.sources.exports.staging import Part, chunks_of, data_files
from wardflow.icu.sources.families import table_of
from wardflow.icu.sources.interface import FOR_TRAINING, IcuFormat, ReadOptions
from wardflow.icu.sources.ledger import Ledger
from wardflow.icu.sources.mapping import OF_OUTCOMES, TableMap
from wardflow.icu.sources.names import USUAL_NAMES
from wardflow.icu.sources.tables import Tables
from wardflow.icu.sources.variables import CodeBook, Mapped, mapped_variables
from wardflow.tabular.columns import Columns
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.files import Chunk, read_chunks


class MappedFormat(IcuFormat):
    tables: Mapping[str, TableMap] = MappingProxyType({})
    """Ready-made. Those of params.yaml are laid over them."""
    history_tables: Mapping[str, TableMap] = MappingProxyType({})
    """Ready-made tables of diagnoses and drugs. Each is read only for a family that needs it."""
    fallbacks: tuple[tuple[str, str], ...] = ()
    """Pairs of tables, of which the second is used only if the first has no rows."""
    codes: Mapping[str, tuple[str, ...]] = MappingProxyType({})
    """By built-in variable, its codes besides its usual names and LOINC codes."""
    not_codes: Mapping[str, tuple[str, ...]] = MappingProxyType({"spo2": ("2708-6",)})
    """By built-in variable, usual codes that mean something else here. 2708-6 is arterial saturation."""
    words: Mapping[str, Mapping[str, float]] = MappingProxyType({})
    """By built-in variable, the entries of the format's pick lists and their numbers. NaN says nothing."""
    deaths_known_days: int | None = None
    """For how long after a patient's last discharge the format records every death. None if it does not say."""
    doubts: tuple[str, ...] = ()
    """Those reasons of `left_out` whose rows may hold true values. Scoring warns of them."""
    can_derive = True
    needs_stays = False
    """Whether an export without a table of stays is refused."""
    empty_stays_count = True
    """False if a table of stays with no rows means that the export does not list stays."""
    files_name_tables = True
    """False if any file may hold rows of any table."""
    other_suffix: re.Pattern[str] | None = None
    """Of files that `read_file` reads besides tables."""

    def history_in_use(self, source: IcuSource) -> dict[str, TableMap]:
        """Those of `history_tables` that a family needs, or that params.yaml adds to."""
        needed = set(map(table_of, source.families))
        return {
            name: table
            for name, table in self.history_tables.items()
            if table.holds in needed or name in source.tables
        }

    def read_file(self, path: Path, name: str, known: Collection[str], encoding: Encoding) -> Iterator[Chunk]:
        """`known` are the mapping's column names, by which a header is found."""
        return read_chunks(path, name, known, encoding)

    def derived_columns(self, table: pa.Table) -> Mapping[str, pa.Array]:
        """More columns for `tables` to name, worked out from a table whose names are in lower case."""
        return {}

    def left_out(self, table: str, rows: pa.Table) -> Mapping[str, pa.Array]:
        """By reason, which of a file's rows the named table does not take. The first reason that is true counts.

        `rows` has names in lower case, and the derived columns. Reasons are shown, so they quote nothing of it.
        """
        return {}

    def usual_codes(self, name: str) -> tuple[str, ...]:
        """Of a variable for which params.yaml gives none."""
        loinc = DICTIONARY[name].loinc if name in DICTIONARY else ()
        codes = (
            name,
            *loinc,
            *USUAL_NAMES.get(name, ()),
            *DRUG_CODES.get(name, ()),
            *self.codes.get(name, ()),
        )
        return tuple(code for code in dict.fromkeys(codes) if code not in self.not_codes.get(name, ()))

    def stop_codes(self, codes: Sequence[str]) -> tuple[str, ...]:
        """Of the rows that end an interval with these codes, where params.yaml gives none."""
        return ()

    def stay_rows(self, rows: Columns) -> Columns:
        """The rows of the tables of stays, as `Reader.columns` gives them. A format may join or complete them."""
        return rows

    def check_path(self, path: str) -> None:
        """Files and databases will both do."""

    def locate(self, path: str) -> str:
        if not is_database(path):
            return super().locate(path)
        self.check_path(path)
        if relative := re.match(r"sqlite[\w+]*:///(?!/)", path):
            return f"{relative[0]}{Path(path[relative.end() :]).expanduser().absolute()}"
        return path

    def draft(self, source: dict[str, Any]) -> dict[str, Any]:
        return draft_mapping(self, source)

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
        from wardflow.icu.sources.exports.database import snapshot  # SQLAlchemy is slow to import

        self.check_path(url)
        return snapshot(url, Layout(self, source, options), increments, forgotten, root, out)

    def link_forgotten(
        self,
        files: Source,
        source: IcuSource,
        options: ReadOptions,
        increments: Sequence[Path],
        forgotten: Forgotten,
    ) -> Forgotten:
        layout = Layout(self, source, options)
        readers = {name: partial(chunks_of, files, name, layout) for name in data_files(files, layout)}
        return linked(readers, layout, increments, forgotten)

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
        layout = Layout(self, config.source, options)
        staged = parts.stage_files(files, layout, forgotten, store, quarantine)
        parts.ingest_parts(staged, layout, self.variables(config), forgotten, out, whole=options.labels)

    def write_given(self, tables: Mapping[str, Any], source: IcuSource, folder: Path) -> None:
        write_tables(tables, Layout(self, source, ReadOptions(labels=False)), folder)

    def add_increments(
        self, ledger: Ledger, files: Source, source: IcuSource, forgotten: Forgotten, quarantine: Path
    ) -> list[Path]:
        return parts.stage_increments(ledger, files, Layout(self, source), forgotten, quarantine)

    def ingest_increments(
        self, increments: Sequence[Path], config: IcuData, out: Path, forgotten: Forgotten
    ) -> None:
        staged = [Part(folder, night) for night, folder in enumerate(increments)]
        layout = Layout(self, config.source)
        parts.ingest_parts(staged, layout, self.variables(config), forgotten, out, whole=False)

    def variables(self, config: IcuData) -> list[Mapped]:
        return mapped_variables(config.variables, self)

    def variables_in_absent_columns(self, config: IcuData) -> list[str]:
        variables = self.variables(config)
        book, columns = CodeBook(variables), config.source.absent_columns
        return [variables[match.variable].name for column in columns for match in book.find(column)[1]]

    def task(self, config: IcuData) -> TaskSpec:
        if config.task.tables:
            self.tables_in_use(config)
        return task_spec(self._settled(config))

    def outcome(self, config: IcuData) -> Outcome:
        return mapped_outcome(config, self._settled(config), book_of(self.variables(config), config))

    def outcome_tables(self, source: IcuSource) -> dict[str, str]:
        tables = merged_tables(self.tables, source.tables)
        return {name: table.holds for name, table in tables.items() if table.holds in OF_OUTCOMES}

    def tables_in_use(self, config: IcuData) -> list[str]:
        return self._settled(config).tables_among(self.outcome_tables(config.source))

    def labelled(self, shard: Tables, config: IcuData) -> Tables:
        book = book_of(self.variables(config), config)
        return with_task(shard, self._settled(config), book, self.tables_in_use(config))

    def shares_labels_with(self, other: IcuFormat) -> bool:
        return isinstance(other, MappedFormat)

    def _settled(self, config: IcuData) -> IcuTask:
        return config.task.settled(config.source.default_outcome)
