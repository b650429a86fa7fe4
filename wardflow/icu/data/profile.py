"""What the contract's rules need to know about a shard, in a size that does not grow with its values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.data.dated_facts import later_values
from wardflow.icu.data.masking import REASONS, USABLE, is_outside
from wardflow.icu.grid import Columns, Variable
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.tables import (
    IMPLAUSIBLE,
    RECORDED_ABSENT,
    UNKNOWN_VARIABLE,
    Tables,
    numbers,
    positions,
    reason_column,
)

MIN_FINGERPRINT_VALUES = 20
"""Two stays with fewer values may be equal by chance."""
LOOKS_LIKE = "looks like "
_HUGE = 1e38  # JSON has no infinity


@dataclass(frozen=True)
class Profile:
    counts: pd.DataFrame  # a row per variable; these add up over shards
    extremes: pd.DataFrame  # a column per variable, with its least and greatest value
    unknown_variable: int  # rows of a variable that the format does not have

    def to_dict(self) -> dict[str, Any]:
        extremes = self.extremes.clip(-_HUGE, _HUGE).astype(object).where(self.extremes.notna(), None)
        counts = self.counts.fillna(0).astype(int).to_dict("split")
        return {"counts": counts, "extremes": extremes.to_dict("list"), "unknown": self.unknown_variable}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Profile":
        return cls(
            pd.DataFrame(**stored["counts"]), pd.DataFrame(stored["extremes"], dtype=float), stored["unknown"]
        )


def profile(raw: Tables, masked: Tables, spec: Columns) -> Profile:
    variable = positions(masked.events["variable"], spec.variable_names)
    reason = positions(masked.events["absent_reason"], REASONS)
    number, stay = numbers(raw.events["number"]), masked.stay_of_event
    order = np.argsort(variable.astype(np.int16), kind="stable")
    bounds = np.searchsorted(variable[order], np.arange(len(spec.variables) + 1))
    counts, extremes = {}, {}
    for entry, low, high in zip(spec.variables, bounds, bounds[1:], strict=False):
        here = order[low:high]
        counts[entry.name], extremes[entry.name] = _describe(entry, number[here], reason[here], stay[here])
    for entry in spec.statics:
        value, why = (
            numbers(raw.stays[entry.name]),
            positions(masked.stays[reason_column(entry.name)], REASONS),
        )
        here = np.flatnonzero(~np.isnan(value) | (why != USABLE))
        later, later_why, later_stay = later_values(raw.stays, entry)
        counts[entry.name], extremes[entry.name] = _describe(
            entry, np.append(value[here], later), np.append(why[here], later_why), np.append(here, later_stay)
        )
    unknown = int(np.sum(reason == REASONS.index(UNKNOWN_VARIABLE)))
    return Profile(pd.DataFrame(list(counts.values()), index=list(counts)), pd.DataFrame(extremes), unknown)


def _describe(
    entry: Variable, value: NDArray[np.floating], reason: NDArray[np.integer], stay: NDArray[np.integer]
) -> tuple[dict[str, int], list[float]]:
    usable, implausible = reason == USABLE, reason == REASONS.index(IMPLAUSIBLE)
    counts = {
        "values": int(np.sum(reason != REASONS.index(RECORDED_ABSENT))),
        "usable": int(usable.sum()),
        "stays": int(np.count_nonzero(np.bincount(stay[usable]))),
    }
    counts |= {name: int(np.sum(reason == position)) for position, name in enumerate(REASONS)}
    for unit in DICTIONARY[entry.name].other_units if entry.name in DICTIONARY else ():
        converted = value[implausible].astype(float) * unit.scale + unit.shift
        counts[LOOKS_LIKE + unit.name] = int(np.sum(~is_outside(converted, entry.low, entry.high)))
    judged = value[usable | implausible]
    return counts, [judged.min(), judged.max()] if len(judged) else [np.nan, np.nan]


FINGERPRINTED = ("stay_id", "measured_s", "variable", "number", "absent_reason")
"""The columns of the events that `fingerprints` needs."""


def fingerprints(masked: Tables, spec: Columns) -> pa.Array:
    """A number per stay that is equal for equal content, whatever the id, the label and the order of rows."""
    events, stays = masked.events, len(masked.stays)
    variable = positions(events["variable"], spec.variable_names)
    usable = ~events["absent_reason"].is_valid().to_numpy() & (variable >= 0)
    stay = masked.stay_of_event[usable]
    when = numbers(events["measured_s"])[usable] * 4096 + variable[usable]
    total = np.zeros(stays, dtype=np.uint64)
    np.add.at(
        total,
        stay,
        pd.util.hash_array(pd.util.hash_array(when) ^ numbers(events["number"])[usable].view(np.uint32)),
    )
    total += pd.util.hash_pandas_object(
        masked.stays.select(spec.static_names).to_pandas(), index=False
    ).to_numpy()
    return pa.array(total.view(np.int64), mask=np.bincount(stay, minlength=stays) < MIN_FINGERPRINT_VALUES)
