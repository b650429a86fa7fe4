"""From staged files to shards of the three tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.progress import progress
from wardflow.core.sharding import cut, shard_name
from wardflow.icu.data.masking import REASONS
from wardflow.icu.results.data import RowCounts
from wardflow.icu.sources import tables
from wardflow.icu.sources.accounts import RAGGED, REPLACED, SET_ASIDE
from wardflow.icu.sources.exports import course, recorded_outcomes
from wardflow.icu.sources.exports.accounts import count_facts, count_other_tables, count_staged
from wardflow.icu.sources.exports.combined import combined
from wardflow.icu.sources.exports.cut_off import cut_off
from wardflow.icu.sources.exports.events import PROBLEMS, ROWS, Converter, Tally
from wardflow.icu.sources.exports.history import family_facts
from wardflow.icu.sources.exports.intervals import ended_by_stops, with_summed_rates
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.exports.values import COMPARATORS
from wardflow.icu.sources.exports.versions import Events
from wardflow.icu.sources.exports.workbench import workbench
from wardflow.icu.sources.set_aside import SetAside
from wardflow.icu.sources.tables import (
    EVENTS,
    LABEL_EVENT,
    NO_STAY,
    PROBLEM_ROWS,
    Tables,
    build_table,
    coded,
    numbers,
)
from wardflow.icu.sources.variables import OR, Mapped
from wardflow.tabular.dates import DAY_S

MAX_SHARD_EVENTS = 1_000_000
MAX_STAY_EVENTS = 5_000_000
_SERIES_GAP_S = (
    4 * tables.HOUR_S
)  # a value at 00:00 this soon after the last is part of a series with real times
_CONTENT = (
    "rank",
    "variable",
    "at_s",
    "available_s",
    "code",
    "number",
    "end_s",
    "category",
    "stops",
    "order_id",
)
_FACTS = {"stay": int, "patient": int, "variable": int, "number": float, "reason": int, "night": int}
_FACTS |= {"retracted": bool, "at_s": float, "known_s": float, "category": str, "account": int}


def assemble(
    reader: Reader, variables: Sequence[Mapped], forgotten: Forgotten, out: Path
) -> tuple[RowCounts, dict[str, Any]]:
    """Write the shards. Returns counts that are safe to show, and lists that are private."""
    stays = Stays(reader, forgotten)
    converter = Converter(reader, stays, variables)
    with TemporaryDirectory(dir=out, prefix=".") as work, workbench(Path(work)) as duck:
        facts = _convert(reader, converter, Path(work) / "typed.parquet", out / PROBLEM_ROWS)
        events = Events(duck, Path(work) / "typed.parquet")
        stray_s = reader.layout.options.stray_hours * tables.HOUR_S
        charted = events.by_half_day(min(stray_s, DAY_S))
        everyone = course.bounded(stays, charted, stray_s, doubt_ends=reader.layout.is_for_scoring)
        too_large = everyone["rows"] > MAX_STAY_EVENTS
        everyone.loc[too_large, "fault"] = f"it has more than the limit of {MAX_STAY_EVENTS:,} values"
        if reader.layout.is_for_scoring:
            days = events.charted_by_day([n for n, v in enumerate(variables) if v.entry.kind == "interval"])
            reasons = cut_off(everyone, days, reader, has_starts=bool(stays.frame["start"].notna().any()))
            everyone["fault"] = everyone["fault"].fillna(reasons)
        frame = _in_order(everyone[everyone["fault"].isna()])
        outcomes, unmatched = recorded_outcomes.outcomes_table(reader, stays, frame)
        labels, unmatched_labels = recorded_outcomes.label_rows(reader, stays, frame)
        choice = reader.layout.source.midnight_is_date
        by_code = choice is None and not reader.layout.format.midnight_is_unknown
        midnight = events.codes_at_midnight() if by_code else choice
        writer = _Shards(frame, variables, list(reader.layout.tables), labels, midnight)
        tally = converter.tally
        of_families = family_facts(reader, stays, frame, tally.accounts)
        listed = course.stays_table(
            frame, facts, variables, of_families if reader.layout.source.families else None
        )
        stored = writer.write(events, listed, outcomes, out)
        if not reader.layout.is_for_scoring:
            _count_events(
                tally, writer.used, events.count_by_account(everyone.index.difference(frame.index).tolist())
            )
            count_facts(tally.accounts, list(tally.accounts), frame, facts, variables)
            count_staged(tally.accounts, reader)
            count_other_tables(tally.accounts, reader, stays, frame, labels)
    unmapped = {code: n for code, n in tally.codes.items() if not converter.matches(code)[1]}
    counts: RowCounts = {
        "rows": tally.rows + tally.dropped[RAGGED],
        "unmapped": sum(unmapped.values()),
        "dropped": dict(sorted((+tally.dropped).items())),
        "values": stored,
        "unmatched_outcomes": unmatched + unmatched_labels,
        "with_available_time": sorted(+tally.with_available_time),
    }
    set_aside = [
        SetAside(stay, reader.indexes[int(part)]["file"], fault, "", patient)
        for stay, part, fault, patient in everyone.loc[
            everyone["fault"].notna(), ["stay", "part", "fault", "patient"]
        ].to_numpy()
    ]
    private = {
        "set_aside": sorted(set_aside),
        "unmapped": [
            [code, n, tally.descriptions.get(code.partition(OR)[0], "")]
            for code, n in sorted(unmapped.items(), key=lambda item: (-item[1], item[0]))
        ],
        "accounts": {} if reader.layout.is_for_scoring else tally.accounts.to_dict(),
        "unknown_words": sorted([*words, n] for words, n in tally.words.items()),
        "unknown_units": sorted([*pair, n] for pair, n in tally.units.items()),
    }
    if tally.dropped[NO_STAY] and not stored and stays.are_listed:
        raise DataRefused(
            f"None of {tally.dropped[NO_STAY]:,} values belongs to a stay. Check that the tables spell their "
            "ids alike, leading zeros included, and that their times are on one clock."
        )
    return counts, private


def _convert(reader: Reader, converter: Converter, typed: Path, problems: Path) -> pd.DataFrame:
    """Write the timed rows and the list of bad ones, and return the static facts."""
    facts = [pd.DataFrame(columns=list(_FACTS)).astype(_FACTS)]
    with (
        pq.ParquetWriter(
            typed, ROWS, compression="lz4", use_dictionary=False, write_statistics=False
        ) as writer,
        pq.ParquetWriter(problems, PROBLEMS, compression="zstd", write_statistics=False) as listed,
    ):
        for batch in reader.batches("events"):
            for rows, found, bad in converter.convert(batch):
                writer.write_table(rows, row_group_size=120_000)
                facts += [found] if len(found) else []
                if len(bad):
                    listed.write_table(bad)
        for index in reader.indexes:
            if count := len(index["ragged"]):
                converter.tally.dropped[RAGGED] += count
                listed.write_table(
                    build_table(
                        PROBLEMS,
                        count,
                        file=[index["file"]] * count,
                        row=index["ragged"],
                        reason=[RAGGED] * count,
                    )
                )
    progress(f"Read {converter.tally.rows:,} rows")
    return pd.concat(facts, ignore_index=True)


def _count_events(tally: Tally, used: Mapping[int, int], set_aside: Mapping[int, int]) -> None:
    """Enter the timed rows. Both counts are by the position of their account."""
    for number, (name, account) in enumerate(tally.accounts.items()):
        stored, aside = used.get(number, 0), set_aside.get(number, 0)
        account.used += stored
        account.left_out.update({SET_ASIDE: aside, REPLACED: tally.passed_on[name] - stored - aside})


def _in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """By admission, then by id with 9 before 10: new stays come last, and leave old shards as they were."""
    return frame.assign(digits=frame["stay"].str.len()).sort_values(["date_s", "digits", "stay"])


class _Shards:
    def __init__(
        self,
        frame: pd.DataFrame,
        variables: Sequence[Mapped],
        sources: list[str],
        labels: pd.DataFrame,
        midnight: bool | list[int] | None,
    ) -> None:
        self._frame, self._variables, self._sources, self._midnight = frame, variables, sources, midnight
        self.used = Counter[int]()
        """By the position of their account, the rows of the export that are written."""
        self._labels = labels.assign(rank=frame.index.get_indexer(labels["stay"])).sort_values(
            ["rank", "at_s"]
        )

    def write(self, events: Events, stays: pa.Table, outcomes: pa.Table, out: Path) -> int:
        """Returns the number of events."""
        ids, sizes = self._frame["stay"].tolist(), self._frame["rows"].tolist()
        parts = list(cut(ids, sizes, MAX_SHARD_EVENTS))
        names, stored = [shard_name(ids[part.start]) for part in parts], 0
        shards = events.shards(self._frame.index.tolist(), [sum(sizes[part]) for part in parts])
        for name, part, rows in zip(names, parts, shards, strict=False):
            distinct = _distinct(rows)
            self.used.update(
                dict(enumerate(np.bincount(distinct["account"].to_numpy() + 1).tolist(), start=-1))
            )
            table = self._events(distinct, part, ids[part])
            stored += len(table)
            chosen = np.arange(part.start, part.stop)
            table = combined(table, stays.take(chosen), self._variables)
            tables.write_tables(
                out,
                name,
                Tables(stays.take(chosen), self._with_labels(table, part, ids[part]), outcomes.take(chosen)),
            )
        tables.write_shard_names(out, names)
        return stored

    def _events(self, rows: pa.Table, part: slice, ids: list[str]) -> pa.Table:
        if stopped := [number for number, variable in enumerate(self._variables) if variable.stop_codes]:
            rows = ended_by_stops(rows, stopped)
        rates = [n for n, v in enumerate(self._variables) if v.entry.kind == "interval" and not v.is_flag]
        rows = with_summed_rates(rows, [number for number in rates if number not in stopped])
        rank, variable = rows["rank"].to_numpy(), rows["variable"].to_numpy()
        start_s = self._frame["start"].to_numpy()[rank]
        at_s, available_s = numbers(rows["at_s"]) - start_s, numbers(rows["available_s"]) - start_s
        day_end_s = at_s + numbers(rows["day_s"])
        is_date = rows["is_date"].to_numpy() | (self._doubted(rows) & ~np.isnan(day_end_s))
        is_numeric = np.array([v.entry.kind == "numeric" for v in self._variables])[variable]
        units = sorted({v.entry.unit for v in self._variables})
        return build_table(
            EVENTS,
            len(rows),
            stay_id=coded(rank - part.start, ids),
            # What is dated to the day of admission belongs to the stay.
            measured_s=np.where(is_date & (at_s < 0) & (day_end_s > 0), 0, at_s),
            available_s=np.where(is_date, np.fmax(available_s, day_end_s), available_s),
            end_s=numbers(rows["end_s"]) - start_s,
            superseded_s=np.where(is_numeric, numbers(rows["superseded_s"]) - start_s, np.nan),
            variable=coded(variable, [v.name for v in self._variables]),
            number=numbers(rows["number"]),
            category=rows["category"].combine_chunks().cast(pa.string()).dictionary_encode(),
            comparator=coded(rows["comparator"].to_numpy(), COMPARATORS),
            unit=coded(np.array([units.index(v.entry.unit) for v in self._variables])[variable], units),
            status=coded(rows["amended"].to_numpy().astype(np.int8) - 1, ["amended"]),
            absent_reason=coded(rows["reason"].to_numpy(), REASONS),
            source=coded(rows["source"].to_numpy(), self._sources),
        )

    def _doubted(self, rows: pa.Table) -> NDArray[np.bool_] | bool:
        """The rows in which 00:00 would be no real time. They are in the order of stay, variable and time."""
        if isinstance(self._midnight, list):
            return np.isin(rows["code"].to_numpy(), self._midnight)
        if self._midnight is not None:
            return self._midnight
        frame = rows.select(["rank", "variable", "at_s", "day_s"]).to_pandas()
        timed_s = (
            frame["at_s"].where(frame["day_s"].isna()).groupby([frame["rank"], frame["variable"]]).ffill()
        )
        return ~(frame["at_s"] - timed_s <= _SERIES_GAP_S).to_numpy()

    def _with_labels(self, events: pa.Table, part: slice, ids: list[str]) -> pa.Table:
        rows = self._labels.iloc[slice(*self._labels["rank"].searchsorted([part.start, part.stop]))]
        if rows.empty:
            return events
        rank = rows["rank"].to_numpy()
        labels = build_table(
            EVENTS,
            len(rows),
            stay_id=coded(rank - part.start, ids),
            measured_s=rows["at_s"].to_numpy() - self._frame["start"].to_numpy()[rank],
            variable=coded(np.zeros(len(rows), dtype=int), [LABEL_EVENT]),
            number=rows["label"].to_numpy(np.float32),
            source=coded(pd.Index(self._sources).get_indexer(rows["table"]), self._sources),
        )
        return pa.concat_tables([events, labels]).unify_dictionaries().combine_chunks()


def _distinct(rows: pa.Table) -> pa.Table:
    """In an order that the content alone decides, and with equal rows once, even under two keys."""
    at_s = rows["at_s"].to_numpy()
    series = rows["rank"].to_numpy().astype(np.int64) * 2**12 + rows["variable"].to_numpy()
    place = (series - series.min(initial=2**62)) * 2**39 + at_s - at_s.min(initial=2**62)
    order = np.argsort(place)
    is_tie = np.diff(place[order]) == 0
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie)) if len(rows) else order
    if len(tied):
        ties = rows.take(order[tied]).to_pandas().assign(row=order[tied])
        ties = ties.sort_values(
            [*_CONTENT, "source", "comparator", "reason", "amended", "superseded_s", "account"]
        )
        order[tied] = ties["row"].mask(ties.duplicated(list(_CONTENT)), -1).to_numpy()
    return rows.take(order[order >= 0])
