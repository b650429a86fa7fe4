"""A user's torch module as the ECG predictor. It stands wherever an `ECGNet` does."""

import math
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, write_json
from wardflow.core.own_code import storing
from wardflow.core.own_code.running import Loaded
from wardflow.core.own_code.sources import OwnCode
from wardflow.core.progress import progress
from wardflow.ecg.models.config import Network
from wardflow.ecg.models.recordings import Cohort
from wardflow.methods.ecgnet.augment import augment
from wardflow.methods.ecgnet.network import STRIP_SAMPLES
from wardflow.methods.ecgnet.recordings import Input, as_recordings
from wardflow.methods.torch_support import WEIGHTS_FILE, choose_device, seeded
from wardflow.waveforms.channels import LEADS

_FILE = "network.json"
_TRAINING_BATCH, _SCORING_BATCH, _FEWEST_STEPS_PER_EPOCH = 64, 16, 12
_TOLERANCE = 1e-3


class OnMillivolts(nn.Module):
    """From [batch, 12, 1000] with NaN where masked to the labels' logits. The user's module gets 0 there instead."""

    def __init__(self, own: Loaded, module: nn.Module, outputs: int, columns: Sequence[int]) -> None:
        super().__init__()
        self.own, self.outputs, self.columns = own, outputs, list(columns)
        self.module = module
        self._takes_mask = "mask" in signature(module.forward).parameters

    def __getstate__(self) -> dict[str, Any]:
        """A worker must import the user's code before it meets the module."""
        return {"own": self.own, **super().__getstate__()}

    def forward(self, signal_mv: Tensor, *, saw_data: bool = True) -> Tensor:
        observed = signal_mv.isfinite()
        mask = {"mask": observed} if self._takes_mask else {}
        with self.own.running("in `forward`", saw_data=saw_data):
            logits = self.module(torch.where(observed, signal_mv, 0), **mask)
        shapes = [(len(signal_mv), self.outputs), *([(len(signal_mv),)] if self.outputs == 1 else [])]
        if not isinstance(logits, Tensor) or logits.shape not in shapes:
            raise ConfigError(
                f"{self.own.title} must return a tensor of logits shaped [batch, {self.outputs}]. "
                "A constructor that has the argument `outputs` is given that number."
            )
        if not logits.isfinite().all():
            raise ConfigError(
                f"{self.own.title} returned a logit that is not finite. It must bear leads that are all 0. "
                "If it does, lower ecg.predictor.learning_rate."
            )
        return logits.reshape(len(signal_mv), -1)[:, self.columns].to(signal_mv.dtype)


class OwnNetwork:
    def __init__(self, network: OnMillivolts, device: str | None) -> None:
        self.network_, self.device = network.to(choose_device(device)).eval(), device

    @classmethod
    def new(
        cls, code: OwnCode, config: Network, labels: Sequence[str], seed: int, device: str | None
    ) -> Self:
        """Untrained, or with the user's weights."""
        own, outputs = Loaded(code), [name.casefold() for name in config.outputs or labels]
        if lacking := [name for name in labels if name.casefold() not in outputs]:
            raise ConfigError(
                f"ecg.network.outputs lacks the label {lacking[0]!r}. Add it, or choose the labels in ecg.labels."
            )
        module = _module(own, len(outputs), seed)
        if config.weights:
            if config.weights not in code.files:
                raise ConfigError("ecg.network.weights names no file in the workspace.")
            with own.running("as it took ecg.network.weights, which must be safetensors", saw_data=False):
                module.load_state_dict(safetensors.torch.load(code.files[config.weights]))
        columns = [outputs.index(name.casefold()) for name in labels]
        return cls(OnMillivolts(own, module, len(outputs), columns), device)

    def require_usable(self, cohort: Cohort, folder: Path) -> None:
        """Refuse a module that a few ECGs show to be of no use, having stored it in the empty `folder`."""
        own, first = self.network_.own, np.arange(min(len(cohort), 4))
        strips = self._tensor(cohort.crops(first, np.zeros_like(first), STRIP_SAMPLES)).requires_grad_()
        with torch.enable_grad():
            logits = self.network_(strips)
            with own.running("as its gradient was taken"):
                slope = (
                    logits.requires_grad and torch.autograd.grad(logits.sum(), strips, allow_unused=True)[0]
                )
        if not isinstance(slope, Tensor):
            raise ConfigError(
                f"{own.title} passes no gradient to its input, which the DR-VAE needs. Stay in torch."
            )
        if not _close(torch.cat([self.network_(strip[None]) for strip in strips]), logits):
            raise ConfigError(
                f"{own.title} gives an ECG other logits alone than among others. In evaluation mode, use neither "
                "the batch's statistics nor chance."
            )
        self.save(folder)
        with storing.refusing_pickle(own):
            stored = self.load(folder, self.device)
        if not _close(stored.network_(strips), logits):
            raise ConfigError(
                f"{own.title} scores otherwise once it is stored and read back. Keep its state in parameters and "
                "buffers, or give it `save` and `load`."
            )

    @torch.enable_grad()
    def fit(self, cohort: Cohort, epochs: int, learning_rate: float, seed: int) -> None:
        """AdamW on a one-cycle schedule, with a random strip of each ECG and the built-in network's augmentation."""
        network, random, targets = self.network_, np.random.default_rng(seed), self._tensor(cohort.labels)
        if not (weights := [weight for weight in network.parameters() if weight.requires_grad]):
            raise ConfigError(
                f"{network.own.title} has no weight to train. Name its own in ecg.network.weights."
            )
        steps = max(len(cohort) // _TRAINING_BATCH, min(_FEWEST_STEPS_PER_EPOCH, len(cohort) // 2), 1)
        optimiser = torch.optim.AdamW(weights)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, epochs * steps + 1)
        network.train()
        with seeded(seed, choose_device(self.device)):
            for epoch in range(epochs):
                total = 0.0
                for batch in np.array_split(random.permutation(len(cohort)), steps):
                    starts = random.integers(np.maximum(cohort.lengths[batch] - STRIP_SAMPLES, 0) + 1)
                    strips = augment(torch.from_numpy(cohort.crops(batch, starts, STRIP_SAMPLES)))
                    loss = binary_cross_entropy_with_logits(network(strips.to(targets)), targets[batch])
                    optimiser.zero_grad()
                    with network.own.running("as its gradient was taken"):
                        loss.backward()
                    optimiser.step()
                    schedule.step()
                    total += loss.item()
                progress(f"Predictor: epoch {epoch + 1} of {epochs}, loss {total / steps:.3f}")
        network.eval()

    @torch.no_grad()
    def decision_function(self, X: Input) -> NDArray[np.float64]:
        """Logits [recordings, labels]: the mean over strips of 10 s, each weighted by how much of it was observed."""
        data = as_recordings(X)
        places = [
            (index, start)
            for index, length in enumerate(data.lengths.tolist())
            for start in np.linspace(0, max(length - STRIP_SAMPLES, 0), math.ceil(length / STRIP_SAMPLES))
        ]
        sums = np.zeros((len(data.lengths), len(self.network_.columns)))
        observed = np.zeros((len(data.lengths), 1))
        for first in range(0, len(places), _SCORING_BATCH):
            indices, starts = np.array(places[first : first + _SCORING_BATCH], dtype=np.intp).T.copy()
            strips = data.crops(indices, starts, STRIP_SAMPLES)
            counts = np.count_nonzero(~np.isnan(strips), axis=(1, 2))[:, None]
            if (seen := counts[:, 0] > 0).any():
                logits = self.network_(self._tensor(strips[seen])).cpu().numpy()
                np.add.at(sums, indices[seen], logits * counts[seen])
                np.add.at(observed, indices, counts)
        return sums / np.where(observed > 0, observed, np.nan)

    def save(self, folder: Path) -> None:
        own, module = self.network_.own, self.network_.module
        own.code.save(folder)
        if storing.saves_itself(module):
            storing.save_by_its_method(own, module, folder)
        else:
            with own.running("as safetensors stored it, for want of its own `save` and `load`"):
                # Copies, because safetensors refuses tied weights.
                state = {
                    name: tensor.cpu().contiguous().clone() for name, tensor in module.state_dict().items()
                }
                (folder / WEIGHTS_FILE).write_bytes(safetensors.torch.save(state))
        write_json(folder / _FILE, {"outputs": self.network_.outputs, "columns": self.network_.columns})

    @classmethod
    def load(cls, folder: Path, device: str | None = None) -> Self:
        stored, code = read_json(folder / _FILE), OwnCode.load(folder)
        assert code
        module = _module(own := Loaded(code), stored["outputs"], seed=0)
        if storing.saves_itself(module):
            module = storing.load_by_its_method(own, module, folder)
        else:
            with own.running("as it took its stored weights", saw_data=False):
                module.load_state_dict(safetensors.torch.load((folder / WEIGHTS_FILE).read_bytes()))
        return cls(OnMillivolts(own, module, **stored).requires_grad_(False), device)

    def _tensor(self, values: NDArray[np.float32]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=choose_device(self.device))


def _module(own: Loaded, outputs: int, seed: int) -> Any:
    with seeded(seed):
        module = own.make(outputs=outputs)
        if not isinstance(module, nn.Module):
            raise ConfigError(f"{own.title} must make a torch.nn.Module.")
        # This also gives lazy layers their weights.
        with torch.no_grad():
            blank = torch.randn(2, len(LEADS), STRIP_SAMPLES)
            OnMillivolts(own, module, outputs, range(outputs)).eval()(blank, saw_data=False)
    return module


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, _TOLERANCE, _TOLERANCE)
