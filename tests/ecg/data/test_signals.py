import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tests.ecg.exports import write_signals
from wardflow.ecg.leads import Reason
from wardflow.ecg.signals import RECORD_COLUMNS, Signals, decode, encode, reasons_of


def store(folder, ecgs):
    ids = [f"r{number}" for number in reversed(range(len(ecgs)))]
    records = pd.DataFrame({"record_id": ids, "split": "train"}).reindex(columns=RECORD_COLUMNS)
    write_signals(folder, records, map(encode, ecgs), ["A"], [[len(e[0]) % 2] for e in ecgs], {})
    return Signals.open(folder)


def test_a_value_that_does_not_fit_is_masked_never_wrapped():
    codes = encode(np.array([0.001, -32.0, 32.7, 33.0, -32.76, np.inf, np.nan]))
    np.testing.assert_array_equal(decode(codes), np.float32([0.001, -32, 32.7, *[np.nan] * 4]))
    assert reasons_of(codes).tolist() == [0, 0, 0, *[Reason.IMPLAUSIBLE] * 3, Reason.NOT_MEASURED]


def test_records_of_any_length_keep_their_samples_and_labels_when_sorted(tmp_path):
    ecgs = [np.random.default_rng(n).normal(size=(12, n)).round(3) for n in (201, 1000, 3456)]
    signals = store(tmp_path, ecgs)
    assert signals.records["samples"].tolist() == [3456, 1000, 201]
    assert signals.labels.tolist() == [[0], [0], [1]]
    for ours, given in zip(signals, ecgs[::-1], strict=True):
        np.testing.assert_array_equal(ours, given.astype("f4"))


@pytest.mark.parametrize("start", [-400, -256, -10, 0, 30, 299, 300, 500])
def test_a_crop_is_a_slice_of_the_recording_padded_with_nan(tmp_path, start):
    signals = store(tmp_path, list(np.random.default_rng(0).normal(size=(3, 12, 300))))
    padded = np.pad(signals[1], ((0, 0), (1000, 1000)), constant_values=np.nan)
    np.testing.assert_array_equal(signals.crops([1], [start], 256)[0], padded[:, 1000 + start :][:, :256])


def test_opening_the_store_loads_no_samples(tmp_path):
    store(tmp_path, [np.zeros((12, 100_000), "f4")] * 10)
    tracemalloc.start()
    Signals.open(tmp_path).crops(range(10), 0, 256)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "samples.int16").stat().st_size / 20
