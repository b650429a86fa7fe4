import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from wardflow.config.governance import Criteria
from wardflow.evaluation.gate import judge_against, judge_alone


def predictions(patients=3000, seed=0):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(-1.5, 1.8, patients))
    ids = np.arange(patients).astype(str)
    columns = {"stay_id": ids, "patient_id": ids, "risk": risk, "alert": risk > 0.5}
    facts = {
        "age": rng.uniform(20, 90, patients),
        "sex": rng.choice(["female", "male"], patients),
        "site": "A",
    }
    time = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(patients), "h")
    return pd.DataFrame(
        {**columns, **facts, "time": time, "label": (rng.random(patients) < risk).astype(int)}
    )


def blurred(rows, noise, where=True, seed=1):
    shift = np.random.default_rng(seed).normal(0, noise, len(rows)) * where
    return rows.assign(risk=expit(logit(rows["risk"]) + shift))


def unmet(findings):
    return [finding.criterion for finding in findings if not finding.passed]


def against(rows, rival, **criteria):
    return judge_against(rows, rival[["stay_id", "risk"]], "icu@1", Criteria(**criteria), latest_too=True)


def test_a_true_risk_passes_and_its_auroc_is_scikit_learns():
    rows = predictions()
    findings = judge_alone(rows, Criteria(), {})
    assert unmet(findings) == []
    assert findings[1].value == pytest.approx(roc_auc_score(rows["label"], rows["risk"]), abs=5e-4)


@pytest.mark.parametrize(
    ("spoil", "criterion"),
    [
        (lambda rows: rows.assign(risk=rows["risk"].to_numpy()[::-1]), "auroc at least 0.7"),
        (lambda rows: rows.assign(risk=expit(4 * logit(rows["risk"]))), "calibration_slope at least 0.5"),
        (lambda rows: rows.assign(risk=rows["risk"] / 5), "observed_over_expected at most 2"),
        (lambda rows: rows.assign(alert=True), "share of false alerts at most 0.35"),
        (lambda rows: rows.head(25), "at least 11 test patients in each class"),
    ],
)
def test_each_fault_breaks_its_criterion(spoil, criterion):
    assert criterion in unmet(judge_alone(spoil(predictions()), Criteria(), {}))


def test_a_named_group_has_its_floor_and_what_cannot_be_judged_fails():
    rows = predictions()
    groups = [{"by": "sex", "group": "Female"}, {"by": "sex", "group": "male"}, {"by": "site", "group": "Z"}]
    criteria = Criteria(subgroups=groups, floors={"utility": 0.3, "typo": 0}, ceilings={})
    findings = judge_alone(blurred(rows, 9, rows["sex"] == "female"), criteria, {"utility": 0.4})
    assert unmet(findings) == [
        "typo at least 0",
        "auroc for sex Female at least 0.7",
        "auroc for site Z at least 0.7",
    ]


def test_an_equal_model_is_not_inferior_and_a_blurred_one_is():
    rows = predictions()
    assert unmet(against(blurred(rows, 0.3), blurred(rows, 0.3, seed=2))) == []
    worse = blurred(rows, 2)
    gain = next(finding for finding in against(worse, rows) if finding.criterion.startswith("auroc gain"))
    expected = roc_auc_score(rows["label"], worse["risk"]) - roc_auc_score(rows["label"], rows["risk"])
    assert not gain.passed and gain.value == pytest.approx(expected, abs=5e-4)


def test_a_gain_on_old_patients_does_not_hide_a_loss_on_new_ones():
    rows = predictions()
    newest = rows.index >= 2000
    failures = unmet(against(blurred(rows, 2, newest), blurred(rows, 2, ~newest)))
    assert failures and all("latest period" in criterion for criterion in failures)


def test_no_shared_patients_and_lost_labels_are_failures():
    rows = predictions()
    assert len(unmet(against(rows, rows.assign(stay_id="other")))) == 2
    several = rows.rename(columns={"risk": "risk_AF", "label": "label_AF"})
    rival = several[["stay_id", "risk_AF"]].assign(risk_MI=0.1)
    assert unmet(judge_against(several, rival, "ecg@1", Criteria(), latest_too=False)) == [
        "predicts all that ecg@1 does"
    ]
