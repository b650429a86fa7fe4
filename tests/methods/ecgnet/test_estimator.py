import copy

import numpy as np
import pytest
import torch
from scipy.signal import butter, lfilter
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from wardflow.methods.ecgnet.augment import HIGH_PASSES, high_passed
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.methods.ecgnet.head import fit_head
from wardflow.methods.ecgnet.recordings import InMemory
from wardflow.methods.ecgnet.rhythm import autocorrelation
from wardflow.methods.ecgnet.training import orthogonalised


def recordings(count, seed):
    """Spikes on three leads, of any length. One label is their height, and the other their rate."""
    rng = np.random.default_rng(seed)
    labels, signals = rng.integers(2, size=(count, 2)), []
    for tall, fast in labels:
        signal = rng.normal(0, 0.05, (3, rng.integers(200, 700)))
        signal[:, rng.integers(30) :: 35 if fast else 90] += 2 if tall else 1
        signals.append(signal.astype(np.float32))
    return signals, labels


@pytest.fixture(scope="module")
def net():
    X, y = recordings(200, 0)
    return ECGNet(width=8, epochs=10).fit(X, y)


@pytest.mark.parametrize("mask", [np.s_[:0], np.s_[1:], np.s_[:, 60:130]], ids=["whole", "one lead", "gap"])
def test_it_learns_voltage_and_rhythm_through_masks(net, mask):
    X, y = recordings(80, 1)
    for signal in X:
        signal[mask] = np.nan
    assert roc_auc_score(y, net.predict_proba(X), average=None).min() > 0.9


def test_a_score_is_the_same_alone_and_after_saving(net, tmp_path):
    X = recordings(6, 2)[0] + [signal[:, :200] for signal in recordings(20, 3)[0]]
    net.save(tmp_path)
    alone = [ECGNet.load(tmp_path).decision_function([signal])[0] for signal in X]
    np.testing.assert_allclose(net.decision_function(X), alone, atol=1e-5, rtol=0)


def test_a_whole_recording_scores_the_same_beside_a_masked_one(net):
    whole, masked = (
        signal[:, :300].copy() for signal in [s for s in recordings(20, 4)[0] if s.shape[1] > 300][:2]
    )
    masked[0, 50:90] = np.nan
    np.testing.assert_allclose(
        net.decision_function([whole, masked])[0], net.decision_function([whole])[0], atol=1e-5
    )


def test_every_length_is_scored_and_nothing_is_not(net):
    signal = np.random.default_rng(0).normal(size=(3, 13_000))
    lengths = [1, 15, 255, 256, 257, 271, 272, 273, 319, 320, 321, 1499, 1501, 13_000]
    assert np.isfinite(net.decision_function([signal[:, :length] for length in lengths])).all()
    assert np.isnan(net.decision_function([signal[:, :0], signal * np.nan])).all()


def test_an_offset_or_a_long_silence_barely_matters(net):
    signal = np.zeros((3, 3000), dtype=np.float32)
    signal[:, 20::90] = 2
    silence = np.full((3, 20_000), np.nan)
    plain, shifted, padded = net.decision_function([signal, signal + 3, np.hstack([signal, silence])])
    np.testing.assert_allclose(shifted, plain, atol=0.01)
    np.testing.assert_allclose(padded, plain, atol=0.3)


def test_gradients_reach_observed_samples_only(net):
    signal = torch.randn(1, 3, 400)
    signal[0, 1] = signal[0, :, 100:150] = torch.nan
    (gradient,) = torch.autograd.grad(net.network_(signal.requires_grad_()).sum(), signal)
    assert gradient[signal.isnan()].eq(0).all()
    assert gradient[~signal.isnan()].abs().gt(0).float().mean() > 0.9


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    class Counted(InMemory):
        reads, limit = 0, np.inf

        def crops(self, *args):
            self.reads += 1
            if self.reads > self.limit:
                raise KeyboardInterrupt
            return super().crops(*args)

    X, y = recordings(48, 0)
    whole, cut, rest = Counted(X), Counted(X), Counted(X)
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_bytes(b"damaged")
    ECGNet(width=4, epochs=3).fit(whole, y).save(tmp_path / "whole")
    cut.limit = whole.reads - 3
    with pytest.raises(KeyboardInterrupt):
        ECGNet(width=4, epochs=3).fit(cut, y, checkpoint=checkpoint)
    ECGNet(width=4, epochs=3).fit(rest, y, checkpoint=checkpoint).save(tmp_path / "resumed")
    assert rest.reads < whole.reads * 0.6
    assert len({path.read_bytes() for path in tmp_path.glob("*/weights.safetensors")}) == 1


def test_a_new_head_learns_another_label_and_keeps_a_rare_one(net):
    X, y = recordings(200, 4)
    slow, rare = 1 - y[:, 1], y[:, 0] * (np.arange(200) < 3)
    again = copy.copy(net).refit_head(X, np.column_stack([slow, rare]), like=[None, 0])
    X, y = recordings(80, 5)
    assert (
        roc_auc_score(np.column_stack([1 - y[:, 1], y[:, 0]]), again.predict_proba(X), average=None).min()
        > 0.9
    )
    assert again.predict_proba(X)[:, 1].mean() < 0.05


def test_a_copy_for_one_lead_reads_no_other_and_leaves_the_first_as_it_was(net, tmp_path):
    X, y = recordings(80, 1)
    before = net.decision_function(X)
    net.for_leads([2], *recordings(60, 0)).save(tmp_path)
    narrow = ECGNet.load(tmp_path)
    logits = narrow.decision_function(X)
    np.testing.assert_array_equal(net.decision_function(X), before)
    assert roc_auc_score(y, logits, average=None).min() > 0.9
    for signal in X:
        signal[0], signal[1] = np.nan, 5 * signal[1]
    np.testing.assert_array_equal(narrow.decision_function(X), logits)
    with pytest.raises(ValueError, match="leads that it reads"):
        narrow.for_leads([0], X, y)


def test_averaged_seeds_give_the_mean_logit_also_after_saving(net, tmp_path):
    X, y = recordings(6, 2)
    other = ECGNet(width=8, epochs=1, random_state=1).fit(X, y)
    ECGNet.averaged([net, other]).save(tmp_path)
    mean = (net.decision_function(X) + other.decision_function(X)) / 2
    np.testing.assert_allclose(ECGNet.load(tmp_path).decision_function(X), mean, atol=1e-5)


def test_training_filters_are_causal_butterworths_that_keep_the_mask():
    window = np.random.default_rng(0).normal(2, 1, (2, 256)).astype(np.float32)
    settled = lfilter(*butter(1, 0.67, "high", fs=100), np.tile(window[0], 6))[-256:]
    window[1, 40:90] = np.nan
    (passed,) = high_passed(torch.tensor(window[None]), torch.tensor([HIGH_PASSES.index((1, 0.67))]))
    np.testing.assert_allclose(passed[0], settled, atol=1e-4)
    np.testing.assert_array_equal(passed.isnan(), np.isnan(window))


def test_a_head_from_zero_is_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(3, 1, (2000, 6)).astype(np.float32)
    truth = features[:, 0] - features[:, 1] + rng.logistic(size=2000) > 1.5
    weight, bias = fit_head(torch.tensor(features), torch.tensor(truth[:, None]).float(), torch.zeros(1, 6))
    oracle = LogisticRegression(C=1 / 300, tol=1e-8).fit(features, truth)
    np.testing.assert_allclose(weight, oracle.coef_, atol=0.01)
    np.testing.assert_allclose(bias, oracle.intercept_, atol=0.03)


def test_the_autocorrelation_shows_the_interval_whatever_is_masked():
    steady = torch.zeros(3, 3, 1000)
    steady[:, :, 10::80] = 1
    steady[1, 1:] = steady[2, :, 300:600] = torch.nan
    uneven = torch.zeros(1, 3, 1000)
    uneven[:, :, np.random.default_rng(0).integers(50, 110, 9).cumsum()] = 1
    lags = np.geomspace(20, 380, 128)
    found = autocorrelation(torch.cat([steady, uneven]))[:, lags < 120]
    np.testing.assert_allclose(lags[found[:3].argmax(dim=1)], 80, atol=1.5)
    assert found[:3].amax(dim=1).min() > 0.8 > 0.5 > found[3].max()


def test_a_label_without_cases_gets_a_low_risk():
    X, _ = recordings(20, 0)
    assert ECGNet(width=4, epochs=2).fit(X, np.zeros(20)).predict_proba(X).max() < 0.2


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalising_nears_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - left @ right, 2) < 0.35


def test_bad_input_is_named(net):
    X, y = recordings(4, 0)
    with pytest.raises(ValueError, match="0 and 1"):
        ECGNet().fit(X, y * np.nan)
    with pytest.raises(ValueError, match="takes 3 leads, not 2"):
        net.decision_function([X[0][:2]])
    with pytest.raises(ValueError, match="same leads"):
        net.decision_function([X[0], X[1][:2]])
