import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from wardflow.config.document import parse_params
from wardflow.config.governance import Criteria
from wardflow.core.errors import ConfigError
from wardflow.evaluation.binary import evaluate_binary
from wardflow.evaluation.gate import judge_alone
from wardflow.evaluation.gate_rivals import judge_against, judge_beside
from wardflow.evaluation.paired import Comparator, compare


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
    risk = expit(logit(rows["risk"]) + shift)
    return rows.assign(risk=risk, alert=risk > 0.5)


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
        (
            lambda rows: rows.assign(alert=True),
            "share of predictions without the outcome that alert at most 0.35",
        ),
        (lambda rows: rows.assign(alert=False), "share of cases found in time at least 0.05"),
        (
            lambda rows: rows.assign(risk=expit(logit(rows["risk"]) / 3)),
            "calibration_slope not clearly over 2",
        ),
        (lambda rows: rows.assign(risk=0.3), "calibration_slope at least 0.5"),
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
    assert len(unmet(against(rows, rows.assign(stay_id="other")))) == 3
    several = rows.rename(columns={"risk": "risk_AF", "label": "label_AF"})
    rival = several[["stay_id", "risk_AF"]].assign(risk_MI=0.1)
    assert unmet(judge_against(several, rival, "ecg@1", Criteria(), latest_too=False)) == [
        "predicts all that ecg@1 does"
    ]


def test_the_slope_is_the_reports_and_parted_classes_pass_without_one():
    rows = predictions(120)
    reported = evaluate_binary(rows["label"], rows["risk"], rows["patient_id"])["calibration_slope"]["value"]
    assert judge_alone(rows, Criteria(), {})[2].value == pytest.approx(reported, abs=5e-4)
    parted = judge_alone(rows.assign(label=rows["alert"].astype(int)), Criteria(), {})
    assert unmet(parted) == [] and parted[2].value is None


def test_an_equal_auroc_does_not_hide_fewer_cases_with_as_many_alerts():
    rows = predictions()
    misplaced = rows.assign(alert=rows["risk"].between(0.15, 0.45))
    assert unmet(against(misplaced, rows)) == [
        f"finds not clearly fewer cases than icu@1 with as many alerts{period}"
        for period in ("", " in the latest period")
    ]
    assert unmet(against(rows.head(60), rows)) == []
    # A lower threshold finds more cases, which is no merit of the rival.
    assert unmet(against(rows.assign(alert=rows["risk"] > 0.8), rows)) == []


@pytest.mark.parametrize(("patients", "min_cases"), [(3000, 11), (30, 5)])
def test_a_candidate_must_beat_each_baseline_however_few_the_cases(patients, min_cases):
    good = predictions(patients)
    poor = blurred(good, 9)

    def beside(rows, other, **criteria):
        compared = compare(rows, Comparator("bedside", "baseline", other["risk"]), None)
        rows = rows.assign(risk_bedside=other["risk"])
        return unmet(judge_beside(rows, [compared], Criteria(min_cases=min_cases, **criteria)))

    assert beside(good, poor) == beside(poor, good, beat_baselines=False) == []
    assert beside(good, good) == ["a higher auroc than SAPS II"]
    assert beside(poor, good)[1] == "finds no fewer cases than SAPS II with as many alerts"


def test_a_named_score_that_too_few_have_fails_and_age_is_the_baseline_of_last_resort():
    rows = predictions()
    rare = compare(rows, Comparator("apache", "recorded", rows["age"].where(rows.index < 9)), None)
    assert len(unmet(judge_beside(rows, [rare], Criteria()))) == 2
    assert unmet(judge_beside(rows, [], Criteria())) == []
    young = blurred(rows, 2).assign(age=90 - 70 * rows["risk"])
    assert unmet(judge_beside(young, [], Criteria())) == ["a higher auroc than age alone"]


def test_a_verdict_of_an_earlier_release_holds_until_a_criterion_changes():
    recorded = Criteria().model_dump(mode="json", exclude={"beat_baselines", "min_found_share"})
    assert Criteria().is_as(recorded)
    assert not Criteria(beat_baselines=False).is_as(recorded) and not Criteria(margin=1).is_as(recorded)


@pytest.mark.parametrize(
    ("branch", "section", "figure", "wrong"),
    [
        ("icu", {}, "utility", "utilty"),
        ("icu", {"source": {"format": "mimic-iv"}}, "auprc", "utility"),
        ("ecg", {"source": {"format": "files", "path": "ecgs"}}, "macro_auroc", "macro_auc"),
        ("rhythm", {"source": {"format": "wfdb", "path": "strips"}}, "cv_sensitivity", "cv_sensitivty"),
    ],
)
@pytest.mark.parametrize("key", ["floors", "ceilings"])
def test_a_figure_that_the_model_lacks_is_a_wrong_setting(branch, section, key, figure, wrong):
    parse_params({branch: section | {"gate": {key: {figure: 0.5}}}})
    for keys in ({"gate": {key: {wrong: 0.5}}}, {"models": {"other": {"gate": {key: {wrong: 0.5}}}}}):
        with pytest.raises(ConfigError, match=f"gate.{key}: this model has no figure '{wrong}'.*{figure}"):
            parse_params({branch: section | keys})
