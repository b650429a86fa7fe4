"""Inputs that users of other ECG software have reported it to mishandle, from the file to the standard form."""

import numpy as np
import pandas as pd
import pytest

from wardflow.core.files import read_json
from wardflow.ecg.data.beats import r_peaks, representative_beat
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.recording import INVALID_INT16


def invalidate(header, where):
    samples = np.fromfile(header.with_suffix(".dat"), "<i2").reshape(-1, 12)
    samples[where] = INVALID_INT16
    samples.tofile(header.with_suffix(".dat"))
    return header


@pytest.fixture
def read(for_scoring):
    return lambda header: for_scoring(header)[0]


def test_invalid_samples_stay_a_gap_through_resampling(ecg, save, read):
    header = save(ecg(250), rate_hz=250)
    clean, signal = read(header).signal, read(invalidate(header, slice(1000, 1050))).signal
    assert np.isnan(signal[:, 400:420]).all() and np.isnan(signal).any(axis=0).sum() <= 22
    assert np.abs(signal - clean)[:, np.r_[:390, 430:1000]].max() < 0.02


def test_a_lead_with_no_valid_sample_is_masked_and_the_record_kept(ecg, save, read):
    masked = np.isnan(read(invalidate(save(ecg()), np.s_[:, 7])).signal)
    assert masked.mean(axis=1).tolist() == [lead == 7 for lead in range(12)]


def test_odd_headers_cost_at_most_their_own_record(archive, prepare, tmp_path):
    endings = (" 10:00:00 2020-01-31", " 31/01/2020 10:00:00", " 1994", "")
    for number, ending in enumerate(endings):
        header = archive / f"records/ecg00000{number}.hea"
        first, rest = header.read_text().split("\n", 1)
        header.write_text(f"{'' if ending else 'records/'}{first}{ending}\n{rest}")
    kept = read_json(prepare(archive) / "validate/summary.json")["kept"]
    listed = pd.read_csv(tmp_path / "quarantine/set-aside.csv", index_col="file")["reason"]
    assert listed["records/ecg000003.hea"] == "the header is malformed"
    assert (kept, len(listed)) == (117, 3)


def test_a_minute_of_flat_line_is_masked_and_has_no_beats(ecg, save, read):
    signal = read(save(np.hstack([np.full((12, 15_000), 0.3), ecg(250)]), rate_hz=250)).signal
    peaks = r_peaks(signal)
    assert np.isnan(signal[:, :6000]).all() and not np.isnan(signal[:, 6002:]).any()
    assert peaks.min() >= 6000 and len(peaks) == len(r_peaks(signal[:, 6002:]))


def test_too_few_beats_or_pure_noise_give_no_measures(ecg, save, read):
    noise = np.random.default_rng(0).normal(0, 0.2, (12, 1000))
    assert representative_beat(read(save(noise)).signal) is None
    assert read(save(ecg()[:, :150])).not_scored == "the recording is shorter than 2 s"


def test_leads_are_matched_by_name_and_never_guessed(ecg, save, read):
    values, clean = ecg(), read(save(ecg())).signal
    shuffled = read(save(values[::-1], names=[name.swapcase() for name in LEADS[::-1]]))
    np.testing.assert_array_equal(shuffled.signal, clean)
    partly = read(save(values[[6, 1, 7]], names=["V", "II", "MCL"])).signal
    assert np.flatnonzero(~np.isnan(partly).all(axis=1)).tolist() == [1]
    assert read(save(values[:2], names=["V", "MCL"])).not_scored == "no channel is named as a standard lead"


def test_microvolts_are_converted_if_declared_and_refused_if_not(ecg, save, read):
    declared = read(save(ecg() * 1000, unit="uV", gain=1.0))
    np.testing.assert_array_equal(declared.signal, read(save(ecg())).signal)
    assert "microvolts may be declared as millivolts" in read(save(ecg() * 1000, gain=1.0)).not_scored
