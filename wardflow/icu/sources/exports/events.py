"""Staged rows of text as typed events: each with its stay, its variable, and its number in that one's unit."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.icu.sources.accounts import (
    AFTER_AS_OF,
    NO_CODE,
    NO_ID,
    NO_VALUE,
    RETRACTED,
    UNMAPPED,
    Accounts,
)
from wardflow.icu.sources.exports.codes import MAX_CODES, read_code_table
from wardflow.icu.sources.exports.event_times import roughly_placed, when_and_whose, whose
from wardflow.icu.sources.exports.event_values import ValueReader
from wardflow.icu.sources.exports.meaning import (
    ANOTHER_PATIENT,
    ENDS_EARLY,
    UNKNOWN_WORDS,
    UNRESOLVED,
    Meaning,
    is_unresolved,
)
from wardflow.icu.sources.exports.reader import Batch, Reader, Words
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.exports.typed_rows import as_rows, bad_rows, listed_rows, owner
from wardflow.icu.sources.exports.variable_kinds import VariableKinds
from wardflow.icu.sources.tables import (
    NO_STAY,
    NO_TIME,
)
from wardflow.icu.sources.variables import OR, CodeBook, Mapped, Match
from wardflow.tabular.columns import at, is_null
from wardflow.tabular.groups import Groups

UNDATED = "is in a table without times, and its variable is not static"

_Ints = NDArray[np.integer]


@dataclass
class Tally:
    """What became of the rows. Codes and units are the export's own words, so they stay private."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # the values that cannot be placed
    accounts: Accounts = field(default_factory=Accounts)
    passed_on: Counter[str] = field(default_factory=Counter)  # by account, the rows that later steps judge
    codes: Counter[str] = field(default_factory=Counter)
    descriptions: dict[str, str] = field(default_factory=dict)
    units: Counter[tuple[str, str]] = field(default_factory=Counter)  # unknown ones, by variable
    words: Counter[tuple[str, str]] = field(default_factory=Counter)  # unknown ones, by role
    with_available_time: Counter[str] = field(default_factory=Counter)
    keyless_retractions: int = 0  # among rows that have keys

    def position_of(self, account: str) -> int:
        self.accounts[account]  # opens it
        return list(self.accounts).index(account)


class Converter:
    def __init__(self, reader: Reader, stays: Stays, variables: Sequence[Mapped]) -> None:
        self._reader, self._stays, self._variables = reader, stays, variables
        self._book, self._found = CodeBook(variables), dict[str, tuple[str, list[Match]]]()
        self._sources = list(reader.layout.tables)
        self.tally = Tally()
        self._parents = read_code_table(reader, self.tally.descriptions)
        self._meaning = Meaning(reader, variables, self._parents)
        self._kinds = VariableKinds(variables)
        self._values = ValueReader(self._kinds, self.tally.units)
        self._is_watched = is_null(stays.columns["end"]) & reader.layout.is_for_scoring
        """The stays that end with their last mapped value, and whose risk then passes for the present one."""

    def matches(self, code: str) -> tuple[str, list[Match]]:
        if code not in self._found:
            if len(self._found) >= MAX_CODES:
                raise DataRefused(
                    f"The export has more than the limit of {MAX_CODES:,} different codes. "
                    "Check which column icu.source.tables names as the code."
                )
            self._found[code] = self._book.find(code + self._parents.get(code.partition(OR)[0], ""))
        return self._found[code]

    def convert(self, batch: Batch) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Typed rows, and problems. A code with several variables gives rows for each."""
        codes = batch.words("code")
        names = codes.distinct.fill_null("").to_pylist()
        found = [self.matches(name) for name in names]
        self._count(batch, codes, names)
        # A row that some variable takes is `is_taken`. Any other counts under the first variable's reason.
        is_taken, reasons = np.zeros(len(batch), dtype=bool), dict[str, NDArray[np.bool_]]()
        for layer in range(max(1, *(len(matches) for _, matches in found))):
            matches = [m[layer] if layer < len(m) else Match(-1, 0, None) for _, m in found]
            wanted = np.array([match.variable >= 0 for match in matches])[codes.position]
            if layer == 0 and "key" in batch:
                wanted |= batch.retracted | (batch.night > 0)
            rows = np.flatnonzero(wanted)
            if len(rows):
                chosen = batch if len(rows) == len(batch) else batch.take(rows)
                columns, why_not = self._columns(chosen, codes.position[rows], matches, found)
                is_value = ~np.any(list(why_not.values()), axis=0)
                counts, is_taken[rows] = is_value & ~is_taken[rows], is_value | is_taken[rows]
                for reason in why_not.keys() - {UNMAPPED, RETRACTED} if layer == 0 else ():
                    reasons.setdefault(reason, np.zeros(len(batch), dtype=bool))[rows] = why_not[reason]
                for reason, role in UNKNOWN_WORDS.items() if layer == 0 else ():
                    if why_not[reason].any():
                        texts = chosen.words(role).text.filter(why_not[reason]).drop_null()
                        for text, count in Counter(texts.to_pylist()).items():
                            self.tally.words[role, text[:40]] += count
                yield self._divide(chosen, columns, why_not, counts)
        unresolved = np.array([is_unresolved(name, self._parents) for name in names])[codes.position]
        self._account_for(batch, is_taken, {NO_CODE: ~codes.is_filled} | reasons | {UNRESOLVED: unresolved})

    def without_variable(self, batch: Batch) -> Iterator[pa.Table]:
        """As problems, the rows of medications that the export lacks, and each watched stay's newest unmapped row."""
        codes, stays = batch.words("code"), self._stays
        names = codes.distinct.fill_null("").to_pylist()
        is_unmapped = (
            np.array([not self.matches(name)[1] for name in names])[codes.position] & ~batch.retracted
        )
        if not is_unmapped.any():
            return
        unresolved = np.array([is_unresolved(name, self._parents) for name in names])[codes.position]
        if (is_unmapped & unresolved).any():
            rows = batch.take(np.flatnonzero(is_unmapped & unresolved))
            yield listed_rows(
                rows, stays, reason=pa.repeat(UNRESOLVED, len(rows)), **roughly_placed(rows, stays)
            )
        if self._is_watched.any():
            stay, patient = whose(batch, stays)
            of_watched = np.isin(patient, stays.columns["patient_number"][self._is_watched])
            rows = batch.take(np.flatnonzero(is_unmapped & (at(self._is_watched, stay) | of_watched)))
            placed = roughly_placed(rows, stays)
            by_stay, known_s = Groups(placed["stay"]), placed["known_s"]
            newest = by_stay.max(np.where(known_s == by_stay.highest(known_s), np.arange(len(rows)), -1))
            newest = newest[(newest >= 0) & (placed["stay"][by_stay.first] >= 0)]
            yield listed_rows(
                rows.take(newest), stays, reason=pa.repeat(UNMAPPED, len(newest)), **placed.take(newest)
            )

    def _account_for(
        self, batch: Batch, is_taken: NDArray[np.bool_], reasons: dict[str, NDArray[np.bool_]]
    ) -> None:
        """Enter the rows that no variable takes. The others are entered once it is known whether they stand."""
        account, table = self.tally.accounts[batch.account], self._reader.layout.tables.get(batch.account)
        if table and table.holds == "deletions":
            account.judge(len(batch), {"names no key": ~batch.words("key").is_filled})
        else:
            reasons = {RETRACTED: batch.retracted} | reasons | {UNMAPPED: ~is_taken}
            account.judge(int((~is_taken).sum()), {why: true[~is_taken] for why, true in reasons.items()})

    def _count(self, batch: Batch, codes: Words, names: list[str]) -> None:
        counts = np.bincount(codes.position, minlength=len(names))
        self.tally.rows += len(batch)
        self.tally.codes.update(dict(zip(names[:-1], counts.tolist(), strict=False)))
        if "description" in batch:
            descriptions = batch.words("description")
            position = np.full(len(names), len(descriptions.distinct) - 1)
            position[codes.position] = descriptions.position
            texts = descriptions.distinct.take(position).to_pylist()
            self.tally.descriptions.update(
                {n.partition(OR)[0]: t for n, t in zip(names, texts, strict=True) if t}
            )

    def _columns(
        self, batch: Batch, code: _Ints, matches: list[Match], found: list[tuple[str, list[Match]]]
    ) -> tuple[dict[str, Any], dict[str, NDArray[np.bool_]]]:
        """The rows' columns, and by reason the rows that give no value, each under one."""
        variable = np.array([match.variable for match in matches])[code]
        batch, left_out = self._meaning.settle(batch, variable)
        shares_code = np.array([len(all_matches) > 1 for _, all_matches in found])[code]
        columns = when_and_whose(batch, variable, self._stays, self._kinds)
        columns |= self._values.read(batch, variable, code, matches, shares_code)
        columns |= {
            "variable": variable,
            "order_id": _checksums(batch.words("order_id")) * self._kinds.is_interval[variable],
            "code": np.array([zlib.crc32(name.casefold().encode()) for name, _ in found])[code],
            "pair": np.array([self._pair(match) for match in matches])[code],
            "stops": np.array([match.stops for match in matches])[code],
            "source": np.full(
                len(batch), self._sources.index(batch.table) if batch.table in self._sources else -1
            ),
            "night": np.full(len(batch), batch.night),
            "position": batch.rows["row"].to_numpy() + (batch.part << 36),
        }
        is_static = self._kinds.is_static[variable]
        is_untimed = np.isnan(columns["at_s"]) & ~is_static
        why_not = {
            UNMAPPED: variable < 0,
            RETRACTED: columns["retracted"],
            AFTER_AS_OF: columns["is_future"],
            NO_VALUE: columns["is_empty"] & ~columns["stops"],
            **left_out,
            NO_ID: ~batch.words("stay").is_filled & ~batch.words("patient").is_filled,
            NO_TIME if "time" in batch else UNDATED: is_untimed,
            ENDS_EARLY: columns["end_s"] < columns["at_s"],
            ANOTHER_PATIENT: columns["is_of_another"],
            NO_STAY: (columns["stay"] < 0) & ~(is_static & (columns["patient"] >= 0)),
        }
        remains = np.ones(len(batch), dtype=bool)
        for reason, is_true in why_not.items():
            why_not[reason], remains = remains & is_true, remains & ~is_true
        return columns, why_not

    def _divide(
        self,
        batch: Batch,
        columns: dict[str, Any],
        why_not: dict[str, NDArray[np.bool_]],
        counts: NDArray[np.bool_],
    ) -> tuple[pa.Table, pa.Table]:
        """Into typed rows and problems. `counts` marks the values that stand for their rows."""
        variable, is_known, tally = columns["variable"], ~columns["is_future"], self.tally
        is_value, is_static = ~np.any(list(why_not.values()), axis=0), self._kinds.is_static[variable]
        has_stay = (columns["stay"] >= 0) | (is_static & (columns["patient"] >= 0))
        faults = {reason: why_not[reason] for reason in (NO_ID, NO_TIME, NO_STAY) if reason in why_not}
        tally.dropped.update({reason: int(rows.sum()) for reason, rows in faults.items()})
        columns["account"] = np.where(counts, tally.position_of(batch.account), -1)
        tally.passed_on[batch.account] += int(counts.sum())
        self._count_available(variable[is_value & ~is_static & ~np.isnan(columns["available_s"])])
        problems = bad_rows(batch, columns, is_value, why_not, self._stays, self._kinds)
        has_key, is_placed = batch.words("key").is_filled, has_stay & (is_static | ~np.isnan(columns["at_s"]))
        # A row that gives no value may still be the newest version of one.
        undoes = is_known & (has_key | (columns["retracted"] & is_placed))
        tally.keyless_retractions += int((undoes & ~has_key & (variable >= 0)).sum()) * int(has_key.any())
        columns["stay"] = owner(columns["stay"], columns["patient"], is_static)
        columns["variable"] = np.where(is_value, variable, -1)
        columns["key"] = batch.words("key").text
        return as_rows(columns, is_value | undoes), problems

    def _pair(self, match: Match) -> int:
        variable = self._variables[match.variable]
        return match.position if len(variable.codes) == len(variable.stop_codes) else 0

    def _count_available(self, variable: _Ints) -> None:
        for entry, count in zip(self._variables, np.bincount(variable).tolist(), strict=False):
            self.tally.with_available_time[entry.name] += count


def _checksums(words: Words) -> NDArray[np.uint32]:
    sums = [zlib.crc32(text.encode()) for text in words.distinct.fill_null("").to_pylist()]
    return np.array(sums, dtype=np.uint32)[words.position]
