"""The discriminatively regularised variational autoencoder, as a scikit-learn transformer."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from numpy.typing import ArrayLike

from wardflow.methods.drvae.base import LatentModel
from wardflow.methods.drvae.black_box import Classifier
from wardflow.methods.drvae.networks import Autoencoder
from wardflow.methods.drvae.objective import PENALTIES, Examples, Objective
from wardflow.methods.torch_support import choose_device, copy_state, seeded

_WARM_UP_SHARE = 0.05
_CHECKS = 8  # how often a checkpoint is tried on the validation examples


class DRVAE(LatentModel):
    """A VAE whose reconstructions keep a frozen classifier's output, so that its morphs show what that sees.

    Args:
        model: a differentiable torch module or function, from a batch of examples to logits shaped
            [examples] or [examples, outputs]. Each output is its own yes-or-no risk. It is never changed.
        n_latents: the size of z.
        beta: the weight of the penalty per example. 0 gives the plain VAE.
        penalty: "logit" for the squared difference in logits, "kl" for the Bernoulli divergence.
        noise_sd: the likelihood's standard deviation, in the unit of the data.
        hidden: the ReLU layers beside the encoder's and the decoder's linear map. () gives the linear model.
        dropout: in the decoder's hidden layers.
        warm_start: let `fit` go on from the fitted weights. Otherwise it starts from probabilistic PCA.

    Attributes:
        validation_losses_: the whole objective, penalty included, at each checkpoint. The lowest is kept.

    >>> torch.manual_seed(0) and None
    >>> X, classifier = torch.randn(200, 6), torch.nn.Linear(6, 1)
    >>> drvae = DRVAE(classifier, n_latents=2, beta=1000, epochs=20).fit(X)
    >>> drvae.morph(X[0], target_risk=0.7).stop
    'target'
    """

    def __init__(
        self,
        model: Classifier,
        n_latents: int = 10,
        *,
        beta: float = 100.0,
        penalty: str = "logit",
        noise_sd: float = 0.1,
        hidden: Sequence[int] = (500,),
        dropout: float = 0.0,
        epochs: int = 50,
        batch_size: int = 64,
        learning_rate: float = 3e-3,
        weight_decay: float = 1e-5,
        warm_start: bool = False,
        random_state: int = 0,
        device: str | None = None,
    ) -> None:
        self.model = model
        self.n_latents = n_latents
        self.beta = beta
        self.penalty = penalty
        self.noise_sd = noise_sd
        self.hidden = hidden
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device

    def fit(self, X: ArrayLike, y: None = None, *, X_validation: ArrayLike | None = None) -> Self:
        """Train. With validation examples the best checkpoint on them is kept; without, the last."""
        self._check_parameters()
        with seeded(self.random_state, choose_device(self.device)):
            if not (self.warm_start and hasattr(self, "autoencoder_")):
                self._start_from_ppca(X, self.noise_sd)
            self._train(self._examples(X), None if X_validation is None else self._examples(X_validation))
        return self

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Minus the objective at the posterior mean. It compares models of equal beta only."""
        return -self._loss(self._examples(X))

    def _new_autoencoder(self, features: int, outputs: int) -> Autoencoder:
        return Autoencoder(features, outputs, self.n_latents, tuple(self.hidden), self.dropout)

    def _objective(self) -> Objective:
        return Objective(self._black_box(), self.beta, self.penalty, self.noise_sd)

    def _check_parameters(self) -> None:
        if self.penalty not in PENALTIES:
            raise ValueError(f"penalty must be one of {sorted(PENALTIES)}, not {self.penalty!r}.")
        if not self.beta >= 0:
            raise ValueError(f"beta must be 0 or more, not {self.beta}.")
        for name in ("noise_sd", "epochs", "batch_size", "learning_rate"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}.")

    def _train(self, training: Examples, validation: Examples | None) -> None:
        optimiser = torch.optim.Adam(
            self.autoencoder_.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        steps = self.epochs * math.ceil(len(training) / self.batch_size)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
        )
        self.validation_losses_: list[float] = []
        best = None
        for remaining in reversed(range(self.epochs)):
            self._epoch(training, optimiser, schedule)
            if validation is not None and remaining % math.ceil(self.epochs / _CHECKS) == 0:
                self.validation_losses_.append(self._loss(validation))
                if self.validation_losses_[-1] == min(self.validation_losses_):
                    best = copy_state(self.autoencoder_)
        if best is not None:
            self.autoencoder_.load_state_dict(best)

    @torch.enable_grad()
    def _epoch(
        self,
        training: Examples,
        optimiser: torch.optim.Optimizer,
        schedule: torch.optim.lr_scheduler.LambdaLR,
    ) -> None:
        objective, parameters = self._objective(), list(self.autoencoder_.parameters())
        self.autoencoder_.train()
        for index in torch.randperm(len(training)).tensor_split(math.ceil(len(training) / self.batch_size)):
            noise = torch.randn(len(index), self.n_latents).to(training.rows)
            loss = objective(self.autoencoder_, training[index], noise)
            if not loss.isfinite():
                raise ValueError("The loss is no longer finite. Lower learning_rate or beta.")
            optimiser.zero_grad()
            loss.backward(inputs=parameters)
            optimiser.step()
            schedule.step()
        self.autoencoder_.eval()

    @torch.no_grad()
    def _loss(self, examples: Examples) -> float:
        objective = self._objective()
        batches = (
            examples[start : start + self.batch_size] for start in range(0, len(examples), self.batch_size)
        )
        return sum(len(batch) * objective(self.autoencoder_, batch, 0).item() for batch in batches) / len(
            examples
        )
