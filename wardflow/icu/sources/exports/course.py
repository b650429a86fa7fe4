"""Each stay's bounds, as its events show them, and its place among its patient's stays."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.icu.config import STRAY_HOURS
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.tables import (
    HOUR_S,
    MAX_STAY_HOURS,
)
from wardflow.tabular.columns import Columns, filled, first_true, is_filled, is_null, masked
from wardflow.tabular.dates import DAY_S, Floats
from wardflow.tabular.groups import reduced

MAX_SILENCE_S = 30 * DAY_S
"""Where events give a stay its start or end, those beyond such a silence are taken for mistyped dates."""
_OVERLAP_S = HOUR_S
_LASTING_S = 2 * HOUR_S
_SPARSE_SPELLS = 3
_STRAY_END_S = 14 * DAY_S


def bounded(stays: Stays, days: Columns, stray_s: int, *, doubt_ends: bool) -> Columns:
    """The stays with a start and an end each, their number of events, and any further faults.

    With `doubt_ends`, an end that lies weeks after the last value is taken for a placeholder or a mistake.
    """
    found, start_s = stays.columns.assign(), stays.columns["start"]

    def by_stay(how: np.ufunc, some: Columns, name: str) -> Floats:
        return reduced(how, some[name], some["stay"], found.rows)

    inside = days.take(~(days["last_s"] < start_s[days["stay"]]))
    spell, spells = _spells(inside, MAX_SILENCE_S)
    inside = inside.take(np.isin(spell, _largest(spells, np.arange(len(spells.stay)))))
    first_s = by_stay(np.fmin, _without_strays(inside, STRAY_HOURS * HOUR_S, start_s), "first_s")
    known_s = by_stay(np.fmax, _without_strays(inside, stray_s, start_s), "known_s")
    if is_null(start_s).all():
        start_s = found["start"] = found["date_s"] = first_s
    last_s = filled(np.where(first_s - start_s <= MAX_SILENCE_S, known_s, np.nan), start_s)
    end_s = masked(found["end"], (found["end"] - last_s > _STRAY_END_S) & doubt_ends)
    end_given, end_s = is_filled(end_s), filled(end_s, last_s)
    ended_in_death = ((found["death"] <= last_s + DAY_S) & is_null(found["death_doubt"])) | (
        found["died"] == 1
    )
    is_open = (~end_given & ~ended_in_death & (found["open"] != 0)) | (found["open"] == 1)
    faults = {
        "it has no start, and no mapped value with a time": is_null(start_s),
        "it ends before it starts": end_s < start_s,
        f"it is longer than the limit of {MAX_STAY_HOURS:,} hours": end_s - start_s > MAX_STAY_HOURS * HOUR_S,
    }
    found = found.assign(
        end=end_s,
        end_given=end_given,
        is_open=masked(is_open, is_null(found["open"]) & (not stays.have_ends)),
        has_stray=~end_given & (by_stay(np.fmax, days, "last_s") > end_s),
        rows=np.bincount(days["stay"], days["rows"], found.rows).astype(np.int64),
        fault=filled(found["fault"], first_true(faults)),
    )
    return found.assign(**_among_the_patients_stays(found))


def _among_the_patients_stays(stays: Columns) -> Columns:
    """Stays that are set aside count too: the one after them is not the patient's first."""
    if len(np.unique(stays["patient_number"])) == stays.rows:
        alone = {"is_overlapped": False, "stay_number": 1.0, "next_stay_s": np.nan}
        return Columns({name: np.full(stays.rows, value) for name, value in alone.items()})
    frame = stays.select(
        "stay", "patient_number", "date_s", "origin", "start", "end", "end_given", "rows", "order"
    ).frame()
    dated = frame.assign(at=frame["start"] + frame["origin"], until=frame["end"] + frame["origin"])
    dated = dated[dated["date_s"].notna()].sort_values(["patient_number", "at", "stay"])
    patient, until = dated["patient_number"], dated["until"].where(dated["end_given"], -np.inf)
    overlaps = until.groupby(patient).cummax().groupby(patient).shift() >= np.fmin(
        dated["at"] + _OVERLAP_S + 1, dated["until"]
    )
    overlaps |= until - dated["at"].groupby(patient).shift(-1) > _OVERLAP_S
    is_overlapped = overlaps.reindex(frame.index, fill_value=False) & (frame["rows"] == 0)
    counted = frame[~is_overlapped]
    has_dates = counted["date_s"].notna().groupby(counted["patient_number"]).transform("all")
    place = (counted["start"] + counted["origin"]).where(
        has_dates, pd.to_numeric(counted["order"], errors="coerce")
    )
    by_patient = place.astype(float).groupby(counted["patient_number"])
    number, count = by_patient.rank(method="min"), by_patient.transform("size")
    is_ordered = (by_patient.transform("count") == count) & (
        has_dates | (number > 1) | (by_patient.rank(method="max") == 1)
    )
    starts = dated.loc[~is_overlapped[dated.index], ["patient_number", "at"]].sort_values("at")
    ends = dated.assign(after=np.fmax(dated["until"] - _OVERLAP_S, dated["at"] + 1)).sort_values("after")
    following = pd.merge_asof(
        ends[["patient_number", "after"]],
        starts,
        left_on="after",
        right_on="at",
        by="patient_number",
        direction="forward",
    )
    found = {
        "is_overlapped": is_overlapped,
        "stay_number": number.where(is_ordered).mask(count == 1, 1),
        "next_stay_s": following["at"].set_axis(ends.index) - ends["at"],
    }
    return Columns({name: cells.reindex(frame.index).to_numpy() for name, cells in found.items()})


class _Spells(NamedTuple):
    """Runs of a stay's rows that no long silence divides."""

    stay: NDArray[np.intp]
    rows: NDArray[np.int64]
    first_s: Floats
    last_s: Floats


def _spells(days: Columns, silence_s: int) -> tuple[NDArray[np.intp], _Spells]:
    """The spell of each row of `days`, which are in the order of stay and time, and the spells."""
    stay, rows, first_s, last_s = days.select(*_Spells._fields).values()
    begins = np.ones(days.rows, dtype=bool)
    begins[1:] = (first_s[1:] - last_s[:-1] > silence_s) | (stay[1:] != stay[:-1])
    first = np.flatnonzero(begins)
    spells = _Spells(
        stay[first], np.add.reduceat(rows, first), first_s[first], np.maximum.reduceat(last_s, first)
    )
    return np.cumsum(begins) - 1, spells


def _without_strays(days: Columns, silence_s: int, start_s: Floats) -> Columns:
    """The rows of the spells that last.

    A stay with none that lasts is sparse if it has several, and keeps them all. Otherwise it is young, and keeps
    the largest that is not long after its admission.
    """
    spell, spells = _spells(days, silence_s)
    is_kept = spells.last_s - spells.first_s >= _LASTING_S
    is_short = ~np.isin(spells.stay, spells.stay[is_kept])
    is_kept |= is_short & (np.bincount(spells.stay)[spells.stay] >= _SPARSE_SPELLS)
    is_timely = is_short & ~(spells.first_s - start_s[spells.stay] > silence_s)
    is_kept[_largest(spells, np.flatnonzero(is_timely))] = True
    return days.take(is_kept[spell])


def _largest(spells: _Spells, among: NDArray[np.intp]) -> NDArray[np.intp]:
    """Of these spells, each stay's first with the most rows."""
    ranked = among[np.argsort(-spells.rows[among], kind="stable")]
    return ranked[np.unique(spells.stay[ranked], return_index=True)[1]]
