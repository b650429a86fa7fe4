"""The MLP and the LSTM, with importance acting on the gradient of their first layer's input weights.

With delta the gradient at the first layer's pre-activations, that gradient is the sum over cases and steps of
delta (a * x)' in place of delta x'. The outputs and every other gradient are the ordinary ones.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardflow.methods.gil.batches import Batch

# The importance, [steps, cases, variables], or a function that gives it from what the predictor computed.
Importance = Tensor | Callable[[Tensor], Tensor] | None

# Past about this many entries the CPU kernel's workspace outgrows what the allocator keeps for reuse, and
# mapping it afresh doubles the cost of a step. Longer batches run in pieces, with h and c carried over.
KERNEL_ENTRIES = 500_000


class Output(NamedTuple):
    logits: Tensor
    features: Tensor
    """The encoder's output: first-layer activations, or h."""
    state: Tensor
    """The predictor's part of the policy's state."""


class _WeightedLinear(torch.autograd.Function):
    """x W', whose backward pass reads a * x from a list, so that a can be chosen after the forward pass."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, weighted_inputs: list[Tensor]) -> Tensor:
        ctx.weighted_inputs = weighted_inputs
        return inputs @ weight.T

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[None, Tensor, None]:
        return None, delta.T @ ctx.weighted_inputs[0], None


class MLP(nn.Module):
    def __init__(self, width: int, units: Sequence[int], classes: int, dropout: float) -> None:
        super().__init__()
        self.drop = nn.Dropout(dropout)
        self.first = nn.Linear(width, units[0])
        self.activation = nn.Sequential(nn.BatchNorm1d(units[0]), nn.ReLU())
        self.later = nn.Sequential()
        for before, after in pairwise(units):
            self.later.extend(
                [nn.Dropout(dropout), nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU()]
            )
        self.later.append(nn.Dropout(dropout))
        self.head = nn.Linear(units[-1], classes)
        self.state_width = units[0] + classes

    def forward(self, batch: Batch, importance: Importance = None) -> Output:
        inputs = self.drop(torch.cat([batch.values, batch.context], -1)[0])
        weighted_inputs = [inputs]
        features = self.activation(
            _WeightedLinear.apply(inputs, self.first.weight, weighted_inputs) + self.first.bias
        )
        logits = self.head(self.later(features))
        state = torch.cat([features, logits], -1).detach()[None]
        if importance is not None:
            chosen = importance(state) if callable(importance) else importance
            weighted_inputs[0] = functional.pad(chosen[0], (0, batch.context.shape[-1]), value=1) * inputs
        return Output(logits[None], features[None], state)


class LSTM(nn.Module):
    """Stacked LSTM layers with logits at every step, from h and from the mean of h so far."""

    def __init__(self, width: int, units: Sequence[int], classes: int, dropout: float) -> None:
        super().__init__()
        self.first = nn.LSTM(width, units[0])
        self.later = nn.ModuleList(nn.LSTM(before, after) for before, after in pairwise(units))
        self.head = nn.Linear(units[-1], classes)
        self.mean_head = nn.Linear(units[-1], classes, bias=False)
        self.dropout = dropout
        self.state_width = units[0]

    def forward(self, batch: Batch, importance: Importance = None) -> Output:
        inputs = self._drop(torch.cat([batch.values, batch.context], -1))
        if callable(importance):
            # The kernel needs a before it runs, and a depends on h: hence a pass without gradients.
            with torch.no_grad():
                importance = importance(self.first(inputs)[0])
        if importance is None:
            features = _run_lstm(inputs, list(self.first.parameters()))
        else:
            features = self._weighted(inputs, importance)
        hidden = features
        for layer in self.later:
            hidden = layer(self._drop(hidden))[0]
        hidden = self._drop(hidden)
        steps_so_far = torch.arange(1, len(hidden) + 1, device=hidden.device)[:, None, None]
        logits = self.head(hidden) + self.mean_head(hidden).cumsum(0) / steps_so_far
        return Output(logits, features, features.detach())

    def _drop(self, tensor: Tensor) -> Tensor:
        """Dropout with one mask for all of a sequence's steps."""
        if not self.training or not self.dropout:
            return tensor
        return tensor * functional.dropout(torch.ones_like(tensor[0]), self.dropout)

    def _weighted(self, inputs: Tensor, importance: Tensor) -> Tensor:
        """The fused kernel on [x, context, a * x] with weights [stop(W), W_context, W - stop(W)].

        The last block is zero, so h is unchanged, and the only gradient that reaches W comes through a * x.
        """
        variables = importance.shape[-1]
        input_weights, *other_weights = self.first.parameters()
        weights, context_weights = input_weights[:, :variables], input_weights[:, variables:]
        doubled_weights = torch.cat([weights.detach(), context_weights, weights - weights.detach()], 1)
        doubled = torch.cat([inputs, importance * inputs[..., :variables]], -1)
        return _run_lstm(doubled, [doubled_weights, *other_weights])


def _run_lstm(inputs: Tensor, weights: list[Tensor]) -> Tensor:
    """h at every step, from torch's fused kernel and the weights (W, U, two biases)."""
    units = weights[1].shape[1]
    hidden = cell = inputs.new_zeros(1, inputs.shape[1], units)
    pieces = math.ceil(len(inputs) * inputs.shape[1] * max(inputs.shape[2], units) / KERNEL_ENTRIES)
    outputs = []
    for piece in inputs.chunk(pieces if inputs.is_cpu else 1):
        output, hidden, cell = torch.lstm(
            piece,
            (hidden, cell),
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
        outputs.append(output)
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


Predictor = MLP | LSTM


def decay_groups(module: nn.Module, weight_decay: float) -> list[dict[str, Any]]:
    """Optimiser groups in which matrices decay, and biases and norms do not."""
    weights = list(module.parameters())
    return [
        {"params": [weight for weight in weights if weight.ndim == 2], "weight_decay": weight_decay},
        {"params": [weight for weight in weights if weight.ndim == 1], "weight_decay": 0.0},
    ]


@torch.no_grad()
def follow(target: nn.Module, source: nn.Module, rate: float) -> None:
    """target <- rate * source + (1 - rate) * target, batch-norm statistics included."""
    pairs = zip(
        [*target.parameters(), *target.buffers()], [*source.parameters(), *source.buffers()], strict=True
    )
    for old, new in pairs:
        if old.is_floating_point():
            old.lerp_(new, rate)
