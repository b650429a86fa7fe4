"""Ingested samples come back as they were stored."""

import numpy as np
import pytest

from wardflow.ecg.sources.shards import read_shard, write_shard
from wardflow.waveforms.recording import Channels, Recording


@pytest.mark.parametrize("samples", [0, 1, 999])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<f4"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_sample_survives_also_a_step_across_the_whole_range(samples, dtype, order, tmp_path):
    drawn = np.random.default_rng(0).choice([-32768, -32767, -129, -1, 0, 127, 128, 32767], (samples, 3))
    values = drawn.astype(dtype, order=order)
    group = Channels(("I", "II", "V1"), ("uV",) * 3, (1.0,) * 3, (0.0,) * 3, 100.0, values)
    write_shard(tmp_path / "shard", [("a", Recording((group,)))])
    [(_, found)] = read_shard(tmp_path / "shard")
    np.testing.assert_array_equal(found.groups[0].values, drawn)
    np.testing.assert_array_equal(values, drawn)
