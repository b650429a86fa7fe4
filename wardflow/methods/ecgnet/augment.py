"""Random changes to training windows, which teach the network how other devices record and what they lack."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial.polynomial import polyval
from torch import Tensor

SHARE_WITH_ABSENT_LEADS = 0.2

_RATE_HZ = 100
_LOG_GAIN_SD = 0.05
_SHARE_WITH_A_GAP = 0.05
_SHARE_HIGH_PASSED = 0.3
# Order and cut-off in Hz. A monitor's filter is causal, so it bends the ST segment as disease does.
HIGH_PASSES = (
    (1, 0.3),
    (1, 0.5),
    (1, 0.67),
    (1, 1.0),
    (2, 0.3),
    (2, 0.5),
    (2, 0.67),
    (2, 0.8),
    (3, 0.6),
    (4, 0.6),
)


def augment(windows_mv: Tensor, share_with_absent_leads: float = SHARE_WITH_ABSENT_LEADS) -> Tensor:
    """Vary the gain of [batch, leads, samples]. Filter some windows, and mask leads or a stretch of time in some."""
    batch, leads, samples = windows_mv.shape
    gain = torch.exp(_LOG_GAIN_SD * (torch.randn(batch, 1, 1) + torch.randn(batch, leads, 1)))
    absent = absent_leads(batch, leads) & (torch.rand(batch, 1, 1) < share_with_absent_leads)
    changed = windows_mv * gain.masked_fill(absent, torch.nan)
    if len(rows := _some(batch, _SHARE_HIGH_PASSED)):
        changed[rows] = high_passed(changed[rows], torch.randint(len(HIGH_PASSES), rows.shape))
    rows = _some(batch, _SHARE_WITH_A_GAP)
    distance = (torch.arange(samples) - torch.randint(samples, (len(rows), 1, 1))).abs()
    gap = distance < torch.randint(samples // 3, (len(rows), 1, 1))
    changed[rows] = changed[rows].masked_fill(gap, torch.nan)
    return changed


def high_passed(windows_mv: Tensor, filters: Tensor) -> Tensor:
    """Each window through the Butterworth filter of its number, as if the window had repeated for ever before."""
    samples = windows_mv.shape[2]
    spectra = torch.fft.rfft((windows_mv - windows_mv.nanmean(dim=2, keepdim=True)).nan_to_num_())
    # Adding nothing keeps the NaNs.
    return torch.fft.irfft(spectra * _responses(samples)[filters, None], samples).add_(0 * windows_mv)


def absent_leads(batch: int, leads: int) -> Tensor:
    """[batch, leads, 1]. The count of leads that stay is log-uniform, because few leads are the hard case."""
    count = (leads ** torch.rand(batch, 1, 1)).floor()
    return torch.rand(batch, leads, 1).argsort(dim=1) >= count


@cache
def _responses(samples: int) -> Tensor:
    """[filters, frequencies]"""
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(samples))
    responses = [polyval(delay, above) / polyval(delay, below) for above, below in _designs()]
    return torch.tensor(np.array(responses), dtype=torch.complex64)


@cache
def _designs() -> list[Any]:
    from scipy.signal import butter  # Scoring starts faster without it.

    return [butter(order, cut_hz, "highpass", fs=_RATE_HZ) for order, cut_hz in HIGH_PASSES]


def _some(batch: int, share: float) -> Tensor:
    return torch.nonzero(torch.rand(batch) < share)[:, 0]
