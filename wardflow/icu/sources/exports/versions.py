"""Which of a result's duplicates, amendments, updates and retractions stand.

Rows are versions of one result if they share a key or, lacking one, their stay, code and time.

- A retraction removes every version that is not newer than itself. Without a key it spares other values.
- Of versions with one available time, the newest stands.
- A version with a later available time is an amendment: the one before it stands until then.
- If the newest version under a key and code gives no value, as when a drug was not given after all, none stands.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.sources.tables import numbers, with_columns
from wardflow.tabular.columns import Columns, at, filled, text_ranks
from wardflow.tabular.groups import Groups, differ

_KEPT = [
    *(
        "stay",
        "variable",
        "at_s",
        "available_s",
        "code",
        "number",
        "end_s",
        "category",
        "comparator",
        "reason",
    ),
    *("pair", "stops", "order_id", "day_s", "is_date", "source", "account", "amended"),
    *("night", "time_unreadable"),
]
_COMPARED = (
    *("result", "has_key", "stay", "variable", "code", "reason", "source", "account"),
    *("night", "position", "amended", "preliminary", "retracted", "is_date"),
)
_NULLABLE = ("at_s", "available_s", "end_s", "updated_s", "number")
_CONTENT = ("number", "category", "end_s", "at_s")


class Doubts(NamedTuple):
    """Counts of what the keys leave open."""

    erased: int = 0
    """Rows whose key came back in a newer row with another stay and time."""
    tied: int = 0
    """Values that yield to another under their key only because that comes later in the export."""


def identified(rows: pa.Table) -> pa.Table:
    """Rows of `typed_rows.ROWS`, with `has_key` and `result` in place of the key. A result's versions share that."""
    has_key, result = rows["key"].is_valid().to_numpy(), np.zeros(len(rows), np.uint64)
    for name in ("stay", "code", "at_s", "order_id"):
        result = _hashed(result, rows[name].fill_null(0).to_numpy())
    if has_key.any():
        keys = pd.util.hash_array(rows["key"].drop_null().to_numpy(), categorize=False)
        result[has_key] = _hashed(keys, rows["source"].to_numpy()[has_key])
    return with_columns(rows.drop_columns("key"), {"has_key": pa.array(has_key), "result": pa.array(result)})


def _hashed(before: NDArray[np.uint64], cells: NDArray[np.integer]) -> NDArray[np.uint64]:
    return pd.util.hash_array(pd.util.hash_array(before) + cells.astype(np.uint64))


def settled(rows: pa.Table) -> tuple[pa.Table, Doubts]:
    """Of `identified` rows with all versions of their results, those that stand, each with its `superseded_s`."""
    is_contested = pd.Index(rows["result"].to_numpy()).duplicated(keep=False)
    is_sole = ~is_contested & (rows["variable"].to_numpy() >= 0)
    sole = rows.select(_KEPT) if is_sole.all() else rows.select(_KEPT).filter(is_sole)
    sole = sole.append_column("superseded_s", pa.nulls(len(sole), pa.int64()))
    if not is_contested.any():
        return sole, Doubts()
    rows = rows.filter(is_contested)
    versions = Columns(
        {name: rows[name].to_numpy() for name in _COMPARED}
        | {name: numbers(rows[name]) for name in _NULLABLE},
        category=text_ranks(rows["category"].combine_chunks()),
        row=np.arange(len(rows)),
    )
    versions["age"] = Groups(versions["night"], filled(versions["updated_s"], 0)).number
    versions["rank"] = 3 * versions["age"] + versions["amended"] - versions["preliminary"]
    newest, tied = _last_of_repeats(_newest(_still_valued(_not_retracted(versions))))
    standing = _in_succession(newest)
    changed = {
        "amended": pa.array(standing["amended"]),
        "superseded_s": pa.array(standing["superseded_s"], from_pandas=True).cast(pa.int64()),
    }
    contested = with_columns(rows.select(_KEPT).take(standing["row"]), changed)
    return pa.concat_tables([sole, contested]), Doubts(_erased(versions), tied)


def _not_retracted(rows: Columns) -> Columns:
    if not rows["retracted"].any():
        return rows
    age = np.where(rows["retracted"], rows["age"], -1)
    of_any_value = Groups(rows["result"]).highest(
        np.where(rows["has_key"] | np.isnan(rows["number"]), age, -1)
    )
    of_this_value = Groups(rows["result"], rows["number"]).highest(age)
    return rows.take(rows["age"] > np.maximum(of_any_value, of_this_value))


def _still_valued(rows: Columns) -> Columns:
    recency = Groups(rows["age"], filled(rows["available_s"], -np.inf), rows["rank"]).number
    results = Groups(rows["result"], rows["code"])
    is_valued = results.highest(np.where(rows["variable"] >= 0, recency, -1)) == results.highest(recency)
    return rows.take(is_valued | (rows["variable"] < 0))


def _newest(rows: Columns) -> Columns:
    """Of each available time. An older version also yields if the result has since moved to another stay."""
    results, age, rank = Groups(rows["result"]), rows["age"], rows["rank"]
    is_latest = age == results.highest(age)
    position = np.where(is_latest, rows["position"], -1)
    latest_stay = results.highest(np.where(position == results.highest(position), rows["stay"], -1))
    is_newest = rank == Groups(rows["result"], rows["available_s"]).highest(rank)
    return rows.take(is_newest & (is_latest | (rows["stay"] == latest_stay)) & (rows["variable"] >= 0))


def _last_of_repeats(rows: Columns) -> tuple[Columns, int]:
    """Of a key's versions that nothing else puts in order. Also how many of the others had another value."""
    repeats = Groups(*rows.select("result", "stay", "variable", "code", "at_s", "available_s").values())
    stands = ~rows["has_key"] | (rows["position"] == repeats.highest(rows["position"]))
    value = Groups(rows["number"], rows["category"]).number
    return rows.take(stands), int((~stands & (value != repeats.highest(np.where(stands, value, -1)))).sum())


def _in_succession(rows: Columns) -> Columns:
    """Without the versions that change nothing, and with when the next one took the place of each."""
    series = Groups(*rows.select("result", "stay", "variable", "code").values()).number
    known_s = filled(rows["available_s"], -np.inf)
    # Of equal versions the first stands. A date goes before 00:00, so that nothing is known before its time.
    ties = (~rows["is_date"], -rows["account"], rows["source"])
    order = np.lexsort((*ties, *(rows[name] for name in _CONTENT[::-1]), known_s, series))
    rows = rows.assign(series=series, known_s=known_s).take(order)
    is_change = np.arange(rows.rows) == 0
    for name in ("series", *_CONTENT, "reason"):
        is_change[1:] |= differ(rows[name][1:], rows[name][:-1])
    rows = rows.take(is_change)
    moments, since_s = Groups(rows["series"], rows["known_s"]), filled(rows["available_s"], 0)
    following = np.append(moments.first[1:], -1)[moments.number]
    is_followed = at(rows["series"], following) == rows["series"]
    return rows.assign(
        amended=rows["amended"] | (since_s > -Groups(rows["series"]).highest(-since_s)),
        superseded_s=np.where(is_followed, rows["available_s"][following], np.nan),
    )


def _erased(rows: Columns) -> int:
    rows = rows.select("result", "age", "stay", "at_s").take(rows["has_key"] & (rows["variable"] >= 0))
    results = Groups(rows["result"])
    moved = [results.min(rows[name]) < results.max(rows[name]) for name in ("stay", "at_s")]
    return int((np.all(moved, axis=0)[results.number] & (rows["age"] < results.highest(rows["age"]))).sum())
