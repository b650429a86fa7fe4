"""Which of an export's tables holds what, and their columns under the names of their roles."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.core.errors import ConfigError, suggest
from wardflow.core.files import digest
from wardflow.icu.config import IcuSource
from wardflow.icu.sources.accounts import NO_VALUE, NOT_DATA, NOT_WANTED, RAGGED, REPEATED, cells_of
from wardflow.icu.sources.interface import FOR_TRAINING, ReadOptions
from wardflow.icu.sources.mapping import OF_OUTCOMES, TableMap
from wardflow.icu.sources.tables import with_columns
from wardflow.icu.sources.variables import OR, wildcards
from wardflow.tabular.encoding import UTF_8, Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import TABLE_SUFFIX, Chunk, as_text, is_text_file, require_exact_ids
from wardflow.tabular.header import name_key

if TYPE_CHECKING:
    from wardflow.icu.sources.exports.format import MappedFormat

_IDS = ("stay", "patient", "admission", "parent", "into", "key", "specimen_id", "order_id")
_NO_ID = pa.array(["NULL", "null", "NaN", "nan", "NA", "N/A", "None"])
_PRESET_NEEDS = ("patient", "time", "code", "start", "label")
_WITH_VALUES = ("events", "stays", "patients")
_SHARED_BY_VALUES = ("stay", "patient", "time", "available", "key", "status", "deleted", "updated", "row")


@dataclass(frozen=True)
class Piece:
    """Rows of one of the mapping's tables: a text column per role, and `row`."""

    table: str
    holds: str
    rows: pa.Table
    account: str
    """Under which its rows are counted."""
    left_out: Mapping[str, int]
    """By reason, the rows that were read with them and are not among them."""


def is_named(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern fits the path, or one of its folders, its file or its sheet, with or without suffix.

    >>> [is_named("hosp/Labevents.csv.gz", [pattern]) for pattern in ("labevents", "hosp", "*.gz", "lab")]
    [True, True, True, False]
    """
    forms = [name, *name.split("/")]
    pattern = re.compile(wildcards(patterns), re.IGNORECASE)
    return bool(patterns) and any(
        pattern.fullmatch(f) for form in forms for f in (form, TABLE_SUFFIX.sub("", form))
    )


def merged_tables(preset: Mapping[str, TableMap], own: Mapping[str, TableMap]) -> dict[str, TableMap]:
    """A preset's tables with those of params.yaml laid over them, in the order of their names."""
    tables = dict(preset)
    for name, table in own.items():
        base = tables.get(name, TableMap()).model_dump()
        columns = base.get("columns", {}) | table.columns
        tables[name] = TableMap.model_validate(base | table.model_dump() | {"columns": columns})
    return dict(sorted(tables.items()))


class Layout:
    """A source's tables, and which of them a file holds."""

    def __init__(self, form: "MappedFormat", source: IcuSource, options: ReadOptions = FOR_TRAINING) -> None:
        self.format, self.source, self.options = form, source, options
        self.encoding = Encoding(source.encoding, "icu")
        self.tables = merged_tables({**form.tables, **form.history_in_use(source)}, source.tables)
        self._check()
        named = (
            column
            for table in self.tables.values()
            for role in table.columns
            for column in table.columns_of(role)
        )
        self.known = set(map(name_key, named))
        self._may_lack = set(map(name_key, source.absent_columns))

    def _check(self) -> None:
        events = [name for name, table in self.tables.items() if table.holds == "events"]
        if not events:
            raise ConfigError(
                "icu.source.tables has no table that holds events. `wardflow init` drafts them."
            )
        for name, table in self.tables.items():
            if fault := table.fault():
                raise ConfigError(f"icu.source.tables.{name}: {fault}")
            if table.holds == "deletions" and table.of not in events:
                raise ConfigError(
                    f"icu.source.tables.{name}.of must name a table. {suggest(table.of or '', events)}"
                )

    @property
    def is_for_scoring(self) -> bool:
        return not self.options.labels

    def skips(self, name: str) -> bool:
        """Whether a table is neither read nor needed."""
        is_unwanted = self.is_for_scoring or name in self.options.skipped_tables
        return is_unwanted and self.tables[name].holds in OF_OUTCOMES

    @property
    def key(self) -> str:
        """Changes whenever a file would be read differently."""
        return self._key_with(self.tables)

    @property
    def settings_key(self) -> str:
        """As `key`, but like `key_for` blind to a better preset. Release 0.1.0 kept its nights under this."""
        return self._key_with(self._keyed_tables)

    def _key_with(self, mapping: Mapping[str, TableMap]) -> str:
        tables = {name: table.model_dump(mode="json") for name, table in mapping.items()}
        source = self.source
        return digest(
            [
                source.format,
                tables,
                source.ignore,
                source.absent_columns,
                self.options.labels,
                *self._encoding_key,
                *sorted(self.options.skipped_tables),
            ]
        )

    def key_for(self, file: str) -> str:
        """Changes whenever params.yaml would have a file of this name read differently.

        A better preset does not change it, or every upgrade would ask for all kept nights again. So a preset counts
        as preset_keys.json has it, which is never edited.
        """
        whole = self._holds_any(file)
        tables = [
            table.model_dump(mode="json")
            for name, table in self._keyed_tables.items()
            if whole or self._fits_name(name, file)
        ]
        encoding = self._encoding_key if is_text_file(file) else []
        return digest([self.source.format, tables, self.source.ignore if whole else (), *encoding])

    @cached_property
    def _keyed_tables(self) -> dict[str, TableMap]:
        preset = json.loads(Path(__file__).with_name("preset_keys.json").read_bytes()).get(
            self.source.format, {}
        )
        tables = {name: TableMap(**table) for name, table in preset.items()}
        return merged_tables(tables | self.format.history_in_use(self.source), self.source.tables)

    @property
    def _encoding_key(self) -> list[str]:
        """Empty for UTF-8, because the keys of increments that release 0.1.0 kept name no encoding."""
        return [] if self.encoding.name == UTF_8 else [self.encoding.name]

    def _holds_any(self, file: str) -> bool:
        """Whether its sheets or resources are named, and not the file."""
        return not self.format.files_name_tables or re.search(r"(?i)\.(xls.?|ods)$", file) is not None

    def wants(self, file: str) -> bool:
        """Whether a file may hold one of the tables, going by its name."""
        if is_named(file, self.source.ignore) or file.rpartition("/")[2].startswith("~$"):
            return False
        return not self.format.tables or self._holds_any(file) or bool(self.tables_for(file))

    def tables_for(self, file: str) -> tuple[str, ...]:
        """The tables that a file's name fits."""
        return tuple(name for name in self.tables if self._fits_name(name, file))

    def pieces(self, chunk: Chunk) -> Iterator[Piece]:
        """A chunk's rows for each table that it belongs to. One that should belong and does not is refused."""
        if is_named(chunk.name, self.source.ignore):
            return
        columns, lowered = self._with_derived(chunk)
        chosen = self._choose(chunk.name, columns)
        taken = {
            name_key(c)
            for name in chosen
            for role in self.tables[name].columns
            for c in self.tables[name].columns_of(role)
        }
        has_events = any(self.tables[name].holds == "events" for name in chosen)
        for name in chosen:
            table = self.tables[name]
            if self.skips(name):
                continue
            keep, left_out = _kept(chunk, columns.matching(table.where), self.format.left_out(name, lowered))
            rows = _by_role(table, columns, keep)
            if table.holds == "deletions":
                deleted = rows.append_column("deleted", pa.repeat("1", len(rows)))
                yield Piece(str(table.of), "events", deleted, name, left_out)
            elif table.holds != "events" or "code" in table.columns:
                own = rows if table.holds == "events" else _distinct(rows)
                yield Piece(name, table.holds, own, name, left_out | {REPEATED: len(rows) - len(own)})
            is_wide = "code" not in table.columns and (table.holds == "events" or not has_events)
            others = (
                [c for c in columns.names if name_key(c) not in taken and c not in table.where]
                if is_wide
                else []
            )
            values = others if table.values is None else [c for c in table.values if c in columns]
            if table.holds in _WITH_VALUES and values:
                cells, repeats = _unpivoted(table, rows, {c: columns.text(c, keep) for c in values})
                # With no piece for the rows themselves, each that gives no cell counts as one.
                is_alone = table.holds == "events" and "code" not in table.columns
                unseen = len(rows) - pc.count_distinct(cells["row"]).as_py()
                lost = left_out | {NO_VALUE: unseen} if is_alone else {}
                yield Piece(name, "events", cells, cells_of(name), lost | {REPEATED: repeats})

    def id_columns(self, name: str) -> set[str]:
        """The keys of the names of a table's columns that hold ids."""
        table = self.tables[name]
        return {
            name_key(column) for role in table.columns if role in _IDS for column in table.columns_of(role)
        }

    def lacking_in(self, name: str, rows: pa.Table) -> list[str]:
        """The columns that a table needs and these rows do not have."""
        columns, _ = self._with_derived(Chunk(name, rows.slice(0, 0), np.arange(0)))
        return [] if self.skips(name) else self._lacking(name, columns)

    def _with_derived(self, chunk: Chunk) -> tuple["_Columns", pa.Table]:
        """Its own columns and the format's derived ones: to be looked up, and with names in lower case."""
        lowered = chunk.table.rename_columns([*map(str.lower, chunk.table.column_names)])
        made = self.format.derived_columns(lowered)
        return _Columns(chunk, made), with_columns(lowered, made)

    def _fits_name(self, name: str, chunk: str) -> bool:
        table = self.tables[name]
        pattern = name if table.query else table.name
        return pattern is None or is_named(chunk, [pattern])

    def _choose(self, chunk: str, columns: "_Columns") -> list[str]:
        """The tables that fit. Of unnamed ones with the same subject, only that with the most columns."""
        lacking = {name: self._lacking(name, columns) for name in self.tables if self._fits_name(name, chunk)}
        named = [name for name in lacking if self.tables[name].name or self.tables[name].query]
        fitting = [name for name in lacking if name not in named and not lacking[name]]
        fitting.sort(key=lambda name: len(self.tables[name].columns))
        best = {(self._subject(name), str(self.tables[name].where)): name for name in fitting}
        taken = set(map(self._subject, named))
        # A list of cases, which has no column of the outcome, would fit any other table of outcomes too.
        taken |= {(holds, ()) for holds, outcome in map(self._subject, (*named, *fitting)) if outcome}
        chosen = [*named, *(name for (subject, _), name in best.items() if subject not in taken)]
        # A table of ids alone would fit any file, and a faulty file of events may still fit a smaller table.
        is_alone = not named and not any(self.tables[name].holds == "events" for name in chosen)
        chosen = [name for name in chosen if name in named or is_alone or not self._is_bare(name)]
        nearly = [
            n for n in lacking if is_alone and self.tables[n].holds == "events" and len(lacking[n]) == 1
        ]
        nearly = [n for n in nearly if len(self.tables[n].columns) > 4 or not chosen]
        faulty = [name for name in named if lacking[name] and not self.skips(name)]
        if not self.format.tables and not faulty and (nearly or not chosen):
            faulty = nearly or sorted(
                lacking, key=lambda name: len(lacking[name]) - len(self.tables[name].columns)
            )
            if not faulty:
                raise UnreadableTable(
                    "no table of icu.source.tables has its name; list it under icu.source.ignore"
                )
        if faulty and not (self.skips(faulty[0]) and self._shows_outcome(faulty[0], columns)):
            raise UnreadableTable(
                f"it lacks the column {', '.join(lacking[faulty[0]])} of icu.source.tables.{faulty[0]}; "
                "if it is not meant to be read, list it under icu.source.ignore"
            )
        return [name for name in chosen if not lacking[name]]

    def _shows_outcome(self, name: str, columns: "_Columns") -> bool:
        """Whether a file that fits no table has this one's label or onset, and so is a faulty copy of it."""
        table = self.tables[name]
        return any(column in columns for role in ("label", "onset") for column in table.columns_of(role))

    def _subject(self, name: str) -> tuple[str, tuple[str, ...]]:
        """What a table holds and, since one file may have several outcomes, the columns of its outcome."""
        table = self.tables[name]
        return table.holds, tuple(map(name_key, table.outcome_columns))

    def _is_bare(self, name: str) -> bool:
        table = self.tables[name]
        return table.holds == "deletions" or (set(table.columns) <= {"stay", "patient"} and not table.values)

    def _lacking(self, name: str, columns: "_Columns") -> list[str]:
        table, own = self.tables[name], self.source.tables.get(name, TableMap())
        needed = [
            table.columns_of(role) for role in table.columns if role in own.columns or role in _PRESET_NEEDS
        ]
        needed += [(column,) for column in (*table.where, *(own.values or ()))]
        return [
            choices[0]
            for choices in needed
            if not any(column in columns or name_key(column) in self._may_lack for column in choices)
        ]


class _Columns:
    """A chunk's columns as text, found by their letters and digits."""

    def __init__(self, chunk: Chunk, made: Mapping[str, pa.Array]) -> None:
        self.names, self.rows = chunk.table.column_names, chunk.rows
        self._exact = dict(zip(self.names, chunk.table.columns, strict=True))
        self._loose = {name_key(name): column for name, column in (*self._exact.items(), *made.items())}
        self._exact |= made

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._loose

    def text(self, name: str, keep: pa.Array | None = None) -> pa.Array:
        return as_text(self.cells(name) if keep is None else self.cells(name).filter(keep))

    def cells(self, name: str) -> pa.Array | pa.ChunkedArray:
        return self._exact[name] if name in self._exact else self._loose[name_key(name)]

    def matching(self, where: Mapping[str, Sequence[str]]) -> pa.Array | None:
        tests = []
        for name, patterns in where.items():
            cells, pattern = self.text(name).fill_null(""), re.compile(wildcards(patterns), re.IGNORECASE)
            fitting = [word for word in pc.unique(cells).to_pylist() if pattern.fullmatch(word)]
            tests.append(pc.is_in(cells, pa.array(fitting, pa.string())))
        return reduce(pc.and_, tests) if tests else None


def _kept(
    chunk: Chunk, is_wanted: pa.Array | None, unwanted: Mapping[str, pa.Array]
) -> tuple[pa.Array | None, dict[str, int]]:
    """Which of a chunk's rows a table takes, or None for all, and how many it leaves out for each reason."""
    keep, left_out = None, {RAGGED: len(chunk.ragged), NOT_DATA: chunk.not_data}
    for reason, is_true in (
        ({} if is_wanted is None else {NOT_WANTED: pc.invert(is_wanted)}) | dict(unwanted)
    ).items():
        before = np.ones(len(chunk.table), dtype=bool) if keep is None else keep
        keep = before & ~is_true.fill_null(False).to_numpy(zero_copy_only=False)
        left_out[reason] = int(before.sum() - keep.sum())
    return None if keep is None else pa.array(keep), left_out


def _by_role(table: TableMap, columns: _Columns, keep: pa.Array | None) -> pa.Table:
    row = pa.array(columns.rows, pa.int64())
    found = {"row": row if keep is None else row.filter(keep)}
    for role in sorted(table.columns):
        cells = [columns.text(column, keep) for column in table.columns_of(role) if column in columns]
        if not cells:
            continue
        if role in ("code", "died", "open") and len(cells) > 1:  # each of these columns counts
            cells = [pc.utf8_trim(pc.binary_join_element_wise(*cells, OR, null_handling="replace"), OR)]
        found[role] = pc.coalesce(*cells) if len(cells) > 1 else cells[0]
        if role in _IDS and table.holds != "codes":
            for column in filter(columns.__contains__, table.columns_of(role)):
                require_exact_ids(columns.cells(column), column)
            found[role] = _identifiers(found[role])
    if "clock" in found:
        day = pc.replace_substring_regex(found["time"], "[ T]00:00:00.*$", "")
        found["time"] = pc.coalesce(pc.binary_join_element_wise(day, found.pop("clock"), " "), day)
    return pa.table(found)


def _identifiers(cells: pa.Array) -> pa.Array:
    """A program that took the ids for numbers may have added ".0"."""
    if pc.ends_with(cells, ".0").true_count:
        cells = pc.replace_substring_regex(cells, r"^(\d+)\.0$", r"\1")
    is_none = pc.is_in(cells, _NO_ID)
    return pc.if_else(is_none, None, cells) if is_none.true_count else cells


def _distinct(rows: pa.Table) -> pa.Table:
    keys = [name for name in rows.column_names if name != "row"]
    return rows.group_by(keys, use_threads=False).aggregate([("row", "max")]).rename_columns([*keys, "row"])


def _unpivoted(table: TableMap, rows: pa.Table, values: Mapping[str, pa.Array]) -> tuple[pa.Table, int]:
    """A row per filled cell, with its column's name as the code, and how many undated cells only repeated one."""
    shared = rows.select([name for name in _SHARED_BY_VALUES if name in rows.column_names])
    if "code" in table.columns:  # a fact repeated beside each of a stay's events
        shared = shared.select([name for name in ("stay", "patient", "row") if name in shared.column_names])
    parts, filled = [], 0
    for number, (code, cells) in enumerate(values.items()):
        part = shared.append_column("value", cells)
        may_delete = number == 0 and {"status", "deleted"} & set(shared.column_names)
        part = part if may_delete else part.filter(cells.is_valid())
        filled += len(part)
        part = part if "time" in part.column_names else _distinct(part).select(part.column_names)
        parts.append(part.append_column("code", pa.array([code]).take(np.zeros(len(part), dtype=np.int32))))
    return pa.concat_tables(parts), filled - sum(map(len, parts))
