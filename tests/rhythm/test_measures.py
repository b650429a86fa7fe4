import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly
from scipy.spatial.distance import pdist

from wardflow.rhythm.config import WindowGates
from wardflow.rhythm.data import classic
from wardflow.rhythm.data.artefacts import disturb, interrupt
from wardflow.rhythm.data.measures import CLASSIC, measure, measure_strip
from wardflow.rhythm.data.windows import CLIPPED, FLAT, INVALID, Strip, band_pass
from wardflow.rhythm.synthetic import make_rhythm

TIME_S = np.arange(2000) / 250


def made(*codes, rate_hz=250):
    rng = np.random.default_rng(0)
    return np.array([make_rhythm(code, 8, rate_hz, rng) for code in codes], dtype=np.float32)


def measured(millivolts, rate_hz=250):
    return measure_strip(Strip(np.ravel(millivolts).astype(np.float32), rate_hz), WindowGates())


def test_a_sinusoid_pulses_and_noise_have_their_known_values():
    waves = np.array([np.sin(2 * np.pi * 5 * TIME_S), np.exp(-(((TIME_S % 0.8 - 0.4) / 0.012) ** 2) / 2)])
    waves -= waves.mean(axis=1, keepdims=True)
    _, fsmn, a2 = classic.spectral(waves)
    assert classic.half_period(waves)[0] == 25 and fsmn[0] == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(classic.leakage(waves), [0, 0.92], atol=0.02)
    np.testing.assert_allclose(classic.crossing_counts(waves).mean(axis=1), [81, 5], atol=1.5)
    np.testing.assert_allclose(a2, [1, 0.08], atol=0.02)
    assert classic.sample_entropy(np.random.default_rng(0).normal(size=(1, 2000))) == pytest.approx(
        2.2, abs=0.06
    )


def test_sample_entropy_counts_pairs_of_templates_and_has_a_cap():
    wave = made("VF")[0, ::10]
    templates = np.lib.stride_tricks.sliding_window_view(wave, 3)
    two, three = ((pdist(templates[:, :size], "chebyshev") <= 0.2 * wave.std()).sum() for size in (2, 3))
    assert classic.sample_entropy(wave[None]) == pytest.approx(np.log(two / three))
    assert classic.sample_entropy(np.arange(6.0)[None]) == pytest.approx(np.log(6))


@pytest.mark.parametrize("gain", [-1, 0.37, -20])
def test_no_measure_depends_on_gain_or_polarity(gain):
    windows = made("N", "AFIB", "VT", "VF", "NOISE")
    pd.testing.assert_frame_equal(measure(gain * windows), measure(windows), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("rate_hz", [128, 257.5, 360, 1000])
def test_any_rate_gives_the_same_windows(rate_hz):
    signal = made("N", "VF", "VT", "N").ravel()
    found = measured(resample_poly(signal, int(2 * rate_hz), 500), rate_hz)
    assert found["start_s"].tolist() == [0, 8, 16, 24]
    pd.testing.assert_frame_equal(found[list(CLASSIC)], measured(signal)[list(CLASSIC)], atol=0.06, rtol=0.03)


def test_a_window_depends_on_its_own_samples_alone():
    windows = made("N", "VF", "VT", rate_hz=360)
    changed = np.concatenate([np.full(2880, np.nan), windows[1], 9 * windows[2, :1000]])
    assert len(measured(changed, 360)) == 2
    pd.testing.assert_series_equal(measured(changed, 360).iloc[1], measured(windows, 360).iloc[1], atol=1e-5)


def test_a_made_up_artefact_is_slow_and_depends_on_its_window_alone():
    windows = made("N", "VF", "VT")
    added = disturb(windows) - windows
    assert (added.std(axis=1) > 0.49 * band_pass(windows).std(axis=1)).all()
    assert (band_pass(added, 10, 30).std(axis=1) < 0.1 * added.std(axis=1)).all()
    np.testing.assert_array_equal(disturb(windows[1:]), disturb(windows)[1:])
    np.testing.assert_array_equal(interrupt(windows[1:]), interrupt(windows)[1:])


def test_flat_clipped_and_invalid_windows_are_gated_and_measured_only_if_repaired():
    (wave,), slow = made("VF"), np.sin(2 * np.pi * 0.7 * TIME_S)
    cases = [
        (np.zeros(2000), FLAT),
        (np.random.default_rng(0).normal(3, 0.01, 2000), FLAT),
        (np.clip(9 * wave, -1, 1), CLIPPED),
        (np.where(TIME_S < 1, np.nan, wave), INVALID),
        (np.full(2000, np.inf), INVALID),
        (1000 * wave, INVALID),
        (np.where(TIME_S < 0.05, np.nan, wave), ""),
        (np.where(slow < -0.95, np.nan, slow), ""),
        (np.where(slow < -0.6, np.nan, slow), CLIPPED),
    ]
    found = measured([window for window, _ in cases])
    assert found["gated"].fillna("").tolist() == [reason for _, reason in cases]
    assert found.index[found["repaired"]].tolist() == [3]
    assert found["leakage"].notna().equals(found["gated"].isna() | found["repaired"])


@pytest.mark.parametrize("rate_hz", [250, 360])
def test_a_repair_keeps_the_rate_and_needs_half_the_window_in_long_stretches(rate_hz):
    time_s = np.arange(8 * rate_hz) / rate_hz
    wave, middle = np.sin(2 * np.pi * 4.1 * time_s), np.abs(time_s - 4)
    spoilt = [
        np.where(middle < 1.5, np.nan, wave),
        np.where(middle < 1.5, 5, wave),
        np.where(middle < 0.4, 5, wave),  # under the gate
        np.where(middle < 2.1, np.nan, wave),
        np.where(time_s % 1.5 < 0.5, np.nan, wave),
    ]
    found = measured(spoilt, rate_hz)
    assert found["repaired"].tolist() == [True, True, True, False, False]
    np.testing.assert_allclose(np.exp(found["peak_frequency"][:3]), 4.1, atol=0.2)
    assert (found["leakage"][:3] < 0.2).all()
    strip = Strip(np.ravel(spoilt).astype(np.float32), rate_hz)
    assert not measure_strip(strip, WindowGates(max_lost=0))["repaired"].any()


@pytest.mark.parametrize("rate_hz", [250, 360])
def test_a_dropout_that_is_stored_as_zeros_or_a_held_value_is_a_gap(rate_hz):
    time_s = np.arange(8 * rate_hz) / rate_hz
    wave, middle = np.sin(2 * np.pi * 4.1 * time_s), np.abs(time_s - 4)
    spoilt = [np.where(middle < 1, value, wave) for value in (np.nan, 0, 0.3)]
    spoilt += [np.where(middle < 0.15, 0, wave), np.where(time_s % 1.5 < 0.5, 0, wave), 0 * wave]
    found = measured(spoilt, rate_hz)
    assert found["repaired"].tolist() == [True, True, True, False, False, False]
    np.testing.assert_allclose(found["leakage"][1:3], found["leakage"][0], atol=0.01)
    assert found["gated"][3:].fillna("").tolist() == ["", INVALID, FLAT]
