"""Infusions and other intervals across rows: where an open one ends, and what several orders give together."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.data.masking import USABLE
from wardflow.icu.sources.tables import numbers, with_columns

_HANDOVER_S = 30 * 60
"""At a change of bags, the old order and the new are both charted at the full rate for some minutes."""


def ended_by_stops(rows: pa.Table, variables: Sequence[int]) -> pa.Table:
    """End each open interval of these variables at the next stop or open interval, and drop the stops.

    A stop or a rate of 0 ends nothing if its order has been followed by another.
    """
    keys = ["rank", "variable", "pair"]
    is_open = rows["end_s"].is_null().to_numpy() & np.isin(rows["variable"].to_numpy(), variables)
    chosen = np.flatnonzero(is_open | rows["stops"].to_numpy())
    frame = rows.select([*keys, "at_s", "order_id", "stops", "number"]).take(chosen).to_pandas()
    frame = frame.assign(row=chosen, runs=~frame["stops"] & (frame["number"] != 0))
    frame = frame.sort_values(["at_s", "runs"])
    running = frame["order_id"].where(frame["runs"]).groupby([frame[key] for key in keys]).ffill()
    has_run = frame.groupby([*keys, "order_id"])["runs"].cummax()
    is_late = (
        ~frame["runs"] & has_run & (frame["order_id"] != 0) & (running != 0) & (running != frame["order_id"])
    )
    # Of two orders that were last charted at one time, neither has followed the other.
    charted_s = frame["at_s"].where(frame["runs"])
    own_s, any_s = (
        charted_s.groupby([frame[key] for key in by]).ffill() for by in ([*keys, "order_id"], keys)
    )
    is_late &= own_s < any_s
    ends = frame.loc[~is_late, [*keys, "at_s"]].assign(end_s=frame["at_s"][~is_late])
    found = pd.merge_asof(frame, ends, on="at_s", by=keys, direction="forward", allow_exact_matches=False)
    end_s = numbers(rows["end_s"]).copy()
    end_s[found["row"]] = found["end_s"].mask(is_late.to_numpy(), found["at_s"])
    ended = with_columns(rows, {"end_s": pa.array(end_s, from_pandas=True).cast(pa.int64())})
    return ended.filter(pc.invert(rows["stops"]))


def with_summed_rates(rows: pa.Table, variables: Sequence[int]) -> pa.Table:
    """Add a row with the sum for each time in which several orders of one of these rates run together."""
    is_rate = np.isin(rows["variable"].to_numpy(), variables) & (rows["order_id"].to_numpy() != 0)
    chosen = np.flatnonzero(is_rate & (rows["reason"].to_numpy() == USABLE))
    if len(chosen) < 2:
        return rows
    keys = ["rank", "variable", "source", "category"]  # a rate per kilogram is not added to one that is not
    frame = (
        rows.select([*keys, "at_s", "end_s", "available_s", "number", "order_id"]).take(chosen).to_pandas()
    )
    frame = frame.assign(row=chosen, end_s=frame["end_s"].astype(float).fillna(np.inf))
    frame = frame.assign(series=frame.groupby(keys, dropna=False).ngroup())
    frame = frame[(frame["end_s"] > frame["at_s"]) & (frame["number"] > 0)].sort_values(["series", "at_s"])
    reached_s = frame.groupby("series")["end_s"].cummax().groupby(frame["series"]).shift()
    overlap = (~(frame["at_s"] < reached_s)).cumsum()
    shared = frame[overlap.duplicated(keep=False)].groupby(overlap)
    sums = pd.DataFrame([piece for _, group in shared for piece in _sums(group)])
    if sums.empty:
        return rows
    times = {
        name: pa.array(sums[name].astype(float).replace(np.inf, np.nan), from_pandas=True).cast(pa.int64())
        for name in ("at_s", "end_s", "available_s")
    }
    number = pa.array(sums["number"].to_numpy(np.float32))
    added = with_columns(rows.take(sums["row"].to_numpy()), times | {"number": number})
    return pa.concat_tables([rows, added.cast(rows.schema)]).combine_chunks()


def _sums(overlapping: pd.DataFrame) -> list[dict[str, float]]:
    """Of rows in the order of their starts. A sum is known once all its parts are."""
    waiting, running, sums = overlapping.to_dict("records")[::-1], [], []
    bounds = np.unique(overlapping[["at_s", "end_s"]]).tolist()
    together_s = np.inf  # since when several orders have been running
    for from_s, until_s in pairwise(bounds):
        while waiting and waiting[-1]["at_s"] <= from_s:
            running.append(waiting.pop())
        running = [row for row in running if row["end_s"] > from_s]
        latest = list({row["order_id"]: row for row in running}.values())
        together_s = min(together_s, from_s) if len(latest) > 1 else np.inf
        if (start_s := max(from_s, together_s + _HANDOVER_S)) < until_s:
            known_s = np.fmax.reduce([float(row["available_s"]) for row in latest])
            times = {"at_s": start_s, "end_s": until_s, "available_s": known_s}
            sums.append({"row": latest[0]["row"], "number": sum(row["number"] for row in latest), **times})
    return sums
