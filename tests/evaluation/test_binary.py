import json

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from wardflow.evaluation.binary import Ranking, evaluate_binary
from wardflow.evaluation.calibration import Calibrator
from wardflow.evaluation.patient_groups import age_bands
from wardflow.evaluation.subgroups import evaluate_subgroups


def cohort(rows, seed=0):
    rng = np.random.default_rng(seed)
    risks = expit(rng.normal(-1, 1.5, rows))
    return rng.random(rows) < risks, risks


@pytest.mark.parametrize("seed", range(5))
def test_weighted_metrics_with_ties_match_scikit_learn(seed):
    labels, risks = cohort(300, seed)
    risks, weights = risks.round(1), np.random.default_rng(seed).integers(0, 4, 300).astype(float)
    assert Ranking(labels, risks).metrics(weights) == pytest.approx(
        {
            "auroc": roc_auc_score(labels, risks, sample_weight=weights),
            "auprc": average_precision_score(labels, risks, sample_weight=weights),
        }
    )


def test_calibration_matches_scikit_learn():
    labels, risks = cohort(2000)
    overconfident = expit(2 * logit(risks))
    result = evaluate_binary(labels, overconfident, np.arange(2000), resamples=20)
    oracle = LogisticRegression(C=np.inf, tol=1e-9).fit(logit(overconfident)[:, None], labels)
    assert result["calibration_slope"]["value"] == pytest.approx(oracle.coef_.item(), abs=1e-3)
    assert result["brier"]["value"] == pytest.approx(brier_score_loss(labels, overconfident))
    assert Calibrator.fit(labels, logit(overconfident)).slope == pytest.approx(0.5, abs=0.05)


def test_repeating_a_patients_rows_does_not_narrow_the_interval():
    labels, risks = cohort(200)
    once = evaluate_binary(labels, risks, np.arange(200))
    tenfold = evaluate_binary(*(np.repeat(x, 10) for x in (labels, risks, np.arange(200))))
    assert tenfold["auroc"] == pytest.approx(once["auroc"])
    assert once["auroc"]["low"] < once["auroc"]["value"] < once["auroc"]["high"]


@pytest.mark.parametrize("labels", [[], [0] * 30, [1] * 30, [0] * 27 + [1] * 3])
def test_tiny_and_one_class_cohorts_give_json_without_curves(labels):
    result = evaluate_binary(labels, np.linspace(0.1, 0.9, len(labels)), np.arange(len(labels)), resamples=20)
    json.dumps(result, allow_nan=False)
    assert result["curves"] is None and result["cases"] is None


def test_calibrator_stays_finite_and_ordered_when_classes_separate():
    scores = np.linspace(-40, 40, 50)
    risks = Calibrator.fit(scores > 0, scores)(scores)
    assert np.all(np.diff(risks) > 0) and 0 < risks[0] < 0.1 < 0.9 < risks[-1] < 1


def test_subgroups_hide_small_groups_and_match_scikit_learn():
    labels, risks = cohort(400)
    ages = np.r_[np.full(10, 20.0), np.full(385, 70.0), np.full(5, np.nan)]
    (group,) = evaluate_subgroups(labels, risks, np.arange(400), {"age": age_bands(ages)}, resamples=20)
    assert (group["group"], group["patients"]) == ("65 to 79", 385)
    assert group["auroc"]["value"] == pytest.approx(roc_auc_score(labels[10:395], risks[10:395]))
