"""The bridge from the DR-VAE to the predictor.

The DR-VAE models one row per ECG: its representative beat, its rate and its irregularity. The predictor reads
strips. So a row is laid out as a strip, differentiably in all three, and the penalty and the morphs pass through
the very predictor that is registered.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wardflow.ecg.data.beat_frame import BEAT_SAMPLES, R_INDEX
from wardflow.ecg.data.beats import Beat, representative_beats
from wardflow.ecg.leads import RATE_HZ
from wardflow.ecg.models.recordings import Cohort
from wardflow.waveforms.channels import LEADS

ROW_SIZE = len(LEADS) * BEAT_SAMPLES + 2
FULL_SAMPLES = 10 * RATE_HZ

# A row's last two values are logarithms, weighted to matter about as much as a wave of the beat does.
_INTERVAL_WEIGHT, _IRREGULARITY_WEIGHT = 8.0, 1.5
_IRREGULARITY_FLOOR = 0.01
_MAX_IRREGULARITY = 0.4
_INTERVAL_RANGE_S = (0.25, 3.0)
# Standardised log intervals, in an order that has no period within a strip.
_PATTERN = (1.2, -1.0, 0.3, -1.4, -0.2, 1.5, -0.7, 0.8, 1.0, -1.5, -0.5, 0.9, -1.1, 0.1, 1.3, -0.7)
_FIRST_R_SAMPLE = 10


def to_row(beat: Beat) -> NDArray[np.float32]:
    rhythm = [
        _INTERVAL_WEIGHT * np.log(beat.intervals_s).mean(),
        _IRREGULARITY_WEIGHT * np.log(beat.irregularity + _IRREGULARITY_FLOOR),
    ]
    return np.append(beat.waveform_mv, rhythm).astype(np.float32)


def parts(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's waveform in millivolts, its typical interval in seconds, and its irregularity."""
    return (
        rows[:, :-2].reshape(len(rows), len(LEADS), BEAT_SAMPLES),
        (rows[:, -2] / _INTERVAL_WEIGHT).exp().clamp(*_INTERVAL_RANGE_S),
        ((rows[:, -1] / _IRREGULARITY_WEIGHT).exp() - _IRREGULARITY_FLOOR).clamp(0, _MAX_IRREGULARITY),
    )


def r_times(rows: Tensor, samples: int) -> Tensor:
    """[rows, beats]: the sample, not rounded, of each R peak. The last ones lie beyond the strip."""
    _, interval_s, irregularity = parts(rows)
    count = math.ceil((samples + BEAT_SAMPLES) / (RATE_HZ * interval_s.min().item())) + 1
    pattern = rows.new_tensor([_PATTERN[beat % len(_PATTERN)] for beat in range(count)])
    intervals = RATE_HZ * interval_s[:, None] * torch.exp(irregularity[:, None] * pattern)
    return _FIRST_R_SAMPLE + intervals.cumsum(dim=1) - intervals


def lay_out(rows: Tensor, samples: int) -> Tensor:
    """[rows, 12, samples]: each row's beat, repeated at its rate and with its irregularity."""
    # A delay in the frequency domain is smooth in its length, and unlike interpolation blunts no R wave.
    size = 64 * math.ceil((samples + BEAT_SAMPLES) / 64)
    starts = r_times(rows, samples) - R_INDEX
    phases = -2 * math.pi * starts[:, :, None] * torch.fft.rfftfreq(size, device=rows.device)
    inside = (starts < samples)[:, :, None]
    pulses = torch.complex((phases.cos() * inside).sum(dim=1), (phases.sin() * inside).sum(dim=1))
    return torch.fft.irfft(torch.fft.rfft(parts(rows)[0], size) * pulses[:, None], size)[:, :, :samples]


@dataclass(frozen=True)
class OnStrips:
    """A predictor of strips as a predictor of rows. Leads that are not in `leads` are masked.

    A strided network's output ripples as beats shift by single samples, and its exact gradient in the rhythm is
    mostly that ripple. Over a batch it averages out. A morph has one row, so with `coarse_rhythm` the slope
    is taken across a wide step instead: about 13% in rate, and a factor of 2 in irregularity.
    """

    predictor: Callable[[Tensor], Tensor]
    leads: tuple[str, ...]
    samples: int = FULL_SAMPLES
    coarse_rhythm: bool = True

    def strips(self, rows: Tensor) -> Tensor:
        return lay_out(rows, self.samples) + rows.new_tensor(
            [[0 if x in self.leads else math.nan] for x in LEADS]
        )

    def __call__(self, rows: Tensor) -> Tensor:
        if not (self.coarse_rhythm and rows.requires_grad):
            return self.predictor(self.strips(rows))
        rhythm = rows[:, -2:]
        logits = self.predictor(self.strips(torch.cat([rows[:, :-2], rhythm.detach()], dim=1)))
        nudges = torch.nn.functional.pad(torch.eye(2).to(rows), (ROW_SIZE - 2, 0))
        nudged = rows.detach() + torch.cat([nudges, -nudges])[:, None]
        above, below = self(nudged.flatten(0, 1)).detach().reshape(2, 2, len(rows), -1)
        slopes = (above - below).transpose(0, 1) / 2
        return logits + ((rhythm - rhythm.detach())[:, :, None] * slopes).sum(dim=1).reshape(logits.shape)


def beat_rows(cohort: Cohort) -> tuple[NDArray[np.float32], Cohort]:
    """A row for each ECG that has a representative beat, and those ECGs."""
    found = representative_beats(cohort.signals, cohort.positions.tolist())
    rows = np.array(list(map(to_row, found.values())), dtype=np.float32).reshape(-1, ROW_SIZE)
    return rows, Cohort(cohort.signals, np.array(list(found), dtype=np.intp))


def usual_leads(rows: NDArray[np.float32]) -> tuple[str, ...]:
    """The leads that at least half as many rows have as have the most common one."""
    counts = np.isfinite(rows[:, :-2:BEAT_SAMPLES]).sum(axis=0)
    return tuple(lead for lead, count in zip(LEADS, counts, strict=True) if count >= counts.max() / 2)
