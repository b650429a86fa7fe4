"""Values that take more than one row: the summed GCS, a dose per kilogram, and urine during irrigation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.data.masking import REASONS, USABLE
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.exports.gcs import with_gcs
from wardflow.icu.sources.exports.readings import DERIVED, PER_PATIENT, readings, seconds
from wardflow.icu.sources.tables import (
    DATED_FACTS,
    UNKNOWN_UNIT,
    coded,
    dated_facts,
    numbers,
    positions,
    with_columns,
)
from wardflow.icu.sources.variables import Mapped


def combined(events: pa.Table, stays: pa.Table, variables: Sequence[Mapped]) -> pa.Table:
    """A shard's events, completed. Nothing is usable before all the rows that go into it."""
    numeric = {variable.name for variable in variables if variable.entry.kind == "numeric"}
    events = _per_kilogram(events, stays)
    if {"gcs", "gcs_eye", "gcs_verbal", "gcs_motor"} <= numeric:
        events = with_gcs(events)
    if {"urine", "irrigation_in", "irrigation_out"} <= numeric:
        events = _with_irrigation(events)
    return events


def _per_kilogram(events: pa.Table, stays: pa.Table) -> pa.Table:
    """Divide by the weight that was last known at a dose's start, or else by the first that follows."""
    row = np.flatnonzero(positions(events["category"], [PER_PATIENT]) == 0)
    if not len(row):
        return events
    available_s, number = numbers(events["available_s"]).copy(), numbers(events["number"]).copy()
    known_s = np.fmax(numbers(events["measured_s"]), available_s)[row]
    doses = pd.DataFrame(
        {"row": row, "stay": positions(events["stay_id"], stays["stay_id"])[row], "known_s": known_s}
    ).sort_values("known_s")
    weights = _weights(events, stays).assign(weighed_s=lambda rows: rows["known_s"])
    before, after = (
        pd.merge_asof(doses, weights, on="known_s", by="stay", direction=way)
        for way in ("backward", "forward")
    )
    found = before.fillna(after)
    row, is_late = found["row"].to_numpy(), (found["weighed_s"] > found["known_s"]).to_numpy()
    reason = positions(events["absent_reason"], REASONS)
    reason[row[found["number"].isna().to_numpy() & (reason[row] == USABLE)]] = REASONS.index(UNKNOWN_UNIT)
    number[row] /= found["number"].to_numpy(np.float32)
    available_s[row[is_late]] = found["weighed_s"].to_numpy()[is_late]
    return with_columns(
        events,
        {
            "number": pa.array(number, from_pandas=True),
            "available_s": seconds(available_s),
            "absent_reason": coded(reason, REASONS),
        },
    )


def _weights(events: pa.Table, stays: pa.Table) -> pd.DataFrame:
    found = readings(events, ["weight"])
    found["stay"] = positions(events["stay_id"], stays["stay_id"])[found["row"]]
    found = found[["stay", "known_s", "number"]]
    if "admission_weight" in stays.column_names:
        entry, kilograms = DICTIONARY["admission_weight"], pd.Series(numbers(stays["admission_weight"]))
        stay = np.arange(len(stays), dtype=np.int32)
        admitted = {
            "stay": stay,
            "known_s": 0.0,
            "number": kilograms.where(kilograms.between(entry.low, entry.high)),
        }
        found = pd.concat([pd.DataFrame(admitted), found])
        if DATED_FACTS in stays.column_names:
            later = dated_facts(stays).filter(pc.field("name") == entry.name)
            later = later.select(list(admitted)).to_pandas().astype({"stay": np.int32, "known_s": float})
            found = pd.concat([later[later["number"].between(entry.low, entry.high)], found])
    return found.dropna().sort_values("known_s", kind="stable")


def _with_irrigation(events: pa.Table) -> pa.Table:
    """What came out of the bladder, less what was charted at the same time as put in."""
    rows = readings(events, ["irrigation_in", "irrigation_out"]).dropna(subset="number")
    # Each version of one with each of the other, for as long as both stood.
    pairs = rows[rows["part"] == 1].merge(rows[rows["part"] == 0], on=["stay", "at_s"], suffixes=("", "_in"))
    known_s, until_s = (
        np.fmax(pairs["known_s"], pairs["known_s_in"]),
        np.fmin(pairs["until_s"], pairs["until_s_in"]),
    )
    pairs = pairs.assign(known_s=known_s, until_s=until_s)[~(until_s <= known_s)]
    pairs = pairs.drop_duplicates(
        ["stay", "at_s", "known_s"], keep=False
    )  # else it is unclear which go together
    if pairs.empty:
        return events
    first = np.zeros(len(pairs), dtype=int)
    urine = with_columns(
        events.take(pairs["row"].to_numpy()),
        {
            "variable": coded(first, ["urine"]),
            "number": pa.array((pairs["number"] - pairs["number_in"]).to_numpy(np.float32)),
            "available_s": seconds(pairs["known_s"].where(pairs["known_s"] > pairs["at_s"])),
            "superseded_s": seconds(pairs["until_s"]),
            "status": coded(first, [DERIVED]),
        },
    )
    return pa.concat_tables([events, urine]).unify_dictionaries().combine_chunks()
