"""The Glasgow Coma Scale, summed from its three parts where the export gives no total."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.data.masking import REASONS, USABLE
from wardflow.icu.sources.dictionary import GCS_PARTS
from wardflow.icu.sources.exports.meaning import NOT_ASSESSABLE
from wardflow.icu.sources.exports.readings import DERIVED, readings, seconds
from wardflow.icu.sources.tables import HOUR_S, RECORDED_ABSENT, coded, numbers, positions, with_columns

CARRIED_S = 6 * HOUR_S
"""A part that is not charted again stands for less than this."""
_MOMENT = ["stay", "at_s", "known_s"]
_ABSENT = REASONS.index(RECORDED_ABSENT)


def with_gcs(events: pa.Table) -> pa.Table:
    """Each time a part becomes known, the sum of the three as they then stood.

    With a verbal score that cannot be assessed there is no total, not even a charted one: hospitals count 1 or 5.
    """
    rows = readings(events, [*GCS_PARTS, "gcs"])
    rows["has_tube"] = positions(events["category"], [NOT_ASSESSABLE])[rows["row"]] == 0
    parts, charted = rows[rows["part"] < len(GCS_PARTS)], rows[rows["part"] == len(GCS_PARTS)]
    if parts.empty:
        return events
    pairs = charted.merge(parts[parts["has_tube"]], on=["stay", "at_s"], suffixes=("", "_verbal"))
    stands = (pairs["known_s_verbal"] <= pairs["known_s"]) & ~(pairs["until_s_verbal"] <= pairs["known_s"])
    has_tube = np.isin(np.arange(len(events)), pairs.loc[stands, "row"])
    totals = _totals(parts)
    first_charted_s = charted.groupby(["stay", "at_s"])["known_s"].min().rename("charted_s")
    totals = totals.join(first_charted_s, on=["stay", "at_s"])
    totals = totals[~(totals["charted_s"] <= totals["known_s"])]
    first = np.zeros(len(totals), dtype=int)
    added = with_columns(
        events.take(totals["row"].to_numpy(np.int64)),
        {
            "variable": coded(first, ["gcs"]),
            "number": pa.array(totals["number"].to_numpy(np.float32)),
            "superseded_s": seconds(np.fmin(totals["next_s"], totals["charted_s"])),
            "comparator": coded(first - 1, []),
            "status": coded(first, [DERIVED]),
            "category": coded(first - 1, []),
            "absent_reason": coded(first + USABLE, REASONS),
        },
    )
    both = [_not_assessable(events, has_tube), _not_assessable(added, totals["has_tube"].to_numpy(bool))]
    return pa.concat_tables(both).unify_dictionaries().combine_chunks()


def _totals(parts: pd.DataFrame) -> pd.DataFrame:
    """For each moment with a total or a tube: a `row` that became known then, and when the `next_s` replaces it."""
    moments = parts.drop_duplicates(_MOMENT)[[*_MOMENT, "row"]].sort_values(_MOMENT)
    moments["next_s"] = moments.groupby(["stay", "at_s"])["known_s"].shift(-1)
    # Joining within spans of time keeps a long stay linear.
    spans = pd.concat([parts.assign(span=parts["at_s"] // CARRIED_S + later) for later in (0, 1)])
    pairs = moments.assign(span=moments["at_s"] // CARRIED_S).merge(
        spans.drop(columns="row"), on=["stay", "span"], suffixes=("", "_part")
    )
    age_s = pairs["at_s"] - pairs["at_s_part"]
    is_known = (pairs["known_s_part"] <= pairs["known_s"]) & ~(pairs["until_s"] <= pairs["known_s"])
    pairs = pairs[(age_s >= 0) & (age_s < CARRIED_S) & is_known]
    latest = pairs.sort_values(["at_s_part", "known_s_part", "has_tube"], kind="stable").drop_duplicates(
        ["row", "part"], keep="last"
    )
    by_moment = latest.groupby("row")
    totals = moments.join(by_moment["number"].sum(min_count=len(GCS_PARTS)), on="row")
    totals["has_tube"] = totals["row"].isin(latest.loc[latest["has_tube"], "row"])
    return totals[totals["number"].notna() | totals["has_tube"]]


def _not_assessable(events: pa.Table, chosen: NDArray[np.bool_]) -> pa.Table:
    if not chosen.any():
        return events
    category = pc.if_else(chosen, NOT_ASSESSABLE, events["category"].cast(pa.string()))
    return with_columns(
        events,
        {
            "number": pa.array(
                np.where(chosen, np.nan, numbers(events["number"])), pa.float32(), from_pandas=True
            ),
            "category": category.combine_chunks().dictionary_encode(),
            "absent_reason": coded(
                np.where(chosen, _ABSENT, positions(events["absent_reason"], REASONS)), REASONS
            ),
        },
    )
