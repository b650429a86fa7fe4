"""Stays whose beginning an export lacks. A model would take their first hours for hours without care."""

import numpy as np
import pyarrow as pa

from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.tables import CUT_OFF, HOUR_S, MAYBE_CUT_OFF
from wardflow.tabular.columns import Columns, Mask, Texts, filled, first_true, is_filled, is_null
from wardflow.tabular.dates import DAY_S, Floats
from wardflow.tabular.groups import reduced

_LATE_S = 6 * HOUR_S
_STRAY_SHARE = 0.25


def cut_off(stays: Columns, days: Columns, reader: Reader, has_starts: bool) -> Texts:
    """The reason for each stay that is cut off, and None for the others. Only dates can show it."""
    stay, is_dated = days["stay"], is_filled(stays["date_s"]) & is_null(stays["fault"])
    days = days.take((days["last_s"] >= stays["start"][stay]) & (days["first_s"] <= stays["end"][stay]))
    first_s = reduced(np.fmin, days["first_s"], days["stay"], stays.rows)
    last_s = reduced(np.fmax, days["last_s"], days["stay"], stays.rows)
    start_s, end_s, first_s, last_s = (
        (time_s + stays["origin"])[is_dated] for time_s in (stays["start"], stays["end"], first_s, last_s)
    )
    begins_s, is_cut = _declared_beginning_s(reader, np.fmax.reduce(last_s, initial=np.nan)), is_dated.copy()
    if begins_s is None:
        # An admission at 00:00 may be a date, and so any time of that day.
        due_s = start_s + _LATE_S + DAY_S * (stays["date_s"][is_dated] % DAY_S == 0)
        is_cut[is_dated] = _before_the_values(start_s, due_s, first_s, end_s)
    else:
        is_cut[is_dated] = start_s < begins_s + (0 if has_starts else _LATE_S)
    return first_true({CUT_OFF if has_starts else MAYBE_CUT_OFF: is_cut})


def _declared_beginning_s(reader: Reader, newest_s: float) -> float | None:
    source = reader.layout.source
    if source.extract_start:
        return float(reader.clock.read(pa.array([source.extract_start]), str, compared=False).at_s[0])
    if source.extract_hours:
        return min(newest_s, reader.clock.as_of_s) - source.extract_hours * HOUR_S
    return None


def _before_the_values(start_s: Floats, due_s: Floats, first_s: Floats, end_s: Floats) -> Mask:
    """Stays with no value when one was due, at a time when hardly any other stay had one either.

    A few early values prove nothing: they may be strays, picked by the time of their last change.
    """
    is_late = filled(first_s, np.fmax(end_s, np.fmin.reduce(first_s, initial=np.nan))) > due_s
    admitted = np.searchsorted(np.sort(start_s), due_s, side="right")
    begun = np.searchsorted(np.sort(first_s[is_filled(first_s)]), due_s, side="right")
    # An export with no values at all is empty, and not cut.
    return is_late & (begun <= _STRAY_SHARE * admitted) & is_filled(first_s).any()
