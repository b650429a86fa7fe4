"""Windows over signals, against loops over every second."""

import numpy as np
import pytest

from wardflow.icu.rules.amounts import Amounts
from wardflow.icu.rules.signals import Signal, moments

STAYS, SECONDS = 3, 90
EVERY_SECOND = moments(np.repeat(np.arange(STAYS), SECONDS), np.tile(np.arange(SECONDS), STAYS))


def spans(seed, values=(0, 1, 2, 3, 4), longest=12):
    """A signal of overlapping spans and single readings, and the same as an array of stays x seconds."""
    random, dense = np.random.default_rng(seed), np.full((STAYS, SECONDS), np.nan)
    stay, start = random.integers(0, STAYS, 30), random.integers(0, SECONDS - longest, 30)
    stop = start + np.where(random.random(30) < 0.6, 1, random.integers(1, longest + 1, 30))
    value = random.choice(values, 30).astype(np.float32)
    for row, first, after, number in zip(stay, start, stop, value, strict=True):
        dense[row, first:after] = np.fmax(dense[row, first:after], number)
    return Signal.of_highest(moments(stay, start), moments(stay, stop), value), dense


def assert_holds(signal, dense, of_second):
    expected = [of_second(row, second) for row in dense for second in range(SECONDS)]
    np.testing.assert_array_equal(signal.at(EVERY_SECOND), expected)


def known(row, first, last):
    window = row[max(first, 0) : last + 1]
    return window[~np.isnan(window)].tolist() or [np.nan]


@pytest.mark.parametrize("seed", range(10))
def test_windows_include_both_ends(seed):
    signal, dense = spans(seed)
    back, ahead = 1 + 2 * seed, seed % 4
    assert_holds(signal, dense, lambda row, t: row[t])
    assert_holds(signal.highest(back, ahead), dense, lambda row, t: max(known(row, t - back, t + ahead)))
    assert_holds(signal.lowest(back), dense, lambda row, t: min(known(row, t - back, t)))
    assert_holds(signal.latest(back), dense, lambda row, t: known(row, t - back, t)[-1])


@pytest.mark.parametrize("seed", range(10))
def test_a_sustained_run_ends_at_a_reading_against_it_or_a_gap(seed):
    signal, dense = spans(seed, values=(0, 1, 1, 1))
    length, gap = 3 + seed, 6

    def lasted(row, now):
        since = now
        for second in range(now - 1, -1, -1):
            if row[second] == 0 or since - second > gap:
                break
            since = second if row[second] == 1 else since
        return row[now] * (now - since >= length)

    assert_holds(signal.sustained(length, gap), dense, lasted)


@pytest.mark.parametrize("seed", range(5))
def test_each_event_pairs_with_the_earliest_before_it(seed):
    (first, dense), (later, later_dense) = (spans(seed + n, values=(1,), longest=1) for n in (0, 100))
    paired = np.zeros_like(dense)
    for stay, second in np.argwhere(np.diff(later_dense == 1, prepend=False) & (later_dense == 1)):
        paired[stay, [t for t in range(max(second - 9, 0), second + 1) if dense[stay, t] == 1][:1]] = 1
    assert paired.any()
    assert_holds(first.first_before(later, 9), paired, lambda row, t: row[t])


def test_a_rate_is_over_the_time_that_its_entries_cover():
    hours, amounts = np.array([1, 2, 4, 5, 12]), np.array([10, 20, 30, 40, 70], np.float32)
    at = moments(np.zeros(5, int), hours * 3600)

    def rates(window_hours, gap_hours=np.inf, cover_hours=np.inf):
        return (
            Amounts(at, amounts).hourly_rate(window_hours * 3600, gap_hours * 3600, cover_hours * 3600).at(at)
        )

    np.testing.assert_allclose(rates(3), [np.nan, np.nan, 50 / 3, 70 / 3, 70 / 7], rtol=1e-6)
    np.testing.assert_allclose(rates(4, gap_hours=2), [np.nan, np.nan, 60 / 4, 90 / 4, np.nan])
    assert np.isnan(rates(3, cover_hours=7)[-1]) and np.isnan(rates(3, gap_hours=1.5)[3])
