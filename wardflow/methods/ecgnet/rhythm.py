"""Rhythm, as the autocorrelation of the signal's steepness.

A window of a few beats cannot tell sinus arrhythmia or trigeminy from a steady rhythm, and a network that reads
whole strips costs four times as much. The autocorrelation holds the spread and the pattern of the R-R intervals
of a whole strip, needs no beat detector, and is differentiable.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

LAGS = 128

_SHORTEST_LAG, _LONGEST_LAG = 20, 380  # in samples
_SMOOTHING_SAMPLES = 5
_MIN_OVERLAP = 100
_KERNEL, _CHANNELS = 48, 32


def _log_spaced() -> Tensor:
    """[lag in samples, LAGS]. On a logarithmic axis a rhythm's pattern is the same at any rate, only shifted."""
    lags = torch.logspace(math.log10(_SHORTEST_LAG), math.log10(_LONGEST_LAG), LAGS)
    reach = (lags * math.log(_LONGEST_LAG / _SHORTEST_LAG) / LAGS).clamp(min=1)
    weights = (1 - (torch.arange(400)[:, None] - lags).abs() / reach).clamp(min=0)
    return weights / weights.sum(dim=0)


_RESAMPLING = _log_spaced()


def autocorrelation(signal_mv: Tensor) -> Tensor:
    """[batch, leads, samples] with NaN where masked, to [batch, LAGS]. Lags that were not observed give 0."""
    steps = signal_mv[:, :, 2:] - signal_mv[:, :, :-2]
    if steps.sum().isfinite():
        observed, energy = steps.new_ones(1, 1, 1).expand_as(steps), steps.square()
    else:
        observed, energy = (steps == steps).to(steps.dtype), steps.nan_to_num().square()
    # Each lead counts the same, whatever its voltage.
    usual = energy.sum(dim=2, keepdim=True) / observed.sum(dim=2, keepdim=True).clamp(min=1) + 1e-4
    leads = observed.sum(dim=1, keepdim=True)
    energy = (energy / usual).sum(dim=1, keepdim=True) / leads.clamp(min=1)
    envelope = (functional.avg_pool1d(energy, _SMOOTHING_SAMPLES, 1) + 1e-3).sqrt()
    seen = functional.avg_pool1d(leads.clamp(max=1), _SMOOTHING_SAMPLES, 1).gt(0.99).to(steps.dtype)
    mean = (envelope * seen).sum(dim=2, keepdim=True) / seen.sum(dim=2, keepdim=True).clamp(min=1)
    size = 256 * math.ceil((envelope.shape[2] + len(_RESAMPLING)) / 256)
    spectra = torch.fft.rfft(torch.cat([(envelope - mean) * seen, seen], dim=1), size)
    sums = torch.fft.irfft(spectra.real.square() + spectra.imag.square(), size)[:, :, : len(_RESAMPLING)]
    covariance = sums[:, 0] / sums[:, 1].clamp(min=_MIN_OVERLAP)
    return (covariance / covariance[:, :1].clamp(min=1e-4)) @ _RESAMPLING.to(steps)


class RhythmReader(nn.Module):
    """Features of an autocorrelation: patterns wherever they lie, and where they lie."""

    features = _CHANNELS

    def __init__(self) -> None:
        super().__init__()
        self.patterns = nn.Linear(_KERNEL, _CHANNELS)
        self.mixer = nn.Linear(2 * _CHANNELS + LAGS, _CHANNELS)

    def forward(self, correlation: Tensor) -> Tensor:
        found = self.patterns(2 * correlation.unfold(1, _KERNEL, 2)).relu()
        return self.mixer(torch.cat([found.amax(dim=1), found.mean(dim=1), correlation], dim=1)).relu()
