"""What a rule gives over each stay of a shard."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.rules.book import Book
from wardflow.icu.rules.language import Bands, Rule
from wardflow.icu.rules.readings import Readings
from wardflow.icu.rules.signals import Signal, Values
from wardflow.icu.sources.tables import HOUR_S, Tables

_TESTS = {
    "above": np.greater,
    "at_least": np.greater_equal,
    "below": np.less,
    "at_most": np.less_equal,
    "points_above": np.greater,
    "points_from": np.greater_equal,
    "points_below": np.less,
}
_LEAST_GAP_HOURS = 2
_DECIMALS = 5
"""Of a rise or a ratio. In binary, 4.1 - 3.8 is less than 0.3."""


class Evaluator:
    """Labels go by when things happened. With `as_known`, a value counts only from when it was available."""

    def __init__(self, tables: Tables, book: Book, *, as_known: bool = False) -> None:
        self._book, self._readings = book, Readings(tables, book.inputs, as_known=as_known)
        self._named: dict[tuple[str, bool], Signal] = {}

    def first_met_s(self, rule: Rule, from_s: NDArray[np.floating] | float = 0) -> NDArray[np.float64]:
        """Each stay's first time, from `from_s` on, at which the condition is met. NaN if there is none."""
        return self.condition(rule).first_met_s(self._readings.stays, from_s)

    def first_value_s(self, name: str) -> NDArray[np.float64]:
        """Each stay's first time with a value of the variable, be it before admission. NaN if there is none."""
        return self._has_value(name).first_met_s(self._readings.stays, -np.inf)

    def first_met_without_s(self, rule: Rule, name: str, within_hours: float) -> NDArray[np.float64]:
        """As `first_met_s`, among the times that have no value of the variable so long before or after them."""
        is_near = self._has_value(name).highest(_seconds(within_hours), _seconds(within_hours))
        met = self.condition(rule).combine(is_near, lambda met, near: (met == 1) & (near != 1))
        return met.first_met_s(self._readings.stays, 0)

    def condition(self, rule: Rule) -> Signal:
        return self.value(rule) if rule.is_condition else self._occurs(str(rule.variable))

    def value(self, rule: Rule) -> Signal:
        found = self._occurs(str(rule.variable)) if rule.is_bare and rule.is_condition else self._tested(rule)
        if rule.sustained_hours:
            gap_hours = rule.max_gap_hours or max(rule.sustained_hours, _LEAST_GAP_HOURS)
            found = found.sustained(_seconds(rule.sustained_hours), _seconds(gap_hours))
        if rule.hours_back or rule.within_next_hours:
            found = found.highest(_seconds(rule.hours_back), _seconds(rule.within_next_hours))
        return found

    def _has_value(self, name: str) -> Signal:
        return self._source(Rule(variable=name)).map(lambda values: ~np.isnan(values))

    def _occurs(self, name: str) -> Signal:
        """A variable's name as a condition: it has a value, and that is no 0 that means "no" or "stopped"."""
        if (derived := self._book.derived.get(name)) and derived.is_condition:
            return self._variable(name)
        entry = self._book.inputs.get(name)
        zero_counts = bool(entry and entry.is_quantity)
        return self._variable(name).map(lambda values: ~np.isnan(values) & ((values != 0) | zero_counts))

    def _tested(self, rule: Rule) -> Signal:
        if rule.first_before:
            met = self._occurs(rule.variable) if rule.variable and not rule.category else self._source(rule)
            return met.first_before(self.condition(rule.first_before), _seconds(rule.over_hours))
        found = self._windowed(rule) if rule.take else self._source(rule)
        if rule.per_kg:
            found = found.combine(self._readings.weight_kg, _ratio)
        if rule.when:
            found = found.combine(
                self.condition(rule.when), lambda number, met: np.where(met == 1, number, np.nan)
            )
        if bands := rule.bands:
            return found.map(lambda values: _points(values, *bands))
        if not rule.bounds:
            return found
        met = found.map(lambda values: _meets(values, rule.bounds))
        # That an infusion is not running is known, whereas a lab that was not measured could be anything.
        return met.or_zero() if self._is_event(rule) else met

    def _source(self, rule: Rule) -> Signal:
        if rule.category:
            return self._readings.signal(str(rule.variable), rule.category)
        if rule.variable:
            looks_low = rule.points_below or rule.below is not None or rule.at_most is not None
            lowest = rule.take == "lowest" if rule.take else bool(looks_low)
            entry = self._book.inputs.get(rule.variable)
            if entry and entry.adds_up:
                return self._readings.amounts(rule.variable).measured_sum(HOUR_S)
            return self._variable(rule.variable, lowest=lowest)
        if rule.not_:
            return self.condition(rule.not_).map(lambda met: 1 - met)
        parts, evaluate, join = next(
            source
            for source in (
                (rule.all, self.condition, _both),
                (rule.any, self.condition, np.fmax),
                (rule.total, self.value, _total),
                (rule.highest, self.value, np.fmax),
                (rule.lowest, self.value, np.fmin),
                (rule.ratio, self.value, _ratio),
            )
            if source[0]
        )
        return reduce(lambda first, second: first.combine(second, join), map(evaluate, parts))

    def _variable(self, name: str, *, lowest: bool = False) -> Signal:
        derived = self._book.derived.get(name)
        key = (name, lowest and not derived)
        if key not in self._named:
            self._named[key] = self.value(derived) if derived else self._readings.signal(name, lowest=lowest)
        return self._named[key]

    def _windowed(self, rule: Rule) -> Signal:
        window_s, is_event = max(_seconds(rule.over_hours), 1), self._is_event(rule)
        if rule.take in ("sum", "rate"):
            amounts = self._readings.amounts(str(rule.variable))
            if not is_event and rule.take == "sum":
                return amounts.measured_sum(window_s)
            if not is_event:
                limits_s = (
                    _seconds(hours) or np.inf for hours in (rule.max_gap_hours, rule.cover_under_hours)
                )
                return amounts.hourly_rate(window_s, *limits_s)
            hours = rule.over_hours if rule.take == "rate" else 1
            return amounts.running_sum(window_s).map(lambda total: total / hours)
        found = self._source(rule)
        entry = self._book.inputs.get(str(rule.variable))
        found = found.or_zero() if entry and entry.kind in ("presence", "interval") else found
        if rule.take in ("rise", "rise_ratio"):
            # A lone reading has not been seen to stay level.
            lowest = found.combine(found.lowest_before(window_s), np.minimum)
            return found.combine(lowest, _rise if rule.take == "rise" else _ratio)
        return {"latest": found.latest, "lowest": found.lowest, "highest": found.highest}[str(rule.take)](
            window_s
        )

    def _is_event(self, rule: Rule) -> bool:
        entry = self._book.inputs.get(str(rule.variable))
        return bool(entry and entry.is_event)


def _seconds(hours: float) -> int:
    return round(hours * HOUR_S)


def _meets(values: Values, bounds: dict[str, float]) -> Values:
    met = np.all([_TESTS[name](values, np.float32(bound)) for name, bound in bounds.items()], axis=0)
    return np.where(np.isnan(values), values, met)


def _points(values: Values, test: str, bands: Bands) -> Values:
    """Those of the furthest cut that the value has passed, and 0 before the first."""
    points = np.where(np.isnan(values), values, 0)
    for cut in sorted(bands, reverse=test == "points_below"):
        points[_TESTS[test](values, np.float32(cut))] = bands[cut]
    return points


def _both(first: Values, second: Values) -> Values:
    return np.where((first == 0) | (second == 0), 0, first * second)


def _total(first: Values, second: Values) -> Values:
    return np.where(np.isnan(first), second, first + np.nan_to_num(second))


def _rise(value: Values, lowest: Values) -> NDArray[np.float64]:
    return np.round(value.astype(float) - lowest, _DECIMALS)


def _ratio(above: Values, below: Values) -> NDArray[np.float64]:
    """To six significant digits, since in binary 2.1 / 0.7 is less than 3."""
    ratio = above.astype(float) / np.where(below == 0, np.nan, below)
    scale = 10.0 ** (_DECIMALS - np.floor(np.log10(np.where(ratio == 0, 1, np.abs(ratio)))))
    return np.round(ratio * scale) / scale
