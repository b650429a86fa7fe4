"""A mapped source's outcomes under the configured task.

A prediction at hour t sees what was usable up to and including t. It is positive if onset lies in
(t + gap, t + gap + horizon]. What is not known to be positive or negative is left out, with its reason.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.grid import TaskSpec
from wardflow.icu.outcomes import reasons
from wardflow.icu.outcomes.by_rule import rule_course
from wardflow.icu.outcomes.follow_up import (
    Course,
    Floats,
    Reasons,
    by_text,
    death_course,
    recorded_course,
)
from wardflow.icu.outcomes.recorded import TABLES_CONTRADICT, combine_outcomes, label_events
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.rules.book import Book
from wardflow.icu.sources.tables import (
    COURSE,
    EVENTS,
    HOUR_S,
    OUTCOMES,
    Tables,
    build_table,
    numbers,
    with_columns,
)

STAY_COLUMNS = ("excluded", "early_onset_s", "lost_as")
"""What a task adds to the stays: why one is not in the cohort, an onset that came before the first window, and the
class that a stay would have had by what is recorded, where its follow-up or its record falls short."""
_LOST_CASES = (reasons.NO_ONSET, reasons.DEATH_DISPUTED, reasons.DEATH_UNDATED, reasons.DEATH_NEAR_DISCHARGE)


@dataclass(frozen=True)
class _Labelled:
    label: Floats
    onset_s: Floats
    prediction_s: Floats
    unknown: Reasons
    excluded: Reasons = field(default_factory=dict)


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


def with_task(shard: Tables, task: IcuTask, book: Book, table_names: Sequence[str]) -> Tables:
    """An ingested shard with its outcomes under a settled task, which uses the tables of these names.

    The stays gain `STAY_COLUMNS`, and the only events left are the labels of label files.
    """
    spec = task_spec(task)
    recorded = combine_outcomes(shard.outcomes, table_names) if spec.name == "table" else shard.outcomes
    labels = label_events(shard, table_names) if spec.name == "labels" else EVENTS.empty_table()
    tables = Tables(
        _with_whole_course(shard.stays), labels if spec.name == "labels" else shard.events, recorded
    )
    stays = tables.stays
    if spec.name == "labels":
        found = _from_label_files(tables, spec)
    else:
        found = (_every_hour if spec.hourly else _once)(_course(tables, task, book), stays, spec)
    is_unordered = np.isnan(numbers(stays["stay_number"])) & task.first_stay_only
    why_excluded = _first(_exclusions(stays, task))
    why_unknown = _first({reasons.UNORDERED: is_unordered} | found.unknown)
    if found.excluded:
        why_excluded = why_excluded.fillna(_first(found.excluded).where(why_unknown.isna()))
    reason = why_excluded.fillna(why_unknown)
    is_known = reason.isna().to_numpy()
    onset_s = np.where(found.label == 1, found.onset_s, np.nan)
    known = {"label": found.label, "onset_s": onset_s, "prediction_s": found.prediction_s}
    outcomes = build_table(
        OUTCOMES,
        len(reason),
        stay_id=stays["stay_id"].combine_chunks(),
        unknown_reason=reason,
        observed_until_s=tables.outcomes["observed_until_s"].combine_chunks(),
        **{name: np.where(is_known, values, np.nan) for name, values in known.items()},
    )
    losses = [reason.isin(_LOST_CASES), reason.isin([reasons.LOST, reasons.NOT_KNOWN_ALIVE])]
    added = {
        "excluded": pa.array(why_excluded, pa.string()),
        "early_onset_s": np.where(found.excluded.get(reasons.TOO_EARLY, False), found.onset_s, np.nan),
        "lost_as": np.select(losses, [1, found.label], np.nan),
    }
    columns = {name: pa.array(added[name], from_pandas=True) for name in STAY_COLUMNS}
    return Tables(with_columns(stays, columns), labels, outcomes)


def _with_whole_course(stays: pa.Table) -> pa.Table:
    """The stays that a version of release 0.1.0 stored lack some columns."""
    lacking = (column for column in COURSE if column.name not in stays.column_names)
    return with_columns(stays, {column.name: pa.nulls(len(stays), column.type) for column in lacking})


def _first(found: Reasons) -> pd.Series:
    texts = pd.Series(np.select(list(found.values()), list(found), ""), dtype="str")
    return texts.where(texts != "")


def _exclusions(stays: pa.Table, task: IcuTask) -> Reasons:
    is_open, is_short = numbers(stays["is_open"]) == 1, numbers(stays["end_s"]) < task.min_stay_hours * HOUR_S
    has_died = numbers(stays["earliest_death_s"]) <= numbers(stays["end_s"]) + HOUR_S
    return {
        **by_text(stays["contradiction"].to_pandas()),
        "the patient is under the minimum age": numbers(stays["age"]) < (task.min_age or -np.inf),
        "it is not the patient's first stay": (numbers(stays["stay_number"]) > 1) & task.first_stay_only,
        reasons.DIED_IN_THE_UNIT: has_died & bool(task.at_discharge),
        "it is under the minimum length": is_short & ~is_open,
        reasons.OPEN: is_short & is_open,
    }


def _course(tables: Tables, task: IcuTask, book: Book) -> Course:
    if task.outcome == "death":
        return death_course(tables.stays, task)
    if task.outcome == "table":
        return recorded_course(tables.stays, tables.outcomes, task)
    return rule_course(tables, task, book)


def _together(*found: Reasons) -> Reasons:
    """The reasons of all, in the order in which they first come."""
    joined: Reasons = {}
    for text, where in (item for part in found for item in part.items()):
        joined[text] = joined[text] | where if text in joined else where
    return joined


def _cut_short(course: Course, is_cut: NDArray[np.bool_]) -> Reasons:
    return by_text(pd.Series(course.why_cut, dtype="str").where(is_cut))


def _once(course: Course, stays: pa.Table, spec: TaskSpec) -> _Labelled:
    """A stay counts if its window has closed, whatever happened in it."""
    end_s, at_discharge = numbers(stays["end_s"]), spec.prediction_hour is None
    at_s = end_s if spec.prediction_hour is None else np.full(len(end_s), spec.prediction_hour * HOUR_S)
    opens_s = at_s + spec.gap_hours * HOUR_S
    closes_s = opens_s + (spec.horizon_hours or np.inf) * HOUR_S
    is_short, is_early = end_s < at_s, course.onset_s <= opens_s
    is_cut = (
        course.followed_s < closes_s if spec.horizon_hours else course.goes_on | (course.followed_s < end_s)
    )
    needs_time = bool(spec.horizon_hours or spec.gap_hours or not course.follows_prediction)
    earliest_s = course.onset_s if course.earliest_s is None else course.earliest_s
    in_window = {
        **_cut_short(course, is_cut),
        reasons.NO_ONSET: (course.label == 1) & np.isnan(course.onset_s) & needs_time,
        reasons.DEATH_NEAR_WINDOW_END: (earliest_s < closes_s) & (closes_s < course.onset_s),
    }
    unknown = _together(
        {reasons.OPEN: (is_short | at_discharge) & ~is_early & (numbers(stays["is_open"]) == 1)},
        course.unknown,
        {text: where & ~is_short & ~is_early for text, where in in_window.items()},
    )
    return _Labelled(
        np.where(course.onset_s > closes_s, 0, course.label),
        course.onset_s,
        np.ceil(at_s / HOUR_S) * HOUR_S,
        unknown,
        {reasons.TOO_SHORT: is_short, reasons.TOO_EARLY: is_early},
    )


def _every_hour(course: Course, stays: pa.Table, spec: TaskSpec) -> _Labelled:
    """The last prediction is the last whose window both opens before onset and closes within follow-up."""
    end_s, lead_s = numbers(stays["end_s"]), spec.lead_hours * HOUR_S
    before_onset_s = course.onset_s - spec.gap_hours * HOUR_S - 1
    last_s = np.fmin(np.fmin(end_s, before_onset_s), course.followed_s - lead_s) // HOUR_S * HOUR_S
    is_early = before_onset_s < 0
    # Survivors alone would lose their last hours, so they count as lost, and the cohort is judged by that.
    is_cut = (last_s < 0) | (
        (course.why_cut == reasons.NOT_KNOWN_ALIVE) & (course.followed_s - lead_s < end_s)
    )
    unknown = _together(
        course.unknown,
        {reasons.NO_ONSET: (course.label == 1) & np.isnan(course.onset_s)},
        _cut_short(course, is_cut & ~is_early),
    )
    label = np.where(course.onset_s > last_s + lead_s, 0, course.label)
    return _Labelled(label, course.onset_s, last_s, unknown, {reasons.TOO_EARLY: is_early})


def _from_label_files(tables: Tables, spec: TaskSpec) -> _Labelled:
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
    return _Labelled(label, onset_s, last_s, unknown)
