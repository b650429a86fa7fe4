"""Staged rows of text as typed events: each with its stay, its variable, and its number in that one's unit."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.icu.data.masking import REASONS, USABLE
from wardflow.icu.sources.accounts import (
    AFTER_AS_OF,
    NO_CODE,
    NO_ID,
    NO_VALUE,
    REPEATED,
    RETRACTED,
    UNMAPPED,
    Accounts,
)
from wardflow.icu.sources.drugs import may_be_running
from wardflow.icu.sources.exports.meaning import (
    ANOTHER_PATIENT,
    UNKNOWN_WORDS,
    UNRESOLVED,
    Meaning,
    is_unresolved,
)
from wardflow.icu.sources.exports.reader import Batch, Reader, Words
from wardflow.icu.sources.exports.readings import PER_PATIENT
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.exports.values import COMPARATORS
from wardflow.icu.sources.tables import (
    IMPLAUSIBLE,
    NO_STAY,
    NO_TIME,
    RECORDED_ABSENT,
    UNKNOWN_UNIT,
    UNPARSEABLE,
)
from wardflow.icu.sources.units import unit_key
from wardflow.icu.sources.variables import OR, CodeBook, Mapped, Match
from wardflow.icu.sources.vocabularies import parent_code

MAX_CODES = 200_000
UNDATED = "is in a table without times, and its variable is not static"
ENDS_EARLY = "ends before it starts"

ROWS = pa.schema(
    {
        "stay": pa.int32(),
        "variable": pa.int16(),  # -1 for a row that only retracts or replaces another
        "code": pa.uint32(),
        "at_s": pa.int64(),
        "available_s": pa.int64(),
        "end_s": pa.int64(),
        "day_s": pa.int32(),  # from `at_s` to the end of its day, if it is a date or 00:00
        "is_date": pa.bool_(),
        "number": pa.float32(),
        "category": pa.string(),
        "comparator": pa.int8(),
        "reason": pa.int8(),
        "pair": pa.int16(),  # an interval ends at the next stop of the same pair
        "order_id": pa.uint32(),  # a checksum of an interval's; 0 if it has none
        "stops": pa.bool_(),
        "amended": pa.bool_(),
        "retracted": pa.bool_(),
        "source": pa.int16(),
        "account": pa.int16(),  # among `Tally.accounts`; -1 unless this is what counts for its row of the export
        "key": pa.string(),
        "night": pa.int32(),
        "updated_s": pa.int64(),
        "position": pa.int64(),
    }
)
PROBLEMS = pa.schema(
    {name: pa.int64() if name == "row" else pa.string()
     for name in ("stay_id", "patient_id", "file", "row", "variable", "text", "reason")}
)  # fmt: skip
_Ints = NDArray[np.integer]


@dataclass
class Tally:
    """What became of the rows. Codes and units are the export's own words, so they stay private."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)  # the values that cannot be placed
    accounts: Accounts = field(default_factory=Accounts)
    passed_on: Counter[str] = field(default_factory=Counter)  # by account, timed rows that later steps judge
    codes: Counter[str] = field(default_factory=Counter)
    descriptions: dict[str, str] = field(default_factory=dict)
    units: Counter[tuple[str, str]] = field(default_factory=Counter)  # unknown ones, by variable
    words: Counter[tuple[str, str]] = field(default_factory=Counter)  # unknown ones, by role
    with_available_time: Counter[str] = field(default_factory=Counter)


class Converter:
    def __init__(self, reader: Reader, stays: Stays, variables: Sequence[Mapped]) -> None:
        self._reader, self._stays, self._variables = reader, stays, variables
        self._book, self._found = CodeBook(variables), dict[str, tuple[str, list[Match]]]()
        self._sources = list(reader.layout.tables)
        self.tally = Tally()
        self._parents = read_code_table(reader, self.tally.descriptions)
        self._meaning = Meaning(reader, variables, self._parents)
        # The last element of each stands for stay or variable -1.
        self._is = {
            "static": np.array([*(v.entry.group == "static" for v in variables), False]),
            "vasopressor": np.array([*(v.name == "vasopressor" and v.is_flag for v in variables), False]),
            "course": np.array(
                [*((v.entry.group, v.entry.kind) == ("treatment", "presence") for v in variables), False]
            ),
            "flag": np.array([*(v.is_flag for v in variables), False]),
            **{
                kind: np.array([*(v.entry.kind == kind for v in variables), False])
                for kind in ("categorical", "interval")
            },
        }
        self._range = np.array(
            [*((v.entry.low, v.entry.high) for v in variables), (-np.inf, np.inf)], np.float32
        )

    def matches(self, code: str) -> tuple[str, list[Match]]:
        if code not in self._found:
            if len(self._found) >= MAX_CODES:
                raise DataRefused(
                    f"The export has more than the limit of {MAX_CODES:,} different codes. "
                    "Check which column icu.source.tables names as the code."
                )
            self._found[code] = self._book.find(code + self._parents.get(code.partition(OR)[0], ""))
        return self._found[code]

    def convert(self, batch: Batch) -> Iterator[tuple[pa.Table, pd.DataFrame, pa.Table]]:
        """Timed rows, static facts and problems. A code with several variables gives rows for each."""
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
        columns = self._when_and_whose(batch, variable) | self._values(
            batch, variable, code, matches, shares_code
        )
        columns |= {
            "variable": variable,
            "order_id": _checksums(batch.words("order_id")) * self._is["interval"][variable],
            "code": np.array([zlib.crc32(name.casefold().encode()) for name, _ in found])[code],
            "pair": np.array([self._pair(match) for match in matches])[code],
            "stops": np.array([match.stops for match in matches])[code],
            "source": np.full(
                len(batch), self._sources.index(batch.table) if batch.table in self._sources else -1
            ),
            "night": np.full(len(batch), batch.night),
            "position": batch.rows["row"].to_numpy() + (batch.part << 36),
        }
        is_static = self._is["static"][variable]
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
    ) -> tuple[pa.Table, pd.DataFrame, pa.Table]:
        """Into timed rows, static facts and problems. `counts` marks the values that stand for their rows."""
        variable, is_known, tally = columns["variable"], ~columns["is_future"], self.tally
        is_value, is_static = ~np.any(list(why_not.values()), axis=0), self._is["static"][variable]
        has_stay = (columns["stay"] >= 0) | (is_static & (columns["patient"] >= 0))
        faults = {reason: why_not[reason] for reason in (NO_ID, NO_TIME, NO_STAY) if reason in why_not}
        tally.dropped.update({reason: int(rows.sum()) for reason, rows in faults.items()})
        is_event, account = is_value & ~is_static, tally.accounts[batch.account]
        columns["account"] = np.where(counts, list(tally.accounts).index(batch.account), -1)
        tally.passed_on[batch.account] += int((counts & is_event).sum())
        self._count_available(variable[is_event & ~np.isnan(columns["available_s"])])
        problems = self._problems(batch, columns, is_value, faults)
        facts = _facts(columns, (is_value | (columns["retracted"] & has_stay & is_known)) & is_static)
        account.left_out[REPEATED] += int((counts & is_static).sum() - (facts["account"] >= 0).sum())
        has_key, has_time = batch.words("key").is_filled, ~np.isnan(columns["at_s"])
        undoes = is_known & (
            (columns["retracted"] & (has_key | (has_time & has_stay))) | (has_key & (batch.night > 0))
        )
        columns["variable"] = np.where(is_event, variable, -1)
        columns["key"] = batch.words("key").text
        return _as_rows(columns, is_event | undoes), facts, problems

    def _pair(self, match: Match) -> int:
        variable = self._variables[match.variable]
        return match.position if len(variable.codes) == len(variable.stop_codes) else 0

    def _count_available(self, variable: _Ints) -> None:
        for entry, count in zip(self._variables, np.bincount(variable).tolist(), strict=False):
            self.tally.with_available_time[entry.name] += count

    def _when_and_whose(self, batch: Batch, variable: _Ints) -> dict[str, Any]:
        stays, time, available = self._stays, batch.times("time"), batch.times("available")
        patient = stays.patient_numbers(batch.words("patient").index_in(stays.patients))
        stay = batch.words("stay").index_in(stays.ids)
        # A fact of a stay that is not in the export must not pass to the patient's other stays.
        patient[np.isnan(time.at_s) & batch.words("stay").is_filled & (stay < 0)] = -1
        is_of_another = batch.words("patient").is_filled & stays.is_anothers(stay, patient)
        stay = stays.find(stay, patient, time.at_s, time.known_s - time.is_date)
        at_s, available_s, updated_s = time.at_s, available.known_s, batch.times("updated").known_s
        if self._reader.clock.dates_lack_zone:
            offset_s = np.append(stays.frame["start_offset"].fillna(0), 0)[stay]
            at_s, available_s = at_s - offset_s * time.is_date, available_s - offset_s * available.is_date
        end_s, is_unreadable = np.full(len(batch), np.nan), available.unreadable.copy()
        # A course's end may only be planned, and must not make an open stay seem to last longer.
        is_course = self._is["course"][variable] & np.append(stays.frame["end"].notna(), False)[stay]
        intervals = np.flatnonzero(self._is["interval"][variable] | is_course)
        end = batch.take(intervals).times("end")
        end_s[intervals] = end.known_s
        is_unreadable[intervals] |= end.unreadable & ~is_course[intervals]
        if self._reader.layout.source.time_unit:
            origin_s = np.append(stays.frame["origin"], 0)[stay]
            at_s, available_s = (
                at_s - origin_s * ~time.is_elapsed,
                available_s - origin_s * ~available.is_elapsed,
            )
            end_s[intervals] -= origin_s[intervals] * ~end.is_elapsed
        retracted, amended, as_of_s = batch.retracted, batch.amended, self._reader.clock.as_of_s
        available_s = np.where(amended, np.fmax(available_s, updated_s), available_s)
        has_stops = np.array([*(bool(v.stop_codes) for v in self._variables), False])[variable]
        end_s = (
            np.where(end_s > as_of_s, np.nan, end_s) if "end" in batch else np.where(has_stops, np.nan, at_s)
        )
        known_s = np.fmax(np.fmax(time.known_s, available_s), np.where(retracted, updated_s, np.nan))
        return {
            "stay": stay,
            "patient": patient,
            "at_s": np.where(is_unreadable, np.nan, at_s),  # its delay or its length could be anything
            "available_s": available_s,
            "end_s": np.where(self._is["interval"][variable] | (is_course & (end_s > at_s)), end_s, np.nan),
            "day_s": time.day_end_s - time.at_s,
            "is_date": time.is_date,
            "updated_s": updated_s,
            "retracted": retracted,
            "amended": amended,
            "is_future": known_s > as_of_s,
            "time_unreadable": time.unreadable | available.unreadable,
            "is_of_another": is_of_another,
        }

    def _values(
        self, batch: Batch, variable: _Ints, code: _Ints, matches: list[Match], shares_code: NDArray[np.bool_]
    ) -> dict[str, Any]:
        value, text, absent = (batch.words(role) for role in ("value", "text", "absent"))
        words = pa.concat_arrays([value.distinct, text.distinct])
        readings, in_text = batch.values(Words(words, value.position)), text.position + len(value.distinct)
        is_category, is_flag = self._is["categorical"][variable], self._is["flag"][variable]
        has_number = ~np.isnan(readings.numbers[:, 0])
        prefers_text = is_category | ~has_number[value.position] | (readings.comparator[in_text] >= 0)
        word = np.where(
            prefers_text & (readings.is_filled[in_text] | (is_category & text.is_filled)),
            in_text,
            value.position,
        )
        part = np.array([*(-1 if v.part is None else v.part for v in self._variables), -1])[variable]
        is_split = ~np.isnan(readings.numbers[word, 1])
        number = readings.numbers[word, np.where(is_split | shares_code, np.maximum(part, 0), 0)]
        number[is_split & (part < 0)] = np.nan
        is_filled = readings.is_filled[word] & ~(np.isnan(number) & has_number[word] & (part == 2))
        is_filled |= is_category & words.is_valid().to_numpy(zero_copy_only=False)[word]
        units = batch.words("unit")
        has_unit = (readings.unit[word] >= 0) & ~self._is_marked(
            variable, readings.unit[word], readings.units
        )
        unit = np.where(has_unit, readings.unit[word] + len(units.distinct), units.position)
        unit_names = [*units.distinct.fill_null("").to_pylist(), *readings.units]
        is_stopped = self._is["interval"][variable] & (number == 0)  # a rate of 0 is not running, in any unit
        is_numeric = ~is_category & ~is_flag & (variable >= 0)
        number, unknown_unit, lacks_weight = self._in_own_units(
            np.where(is_numeric & ~is_stopped, number, np.nan), code, matches, unit, unit_names
        )
        number[is_stopped] = 0
        self._read_words(number, is_filled, variable, word, words)
        is_stopped = self._is["interval"][variable] & (number == 0)
        is_unclear = is_filled & np.isnan(number) & self._is["vasopressor"][variable]
        asked = np.unique(word[is_unclear])
        is_unclear &= ~np.isin(word, asked[[may_be_running(text) for text in words.take(asked).to_pylist()]])
        is_absent = absent.is_filled & ~is_filled & ~is_flag
        reason = np.select(
            [is_absent, unknown_unit, (is_numeric & is_filled & np.isnan(number)) | is_unclear],
            [REASONS.index(name) for name in (RECORDED_ABSENT, UNKNOWN_UNIT, UNPARSEABLE)],
            USABLE,
        )
        stated = batch.words("comparator")
        comparator = (
            pc.index_in(stated.distinct, pa.array(COMPARATORS)).fill_null(-1).to_numpy()[stated.position]
        )
        category = np.select(
            [is_absent, is_category, lacks_weight],
            [absent.position + len(words) + 1, word, len(words)],
            len(words) - 1,
        )
        with np.errstate(over="ignore"):  # too large becomes infinite, which no range holds
            number = np.where(is_flag & ~is_unclear, ~is_stopped, number).astype(np.float32)
        return {
            "number": number,
            "reason": reason,
            "comparator": np.where(comparator >= 0, comparator, readings.comparator[word]),
            "category": pa.concat_arrays([words, pa.array([PER_PATIENT]), absent.distinct]).take(category),
            "text": pa.DictionaryArray.from_arrays(word, words.fill_null("")),
            "is_empty": ~is_filled & ~is_flag & ~is_absent,
        }

    def _is_marked(self, variable: _Ints, unit: _Ints, units: list[str]) -> NDArray[np.bool_]:
        """The rows in which H or L after the number means high or low. Beside a vital sign, L may be of oxygen."""
        is_marked = np.zeros(len(variable), dtype=bool)
        for position, name in enumerate(map(unit_key, units)):
            if name in ("h", "l"):
                marks = (
                    not v.conversion(name) and (name == "h" or v.entry.group == "lab")
                    for v in self._variables
                )
                is_marked |= (unit == position) & np.array([*marks, False])[variable]
        return is_marked

    def _in_own_units(
        self, number: NDArray[np.float64], code: _Ints, matches: list[Match], unit: _Ints, units: list[str]
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        """The numbers, those whose unit is unknown, and those that are yet to be divided by the weight."""
        pair, pairs = pd.factorize(code.astype(np.int64) * len(units) + unit)
        counts = np.bincount(pair[~np.isnan(number)], minlength=len(pairs))
        scale, shift, percent = np.ones(len(pairs)), np.zeros(len(pairs)), np.zeros(len(pairs))
        lacks_weight = np.zeros(len(pairs), dtype=bool)
        for position in np.flatnonzero(counts):
            match = matches[pairs[position] // len(units)]
            variable, name = (
                self._variables[match.variable],
                match.unit or units[pairs[position] % len(units)],
            )
            scale[position], shift[position] = variable.conversion(name) or (np.nan, np.nan)
            percent[position] = variable.fraction_or_percent * (100 if variable.entry.unit == "%" else 1)
            lacks_weight[position] = variable.lacks_weight(name)
            if np.isnan(scale[position]):
                self.tally.units[variable.name, name[:40]] += int(counts[position])
        converted = number * scale[pair] + shift[pair]
        if percent.any():
            converted = np.where(
                percent[pair] > 0,
                np.where(converted > 1, converted / 100, converted) * percent[pair],
                converted,
            )
        return converted, np.isnan(scale[pair]) & ~np.isnan(number), lacks_weight[pair] & ~np.isnan(number)

    def _read_words(
        self,
        number: NDArray[np.float64],
        is_filled: NDArray[np.bool_],
        variable: _Ints,
        word: _Ints,
        words: pa.Array,
    ) -> None:
        """Put in the numbers that words stand for. A word for NaN, like `unknown`, is no value and no fault."""
        for position in np.flatnonzero(np.bincount(variable + 1)[1:]).tolist():
            if meanings := self._variables[position].words:
                rows = np.flatnonzero(variable == position)
                found = (
                    pc.index_in(pc.utf8_lower(words), pa.array(meanings)).fill_null(-1).to_numpy()[word[rows]]
                )
                rows, found = rows[found >= 0], found[found >= 0]
                number[rows] = np.array(list(meanings.values()))[found]
                is_filled[rows] = ~np.isnan(number[rows])

    def _problems(
        self,
        batch: Batch,
        columns: dict[str, Any],
        is_value: NDArray[np.bool_],
        faults: dict[str, NDArray[np.bool_]],
    ) -> pa.Table:
        """The file and row of each bad value. Shards leave them out, or any change of row order would rewrite all."""
        low, high = self._range[columns["variable"]].T
        tests = {name: faults[name] for name in (NO_ID, NO_TIME) if name in faults}
        tests |= {
            name: is_value & (columns["reason"] == REASONS.index(name))
            for name in (UNPARSEABLE, UNKNOWN_UNIT)
        }
        tests[IMPLAUSIBLE] = is_value & ((columns["number"] < low) | (columns["number"] > high))
        reason = np.select(list(tests.values()), range(len(tests)), -1)
        rows = np.flatnonzero(reason >= 0)
        stay = pa.array(columns["stay"][rows], mask=columns["stay"][rows] < 0)
        ids = [pa.array(self._stays.frame[name], pa.string()) for name in ("stay", "patient")]
        listed = [
            *(column.take(stay) for column in ids),
            pa.repeat(self._reader.indexes[batch.part]["file"].encode(errors="replace").decode(), len(rows)),
            batch.rows["row"].take(rows),
            pa.array([v.name for v in self._variables]).take(columns["variable"][rows]),
            # Text that cannot be traced to a stay could not be erased with it.
            pc.if_else(
                stay.is_valid(),
                pc.utf8_slice_codeunits(columns["text"].take(rows).cast(pa.string()), 0, 100),
                None,
            ),
            pa.array(list(tests)).take(reason[rows]),
        ]
        return pa.table(listed, schema=PROBLEMS)


def read_code_table(reader: Reader, descriptions: dict[str, str]) -> dict[str, str]:
    """Fill in the codes' descriptions, and return the standard codes that each also goes by."""
    parents: dict[str, str] = defaultdict(str)
    rows = reader.frame("codes").dropna(subset="code")
    for code, description, parent in (
        rows[["code", "description", "parent"]].fillna("").itertuples(index=False)
    ):
        descriptions[code] = description
        parents[code] += "".join(OR + parent_code(name) for name in parent.split(OR) if name)
    return parents


def _checksums(words: Words) -> NDArray[np.uint32]:
    sums = [zlib.crc32(text.encode()) for text in words.distinct.fill_null("").to_pylist()]
    return np.array(sums, dtype=np.uint32)[words.position]


def _facts(columns: dict[str, Any], chosen: NDArray[np.bool_]) -> pd.DataFrame:
    rows = np.flatnonzero(chosen)
    names = (
        "stay",
        "patient",
        "variable",
        "number",
        "reason",
        "night",
        "retracted",
        "at_s",
        "time_unreadable",
        "account",
    )
    facts = pd.DataFrame({name: columns[name][rows] for name in names})
    at_s = columns["at_s"][rows] + np.where(columns["is_date"][rows], columns["day_s"][rows], 0)
    facts["known_s"] = np.where(
        facts.pop("time_unreadable"), np.inf, np.fmax(at_s, columns["available_s"][rows])
    )
    facts["category"] = pd.Series(columns["category"].take(rows), dtype="str")
    facts = facts.sort_values("known_s", na_position="first")
    return facts.drop_duplicates(["stay", "patient", "variable", "number", "category", "retracted"])


def _as_rows(columns: dict[str, Any], chosen: NDArray[np.bool_]) -> pa.Table:
    def array(cells: Any, kind: pa.DataType) -> pa.Array:
        if isinstance(cells, pa.Array):
            return cells
        is_null = np.isnan(cells) if cells.dtype.kind == "f" else None
        with np.errstate(invalid="ignore"):
            return pa.array(cells.astype(kind.to_pandas_dtype()), mask=is_null)

    table = pa.table([array(columns[column.name], column.type) for column in ROWS], schema=ROWS)
    return table if chosen.all() else table.filter(chosen)
