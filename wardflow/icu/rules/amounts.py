"""Sums and rates of entries that add up, such as urine."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.rules.signals import Moments, Signal, Values, stay_of
from wardflow.icu.sources.tables import HOUR_S

_PARTS = 1e6
"""Amounts are added as whole millionths, so that a stay's sums do not depend on the stays before it."""


@dataclass(frozen=True)
class Amounts:
    at: Moments
    """Ascending."""
    values: Values

    def running_sum(self, window_s: int) -> Signal:
        """Of what is given or ordered: at all times, and 0 where the window holds no entry."""
        steps = np.unique(np.concatenate([[0], self.at, self.at + window_s]))
        return Signal.of_steps(steps, self._sum(steps - window_s + 1, steps))

    def measured_sum(self, window_s: int) -> Signal:
        """Of what is measured: at each entry, over a window that leaves out its start.

        The first entry, or one after a silence longer than the window, opens a window. Until that is full there is
        no sum, since a part of it would pass for a low total.
        """
        opened = np.maximum.accumulate(np.where(np.diff(self.at, prepend=0) > window_s, self.at, 0))
        due = np.maximum(self.at, opened + window_s - 1)
        return Signal.of_spans(due, due + 1, self._sum(due - window_s + 1, due))

    def hourly_rate(self, window_s: int, gap_s: float, cover_s: float) -> Signal:
        """At each entry, the entries in a window that leaves out its start, by the time of their collection.

        An entry was collected since the one before it. There is no rate until that time is as long as the window,
        nor if it reaches `cover_s`, nor if one of the entries follows a gap of more than `gap_s`.
        """
        at = self.at[np.diff(self.at, prepend=0) != 0]
        is_first = np.diff(stay_of(at), prepend=-1) != 0
        covers_s = np.diff(at, prepend=0)
        # A stay's first entry covers as long as its second, and an hour at most. So it gives no rate by itself.
        covers_s = np.where(is_first, np.minimum(np.roll(covers_s, -1), HOUR_S), covers_s)
        first = np.searchsorted(at, at - window_s, side="right")
        collected_s = at - at[first] + covers_s[first]
        after_gap = np.maximum.accumulate(np.where(~is_first & (covers_s > gap_s), np.arange(len(at)), -1))
        fits = ~is_first & (collected_s >= window_s) & (collected_s < cover_s) & (after_gap < first)
        rate = self._sum(at - window_s + 1, at) * HOUR_S / np.where(fits, collected_s, np.nan)
        return Signal.of_spans(at, at + 1, rate)

    def _sum(self, first: Moments, last: Moments) -> NDArray[np.float64]:
        so_far = np.append(0, np.cumsum(np.round(self.values.astype(float) * _PARTS).astype(np.int64)))
        until, before = np.searchsorted(self.at, last, side="right"), np.searchsorted(self.at, first)
        return (so_far[until] - so_far[before]) / _PARTS
