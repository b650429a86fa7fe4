import numpy as np
import pytest
import wfdb
from scipy.signal import resample_poly
from wfdb.processing import compare_annotations

from wardflow.ecg.data.beat_frame import BEAT_SAMPLES, R_INDEX
from wardflow.ecg.data.beats import r_peaks, representative_beat
from wardflow.ecg.data.morphology import measure

GAINS = np.linspace(-1, 2, 12)[:, None]
PEAKS = np.array([50, 130, 215, 290, 375, 455, 540, 620, 700, 785, 865, 945])


def wave(time, centre, width):
    return np.exp(-(((time - centre) / width) ** 2) / 2)


def beat(time, qrs_width=1.2, st_mv=0.0):
    return wave(time, 0, qrs_width) + 0.3 * wave(time, 26, 4) + st_mv * wave(time, 11, 3)


def strip(peaks=PEAKS, samples=1000):
    return (GAINS * sum(beat(np.arange(samples) - peak) for peak in peaks)).astype(np.float32)


def test_the_beat_survives_wander_noise_an_ectopic_and_masks():
    time = np.arange(1000)
    signal = strip(np.delete(PEAKS, 4)) + 2 * GAINS[::-1] * wave(time, PEAKS[4], 3)
    signal += 0.4 * np.sin(time / 90) + np.random.default_rng(0).normal(0, 0.01, signal.shape)
    signal[3] = signal[:, 590:650] = np.nan
    found = representative_beat(signal.astype(np.float32))
    expected = GAINS * beat(np.arange(BEAT_SAMPLES) - R_INDEX)
    expected[3] = np.nan
    np.testing.assert_allclose(found.waveform_mv, expected, atol=0.05)
    # A wide ectopic is steepest some 60 ms from its middle.
    np.testing.assert_allclose(found.intervals_s, np.delete(np.diff(PEAKS), [6, 7]) / 100, atol=0.07)
    assert found.heart_rate_bpm == pytest.approx(74, abs=1)


@pytest.mark.parametrize("interval", [35, 60, 100, 190])
def test_peaks_are_found_at_any_rate(interval):
    peaks = np.arange(40, 980, interval)
    np.testing.assert_array_equal(r_peaks(strip(peaks)), peaks)


@pytest.mark.parametrize("samples", [0, 1, 150, 200, 1000, 10_000])
def test_flat_lines_and_noise_have_no_beat(samples):
    noise = np.random.default_rng(samples).normal(size=(12, samples)).astype(np.float32)
    for flat in (noise * 0, noise * 0 + 3, noise * np.nan):
        assert len(r_peaks(flat)) == 0
        assert representative_beat(flat) is None
    assert representative_beat(noise) is None


def test_one_beat_is_too_few_and_two_will_do():
    assert representative_beat(strip([100], 300)) is None
    assert representative_beat(strip([60, 160], 240)).heart_rate_bpm == 60


def test_a_long_recording_is_read_where_it_was_observed():
    signal = np.hstack([np.full((12, 6000), np.nan, np.float32), strip(np.arange(50, 3000, 80), 3000)])
    assert representative_beat(signal).heart_rate_bpm == pytest.approx(75)


def test_peaks_agree_with_the_annotations_of_mit_bih(real_data):
    found = missed = extra = 0
    for header in sorted((real_data("rhythms") / "mitdb").glob("*.hea")):
        record = wfdb.read_record(header.with_suffix(""), layout="uniform", stop=360 * 120)
        signal = resample_poly(record.signals.values, 5, 18).T.astype(np.float32)
        notes = wfdb.read_annotations(header.with_suffix(".atr"), stop=360 * 120)
        beats = notes.sample[np.isin(notes.symbol, list("NLRAaJSVFejE/fQ!"))]
        match = compare_annotations(np.rint(beats / 3.6).astype(int), r_peaks(signal), 15)
        found, missed, extra = found + match.tp, missed + match.fn, extra + match.fp
    assert found > 1000
    assert max(missed, extra) < 0.03 * found


def test_measurements_follow_the_waves():
    time = np.arange(BEAT_SAMPLES) - R_INDEX
    shapes = beat(time), beat(time, qrs_width=2.4), beat(time, st_mv=-0.1)
    normal, wide, depressed = (measure(GAINS * shape) for shape in shapes)
    # A Gaussian's slope is a tenth of its largest at 2.76 widths from the centre.
    assert [normal.qrs_ms, wide.qrs_ms] == pytest.approx([2 * 2.76 * 12, 2 * 2.76 * 24], abs=6)
    np.testing.assert_allclose(normal.r_mv + normal.s_mv, GAINS[:, 0], atol=0.02)
    np.testing.assert_allclose(normal.t_mv, 0.3 * GAINS[:, 0], atol=0.02)
    np.testing.assert_allclose(depressed.st_mv - normal.st_mv, -0.085 * GAINS[:, 0], atol=0.02)
