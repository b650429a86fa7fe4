import numpy as np
import pytest
from scipy.stats import binomtest, chi2

from benchmarks.interval_coverage import Cohort, coverage
from wardflow.evaluation.binary import Ranking, ranking_estimates
from wardflow.evaluation.intervals import rate_estimate, share_estimate


@pytest.mark.parametrize(("hits", "count"), [(22, 22), (0, 11), (1, 11), (7, 11), (340, 1000)])
def test_a_share_of_patients_has_the_exact_binomial_interval(hits, count):
    found = share_estimate(np.arange(count) < hits, np.ones(count), np.arange(count))
    assert (found["low"], found["high"]) == pytest.approx(binomtest(hits, count).proportion_ci())


def test_no_event_has_the_exact_poisson_bound():
    found = rate_estimate(np.zeros(20), np.full(20, 0.5), np.arange(20))
    assert (found["low"], found["high"]) == pytest.approx((0, chi2.ppf(0.975, 2) / 2 / 10))


@pytest.mark.slow
def test_the_interval_of_a_high_auroc_covers_it_with_eleven_cases():
    def auroc(rows, hourly):
        return ranking_estimates(Ranking(rows["label"], rows["risk"]), rows["label"], rows["patient_id"], 40)

    found = coverage(Cohort(0.93, 60), 200, auroc)
    assert found["coverage"].min() >= 0.93 and found.loc["auroc", "width"] < 0.3


def test_the_interval_of_a_large_cohort_is_no_wider_than_hanley_and_mcneils():
    rows = Cohort(0.8, 11).draw(np.random.default_rng(0), cases=1000)
    found = ranking_estimates(Ranking(rows["label"], rows["risk"]), rows["label"], rows["patient_id"])[
        "auroc"
    ]
    variance = (0.8 / 1.2 + 2 * 0.64 / 1.8 - 2 * 0.64) / 1000
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * variance**0.5, rel=0.15)
