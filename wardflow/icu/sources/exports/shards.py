"""Writing the stays that are kept, and their events, as shards of the three tables."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.sharding import cut, shard_name
from wardflow.icu.data.masking import REASONS
from wardflow.icu.sources import tables
from wardflow.icu.sources.exports.combined import combined
from wardflow.icu.sources.exports.intervals import ended_by_stops, with_summed_rates
from wardflow.icu.sources.exports.standing import Events
from wardflow.icu.sources.exports.values import COMPARATORS
from wardflow.icu.sources.tables import (
    EVENTS,
    LABEL_EVENT,
    Tables,
    build_table,
    coded,
    numbers,
    with_columns,
)
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.columns import (
    Columns,
    at,
    position_in,
    text_ranks,
)
from wardflow.tabular.groups import Groups

MAX_SHARD_EVENTS = 1_000_000
_SERIES_GAP_S = (
    4 * tables.HOUR_S
)  # a value at 00:00 this soon after the last is part of a series with real times
_CONTENT = ("available_s", "code", "number", "end_s", "category", "stops", "order_id")
_TIE_BREAKS = ("source", "comparator", "reason", "amended", "superseded_s", "account")


class Shards:
    def __init__(
        self,
        kept: Columns,
        all_stays: int,
        variables: Sequence[Mapped],
        sources: list[str],
        labels: Columns,
        midnight: bool | list[int] | None,
    ) -> None:
        self._kept, self._variables, self._sources, self._midnight = kept, variables, sources, midnight
        self.used = Counter[int]()
        """By the position of their account, the rows of the export that are written."""
        self._rank = np.full(all_stays, -1)
        self._rank[kept["number"]] = np.arange(kept.rows)
        labels = labels.assign(rank=self._rank[labels["stay"]])
        self._labels = labels.take(np.lexsort((labels["at_s"], labels["rank"])))

    def write(self, events: Events, stays: pa.Table, outcomes: pa.Table, out: Path) -> int:
        """Returns the number of events."""
        ids, sizes = self._kept["stay"].tolist(), self._kept["rows"].tolist()

        def write_shard(part: slice, rows: pa.Table) -> tuple[NDArray[np.int64], int]:
            """Returns the rows used by account, from account -1 on, and the number of events."""
            distinct, chosen = _distinct(rows), np.arange(part.start, part.stop)
            table, own = self._events(distinct, part, ids[part]), stays.take(chosen)
            labelled = self._with_labels(combined(table, own, self._variables), part, ids[part])
            tables.write_tables(
                out, shard_name(ids[part.start]), Tables(own, labelled, outcomes.take(chosen))
            )
            return np.bincount(distinct["account"].to_numpy() + 1), len(table)

        parts = list(cut(ids, sizes, MAX_SHARD_EVENTS))
        written = events.map_shards(write_shard, self._rank, parts, [sum(sizes[part]) for part in parts])
        for used, _ in written:
            self.used.update(dict(enumerate(used.tolist(), start=-1)))
        tables.write_shard_names(out, [shard_name(ids[part.start]) for part in parts])
        return sum(stored for _, stored in written)

    def _events(self, rows: pa.Table, part: slice, ids: list[str]) -> pa.Table:
        if stopped := [number for number, variable in enumerate(self._variables) if variable.stop_codes]:
            rows = ended_by_stops(rows, stopped)
        rates = [n for n, v in enumerate(self._variables) if v.entry.kind == "interval" and not v.is_flag]
        rows = with_summed_rates(rows, [number for number in rates if number not in stopped])
        rank, variable = rows["rank"].to_numpy(), rows["variable"].to_numpy()
        start_s = self._kept["start"][rank]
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
        at_s, series = numbers(rows["at_s"]), _series(rows)
        timed = np.maximum.accumulate(np.where(rows["day_s"].is_null().to_numpy(), np.arange(len(rows)), -1))
        return ~((at(series, timed) == series) & (at_s - at(at_s, timed) <= _SERIES_GAP_S))

    def _with_labels(self, events: pa.Table, part: slice, ids: list[str]) -> pa.Table:
        rows = self._labels.take(np.arange(*self._labels["rank"].searchsorted([part.start, part.stop])))
        if not rows.rows:
            return events
        rank = rows["rank"]
        labels = build_table(
            EVENTS,
            rows.rows,
            stay_id=coded(rank - part.start, ids),
            measured_s=rows["at_s"] - self._kept["start"][rank],
            variable=coded(np.zeros(rows.rows, dtype=int), [LABEL_EVENT]),
            number=rows["label"].astype(np.float32),
            source=coded(position_in(rows["table"], np.array(self._sources, object)), self._sources),
        )
        return pa.concat_tables([events, labels]).unify_dictionaries().combine_chunks()


def _distinct(rows: pa.Table) -> pa.Table:
    """In an order that the content alone decides, and with equal rows once, even under two keys."""
    at_s, series = rows["at_s"].to_numpy(), _series(rows)
    place = (series - series.min(initial=2**62)) * 2**39 + at_s - at_s.min(initial=2**62)
    order = np.argsort(place)
    is_tie = np.diff(place[order]) == 0
    tied = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie)) if len(rows) else order
    if len(tied):
        ties = rows.take(order[tied])
        ties = with_columns(ties, {"category": pa.array(text_ranks(ties["category"].combine_chunks()))})
        content = Groups(place[order[tied]], *(numbers(ties[name]) for name in _CONTENT)).number
        is_timed = ~ties["is_date"].to_numpy()  # A date goes before 00:00, as among versions.
        ranked = np.lexsort([is_timed, *(numbers(ties[name]) for name in _TIE_BREAKS[::-1]), content])
        order[tied] = np.where(np.diff(content[ranked], prepend=-1) == 0, -1, order[tied][ranked])
    return rows.take(order[order >= 0])


def _series(rows: pa.Table) -> NDArray[np.int64]:
    """A number for each stay and variable."""
    return rows["rank"].to_numpy().astype(np.int64) * 2**12 + rows["variable"].to_numpy()
