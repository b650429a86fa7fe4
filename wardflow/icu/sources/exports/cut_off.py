"""Stays whose beginning an export lacks. A model would take their first hours for hours without care."""

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.tables import CUT_OFF, HOUR_S, MAYBE_CUT_OFF
from wardflow.tabular.dates import DAY_S

_LATE_S = 6 * HOUR_S
_STRAY_SHARE = 0.25


def cut_off(frame: pd.DataFrame, days: pd.DataFrame, reader: Reader, has_starts: bool) -> pd.Series:
    """The reason for each stay that is cut off, and null for the others. Only dates can show it."""
    dated = frame[frame["date_s"].notna() & frame["fault"].isna()]
    days = days.join(dated[["start", "end"]], on="stay", how="inner")
    days = days[(days["last_s"] >= days["start"]) & (days["first_s"] <= days["end"])].groupby("stay")
    start_s, end_s = dated["start"] + dated["origin"], dated["end"] + dated["origin"]
    first_s, last_s = days["first_s"].min() + dated["origin"], days["last_s"].max() + dated["origin"]
    begins_s = _declared_beginning_s(reader, last_s.max())
    if begins_s is None:
        # An admission at 00:00 may be a date, and so any time of that day.
        due_s = start_s + _LATE_S + DAY_S * (dated["date_s"] % DAY_S == 0)
        is_cut = _before_the_values(start_s, due_s, first_s.reindex(dated.index), end_s)
    else:
        is_cut = start_s < begins_s + (0 if has_starts else _LATE_S)
    reason = pd.Series(CUT_OFF if has_starts else MAYBE_CUT_OFF, index=dated.index, dtype="str")
    return reason.where(is_cut).reindex(frame.index)


def _declared_beginning_s(reader: Reader, newest_s: float) -> float | None:
    source = reader.layout.source
    if source.extract_start:
        return float(reader.clock.read(pa.array([source.extract_start]), str, compared=False).at_s[0])
    if source.extract_hours:
        return min(newest_s, reader.clock.as_of_s) - source.extract_hours * HOUR_S
    return None


def _before_the_values(
    start_s: pd.Series, due_s: pd.Series, first_s: pd.Series, end_s: pd.Series
) -> pd.Series:
    """Stays with no value when one was due, at a time when hardly any other stay had one either.

    A few early values prove nothing: they may be strays, picked by the time of their last change.
    """
    is_late = first_s.fillna(np.fmax(end_s, first_s.min())) > due_s
    admitted = np.searchsorted(np.sort(start_s), due_s, side="right")
    begun = np.searchsorted(np.sort(first_s.dropna()), due_s, side="right")
    return is_late & (begun <= _STRAY_SHARE * admitted)
