import numpy as np
import pandas as pd
import pytest

from wardflow.evaluation.alarms import budget_threshold, by_day_of_stay, evaluate_alarm
from wardflow.evaluation.burden import found_by_burden
from wardflow.evaluation.ward import Ward, notifications

TIMING = {"silence_hours": 6, "window_hours": 12}


def alarm(stays, **timing):
    rows = pd.concat(stays)
    return evaluate_alarm(Ward(rows, TIMING | timing), rows["alert"].to_numpy())


def stays(name, count, alerts, onset=np.nan):
    hour = np.arange(1, 25)
    return [
        pd.DataFrame(
            {"hour": hour, "alert": np.isin(hour, alerts), "hours_since_onset": hour - onset}
        ).assign(
            label=(hour >= onset - 6).astype(int), stay_id=f"{name}{number}", patient_id=f"{name}{number}"
        )
        for number in range(count)
    ]


def test_an_alert_silences_its_own_stay_only():
    stay, hour = np.array([0, 0, 0, 0, 0, 1, 1]), np.array([1, 2, 3, 4, 5, 1, 2])
    sent = notifications(stay, hour, np.ones(7, dtype=bool), silence_hours=3)
    assert sent.tolist() == [True, False, False, True, False, True, False]


@pytest.mark.parametrize("silence_hours", [1, 2, 6, 100])
def test_notifications_equal_a_plain_reading(silence_hours):
    random = np.random.default_rng(0)
    stay, hour = np.repeat(range(20), 30), random.integers(1, 4, (20, 30)).cumsum(axis=1).ravel() - 9
    alert, silent_until, expected = random.random(600) < 0.4, {}, []
    for row in np.flatnonzero(alert):
        if hour[row] >= silent_until.get(stay[row], -99):
            expected.append(row)
            silent_until[stay[row]] = hour[row] + silence_hours
    assert np.flatnonzero(notifications(stay, hour, alert, silence_hours)).tolist() == expected


def test_a_clock_shows_by_day_of_stay_and_finds_only_the_late_cases():
    stay, hour = np.divmod(np.arange(60 * 72), 72)
    since_onset = hour + 1 - np.select([stay < 15, stay < 30], [20.0, 70.0], np.nan)
    rows = pd.DataFrame({"stay_id": stay, "patient_id": stay, "hour": hour + 1, "label": since_onset >= -6})
    ward = Ward(rows.assign(hours_since_onset=since_onset), TIMING)
    days = by_day_of_stay(ward, hour, hour >= 48)
    assert [(day["first_day"], day["last_day"], day["patients"]) for day in days] == [
        (1, 1, 60),
        (2, 2, 45),
        (3, None, 45),
    ]
    assert [day["alerting_share"] for day in days] == [0, 0, 1]
    assert [day["found"] and day["found"]["value"] for day in days] == [0, None, 1]
    curves = found_by_burden(ward, rows["label"], {"clock": hour})
    assert (curves["model"][0], curves["model"][-1], curves["comparators"]["clock"][-1]) == (0, 1, 0.5)
    # One alert for each of the 30 cases is all that a perfect score needs.
    needed = 100 * 30 / ((15 * 19 + 15 * 69 + 30 * 72) / 24)
    assert curves["model"] == pytest.approx(np.minimum(np.array(curves["burdens"]) / needed, 1))


def test_a_worked_ward():
    ward = [
        *stays("early", 12, alerts=[2, 12, 13, 19], onset=20),
        *stays("late", 3, alerts=[20], onset=20),
        *stays("stale", 1, alerts=[7], onset=20),
        *stays("false", 6, alerts=[3]),
        *stays("quiet", 18, alerts=[]),
    ]
    result = alarm(ward)
    assert result["sensitivity"]["value"] == pytest.approx(12 / 16)
    assert result["specificity"]["value"] == pytest.approx(18 / 24)
    assert result["precision"]["value"] == pytest.approx(12 / 19)
    assert result["stale_share"]["value"] == pytest.approx(1 / 16)
    days = (16 * 19 + 24 * 24) / 24
    assert result["alerts_per_100_patient_days"]["value"] == pytest.approx(100 * (3 * 12 + 1 + 6) / days)
    assert result["stays_to_review_per_case"]["value"] == pytest.approx(19 / 12)
    assert result["lead_hours_quartiles"] == [8, 8, 8]


def test_small_groups_are_hidden():
    quiet = stays("quiet", 20, alerts=[])
    assert alarm(quiet + stays("case", 10, [10], onset=20)) is None
    few_found = quiet + stays("found", 10, [10], onset=20) + stays("missed", 5, [], onset=20)
    assert alarm(few_found)["lead_hours_quartiles"] is None


def test_lead_times_are_joined_into_bins_of_eleven_patients():
    ward = stays("quiet", 11, alerts=[])
    for lead_h, count in {3: 11, 5: 4, 12: 8, 15: 12, 22: 2, 30: 3}.items():
        ward += stays(f"{lead_h}-", count, alerts=[1], onset=1 + lead_h)
    bins = alarm(ward, window_hours=48)["lead_hours_bins"]
    assert [tuple(found.values()) for found in bins] == [(0, 3, 11), (3, 12, 12), (12, None, 17)]


@pytest.mark.parametrize("budget", [0.1, 30, 200, 1000])
def test_a_budget_gets_the_lowest_threshold_that_keeps_within_it(budget):
    rows = pd.concat(stays("stay", 10, alerts=[]))
    risk = np.random.default_rng(0).random(len(rows)).round(2).clip(0.01, 0.99)

    burden = Ward(rows, TIMING).burden
    alert = risk >= budget_threshold(risk, burden, budget)
    assert burden(alert) <= budget
    assert alert.all() or burden(risk >= risk[~alert].max()) > budget
