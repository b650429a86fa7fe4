"""The training loop. Each epoch depends on the seed and its number only, so a resumed run is the same run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wardflow.core.cores import reuse_freed_memory
from wardflow.methods.ecgnet.augment import SHARE_WITH_ABSENT_LEADS, augment
from wardflow.methods.ecgnet.network import STRIP_SAMPLES, WINDOW_SAMPLES, Network
from wardflow.methods.ecgnet.recordings import Recordings
from wardflow.methods.ecgnet.rhythm import LAGS, autocorrelation
from wardflow.methods.torch_support import seeded

# A step has a large fixed cost, so a large archive takes larger batches. A small one needs the steps.
_BATCH_SIZE, _LARGE_BATCH_SIZE = 64, 128
_MIN_STEPS_PER_EPOCH, _AMPLE_STEPS_PER_EPOCH = 12, 128
_WARM_UP_SHARE = 0.1
_MAX_DECAY = 1.0
_MOMENTUM = 0.9
_KERNEL_RATE_FACTOR = 2
_SHARE_WITH_A_POOR_RHYTHM_STRIP = 0.15
# A label that under a tenth of the recordings have counts for less, and its few cases for more.
_COMMON, _RARE, _LEAST_WEIGHT = 0.1, 0.05, 0.4
_NEWTON_SCHULZ = ((4.08, -6.89, 2.93), (3.74, -5.59, 2.3), (2.88, -3.14, 1.2), (2.84, -3.05, 1.2))


@dataclass(frozen=True)
class Plan:
    epochs: int
    learning_rate: float
    seed: int
    total_decay: float = 500
    """Weight decay times steps: a small archive gets few steps, and needs strong decay."""
    share_with_absent_leads: float = SHARE_WITH_ABSENT_LEADS


class Trainer:
    """Muon (Jordan et al., 2024) for the kernels and AdamW for the rest, on one triangular schedule.

    Muon is written out because torch's takes two-dimensional parameters only.
    """

    def __init__(self, network: Network, data: Recordings, targets: Tensor, plan: Plan) -> None:
        reuse_freed_memory()
        self._network, self._data, self._plan = network, data, plan
        self._device = network.head.weight.device
        self._targets = targets.to(self._device)
        prevalence = prevalence_of(self._targets)
        weights = (prevalence / _COMMON).sqrt().clamp(_LEAST_WEIGHT, 1)
        self._weights, self._case_weights = weights / weights.sum(), (_RARE / prevalence).clamp(min=1).sqrt()
        self._steps_per_epoch = _steps_per_epoch(len(targets))
        self._decay = min(plan.total_decay / (plan.epochs * self._steps_per_epoch), _MAX_DECAY)
        self._kernels = [p for p in network.parameters() if p.ndim == 4]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        others = [p for p in network.parameters() if p.ndim != 4 and p is not network.head.bias]
        groups: list[dict[str, Any]] = [
            {"params": others},
            {"params": [network.head.bias], "weight_decay": 0},
        ]
        self._adam = torch.optim.AdamW(groups, weight_decay=self._decay, fused=True)
        self._half = _has_fast_bfloat16(self._device)
        self.epochs_done = 0

    @torch.enable_grad()
    def run_epoch(self) -> float:
        """One random window of each recording. Returns the mean loss."""
        rng = np.random.default_rng([self._plan.seed, self.epochs_done])
        batches = np.array_split(rng.permutation(len(self._targets)), self._steps_per_epoch)
        total, correlations = 0.0, self._correlations
        self._network.train()
        with seeded(int(rng.integers(2**31)), self._device):
            for step, indices in enumerate(batches, self.epochs_done * self._steps_per_epoch):
                windows = self._random_crops(indices, WINDOW_SAMPLES, rng)
                windows = augment(windows, self._plan.share_with_absent_leads)
                poor = (rng.random(len(indices)) < _SHARE_WITH_A_POOR_RHYTHM_STRIP).astype(np.intp)
                inputs = windows.to(self._device), correlations[poor, indices].to(self._device, torch.float32)
                total += self._step(inputs, self._targets[indices], self._rate(step))
        self._network.eval()
        self.epochs_done += 1
        if not np.isfinite(total):
            raise ValueError("The loss is no longer finite. Lower the learning rate.")
        return total / len(batches)

    def save(self, path: Path) -> None:
        state = {f"network.{name}": tensor for name, tensor in self._network.state_dict().items()}
        state |= {f"momentum.{number}": tensor for number, tensor in enumerate(self._momenta)}
        for number, entries in self._adam.state_dict()["state"].items():
            state |= {f"adam.{number}.{name}": tensor for name, tensor in entries.items()}
        state["epochs_done"] = torch.tensor(self.epochs_done)
        draft = path.with_suffix(".part")
        safetensors.torch.save_file({name: t.cpu().contiguous() for name, t in state.items()}, draft)
        draft.replace(path)

    def resume(self, path: Path) -> None:
        """Go on from what `save` wrote. Without a readable checkpoint, training starts from the beginning."""
        try:
            state = safetensors.torch.load(path.read_bytes())
        except (FileNotFoundError, safetensors.SafetensorError):
            return

        def below(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): t for name, t in state.items() if name.startswith(prefix)}

        self._network.load_state_dict(below("network."))
        for number, momentum in enumerate(self._momenta):
            momentum.copy_(state[f"momentum.{number}"])
        adam = self._adam.state_dict()
        numbers = (number for group in adam["param_groups"] for number in group["params"])
        adam["state"] = {number: below(f"adam.{number}.") for number in numbers}
        self._adam.load_state_dict(adam)
        self.epochs_done = int(state["epochs_done"])

    @cached_property
    def _correlations(self) -> Tensor:
        """[2, recordings, LAGS]: of a strip of each recording, and of a shorter one that may lack leads."""
        rng, count = np.random.default_rng(self._plan.seed), len(self._targets)
        found = torch.empty(2, count, LAGS, dtype=torch.float16)
        with seeded(self._plan.seed):
            for indices in torch.arange(count).split(16):
                strips = self._random_crops(indices.numpy(), STRIP_SAMPLES, rng)
                found[0, indices] = autocorrelation(strips).half()
                found[1, indices] = autocorrelation(augment(strips[:, :, : rng.integers(200, 600)])).half()
        return found

    def _random_crops(self, indices: NDArray[np.intp], samples: int, rng: np.random.Generator) -> Tensor:
        starts = rng.integers(np.maximum(self._data.lengths[indices] - samples, 0) + 1)
        return self._network.own_leads(torch.from_numpy(self._data.crops(indices, starts, samples)))

    def _rate(self, step: int) -> float:
        steps = self._plan.epochs * self._steps_per_epoch
        rising, falling = (step + 1) / (_WARM_UP_SHARE * steps), (1 - step / steps) / (1 - _WARM_UP_SHARE)
        return self._plan.learning_rate * min(rising, falling)

    def _step(self, inputs: tuple[Tensor, Tensor], targets: Tensor, rate: float) -> float:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._half):
            logits = self._network.training_logits(*inputs)
        losses = binary_cross_entropy_with_logits(
            logits.float(), targets, pos_weight=self._case_weights, reduction="none"
        )
        loss = losses.mean(dim=0) @ self._weights
        self._network.zero_grad()
        loss.backward()
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._adam.step()
        self._update_kernels(rate * _KERNEL_RATE_FACTOR)
        return loss.item()

    @torch.no_grad()
    def _update_kernels(self, rate: float) -> None:
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            assert kernel.grad is not None
            momentum.lerp_(kernel.grad, 1 - _MOMENTUM)
            ahead = kernel.grad.lerp(momentum, _MOMENTUM).flatten(1)
            update = orthogonalised(ahead.bfloat16() if self._half else ahead)
            kernel.mul_(1 - rate * self._decay).sub_(update.view(kernel.shape), alpha=rate)


def prevalence_of(targets: Tensor) -> Tensor:
    """Of each label, and never quite 0 or 1."""
    return (targets.sum(dim=0) + 0.5) / (len(targets) + 1)


def _steps_per_epoch(recordings: int) -> int:
    usual = min(recordings // _BATCH_SIZE, _AMPLE_STEPS_PER_EPOCH)
    return max(recordings // _LARGE_BATCH_SIZE, usual, min(_MIN_STEPS_PER_EPOCH, recordings))


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with every singular value moved near 1, by four Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-7)
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Where the processor lacks the instructions, bfloat16 is emulated and far slower than float32."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
