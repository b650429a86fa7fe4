"""Stays that lie in or across each other: which of them count, and which one a patient is in at each moment."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from wardflow.icu.sources.tables import HOUR_S
from wardflow.tabular.columns import Columns, Mask, filled, is_in, position_in
from wardflow.tabular.dates import DAY_S

_BRIEF_S = 6 * HOUR_S
"""A shorter visit, as to radiology or the theatre, does not interrupt the stay around it."""
_STALE_S = 30 * DAY_S
"""An open stay of this age may never have been closed, and yields to any later one."""


class _Visit(NamedTuple):
    patient_number: int
    start: float
    end_from: float  # the start of the last day, if only that is known
    end: float
    number: int


def without_parents(stays: Columns) -> Columns:
    """A row whose parts are listed is no stay itself, unless they are brief visits in the middle of it."""
    parent = stays.select("start", "end").at(position_in(stays["parent"], stays["stay"]))
    is_part = ~is_brief_visit(stays, parent) & (stays["parent"] != stays["stay"])
    return stays.take(~is_in(stays["stay"], stays["parent"][is_part]))


def whereabouts(stays: Columns) -> Columns:
    """`patient_number`, `start` and `number`: from each moment until the patient's next, their rows go to that stay.

    Of stays that go on at once, the longest has them, unless it encloses another as an admission does. An open
    one outlasts only a brief visit.
    """
    stays = stays.assign(start=filled(stays["start"], -np.inf)).select(*_Visit._fields)
    if len(np.unique(stays["patient_number"])) == stays.rows:
        return stays
    visits = stays.frame().sort_values(["patient_number", "start"], kind="stable")
    patient = visits["patient_number"]
    overlaps = (
        visits["end"].fillna(np.inf).groupby(patient).cummax().groupby(patient).shift() > visits["start"]
    )
    is_tangled = patient.isin(patient[overlaps])
    rows = (_Visit(*row) for row in visits[is_tangled].itertuples(index=False))
    turns = [
        turn for _, own in groupby(rows, lambda visit: visit.patient_number) for turn in _turns(list(own))
    ]
    plain = visits.loc[~is_tangled, ["patient_number", "start", "number"]]
    return Columns.of(pd.concat([plain, pd.DataFrame(turns, columns=plain.columns).astype(plain.dtypes)]))


def is_brief_visit(stays: Columns, around: Columns) -> Mask:
    """Whether each row is a brief visit in the middle of the same row of `around`."""
    is_brief = (stays["end"] - stays["start"] < _BRIEF_S) & (stays["start"] > around["start"] + HOUR_S)
    return is_brief & ~(stays["end"] >= around["end"])


def _turns(visits: list[_Visit]) -> list[tuple[int, float, int]]:
    """Of one patient's visits, in the order of their starts."""
    moments = {s for visit in visits for s in (visit.start, visit.end_from, visit.end + 1) if not np.isnan(s)}
    waiting, going_on, turns = visits[::-1], list[_Visit](), []
    for now_s in sorted(moments):
        while waiting and waiting[-1].start <= now_s:
            going_on.append(waiting.pop())
        if going_on := [visit for visit in going_on if not visit.end < now_s]:
            chosen = max(_not_enclosing(going_on, now_s), key=lambda visit: _claim(visit, now_s))
            # A stay that was never closed does not resume after a later one has taken over.
            going_on = [v for v in going_on if v.start >= chosen.start or not np.isnan(v.end)]
            turns.append((chosen.patient_number, now_s, chosen.number))
    return turns


def _not_enclosing(visits: list[_Visit], now_s: float) -> list[_Visit]:
    """A visit of a day or more is a stay of its own, and one around it that is a day longer is its admission."""
    lasting = [visit for visit in visits if visit.end_from - visit.start >= DAY_S and now_s < visit.end]
    if not lasting:
        return visits
    inner = min(lasting, key=lambda visit: visit.end - visit.start)
    return [
        visit
        for visit in visits
        if not (visit.start <= inner.start and visit.end >= inner.end)
        or visit.end - visit.start < inner.end - inner.start + DAY_S
    ] or visits  # none is left if they have no starts


def _claim(visit: _Visit, now_s: float) -> tuple[bool, float, float, int]:
    if np.isnan(visit.end):
        return True, _BRIEF_S if now_s - visit.start < _STALE_S else -1, visit.start, visit.number
    return now_s < visit.end_from, visit.end - visit.start, visit.start, visit.number
