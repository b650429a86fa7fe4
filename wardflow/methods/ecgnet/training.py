"""The training loop. Each epoch depends on the seed and its number only, so a resumed run is the same run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wardflow.methods.ecgnet.augment import augment
from wardflow.methods.ecgnet.network import WINDOW_SAMPLES, Network
from wardflow.methods.ecgnet.recordings import Recordings
from wardflow.methods.torch_support import seeded

_BATCH_SIZE = 64
_MIN_STEPS_PER_EPOCH = 12
_WARM_UP_SHARE = 0.1
_TOTAL_DECAY = 500  # weight decay times steps: a small archive gets few steps, and needs strong decay
_MAX_DECAY = 1.0
_MOMENTUM = 0.9
_KERNEL_RATE_FACTOR = 2


@dataclass(frozen=True)
class Plan:
    epochs: int
    learning_rate: float
    seed: int


class Trainer:
    """Muon (Jordan et al., 2024) for the kernels and AdamW for the rest, on one triangular schedule.

    Muon is written out because torch's takes two-dimensional parameters only.
    """

    def __init__(
        self, network: Network, data: Recordings, targets: Tensor, weights: Tensor, plan: Plan
    ) -> None:
        self._network, self._data, self._plan = network, data, plan
        self._device = network.head.weight.device
        self._targets, self._weights = targets.to(self._device), weights.to(self._device)
        self._steps_per_epoch = max(len(targets) // _BATCH_SIZE, min(_MIN_STEPS_PER_EPOCH, len(targets)))
        self._decay = min(_TOTAL_DECAY / (plan.epochs * self._steps_per_epoch), _MAX_DECAY)
        self._kernels = [p for p in network.parameters() if p.ndim == 4]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        others = [p for p in network.parameters() if p.ndim != 4]
        self._adam = torch.optim.AdamW(others, weight_decay=self._decay, fused=True)
        self._half = _has_fast_bfloat16(self._device)
        self.epochs_done = 0

    @torch.enable_grad()
    def run_epoch(self) -> float:
        """One random window of each recording. Returns the mean loss."""
        rng = np.random.default_rng([self._plan.seed, self.epochs_done])
        batches = np.array_split(rng.permutation(len(self._targets)), self._steps_per_epoch)
        total = 0.0
        self._network.train()
        with seeded(int(rng.integers(2**31)), self._device):
            for step, indices in enumerate(batches, self.epochs_done * self._steps_per_epoch):
                starts = rng.integers(np.maximum(self._data.lengths[indices] - WINDOW_SAMPLES, 0) + 1)
                windows = augment(torch.from_numpy(self._data.crops(indices, starts, WINDOW_SAMPLES)))
                total += self._step(windows.to(self._device), self._targets[indices], self._rate(step))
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
        adam["state"] = {number: below(f"adam.{number}.") for number in adam["param_groups"][0]["params"]}
        self._adam.load_state_dict(adam)
        self.epochs_done = int(state["epochs_done"])

    def _rate(self, step: int) -> float:
        steps = self._plan.epochs * self._steps_per_epoch
        rising, falling = (step + 1) / (_WARM_UP_SHARE * steps), (1 - step / steps) / (1 - _WARM_UP_SHARE)
        return self._plan.learning_rate * min(rising, falling)

    def _step(self, windows: Tensor, targets: Tensor, rate: float) -> float:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._half):
            logits = self._network(windows)
        losses = binary_cross_entropy_with_logits(logits.float(), targets, reduction="none")
        loss = losses.mean(dim=0) @ self._weights
        self._network.zero_grad()
        loss.backward()
        self._adam.param_groups[0]["lr"] = rate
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


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with every singular value moved near 1, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix


def _has_fast_bfloat16(device: torch.device) -> bool:
    """Where the processor lacks the instructions, bfloat16 is emulated and far slower than float32."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
