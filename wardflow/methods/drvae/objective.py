"""The DR-VAE loss (Miller, Obermeyer, Cunningham and Mullainathan, ICML 2019).

Every term is a mean over examples, so that beta means the same at any batch size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from wardflow.methods.drvae.black_box import BlackBox
from wardflow.methods.drvae.networks import Autoencoder


def bernoulli_kl(logits: Tensor, reconstructed_logits: Tensor) -> Tensor:
    """KL(original risk || reconstruction's risk). It all but ignores cases on which the model is sure."""
    shift = reconstructed_logits - logits
    return softplus(reconstructed_logits) - softplus(logits) - torch.sigmoid(logits) * shift


def squared_logit(logits: Tensor, reconstructed_logits: Tensor) -> Tensor:
    return (logits - reconstructed_logits) ** 2


PENALTIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"kl": bernoulli_kl, "logit": squared_logit}


@dataclass(frozen=True)
class Examples:
    """Flat rows with missing entries filled, where they were observed, and the model's logits for them."""

    rows: Tensor
    observed: Tensor
    logits: Tensor
    gaps: Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor | slice) -> "Examples":
        gaps = None if self.gaps is None else self.gaps[index]
        return Examples(self.rows[index], self.observed[index], self.logits[index], gaps)

    def where_observed(self, decoded: Tensor) -> Tensor:
        """`decoded` with these rows' own filling, so that a missing entry adds to no error."""
        return torch.where(self.observed, decoded, self.rows)


@dataclass(frozen=True)
class Objective:
    model: BlackBox
    beta: float
    penalty: str
    noise_sd: float

    def __call__(self, autoencoder: Autoencoder, batch: Examples, noise: Tensor | float) -> Tensor:
        """The negative ELBO plus beta times the penalty, which is averaged over the model's outputs.

        `noise` is a standard normal draw per example and latent, or 0 to decode the posterior mean.
        """
        mean, log_variance = autoencoder.posterior(batch.rows, batch.logits, batch.gaps)
        decoded = batch.where_observed(autoencoder.decode(mean + torch.exp(log_variance / 2) * noise))
        variance = self.noise_sd**2
        misfit = ((batch.rows - decoded) ** 2).sum(dim=1) / (2 * variance)
        constant = batch.observed.sum(dim=1) * math.log(2 * math.pi * variance) / 2
        prior = (mean**2 + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
        loss = (misfit + constant + prior).mean()
        if self.beta == 0:
            return loss
        return loss + self.beta * PENALTIES[self.penalty](batch.logits, self.model(decoded)).mean()
