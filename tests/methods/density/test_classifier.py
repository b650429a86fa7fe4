import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import multivariate_normal, norm
from sklearn.utils.estimator_checks import check_estimator

from wardflow.methods import DensityClassifier
from wardflow.methods.density.classifier import ABSTAIN, FAMILIES


def two_gaussians(sd=0.5, other_sd=None, size=4000):
    """Samples whose means are exactly 0 and 1, with exactly these deviations."""
    unit = norm.ppf((np.arange(size) + 0.5) / size)
    unit /= unit.std()
    return np.concatenate([sd * unit, 1 + (other_sd or sd) * unit])[:, None], np.repeat([0, 1], size)


def plane(size=200, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1], size)
    return rng.normal(size=(2 * size, 2)) @ [[1, 0.5], [0, 1]] + 2 * labels[:, None], labels


@pytest.mark.parametrize(("priors", "miss"), [((0.5, 0.5), 1), ((0.9, 0.1), 1), ((0.8, 0.2), 10)])
def test_the_threshold_is_where_theory_puts_it(priors, miss):
    model = DensityClassifier("gaussian", priors=priors, loss=[[0, miss], [1, 0]]).fit(*two_gaussians())
    found = brentq(lambda x: model.predict([[x]])[0] - 0.5, -2, 3, xtol=1e-6)
    assert found == pytest.approx(0.5 + 0.25 * np.log(priors[0] / (priors[1] * miss)), abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_error_is_the_bayes_error(family):
    model = DensityClassifier(family, priors="equal", n_starts=1).fit(*two_gaussians(size=1000))
    assert 1 - model.score(*two_gaussians(size=1500)) == pytest.approx(norm.cdf(-1), abs=0.006)


def test_unequal_variances_give_two_thresholds():
    model = DensityClassifier("gaussian").fit(*two_gaussians(0.3, 2))
    assert model.predict([[-3], [0], [3]]).tolist() == [1, 0, 1]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_density_integrates_to_one_and_so_do_its_margins(family):
    model, axis = DensityClassifier(family, n_starts=1).fit(*plane(40)), np.arange(-13, 15, 0.08)
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    density = np.exp(model.log_density(grid)).reshape(len(axis), len(axis), 2)
    np.testing.assert_allclose(density.sum(axis=(0, 1)) * 0.08**2, 1, atol=0.03)
    margin = np.exp(model.log_density(np.column_stack([axis, np.full(len(axis), np.nan)])))
    np.testing.assert_allclose(margin, density.sum(axis=1) * 0.08, atol=0.01)


def test_the_kernel_density_is_the_direct_sum_and_the_gaussian_that_of_greatest_likelihood():
    (rows, labels), (asked, _) = plane(), plane(10, seed=1)
    kernel, own = DensityClassifier("kernel").fit(rows, labels), rows[labels == 1]
    direct = norm.pdf(asked[:, None], own, kernel.densities_[1].bandwidths).prod(axis=2).mean(axis=1)
    np.testing.assert_allclose(np.exp(kernel.log_density(asked)[:, 1]), direct)
    expected = multivariate_normal(own.mean(axis=0), np.cov(own.T, bias=True)).logpdf(asked)
    for model in (DensityClassifier("gaussian"), DensityClassifier("mixture", max_components=1)):
        np.testing.assert_allclose(model.fit(rows, labels).log_density(asked)[:, 1], expected, rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_far_tails_give_numbers_and_an_abstention(family):
    model = DensityClassifier(family, n_starts=1).fit(*two_gaussians(size=300))
    asked = [[-25], [26], [1e300], [0], [1], [np.nan]]
    np.testing.assert_allclose(model.predict_proba(asked).sum(axis=1), 1)
    assert model.decide(asked)[:5].tolist() == [ABSTAIN] * 3 + [0, 1]
    np.testing.assert_allclose(model.predict_proba(asked)[-1], model.priors_)


def test_it_abstains_where_that_has_the_least_loss():
    model = DensityClassifier("gaussian", abstain_loss=0.2).fit(*two_gaussians())
    asked = np.linspace(-1, 2, 61)[:, None]
    doubtful = model.predict_proba(asked).min(axis=1) > 0.2
    assert doubtful.any() and np.array_equal(model.decide(asked) == ABSTAIN, doubtful)


def test_held_out_likelihood_sees_two_modes():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 1)) + rng.choice([-5, 5], (400, 1))
    model = DensityClassifier(n_starts=1).fit(rows, np.arange(400) % 2)
    assert model.density_ == "mixture" and model.held_out_["mixture"] > model.held_out_["gaussian"] + 0.5


def test_repeated_rows_of_one_patient_do_not_shrink_the_bandwidth():
    rows, labels = (np.repeat(part, 20, axis=0) for part in plane(30))
    naive, grouped = (
        DensityClassifier("kernel").fit(rows, labels, groups).densities_[0].bandwidths
        for groups in (None, np.repeat(np.arange(60), 20))
    )
    assert (grouped > 2 * naive).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_units_constant_columns_and_saving_change_nothing(family, tmp_path):
    rows, labels = plane()
    names, other = np.array(["no", "yes"])[labels], np.column_stack([rows * [1e-6, 1e6], np.ones(len(rows))])
    DensityClassifier(family, n_starts=1).fit(other, names).save(tmp_path / "model.json")
    plain = DensityClassifier(family, n_starts=1).fit(rows, names).predict(rows)
    assert (DensityClassifier.load(tmp_path / "model.json").predict(other) == plain).mean() > 0.97


@pytest.mark.parametrize(
    "settings", [{"density": "normal"}, {"priors": [1]}, {"priors": "flat"}, {"loss": [[0, 1]]}]
)
def test_wrong_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        DensityClassifier(**settings).fit(*plane(20))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_classifier():
    check_estimator(DensityClassifier(n_starts=1, max_components=2))
