"""A shard's variables as signals: by when things happened, for labels, or by when they were known, for features."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.data.masking import is_outside
from wardflow.icu.data.spellings import fits
from wardflow.icu.rules.amounts import Amounts
from wardflow.icu.rules.book import IN_HOSPITAL, IN_ICU, NEXT_STAY, Input
from wardflow.icu.rules.signals import FOREVER_S, Moments, Signal, Values, moments, stay_of
from wardflow.icu.sources.tables import DATED_FACTS, HOUR_S, Tables, dated_facts, numbers, positions


class _Rows(NamedTuple):
    """Usable rows in the order of `at`. An interval includes `until`."""

    at: Moments
    until: Moments
    values: Values


class Readings:
    def __init__(self, tables: Tables, inputs: Mapping[str, Input], *, as_known: bool) -> None:
        self.as_known, self._tables, self._inputs = as_known, tables, inputs
        self.stays = np.arange(len(tables.stays))
        self._read: dict[tuple[str, str | None], _Rows] = {}

    def signal(self, name: str, category: str | None = None, *, lowest: bool = False) -> Signal:
        """Of readings at one time, the highest counts, or the `lowest`. An interval at 0 has no value."""
        entry, (at, until, values) = self._inputs.get(name), self._rows(name, category)
        if entry and entry.kind == "interval":
            # A rate that is charted with no end of its own lasts for an hour, or until the next.
            following = np.append(at, np.iinfo(np.int64).max)[np.searchsorted(at, at, side="right")]
            until = np.where(until == at, np.minimum(at + HOUR_S, following - 1), until)
            at, until, values = (column[values != 0] for column in (at, until, values))
        sign = np.float32(-1 if lowest else 1)
        return Signal.of_highest(at, until + 1, sign * values).map(lambda held: sign * held)

    def amounts(self, name: str) -> Amounts:
        at, _, values = self._rows(name)
        return Amounts(at, values)

    @cached_property
    def weight_kg(self) -> Signal:
        """The latest `weight`, or else `admission_weight`. Before both, a label takes the stay's first weight."""
        weighed = (
            self.signal("weight").latest(FOREVER_S).combine(self.signal("admission_weight"), _first_known)
        )
        return weighed if self.as_known else weighed.combine(weighed.before_first(), _first_known)

    def _rows(self, name: str, category: str | None = None) -> _Rows:
        stays, entry = self._tables.stays, self._inputs.get(name)
        if entry and entry.group != "static":
            if (name, category) not in self._read:
                self._read[name, category] = self._events(entry, category)
            return self._read[name, category]
        from_s, until_s = np.full(len(stays), -np.inf), np.full(len(stays), np.inf)
        values = np.full(len(stays), np.nan, np.float32)
        if name == IN_ICU:
            # While a stay is scored, its end is not known.
            until_s = until_s if self.as_known else numbers(stays["end_s"])
            from_s, values = numbers(stays["start_s"]), np.ones_like(values)
        elif name == IN_HOSPITAL:
            values = np.ones_like(values)
            if "hospital_start_s" in stays.column_names:
                from_s = np.fmax(from_s, np.minimum(numbers(stays["hospital_start_s"]), 0))
        elif name == NEXT_STAY:
            from_s = until_s = numbers(stays["next_stay_s"])
            values[~np.isnan(from_s)] = 1
        elif entry and name in stays.column_names:
            return self._static(entry, category)
        known = np.flatnonzero(~np.isnan(values))
        return _Rows(moments(known, from_s[known]), moments(known, until_s[known]), values[known])

    def _static(self, entry: Input, category: str | None) -> _Rows:
        """The value at admission, and those that were charted later. Each holds until the next."""
        stays = self._tables.stays
        at, values = (
            moments(self.stays, -np.inf),
            _values(stays[entry.name], stays[entry.name], entry, category),
        )
        if DATED_FACTS in stays.column_names:
            facts = dated_facts(stays).filter(pc.field("name") == entry.name)
            at = np.append(at, moments(facts["stay"].to_numpy(), numbers(facts["known_s"])))
            values = np.append(values, _values(facts["number"], facts["category"], entry, category))
        known = np.flatnonzero(~np.isnan(values))
        known = known[np.argsort(at[known], kind="stable")]
        at, following = at[known], np.append(at[known], np.iinfo(np.int64).max)[1:]
        return _Rows(at, np.minimum(following - 1, moments(stay_of(at), np.inf)), values[known])

    @cached_property
    def _variable_and_stay(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return positions(self._tables.events["variable"], list(self._inputs)), self._tables.stay_of_event

    def _events(self, entry: Input, category: str | None) -> _Rows:
        variable, stay = self._variable_and_stay
        chosen = np.flatnonzero(variable == list(self._inputs).index(entry.name))
        events, stay = self._tables.events.take(chosen), stay[chosen]
        values = _values(events["number"], events["category"], entry, category)
        # ">2" is above 2, and "<2" is below it.
        step = np.array([-np.inf, np.inf, np.nan], np.float32)[positions(events["comparator"], ["<", ">"])]
        values = np.where(np.isnan(step) | (entry.kind != "numeric"), values, np.nextafter(values, step))
        is_usable = events["absent_reason"].is_null().to_numpy() & ~np.isnan(values)
        from_s, superseded_s = numbers(events["measured_s"]), numbers(events["superseded_s"])
        if self.as_known:
            # An export that is scored need not reach beyond the stay, so what lies outside it is never a feature.
            first_s, last_s = (numbers(self._tables.stays[name])[stay] for name in ("start_s", "end_s"))
            ended_s = numbers(events["end_s"]) if entry.kind == "interval" else from_s
            is_usable &= ~(ended_s < first_s) & (from_s <= last_s)
            available_s = numbers(events["available_s"])
            from_s = np.where(
                np.isnan(available_s), from_s + 60 * entry.delay_minutes, np.fmax(from_s, available_s)
            )
        is_usable &= ~(superseded_s <= (from_s if self.as_known else np.inf))
        until_s = from_s
        if entry.kind == "interval":
            until_s = np.maximum(from_s, np.nan_to_num(numbers(events["end_s"]), nan=np.inf))
        elif entry.kind == "presence" and not self.as_known:
            # A course of a drug lasts until its end. That may be planned or come later, so only a label uses it.
            until_s = np.fmax(from_s, numbers(events["end_s"]))
        rows = [(column[is_usable]) for column in (moments(stay, from_s), moments(stay, until_s), values)]
        if entry.adds_up:
            # An amount that has been counted is taken back when its amendment arrives.
            amended = is_usable & ~np.isnan(superseded_s)
            undone = moments(stay[amended], superseded_s[amended])
            rows = [np.append(*pair) for pair in zip(rows, (undone, undone, -values[amended]), strict=True)]
        order = np.argsort(rows[0], kind="stable")
        return _Rows(*(column[order] for column in rows))


def _values(number: pa.ChunkedArray, text: pa.ChunkedArray, entry: Input, category: str | None) -> Values:
    """NaN where there is none, or it is implausible. A category is 1 or 0."""
    if entry.kind == "categorical":
        fitting = fits(text, entry.categories[category]) if category else 1
        return np.where(text.is_valid().to_numpy(), fitting, np.nan).astype(np.float32)
    values = numbers(number)
    return np.where(is_outside(values, entry.low, entry.high), np.nan, values).astype(np.float32)


def _first_known(first: Values, second: Values) -> Values:
    return np.where(np.isnan(first), second, first)
