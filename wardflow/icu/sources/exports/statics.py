"""Facts that hold for a whole stay, such as age or height."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.data.masking import REASONS, USABLE, is_outside
from wardflow.icu.sources.accounts import DISPUTED, REPLACED, SET_ASIDE
from wardflow.icu.sources.tables import RECORDED_ABSENT, coded, reason_column
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.columns import Columns, filled, is_null, masked, text_ranks
from wardflow.tabular.dates import DAY_S, Floats
from wardflow.tabular.groups import Groups, pairs

NEVER_DATED = "is a static fact whose time cannot be read"
AFTER_THE_STAY = "is a static fact that was charted at the end of its stay, or later"
_ALWAYS_KNOWN = ("age", "male")
_ROUNDING_SHARE = 0.02
"""Values this close are one measurement, rounded in two units: 67 in and 170 cm."""


def static_facts(stays: Columns, facts: Columns, variable: Mapped) -> tuple[dict[str, pa.Array], Columns]:
    """The columns of the newest value known at admission, and the values that were charted later.

    Values of one time that disagree give none.
    The later ones have the position of their `stay`, and `known_s` since its start.
    """
    rows = _judged(facts, stays, variable)
    rows = rows.take(rows["left_out"] == "")
    later = rows.take((rows["later_s"] > 0) & (rows["reason"] != REASONS.index(RECORDED_ABSENT)))
    name = np.full(later.rows, variable.name, object)
    later = later.select("stay", "number", "category").assign(known_s=later["later_s"], name=name)
    chosen, at_admission = np.full(stays.rows, -1), np.flatnonzero(rows["later_s"] == 0)
    chosen[rows["stay"][at_admission]] = at_admission
    return _columns(stays, rows.select("number", "category", "reason").at(chosen), variable), later


def _columns(stays: Columns, chosen: Columns, variable: Mapped) -> dict[str, pa.Array]:
    if variable.entry.kind == "categorical":
        return {variable.name: pa.array(chosen["category"], pa.string())}
    worked_out = {"age": _age_years(stays), "hours_in_hospital": stays["hours_in_hospital"]}
    number = filled(chosen["number"], worked_out.get(variable.name, np.nan))
    return {
        variable.name: pa.array(number.astype(np.float32), from_pandas=True),
        reason_column(variable.name): coded(np.where(is_null(number), chosen["reason"], USABLE), REASONS),
    }


def _age_years(stays: Columns) -> Floats:
    """Completed years at admission."""
    years = np.floor(((stays["start"] - stays["birth"]) / DAY_S + 0.75) / 365.25)
    return masked(years, is_null(stays["date_s"]))


def reasons_not_used(stays: Columns, facts: Columns, variable: Mapped) -> dict[str, NDArray[np.bool_]]:
    """For each of a variable's facts, why no stay takes it. A patient's fact is used if one of their stays does."""
    rows, why = _judged(facts, stays, variable), np.full(facts.rows, SET_ASIDE, object)
    for reason in sorted(set(rows["left_out"]), reverse=True):
        why[rows["fact"][rows["left_out"] == reason]] = reason
    return {reason: why == reason for reason in sorted(set(why)) if reason}


def _judged(facts: Columns, stays: Columns, variable: Mapped) -> Columns:
    """Each `fact` with the position of each `stay` that it may be of.

    `later_s` is how long after admission it became known, or 0. `left_out` is empty in at most one row of each
    stay and `later_s`.
    """
    is_patients = (facts["stay"] < 0) & is_null(facts["at_s"])
    own = pairs(facts["stay"], stays["number"])
    of_patients = pairs(np.where(is_patients, facts["patient"], -1), stays["patient_number"])
    fact, stay = map(np.append, own, of_patients)
    rows = facts.take(fact).assign(
        fact=fact, stay=stay, **stays.select("start", "end", "end_given").take(stay)
    )
    known_s = filled(rows["known_s"], -np.inf)
    later_s = np.maximum(known_s - rows["start"], 0)
    rows["later_s"] = np.zeros(rows.rows) if variable.name in _ALWAYS_KNOWN else later_s
    if not rows.rows:
        return rows.assign(left_out=np.empty(0, object))
    period, number, left_out = (
        Groups(stay, rows["later_s"]).number,
        rows["number"],
        np.full(rows.rows, "", object),
    )

    def leave_out(reason: str, where: NDArray[np.bool_]) -> None:
        left_out[where & (left_out == "")] = reason

    def highest(values: NDArray[np.floating], group: NDArray[np.integer] = period) -> NDArray[np.floating]:
        """Among the rows of each one's group that still stand."""
        found, stands = np.full(group.max(initial=-1) + 1, -np.inf), left_out == ""
        np.fmax.at(found, group[stands], values[stands])
        return found[group]

    moment = Groups(stay, rows["at_s"]).number
    night = rows["night"].astype(float)
    leave_out(REPLACED, night < highest(night, moment))
    is_bad = (rows["reason"] != USABLE) | is_outside(number, variable.entry.low, variable.entry.high)
    if variable.name in _ALWAYS_KNOWN:
        ranks = [-is_bad.astype(float), -known_s]
    else:
        leave_out(NEVER_DATED, known_s == np.inf)
        is_over = rows["end_given"] & (known_s >= rows["end"])
        leave_out(AFTER_THE_STAY, is_over & (later_s > 0))
        ranks = [known_s, -is_bad.astype(float)]
    for rank in ranks:
        leave_out(REPLACED, rank < highest(rank))
    if variable.entry.kind == "categorical":
        number = filled(text_ranks(rows["category"]), 0)
    # An age that is repeated beside each event may pass a birthday.
    slack = (
        1 if variable.name == "age" else _ROUNDING_SHARE * np.abs(number) * (variable.entry.kind == "numeric")
    )
    leave_out(DISPUTED, ~is_bad & (highest(np.abs(highest(number) - number) - slack) > 0))
    order = np.lexsort((rows["account"], rows["reason"], number, left_out != "", period))
    leave_out(REPLACED, ~np.isin(np.arange(rows.rows), order[np.diff(period[order], prepend=-1) != 0]))
    return rows.assign(left_out=left_out)
