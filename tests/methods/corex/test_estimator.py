import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import toeplitz
from scipy.stats import multivariate_normal, norm, rankdata
from sklearn.covariance import LedoitWolf
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_set_output_transform_pandas,
    parametrize_with_checks,
)

from wardflow.methods.corex import margins, selection
from wardflow.methods.corex.estimator import FewerFactorsWarning, LinearCorex
from wardflow.methods.corex.stability import cluster_stability
from wardflow.methods.corex.synthetic import modular_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
KINDS = ["standard", "outliers", "empirical"]


def with_gaps(table, share, seed=1):
    return np.where(np.random.default_rng(seed).random(table.shape) < share, np.nan, table)


def smooth_series(n_rows, n_variables):
    covariance = toeplitz(0.9 ** np.arange(n_variables))
    return np.random.default_rng(0).standard_normal((n_rows, n_variables)) @ np.linalg.cholesky(covariance).T


@parametrize_with_checks([LinearCorex(max_factors=2, n_folds=2), LinearCorex(2, gaussianize="empirical")])
@pytest.mark.filterwarnings("ignore::wardflow.methods.corex.estimator.FewerFactorsWarning")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check", [check_dataframe_column_names_consistency, check_set_output_transform_pandas]
)
def test_scikit_learn_checks_of_data_frames(check):
    check("LinearCorex", LinearCorex(2))


@pytest.mark.parametrize(("block", "snr", "expected"), [(8, 1.0, 3.347953), (32, 0.1, 1.614841)])
@pytest.mark.parametrize(("covariance", "error"), [("modular", 2e-3), ("blended", 3e-3)])
def test_an_exactly_modular_table_reaches_its_total_correlation(block, snr, expected, covariance, error):
    share = snr / (1 + snr)
    target = np.kron(np.eye(2), np.full((block, block), share)) + (1 - share) * np.eye(2 * block)
    noise = np.random.default_rng(0).standard_normal((500, 2 * block))
    white = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(500)
    model = LinearCorex(2, covariance=covariance).fit(white @ np.linalg.cholesky(target).T)
    assert model.tc_ == pytest.approx(expected, abs=1e-5)
    assert model.tc_ == pytest.approx(-0.5 * np.linalg.slogdet(target)[1], abs=1e-5)
    np.testing.assert_allclose(model.correlations_.max(axis=0), np.sqrt(share), atol=1e-3)
    np.testing.assert_allclose(model.tcs_, expected / 2, atol=1e-3)
    np.testing.assert_allclose(model.get_covariance(), target, atol=error)


@pytest.mark.parametrize("shape", [(200, 24), (40, 120), (100, 3000)])
def test_column_scale_sign_and_order_change_nothing(shape):
    table, _ = modular_table(*shape, 4, 1.0)
    rng = np.random.default_rng(1)
    order = rng.permutation(shape[1])
    changed = table * rng.choice([-1, 1], shape[1]) * 10 ** rng.uniform(-6, 6, shape[1])
    first, second = (
        LinearCorex(4).fit(table),
        LinearCorex(4).fit(changed[:, order] + changed.std(axis=0)[order]),
    )
    assert second.tc_ == pytest.approx(first.tc_, rel=1e-5)
    assert (second.labels_ == first.labels_[order]).all()


@pytest.mark.parametrize("shape", [(200, 24), (40, 120)])
def test_scores_have_the_stated_correlations_and_factors_are_sorted(shape):
    table, _ = modular_table(*shape, 4, 1.0, uneven=True)
    model = LinearCorex(4).fit(table)
    z = (table - table.mean(axis=0)) / table.std(axis=0)
    np.testing.assert_allclose(model.transform(table), z @ model.components_.T, atol=1e-10)
    np.testing.assert_allclose(model.transform(table).T @ z / len(z), model.correlations_, atol=1e-10)
    assert (model.labels_ == model.mutual_information_.argmax(axis=0)).all()
    assert (np.diff(model.tcs_) <= 0).all()


@pytest.mark.parametrize("covariance", ["modular", "blended"])
@pytest.mark.parametrize("smooth", [False, True])
def test_low_rank_algebra_matches_dense(covariance, smooth):
    table = smooth_series(90, 60) if smooth else modular_table(90, 60, 4, 2.0, uneven=True)[0]
    train, test = table[:40], table[40:]
    model = LinearCorex(4, covariance=covariance).fit(train)
    dense = model.get_covariance()
    np.testing.assert_allclose(np.diag(dense), train.var(axis=0))
    assert np.linalg.eigvalsh(dense).min() > 0
    np.testing.assert_allclose(model.get_precision() @ dense, np.eye(60), atol=1e-9)
    np.testing.assert_allclose(
        model.covariance_model_.solve(test), np.linalg.solve(dense, test.T).T, rtol=1e-6
    )
    expected = multivariate_normal(train.mean(axis=0), dense).logpdf(test)
    np.testing.assert_allclose(model.score_samples(test), expected, rtol=1e-9)
    assert model.score(test) == pytest.approx(expected.mean())


def test_likelihood_integrates_out_what_is_missing():
    table, _ = modular_table(100, 12, 2, 2.0, uneven=True)
    model = LinearCorex(2).fit(table)
    rows, dense = with_gaps(table[:8], 0.3), model.get_covariance()
    expected = [
        multivariate_normal(table.mean(axis=0)[seen], dense[np.ix_(seen, seen)]).logpdf(row[seen])
        for row, seen in zip(rows, ~np.isnan(rows), strict=True)
    ]
    np.testing.assert_allclose(model.score_samples(rows), expected)
    assert model.score(np.full((1, 12), np.nan)) == 0


def test_an_easy_structure_is_recovered_exactly():
    table, parents = modular_table(100, 128, 8, 5.0)
    assert adjusted_rand_score(parents, LinearCorex(8).fit(table).labels_) == 1


@pytest.mark.parametrize(("n_variables", "n_factors"), [(8, 2), (60, 2), (12, 3)])
def test_a_few_sharp_groups_are_never_left_mixed(n_variables, n_factors):
    for seed in range(30):
        table, parents = modular_table(300, n_variables, n_factors, 5.0, seed=seed)
        assert adjusted_rand_score(parents, LinearCorex(n_factors).fit(table).labels_) == 1


def test_recovery_improves_with_more_variables_and_with_the_refinement():
    def recovery(n_variables, **options):
        table, parents = modular_table(300, n_variables, 64, 0.1)
        return adjusted_rand_score(parents, LinearCorex(64, **options).fit(table).labels_)

    narrow, middle, wide = recovery(512), recovery(2048), recovery(8192)
    assert narrow < 0.2 < middle < 0.85 < wide
    assert recovery(2048, one_parent_refinement=True) > 0.9


@pytest.mark.parametrize("shape", [(100, 128), (3000, 32)])
def test_the_refinement_changes_only_labels_and_keeps_their_numbers(shape):
    table, _ = modular_table(*shape, 8, 5.0)
    plain, refined = LinearCorex(8).fit(table), LinearCorex(8, one_parent_refinement=True).fit(table)
    assert (refined.labels_ == plain.labels_).all()
    assert (refined.transform(table) == plain.transform(table)).all()


@pytest.mark.parametrize("n_variables", [2000, 20_000])
def test_steps_do_not_grow_with_the_number_of_variables(n_variables):
    assert LinearCorex(8).fit(modular_table(60, n_variables, 8, 0.1)[0]).n_iter_ < 60


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_wide_table_needs_no_square_array():
    table = with_gaps(modular_table(30, 10_000, 4, 1.0)[0], 0.1)
    assert peak_bytes(lambda: LinearCorex(4).fit(table).score(table)) < 10 * table.nbytes


def test_a_tall_table_is_held_one_shard_at_a_time():
    def shards():
        return (modular_table(2000, 20, 2, 1.0, seed=seed)[0] for seed in range(60))

    assert peak_bytes(lambda: LinearCorex(2).fit_shards(shards)) < 10 * 2000 * 20 * 8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(600, 12), (30, 80)])
def test_shards_give_the_fit_of_the_whole(kind, shape, monkeypatch):
    monkeypatch.setattr(margins, "QUANTILE_SAMPLE_CELLS", 1)
    monkeypatch.setattr(margins, "MIN_QUANTILE_SAMPLE_ROWS", 200)
    table = with_gaps(modular_table(*shape, 3, 2.0)[0] + 1e6, 0.2)
    whole = LinearCorex(3, gaussianize=kind).fit(table)
    pieces = LinearCorex(3, gaussianize=kind).fit_shards(np.split(table, [0, 1, 11, 11, 25]))
    assert pieces.tc_ == pytest.approx(whole.tc_, rel=1e-5)
    np.testing.assert_allclose(pieces.transform(table), whole.transform(table), atol=0.02)


def test_shards_that_cannot_be_read_again_are_refused():
    once = iter(np.split(modular_table(40, 6, 2, 1.0)[0], 4))
    with pytest.raises(ValueError, match="only once"):
        LinearCorex(2).fit_shards(once)
    with pytest.raises(ValueError, match="changed between passes"):
        LinearCorex(2).fit_shards(lambda: once)
    with pytest.raises(ValueError, match="no shards"):
        LinearCorex(2).fit_shards([])
    with pytest.raises(ValueError, match="needs validation rows"):
        LinearCorex().fit_shards([np.eye(3)])


def test_covariance_survives_half_the_entries_missing():
    table, parents = modular_table(2000, 64, 4, 1.0)
    covariance = LinearCorex(4).fit(with_gaps(table, 0.5)).get_covariance()
    within = (parents[:, None] == parents) & ~np.eye(64, dtype=bool)
    assert covariance[within].mean() == pytest.approx(0.5, abs=0.03)
    assert np.linalg.eigvalsh(covariance).min() > 0


@pytest.mark.parametrize("also_missing", [0, 0.3])
def test_covariance_survives_whole_panels_going_missing(also_missing):
    table, parents = modular_table(4000, 32, 4, 1.0)
    table[np.random.default_rng(2).random((4000, 4))[:, parents] < 0.6] = np.nan
    covariance = LinearCorex(4).fit(with_gaps(table, also_missing)).get_covariance()
    within = (parents[:, None] == parents) & ~np.eye(32, dtype=bool)
    assert covariance[within].mean() == pytest.approx(0.5, abs=0.03)


def test_covariance_stays_positive_when_columns_are_never_seen_together():
    table, _ = modular_table(500, 12, 2, 20.0)
    table[50:, :3], table[:-50, 3:6] = np.nan, np.nan
    model = LinearCorex(2).fit(table)
    assert np.linalg.eigvalsh(model.get_covariance()).min() > 0
    assert np.isfinite(model.score(table))


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_transforms_as_in_a_batch_and_inputs_are_untouched(kind):
    table = with_gaps(modular_table(120, 20, 2, 1.0)[0], 0.5)
    table.flags.writeable = False
    state = np.random.get_state()[1].copy()
    model = LinearCorex(2, gaussianize=kind).fit(table[:100])
    alone = np.vstack([model.transform(row[None]) for row in table[100:]])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(alone, model.transform(table[100:]), atol=1e-12)
    assert (np.random.get_state()[1] == state).all()


def test_empirical_margins_are_the_normal_scores_of_training_ranks():
    table = np.exp(3 * modular_table(200, 8, 2, 2.0)[0]).round(1)
    model = LinearCorex(2, gaussianize="empirical").fit(table)
    scores = norm.ppf((rankdata(table, axis=0) - 0.5) / 200)
    np.testing.assert_allclose(model.standardize(table), (scores - scores.mean(axis=0)) / scores.std(axis=0))
    assert (model.standardize(np.full((1, 8), 1e30)) == model.standardize(table).max(axis=0)).all()


def test_a_rare_flag_outlives_the_quantile_sample(monkeypatch):
    monkeypatch.setattr(margins, "QUANTILE_SAMPLE_CELLS", 1)
    monkeypatch.setattr(margins, "MIN_QUANTILE_SAMPLE_ROWS", 20)
    table = np.column_stack([modular_table(3000, 4, 1, 2.0)[0], np.arange(3000) == 5])
    assert LinearCorex(1, gaussianize="empirical").fit(table).constant_columns_ == []


def test_outliers_are_tamed_to_five_sds():
    table, _ = modular_table(400, 8, 2, 2.0)
    table[0] = 40
    z = (table - table.mean(axis=0)) / table.std(axis=0)
    tamed = z.clip(-4, 4) + np.tanh(z - z.clip(-4, 4))
    model = LinearCorex(2, gaussianize="outliers").fit(table)
    np.testing.assert_allclose(model.standardize(table), (tamed - tamed.mean(axis=0)) / tamed.std(axis=0))


def awkward_frame(n_rows):
    clean = pd.DataFrame(modular_table(n_rows, 40, 2, 2.0)[0]).add_prefix("x")
    return clean, clean.assign(flat=0.1, none=np.nan, copy=clean["x3"], mirror=32 - 1.8 * clean["x30"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [25, 300])
def test_constant_empty_and_duplicate_columns_are_named_and_harmless(kind, n_rows):
    clean, frame = awkward_frame(n_rows)
    model, reference = (LinearCorex(2, gaussianize=kind).fit(table) for table in (frame, clean))
    assert (model.constant_columns_, model.empty_columns_) == (["flat"], ["none"])
    assert model.duplicate_columns_ == {"copy": "x3", "mirror": "x30"}
    assert model.labels_.tolist() == [*reference.labels_, -1, -1, *reference.labels_[[3, 30]]]
    assert (model.correlations_[:, -1] == -model.correlations_[:, 30]).all()
    assert {"x3", "copy"} <= set(model.get_clusters()[model.labels_[3]])
    assert model.tc_ == pytest.approx(reference.tc_, rel=1e-5)
    assert model.score(frame.assign(flat=7, none=1)) == pytest.approx(reference.score(clean), rel=1e-3)
    covariance = model.get_covariance()
    assert covariance[30, -1] == pytest.approx(-np.sqrt(covariance[30, 30] * covariance[-1, -1]))
    np.testing.assert_allclose(covariance @ model.get_precision() @ covariance, covariance, atol=1e-9)


@pytest.mark.parametrize("noise", [1e-1, 1e-2, 1e-3, 1e-7])
def test_near_duplicates_keep_the_objective_finite(noise):
    table, _ = modular_table(200, 12, 2, 1.0)
    table[:, 1] = table[:, 0] + noise * np.random.default_rng(1).standard_normal(200)
    model = LinearCorex(3).fit(table)
    assert model.duplicate_columns_ == ({1: 0} if noise < 1e-2 else {})
    bound = -0.5 * np.linalg.slogdet(np.corrcoef(table[:, model.used_columns_].T))[1]
    assert bound - 0.5 < model.tc_ <= bound
    assert np.isfinite(model.score(table))


@pytest.mark.filterwarnings("ignore::wardflow.methods.corex.estimator.FewerFactorsWarning")
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(40))
def test_tiny_and_degenerate_tables_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((rng.integers(2, 12), 3)) @ rng.standard_normal((3, rng.integers(1, 15)))
    table = with_gaps(table.round(seed % 2 * 9), seed % 4 // 2 * 0.3, seed)
    table[:2, 0] = 0, 1
    n_factors = "auto" if seed % 5 == 0 else int(rng.integers(1, 8))
    model = LinearCorex(n_factors, gaussianize=KINDS[seed % 3], one_parent_refinement=seed > 30).fit(table)
    results = model.tc_, model.tcs_, model.transform(table), model.score(table), model.get_precision()
    assert all(np.isfinite(result).all() for result in results)


@pytest.mark.parametrize("planted", [1, 5, 11])
def test_the_number_of_factors_is_found(planted):
    table, _ = modular_table(300, 12 * planted, planted, 1.0)
    assert LinearCorex(n_folds=3).fit(table).n_factors_ == planted
    model = LinearCorex(covariance="modular").fit(table[:200], validation=table[200:])
    assert model.validation_scores_[model.n_factors_] == pytest.approx(model.score(table[200:]))
    known = LinearCorex(planted, covariance="modular").fit(table[:200])
    assert model.score(table[200:]) >= known.score(table[200:]) - 1e-9


def test_large_folds_are_held_one_at_a_time_and_choose_the_same(monkeypatch):
    table, _ = modular_table(60, 1500, 2, 1.0)
    kept = LinearCorex(max_factors=3, n_folds=6).fit(table)
    monkeypatch.setattr(selection, "KEPT_FOLD_CELLS", table.size)
    model = LinearCorex(max_factors=3, n_folds=6)
    assert peak_bytes(lambda: model.fit(table)) < 8 * table.nbytes
    assert model.validation_scores_ == kept.validation_scores_
    assert model.score(table) == kept.score(table)


@pytest.mark.parametrize("chosen_by", ["formula", "validation", "groups"])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_the_blend_fits_smooth_series_better_and_changes_no_factor(chosen_by, missing):
    train, validation, test = np.split(smooth_series(400, 80), [50, 100])
    train = with_gaps(train, missing)
    options = {
        "validation": {"validation": with_gaps(validation, missing, 2)},
        "groups": {"groups": np.arange(50)},
    }
    blended = LinearCorex(8, n_folds=3).fit(train, **options.get(chosen_by, {}))
    modular = LinearCorex(8, covariance="modular").fit(train)
    assert blended.score(test) > modular.score(test) + 3
    assert blended.score(test) > LedoitWolf().fit(np.nan_to_num(train)).score(test)
    assert (blended.transform(test) == modular.transform(test)).all()


@pytest.mark.parametrize("shape", [(50, 400), (2000, 24)])
@pytest.mark.parametrize("snr", [0.1, 2.0])
def test_the_blend_loses_little_where_the_modular_model_is_true(shape, snr):
    train, test = np.split(modular_table(shape[0] + 500, shape[1], 4, snr)[0], [shape[0]])
    blended, modular = (LinearCorex(4, covariance=kind).fit(train) for kind in ("blended", "modular"))
    assert blended.score(test) > modular.score(test) - 0.002 * shape[1]


def test_the_blend_stays_low_rank():
    table = np.cumsum(np.random.default_rng(0).standard_normal((150, 1000)), axis=1)
    assert LinearCorex(3).fit(table).covariance_model_.loadings.shape == (5 * 3 + 128, 1000)


def test_groups_keep_repeated_rows_from_misleading_the_blend():
    table, _ = modular_table(340, 60, 2, 1.0)
    repeated, patients, test = np.tile(table[:40], (3, 1)), np.tile(np.arange(40), 3), table[40:]
    grouped = LinearCorex(2).fit(repeated, groups=patients)
    assert grouped.score(test) > LinearCorex(2, covariance="modular").fit(repeated).score(test) - 0.5


def test_the_number_of_factors_is_found_through_gaps():
    table = with_gaps(modular_table(400, 48, 4, 2.0)[0], 0.4)
    assert LinearCorex(n_folds=3).fit(table).n_factors_ == 4


def test_groups_keep_repeated_rows_from_inflating_the_number_of_factors():
    table, _ = modular_table(40, 60, 2, 1.0)
    repeated, patients = np.tile(table, (3, 1)), np.tile(np.arange(40), 3)
    assert LinearCorex(max_factors=6, n_folds=3).fit(repeated).n_factors_ == 6
    assert LinearCorex(max_factors=6, n_folds=3).fit(repeated, groups=patients).n_factors_ == 2


def test_limits_are_announced():
    table, _ = modular_table(50, 6, 2, 1.0)
    with pytest.warns(FewerFactorsWarning, match="rank 6"):
        assert LinearCorex(9).fit(table).n_factors_ == 6
    with pytest.warns(ConvergenceWarning):
        assert not LinearCorex(2, max_iter=1).fit(table).converged_


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, 2], [1, 2]], "No column varies"),
        ([[1, np.inf], [2, 3]], "infinity"),
        ([[1e200], [0]], "too large"),
    ],
)
def test_a_refused_table_leaves_no_stale_fit(table, message):
    model = LinearCorex(1).fit(modular_table(20, 2, 1, 1.0)[0])
    with pytest.raises(ValueError, match=message):
        model.fit(table)
    with pytest.raises(NotFittedError):
        model.transform(table)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_is_the_same_model_and_the_same_bytes(kind, tmp_path):
    _, frame = awkward_frame(60)
    for name in "ab":
        model = LinearCorex(gaussianize=kind, max_factors=np.int64(3), n_folds=2).fit(frame)
        model.save(tmp_path / name)
    loaded = LinearCorex.load(tmp_path / "a")
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert (loaded.duplicate_columns_, loaded.validation_scores_) == (
        model.duplicate_columns_,
        model.validation_scores_,
    )
    np.testing.assert_allclose(loaded.transform(frame), model.transform(frame), atol=1e-12)
    assert loaded.score(frame) == pytest.approx(model.score(frame))
    assert all(
        path.read_bytes() == (tmp_path / "b" / path.name).read_bytes() for path in tmp_path.glob("a/*")
    )
    with pytest.raises(ValueError, match="same order"):
        loaded.transform(frame.iloc[:, ::-1])


def test_stability_tells_planted_factors_from_noise_even_with_repeated_rows():
    table, _ = modular_table(150, 30, 3, 2.0)
    assert cluster_stability(LinearCorex(3).fit(table), table, n_resamples=5).min() == 1
    noise = np.tile(np.random.default_rng(0).standard_normal((60, 30)), (50, 1))
    model, patients = LinearCorex(3).fit(noise), np.tile(np.arange(60), 50)
    assert (
        cluster_stability(model, noise, patients, 8).mean()
        < 0.5
        < cluster_stability(model, noise, None, 8).mean()
    )
