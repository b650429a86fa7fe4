import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from wardflow.methods.gil.classifier import GILClassifier
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.step import VARIANTS


def small(variant="gil", **params):
    return GILClassifier(variant, **{"units": 12, "max_epochs": 3, "learning_rate": 0.02} | params)


def step_risks(model, sequences):
    return np.concatenate(model.predict_step_proba(sequences))[:, 1]


def saved_bytes(model, folder):
    model.save(folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def fitted(stays):
    return small().fit(*stays)


@parametrize_with_checks(
    [small()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeating rows changes the random batches"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_learns_step_labels(variant, stays):
    X, y = stays
    model = small(variant).fit(X[:180], y[:180])
    assert roc_auc_score(np.concatenate(y[180:]), step_risks(model, X[180:])) > 0.95


@pytest.mark.parametrize("variant", ["gil", "gil-d"])
def test_the_mlp_learns_digits_with_half_the_pixels_in_a_pipeline(variant):
    X, y = load_digits(return_X_y=True)
    X[np.random.default_rng(0).random(X.shape) < 0.5] = np.nan
    pipeline = make_pipeline(StandardScaler(), small(variant, units=(48, 48), max_epochs=6))
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
    assert pipeline.fit(X, y).score(X_test, y_test) > 0.65


def test_a_label_per_sequence_from_a_list_or_a_grid(stays):
    X = [sequence[:8] for sequence in stays[0] if len(sequence) >= 8]
    y = np.array(["well", "ill"])[[labels[7] for labels in stays[1] if len(labels) >= 8]]
    model = small(max_epochs=8).fit(np.stack(X[:140]), y[:140])
    assert model.score(X[140:], y[140:]) > 0.8
    np.testing.assert_array_equal(clone(model).fit(X[:140], y[:140]).predict_proba(X), model.predict_proba(X))


def test_only_a_predictor_with_masks_can_use_missingness_that_hides_in_the_placeholder():
    y = np.arange(200) % 2
    X = np.where(y[:, None] == 1, np.nan, 1.0)
    assert small("plain", inputs="masks").fit(X, y).score(X, y) == 1
    assert small("plain", placeholder=-5).fit(X, y).score(X, y) == 1
    assert small("plain").fit(X, y).score(X, y) == 0.5


def test_balanced_batches_do_not_inflate_a_rare_class():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 3)), rng.random(1000) < 0.1
    assert small("gil-d").fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.03)


def test_step_weights_shift_the_odds(stays):
    rng = np.random.default_rng(0)
    y = [rng.integers(0, 2, len(sequence)) for sequence in stays[0]]
    model = small().fit(stays[0], y, [1 + 3 * labels for labels in y])
    assert step_risks(model, stays[0]).mean() == pytest.approx(0.8, abs=0.03)


def test_a_score_is_the_same_alone_in_a_batch_and_cut_short(fitted, stays):
    together = fitted.predict_step_proba(stays[0])
    np.testing.assert_array_equal(fitted.predict_proba(stays[0]), [steps[-1] for steps in together])
    for sequence, expected in list(zip(stays[0], together, strict=True))[:12]:
        for length in (1, len(sequence) // 2, len(sequence)):
            alone = fitted.predict_step_proba([sequence[:length]])[0]
            np.testing.assert_allclose(alone, expected[:length], rtol=0, atol=1e-9)


def test_ignored_steps_at_the_end_change_nothing(fitted, stays, tmp_path):
    X = np.stack([np.pad(s, [(0, 30 - len(s)), (0, 0)], constant_values=1e6) for s in stays[0]])
    y = np.stack([np.pad(labels, (0, 30 - len(labels)), constant_values=-1) for labels in stays[1]])
    assert saved_bytes(small().fit(X, y), tmp_path / "padded") == saved_bytes(fitted, tmp_path / "tight")


def test_an_empty_last_row_is_a_step_and_not_padding(fitted, stays):
    longer = np.vstack([stays[0][0], np.full((1, 4), np.nan)])
    steps = fitted.predict_step_proba([longer])[0]
    assert len(steps) == len(longer)
    assert steps[-1, 1] != steps[-2, 1]


def test_the_checkpoint_is_the_best_validation_epoch_and_scaling_ignores_validation(stays):
    X, y = stays
    flipped, shifted = [1 - labels for labels in y[180:]], [sequence + 1 for sequence in X[180:]]
    model = small(max_epochs=30, patience=2).fit(X[:180], y[:180], X_val=shifted, y_val=flipped)
    assert model.best_epoch_ < len(model.validation_losses_) < 30
    kept_loss = log_loss(np.concatenate(flipped), step_risks(model, shifted))
    assert kept_loss == pytest.approx(min(model.validation_losses_), rel=1e-4)
    other = small(max_epochs=1).fit(X[:180], y[:180], X_val=X[:5], y_val=y[:5])
    np.testing.assert_array_equal(model.scaler_.knots, other.scaler_.knots)


def test_a_never_observed_variable_is_named_and_ignored(stays, caplog):
    X = [pd.DataFrame(sequence, columns=["hr", "k", "na", "etco2"]) for sequence in stays[0]]
    unmeasured = [frame.assign(etco2=np.nan) for frame in X]
    with caplog.at_level("INFO", "wardflow.core.progress"):
        model = small().fit(unmeasured, stays[1])
    assert "never observe: etco2" in caplog.text
    assert "epoch 3 of at most 3" in caplog.text
    assert np.isfinite(step_risks(model, [X[0] * np.nan, *X])).all()
    np.testing.assert_array_equal(step_risks(model, X), step_risks(model, unmeasured))
    assert np.isnan(model.importance_observed_).tolist() == [False, False, False, True]
    with pytest.raises(ValueError, match="same order"):
        model.predict([X[0].iloc[:, ::-1]])


@pytest.mark.parametrize(
    ("names", "expected"), [(["hr", "k", "na", "ph"], "k, ph"), (None, "column 1, column 3")]
)
def test_the_variables_of_arrays_are_named_as_the_caller_names_them(names, expected, stays, caplog):
    X = [sequence * [1, np.nan, 1, np.nan] for sequence in stays[0][:30]]
    with caplog.at_level("INFO", "wardflow.core.progress"):
        small(max_epochs=1).fit(X, stays[1][:30], variable_names=names)
    assert f"never observe: {expected}\n" in caplog.text


def test_variables_that_training_would_lose_are_named_and_a_mask_means_missing(caplog):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y, wild = X[:, 0] > 0, X + np.array([0, 0, 1.7e9])
    wild[0, 1] = 1e6
    small(max_epochs=1, units=4, scaling="standard").fit(wild, y)
    assert 'unless scaling is "quantile": column 1\n' in caplog.text and "from 0: column 2\n" in caplog.text
    caplog.clear()
    model = small(max_epochs=1, units=4).fit(X, y)
    assert "Warning" not in caplog.text
    masked = model.predict_proba(np.ma.masked_greater(X, 1))
    np.testing.assert_array_equal(masked, model.predict_proba(np.where(X > 1, np.nan, X)))
    with pytest.raises(ValueError, match="no observed value"):
        small().fit(X * np.nan, y)


def test_importance_is_reported_for_observed_and_missing_entries(fitted, stays):
    heuristic = small("gil-h", max_epochs=1).fit(*stays)
    assert heuristic.importance_observed_.tolist() == [1] * 4
    assert heuristic.importance_missing_.tolist() == [0] * 4
    learned = np.stack([fitted.importance_observed_, fitted.importance_missing_])
    assert ((learned > 0) & (learned < 1)).all()


@pytest.mark.slow
def test_both_actors_learn_to_discount_a_harmful_placeholder_and_a_frozen_one_does_not():
    X, y = (np.repeat(array, 4, axis=0) for array in load_digits(return_X_y=True))
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.7, np.nan, X / 16)

    def gaps(variant, **params):
        model = GILClassifier(variant, scaling="none", placeholder=-1, units=32, max_epochs=4, **params).fit(
            X, y
        )
        both = np.stack(
            [[model.importance_observed_, model.importance_missing_], *model.repeated_importance_]
        )
        return (both[:, 0] - both[:, 1]).mean(1)

    first, *repeats = gaps("gil", importance_repeats=2)
    assert first > 0.3 and min(repeats) > 0.1 and repeats[0] != repeats[1]
    assert gaps("gil-ddpg") > 0.3
    assert gaps("gil", policy=PolicySettings(actor_rate=0)) == 0


def test_the_seed_fixes_the_files_and_global_random_state_is_untouched(fitted, stays, tmp_path):
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()
    files = saved_bytes(fitted, tmp_path / "a")
    assert saved_bytes(small().fit(*stays), tmp_path / "b") == files
    assert saved_bytes(GILClassifier.load(tmp_path / "a"), tmp_path / "c") == files
    unseeded = saved_bytes(small(random_state=None).fit(*stays), tmp_path / "d")
    assert unseeded["weights.safetensors"] != files["weights.safetensors"]
    assert torch.equal(torch_state, torch.get_rng_state())
    np.testing.assert_equal(numpy_state, np.random.get_state())


def test_a_loaded_model_has_the_same_parameters_and_scores(fitted, stays, tmp_path):
    table = pd.DataFrame(np.concatenate(stays[0])[:200], columns=list("abcd"))
    mlp = small(units=(6, 5), scaling="none", importance_repeats=1, policy=PolicySettings(units=(8, 8))).fit(
        table, ["no", "yes"] * 100
    )
    for model, X in [(fitted, stays[0]), (mlp, table)]:
        model.save(tmp_path)
        loaded = GILClassifier.load(tmp_path)
        assert loaded.get_params() == model.get_params()
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
        np.testing.assert_array_equal(loaded.repeated_importance_, model.repeated_importance_)


def test_changing_parameters_after_fitting_changes_no_score(stays, tmp_path):
    model = small(max_epochs=1).fit(*stays)
    before = step_risks(model, stays[0])
    model.set_params(placeholder=-5, units=3, inputs="values").save(tmp_path)
    for changed in (model, GILClassifier.load(tmp_path)):
        np.testing.assert_array_equal(step_risks(changed, stays[0]), before)


ONES = [np.ones((2, 3))] * 2


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (ONES, [0, 0], {}, "one class"),
        (ONES, [0, 1, 1], {}, "2 cases and y has 3"),
        (ONES, [[0, 1], [0]], {}, "every step"),
        (ONES, [[-1, -1], [-1, -1]], {}, "No label counts"),
        (ONES, [[0, np.nan], [0, 1]], {}, "NaN"),
        (ONES, [0, 1], {"sample_weight": [1, -1]}, "negative"),
        (ONES, [0, 1], {"X_val": ONES}, "both"),
        (ONES, [0, 1], {"variable_names": ["hr"]}, "each of the 3 variables"),
        (ONES, [0, 1], {"X_val": ONES, "y_val": [0, 2]}, "class that the training labels lack"),
        (ONES, [0, 1], {"X_val": np.ones((2, 2, 4)), "y_val": [0, 1]}, "4 features"),
        ([np.ones((2, 3)), np.ones((2, 4))], [0, 1], {}, "same variables"),
        ([np.ones((2, 3)), np.ones((0, 3))], [0, 1], {}, "no step"),
        ([np.ones((2, 3)), np.ones((50_001, 3))], [0, 1], {}, "50,000 steps"),
        ([np.ones((2, 1)), [[np.inf]]], [0, 1], {}, "infinite"),
        ([np.ones((2, 1)), [["Smith"]]], [0, 1], {}, "^X must hold numbers only.$"),
    ],
)
def test_bad_input_names_its_cause(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        small().fit(X, y, **options)


def test_a_sequence_model_refuses_a_table(fitted, stays):
    with pytest.raises(ValueError, match="list of"):
        fitted.predict(stays[0][0])
