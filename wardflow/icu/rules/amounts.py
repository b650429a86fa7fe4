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

    def hourly_rate(self, window_s: int, excess_s: float) -> Signal:
        """At each entry, the entries in the window, both ends included, by the time over which they were collected.

        An entry was collected since the one before it, and a stay's first over an hour. There is no rate until
        that time is as long as the window, nor if it is longer by `excess_s` or more.
        """
        first = np.searchsorted(self.at, self.at - window_s)
        is_later = np.diff(stay_of(self.at), prepend=-1) == 0
        collected_s = self.at - np.where(is_later, np.roll(self.at, 1), self.at - HOUR_S)[first]
        rate = self._sum(self.at - window_s, self.at) * HOUR_S / collected_s
        fits = (collected_s >= window_s) & (collected_s < window_s + excess_s)
        return Signal.of_spans(self.at, self.at + 1, np.where(fits, rate, np.nan))

    def _sum(self, first: Moments, last: Moments) -> NDArray[np.float64]:
        so_far = np.append(0, np.cumsum(np.round(self.values.astype(float) * _PARTS).astype(np.int64)))
        until, before = np.searchsorted(self.at, last, side="right"), np.searchsorted(self.at, first)
        return (so_far[until] - so_far[before]) / _PARTS
