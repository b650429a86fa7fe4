"""Morphs: small steps that raise or lower one output of a classifier. A morph explains the model only."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit
from torch import Tensor

from wardflow.methods.drvae.black_box import BlackBox, Classifier, as_array

Stop = Literal["target", "steps", "prior", "stalled"]

# Multiples of the step, in the order tried. The longer ones get over the ripples of a strided network.
_LENGTHS = (1, 2, 4, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)


@dataclass(frozen=True)
class Morph:
    """A path whose risk moves strictly toward the target.

    Attributes:
        examples: [steps + 1, ...], beginning with the start.
        logits: the followed output at each of them.
        stop: why it ended: the `target` was reached, the `steps` ran out, the next step would leave the
            `prior`'s 99.9% region, or no step improved the risk (`stalled`).
    """

    examples: NDArray[np.float32]
    logits: NDArray[np.float64]
    stop: Stop

    @property
    def risks(self) -> NDArray[np.float64]:
        return expit(self.logits)


def model_free_morph(
    model: Classifier,
    x: ArrayLike,
    target_risk: float,
    *,
    output: int = 0,
    step: float = 0.05,
    max_steps: int = 400,
) -> Morph:
    """Follow the model's gradient in the input itself: the baseline, whose edits tend to look like noise."""
    example = torch.tensor(as_array(x))
    if not example.isfinite().all():
        raise ValueError("A model-free morph needs an example with no missing value.")
    box = BlackBox(model, tuple(example.shape))
    path, logits, stop = climb(box, example.flatten(), target_risk, output, step, max_steps)
    return Morph(path.reshape(len(path), *example.shape).numpy(), logits, stop)


def climb(
    function: Callable[[Tensor], Tensor],
    start: Tensor,
    target_risk: float,
    output: int,
    step: float,
    max_steps: int,
    max_square_norm: float = np.inf,
) -> tuple[Tensor, NDArray[np.float64], Stop]:
    """Steps of length `step` along the gradient of a logit, which unlike the risk's does not vanish."""
    if not 0 < target_risk < 1:
        raise ValueError(f"target_risk must lie strictly between 0 and 1, not {target_risk}.")
    if step <= 0:
        raise ValueError(f"step must be positive, not {step}. The target sets the direction.")
    target = float(logit(target_risk))
    with torch.no_grad():
        outputs = function(start[None])[0].tolist()
    if not 0 <= output < len(outputs):
        raise ValueError(f"The model has {len(outputs)} outputs, so output cannot be {output}.")
    value = outputs[output]
    sign = 1.0 if target >= value else -1.0
    # An example that starts outside the region may still move, though no farther out.
    limit = max(max_square_norm, float(start.square().sum()))
    points, values = [start], [value]

    def ended(stop: Stop) -> tuple[Tensor, NDArray[np.float64], Stop]:
        return torch.stack(points), np.array(values), stop

    while sign * (target - values[-1]) > 0:
        if len(points) > max_steps:
            return ended("steps")
        direction = sign * step * _direction(function, points[-1], output)
        for length in _LENGTHS:
            point = points[-1] + direction * length
            with torch.no_grad():
                value = function(point[None])[0, output].item()
            if sign * (value - values[-1]) > 0:
                break
        else:
            return ended("stalled")
        if point.square().sum() > limit:
            return ended("prior")
        points.append(point)
        values.append(value)
    return ended("target")


@torch.enable_grad()
def _direction(function: Callable[[Tensor], Tensor], at: Tensor, output: int) -> Tensor:
    point = at.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(function(point[None])[0, output], point)
    return torch.nn.functional.normalize(gradient, dim=0)
