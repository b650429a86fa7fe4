import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from wardflow.evaluation.drift import Ranked, Tally, auroc, compare_aurocs, compare_means
from wardflow.evaluation.drift_checks import Baseline
from wardflow.evaluation.drift_observations import Entries, Kind, Observations, Signal

LACTATE = Signal(Kind.VALUE, "lactate")


def habits(rng, patients, rates=(0.3, 0.05), hours=(10, 30)):
    """Patients whose own habit makes their hours depend on one another."""
    chance = np.outer(rng.gamma(0.5, 2, patients), rates).clip(0, 1)
    weights = np.tile(np.array(hours, float), (patients, 1))
    return Tally.of(rng.binomial(hours, chance).astype(float), weights)


def cohort(rng, patients, shift=0.0, stays_each=1, site=None):
    patient = np.repeat(np.arange(patients), stays_each)
    members = pd.DataFrame({"patient": patient, "site": site, "last_hour": np.nan, "is_open": False})
    values = rng.normal(shift, 1, patients)[patient]
    return Observations.gather(members, [(LACTATE, Entries.of(np.arange(len(patient)), values))])


def drifted(baseline, new):
    return [check for check in baseline.check(new) if check.drifted]


@pytest.mark.parametrize("hours", [(10, 30), (10, 0), (2, 60)])
def test_p_values_hold_whatever_the_mix_of_hours(hours):
    rng = np.random.default_rng(0)
    found = [compare_means([(habits(rng, 200, hours=hours), habits(rng, 800))]).p_value for _ in range(400)]
    assert 0.005 < np.mean(np.array(found) < 0.05) < 0.07
    assert np.mean(np.array(found) < 0.002) < 0.01


def test_no_event_in_a_small_cohort_is_about_as_likely_as_the_binomial_says():
    reference = Tally.of((np.arange(5000.0) % 10 == 0)[:, None] * 1.0, np.ones((5000, 1)))
    shift = compare_means([(Tally.of(np.zeros((50, 1)), np.ones((50, 1))), reference)])
    assert 0.3 < shift.p_value / 0.9**50 < 3


def test_the_reference_takes_the_new_data_s_mix_of_strata():
    reference = Tally.of(np.tile([8.0, 1.0], (20, 1)), np.full((20, 2), 10.0))
    new = Tally.of(np.tile([3.0, 0.0], (20, 1)), np.tile([3.0, 1.0], (20, 1)))
    shift = compare_means([(new, reference)])
    assert (shift.new.value, shift.reference.value) == pytest.approx((0.75, 0.75 * 0.8 + 0.25 * 0.1))


def test_auroc_equals_scikit_learn_s_and_its_variance_that_between_cohorts():
    rng, found = np.random.default_rng(1), []
    for _ in range(300):
        patient = np.repeat(np.arange(150), 6)
        label = (patient < 40) & (np.arange(900) % 6 > 1)
        risk = (rng.normal(size=150)[patient] + rng.normal(0, 0.3, 900) + label).round(1)
        weight = rng.uniform(0.5, 2, 900)
        sides = [Ranked(patient[rows], 0 * patient[rows], risk[rows]) for rows in (label, ~label)]
        found.append(auroc(*sides, weight[label], weight[~label]))
    assert found[-1].value == pytest.approx(roc_auc_score(label, risk, sample_weight=weight))
    values, variances = np.array([mean[:2] for mean in found]).T
    assert variances.mean() == pytest.approx(values.var(), rel=0.2)


def test_an_auroc_that_rests_on_late_hours_does_not_fall_in_early_ones():
    rng = np.random.default_rng(2)

    def sides(late_cases, late_controls):
        strata = (rng.random(500) < late_cases).astype(int), (rng.random(5000) < late_controls).astype(int)
        return tuple(
            Ranked(np.arange(len(s)) + 500 * side, s, rng.normal(size=len(s)) + 3 * s - 0.5 * side)
            for side, s in enumerate(strata)
        )

    reference = sides(0.6, 0.1)
    assert compare_aurocs(reference, reference).new.value > 0.8
    assert abs(compare_aurocs(sides(0, 0), reference).difference) < 0.05


def test_a_huge_cohort_raises_no_alarm_over_a_trifle():
    rng = np.random.default_rng(3)
    baseline = Baseline(cohort(rng, 30000))
    trifle = baseline.check(cohort(rng, 30000, shift=0.15))[0]
    assert trifle.p_value < 1e-30
    assert not trifle.drifted
    assert drifted(baseline, cohort(rng, 500, shift=0.5))


def test_many_records_of_few_patients_count_as_few():
    rng = np.random.default_rng(4)
    baseline = Baseline(cohort(rng, 2000))
    assert sum(bool(drifted(baseline, cohort(rng, 30, stays_each=40))) for _ in range(40)) <= 1
    assert baseline.check(cohort(rng, 29, shift=5, stays_each=40)) == []


def test_observations_survive_storage(tmp_path):
    seen = cohort(np.random.default_rng(5), 40, site="A")
    seen.save(tmp_path)
    loaded = Observations.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.members, seen.members)
    np.testing.assert_array_equal(loaded.signals[LACTATE], seen.signals[LACTATE])
