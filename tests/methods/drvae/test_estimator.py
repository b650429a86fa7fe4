import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.decomposition import PCA
from torch import nn

from wardflow.core.files import read_json, write_json
from wardflow.methods.drvae.base import Errors
from wardflow.methods.drvae.estimator import DRVAE
from wardflow.methods.drvae.morph import model_free_morph
from wardflow.methods.drvae.ppca import PPCA
from wardflow.methods.drvae.sweep import choose_beta, sweep
from wardflow.methods.torch_support import copy_state

SDS = np.array([0.2, 0.3, 0.4, 0.6, 0.9, 1.2])
W = torch.tensor([1.0, -0.5, 0.3, 0.8, 0.2, -0.4])


def first(x):
    return x[:, 0]


def linear(x):
    return x @ W


def gaussian(rows, seed=0):
    """Its sample covariance is exactly diag(SDS²)."""
    draws = np.random.default_rng(seed).normal(size=(rows, 6))
    return np.linalg.qr(draws - draws.mean(axis=0))[0] * rows**0.5 * SDS


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("beta", [0, 500, 5000])
def test_the_linear_model_reaches_the_closed_form(beta):
    root = np.diag(np.sqrt(1 / 0.1**2 + 2 * beta * np.eye(6)[0]))
    values, vectors = np.linalg.eigh(root @ np.diag(SDS**2) @ root)
    top = vectors[:, -2:]
    expected = np.linalg.inv(root) @ top @ np.diag(1 - 1 / values[-2:]) @ top.T @ root
    published = [0.998, 0, 0, 0, 0, 0.993] if beta == 5000 else [0, 0, 0, 0, 0.988, 0.993]
    np.testing.assert_allclose(np.diag(expected), published, atol=1e-3)
    drvae = DRVAE(first, 2, beta=beta, hidden=(), epochs=900, batch_size=256, learning_rate=0.05)
    drvae.fit(gaussian(256))
    np.testing.assert_allclose(drvae.reconstruct(np.diag(SDS)), np.diag(SDS) @ expected.T, atol=0.02)


def test_the_penalty_keeps_a_faint_feature_that_a_plain_vae_drops():
    grid, sd = np.linspace(-2, 2, 50), np.sqrt(np.linspace(0.1, 1, 50))
    covariance = np.outer(sd, sd) * (np.exp(-7.5 * (grid[:, None] - grid) ** 2) + 1e-4 * np.eye(50))
    X = np.random.default_rng(0).multivariate_normal(np.zeros(50), covariance, 2500)

    def model(x):
        return 3 * torch.tanh(4 * x[:, 0])

    fits = sweep(DRVAE(model, 10, hidden=(32,), epochs=12, learning_rate=0.01), [100], X[:2000], X[2000:2200])
    held_out, (plain, drvae) = X[2200:], fits
    assert plain.corrections_ == drvae.corrections_ > 0
    misses = []
    for corrections in (0, 1, 3):
        plain.corrections_ = drvae.corrections_ = corrections
        assert drvae.errors(held_out).discriminative < plain.errors(held_out).discriminative / 10
        assert drvae.errors(held_out).generative < 1.5 * plain.errors(held_out).generative
        misses.append(np.abs(drvae.logits(drvae.reconstruct(held_out)) - drvae.logits(held_out)))
    assert (np.diff(misses, axis=0) < 1e-5).all(), "a correction never makes an example worse"
    assert misses[-1].mean() < 0.9 * misses[0].mean()
    np.testing.assert_allclose(drvae.transform(held_out[:1]), drvae.transform(held_out)[:1], atol=1e-4)


def test_the_classifier_is_left_as_it_was():
    torch.manual_seed(0)
    layers = nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Flatten(), nn.Linear(12, 3)
    model, X = nn.Sequential(*layers).double(), torch.randn(80, 2, 5)
    before, random_state = copy_state(model), torch.get_rng_state()
    drvae = DRVAE(model, 3, hidden=(8,), epochs=2).fit(X)
    assert drvae.morph(X[0], 0.6, output=2).examples.shape[1:] == (2, 5)
    assert all(torch.equal(tensor, before[name]) for name, tensor in model.state_dict().items())
    assert all(module.training for module in model.modules())
    assert all(parameter.requires_grad and parameter.grad is None for parameter in model.parameters())
    assert torch.equal(random_state, torch.get_rng_state())
    np.testing.assert_allclose(drvae.logits(X), model.eval()(X.double()).detach(), atol=1e-6)


def test_the_best_checkpoint_by_the_whole_objective_is_kept():
    X = gaussian(64)
    # What the training examples teach is wrong for these, so that later epochs are worse.
    unlike = gaussian(64, seed=1) * [0, 1, 1, 1, 5, 1]
    drvae = DRVAE(first, 2, beta=5000, epochs=240, hidden=(), learning_rate=0.05).fit(X, X_validation=unlike)
    assert min(drvae.validation_losses_) < drvae.validation_losses_[-1] - 1
    assert -drvae.score(unlike) == pytest.approx(min(drvae.validation_losses_))
    assert drvae.score(X) < drvae.set_params(beta=0).score(X)


def test_one_hidden_layer_is_not_linear_and_the_output_is_unbounded():
    t = np.random.default_rng(0).uniform(-2, 2, 512)
    X = 3 * np.column_stack([2 * t, t**2, np.abs(t)])
    drvae = DRVAE(first, 1, beta=0, hidden=(32,), epochs=30, learning_rate=0.02).fit(X)
    assert drvae.errors(X).generative < PPCA(first, 1).fit(X).errors(X).generative / 10
    ends, middle = drvae.transform(X[:2]), drvae.transform(X[:2].mean(axis=0, keepdims=True))
    assert not np.allclose(ends.mean(axis=0), middle, atol=1e-4)


def test_errors_show_bias():
    ppca = PPCA(first, 2).fit(gaussian(200))
    assert ppca.errors(gaussian(200) + 3 * np.eye(6)[0]).logit_rmse == pytest.approx(
        np.hypot(3, 0.2), rel=1e-3
    )


@pytest.mark.parametrize("rows", [200, 5])
def test_ppca_is_scikit_learns(rows):
    X = np.random.default_rng(0).normal(size=(rows, 6)) * SDS
    pca = PCA(2).fit(X)
    values = pca.explained_variance_ * (rows - 1) / rows
    noise = (X.var(axis=0).sum() - values.sum()) / 4
    expected = pca.inverse_transform(pca.transform(X) * (1 - noise / values))
    np.testing.assert_allclose(PPCA(first, 2).fit(X).reconstruct(X), expected, atol=1e-5)


@pytest.mark.parametrize("target", [0.3, 0.7])
def test_morphs_of_a_linear_model_follow_their_closed_forms(target):
    ppca, sign = PPCA(linear, 3).fit(gaussian(200)), np.sign(target - 0.5)
    loadings = (ppca.inverse_transform(np.eye(3)) - ppca.inverse_transform(np.zeros((1, 3)))).T
    morphs = ppca.morph(np.zeros(6), target), model_free_morph(linear, np.zeros(6), target)
    for morph, direction in zip(morphs, (loadings @ loadings.T @ W.numpy(), W.numpy()), strict=True):
        assert cosine(morph.examples[-1] - morph.examples[0], sign * direction) > 0.9999
        assert (sign * np.diff(morph.logits) > 0).all()
        assert morph.stop == "target"
        assert sign * morph.risks[-2] < sign * target <= sign * morph.risks[-1]
        np.testing.assert_allclose(morph.examples @ W.numpy(), morph.logits, atol=1e-5)


def test_a_morph_says_why_it_stopped():
    ppca, start = PPCA(linear, 3).fit(gaussian(200)), np.zeros(6)
    assert ppca.morph(start, 0.9999).stop == "prior"
    assert (capped := ppca.morph(start, 0.7, max_steps=3)).stop == "steps"
    assert len(capped.examples) == 4
    assert model_free_morph(lambda x: -((x[:, 0] - 1) ** 2), start, 0.9, step=0.3).stop == "stalled"


def test_missing_values_add_to_no_error():
    X = gaussian(200)
    padded = np.column_stack([X, np.full(200, np.nan)])
    X[::5, 4] = padded[::5, 4] = np.nan
    with_column, without = (DRVAE(first, 2, beta=1, hidden=(), epochs=3).fit(x) for x in (padded, X))
    assert np.isfinite(with_column.reconstruct(padded)).all()
    assert with_column.errors(padded).generative == pytest.approx(without.errors(X).generative, rel=0.02)


def test_fits_repeat_and_survive_saving(tmp_path):
    X = gaussian(100)
    drvae = DRVAE(linear, 2, hidden=(8,), dropout=0.1, epochs=2).fit(X)
    drvae.save(tmp_path)
    for same in (clone(drvae).fit(X), DRVAE.load(tmp_path, linear)):
        np.testing.assert_array_equal(same.reconstruct(X), drvae.reconstruct(X))
    assert not np.array_equal(clone(drvae).set_params(random_state=1).fit_transform(X), drvae.transform(X))


def test_beta_stays_within_the_allowance():
    errors = {0: Errors(1.0, 0.9, 3), 10: Errors(1.05, 0.2, 2), 100: Errors(1.3, 0.1, 1)}
    assert [choose_beta(errors, allowance) for allowance in (0, 0.1, 0.5)] == [0, 10, 100]


@pytest.mark.parametrize(
    ("settings", "X", "cause"),
    [
        ({"n_latents": 7}, gaussian(20), "n_latents"),
        ({"penalty": "hinge"}, gaussian(20), "penalty"),
        ({"beta": -1}, gaussian(20), "beta"),
        ({}, np.full((20, 6), np.inf), "infinite"),
        ({}, np.zeros((0, 6)), "one or more"),
        ({"model": lambda x: x.detach()[:, 0]}, gaussian(20), "differentiable"),
        ({"model": lambda x: x.sum()}, gaussian(20), "shaped"),
    ],
)
def test_bad_input_is_named(settings, X, cause):
    with pytest.raises(ValueError, match=cause):
        DRVAE(**{"model": first, "n_latents": 2, **settings}).fit(X)


@pytest.mark.parametrize(("compact", "tolerance"), [(False, 0), (True, 0.02)])
def test_a_swept_model_is_saved_with_the_vae_that_its_encoder_reads(tmp_path, compact, tolerance):
    X = np.random.default_rng(0).normal(size=(200, 6)) * SDS
    *_, drvae = sweep(DRVAE(linear, 2, hidden=(8,), epochs=8, learning_rate=0.02), [1000], X, X[:20])
    drvae.save(tmp_path, compact=compact)
    loaded = DRVAE.load(tmp_path, linear)
    np.testing.assert_allclose(loaded.reconstruct(X), drvae.reconstruct(X), atol=tolerance, rtol=0)
    stored = read_json(tmp_path / "model.json")
    del stored["settings"]["corrections"]  # as 0.1.0 stored it
    write_json(tmp_path / "model.json", stored)
    assert (loaded.corrections_, DRVAE.load(tmp_path, linear).corrections_) == (3, 0)
    loaded.reference_ = None
    assert np.abs(loaded.reconstruct(X) - drvae.reconstruct(X)).max() > 0.05


def test_an_anchored_morph_starts_at_the_example_itself():
    X = np.random.default_rng(0).normal(size=(200, 6)) * SDS
    morph = PPCA(linear, 2).fit(X).morph(X[0], 0.8, anchored=True)
    np.testing.assert_allclose(morph.examples[0], X[0], atol=1e-5)
    np.testing.assert_allclose(morph.examples @ W.numpy(), morph.logits, atol=1e-5)
