"""Staged rows, a batch at a time, with their times and numbers read as their file spells them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.icu.sources.accounts import FORGOTTEN
from wardflow.icu.sources.exports.layout import Layout
from wardflow.icu.sources.exports.staging import VARIED, Part
from wardflow.icu.sources.exports.statuses import RETRACTIONS, Status, status_kind
from wardflow.icu.sources.exports.times import Clock, Times
from wardflow.icu.sources.exports.values import Readings, read_values
from wardflow.icu.sources.mapping import ROLES
from wardflow.tabular.cells import yes_or_no
from wardflow.tabular.columns import Columns, Texts, filled
from wardflow.tabular.dates import date_orders, has_short_year
from wardflow.tabular.numbers import decimal_marks

# What a feed of changes says of a row that is not deleted.
_KEEPING = dict.fromkeys(("i", "insert", "update", "current"), 1)

BATCH_ROWS = 500_000
TIME_ROLES = ("time", "available", "start", "end", "birth", "death", "alive", "onset", "updated")
_YEAR_2000_S = 946_684_800
_NO_ROWS: dict[str, Columns] = {}
"""By what a table holds, its columns in any export that lacks it."""


@dataclass(frozen=True)
class Words:
    """A text column as its distinct words and each row's position among them. The last word is null.

    Keys and times, which seldom repeat, are left as they are.
    """

    distinct: pa.Array
    position: NDArray[np.int32]

    def among(self, choices: Sequence[str]) -> NDArray[np.bool_]:
        found = pc.is_in(pc.utf8_lower(self.distinct), pa.array(choices))
        return found.to_numpy(zero_copy_only=False)[self.position]

    def index_in(self, index: pd.Index) -> NDArray[np.intp]:
        if len(self.distinct) == 1:
            return np.full(len(self.position), -1)
        return np.append(index.get_indexer(pd.Index(self.objects[:-1], dtype=object)), -1)[self.position]

    @cached_property
    def objects(self) -> Texts:
        """The distinct words, as Python's."""
        return self.distinct.to_numpy(zero_copy_only=False)

    @property
    def is_filled(self) -> NDArray[np.bool_]:
        return self.position < len(self.distinct) - 1

    @property
    def text(self) -> pa.Array:
        return self.distinct.take(self.position)


@dataclass(frozen=True)
class Batch:
    reader: "Reader"
    part: int
    table: str
    rows: pa.RecordBatch
    account: str = ""
    _words: dict[str, Words] = field(default_factory=dict, init=False, compare=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, role: str) -> bool:
        return self.rows.schema.get_field_index(role) >= 0

    @property
    def night(self) -> int:
        return self.reader.parts[self.part].night

    def take(self, rows: NDArray[Any]) -> "Batch":
        return replace(self, rows=self.rows.take(rows))

    def words(self, role: str) -> Words:
        role = role if role in self else ""
        if role not in self._words:
            self._words[role] = self._read_words(role)
        return self._words[role]

    def _read_words(self, role: str) -> Words:
        null = pa.nulls(1, pa.string())
        if role not in self:
            return Words(null, np.zeros(len(self), dtype=np.int32))
        column = self.rows[role]
        if role in VARIED:
            is_filled = column.is_valid().to_numpy(zero_copy_only=False)
            position = np.where(is_filled, np.arange(len(column), dtype=np.int32), len(column))
            return Words(pa.concat_arrays([column, null]), position)
        position = column.indices.fill_null(len(column.dictionary)).to_numpy()
        is_used = np.bincount(position, minlength=len(column.dictionary) + 1).astype(bool)
        is_used[-1] = True
        distinct = pa.concat_arrays([column.dictionary, null]).filter(is_used)
        return Words(distinct, (np.cumsum(is_used, dtype=np.int32) - 1)[position])

    def times(self, role: str, *, compared: bool = True) -> Times:
        """Times that are not `compared` may be on another clock than the rest."""
        if role not in self or not len(self):
            return Times.missing(len(self))
        words = self.words(role)
        distinct = words.distinct
        if role == "birth":  # a year, or a year and a month, is enough for an age
            distinct = pc.replace_substring_regex(distinct, r"^(\d{4})(\.0)?$", r"\1-01")
            distinct = pc.replace_substring_regex(distinct, r"^(\d{4}-\d\d)$", r"\1-01")
        order = partial(self.reader.date_order, self.part)
        times = self.reader.clock.read(
            distinct, order, compared=compared and role not in ("birth", "updated")
        )
        if (
            role == "birth"
            and (has_short_year(distinct) & (times.at_s + times.utc_offset_s >= _YEAR_2000_S)).any()
        ):
            raise DataRefused(
                "Dates of birth have years of two digits, so 25 could be 1925 or 2025. Export them with four, or "
                "take `birth` out of icu.source.tables and give an age."
            )
        return times.take(words.position)

    def values(self, words: Words) -> Readings:
        return read_values(words.distinct, partial(self.reader.decimal_mark, self.part))

    @cached_property
    def retracted(self) -> NDArray[np.bool_]:
        if "deleted" not in self and "status" not in self:
            return np.zeros(len(self), dtype=bool)
        deleted = self.words("deleted")
        yes = yes_or_no(deleted.distinct)
        kinds = [status_kind(text, _KEEPING) for text in deleted.distinct.to_pylist()]
        if (is_unclear := (np.isnan(yes) & np.equal(kinds, "unknown"))[deleted.position]).any():
            raise DataRefused(
                f"Row {self.rows['row'][is_unclear.argmax()]} of the table {self.table} has neither yes nor no under "
                "`deleted`. Export 1 and 0 there, or map the column as `status` and list its `words`."
            )
        said = ((yes == 1) | np.equal(kinds, "retracted"))[deleted.position]
        return said | self.words("status").among(RETRACTIONS) | self.has_status("retracted")

    @property
    def amended(self) -> NDArray[np.bool_]:
        return self.has_status("amended")

    def has_status(self, kind: Status) -> NDArray[np.bool_]:
        """False in any table but one of events: a stay's status says nothing of the facts beside it."""
        table, status = self.reader.layout.tables.get(self.table), self.words("status")
        if table is None or table.holds != "events" or "status" not in self:
            return np.zeros(len(self), dtype=bool)
        own = table.words.get("status", {})
        return np.array([status_kind(text, own) == kind for text in status.distinct.to_pylist()])[
            status.position
        ]


class Reader:
    def __init__(self, parts: Sequence[Part], layout: Layout) -> None:
        self.parts, self.layout, self.clock = parts, layout, Clock(layout.source)
        self.indexes = [part.index for part in parts]
        pieces = [(number, piece) for number, index in enumerate(self.indexes) for piece in index["pieces"]]
        with_rows = {piece["table"] for _, piece in pieces if piece["rows"]}
        unused = self._unused = {
            second: first for first, second in layout.format.fallbacks if first in with_rows
        }
        self._pieces = [(number, piece) for number, piece in pieces if piece["table"] not in unused]
        self._roles: dict[tuple[str, str | None], set[str]] = {}
        self._orders: dict[int, set[str]] = {}
        self._marks: dict[int, Counter[str]] = {}

    @property
    def tables(self) -> set[str]:
        """The mapping's tables that the export has, with or without rows."""
        return {piece["table"] for index in self.indexes for piece in index["pieces"]}

    def count(self, holds: str) -> int:
        """The rows that were staged. `forget` may have taken some since."""
        return sum(piece["rows"] for _, piece in self._pieces if piece["holds"] == holds)

    def staged(self) -> Iterator[tuple[str, int, dict[str, int]]]:
        """For each piece, its account, the rows that `batches` gives, and by reason those that it does not."""
        for part, index in zip(self.parts, self.indexes, strict=True):
            for piece in index["pieces"]:
                rows, left_out = (
                    pq.read_metadata(part.folder / piece["name"]).num_rows,
                    piece.get("left_out", {}),
                )
                left_out = left_out | {FORGOTTEN: left_out.get(FORGOTTEN, 0) + piece["rows"] - rows}
                if first := self._unused.get(piece["table"]):
                    rows, left_out = 0, left_out | {f"is not needed, as the table {first} has rows": rows}
                yield _account(piece), rows, left_out

    def roles(self, holds: str, table: str | None = None) -> set[str]:
        """The roles that some piece has a column for, in one table or in all that hold the same."""
        paths = (
            self.parts[part].folder / piece["name"]
            for part, piece in self._pieces
            if piece["holds"] == holds and table in (None, piece["table"])
        )
        if (holds, table) not in self._roles:
            self._roles[holds, table] = {name for path in paths for name in pq.read_schema(path).names}
        return self._roles[holds, table]

    def batches(
        self, holds: str | None, roles: Sequence[str] | None = None, part: int | None = None
    ) -> Iterator[Batch]:
        for number, piece in self._pieces:
            if holds in (None, piece["holds"]) and part in (None, number):
                path = self.parts[number].folder / piece["name"]
                metadata = pq.read_metadata(path)
                names = [name for name in metadata.schema.names if roles is None or name in (*roles, "row")]
                coded = [name for name in names if name not in VARIED]
                with pq.ParquetFile(path, metadata=metadata, read_dictionary=coded, pre_buffer=False) as file:
                    for group in range(file.num_row_groups):
                        for rows in file.iter_batches(BATCH_ROWS, [group], names, use_threads=False):
                            yield Batch(self, number, piece["table"], rows, _account(piece))

    def columns(self, holds: str, table: str | None = None) -> Columns:
        """The small tables that hold the same, or the one that is named, whole and oldest version first.

        A time comes as its start under the role's name, with `<role>_known`, `_offset`, `_elapsed` and `_bad`.
        """
        batches = (batch for batch in self.batches(holds) if table in (None, batch.table))
        rows = Columns.stacked([self._columns(batch, holds) for batch in batches] or [self._no_rows(holds)])
        if "updated" not in rows or not rows.rows:
            return rows
        # What was deleted after the as-of date still stood then.
        stood = np.flatnonzero(~(rows["retracted"] & (rows["updated"] > self.clock.as_of_s)))
        return rows.take(stood[np.lexsort((filled(rows["updated"], -np.inf)[stood], rows["night"][stood]))])

    def _no_rows(self, holds: str) -> Columns:
        if holds not in _NO_ROWS:
            empty = Batch(self, 0, "", pa.record_batch({"row": pa.array([], pa.int64())}))
            _NO_ROWS[holds] = self._columns(empty, holds)
        return _NO_ROWS[holds]

    def _columns(self, batch: Batch, holds: str) -> Columns:
        columns = Columns(row=batch.rows["row"].to_numpy(), retracted=batch.retracted)
        for role in ROLES[holds]:
            if role in TIME_ROLES:
                times = batch.times(role)
                if role == "death":  # often a date in a column of times
                    times = replace(times, is_date=~np.isnan(times.day_end_s))
                columns |= {role: times.at_s, f"{role}_known": times.known_s, f"{role}_bad": times.unreadable}
                columns |= {f"{role}_offset": times.utc_offset_s, f"{role}_elapsed": times.is_elapsed}
            else:
                columns[role] = batch.words(role).objects[batch.words(role).position]
        return columns.assign(
            night=np.full(len(batch), batch.night if len(batch) else 0),
            part=np.full(len(batch), batch.part),
            table=np.array([batch.table], object).repeat(len(batch)),
        )

    def date_order(self, part: int) -> str:
        """As declared; else as the file's other dates show; else as the other files do."""
        if self.layout.source.date_order:
            return self.layout.source.date_order
        shown = self._orders_in(part) or set().union(*map(self._orders_in, range(len(self.parts))))
        if len(shown) != 1:
            cause = (
                "Some dates are day-first and some month-first"
                if shown
                else (
                    "Dates like 03/04/2026 could be day-first or month-first, and no other date shows which"
                )
            )
            raise DataRefused(f"{cause}. Set icu.source.date_order, or export dates as YYYY-MM-DD.")
        return min(shown)

    def decimal_mark(self, part: int) -> str | None:
        """Likewise, or None if no number shows it."""
        if self.layout.source.decimal_mark:
            return self.layout.source.decimal_mark
        shown = self._marks_in(part) or sum(map(self._marks_in, range(len(self.parts))), Counter())
        return max(("point", "comma"), key=lambda mark: shown[mark]) if shown else None

    def _distinct(self, part: int, roles: Sequence[str]) -> Iterator[pa.Array]:
        for batch in self.batches(None, roles, part):
            yield from (pc.unique(batch.words(role).distinct) for role in roles if role in batch)

    def _orders_in(self, part: int) -> set[str]:
        if part not in self._orders:
            self._orders[part] = set().union(*map(date_orders, self._distinct(part, TIME_ROLES)))
        return self._orders[part]

    def _marks_in(self, part: int) -> Counter[str]:
        if part not in self._marks:
            counts = (Counter(decimal_marks(words)) for words in self._distinct(part, ["value", "text"]))
            self._marks[part] = sum(counts, Counter())
        return self._marks[part]


def _account(piece: dict[str, Any]) -> str:
    return piece.get("account", piece["table"])
