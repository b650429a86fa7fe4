"""The ECG predictor, in the style of scikit-learn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from wardflow.methods.ecgnet.network import WINDOW_SAMPLES, Network
from wardflow.methods.ecgnet.recordings import InMemory, Recordings
from wardflow.methods.ecgnet.training import Plan, Trainer
from wardflow.methods.torch_support import choose_device, load_model, save_model, seeded
from wardflow.progress import progress

Input = Recordings | Sequence[ArrayLike] | NDArray[np.floating]

_KIND, _FORMAT_VERSION = "ecgnet", 1
_PIECE_SAMPLES = 6000
_AUXILIARY_WEIGHT = 0.5


class ECGNet(BaseEstimator):
    """One risk per label, from recordings of [leads, samples] in millivolts at 100 Hz, NaN where masked.

    Attributes:
        network_: the differentiable torch module, in evaluation mode, with one output per label.
    """

    def __init__(
        self,
        *,
        width: int = 32,
        epochs: int = 30,
        learning_rate: float = 0.01,
        random_state: int = 0,
        device: str | None = None,
    ) -> None:
        self.width = width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.device = device

    def fit(
        self, X: Input, y: ArrayLike, *, auxiliary: ArrayLike | None = None, checkpoint: Path | None = None
    ) -> Self:
        """Train for all the epochs: the rate falls to zero, so there is no checkpoint to choose.

        Args:
            y: [recordings, labels] of 0 and 1.
            auxiliary: finer labels of the same form, which are learned alongside and then dropped.
            checkpoint: a file that is written after each epoch and resumed from. It belongs to these data
                and these settings.
        """
        data = _recordings(X)
        labels = _targets(y, len(data.lengths), "y")
        extra = labels[:, :0] if auxiliary is None else _targets(auxiliary, len(labels), "auxiliary")
        targets, count = torch.cat([labels, extra], dim=1), labels.shape[1]
        if not count:
            raise ValueError("y must have one or more labels.")
        weights = torch.tensor([1.0] * count + [_AUXILIARY_WEIGHT] * extra.shape[1]) / count
        self.n_leads_ = _leads(data)
        network = self._new_network(targets.shape[1])
        network.head.bias.data = torch.logit((targets.sum(dim=0) + 0.5) / (len(targets) + 1))
        plan = Plan(self.epochs, self.learning_rate, self.random_state)
        self._train(Trainer(network.to(choose_device(self.device)), data, targets, weights, plan), checkpoint)
        state = network.state_dict()
        self._set_weights(state | {name: state[name][:count] for name in ("head.weight", "head.bias")})
        return self

    @torch.no_grad()
    def decision_function(self, X: Input) -> NDArray[np.float64]:
        """Logits [recordings, labels], NaN for a recording with no observed sample.

        Each recording passes through the network alone, so its result does not depend on the others.
        """
        check_is_fitted(self)
        data = _recordings(X)
        logits = np.full((len(data.lengths), self.network_.head.out_features), np.nan)
        if len(logits) and _leads(data) != self.n_leads_:
            raise ValueError(
                f"The model takes {self.n_leads_} leads, not {_leads(data)}. Fill absent ones with NaN."
            )
        for index, length in enumerate(data.lengths.tolist()):
            results, observed = [], []
            pieces = -(-length // _PIECE_SAMPLES)
            for piece in range(pieces):
                start, end = piece * length // pieces, (piece + 1) * length // pieces
                signal = data.crops(np.array([index]), np.array([start]), end - start)
                observed.append(np.count_nonzero(~np.isnan(signal)))
                results.append(
                    self.network_(torch.from_numpy(signal).to(self.network_.head.weight))[0].tolist()
                )
            if any(observed):
                logits[index] = np.average(results, axis=0, weights=observed)
        return logits

    def predict_proba(self, X: Input) -> NDArray[np.float64]:
        """Uncalibrated risks [recordings, labels]."""
        return expit(self.decision_function(X))

    def save(self, folder: str | Path) -> None:
        check_is_fitted(self)
        parameters = {name: value for name, value in self.get_params().items() if name != "device"}
        settings = {"parameters": parameters, "leads": self.n_leads_}
        save_model(folder, _KIND, _FORMAT_VERSION, settings, self.network_.state_dict())

    @classmethod
    def load(cls, folder: str | Path, device: str | None = None) -> Self:
        settings, tensors = load_model(folder, _KIND, _FORMAT_VERSION)
        loaded = cls(device=device, **settings["parameters"])
        loaded.n_leads_ = settings["leads"]
        loaded._set_weights(tensors)
        return loaded

    def _new_network(self, outputs: int) -> Network:
        with seeded(self.random_state):
            return Network(self.n_leads_, outputs, self.width)

    def _set_weights(self, state: dict[str, torch.Tensor]) -> None:
        network = self._new_network(len(state["head.bias"]))
        network.load_state_dict(state)
        self.network_ = network.to(choose_device(self.device)).eval().requires_grad_(False)

    def _train(self, trainer: Trainer, checkpoint: Path | None) -> None:
        if checkpoint is not None:
            trainer.resume(checkpoint)
        if trainer.epochs_done:
            progress(f"Predictor: resuming after epoch {trainer.epochs_done}")
        while trainer.epochs_done < self.epochs:
            loss = trainer.run_epoch()
            if checkpoint is not None:
                trainer.save(checkpoint)
            progress(f"Predictor: epoch {trainer.epochs_done} of {self.epochs}, loss {loss:.3f}")


def _recordings(X: Input) -> Recordings:
    return X if isinstance(X, Recordings) else InMemory(X)


def _leads(data: Recordings) -> int:
    first = np.zeros(1, dtype=np.intp)
    return data.crops(first, first, WINDOW_SAMPLES).shape[1]


def _targets(values: ArrayLike, rows: int, name: str) -> torch.Tensor:
    targets = np.asarray(values, dtype=np.float32)
    targets = targets[:, None] if targets.ndim == 1 else targets
    if targets.ndim != 2 or len(targets) != rows or not np.isin(targets, (0, 1)).all():
        raise ValueError(f"{name} must hold 0 and 1 only, in one row for each of the {rows} recordings.")
    return torch.tensor(targets)
