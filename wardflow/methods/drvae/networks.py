"""The encoder and the decoder, and their closed-form linear case, probabilistic PCA."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_LOG_VARIANCE_RANGE = (-20.0, 5.0)
_TINY = 1e-12
_GAP_GAIN = 5  # gaps are a few times smaller than the logits


class _LinearPlusMlp(nn.Module):
    """A linear map, plus a ReLU network that starts at zero. With no hidden layer it is linear."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.mlp = nn.Sequential()
        for narrow, wide in pairwise((inputs, *hidden)):
            self.mlp.extend([nn.Linear(narrow, wide), nn.ReLU(), nn.Dropout(dropout)])
        if hidden:
            last = nn.Linear(hidden[-1], outputs, bias=False)
            nn.init.zeros_(last.weight)
            self.mlp.append(last)

    def forward(self, values: Tensor) -> Tensor:
        return self.linear(values) + self.mlp(values) if len(self.mlp) else self.linear(values)


class Autoencoder(nn.Module):
    """q(z | x) and g(z) on flat rows. The output is unbounded, so data need not lie in [-1, 1].

    The encoder also reads the classifier's logits for x. They are a fixed function of x, which it would
    otherwise have to learn again. So are the `gaps`: by how much a frozen plain VAE's reconstruction misses them.
    """

    centre: Tensor
    scale: Tensor
    logit_centre: Tensor
    logit_scale: Tensor

    def __init__(
        self, features: int, outputs: int, latents: int, hidden: Sequence[int], dropout: float = 0
    ) -> None:
        super().__init__()
        self.encoder = _LinearPlusMlp(features + 2 * outputs, hidden, 2 * latents, 0)
        self.decoder = _LinearPlusMlp(latents, hidden[::-1], features, dropout)
        # One scale for all features, so that the learning rate does not depend on the data's unit.
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("logit_centre", torch.zeros(outputs))
        self.register_buffer("logit_scale", torch.ones(outputs))

    def posterior(self, rows: Tensor, logits: Tensor, gaps: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mean and the log variance of z."""
        # Adam moves every weight equally far, so a layer with many inputs would otherwise jump.
        values = (rows - self.centre) / (self.scale * len(self.centre) ** 0.5)
        standard = (logits - self.logit_centre) / self.logit_scale
        missed = torch.zeros_like(logits) if gaps is None else _GAP_GAIN * gaps / self.logit_scale
        mean, log_variance = self.encoder(torch.cat([values, standard, missed], dim=1)).chunk(2, dim=1)
        return mean, log_variance.clamp(*_LOG_VARIANCE_RANGE)

    def decode(self, latents: Tensor) -> Tensor:
        return self.centre + self.scale * self.decoder(latents)

    @torch.no_grad()
    def set_to_ppca(self, rows: Tensor, logits: Tensor, noise_sd: float | None = None) -> None:
        """Make the linear maps the maximum-likelihood PPCA of `rows`.

        `noise_sd=None` estimates the noise from the discarded eigenvalues (Tipping and Bishop, 1999).
        """
        latents, features = self.decoder.linear.in_features, rows.shape[1]
        self.centre.copy_(rows.mean(dim=0))
        self.logit_centre.copy_(logits.mean(dim=0))
        self.logit_scale.copy_(logits.std(dim=0).clamp(min=1e-3))
        centred = (rows - self.centre).double()
        total = centred.square().sum() / len(rows)
        eigenvalues, axes = _principal_axes(centred, latents)
        discarded = float(total - eigenvalues.sum()) / max(features - latents, 1)
        noise = max(discarded, _TINY) if noise_sd is None else noise_sd**2
        signal = (eigenvalues - noise).clamp(min=0)
        loadings = axes * signal.sqrt()
        self.scale.fill_(max(float(total) / features, _TINY) ** 0.5)
        self.decoder.linear.weight.copy_(loadings / self.scale)
        self.decoder.linear.bias.zero_()
        self.encoder.linear.weight.zero_()
        projection = (loadings / (signal + noise)).T
        self.encoder.linear.weight[:latents, :features] = projection * self.scale * features**0.5
        self.encoder.linear.bias[:latents] = 0
        self.encoder.linear.bias[latents:] = torch.log(noise / (signal + noise))


def _principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of the covariance and their vectors, from the smaller Gram matrix."""
    wide = centred.shape[1] > len(centred)
    gram = centred @ centred.T if wide else centred.T @ centred
    eigenvalues, vectors = torch.linalg.eigh(gram / len(centred))
    eigenvalues, vectors = eigenvalues.flip(0)[:count], vectors.flip(1)[:, :count]
    return eigenvalues, nn.functional.normalize(centred.T @ vectors, dim=0) if wide else vectors
