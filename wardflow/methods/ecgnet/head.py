"""The last layer, fitted again on whole recordings once the layers below it are fixed."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

_STIFFNESS = 300.0  # of the pull toward the starting weights, on features of unit spread
# More features than the default network has, as in an ensemble, repeat one another and would loosen that pull.
_USUAL_FEATURES = 256
_ITERATIONS = 60


@torch.enable_grad()
def fit_head(features: Tensor, targets: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression with weights [labels, features] held near `start`, and free biases [labels].

    A common label moves as far as its cases ask, and a rare one keeps what the network had learnt.
    """
    centre, spread = features.mean(dim=0), features.std(dim=0, correction=0).mean().clamp(min=1e-6)
    standard = (features - centre) / spread
    offsets = (features - centre) @ start.T
    cases = targets.sum(dim=0)
    soft = targets.lerp(torch.tensor(0.5), 1 / (len(targets) + 1))  # keeps the bias finite without a case
    prior = torch.logit(soft.mean(dim=0))
    # Each label's step is scaled to its curvature, so that one optimiser suits common and rare labels.
    rarer = torch.minimum(cases, len(targets) - cases)
    stiffness = _STIFFNESS * max(1, features.shape[1] / _USUAL_FEATURES)
    scales = (rarer + stiffness).rsqrt(), (rarer + 1).rsqrt()
    moves = [
        torch.zeros(standard.shape[1], len(start)).requires_grad_(),
        torch.zeros(len(start)).requires_grad_(),
    ]
    optimiser = torch.optim.LBFGS(moves, max_iter=_ITERATIONS, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        change, bias = moves[0] * scales[0], prior + moves[1] * scales[1]
        total = binary_cross_entropy_with_logits(offsets + standard @ change + bias, soft, reduction="sum")
        total = total + stiffness / 2 * change.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    weight = start + (moves[0].detach() * scales[0]).T / spread
    return weight, prior + moves[1].detach() * scales[1] - weight @ centre
