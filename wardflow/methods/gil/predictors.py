"""The MLP and the LSTM, with importance acting on the gradient of their first layer's input weights.

With delta the gradient at the first layer's pre-activations, that gradient is the sum over cases and steps of
delta (a * x)' in place of delta x'. The outputs and every other gradient are the ordinary ones.
"""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardflow.methods.gil.batches import Batch

Module = TypeVar("Module", bound=nn.Module)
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
    values: Tensor
    """The values that dropout left."""


class Probes(NamedTuple):
    """Zeros that change no output. After the backward pass, their gradients are what a policy learns from."""

    delta: Tensor | None = None
    """[steps, cases, rows of W], added to the first layer's pre-activations."""
    ordinary: Tensor | None = None
    """Added to the input weights W, and given their gradient without importance."""


NO_PROBES = Probes()


class _WeightedLinear(torch.autograd.Function):
    """x W', whose backward pass reads a * x from a list, so that a can be chosen after the forward pass."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, ordinary: Tensor | None, weighted_inputs: list[Tensor]
    ) -> Tensor:
        ctx.inputs, ctx.weighted_inputs = inputs, weighted_inputs
        return inputs @ weight.T

    @staticmethod
    def backward(ctx: Any, delta: Tensor) -> tuple[None, Tensor, Tensor | None, None]:
        rows = delta.flatten(0, 1).T
        ordinary = rows @ ctx.inputs.flatten(0, 1) if ctx.needs_input_grad[2] else None
        return None, rows @ ctx.weighted_inputs[0].flatten(0, 1), ordinary, None


def _inputs(batch: Batch) -> Tensor:
    return torch.cat([batch.values, batch.context], -1) if batch.context.numel() else batch.values


def _weigh(inputs: Tensor, importance: Tensor) -> Tensor:
    """a * x, where the context's columns have importance 1."""
    context = inputs.shape[-1] - importance.shape[-1]
    return inputs * (functional.pad(importance, (0, context), value=1) if context else importance)


class _Dropout(nn.Dropout):
    """Dropout by a threshold on uniform numbers, which takes half the time of torch's own on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        return input * torch.rand_like(input).ge_(self.p).div_(1 - self.p)


class MLP(nn.Module):
    def __init__(self, width: int, units: Sequence[int], classes: int, dropout: float) -> None:
        super().__init__()
        self.drop = _Dropout(dropout)
        self.first = nn.Linear(width, units[0])
        self.activation = nn.Sequential(nn.BatchNorm1d(units[0]), nn.ReLU())
        self.later = nn.Sequential()
        for before, after in pairwise(units):
            self.later.extend([_Dropout(dropout), nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU()])
        self.later.append(_Dropout(dropout))
        self.head = nn.Linear(units[-1], classes)
        self.state_width = units[0] + classes

    @property
    def input_weights(self) -> Tensor:
        return self.first.weight

    def forward(self, batch: Batch, importance: Importance = None, probes: Probes = NO_PROBES) -> Output:
        inputs = self.drop(_inputs(batch))
        weighted_inputs = [inputs]
        before = _WeightedLinear.apply(inputs, self.first.weight, probes.ordinary, weighted_inputs)
        if probes.delta is not None:
            before = before + probes.delta
        features = self.activation(before[0] + self.first.bias)
        logits = self.head(self.later(features))
        state = torch.cat([features, logits], -1).detach()[None]
        if importance is not None:
            weighted_inputs[0] = _weigh(inputs, importance(state) if callable(importance) else importance)
        return Output(logits[None], features[None], state, inputs[..., : batch.values.shape[-1]])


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

    @property
    def input_weights(self) -> Tensor:
        return next(self.first.parameters())

    def forward(self, batch: Batch, importance: Importance = None, probes: Probes = NO_PROBES) -> Output:
        inputs = self._drop(_inputs(batch))
        if callable(importance):
            # The kernel needs a before it runs, and a depends on h: hence a pass without gradients.
            with torch.no_grad():
                importance = importance(self.first(inputs)[0])
        if importance is None:
            features = _run_lstm(inputs, list(self.first.parameters()))
        elif probes.delta is None:
            features = self._doubled(inputs, importance, probes.ordinary)
        else:
            features = self._projected(inputs, importance, probes)
        hidden = features
        for layer in self.later:
            hidden = layer(self._drop(hidden))[0]
        hidden = self._drop(hidden)
        steps_so_far = torch.arange(1, len(hidden) + 1, device=hidden.device)[:, None, None]
        logits = self.head(hidden) + self.mean_head(hidden).cumsum(0) / steps_so_far
        return Output(logits, features, features.detach(), inputs[..., : batch.values.shape[-1]])

    def _drop(self, tensor: Tensor) -> Tensor:
        """Dropout with one mask for all of a sequence's steps."""
        if not self.training or not self.dropout:
            return tensor
        return tensor * functional.dropout(torch.ones_like(tensor[0]), self.dropout)

    def _doubled(self, inputs: Tensor, importance: Tensor, ordinary: Tensor | None) -> Tensor:
        """The fused kernel on [x, context, a * x] with weights [stop(W), W_context, W - stop(W)].

        The last block is zero, so h is unchanged, and the only gradient that reaches W comes through a * x.
        """
        variables = importance.shape[-1]
        input_weights, *other_weights = self.first.parameters()
        weights, context_weights = input_weights[:, :variables], input_weights[:, variables:]
        forward_weights = torch.cat([weights.detach(), context_weights], 1)
        if ordinary is not None:
            forward_weights = forward_weights + ordinary
        doubled_weights = torch.cat([forward_weights, weights - weights.detach()], 1)
        doubled = torch.cat([inputs, importance * inputs[..., :variables]], -1)
        return _run_lstm(doubled, [doubled_weights, *other_weights])

    def _projected(self, inputs: Tensor, importance: Tensor, probes: Probes) -> Tensor:
        """The fused kernel on x W' with the identity for input weights: dearer, but it shows delta."""
        weights, *other_weights = self.first.parameters()
        before = _WeightedLinear.apply(inputs, weights, probes.ordinary, [_weigh(inputs, importance)])
        identity = torch.eye(len(weights), dtype=weights.dtype, device=weights.device)
        return _run_lstm(before + probes.delta, [identity, *other_weights])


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


class Trailing(Generic[Module]):
    """A copy of a module whose weights and batch-norm statistics trail the module's own."""

    def __init__(self, source: Module) -> None:
        self.module = copy.deepcopy(source)
        pairs = zip(self.module.state_dict().values(), source.state_dict().values(), strict=True)
        self._pairs = [(old, new) for old, new in pairs if old.is_floating_point()]

    def follow(self, rate: float) -> None:
        """copy <- rate * source + (1 - rate) * copy."""
        for old, new in self._pairs:
            old.lerp_(new, rate)
