"""A strided residual network over millivolts and their mask."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from wardflow.methods.ecgnet.rhythm import RhythmReader, autocorrelation

WINDOW_SAMPLES = 256
STRIP_SAMPLES = 1000

_GROWTH = (1, 1.5, 2, 3)  # each layer's channels over the first's; each layer halves the rate
_STRIDE = 2 ** len(_GROWTH)
_BASELINE_REACH = 50
_MAX_PEAK_MV = 4


class _Convolution(nn.Sequential):
    """Two-dimensional with a height of 1, because only those kernels have the fast channels-last layout."""

    kernel: Tensor | None
    shift: Tensor | None

    def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
        self._stride, self._padding = (1, stride), (0, size // 2)
        convolution = nn.Conv2d(inputs, outputs, (1, size), self._stride, self._padding, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))
        for name in ("kernel", "shift"):
            self.register_buffer(name, None, persistent=False)

    def fold(self) -> None:
        """Move the normalisation into the kernel, for weights that change no more."""
        folded = fuse_conv_bn_eval(*self)
        self.kernel, self.shift = folded.weight.detach(), folded.bias.detach()

    @property
    def folded_kernel(self) -> Tensor | None:
        """None in training, and before `fold`."""
        return None if self.training else self.kernel

    def forward(self, features: Tensor) -> Tensor:
        """Once folded, it takes channels that are left off the end for zeros."""
        if (kernel := self.folded_kernel) is None:
            return super().forward(features)
        kernel = kernel[:, : features.shape[1]]
        return functional.conv2d(features, kernel, self.shift, self._stride, self._padding)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.long = nn.Sequential(
            _Convolution(inputs, outputs, 5, 2), nn.ReLU(inplace=True), _Convolution(outputs, outputs, 3, 1)
        )
        self.short = _Convolution(inputs, outputs, 1, 2)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(self.long(features).add_(self.short(features)))


class Network(nn.Module):
    """[batch, leads, samples] in millivolts, NaN where masked, to logits [batch, labels].

    Any length will do. The logits are the mean over overlapping windows, each weighted by how much of it was
    observed. Amplitudes are not normalised, since voltage is itself a finding: the head also reads each lead's
    highest and lowest point. Rhythm is read from the whole input at once. Only the leads at `reads` are looked at.
    """

    def __init__(self, reads: Sequence[int], labels: int, width: int) -> None:
        super().__init__()
        self.reads, leads = list(reads), len(reads)
        channels = [round(width * growth) for growth in _GROWTH]
        self.trunk = nn.Sequential(
            _Convolution(2 * leads, channels[0], 7, 2),
            nn.ReLU(inplace=True),
            *(_Block(inputs, outputs) for inputs, outputs in pairwise(channels)),
        )
        self.rhythm = RhythmReader()
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(2 * channels[-1] + 2 * leads + RhythmReader.features, labels)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def weights_for(self, reads: Sequence[int]) -> dict[str, Tensor]:
        """The state of a network that reads only these of this one's leads."""
        state, first, count = self.state_dict(), "trunk.0.0.weight", len(self.reads)
        # Each lead has two inputs, its value and mask, and two features, its highest and lowest point.
        pairs = [half + self.reads.index(lead) for half in (0, count) for lead in reads]
        rest = self.head.in_features - 2 * count - RhythmReader.features
        shapes, peaks, rhythm = state["head.weight"].split([rest, 2 * count, RhythmReader.features], dim=1)
        head = torch.cat([shapes, peaks[:, pairs], rhythm], dim=1)
        return state | {first: state[first][:, pairs], "head.weight": head}

    @property
    def _takes_no_mask(self) -> bool:
        return isinstance(first := self.trunk[0], _Convolution) and first.folded_kernel is not None

    def forward(self, signal_mv: Tensor) -> Tensor:
        return self.head(self.features(signal_mv))

    def features(self, signal_mv: Tensor) -> Tensor:
        """What the head reads."""
        return self._features(self.own_leads(signal_mv), None)

    def own_leads(self, signal_mv: Tensor) -> Tensor:
        return signal_mv if signal_mv.shape[1] == len(self.reads) else signal_mv[:, self.reads]

    def training_logits(self, window_mv: Tensor, correlation: Tensor) -> Tensor:
        """From one window of its `own_leads`, and the `autocorrelation` of the strip around it."""
        return self.head(self.dropout(self._features(window_mv, correlation)))

    def _features(self, signal_mv: Tensor, correlation: Tensor | None) -> Tensor:
        short = max(WINDOW_SAMPLES - signal_mv.shape[2], 0)
        signal_mv = functional.pad(signal_mv, (0, short), value=torch.nan) if short else signal_mv
        # Most ECGs have no masked sample, and scoring them is a quarter faster without the mask's channels.
        if self._takes_no_mask and signal_mv.sum().isfinite():
            observed = signal_mv.new_ones(1, 1, signal_mv.shape[2])
            inputs = level = without_baseline(signal_mv, observed)
        else:
            observed = (signal_mv == signal_mv).to(signal_mv.dtype)
            level = without_baseline(signal_mv.nan_to_num(), observed)
            inputs = torch.cat([level, 1 - observed], dim=1)
        inputs = inputs[:, :, None].contiguous(memory_format=torch.channels_last)
        shapes = self.trunk(inputs)[:, :, 0].to(level.dtype)
        extremes = [functional.max_pool1d(side, _STRIDE, ceil_mode=True) for side in (level, -level)]
        peaks = torch.cat(extremes, dim=1).clamp(max=_MAX_PEAK_MV)
        span = WINDOW_SAMPLES // _STRIDE
        # ceil_mode adds a last, shorter window, so that no sample goes unseen.
        means = functional.avg_pool1d(shapes, span, span // 4, ceil_mode=True)
        maxima = functional.max_pool1d(torch.cat([shapes, peaks], dim=1), span, span // 4, ceil_mode=True)
        pooled = torch.cat([means, maxima], dim=1)
        coverage = functional.avg_pool1d(observed.mean(dim=1, keepdim=True), _STRIDE, ceil_mode=True)
        weights = functional.avg_pool1d(coverage, span, span // 4, ceil_mode=True).square() + 1e-12
        rhythm = self.rhythm(autocorrelation(signal_mv) if correlation is None else correlation)
        # The head is linear, so the mean of its inputs gives the mean of the windows' logits.
        return torch.cat([(pooled * weights).sum(dim=2) / weights.sum(dim=2), rhythm.to(level.dtype)], dim=1)


class Ensemble(nn.Module):
    """Networks side by side under one head, which starts as the mean of their logits."""

    def __init__(self, members: Sequence[Network], labels: int) -> None:
        super().__init__()
        self.reads, self.members = members[0].reads, nn.ModuleList(members)
        self.head = nn.Linear(sum(member.head.in_features for member in members), labels)
        for member in members:
            del member.head

    @staticmethod
    def weights_of(members: Sequence[nn.Module]) -> dict[str, Tensor]:
        """The state of the ensemble of these networks."""
        states = [member.state_dict() for member in members]
        head = {
            "head.weight": torch.cat([state.pop("head.weight") for state in states], dim=1) / len(states),
            "head.bias": torch.stack([state.pop("head.bias") for state in states]).mean(dim=0),
        }
        return head | {
            f"members.{n}.{name}": t for n, state in enumerate(states) for name, t in state.items()
        }

    def forward(self, signal_mv: Tensor) -> Tensor:
        return self.head(self.features(signal_mv))

    def features(self, signal_mv: Tensor) -> Tensor:
        return torch.cat([cast(Network, member).features(signal_mv) for member in self.members], dim=1)


def freeze(network: nn.Module) -> None:
    """Ready a network for scoring. Its weights change no more."""
    network.eval().requires_grad_(False)
    for module in network.modules():
        if isinstance(module, _Convolution):
            module.fold()


def without_baseline(values: Tensor, observed: Tensor) -> Tensor:
    """Subtract the mean of the observed samples within half a second. Masked samples come in and out as 0."""

    def moving_sum(series: Tensor) -> Tensor:
        total = functional.pad(series, (_BASELINE_REACH + 1, _BASELINE_REACH)).cumsum(dim=2)
        return total[:, :, 2 * _BASELINE_REACH + 1 :] - total[:, :, : -2 * _BASELINE_REACH - 1]

    if observed.min() == 1:
        return values - moving_sum(values) / moving_sum(observed[:1, :1])
    return (values - moving_sum(values) / moving_sum(observed).clamp(min=1)) * observed
