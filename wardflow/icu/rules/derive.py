"""Derived variables as hourly values. Training and scoring both come through here."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from wardflow.icu.grid import Variable
from wardflow.icu.rules.book import book_of_formula
from wardflow.icu.rules.evaluate import Evaluator
from wardflow.icu.rules.signals import moments
from wardflow.icu.sources.tables import EVENTS, HOUR_S, Tables, build_table, coded, numbers


def derived_events(tables: Tables, columns: Sequence[Variable]) -> list[pa.Table]:
    """For each column, a row for every hour in which it has a value, from what was available by that hour's end.

    A number is its last value in the hour, and a condition is 1 if it was met at any time in the hour.
    """
    start_s, end_s = numbers(tables.stays["start_s"]), numbers(tables.stays["end_s"])
    first = np.ceil(start_s / HOUR_S)
    hours = (np.ceil(end_s / HOUR_S) - first + 1).astype(np.int64)
    stay = np.repeat(np.arange(len(hours)), hours)
    hour_s = (np.arange(len(stay)) + (first - np.cumsum(hours) + hours)[stay]) * HOUR_S
    # The last hour may end after the stay does, and a row after the stay's end would be masked.
    time_s, ids, found = np.minimum(hour_s, end_s[stay]), tables.stays["stay_id"].to_pylist(), []
    for column in columns:
        book = book_of_formula(column.formula)
        rule = book.derived[column.name]
        signal = Evaluator(tables, book, as_known=True).value(rule)
        values = (signal.highest if rule.is_condition else signal.latest)(HOUR_S - 1).at(
            moments(stay, hour_s)
        )
        rows = np.flatnonzero(~np.isnan(values))
        found.append(
            build_table(
                EVENTS,
                len(rows),
                stay_id=coded(stay[rows], ids),
                measured_s=time_s[rows],
                available_s=time_s[rows],
                variable=coded(np.zeros(len(rows), dtype=int), [column.name]),
                number=values[rows],
            )
        )
    return found
