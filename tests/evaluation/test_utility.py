import numpy as np
import pytest
from scipy.stats import norm

from wardflow.evaluation.utility import alarm_gain, steady_threshold, utility, utility_estimate


def table_value(d, alarm):
    """The Challenge's table, line by line."""
    if d is None:
        return -0.05 if alarm else 0
    if d <= -6:
        return max((d + 12) / 6, -0.05) if alarm else 0
    if d <= 3:
        return (3 - d) / 9 if alarm else -2 * (d + 6) / 9
    return 0


def slow_utility(stays):
    """The Challenge's scorer, from each stay's labels and alarms."""
    observed = never = best = 0
    for labels, alarms in stays:
        onset = list(labels).index(1) + 6 if 1 in labels else None
        for row, alarm in enumerate(alarms):
            d = None if onset is None else row - onset
            observed += table_value(d, alarm)
            never += table_value(d, False)
            best += table_value(d, d is not None and -12 <= d <= 3)
    return (observed - never) / (best - never)


def cohort(seed, stays=60):
    random = np.random.default_rng(seed)
    labels, since_onset = [], []
    for stay in range(stays):
        rows = np.arange(random.integers(1, 60))
        first = random.integers(len(rows)) if stay % 3 == 0 else np.nan
        labels.append((rows >= first).astype(int))
        since_onset.append(rows - first - 6)
    return labels, alarm_gain(np.concatenate(since_onset)), random


@pytest.mark.parametrize("seed", range(10))
def test_utility_equals_the_challenge_table(seed):
    labels, gain, random = cohort(seed)
    share = random.random()
    alarms = [random.random(len(stay)) < share for stay in labels]
    assert utility(gain, np.concatenate(alarms)) == pytest.approx(
        slow_utility(zip(labels, alarms, strict=True))
    )


def test_silence_scores_zero_and_the_best_alarms_one():
    _, gain, _ = cohort(0)
    assert utility(gain, np.zeros(len(gain), dtype=bool)) == 0
    assert utility(gain, gain > 0) == 1


def test_another_lead_time_stretches_the_table():
    hours = np.arange(-20, 8)
    assert alarm_gain(2 * hours, lead_hours=12) == pytest.approx(alarm_gain(hours))


@pytest.mark.parametrize("seed", range(3))
def test_the_steady_threshold_gains_the_most_when_scores_drift(seed):
    _, gain, random = cohort(seed)
    score = (gain + random.normal(size=len(gain))).round(1)
    drifts = norm.ppf(np.linspace(0.005, 0.995, 100), scale=0.3)

    def expected(threshold):
        return np.mean([utility(gain, score + drift >= threshold) for drift in drifts])

    best = max(map(expected, np.arange(-2, 4, 0.1)))
    assert expected(steady_threshold(gain, score, 0.3)) == pytest.approx(best, abs=0.005)


def test_one_score_for_everyone_still_alerts():
    assert steady_threshold(np.array([-1.0, -1.0, 0.5]), np.zeros(3), 0.3) < 0


def test_the_interval_holds_the_value():
    labels, gain, random = cohort(0)
    alert = gain + random.normal(size=len(gain)) > 0.5
    estimate = utility_estimate(gain, alert, np.repeat(range(60), [len(stay) for stay in labels]))
    assert estimate["value"] == pytest.approx(utility(gain, alert))
    assert estimate["low"] < estimate["value"] < estimate["high"]


def test_a_cohort_with_no_case_has_no_utility():
    gain, alert = alarm_gain([np.nan] * 3), np.ones(3, dtype=bool)
    assert utility_estimate(gain, alert, [0, 1, 2])["value"] is None
    with pytest.raises(ValueError, match="no case"):
        utility(gain, alert)
