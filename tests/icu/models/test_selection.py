import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from wardflow.evaluation.utility import utility
from wardflow.icu.grid import GridSpec, TaskSpec
from wardflow.icu.models.selection import AlertRule, Selection, select

HOURLY = GridSpec((), (), TaskSpec("sepsis", True, lead_hours=6))
ONCE = GridSpec((), (), TaskSpec("mortality", False, prediction_hour=48))


def validation_rows(trees_noise, gil_noise, rows=4000):
    random = np.random.default_rng(0)
    truth = random.normal(-2, 2, rows)
    label = (random.random(rows) < expit(truth)).astype(int)
    scores = {"trees": trees_noise, "gil": gil_noise, "baseline": 0, "bedside": 5}
    return pd.DataFrame(
        {name: 3 * (truth + random.normal(0, noise, rows)) for name, noise in scores.items()}
    ).assign(
        label=label,
        gain=np.where(label, 1, -0.05),
        hour=np.arange(rows) % 4,
        hours_since_onset=np.nan,
        stay_id=np.arange(rows) // 4,
        patient_id=np.arange(rows) // 4,
    )


@pytest.mark.parametrize(("noise", "shipped"), [((0, 9), "trees"), ((9, 0), "gil"), ((2, 2), "blend")])
def test_the_best_model_ships_but_never_the_baseline(noise, shipped):
    assert select(validation_rows(*noise), HOURLY, AlertRule()).shipped == shipped


def test_a_named_model_ships_even_if_worse():
    assert select(validation_rows(0, 9), HOURLY, AlertRule(), ship="gil").shipped == "gil"


def test_risks_are_calibrated_and_the_threshold_nearly_maximises_utility():
    rows = validation_rows(1, 1)
    for candidate in select(rows, HOURLY, AlertRule()).candidates.values():
        risk, gain = candidate.risk(rows), rows["gain"].to_numpy()
        assert risk.mean() == pytest.approx(rows["label"].mean(), abs=0.002)
        assert utility(gain, candidate.alert(risk)) + 0.01 >= max(
            utility(gain, risk >= level) for level in risk[:300]
        )


def test_once_per_stay_there_are_as_many_alerts_as_cases():
    rows = validation_rows(1, 1)
    candidate = select(rows, ONCE, AlertRule()).candidates["trees"]
    assert candidate.alert(candidate.risk(rows)).sum() == rows["label"].sum()


def test_a_selection_survives_storage(tmp_path):
    selection = select(validation_rows(1, 1), HOURLY, AlertRule())
    selection.save(tmp_path)
    assert Selection.load(tmp_path) == selection


@pytest.mark.parametrize("spec", [HOURLY, ONCE])
def test_an_alert_budget_sets_the_threshold(spec):
    rows, rule = validation_rows(1, 1), AlertRule(budget=12, silence_hours=4)
    candidate = select(rows, spec, rule).candidates["trees"]
    alerts = pd.Series(candidate.alert(candidate.risk(rows)))
    sent = alerts.groupby(rows["stay_id"]).any().sum() * 24 if spec.task.hourly else alerts.sum()
    assert 11.4 <= 100 * sent / len(rows) <= 12


def test_any_other_hourly_task_takes_the_default_budget_and_a_baseline_runs_the_right_way():
    rows, spec = validation_rows(1, 1), GridSpec((), (), TaskSpec("aki", True, 12, horizon_hours=12))
    selection = select(rows.assign(baseline=-rows["baseline"]), spec, AlertRule())
    assert selection.rule.budget == 20 and select(rows, HOURLY, AlertRule()).rule.budget is None
    alerts = pd.Series(selection.candidates["trees"].alert(selection.candidates["trees"].risk(rows)))
    assert 19.4 <= 100 * 24 * alerts.groupby(rows["stay_id"]).any().sum() / len(rows) <= 20
    assert selection.candidates["baseline"].shares == {"baseline": -1}
    certain = rows.assign(trees=rows["label"], gil=rows["label"])
    selection = select(certain, spec, AlertRule())
    shipped = selection.candidates[selection.shipped]
    assert selection.rule.budget > 20 and (shipped.alert(shipped.risk(certain)) == rows["label"]).all()
