"""What happened in each stay, and for how long that is known, before any window is applied.

Each kind of outcome has one function here that gives a `Course`.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.outcomes import reasons
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.sources.tables import NOT_LISTED, numbers

Floats = NDArray[np.floating]
Reasons = dict[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class Course:
    label: Floats
    """Whether the outcome is recorded at all."""
    onset_s: Floats
    followed_s: Floats
    """Until when no outcome can have been missed. A later window is left out, whether it has the outcome or not."""
    goes_on: NDArray[np.bool_]
    """Whether a window that lasts for the rest of the stay is still open."""
    why_cut: NDArray[np.str_]
    """The reason to give if a window ends after `followed_s`."""
    unknown: Reasons = field(default_factory=dict)
    earliest_s: Floats | None = None
    """For an onset that is known only to lie between this and `onset_s`."""
    follows_prediction: bool = False
    """Whether an outcome without a time is known to begin after the prediction."""


def by_text(column: pd.Series) -> Reasons:
    """Where each of a column's reasons stands."""
    return {str(text): (column == text).to_numpy() for text in column.dropna().unique()}


def course_in_stay(stays: pa.Table, onset_s: Floats, task: IcuTask) -> Course:
    """Of an outcome that the stay's own values show."""
    is_open = numbers(stays["is_open"])
    is_discharged = np.where(np.isnan(is_open), bool(task.discharge_is_negative), is_open == 0)
    followed_s = np.where(is_discharged & task.ends_at_discharge, np.inf, numbers(stays["end_s"]))
    return Course(1.0 - np.isnan(onset_s), onset_s, followed_s, is_open == 1, _open_or_lost(is_open == 1))


def recorded_course(stays: pa.Table, outcomes: pa.Table, task: IcuTask) -> Course:
    """Of an outcome that a table gives."""
    is_open, end_s = numbers(stays["is_open"]), numbers(stays["end_s"])
    reason, label = outcomes["unknown_reason"].to_pandas(), numbers(outcomes["label"])
    onset_s, until_s = numbers(outcomes["onset_s"]), numbers(outcomes["observed_until_s"])
    lists_cases = task.unlisted == "negative"
    if lists_cases:
        label, reason = np.where(reason == NOT_LISTED, 0, label), reason.where(reason != NOT_LISTED)
    # A list of cases may not have an open stay yet, and keeping only the listed ones would choose by outcome.
    unknown = {reasons.OPEN: (is_open == 1) & (lists_cases | reason.notna().to_numpy())} | by_text(reason)
    followed_s = np.where(
        np.isnan(until_s), np.where((is_open != 1) & task.ends_at_discharge, np.inf, end_s), until_s
    )
    is_complete = (until_s >= end_s) & (is_open == 0) & task.ends_at_discharge
    is_complete &= bool(task.discharge_is_negative or task.hourly)
    is_complete |= until_s <= onset_s  # follow-up ended with the outcome
    return Course(
        label,
        onset_s,
        np.where(is_complete, np.inf, followed_s),
        is_open == 1,
        _open_or_lost(is_open == 1),
        unknown,
        follows_prediction=task.onset_after_prediction,
    )


def death_course(stays: pa.Table, task: IcuTask) -> Course:
    """Of death in hospital or, if a discharge does not end the risk, of any death."""
    doubt, alive_s = stays["death_doubt"].to_pandas(), numbers(stays["alive_until_s"])
    death_s, earliest_s = numbers(stays["death_s"]), numbers(stays["earliest_death_s"])
    known_s = _deaths_known_s(stays, task)
    unknown = {reasons.NO_DATES: np.isnan(known_s) & bool(task.deaths_known_until)}
    if task.ends_at_discharge:
        died = numbers(stays["died_in_hospital"])
        left_s = np.fmax(numbers(stays["hospital_end_s"]), numbers(stays["end_s"]))
        is_late = (known_s < np.where(died == 1, np.fmin(death_s, left_s), left_s)) & bool(
            task.deaths_known_until
        )
        followed_s = np.fmin(np.where(np.isnan(died), alive_s, np.inf), np.where(is_late, known_s, np.inf))
        return Course(
            np.nan_to_num(died),
            np.where(died == 1, death_s, np.nan),
            followed_s,
            np.isnan(died) | is_late,
            np.where(is_late, reasons.DEATHS_NOT_YET_KNOWN, doubt.fillna(reasons.OPEN).to_numpy(str)),
            by_text(doubt.where(np.isnan(died))) | unknown,
            follows_prediction=True,
        )
    is_open, is_dead = numbers(stays["is_open"]) == 1, ~np.isnan(death_s)
    followed_s = np.where(np.isnan(known_s), np.where(is_dead, np.inf, alive_s), known_s)
    why_cut = np.where(np.isnan(known_s), reasons.NOT_KNOWN_ALIVE, reasons.DEATHS_NOT_YET_KNOWN)
    is_doubted = ~is_dead & ~np.isnan(earliest_s)
    return Course(
        is_dead.astype(float),
        death_s,
        np.where(is_doubted, np.fmin(np.nan_to_num(known_s, nan=np.inf), earliest_s - 1), followed_s),
        is_open | is_doubted,
        np.where(is_doubted, doubt.fillna("").to_numpy(str), why_cut),
        {reasons.NO_DEATHS: (doubt == reasons.NO_DEATHS).to_numpy()} | unknown,
        earliest_s,
    )


def _deaths_known_s(stays: pa.Table, task: IcuTask) -> Floats:
    """Until when the export has every death, as the task or else the format says. NaN if neither does."""
    if task.deaths_known_until is None:
        known_s = numbers(stays["deaths_known_s"])
    elif task.deaths_known_until == "always":
        known_s = np.full(len(stays), np.inf)
    else:
        day_end = np.datetime64(task.deaths_known_until, "D") + 1
        known_s = (day_end - stays["start"].to_numpy()) / np.timedelta64(1, "s")
    return np.minimum(known_s, np.nan_to_num(numbers(stays["as_of_s"]), nan=np.inf, posinf=np.inf))


def _open_or_lost(is_open: NDArray[np.bool_]) -> NDArray[np.str_]:
    return np.where(is_open, reasons.OPEN, reasons.LOST)
