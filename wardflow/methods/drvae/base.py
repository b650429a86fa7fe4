"""What DR-VAE and its PPCA baseline do once fitted: encode, decode, measure errors, morph, save."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.stats import chi2
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from wardflow.methods.drvae.black_box import BlackBox, Classifier, as_array
from wardflow.methods.drvae.morph import Morph, climb
from wardflow.methods.drvae.networks import Autoencoder
from wardflow.methods.drvae.objective import Examples
from wardflow.methods.torch_support import choose_device, load_model, save_model, seeded

_FORMAT_VERSION = 2
_REFERENCE = "reference."
_PRIOR_REGION = 0.999


@dataclass(frozen=True)
class Errors:
    """How far reconstructions are from their originals. None of these subtracts a mean, so bias shows.

    Attributes:
        generative: the mean squared error per observed entry.
        discriminative: the mean squared difference in risk, over examples and outputs.
        logit_rmse: the root mean squared difference in logits.
    """

    generative: float
    discriminative: float
    logit_rmse: float


class LatentModel(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Examples have any shape that the classifier takes. NaN means missing: it is filled with the training
    mean, for the encoder and the classifier alike, and adds to no error.
    """

    model: Classifier
    n_latents: int
    device: str | None
    autoencoder_: Autoencoder
    example_shape_: tuple[int, ...]
    reference_: Autoencoder | None = None
    """A frozen plain VAE, which `sweep` provides. The encoder reads by how much that misses the logits."""
    corrections_: int = 0
    """How often encoding is tried again with the reconstruction's own miss. `sweep` sets it."""

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """The posterior mean of z, [examples, n_latents], after any corrections."""
        with torch.no_grad():
            return self._encode(self._examples(X)).cpu().numpy()

    def inverse_transform(self, Z: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        latents = torch.tensor(as_array(Z), device=self.autoencoder_.centre.device)
        if latents.ndim != 2 or latents.shape[1] != self.n_latents:
            raise ValueError(f"Z must be [examples, {self.n_latents}], not {list(latents.shape)}.")
        with torch.no_grad():
            return self.autoencoder_.decode(latents).reshape(-1, *self.example_shape_).cpu().numpy()

    def reconstruct(self, X: ArrayLike) -> NDArray[np.float32]:
        return self.inverse_transform(self.transform(X))

    def logits(self, X: ArrayLike) -> NDArray[np.float32]:
        """The classifier's logits, [examples, outputs]."""
        return self._examples(X).logits.cpu().numpy()

    def errors(self, X: ArrayLike) -> Errors:
        return self.errors_and_logits(X)[0]

    @torch.no_grad()
    def errors_and_logits(self, X: ArrayLike) -> tuple[Errors, NDArray[np.float32]]:
        """The errors of the reconstructions, and the classifier's logits of them."""
        examples = self._examples(X)
        decoded = examples.where_observed(self.autoencoder_.decode(self._encode(examples)))
        logits = self._black_box().logits(decoded)
        errors = Errors(
            generative=float((decoded - examples.rows).square().sum() / examples.observed.sum().clamp(min=1)),
            discriminative=float((logits.sigmoid() - examples.logits.sigmoid()).square().mean()),
            logit_rmse=float((logits - examples.logits).square().mean().sqrt()),
        )
        return errors, logits.cpu().numpy()

    def morph(
        self,
        x: ArrayLike,
        target_risk: float,
        *,
        output: int = 0,
        step: float = 0.05,
        max_steps: int = 400,
        anchored: bool = False,
    ) -> Morph:
        """Move one example's reconstruction toward a higher or lower risk, through the latent space.

        With `anchored`, what the reconstruction misses is added to every step, so the path starts at `x` itself.
        """
        with torch.no_grad():
            example = self._examples(as_array(x)[None])
            start = self._encode(example)[0]
            missed = anchored * example.observed * (example.rows - self.autoencoder_.decode(start))
        box = self._black_box()

        def decode(latents: Tensor) -> Tensor:
            return self.autoencoder_.decode(latents) + missed

        region = float(chi2.ppf(_PRIOR_REGION, self.n_latents))
        path, logits, stop = climb(
            lambda z: box(decode(z)), start, target_risk, output, step, max_steps, region
        )
        with torch.no_grad():
            return Morph(decode(path).reshape(-1, *self.example_shape_).cpu().numpy(), logits, stop)

    def save(self, folder: str | Path, *, compact: bool = False) -> None:
        """Write JSON and safetensors. The classifier is not saved: `load` takes it.

        `compact` halves the size, by keeping about three digits of each matrix.
        """
        check_is_fitted(self)
        parameters = {
            name: np.asarray(value).tolist()
            for name, value in self.get_params(deep=False).items()
            if name not in ("model", "device")
        }
        settings = {
            "parameters": parameters,
            "example_shape": self.example_shape_,
            "corrections": self.corrections_,
        }
        state = self.autoencoder_.state_dict()
        if self.reference_ is not None:
            state |= self.reference_.state_dict(prefix=_REFERENCE)
        tensors = {name: t.half() if compact and t.ndim == 2 else t for name, t in state.items()}
        save_model(folder, type(self).__name__, _FORMAT_VERSION, settings, tensors)

    @classmethod
    def load(cls, folder: str | Path, model: Classifier, device: str | None = None) -> Self:
        settings, tensors = load_model(folder, cls.__name__, _FORMAT_VERSION)
        loaded = cls(model=model, device=device, **settings["parameters"])
        loaded.example_shape_ = tuple(settings["example_shape"])
        loaded.corrections_ = settings.get("corrections", 0)  # 0.1.0 made none
        reference = {
            name.removeprefix(_REFERENCE): tensors.pop(name)
            for name in list(tensors)
            if name.startswith(_REFERENCE)
        }
        loaded.autoencoder_ = loaded._restored(tensors)
        loaded.reference_ = loaded._restored(reference) if reference else None
        return loaded

    def _restored(self, state: dict[str, Tensor]) -> Autoencoder:
        with seeded(0):
            autoencoder = self._new_autoencoder(len(state["centre"]), len(state["logit_centre"]))
        autoencoder.load_state_dict(state)
        return autoencoder.to(choose_device(self.device)).eval()

    def _new_autoencoder(self, features: int, outputs: int) -> Autoencoder:
        raise NotImplementedError

    def _start_from_ppca(self, X: ArrayLike, noise_sd: float | None) -> None:
        values = _checked(X)
        rows = values.flatten(1)
        most = min(len(rows) - 1, rows.shape[1])
        if not 1 <= self.n_latents <= most:
            raise ValueError(
                f"n_latents is {self.n_latents}, but {len(rows)} examples of {rows.shape[1]} values "
                f"allow from 1 to {most}."
            )
        rows = torch.where(rows.isnan(), rows.nanmean(dim=0).nan_to_num(), rows).to(
            choose_device(self.device)
        )
        logits = BlackBox(self.model, tuple(values.shape[1:])).logits(rows)
        self.example_shape_, self.reference_, self.corrections_ = tuple(values.shape[1:]), None, 0
        self.autoencoder_ = self._new_autoencoder(rows.shape[1], logits.shape[1]).to(rows.device).eval()
        self.autoencoder_.set_to_ppca(rows, logits, noise_sd)

    def _black_box(self) -> BlackBox:
        return BlackBox(self.model, self.example_shape_)

    def _encode(self, examples: Examples) -> Tensor:
        """Of the first try and its corrections, the z of each example whose reconstruction misses the logits least.

        The encoder has learnt to close the gaps that it is told of, but on new examples it closes only a part.
        So what remains is added to them.
        """
        posterior, gaps = partial(self.autoencoder_.posterior, examples.rows, examples.logits), examples.gaps
        if gaps is None or not self.corrections_:
            return posterior(gaps)[0]
        tries, errors = [], []
        for _ in range(1 + self.corrections_):
            tries.append(posterior(gaps)[0])
            missed = self._missed_logits(examples, self.autoencoder_.decode(tries[-1]))
            errors.append(missed.square().sum(dim=1))
            gaps = gaps + missed
        return torch.stack(tries)[torch.stack(errors).argmin(dim=0), torch.arange(len(examples))]

    def _missed_logits(self, examples: Examples, decoded: Tensor) -> Tensor:
        return examples.logits - self._black_box().logits(examples.where_observed(decoded))

    def _examples(self, X: ArrayLike) -> Examples:
        check_is_fitted(self)
        values = _checked(X)
        if values.shape[1:] != self.example_shape_:
            raise ValueError(
                f"Each example must have the shape {self.example_shape_}, not {tuple(values.shape[1:])}."
            )
        rows = values.flatten(1).to(self.autoencoder_.centre.device)
        observed = ~rows.isnan()
        rows = torch.where(observed, rows, self.autoencoder_.centre)
        examples = Examples(rows, observed, self._black_box().logits(rows))
        if self.reference_ is None:
            return examples
        with torch.no_grad():
            plain = self.reference_.decode(self.reference_.posterior(rows, examples.logits)[0])
        return replace(examples, gaps=self._missed_logits(examples, plain))


def _checked(X: ArrayLike) -> Tensor:
    values = torch.tensor(as_array(X))
    if values.ndim < 2 or not values.numel():
        raise ValueError(f"X must hold one or more examples along its first axis, not {list(values.shape)}.")
    if values.isinf().any():
        raise ValueError("X holds an infinite value. Use NaN for a missing one.")
    return values
