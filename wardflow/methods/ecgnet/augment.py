"""Random changes to training windows, which teach the network what real recordings lack."""

import torch
from torch import Tensor

_LOG_GAIN_SD = 0.05
_SHARE_WITH_ABSENT_LEADS = 0.2
_SHARE_WITH_A_GAP = 0.05


def augment(windows_mv: Tensor) -> Tensor:
    """Vary the gain of [batch, leads, samples], and mask leads or a stretch of time in some windows."""
    batch, leads, samples = windows_mv.shape
    gain = torch.exp(_LOG_GAIN_SD * (torch.randn(batch, 1, 1) + torch.randn(batch, leads, 1)))
    absent = absent_leads(batch, leads) & _some(batch, _SHARE_WITH_ABSENT_LEADS)
    distance = (torch.arange(samples) - torch.randint(samples, (batch, 1, 1))).abs()
    gap = (distance < torch.randint(samples // 3, (batch, 1, 1))) & _some(batch, _SHARE_WITH_A_GAP)
    return windows_mv * gain.masked_fill(absent, torch.nan) * torch.where(gap, torch.nan, 1.0)


def absent_leads(batch: int, leads: int) -> Tensor:
    """[batch, leads, 1]. The count of leads that stay is log-uniform, because few leads are the hard case."""
    count = (leads ** torch.rand(batch, 1, 1)).floor()
    return torch.rand(batch, leads, 1).argsort(dim=1) >= count


def _some(batch: int, share: float) -> Tensor:
    return torch.rand(batch, 1, 1) < share
