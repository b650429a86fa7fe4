"""Whether and when each stay's patient died, from every column and date that speaks of it."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.outcomes import reasons
from wardflow.icu.sources.exports.answers import UNCLEAR, UNKNOWN_WORD
from wardflow.tabular.columns import Columns, Mask, filled, first_true, is_filled, is_in, is_null, masked
from wardflow.tabular.dates import DAY_S

_SLACK_S = 1.5 * DAY_S
"""Records of one death differ by this much: a discharge is often entered as the midnight before it."""
_UNCLOSED_S = 30 * DAY_S
"""A death this soon after the last record of an admission that has no end is the end of it."""
_TIMED, _DATED, _BY_DISCHARGE, _UNDATED = range(4)


def without_unknown_words(rows: Columns, others: Columns, patients: Columns) -> Columns:
    """Stays or admissions, with each unknown word under `died` as unclear, or as nothing if the rest settles it.

    A date of death does, and so does any sign that the patient lived on. `others` are the admissions or the stays.
    """
    if not (is_unknown := rows["died"] == UNKNOWN_WORD).any():
        return rows
    is_settled = _is_settled(rows.frame(), others.frame(), patients.frame())
    return rows.assign(died=masked(np.where(is_unknown, UNCLEAR, rows["died"]), is_unknown & is_settled))


def _is_settled(rows: pd.DataFrame, others: pd.DataFrame, patients: pd.DataFrame) -> Mask:
    periods = pd.concat([rows, others], ignore_index=True)
    periods["heard"] = np.fmax(
        periods["start"] - _SLACK_S, periods["end"].where(periods["died"].isin([0, 1]))
    ).mask(periods["start_elapsed"] | periods["end_elapsed"])
    heard_s = rows["patient"].map(periods.groupby("patient")["heard"].max())
    dated = pd.concat(each.loc[each["death"].notna(), "patient"] for each in (periods, patients))
    is_settled = (
        (heard_s >= rows["end"])
        | rows["patient"].isin(pd.concat([dated, patients.loc[patients["died"] == 0, "patient"]]))
        | (rows.get("inpatient", 1) == 0)
    )
    return is_settled.to_numpy()


def deaths(stays: Columns, admissions: Columns, patients: Columns, as_of_s: float, zoneless: bool) -> Columns:
    """For each stay, the span from `death` to `death_known`, its `death_offset` from UTC, and `death_doubt`.

    Where there is doubt, `death` is the earliest that it can have been. `zoneless` says that dates were read as UTC
    beside times that have an offset.
    """
    tables = (stays, admissions, patients)
    named = np.concatenate([rows["patient"][tells_of_death(rows)] for rows in tables])
    chosen = [np.flatnonzero(is_in(rows["patient"], named)) for rows in tables]
    found = Columns(
        death=np.full(stays.rows, np.nan),
        death_known=np.full(stays.rows, np.nan),
        death_offset=np.zeros(stays.rows),
        death_doubt=np.full(stays.rows, None),
    )
    if len(chosen[0]):
        own = [rows.take(some).frame(some) for rows, some in zip(tables, chosen, strict=True)]
        for name, cells in _weighed(own[0], own[1], own[2], as_of_s, zoneless).items():
            found[name][chosen[0]] = cells
    return found


def _weighed(
    stays: pd.DataFrame, admissions: pd.DataFrame, patients: pd.DataFrame, as_of_s: float, zoneless: bool
) -> Columns:
    """`deaths`, for the rows of the patients of whom a death is told."""
    said = _for_each_stay(stays, admissions, patients)
    if zoneless:
        is_date = (said["rank"] == _DATED) & (said["offset"] == 0)
        said["offset"] = said["offset"].mask(
            is_date, stays["start_offset"].reindex(said["own"]).fillna(0).to_numpy()
        )
        for name in ("earliest", "from", "to"):
            said[name] -= said["offset"].where(is_date, 0)
    # A record with no time is of the same death as those that have one.
    is_later = (said["to"].fillna(said.groupby("own")["to"].transform("min")) > as_of_s) | (
        said["from"] > as_of_s
    )
    said = said[~is_later]
    best = said.sort_values(["rank", "to"], ascending=[True, False]).drop_duplicates("own").set_index("own")
    best = best.reindex(stays.index)
    all_of = said.groupby("own").agg(
        latest=("earliest", "max"), soonest=("to", "min"), first=("from", "min"), unclear=("unclear", "max")
    )
    all_of = all_of.reindex(stays.index)
    admitted_s, left_alive_s = _seen_alive(stays, admissions)
    is_denied = stays["patient"].isin(patients.loc[patients["died"] == 0, "patient"])
    is_disputed = best["rank"].notna() & (
        all_of["unclear"].eq(True)
        | (np.fmax(np.fmax(all_of["latest"], admitted_s), stays["alive"]) > all_of["soonest"] + _SLACK_S)
        | (left_alive_s >= best["to"])
        | is_denied
        | (stays["open"] == 1)
        | (stays["hospital_open"] == 1)
        | ((stays["died"] == 1) & (stays["hospital_died"] == 0))
    )
    doubt = first_true(
        {
            reasons.DEATH_DISPUTED: is_disputed.to_numpy(),
            reasons.DEATH_UNDATED: (best["rank"] == _UNDATED).to_numpy(),
        }
    )
    # With no time at all, the patient was alive when last admitted.
    earliest_s = all_of["first"].fillna(admitted_s).fillna(-np.inf).where(best["rank"].notna())
    return Columns(
        death=np.where(is_null(doubt), best["from"], earliest_s),
        death_known=best["to"].to_numpy(),
        death_offset=best["offset"].fillna(0).to_numpy(),
        death_doubt=doubt,
    )


def death_columns(stays: Columns) -> dict[str, Any]:
    """The columns of `COURSE` that tell of death, for stays that have their bounds."""
    death_s, doubt, flag = stays["death"], stays["death_doubt"], stays["hospital_died"]
    has_death, has_discharge = is_filled(death_s), is_filled(stays["hospital_end"])
    left_s = np.fmax(stays["hospital_end"], stays["end"])
    has_left = has_discharge | is_null(stays["is_open"]) | (stays["hospital_open"] == 0)
    # A discharge is often dated to the day only, so a death on that day counts as in hospital.
    day_s = np.floor((death_s + stays["death_offset"]) / DAY_S) * DAY_S - stays["death_offset"]
    by_date = np.where(stays["is_elapsed"], death_s, day_s) <= left_s
    has_no_end = has_death & ~has_discharge & is_filled(stays["is_open"])
    is_yes = ((flag == 1) | (stays["died"] == 1)) & (doubt != reasons.DEATH_DISPUTED)
    is_yes |= (
        is_null(flag)
        & is_null(doubt)
        & (by_date | (has_no_end & ~has_left & (death_s <= left_s + _UNCLOSED_S)))
    )
    is_no = has_left & (flag == 0) & (~(death_s <= left_s) | (doubt == reasons.DEATH_UNDATED))
    is_near = (stays["day_is_unsure"] & (death_s <= left_s + DAY_S)) | (stays["lacks_admission"] & has_death)
    is_no |= has_left & is_null(flag) & stays["records_deaths"] & ~by_date & ~has_no_end & ~is_near
    why_open = first_true(
        {
            reasons.NO_DEATHS: ~stays["records_deaths"] & ~has_death,
            reasons.DEATH_DISPUTED: stays["hospital_open"] == UNCLEAR,
            reasons.DEATH_NEAR_DISCHARGE: has_left & has_death,
        }
    )
    why_open[is_yes | is_no] = None
    is_spanned = is_yes & (stays["death_known"] > death_s)
    latest_s = np.where(is_spanned, np.fmin(stays["death_known"], left_s), stays["death_known"])
    latest_s = masked(latest_s, is_filled(doubt))
    earliest_s = np.where(is_spanned, latest_s, death_s) - stays["start"]
    return {
        "death_s": latest_s - stays["start"],
        "earliest_death_s": np.where(earliest_s == -np.inf, 0, earliest_s),
        "died_in_hospital": pa.array(is_yes, mask=~(is_yes | is_no)),
        "death_doubt": filled(doubt, why_open),
        "alive_until_s": np.fmax(left_s, stays["alive"]) - stays["start"],
    }


def tells_of_death(rows: Columns) -> Mask:
    """Whether each row says that its patient died, or may mean that."""
    return is_filled(rows["death"]) | rows["death_bad"] | (rows["died"] > 0)


def _for_each_stay(stays: pd.DataFrame, admissions: pd.DataFrame, patients: pd.DataFrame) -> pd.DataFrame:
    """Every record of a death, with the stay that it bears on as `own`.

    A date holds for all of a patient's stays. A time since admission holds only for the stay that it counts from.
    """
    version = patients.groupby(["night", "updated"], dropna=False, sort=False).ngroup()
    version = version[patients["death"].notna() | patients["death_bad"] | patients["died"].notna()]
    newest = version == version.groupby([patients["patient"], patients["table"]]).transform("max")
    patients = patients.loc[newest.index[newest]]
    only = stays[~stays["patient"].duplicated(keep=False)].reset_index().set_index("patient")["index"]
    around = stays["admission_row"].dropna()
    records = pd.concat(
        [
            _records(stays).assign(source=lambda rows: rows.index),
            _records(admissions).join(pd.Series(around.index, around.astype(int), name="source")),
            _records(patients).join(only.rename("source"), on="patient"),
        ]
    )
    said = records.merge(stays[["patient", "is_elapsed", "start"]].reset_index(names="own"), on="patient")
    is_shared = said["elapsed"] & (said["source"] != said["own"])
    said = said[~(is_shared & (said["source"].notna() | (said["rank"] >= _BY_DISCHARGE)))]
    times = ["earliest", "from", "to"]
    said[times] = said[times].add(said["start"].where(said["elapsed"] & ~said["is_elapsed"], 0), axis=0)
    is_lost = (said["elapsed"] & said["source"].isna()) | (said["is_elapsed"] & ~said["elapsed"])
    said.loc[is_lost, times], said.loc[is_lost, "rank"] = np.nan, _UNDATED
    return said


def _records(rows: pd.DataFrame) -> pd.DataFrame:
    """Each date of death, and each yes. A death lies between `earliest` and `to`, and likely after `from`."""
    dated, flagged = (
        rows[rows["death"].notna()],
        rows[(rows["died"] > 0) | (rows["death_bad"] & rows["death"].isna())],
    )
    period = flagged.reindex(
        columns=["start", "end_from", "end", "end_offset", "start_elapsed", "end_elapsed"]
    )
    has_end = (flagged["died"] == 1) & period["end"].notna()
    by_date = {
        "patient": dated["patient"],
        "earliest": dated["death"],
        "from": dated["death"],
        "to": dated["death_known"],
        "offset": dated["death_offset"],
        "elapsed": dated["death_elapsed"].eq(True),
        "rank": np.where(dated["death_known"] > dated["death"], _DATED, _TIMED),
        "unclear": False,
    }
    by_flag = {
        "patient": flagged["patient"],
        "earliest": period["start"],
        "from": period["end_from"].where(has_end, period["start"]),
        "to": period["end"].where(has_end),
        "offset": period["end_offset"],
        "elapsed": period["end_elapsed"].eq(True)
        | flagged.get("is_elapsed", period["start_elapsed"]).eq(True),
        "rank": np.where(has_end, _BY_DISCHARGE, _UNDATED),
        "unclear": flagged["died"] == UNCLEAR,
    }
    return pd.concat([pd.DataFrame(by_date), pd.DataFrame(by_flag)])


def _seen_alive(stays: pd.DataFrame, admissions: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """For each stay, when its patient was last admitted, and last left alive.

    Other visits than an inpatient's are often billed or closed after a death.
    """
    inpatient = admissions[(admissions["inpatient"] != 0) & ~admissions["start_elapsed"]]
    periods = pd.concat([stays[~stays["is_elapsed"]], inpatient])
    left = periods["end_from"].where(periods["died"] == 0).groupby(periods["patient"]).max()
    admitted = periods["start"].where(periods["stay"].notna() | (periods["inpatient"] == 1))
    own_s = np.fmax(
        stays["end_from"].where(stays["died"] == 0), stays["hospital_end"].where(stays["hospital_died"] == 0)
    )
    last = pd.DataFrame({"admitted": admitted.groupby(periods["patient"]).max(), "left": left})
    last = last.reindex(stays["patient"]).set_axis(stays.index)
    return last["admitted"].mask(stays["is_elapsed"], stays["start"]), last["left"].mask(
        stays["is_elapsed"], own_s
    )
