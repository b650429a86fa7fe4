"""The accounts of a mapped export's rows, but for those of events, which are counted as they are converted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wardflow.icu.sources.accounts import (
    AFTER_AS_OF,
    NO_CODE,
    NO_ID,
    NO_VALUE,
    REPLACED,
    RETRACTED,
    SET_ASIDE,
    Accounts,
)
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.statics import reasons_not_used
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.mapping import OF_HISTORY
from wardflow.icu.sources.tables import NO_STAY
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.columns import Columns

NOT_A_STAY = "is of a visit that is not taken for a stay"
NO_LABEL = "is outside its stay, is not 0 or 1, or is repeated or contradicted by another row"

_Reasons = dict[str, ArrayLike]


def count_staged(accounts: Accounts, reader: Reader) -> None:
    """Enter what each table's files held, and what staging left out."""
    for name, rows, left_out in reader.staged():
        accounts[name].read += rows + sum(left_out.values())
        accounts[name].left_out.update(left_out)


def count_facts(
    accounts: Accounts,
    names: Sequence[str],
    kept: Columns,
    facts: Columns,
    variables: Sequence[Mapped],
) -> None:
    """`kept` has the stays that are stored, and a fact's `account` is a position among `names`, or -1."""
    for number in np.unique(facts["variable"]):
        own = facts.take(facts["variable"] == number)
        reasons = reasons_not_used(kept, own, variables[number])
        for position in np.unique(own["account"][own["account"] >= 0]):
            rows = np.flatnonzero(own["account"] == position)
            accounts[names[position]].judge(len(rows), {why: true[rows] for why, true in reasons.items()})


def count_other_tables(
    accounts: Accounts, reader: Reader, stays: Stays, kept: Columns, labels: Columns
) -> None:
    """Judge the rows of the tables that hold no events. `kept` and `labels` are what is stored of them."""
    frame = kept.select("patient_number").frame(kept["number"])
    for name, table in reader.layout.tables.items():
        if table.holds in ("events", "deletions", *OF_HISTORY) or name not in accounts:
            continue
        account, rows = accounts[name], reader.columns(table.holds, name).frame()
        # These lack only the deletions that came after the as-of date.
        account.left_out[AFTER_AS_OF] += account.read - account.used - account.left_out.total() - len(rows)
        reasons: _Reasons = {RETRACTED: rows["retracted"]}
        if table.holds == "codes":
            reasons[NO_CODE] = rows["code"].isna()
        elif table.holds == "stays":
            reasons |= _of_stays(rows, stays, frame, reader.clock.as_of_s)
        elif table.holds == "outcomes":
            time = "onset" if "onset" in reader.roles("outcomes", name) else "time"
            reasons |= _of_outcomes(rows, stays.of_rows(rows, time), frame, reader.clock.as_of_s)
        elif table.holds == "labels":
            stored = labels.take(labels["table"] == name).frame()
            reasons |= _of_labels(rows, stays.of_rows(rows, "time"), frame, stored)
        elif table.holds == "specimens":
            is_named = rows["patient"].notna()
            reasons[NO_VALUE] = rows["specimen"].isna()
            reasons |= {why: is_named & true for why, true in _of_patients(rows, stays, frame).items()}
        elif "patient" in rows:
            reasons |= _of_patients(rows, stays, frame)
        account.judge(len(rows), reasons)


def _without_stay(rows: pd.DataFrame, stay: np.ndarray, frame: pd.DataFrame) -> _Reasons:
    return {
        NO_ID: rows["stay"].isna() & rows["patient"].isna(),
        NO_STAY: stay < 0,
        SET_ASIDE: ~np.isin(stay, frame.index),
    }


def _of_stays(rows: pd.DataFrame, stays: Stays, frame: pd.DataFrame, as_of_s: float) -> _Reasons:
    stay = np.maximum(stays.of_rows(rows, "start"), stays.of_rows(rows, "end"))
    is_unknown, reasons = stay < 0, _without_stay(rows, stay, frame)
    return {
        NO_ID: reasons[NO_ID],
        REPLACED: is_unknown & rows["stay"].isin(rows.loc[rows["retracted"], "stay"].dropna()),
        AFTER_AS_OF: is_unknown & (rows["start"] > as_of_s),
        NOT_A_STAY: is_unknown,
        SET_ASIDE: reasons[SET_ASIDE],
    }


def _of_patients(rows: pd.DataFrame, stays: Stays, frame: pd.DataFrame) -> _Reasons:
    patient = stays.patient_numbers(stays.patients.get_indexer(rows["patient"]))
    return {
        NO_ID: rows["patient"].isna(),
        NO_STAY: patient < 0,
        SET_ASIDE: ~np.isin(patient, frame["patient_number"]),
    }


def _of_outcomes(rows: pd.DataFrame, stay: np.ndarray, frame: pd.DataFrame, as_of_s: float) -> _Reasons:
    is_future = np.fmax(rows["available_known"], rows["time"]) > as_of_s
    version = rows.groupby(["night", "updated"], dropna=False, sort=False).ngroup().mask(is_future)
    newest = version.groupby([pd.Series(stay, rows.index), rows["time"]], dropna=False).transform("max")
    return _without_stay(rows, stay, frame) | {AFTER_AS_OF: is_future, REPLACED: version < newest}


def _of_labels(rows: pd.DataFrame, stay: np.ndarray, frame: pd.DataFrame, stored: pd.DataFrame) -> _Reasons:
    place = pd.MultiIndex.from_arrays([stay, rows["time"]])
    is_stored = place.isin(pd.MultiIndex.from_frame(stored[["stay", "at_s"]])) & ~place.duplicated("last")
    return _without_stay(rows, stay, frame) | {NO_LABEL: ~is_stored}
