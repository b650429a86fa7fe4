"""The events that stand, and what they show of each stay. Memory holds one bucket of them at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from wardflow.core.errors import DataRefused
from wardflow.icu.sources.exports import spool
from wardflow.icu.sources.exports.spool import Spool
from wardflow.icu.sources.exports.typed_rows import ROWS
from wardflow.icu.sources.exports.versions import identified, settled
from wardflow.icu.sources.tables import numbers
from wardflow.tabular.columns import Columns, Mask
from wardflow.tabular.dates import DAY_S
from wardflow.tabular.groups import Groups

_MIN_VALUES_AT_MIDNIGHT = 20
_MOST_MOVED = 100
_MOST_MOVED_SHARE = 0.02
_NO_EVENTS, _ = settled(identified(ROWS.empty_table()))


@contextmanager
def standing_events(typed: Iterable[pa.Table], staged_rows: int, folder: Path) -> Iterator["Events"]:
    """Settle tables of `typed_rows.ROWS`, which were made from about `staged_rows` rows."""
    buckets, count, reused = staged_rows // spool.BUCKET_ROWS + 1, 0, 0
    with Spool(folder) as by_stay:
        events = Events(by_stay, buckets, folder)
        with Spool(folder) as by_result:
            for rows in map(identified, filter(len, typed)):
                count += len(rows)
                events.count_clock_times(rows)
                by_result.add(rows, (rows["result"].to_numpy() % buckets).astype(np.int32))
            for pieces in filter(None, (list(by_result.pieces(bucket)) for bucket in range(buckets))):
                rows, moved = settled(pa.concat_tables(pieces).combine_chunks())
                reused += moved
                by_stay.add(rows, rows["stay"].to_numpy() % buckets)
        if reused > max(_MOST_MOVED, _MOST_MOVED_SHARE * count):
            raise DataRefused(
                f"{reused:,} keys came back in a later increment with another stay and time, so they would erase "
                "unrelated results. If keys start afresh in each file, take `key` out of icu.source.tables."
            )
        yield events


class Events:
    """Made by `standing_events`. All events of a stay lie in one bucket."""

    def __init__(self, by_stay: Spool, buckets: int, folder: Path) -> None:
        self._by_stay, self._buckets, self._folder = by_stay, buckets, folder
        self._timed, self._at_midnight = Counter[int](), Counter[int]()

    def count_clock_times(self, typed: pa.Table) -> None:
        is_timed = (typed["variable"].to_numpy() >= 0) & ~typed["is_date"].to_numpy()
        at_midnight = is_timed & typed["day_s"].is_valid().to_numpy()
        for counts, chosen in ((self._timed, is_timed), (self._at_midnight, at_midnight)):
            codes, sizes = np.unique(typed["code"].to_numpy()[chosen], return_counts=True)
            counts.update(dict(zip(codes.tolist(), sizes.tolist(), strict=True)))

    def codes_at_midnight(self) -> list[int]:
        """Codes of which nine values in ten are at 00:00, which then is no real time."""
        return [
            code
            for code, count in self._timed.items()
            if count >= _MIN_VALUES_AT_MIDNIGHT and 10 * self._at_midnight[code] >= 9 * count
        ]

    def by_half_day(self, reach_s: int) -> Columns:
        """For each `stay` and 12 hours with events, in order: their number (`rows`), `first_s`, `last_s`, `known_s`.

        `known_s` also counts when a value was reported or ended, if that is within `reach_s` of its time.
        """

        def spans(rows: pa.Table) -> Columns:
            found = _as_spans(rows)
            for later_s in (numbers(rows["available_s"]), numbers(rows["end_s"])):
                is_near = later_s - found["first_s"] <= reach_s
                found["known_s"] = np.fmax(found["known_s"], np.where(is_near, later_s, np.nan))
            return found

        return self._spans(spans, DAY_S // 2)

    def charted_by_day(self, is_interval: Mask) -> Columns:
        """Likewise by day, of the values that show which time an extract covers. `is_interval` is by variable.

        An extract also holds intervals that began before it, and old values that were reported lately.
        """

        def spans(rows: pa.Table) -> Columns:
            is_old = numbers(rows["available_s"]) - numbers(rows["at_s"]) > DAY_S
            return _as_spans(rows).take(~is_old & ~is_interval[rows["variable"].to_numpy()])

        return self._spans(spans, DAY_S)

    def count_by_account(self, is_chosen: Mask) -> dict[int, int]:
        """How many rows of the export stand in the stays that are chosen."""
        counts = Counter[int]()
        for rows in self._pieces() if is_chosen.any() else ():
            account = rows["account"].to_numpy()[is_chosen[rows["stay"].to_numpy()]]
            counts.update(dict(enumerate(np.bincount(account[account >= 0]).tolist())))
        return counts

    def shards(self, rank: np.ndarray, parts: Sequence[slice], sizes: Sequence[int]) -> Iterator[pa.Table]:
        """The events of each part of the ranks, with their `rank`. That is by stay, and -1 for one that is left out."""
        bucket = np.cumsum(sizes, dtype=np.int64) // spool.BUCKET_ROWS
        shard_of = np.repeat(np.arange(len(parts)), [part.stop - part.start for part in parts])
        bucket_of_stay = np.append(bucket[shard_of], -1).astype(np.int32)[rank]
        with Spool(self._folder) as by_shard:
            for rows in self._pieces():
                by_shard.add(rows, bucket_of_stay[rows["stay"].to_numpy()])
            for shard in range(len(parts)):
                if shard == 0 or bucket[shard] != bucket[shard - 1]:
                    rows = pa.concat_tables([_NO_EVENTS, *by_shard.pieces(bucket[shard])])
                    ranks = rank[rows["stay"].to_numpy()].astype(np.int32)
                    rows, own = rows.append_column("rank", pa.array(ranks)), shard_of[ranks]
                yield rows.filter(own == shard).combine_chunks()

    def _pieces(self) -> Iterator[pa.Table]:
        for bucket in range(self._buckets):
            yield from self._by_stay.pieces(bucket)

    def _spans(self, spans: Callable[[pa.Table], Columns], period_s: int) -> Columns:
        def of_bucket(bucket: int) -> Columns:
            found = [spans(_NO_EVENTS)]
            for rows in self._by_stay.pieces(bucket):
                found.append(spans(rows))
                if sum(part.rows for part in found[1:]) >= spool.BUCKET_ROWS:
                    found = [_merged(found, period_s)]
            return _merged(found, period_s)

        found = Columns.stacked(list(map(of_bucket, range(self._buckets))))
        return found.take(np.argsort(found["stay"], kind="stable"))


def _as_spans(rows: pa.Table) -> Columns:
    at_s = numbers(rows["at_s"])
    return Columns(
        stay=rows["stay"].to_numpy(), rows=np.ones(len(rows), int), first_s=at_s, last_s=at_s, known_s=at_s
    )


def _merged(parts: Sequence[Columns], period_s: int) -> Columns:
    spans = Columns.stacked(parts)
    periods = Groups((spans["stay"].astype(np.int64) << 32) + (spans["first_s"] / period_s).astype(np.int64))
    return Columns(
        stay=spans["stay"][periods.first],
        rows=periods.sum(spans["rows"]),
        first_s=periods.min(spans["first_s"]),
        last_s=periods.max(spans["last_s"]),
        known_s=periods.max(spans["known_s"]),
    )
