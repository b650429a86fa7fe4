"""The events that stand, and what they show of each stay. A job holds one bucket of them at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.parallel import spread
from wardflow.core.progress import progress
from wardflow.icu.sources.exports import spool
from wardflow.icu.sources.exports.spool import Spool
from wardflow.icu.sources.exports.typed_rows import ROWS, as_facts
from wardflow.icu.sources.exports.versions import Doubts, identified, settled
from wardflow.icu.sources.tables import numbers
from wardflow.tabular.columns import Columns, Mask
from wardflow.tabular.dates import DAY_S
from wardflow.tabular.groups import Groups

Result = TypeVar("Result")

_MIN_VALUES_AT_MIDNIGHT = 20
_MOST_MOVED = 100
_MOST_MOVED_SHARE = 0.02
_NO_EVENTS, _ = settled(identified(ROWS.empty_table()))


@contextmanager
def standing_events(
    typed: Iterable[pa.Table], staged_rows: int, is_static: Mask, folder: Path
) -> Iterator["Events"]:
    """Settle tables of `typed_rows.ROWS`, which were made from about `staged_rows` rows. `is_static` is by variable."""
    buckets, clock = staged_rows // spool.BUCKET_ROWS + 1, ClockTimes()

    def by_their_result(rows: pa.Table) -> tuple[pa.Table, NDArray[np.int32]]:
        clock.count(rows)
        rows = identified(rows)
        return rows, (rows["result"].to_numpy() % buckets).astype(np.int32)

    with _room(folder, buckets) as room:
        with _room(folder, buckets) as briefly:
            by_result = Spool.dealt(map(by_their_result, filter(len, typed)), briefly)

            def settle(bucket: int) -> tuple[Spool, Spool, Doubts]:
                rows, doubts = settled(pa.concat_tables(by_result.pieces(bucket)).combine_chunks())
                is_fact, by_stay = is_static[rows["variable"].to_numpy()], rows["stay"].to_numpy() % buckets
                timed, facts = (
                    Spool.dealt([(rows, np.where(own, by_stay, -1))], room) for own in (~is_fact, is_fact)
                )
                return timed, facts, doubts

            found = list(spread(settle, by_result.buckets))
        _tell(Doubts(*map(sum, zip(*(doubts for *_, doubts in found), strict=True))), clock.rows)
        timed, facts = Spool.joined(own for own, _, _ in found), Spool.joined(own for _, own, _ in found)
        yield Events(timed, facts, room, clock)


def _tell(doubts: Doubts, rows: int) -> None:
    reused = (
        f"{doubts.erased:,} rows yield to a newer one with their key, but with another stay and time. If keys start "
        "afresh in each file, or a spreadsheet has cut them short, take `key` out of icu.source.tables."
    )
    if doubts.erased > max(_MOST_MOVED, _MOST_MOVED_SHARE * rows):
        raise DataRefused(f"Keys would erase unrelated results: {reused}")
    if doubts.erased:
        progress(f"Warning: {reused}")
    if doubts.tied:
        progress(
            f"Warning: {doubts.tied:,} values yield to a later row with their key and another value, though nothing "
            "says that it is newer. Map `updated` or `status` in icu.source.tables."
        )


@contextmanager
def _room(folder: Path, buckets: int) -> Iterator[Path | None]:
    """A folder for a spool's files. One bucket needs none."""
    if buckets == 1:
        yield None
    else:
        with TemporaryDirectory(dir=folder) as room:
            yield Path(room)


@dataclass
class ClockTimes:
    """How many typed rows there are, and by code how many have a time of day and how many have 00:00."""

    rows: int = 0
    _timed: Counter[int] = field(default_factory=Counter)
    _at_midnight: Counter[int] = field(default_factory=Counter)

    def count(self, typed: pa.Table) -> None:
        self.rows += len(typed)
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


@dataclass(frozen=True)
class Events:
    """Made by `standing_events`. All events of a stay lie in one bucket."""

    _by_stay: Spool
    _facts: Spool
    _room: Path | None
    clock: ClockTimes

    def facts(self) -> Columns:
        """The static facts, which no other method sees."""

        def of_bucket(bucket: int) -> Columns:
            return as_facts(pa.concat_tables([_NO_EVENTS, *self._facts.pieces(bucket)]).combine_chunks())

        return Columns.stacked(list(spread(of_bucket, self._facts.buckets or [0])))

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

        def of_bucket(bucket: int) -> Counter[int]:
            counts = Counter[int]()
            for rows in self._by_stay.pieces(bucket):
                account = rows["account"].to_numpy()[is_chosen[rows["stay"].to_numpy()]]
                counts.update(dict(enumerate(np.bincount(account[account >= 0]).tolist())))
            return counts

        return sum(spread(of_bucket, self._by_stay.buckets if is_chosen.any() else ()), Counter())

    def map_shards(
        self,
        function: Callable[[slice, pa.Table], Result],
        rank: np.ndarray,
        parts: Sequence[slice],
        sizes: Sequence[int],
    ) -> list[Result]:
        """Call `function` with each part of the ranks and its events, which have their `rank`.

        `rank` is by stay, and -1 for one that is left out.
        """
        bucket_of_shard = np.cumsum(sizes, dtype=np.int64) // spool.BUCKET_ROWS
        shard_of = np.repeat(np.arange(len(parts)), [part.stop - part.start for part in parts])
        bucket_of_stay = np.append(bucket_of_shard[shard_of], -1).astype(np.int32)[rank]

        def deal(bucket: int) -> Spool:
            pieces = self._by_stay.pieces(bucket)
            return Spool.dealt(
                ((rows, bucket_of_stay[rows["stay"].to_numpy()]) for rows in pieces), self._room
            )

        def of_bucket(bucket: int) -> list[Result]:
            rows = pa.concat_tables([_NO_EVENTS, *by_shard.pieces(bucket)])
            ranks = rank[rows["stay"].to_numpy()].astype(np.int32)
            rows, own = rows.append_column("rank", pa.array(ranks)), shard_of[ranks]
            shards = np.flatnonzero(bucket_of_shard == bucket).tolist()
            return [function(parts[shard], rows.filter(own == shard).combine_chunks()) for shard in shards]

        by_shard = Spool.joined(spread(deal, self._by_stay.buckets))
        return [result for some in spread(of_bucket, np.unique(bucket_of_shard).tolist()) for result in some]

    def _spans(self, spans: Callable[[pa.Table], Columns], period_s: int) -> Columns:
        def of_bucket(bucket: int) -> Columns:
            found = [spans(_NO_EVENTS)]
            for rows in self._by_stay.pieces(bucket):
                found.append(spans(rows))
                if sum(part.rows for part in found[1:]) >= spool.BUCKET_ROWS:
                    found = [_merged(found, period_s)]
            return _merged(found, period_s)

        found = Columns.stacked(list(spread(of_bucket, self._by_stay.buckets or [0])))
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
