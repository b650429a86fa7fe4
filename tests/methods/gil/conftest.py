import numpy as np
import pytest
import torch

from wardflow.methods.gil.batches import Batch
from wardflow.methods.torch_support import seeded


@pytest.fixture(autouse=True)
def fixed_seed():
    with seeded(0):
        yield


@pytest.fixture
def make_batch():
    """A random batch of 3 variables with the placeholder where values are missing."""

    def make(lengths, placeholder=-2.0, context=0, dtype=torch.float32):
        shape = (max(lengths), len(lengths))
        observed = (torch.rand(*shape, 3) < 0.6).to(dtype)
        values = torch.where(observed > 0, torch.randn(*shape, 3, dtype=dtype), placeholder)
        extra = torch.randn(*shape, context, dtype=dtype)
        return Batch(values, observed, extra, torch.tensor(lengths), np.zeros(shape, dtype=int))

    return make


@pytest.fixture(scope="session")
def stays():
    """Stays, and a label per step: whether the latest measurement of variable 0 was high."""
    rng = np.random.default_rng(0)
    sequences, labels = [], []
    for length in rng.integers(3, 25, 240):
        values = rng.normal(size=(length, 4))
        values[1:][rng.random((length - 1, 4)) < 0.6] = np.nan
        latest = np.maximum.accumulate(np.where(np.isnan(values[:, 0]), 0, np.arange(length)))
        labels.append((values[latest, 0] > 0.5).astype(int))
        sequences.append(values * [10, 1, 1, 1e4] + [80, 0, 0, 0])
    return sequences, labels
