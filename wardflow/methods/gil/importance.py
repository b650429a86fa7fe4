"""An entry's importance from three levels, and the exact slope of a later loss in it.

The levels are the importance of a missing entry, of an observed value near 0, and of one far from 0. All
variables share them, so every entry of a batch is evidence on the same few numbers. With an output for each
variable, an actor has too little evidence on any of them, and stays where it started.
"""

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from wardflow.methods.gil.batches import Batch

LEVELS = 3
SLOPE_RATE = 0.1
# After this many updates the rate is halved. Late slopes mostly reward learning the cases by heart.
SLOPE_HALVING_UPDATES = 40
MASK_LEVELS = (0.0, 1.0, 1.0)


def entry_importance(levels: Tensor, batch: Batch) -> Tensor:
    """[steps, cases, variables] from levels for the whole batch, or [steps, cases, LEVELS] for each row."""
    missing, near, far = levels[..., None].unbind(-2)
    observed = torch.lerp(far, near, batch.values.abs().add_(1).reciprocal_())
    return torch.lerp(missing, observed, batch.observed)


def level_gains(gains: Tensor, batch: Batch) -> Tensor:
    """[steps, cases, LEVELS]: the slope in each row's levels, from the slope in each entry's importance."""
    observed = gains * batch.observed
    near = (observed / batch.values.abs().add_(1)).sum(-1)
    total, observed = gains.sum(-1), observed.sum(-1)
    return torch.stack([total - observed, near, observed - near], -1)


def entry_gains(delta: Tensor, inputs: Tensor, gradient: Tensor, later_gradient: Tensor) -> Tensor:
    """How fast a later loss falls with each entry's importance, after the step W - G / |G|.

    `gradient` is G, the sum of delta (a * x)' over rows, and `later_gradient` is that of the later loss in W.
    Dividing by |G| removes the common scale of the importance, which Adam would cancel.
    """
    size = gradient.norm().clamp(min=1e-12)
    unit = gradient / size
    across = later_gradient - unit * (unit * later_gradient).sum()
    return (delta @ (across / size)) * inputs


class SlopeActor(nn.Module):
    """The levels themselves, which start at one half and climb the exact slope."""

    def __init__(self, rate: float | None, device: torch.device) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(LEVELS, device=device))
        rate = SLOPE_RATE if rate is None else rate
        self.optimiser = torch.optim.Adam([self.logits], rate, maximize=True, fused=True)
        self.schedule = LambdaLR(self.optimiser, lambda updates: 1 / (1 + updates / SLOPE_HALVING_UPDATES))

    def forward(self) -> Tensor:
        return self.logits.detach().sigmoid()

    def learn(self, gains: Tensor) -> None:
        """One step up `level_gains`."""
        levels = self()
        self.logits.grad = gains.sum((0, 1)) * levels * (1 - levels)
        self.optimiser.step()
        self.schedule.step()
