"""The course of an outcome that a rule defines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.outcomes import reasons
from wardflow.icu.outcomes.follow_up import Course, Floats, course_in_stay
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.rules.book import NEXT_STAY, Book
from wardflow.icu.rules.evaluate import Evaluator
from wardflow.icu.rules.language import Rule
from wardflow.icu.sources.tables import HOUR_S, Tables, numbers

_TRANSFER_S = HOUR_S


def rule_course(tables: Tables, task: IcuTask, book: Book) -> Course:
    """Onset is the first time from admission on at which all the task's conditions are met."""
    rule, evaluator, stays = Rule(all=task.conditions), Evaluator(tables, book), tables.stays
    onset_s, end_s = evaluator.first_met_s(rule), numbers(stays["end_s"])
    if NEXT_STAY in book.names_in(task.conditions):
        course = _course_past_discharge(stays, onset_s)
    else:
        course = course_in_stay(stays, np.where(onset_s <= end_s, onset_s, np.nan), task)
        # What an open stay's last hours amount to depends on hours that have not come yet.
        settled_s = end_s - book.hours_ahead(rule) * HOUR_S
        course = replace(course, followed_s=np.where(course.goes_on, settled_s, course.followed_s))
    unknown = {}
    if task.needed:
        has_none = [np.isnan(evaluator.first_value_s(name)) for name in task.needed]
        unknown[reasons.NOT_MEASURED] = np.all(has_none, axis=0)
    if task.doubts:
        signs_s = [evaluator.first_met_without_s(d.when, d.without, d.within_hours) for d in task.doubts]
        unknown[reasons.NOT_SETTLED] = np.fmin.reduce(signs_s) <= end_s
    unknown = {reason: is_true & np.isnan(onset_s) for reason, is_true in unknown.items()}
    return replace(course, unknown=unknown | course.unknown)


def _course_past_discharge(stays: pa.Table, onset_s: Floats) -> Course:
    followed_s, end_s = numbers(stays["export_end_s"]), numbers(stays["end_s"])
    unknown = {
        reasons.UNDATED: pd.isna(followed_s),
        reasons.OPEN: numbers(stays["is_open"]) == 1,
        reasons.TRANSFERRED: numbers(stays["next_stay_s"]) <= end_s + _TRANSFER_S,
    }
    goes_on, why_cut = np.ones(len(stays), bool), np.full(len(stays), reasons.PAST_THE_EXPORT)
    return Course(1.0 - np.isnan(onset_s), onset_s, followed_s, goes_on, why_cut, unknown)
