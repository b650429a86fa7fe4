"""Duplicates, amendments, updates and retractions, settled over all rows without holding them in memory.

Rows are versions of one result if they share a key or, lacking one, their stay, code and time.

- A retraction removes every version that is not newer than itself. Without a key it spares other values.
- Of versions with one available time, the newest stands.
- A version with a later available time is an amendment: the one before it stands until then.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa

from wardflow.core.errors import DataRefused

_STREAM_ROWS = 250_000
_MIN_VALUES_AT_MIDNIGHT = 20
_MOST_MOVED = 100
_MOST_MOVED_SHARE = 0.02
_COLUMNS = """stay, variable, at_s, available_s, code, number, end_s, category, comparator, reason, pair, stops,
    order_id, day_s, is_date, source, account"""

_IDENTIFIED = """
CREATE VIEW identified AS
SELECT *, CASE WHEN key IS NULL THEN hash(concat_ws(' ', stay, code, at_s, order_id))
    ELSE hash(source || ' ' || key) END AS id
FROM typed
"""
_CONTESTED = "CREATE TABLE contested AS SELECT id FROM identified GROUP BY id HAVING count(*) > 1"
_SETTLED = f"""
CREATE TABLE settled AS
WITH versions AS (
    SELECT *, (night, coalesce(updated_s, 0)) AS age FROM identified SEMI JOIN contested USING (id)
), standing AS (
    SELECT * FROM versions v
    WHERE NOT retracted AND NOT EXISTS (
        SELECT 1 FROM versions r
        WHERE r.retracted AND r.id = v.id AND r.age >= v.age
            AND (r.key IS NOT NULL OR r.number IS NULL OR r.number = v.number)
    )
), newest AS (
    SELECT * FROM standing
    WINDOW result AS (PARTITION BY id)
    QUALIFY (age, amended) = max((age, amended)) OVER (PARTITION BY id, available_s)
        AND (age = max(age) OVER result OR stay = arg_max(stay, (age, position)) OVER result)
), single AS (
    SELECT * FROM newest WHERE variable >= 0
    QUALIFY key IS NULL OR position = max(position) OVER (PARTITION BY id, stay, variable, code, at_s, available_s)
), changed AS (
    SELECT * FROM single
    QUALIFY (number, category, end_s, at_s, reason) IS DISTINCT FROM lag((number, category, end_s, at_s, reason))
        OVER (PARTITION BY id, stay, variable, code ORDER BY available_s NULLS FIRST, number, category, end_s, at_s,
            source, account DESC)
)
SELECT {_COLUMNS},
    amended OR coalesce(available_s, 0)
        > min(coalesce(available_s, 0)) OVER (PARTITION BY id, stay, variable, code) AS amended,
    min(available_s) OVER (
        PARTITION BY id, stay, variable, code ORDER BY coalesce(available_s, -(1::BIGINT << 40))
        RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
    ) AS superseded_s
FROM changed
"""
_REUSED_KEYS = """
SELECT count(*) FROM (
    SELECT id FROM identified SEMI JOIN contested USING (id) WHERE variable >= 0 AND key IS NOT NULL
    GROUP BY id HAVING min(night) < max(night) AND min(stay) < max(stay) AND min(at_s) < max(at_s)
)
"""
_SOLE = f"SELECT {_COLUMNS}, amended, NULL::BIGINT AS superseded_s FROM {{}} WHERE variable >= 0"
_EVENTS = f"""
CREATE VIEW events AS
{_SOLE.format("identified ANTI JOIN contested USING (id)")}
UNION ALL SELECT * FROM settled
"""


class Events:
    """The rows that stand, of a Parquet file in the form of `wardflow.icu.sources.exports.events.ROWS`."""

    def __init__(self, duck: duckdb.DuckDBPyConnection, typed: Path) -> None:
        self._duck = duck
        duck.read_parquet(str(typed)).create_view("typed")
        duck.execute(_IDENTIFIED)
        if duck.execute(_CONTESTED).fetchall() == [(0,)]:
            # Planning the rest takes longer than reading a ward's rows.
            duck.execute(f"CREATE VIEW events AS {_SOLE.format('typed')}")
            return
        for statement in (_SETTLED, _EVENTS):
            duck.execute(statement)
        ((reused,),), ((rows,),) = (
            duck.sql(query).fetchall() for query in (_REUSED_KEYS, "SELECT count(*) FROM typed")
        )
        if reused > max(_MOST_MOVED, _MOST_MOVED_SHARE * rows):
            raise DataRefused(
                f"{reused:,} keys came back in a later increment with another stay and time, so they would erase "
                "unrelated results. If keys start afresh in each file, take `key` out of icu.source.tables."
            )

    def by_half_day(self, reach_s: int) -> pd.DataFrame:
        """For each `stay` and 12 hours with events: their number (`rows`), `first_s`, `last_s` and `known_s`.

        `known_s` also counts when a value was reported or ended, if that is within `reach_s` of its time.
        """
        query = """SELECT stay, count(*) AS rows, min(at_s) AS first_s, max(at_s) AS last_s,
                max(greatest(at_s, if(available_s - at_s <= $1, available_s, at_s),
                    if(end_s - at_s <= $1, end_s, at_s))) AS known_s
            FROM events GROUP BY stay, at_s // 43200 ORDER BY stay, first_s"""
        return self._duck.execute(query, [reach_s]).df()

    def charted_by_day(self, intervals: Sequence[int]) -> pd.DataFrame:
        """`stay`, `first_s` and `last_s` as above, of the values that show which time an extract covers.

        An extract also holds intervals that began before it, and old values that were reported lately.
        """
        query = """SELECT stay, min(at_s) AS first_s, max(at_s) AS last_s FROM events
            WHERE NOT list_contains(?::INTEGER[], variable) AND coalesce(available_s, at_s) - at_s <= 86400
            GROUP BY stay, at_s // 86400"""
        return self._duck.execute(query, [list(intervals)]).df()

    def count_by_account(self, stays: Sequence[int]) -> dict[int, int]:
        """How many rows of the export stand in these stays."""
        query = """SELECT account, count(*) FROM events
            WHERE account >= 0 AND stay IN (SELECT unnest(?::INTEGER[])) GROUP BY account"""
        return dict(self._duck.execute(query, [list(stays)]).fetchall())

    def codes_at_midnight(self) -> list[int]:
        """Codes of which nine values in ten are at 00:00, which then is no real time."""
        query = """SELECT code FROM typed WHERE variable >= 0 AND NOT is_date GROUP BY code
            HAVING count(*) >= ? AND count(day_s) >= 0.9 * count(*)"""
        return [code for (code,) in self._duck.execute(query, [_MIN_VALUES_AT_MIDNIGHT]).fetchall()]

    def shards(self, stays: Sequence[int], sizes: Sequence[int]) -> Iterator[pa.Table]:
        """The events of these stays, `sizes` rows at a time. `rank` is the stay's position among them."""
        self._duck.register(
            "ranks",
            pa.table({"stay": pa.array(stays, pa.int32()), "rank": pa.array(range(len(stays)), pa.int32())}),
        )
        stream = self._duck.sql(
            "SELECT rank, events.* EXCLUDE (stay) FROM events JOIN ranks USING (stay) ORDER BY rank"
        ).to_arrow_reader(_STREAM_ROWS)
        waiting = stream.schema.empty_table()
        for size in sizes:
            while len(waiting) < size:
                waiting = pa.concat_tables([waiting, pa.table(stream.read_next_batch())])
            yield waiting.slice(0, size).combine_chunks()
            waiting = waiting.slice(size)
