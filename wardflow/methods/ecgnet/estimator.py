"""The ECG predictor, in the style of scikit-learn."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from wardflow.core.progress import progress
from wardflow.methods.ecgnet.augment import absent_leads
from wardflow.methods.ecgnet.head import fit_head
from wardflow.methods.ecgnet.network import STRIP_SAMPLES, WINDOW_SAMPLES, Ensemble, Network, freeze
from wardflow.methods.ecgnet.recordings import Input, Recordings, Subset, as_recordings, leads_present
from wardflow.methods.ecgnet.training import Plan, Trainer, prevalence_of
from wardflow.methods.torch_support import choose_device, load_model, save_model, seeded

_KIND, _FORMAT_VERSION = "ecgnet", 2
_BATCH_PIECES = 16
_THINNED_EVERY = 4
_EPOCHS_PER_FURTHER_EPOCH = 7.5


class ECGNet(BaseEstimator):
    """One risk per label, from recordings of [leads, samples] in millivolts at 100 Hz, NaN where masked.

    Attributes:
        network_: the differentiable torch module, in evaluation mode, with one output per label.
        reads_: the positions of the leads that it looks at. A lead that no training recording had is ignored.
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

    def fit(self, X: Input, y: ArrayLike, *, checkpoint: Path | None = None) -> Self:
        """Train for all the epochs: the rate falls to zero, so there is no checkpoint to choose.

        Args:
            y: [recordings, labels] of 0 and 1.
            checkpoint: a file that is written after each epoch and resumed from. It belongs to these data
                and these settings.
        """
        data = as_recordings(X)
        targets = _targets(y, len(data.lengths))
        self.n_leads_, self.reads_ = _leads(data), np.flatnonzero(leads_present(data).any(axis=0)).tolist()
        if not self.reads_:
            raise ValueError("X has no observed sample.")
        network = self._new_network(targets.shape[1])
        network.head.bias.data = torch.logit(prevalence_of(targets))
        return self._train(
            network, data, targets, Plan(self.epochs, self.learning_rate, self.random_state), checkpoint
        )

    def for_leads(self, reads: Sequence[int], X: Input, y: ArrayLike) -> Self:
        """A copy that looks at these leads only, and is trained a little further on them, for the same labels."""
        check_is_fitted(self)
        if not isinstance(self.network_, Network) or not set(self.reads_) >= set(reads) > set():
            raise ValueError("for_leads needs a single network, and one or more of the leads that it reads.")
        data, narrow = as_recordings(X), copy.copy(self)
        narrow.reads_ = list(reads)
        network = narrow._new_network(self.network_.head.out_features)
        network.load_state_dict(self.network_.weights_for(reads))
        epochs = math.ceil(self.epochs / _EPOCHS_PER_FURTHER_EPOCH)
        plan = Plan(
            epochs, self.learning_rate / 2, self.random_state, total_decay=50, share_with_absent_leads=0.05
        )
        return narrow._train(network, data, _targets(y, len(data.lengths)), plan, None)

    @classmethod
    def averaged(cls, nets: Sequence[Self]) -> Self:
        """One predictor with the mean of their logits. They must differ in their `random_state` only."""
        mean = copy.copy(nets[0])
        if len(nets) > 1:
            mean._set_weights(Ensemble.weights_of([net.network_ for net in nets]))
        return mean

    def refit_head(self, X: Input, y: ArrayLike, like: Sequence[int | None], *, thin: bool = True) -> Self:
        """Keep the fitted features, and learn the labels `y` from them, on whole recordings.

        `like` has, for each new label, the present output that it starts from, or None. With `thin`, some
        recordings count again with leads hidden, or the head would forget how to do without them.
        """
        check_is_fitted(self)
        data = as_recordings(X)
        targets = _targets(y, len(data.lengths))
        if len(like) != targets.shape[1]:
            raise ValueError(f"like must have an entry for each of the {targets.shape[1]} labels.")
        rows = self.network_.head.weight.cpu()
        start = torch.stack([torch.zeros_like(rows[0]) if row is None else rows[row] for row in like])
        again = np.arange(0, len(targets) if thin else 0, _THINNED_EVERY)
        absent = np.zeros((len(again), self.n_leads_), dtype=bool)
        with seeded(self.random_state):
            absent[:, self.reads_] = absent_leads(len(again), len(self.reads_))[:, :, 0].numpy()
        features = torch.cat([self._features(data), self._features(Subset(data, again, absent))]).float()
        targets = torch.cat([targets, targets[again]])
        seen = features.isfinite().all(dim=1)
        weight, bias = fit_head(features[seen], targets[seen], start)
        self._set_weights(self.network_.state_dict() | {"head.weight": weight, "head.bias": bias})
        return self

    def decision_function(self, X: Input) -> NDArray[np.float64]:
        """Logits [recordings, labels], NaN for a recording with no observed sample.

        A recording's result does not depend on the others, but for rounding of about 1e-6.
        """
        features, head = self._features(as_recordings(X)), self.network_.head
        return torch.addmm(head.bias.cpu().double(), features, head.weight.cpu().double().T).numpy()

    def predict_proba(self, X: Input) -> NDArray[np.float64]:
        """Uncalibrated risks [recordings, labels]."""
        return expit(self.decision_function(X))

    def save(self, folder: str | Path) -> None:
        check_is_fitted(self)
        parameters = {name: value for name, value in self.get_params().items() if name != "device"}
        settings = {"parameters": parameters, "leads": self.n_leads_, "reads": self.reads_}
        save_model(folder, _KIND, _FORMAT_VERSION, settings, self.network_.state_dict())

    @classmethod
    def load(cls, folder: str | Path, device: str | None = None) -> Self:
        settings, tensors = load_model(folder, _KIND, _FORMAT_VERSION)
        loaded = cls(device=device, **settings["parameters"])
        loaded.n_leads_ = settings["leads"]
        loaded.reads_ = settings.get("reads", list(range(loaded.n_leads_)))
        loaded._set_weights(tensors)
        return loaded

    @torch.no_grad()
    def _features(self, data: Recordings) -> torch.Tensor:
        """The mean over each recording's pieces, weighted by how much of each was observed."""
        check_is_fitted(self)
        if len(data.lengths) and _leads(data) != self.n_leads_:
            raise ValueError(
                f"The model takes {self.n_leads_} leads, not {_leads(data)}. Fill absent ones with NaN."
            )
        sums = torch.zeros(len(data.lengths), self.network_.head.in_features, dtype=torch.float64)
        observed = torch.zeros(len(data.lengths), 1, dtype=torch.float64)
        for indices, starts, samples in _pieces(data.lengths):
            signals = data.crops(indices, starts, samples)
            own = signals if len(self.reads_) == self.n_leads_ else signals[:, self.reads_]
            counts = torch.from_numpy(np.count_nonzero(~np.isnan(own), axis=(1, 2))).double()[:, None]
            features = self.network_.features(torch.from_numpy(signals).to(self.network_.head.weight))
            sums.index_add_(0, torch.from_numpy(indices), features.cpu() * counts)
            observed.index_add_(0, torch.from_numpy(indices), counts)
        return sums / observed

    def _new_network(self, outputs: int) -> Network:
        with seeded(self.random_state):
            return Network(self.reads_, outputs, self.width).to(choose_device(self.device))

    def _set_weights(self, state: dict[str, torch.Tensor]) -> None:
        outputs = len(state["head.bias"])
        members = {name.split(".")[1] for name in state if name.startswith("members.")}
        with seeded(self.random_state):
            network = (
                Ensemble([self._new_network(outputs) for _ in members], outputs)
                if members
                else self._new_network(outputs)
            )
        network.load_state_dict(state)
        self.network_ = network.to(choose_device(self.device))
        freeze(self.network_)

    def _train(
        self, network: Network, data: Recordings, targets: torch.Tensor, plan: Plan, checkpoint: Path | None
    ) -> Self:
        trainer = Trainer(network, data, targets, plan)
        if checkpoint is not None:
            trainer.resume(checkpoint)
        if trainer.epochs_done:
            progress(f"Predictor: resuming after epoch {trainer.epochs_done}")
        while trainer.epochs_done < plan.epochs:
            loss = trainer.run_epoch()
            if checkpoint is not None:
                trainer.save(checkpoint)
            progress(f"Predictor: epoch {trainer.epochs_done} of {plan.epochs}, loss {loss:.3f}")
        self._set_weights(network.state_dict())
        return self


def _leads(data: Recordings) -> int:
    first = np.zeros(1, dtype=np.intp)
    return data.crops(first, first, WINDOW_SAMPLES).shape[1]


def _pieces(lengths: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], int]]:
    """Batches of recordings' positions and starts, with their one length. Pieces are as near 10 s as they can be."""
    by_length = defaultdict(list)
    for index, length in enumerate(lengths.tolist()):
        count = max(round(length / STRIP_SAMPLES), 1)
        for start, end in pairwise(piece * length // count for piece in range(count + 1)):
            by_length[max(end - start, 1)].append((index, start))
    for samples, places in by_length.items():
        for first in range(0, len(places), _BATCH_PIECES):
            indices, starts = np.array(places[first : first + _BATCH_PIECES]).T.copy()
            yield indices, starts, samples


def _targets(values: ArrayLike, rows: int) -> torch.Tensor:
    targets = np.asarray(values, dtype=np.float32)
    targets = targets[:, None] if targets.ndim == 1 else targets
    if targets.ndim != 2 or len(targets) != rows or not np.isin(targets, (0, 1)).all():
        raise ValueError(f"y must hold 0 and 1 only, in one row for each of the {rows} recordings.")
    if not targets.shape[1]:
        raise ValueError("y must have one or more labels.")
    return torch.tensor(targets)
