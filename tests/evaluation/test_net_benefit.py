import numpy as np
import pytest

from wardflow.evaluation.net_benefit import net_benefit


def cohort(rows=2000):
    random = np.random.default_rng(0)
    risk = random.beta(1, 6, rows)
    return random.random(rows) < risk, risk, np.arange(rows) // 2


def test_the_curve_follows_its_definition():
    label, risk, patients = cohort()
    curve = net_benefit(label, risk, patients)
    for p, model, everyone in zip(curve["thresholds"], curve["model"], curve["everyone"], strict=True):
        worth = np.where(label, 1, -p / (1 - p))
        assert model["value"] == pytest.approx(np.mean(worth * (risk >= p)))
        assert everyone == pytest.approx(worth.mean())
        assert model["low"] <= model["value"] <= model["high"]


def test_no_point_rests_on_under_eleven_patients():
    label, risk, patients = cohort(300)
    last = net_benefit(label, risk, patients)["thresholds"][-1]
    assert 11 <= len(set(patients[risk >= last])) < 30
    assert net_benefit(label[:40], risk[:40], patients[:40]) is None
