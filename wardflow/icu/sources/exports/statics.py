"""Facts that hold for a whole stay, such as age or height."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.data.masking import REASONS, USABLE, is_outside
from wardflow.icu.sources.accounts import DISPUTED, REPLACED, SET_ASIDE
from wardflow.icu.sources.exports.no_rows import once_for_no_rows
from wardflow.icu.sources.exports.stays import age_years
from wardflow.icu.sources.tables import RECORDED_ABSENT, coded, reason_column
from wardflow.icu.sources.variables import Mapped

NEVER_DATED = "is a static fact whose time cannot be read"
AFTER_THE_STAY = "is a static fact that was charted at the end of its stay, or later"
_ALWAYS_KNOWN = ("age", "male")
_ROUNDING_SHARE = 0.02
"""Values this close are one measurement, rounded in two units: 67 in and 170 cm."""


def static_facts(
    frame: pd.DataFrame, facts: pd.DataFrame, variable: Mapped
) -> tuple[dict[str, pa.Array], pd.DataFrame]:
    """The columns of the newest value known at admission, and the values that were charted later.

    Values of one time that disagree give none. The later ones have their `stay`, and `known_s` since its start.
    """
    rows = _judged(facts, frame, variable)
    rows = rows[rows["left_out"] == ""]
    later = rows[(rows["later_s"] > 0) & (rows["reason"] != REASONS.index(RECORDED_ABSENT))]
    later = later[["stay", "number", "category"]].assign(known_s=later["later_s"], name=variable.name)
    chosen = rows[rows["later_s"] == 0].set_index("stay").reindex(frame.index)
    return _columns(frame, chosen, variable), later


def _columns(frame: pd.DataFrame, chosen: pd.DataFrame, variable: Mapped) -> dict[str, pa.Array]:
    if variable.entry.kind == "categorical":
        return {variable.name: pa.array(chosen["category"], pa.string())}
    worked_out = {"age": age_years(frame), "hours_in_hospital": frame["hours_in_hospital"]}
    number = chosen["number"].astype(float).fillna(worked_out.get(variable.name, np.nan))
    reason = chosen["reason"].where(number.isna()).fillna(USABLE).to_numpy(dtype=int)
    return {
        variable.name: pa.array(number.to_numpy(np.float32), from_pandas=True),
        reason_column(variable.name): coded(reason, REASONS),
    }


def reasons_not_used(
    frame: pd.DataFrame, facts: pd.DataFrame, variable: Mapped
) -> dict[str, NDArray[np.bool_]]:
    """For each of a variable's facts, why no stay takes it. A patient's fact is used if one of their stays does."""
    rows = _judged(facts, frame, variable).sort_values("left_out").drop_duplicates("fact")
    why = rows.set_index("fact")["left_out"].reindex(facts.index, fill_value=SET_ASIDE)
    return {reason: (why == reason).to_numpy() for reason in why.unique() if reason}


@once_for_no_rows
def _judged(facts: pd.DataFrame, frame: pd.DataFrame, variable: Mapped) -> pd.DataFrame:
    """Each `fact` with each stay that it may be of.

    `later_s` is how long after admission it became known, or 0. `left_out` is empty in at most one row of each
    stay and `later_s`.
    """
    stays = frame[["patient_number", "start", "end", "end_given"]].rename_axis("stay").reset_index()
    facts = facts.assign(fact=facts.index)
    is_patients = (facts["stay"] < 0) & facts["at_s"].isna()
    of_patients = (
        facts[is_patients].drop(columns="stay").merge(stays, left_on="patient", right_on="patient_number")
    )
    rows = pd.concat([facts[~is_patients].merge(stays, on="stay"), of_patients], ignore_index=True)
    known_s = rows["known_s"].fillna(-np.inf).to_numpy(float)
    later_s = np.maximum(known_s - rows["start"].to_numpy(float), 0)
    rows["later_s"] = 0.0 if variable.name in _ALWAYS_KNOWN else later_s
    period, number, left_out = (
        rows.groupby(["stay", "later_s"]).ngroup().to_numpy(),
        rows["number"].to_numpy(float),
        np.full(len(rows), "", object),
    )

    def leave_out(reason: str, where: NDArray[np.bool_]) -> None:
        left_out[where & (left_out == "")] = reason

    def highest(values: NDArray[np.floating], group: NDArray[np.integer] = period) -> NDArray[np.floating]:
        """Among the rows of each one's group that still stand."""
        found, stands = np.full(group.max(initial=-1) + 1, -np.inf), left_out == ""
        np.fmax.at(found, group[stands], values[stands])
        return found[group]

    moment = rows.groupby(["stay", "at_s"], dropna=False).ngroup().to_numpy()
    night = rows["night"].to_numpy(float)
    leave_out(REPLACED, night < highest(night, moment))
    leave_out(REPLACED, highest(rows["retracted"].to_numpy(float), moment) == 1)
    is_bad = (rows["reason"].to_numpy() != USABLE) | is_outside(
        number, variable.entry.low, variable.entry.high
    )
    if variable.name in _ALWAYS_KNOWN:
        ranks = [-is_bad.astype(float), -known_s]
    else:
        leave_out(NEVER_DATED, known_s == np.inf)
        is_over = rows["end_given"].to_numpy(bool) & (known_s >= rows["end"].to_numpy(float))
        leave_out(AFTER_THE_STAY, is_over & (later_s > 0))
        ranks = [known_s, -is_bad.astype(float)]
    for rank in ranks:
        leave_out(REPLACED, rank < highest(rank))
    if variable.entry.kind == "categorical":
        number = pd.factorize(rows["category"], sort=True)[0].astype(float)
    # An age that is repeated beside each event may pass a birthday.
    slack = (
        1 if variable.name == "age" else _ROUNDING_SHARE * np.abs(number) * (variable.entry.kind == "numeric")
    )
    leave_out(DISPUTED, ~is_bad & (highest(np.abs(highest(number) - number) - slack) > 0))
    order = np.lexsort(
        (rows["account"].to_numpy(), rows["reason"].to_numpy(), number, left_out != "", period)
    )
    leave_out(REPLACED, ~np.isin(np.arange(len(rows)), order[np.diff(period[order], prepend=-1) != 0]))
    return rows.assign(left_out=left_out)
