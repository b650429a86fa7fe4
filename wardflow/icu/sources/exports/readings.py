"""A few variables' events as a frame, from which further values are worked out."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.tables import numbers, positions

DERIVED = "derived"
"""The status of an event that is no row of the export."""
PER_PATIENT = "charted for the whole patient"
"""The category of a dose that is yet to be divided by the weight."""


def readings(events: pa.Table, names: Sequence[str]) -> pd.DataFrame:
    """`part` is a position in `names`. A `number` stood from `known_s` to `until_s`, and is NaN if implausible."""
    part = positions(events["variable"], names)
    row = np.flatnonzero(part >= 0)
    chosen = events.take(row)
    low, high = np.array([(DICTIONARY[name].low, DICTIONARY[name].high) for name in names])[part[row]].T
    number, at_s = numbers(chosen["number"]), numbers(chosen["measured_s"])
    return pd.DataFrame(
        {
            "row": row,
            "stay": pd.factorize(chosen["stay_id"].cast(pa.string()).to_pandas())[0],
            "part": part[row],
            "at_s": at_s,
            "known_s": np.fmax(at_s, numbers(chosen["available_s"])),
            "until_s": numbers(chosen["superseded_s"]),
            "number": np.where((low <= number) & (number <= high), number, np.nan),
        }
    )


def seconds(times: ArrayLike) -> pa.Array:
    return pa.array(np.asarray(times, dtype=float), from_pandas=True).cast(pa.int64())
