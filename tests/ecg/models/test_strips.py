import numpy as np
import pytest
import torch

from wardflow.ecg.data import dipole
from wardflow.ecg.data.beats import Beat, representative_beat
from wardflow.ecg.models.morphs import typical_row
from wardflow.ecg.models.strips import ROW_SIZE, OnStrips, lay_out, parts, to_row
from wardflow.methods.drvae.estimator import DRVAE
from wardflow.waveforms.channels import LEADS


@pytest.fixture(scope="module")
def waveform():
    rng = np.random.default_rng(0)
    return representative_beat(
        dipole.record(dipole.heart([], rng), 10, 100, rng).astype(np.float32)
    ).waveform_mv


def row(waveform, interval_s, irregularity=0.0):
    return torch.from_numpy(to_row(Beat(waveform, interval_s * np.exp([-irregularity, irregularity]))))[None]


@pytest.mark.parametrize(("interval_s", "irregularity"), [(1.0, 0), (1.237, 0), (0.9, 0.15)])
def test_a_strip_gives_back_its_beat_and_rhythm(waveform, interval_s, irregularity):
    found = representative_beat(lay_out(row(waveform, interval_s, irregularity), 1000)[0].numpy())
    assert found.heart_rate_bpm == pytest.approx(60 / interval_s, rel=0.03)
    assert found.irregularity == pytest.approx(irregularity, abs=0.02)
    # Beats fall between samples, and their median is a little blunter for it.
    assert np.corrcoef(found.waveform_mv.ravel(), waveform.ravel())[0, 1] > 0.95


def test_a_strip_does_not_depend_on_its_batch_or_length(waveform):
    slow, fast = row(waveform, 1.0), row(waveform, 0.3, 0.3)
    together = lay_out(torch.cat([slow, fast]), 1000)
    torch.testing.assert_close(together[:1], lay_out(slow, 1000), atol=1e-4, rtol=0)
    torch.testing.assert_close(together[:1, :, :256], lay_out(slow, 256), atol=1e-3, rtol=0)


def test_the_gradient_reaches_the_rhythm(waveform):
    base = row(waveform, 0.83, 0.1).double()
    rhythm = base[:, -2:].clone().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda values: lay_out(torch.cat([base[:, :-2], values], dim=1), 256)[:, 1], rhythm, atol=1e-4
    )


def test_a_rhythm_label_morphs_the_rate(waveform):
    def energy(strips):
        # A taper, so that beats fade in and out instead of being counted.
        taper = torch.hann_window(strips.shape[2])
        return 10 * (strips[:, 1].square() @ taper / np.square(waveform[1]).sum() / 6).log()

    rng = np.random.default_rng(0)
    rows = torch.cat([row(waveform, interval_s) for interval_s in rng.uniform(0.6, 1.2, 40)])
    drvae = DRVAE(OnStrips(energy, LEADS), 2, hidden=(), epochs=1, learning_rate=1e-4).fit(rows)
    morph = drvae.morph(row(waveform, 1.0)[0], 0.9)
    beats, intervals_s, _ = parts(torch.from_numpy(morph.examples[[0, -1]]))
    assert morph.stop == "target"
    assert intervals_s[1] < 0.75 * intervals_s[0]
    torch.testing.assert_close(beats[1], beats[0], atol=0.02, rtol=0)


def test_the_coarse_gradient_leaves_values_and_the_waveforms_gradient_exact(waveform):
    def gradient(coarse):
        rows = torch.cat([row(waveform, 0.8, 0.1), row(waveform, 1.1)]).requires_grad_()
        values = OnStrips(lambda strips: strips.square().mean(dim=2), LEADS, coarse_rhythm=coarse)(rows)
        return values, torch.autograd.grad(values.sum(), rows)[0]

    (coarse_values, coarse), (values, exact) = gradient(True), gradient(False)
    assert torch.equal(coarse_values, values)
    torch.testing.assert_close(coarse[:, :-2], exact[:, :-2])
    # Energy is inverse to the interval, whose logarithm has a weight of 8.
    torch.testing.assert_close(coarse[:, -2], -values.sum(dim=1) / 8, rtol=0.4, atol=0)


def test_a_morph_starts_from_eleven_patients_in_every_lead():
    rows = np.ones((40, ROW_SIZE), dtype=np.float32)
    rows[1:, :100] = np.nan
    rows[12:] *= 100
    patients = [*range(12), *[0] * 28]
    start, count = typical_row(rows, patients)
    assert count == 11
    assert (start[:100] == 0).all()
    assert (start[100:] == 1).all()
    with pytest.raises(ValueError, match="11 patients"):
        typical_row(rows, np.arange(40) % 10)
