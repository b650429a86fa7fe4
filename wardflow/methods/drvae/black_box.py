"""A user's classifier, called as a fixed differentiable function."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

Classifier = Callable[[Tensor], Tensor]

_BATCH_ROWS = 128


def as_array(values: ArrayLike) -> NDArray[np.float32]:
    """Examples as a caller may hold them, also as a tensor on any device."""
    return np.ascontiguousarray(values.detach().cpu() if isinstance(values, Tensor) else values, np.float32)


class BlackBox:
    """Maps flat rows to logits [rows, outputs], and leaves the classifier exactly as it found it.

    Dropout is off and batch statistics stand still during each call. Callers differentiate with respect to
    their own tensors only, so the classifier's parameters never receive a gradient.
    """

    def __init__(self, model: Classifier, example_shape: tuple[int, ...]) -> None:
        if not callable(model):
            raise ValueError("The model must be a torch module, or a function from a tensor to logits.")
        self._model = model
        self._example_shape = example_shape

        module = model if isinstance(model, nn.Module) else nn.Identity()
        self._modules = list(module.modules())
        weights = (t for t in chain(module.parameters(), module.buffers()) if t.is_floating_point())
        self._like = next(weights, None)

    def __call__(self, rows: Tensor) -> Tensor:
        examples = rows.reshape(len(rows), *self._example_shape)
        training = [module for module in self._modules if module.training]
        for module in training:
            module.training = False
        try:
            logits = self._model(examples if self._like is None else examples.to(self._like))
        finally:
            for module in training:
                module.training = True
        if not isinstance(logits, Tensor) or logits.ndim not in (1, 2) or len(logits) != len(rows):
            raise ValueError(
                "The model must return a tensor of logits shaped [examples] or [examples, outputs]."
            )
        if rows.requires_grad and torch.is_grad_enabled() and not logits.requires_grad:
            raise ValueError("The model's output carries no gradient. DR-VAE needs a differentiable model.")
        return logits.reshape(len(rows), -1).to(rows)

    @torch.no_grad()
    def logits(self, rows: Tensor) -> Tensor:
        """The logits of any number of rows, without a gradient."""
        logits = torch.cat([self(batch) for batch in rows.split(_BATCH_ROWS)])
        if not logits.isfinite().all():
            raise ValueError("The model returned a logit that is not finite.")
        return logits
