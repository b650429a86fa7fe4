import numpy as np
import pandas as pd
import pytest

from wardflow.evaluation.alarms import alerts_per_100_days, budget_threshold, evaluate_alarm, notifications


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


def test_a_worked_ward():
    ward = [
        *stays("early", 12, alerts=[12, 13, 19], onset=20),
        *stays("late", 4, alerts=[20], onset=20),
        *stays("false", 6, alerts=[3]),
        *stays("quiet", 18, alerts=[]),
    ]
    result = evaluate_alarm(pd.concat(ward), silence_hours=6)
    assert result["sensitivity"]["value"] == pytest.approx(12 / 16)
    assert result["specificity"]["value"] == pytest.approx(18 / 24)
    assert result["precision"]["value"] == pytest.approx(12 / 18)
    assert result["alerts_per_100_patient_days"]["value"] == pytest.approx(100 * (2 * 12 + 4 + 6) / 40)
    assert result["stays_to_review_per_case"]["value"] == pytest.approx(18 / 12)
    assert result["lead_hours_quartiles"] == [8, 8, 8]


def test_small_groups_are_hidden():
    quiet = stays("quiet", 20, alerts=[])
    assert evaluate_alarm(pd.concat(quiet + stays("case", 10, [1], onset=20)), 6) is None
    few_found = quiet + stays("found", 10, [1], onset=20) + stays("missed", 5, [], onset=20)
    assert evaluate_alarm(pd.concat(few_found), 6)["lead_hours_quartiles"] is None


def test_lead_times_are_joined_into_bins_of_eleven_patients():
    ward = stays("quiet", 11, alerts=[])
    for lead_h, count in {3: 11, 5: 4, 12: 8, 15: 12, 22: 2, 30: 3}.items():
        ward += stays(f"{lead_h}-", count, alerts=[1], onset=1 + lead_h)
    bins = evaluate_alarm(pd.concat(ward), 6)["lead_hours_bins"]
    assert [tuple(found.values()) for found in bins] == [(0, 3, 11), (3, 12, 12), (12, None, 17)]


@pytest.mark.parametrize("budget", [0.1, 30, 200, 1000])
def test_a_budget_gets_the_lowest_threshold_that_keeps_within_it(budget):
    rows = pd.concat(stays("stay", 10, alerts=[]))
    risk = np.random.default_rng(0).random(len(rows)).round(2).clip(0.01, 0.99)

    def burden(alert):
        return alerts_per_100_days(rows, alert, silence_hours=6)

    alert = risk >= budget_threshold(risk, burden, budget)
    assert burden(alert) <= budget
    assert alert.all() or burden(risk >= risk[~alert].max()) > budget
