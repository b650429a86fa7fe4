"""A mapped source's outcomes under the configured task.

A prediction at hour t sees what was usable up to and including t. It is positive if onset lies in
(t + gap, t + gap + horizon]. What is not known to be positive or negative is left out, with its reason.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.grid import TaskSpec
from wardflow.icu.outcomes.recorded import TABLES_CONTRADICT, combine_outcomes, label_events
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.rules.evaluate import rule_onset
from wardflow.icu.sources.tables import (
    EVENTS,
    HOUR_S,
    NOT_LISTED,
    OUTCOMES,
    Tables,
    build_table,
    numbers,
    with_columns,
)
from wardflow.icu.sources.variables import Mapped

OPEN = "the stay is still open"
LOST = "lost to follow-up before the window ends"
TOO_EARLY = "the outcome came before the first window opens"

_Floats = NDArray[np.floating]
_Reasons = dict[str, NDArray[np.bool_]]


@dataclass(frozen=True)
class _Course:
    """What happened, before any window is applied."""

    label: _Floats
    onset_s: _Floats
    followed_s: _Floats  # infinite if no later outcome can have been missed
    unknown: _Reasons


def task_spec(task: IcuTask) -> TaskSpec:
    """Of a settled task."""
    lead_hours = task.gap_hours + (task.horizon_hours or 0) if task.hourly else 0
    return TaskSpec(
        str(task.outcome),
        bool(task.hourly),
        lead_hours,
        task.prediction_hour,
        task.gap_hours,
        task.horizon_hours,
    )


def with_task(
    shard: Tables, task: IcuTask, variables: Sequence[Mapped], table_names: Sequence[str]
) -> Tables:
    """An ingested shard with its outcomes under a settled task, which uses the tables of these names.

    The stays gain `excluded`, and the only events left are the labels of label files.
    """
    spec, by_name = task_spec(task), {variable.name: variable for variable in variables}
    recorded = combine_outcomes(shard.outcomes, table_names) if spec.name == "table" else shard.outcomes
    labels = label_events(shard, table_names) if spec.name == "labels" else EVENTS.empty_table()
    tables = Tables(shard.stays, labels if spec.name == "labels" else shard.events, recorded)
    if spec.name == "labels":
        label, onset_s, prediction_s, unknown, excluded = _from_label_files(tables, spec)
    else:
        course = _course(tables, task, spec, by_name)
        window = _every_hour if spec.hourly else _once
        label, prediction_s, unknown, excluded = window(course, numbers(tables.stays["end_s"]), spec)
        onset_s, unknown = np.where(label == 1, course.onset_s, np.nan), course.unknown | unknown
    why_excluded, why_unknown = _first(_exclusions(tables.stays, task)), _first(unknown)
    why_excluded = why_excluded.fillna(_first(excluded).where(why_unknown.isna()))
    reason = why_excluded.fillna(why_unknown)
    is_known = reason.isna().to_numpy()
    known = {"label": label, "onset_s": onset_s, "prediction_s": prediction_s}
    outcomes = build_table(
        OUTCOMES,
        len(reason),
        stay_id=tables.stays["stay_id"].combine_chunks(),
        unknown_reason=reason,
        observed_until_s=tables.outcomes["observed_until_s"].combine_chunks(),
        **{name: np.where(is_known, values, np.nan) for name, values in known.items()},
    )
    return Tables(
        with_columns(tables.stays, {"excluded": pa.array(why_excluded, pa.string())}), labels, outcomes
    )


def _first(reasons: _Reasons) -> pd.Series:
    found = pd.Series(np.select(list(reasons.values()), list(reasons), ""), dtype="str")
    return found.where(found != "")


def _exclusions(stays: pa.Table, task: IcuTask) -> _Reasons:
    contradiction, is_closed = stays["contradiction"].to_pandas(), numbers(stays["is_open"]) != 1
    return {
        **{str(text): (contradiction == text).to_numpy() for text in contradiction.dropna().unique()},
        "the patient is under the minimum age": numbers(stays["age"]) < (task.min_age or -np.inf),
        "it is not the patient's first stay": (numbers(stays["stay_number"]) > 1) & task.first_stay_only,
        "it is under the minimum length": is_closed
        & (numbers(stays["end_s"]) < task.min_stay_hours * HOUR_S),
    }


def _course(tables: Tables, task: IcuTask, spec: TaskSpec, variables: Mapping[str, Mapped]) -> _Course:
    stays, outcomes = tables.stays, tables.outcomes
    is_open, end_s = numbers(stays["is_open"]), numbers(stays["end_s"])
    forever, unknown = np.full(len(stays), np.inf), {OPEN: is_open == 1}
    ends_risk = task.ends_at_discharge
    if spec.name == "death":
        died, death_s = numbers(stays["died_in_hospital"]), numbers(stays["death_s"])
        followed_s = (
            forever if ends_risk else np.where(np.isnan(death_s), numbers(stays["alive_until_s"]), np.inf)
        )
        unknown["the patient is still in hospital, or the export has no date of death to go by"] = np.isnan(
            died
        )
        label = died if ends_risk else 1.0 - np.isnan(death_s)
        return _Course(label, np.where(label == 1, death_s, np.nan), followed_s, unknown)
    if spec.name == "table":
        reason, label = outcomes["unknown_reason"].to_pandas(), numbers(outcomes["label"])
        if task.unlisted == "negative":
            label, reason = np.where(reason == NOT_LISTED, 0, label), reason.where(reason != NOT_LISTED)
        unknown |= {str(text): (reason == text).to_numpy() for text in reason.dropna().unique()}
        until_s = numbers(outcomes["observed_until_s"])
        reaches_discharge = (
            (until_s >= end_s) & (is_open == 0) & bool(task.discharge_is_negative or spec.hourly) & ends_risk
        )
        followed_s = np.where(np.isnan(until_s), forever if ends_risk else end_s, until_s)
        return _Course(
            label, numbers(outcomes["onset_s"]), np.where(reaches_discharge, np.inf, followed_s), unknown
        )
    onset_s = rule_onset(tables, task.conditions, variables)
    return _Course(
        1.0 - np.isnan(onset_s), onset_s, np.where((is_open == 0) & ends_risk, np.inf, end_s), unknown
    )


def _once(course: _Course, end_s: _Floats, spec: TaskSpec) -> tuple[_Floats, _Floats, _Reasons, _Reasons]:
    at_s = (spec.prediction_hour or 0) * HOUR_S
    opens_s = at_s + spec.gap_hours * HOUR_S
    closes_s = opens_s + (spec.horizon_hours or np.inf) * HOUR_S
    label = np.where(course.onset_s > closes_s, 0, course.label)
    needed_s = closes_s if spec.horizon_hours else end_s
    unknown = {
        "the outcome has no time": (course.label == 1)
        & np.isnan(course.onset_s)
        & bool(spec.horizon_hours or spec.gap_hours),
        LOST: (course.label == 0) & (course.followed_s < needed_s) & (end_s >= at_s),
    }
    excluded = {"it ends before the prediction time": end_s < at_s, TOO_EARLY: course.onset_s <= opens_s}
    return label, np.full(len(label), at_s), unknown, excluded


def _every_hour(
    course: _Course, end_s: _Floats, spec: TaskSpec
) -> tuple[_Floats, _Floats, _Reasons, _Reasons]:
    """The last prediction is the last whose window opens before onset, or closes within follow-up."""
    lead_s = spec.lead_hours * HOUR_S
    limit_s = np.where(
        course.label == 1, course.onset_s - spec.gap_hours * HOUR_S - 1, course.followed_s - lead_s
    )
    last_s = np.fmin(end_s, limit_s) // HOUR_S * HOUR_S
    label = np.where(course.onset_s > last_s + lead_s, 0, course.label)
    unknown = {
        "the outcome has no time": (course.label == 1) & np.isnan(course.onset_s),
        LOST: (course.label == 0) & (last_s < 0),
    }
    return label, last_s, unknown, {TOO_EARLY: (course.label == 1) & (last_s < 0)}


def _from_label_files(tables: Tables, spec: TaskSpec) -> tuple[_Floats, _Floats, _Floats, _Reasons, _Reasons]:
    """Once per stay, its first label counts. Their own definition has set the windows."""
    rows = pd.DataFrame({name: numbers(tables.events[name]) for name in ("measured_s", "number")})
    stay = tables.stay_of_event
    is_disputed = rows.groupby([stay, "measured_s"])["number"].transform("nunique").to_numpy() > 1
    rows["positive_s"] = rows["measured_s"].where(rows["number"] == 1)
    rules = (
        {"number": "max", "measured_s": "max"} if spec.hourly else {"number": "first", "measured_s": "first"}
    )
    found = rows.groupby(stay).agg(rules | {"positive_s": "min"})
    label, last_s, positive_s = found.reindex(range(len(tables.stays))).to_numpy(dtype=float).T
    onset_s = (
        (positive_s // HOUR_S + spec.lead_hours) * HOUR_S if spec.hourly else np.full(len(label), np.nan)
    )
    unknown = {
        "no label falls in it": np.isnan(label),
        TABLES_CONTRADICT: np.isin(np.arange(len(label)), stay[is_disputed]),
    }
    return label, onset_s, last_s, unknown, {"": np.zeros(len(label), bool)}
