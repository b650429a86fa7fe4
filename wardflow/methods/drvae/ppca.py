"""Probabilistic PCA: the linear baseline, which knows nothing of the classifier while it is fitted."""

from typing import Self

from numpy.typing import ArrayLike

from wardflow.methods.drvae.base import LatentModel
from wardflow.methods.drvae.black_box import Classifier
from wardflow.methods.drvae.networks import Autoencoder
from wardflow.methods.torch_support import seeded


class PPCA(LatentModel):
    """It reconstructs, measures errors and morphs exactly as `DRVAE` does."""

    def __init__(self, model: Classifier, n_latents: int = 10, *, device: str | None = None) -> None:
        self.model = model
        self.n_latents = n_latents
        self.device = device

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        with seeded(0):
            self._start_from_ppca(X, noise_sd=None)
        return self

    def _new_autoencoder(self, features: int, outputs: int) -> Autoencoder:
        return Autoencoder(features, outputs, self.n_latents, hidden=())
