import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.methods.ecgnet.recordings import InMemory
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
    return ECGNet(width=8, epochs=10).fit(X, y, auxiliary=y[:, :1] * y[:, 1:])


@pytest.mark.parametrize("mask", [np.s_[:0], np.s_[1:], np.s_[:, 60:130]], ids=["whole", "one lead", "gap"])
def test_it_learns_voltage_and_rhythm_through_masks(net, mask):
    X, y = recordings(80, 1)
    for signal in X:
        signal[mask] = np.nan
    assert roc_auc_score(y, net.predict_proba(X), average=None).min() > 0.9


def test_a_score_is_the_same_alone_and_after_saving(net, tmp_path):
    X, _ = recordings(6, 2)
    net.save(tmp_path)
    alone = [ECGNet.load(tmp_path).decision_function([signal])[0] for signal in X]
    np.testing.assert_array_equal(net.decision_function(X), alone)


def test_every_length_is_scored_and_nothing_is_not(net):
    signal = np.random.default_rng(0).normal(size=(3, 13_000))
    lengths = [1, 15, 255, 256, 257, 271, 272, 273, 319, 320, 321, 6000, 6001, 13_000]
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
    assert rest.reads < whole.reads / 2
    assert len({path.read_bytes() for path in tmp_path.glob("*/weights.safetensors")}) == 1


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
