"""Values that change in steps, for all stays of a shard at once, and windows over them.

A moment is one integer that holds a stay and a second, so sorting moments sorts by stay and then by time, and no
window reaches another stay. Time is in whole seconds: a reading lasts for its second, and then nothing is known.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Moments = NDArray[np.int64]
Values = NDArray[np.float32]

FOREVER_S = 2**33
_TIME_BITS = 40
_ADMISSION = 2 ** (_TIME_BITS - 1)


def moments(stay: NDArray[np.integer], time_s: ArrayLike) -> Moments:
    seconds = np.clip(time_s, -FOREVER_S, FOREVER_S).astype(np.int64)
    return (stay.astype(np.int64) << _TIME_BITS) + _ADMISSION + seconds


def stay_of(at: Moments) -> NDArray[np.int64]:
    return at >> _TIME_BITS


def time_s_of(at: Moments) -> NDArray[np.int64]:
    return (at & (2**_TIME_BITS - 1)) - _ADMISSION


@dataclass(frozen=True)
class Signal:
    """`values[i]` holds from `starts[i]` until just before the next start. NaN is unknown; a condition is 1 or 0."""

    starts: Moments
    values: Values

    @classmethod
    def of_steps(cls, starts: Moments, values: ArrayLike) -> "Signal":
        """From ascending starts, the first of which is 0. Steps that change nothing are dropped."""
        held = np.asarray(values, np.float32)
        is_known = ~np.isnan(held)
        changes = np.append(True, (held[1:] != held[:-1]) & (is_known[1:] | is_known[:-1]))
        return cls(starts[changes], held[changes])

    @classmethod
    def of_spans(cls, starts: Moments, stops: Moments, values: ArrayLike) -> "Signal":
        """From ascending spans, each of which ends just before its stop, or where the next starts."""
        steps, held = (
            np.zeros(2 * len(starts) + 1, np.int64),
            np.full(2 * len(starts) + 1, np.nan, np.float32),
        )
        steps[1::2], steps[2::2], held[1::2] = starts, stops, values
        lasts = np.append(steps[:-1] < steps[1:], True)
        return cls.of_steps(steps[lasts], held[lasts])

    @classmethod
    def of_highest(cls, starts: Moments, stops: Moments, values: Values) -> "Signal":
        """From spans in any order. Where they overlap, the highest counts.

        Each span is two blocks of 2^k steps, and each round hands the blocks' values down to their halves.
        """
        steps = _merged(starts, stops)
        first, after = np.searchsorted(steps, starts), np.searchsorted(steps, stops)
        level, held = np.frexp(after - first)[1] - 1, np.full(len(steps), np.nan, np.float32)
        for k in range(level.max(initial=-1), -1, -1):
            held[2**k :] = np.fmax(held[2**k :], held[: -(2**k)])
            here = np.flatnonzero(level == k)
            np.fmax.at(held, first[here], values[here])
            np.fmax.at(held, after[here] - 2**k, values[here])
        return cls.of_steps(steps, held)

    def at(self, when: Moments) -> Values:
        return self.values[np.searchsorted(self.starts, when, side="right") - 1]

    def map(self, function: Callable[[Values], ArrayLike]) -> "Signal":
        return Signal.of_steps(self.starts, function(self.values))

    def combine(self, other: "Signal", function: Callable[[Values, Values], ArrayLike]) -> "Signal":
        steps = _merged(self.starts, other.starts)
        return Signal.of_steps(steps, function(self.at(steps), other.at(steps)))

    def or_zero(self) -> "Signal":
        return self.map(np.nan_to_num)

    def latest(self, back_s: int) -> "Signal":
        """The newest value in the window, which includes both its ends."""
        starts, stops, values = self._known()
        return Signal.of_spans(starts, stops + back_s, values)

    def before_first(self) -> "Signal":
        """Each stay's first value, at all times before it."""
        starts, _, values = self._known()
        stay, first = np.unique(stay_of(starts), return_index=True)
        return Signal.of_spans(moments(stay, -FOREVER_S), starts[first], values[first])

    def highest(self, back_s: int, ahead_s: int = 0) -> "Signal":
        """The highest value in the window, which includes both its ends."""
        starts, stops, values = self._known()
        return Signal.of_highest(np.maximum(starts - ahead_s, 0), stops + back_s, values)

    def lowest(self, back_s: int) -> "Signal":
        return self.map(np.negative).highest(back_s).map(np.negative)

    def lowest_before(self, back_s: int) -> "Signal":
        """The lowest value in a window that leaves out its end."""
        starts, stops, values = self.lowest(back_s - 1)._known()
        return Signal.of_spans(starts + 1, stops + 1, values)

    def sustained(self, length_s: int, gap_s: int) -> "Signal":
        """Of a condition: met once it has been met for so long, with no reading against it and no longer gap."""
        starts, stops, met = self._known()
        goes_on = (met[:-1] == 1) & (starts[1:] - stops[:-1] < gap_s)
        since = np.maximum.accumulate(np.where(np.append(False, goes_on), 0, starts))
        starts = np.maximum(starts, since + length_s)
        lasts = (met == 1) & (starts < stops)
        return Signal.of_spans(starts[lasts], stops[lasts], 1).combine(
            self, lambda run, now: np.fmax(run, 0 * now)
        )

    def first_before(self, later: "Signal", back_s: int) -> "Signal":
        """Of two conditions: for each start of `later`, the first second in the window before it that meets this."""
        ends = later.starts[later.values == 1]
        first = self._next_met(ends - back_s)
        first = np.unique(first[first <= ends])
        return Signal.of_spans(first, first + 1, 1).or_zero()

    def first_met_s(self, stay: NDArray[np.integer], from_s: ArrayLike) -> NDArray[np.float64]:
        """Of a condition: each stay's first time, from `from_s` on, at which it is met. NaN if there is none."""
        first = self._next_met(moments(stay, from_s))
        return np.where(stay_of(first) == stay, time_s_of(first), np.nan)

    def _next_met(self, opens: Moments) -> Moments:
        met = np.append(self.starts[self.values == 1], np.iinfo(np.int64).max)
        return np.where(self.at(opens) == 1, opens, met[np.searchsorted(met, opens)])

    def _known(self) -> tuple[Moments, Moments, Values]:
        is_known = ~np.isnan(self.values)
        return self.starts[is_known], np.append(self.starts[1:], 2**62)[is_known], self.values[is_known]


def _merged(*parts: Moments) -> Moments:
    """Their distinct moments and 0, in order. A stable sort merges ascending runs in linear time."""
    every = np.sort(np.concatenate([np.zeros(1, np.int64), *parts]), kind="stable")
    return every[np.append(True, every[1:] != every[:-1])]
