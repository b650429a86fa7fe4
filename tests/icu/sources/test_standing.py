"""An export that is larger than memory gives the events that it would give in one piece."""

import numpy as np
import pyarrow as pa

from wardflow.icu.sources.exports import spool
from wardflow.icu.sources.exports.standing import standing_events
from wardflow.icu.sources.exports.typed_rows import ROWS

COUNT = 1200


def typed_rows():
    """With so few different cells that most rows repeat, amend or retract another."""
    pick = np.random.default_rng(0).choice
    cells = {
        "stay": range(9),
        "code": range(3),
        "at_s": range(-50_000, 200_000, 9000),
        "number": [1, 2, None],
    }
    cells |= {"available_s": [None, 210_000, 220_000], "night": [0, 1], "retracted": [False] * 9 + [True]}
    cells |= {
        "key": [None] * 90 + list("abcdefghij"),
        "category": [None],
        "end_s": [None],
        "day_s": [None, 1],
    }
    columns = {f.name: pa.array(pick(cells.get(f.name, [0]), COUNT).tolist()).cast(f.type) for f in ROWS}
    return pa.table(columns | {"position": np.arange(COUNT)}, ROWS)


def read(folder):
    rows, rank = typed_rows(), np.array([3, 0, -1, 7, 1, 2, 6, 5, 4])
    with standing_events(
        (rows.slice(first, 70) for first in range(0, COUNT, 70)), COUNT, np.array([False]), folder
    ) as events:
        spans = {name: cells.tolist() for name, cells in events.by_half_day(3600).items()}
        parts = [slice(0, 1), slice(1, 2), slice(2, 8)]
        shards = events.map_shards(
            lambda _, shard: sorted(map(str, shard.to_pylist())), rank, parts, [10, 10, 600]
        )
        left_out = events.count_by_account(rank < 0)
    assert not any(folder.iterdir())
    return spans, shards, left_out


def test_rows_that_wait_on_disk_in_many_buckets_give_the_same(tmp_path, monkeypatch):
    spans, shards, left_out = whole = read(tmp_path)
    assert all(shards) and COUNT > sum(spans["rows"]) == sum(map(len, shards)) + left_out[0]
    monkeypatch.setattr(spool, "BUCKET_ROWS", 100)
    assert read(tmp_path) == whole
