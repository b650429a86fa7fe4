"""Padded batches of cases of similar length."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wardflow.methods.gil.cases import Array, Targets
from wardflow.methods.gil.encoding import Encoded

SCORING_STEPS = 8192
# Sorting on a blurred length changes a case's companions from epoch to epoch.
LENGTH_BLUR = 0.1


@dataclass(frozen=True)
class Batch:
    """Tensors are [steps, cases, ...], the fused kernel's own layout. A table has one step.

    Importance weighs `values`. `context` holds the predictor's other inputs, and `rows` says which row of
    the encoded cases each entry is.
    """

    values: Tensor
    observed: Tensor
    context: Tensor
    lengths: Tensor
    rows: Array

    @property
    def valid(self) -> Tensor:
        return torch.arange(len(self.values), device=self.lengths.device)[:, None] < self.lengths

    def last(self, per_step: Tensor) -> Tensor:
        """Each case's entry at its last real step."""
        return per_step[self.lengths - 1, torch.arange(len(self.lengths), device=per_step.device)]


def gather(data: Encoded, cases: Array, device: torch.device, dtype: torch.dtype = torch.float32) -> Batch:
    """The chosen cases, each padded with copies of its last step."""
    lengths = data.lengths[cases]
    rows = data.starts[cases] + np.minimum(np.arange(lengths.max())[:, None], lengths - 1)

    def pick(array: Array) -> Tensor:
        return torch.from_numpy(array.take(rows, axis=0)).to(device, dtype)

    values = pick(data.values)
    context = torch.cat([pick(array) for array in data.context], -1) if data.context else values[..., :0]
    return Batch(values, pick(data.observed), context, torch.from_numpy(lengths).to(device), rows)


def gather_targets(targets: Targets, batch: Batch) -> tuple[Tensor, Tensor]:
    """The batch's labels and weights. Padding weighs nothing."""
    device = batch.values.device
    weights = torch.from_numpy(targets.weights[batch.rows]).to(device)
    return torch.from_numpy(targets.labels[batch.rows]).to(device), weights * batch.valid


def scoring_batches(lengths: Array) -> list[Array]:
    order = np.argsort(lengths, kind="stable")
    return [order[part] for part in _cut(lengths[order], SCORING_STEPS, SCORING_STEPS, fewest=1)]


def shuffled_batches(lengths: Array, batch_size: int, rng: np.random.Generator) -> list[Array]:
    """One epoch. Long cases come in smaller batches, so that every batch costs about the same."""
    order = _by_length(np.arange(len(lengths)), lengths, rng)
    parts = _cut(lengths[order], batch_size, _step_budget(lengths, batch_size), fewest=2)
    return [order[parts[index]] for index in rng.permutation(len(parts))]


def balanced_batches(
    lengths: Array, classes: Array, batch_size: int, rng: np.random.Generator
) -> list[Array]:
    """One epoch of batches with equally many cases of each class, class after class, as GIL-D needs."""
    labels = np.unique(classes)
    per_class = max(2, len(lengths) // len(labels))
    drawn = [np.resize(rng.permutation(np.flatnonzero(classes == label)), per_class) for label in labels]
    table = np.stack([_by_length(cases, lengths, rng) for cases in drawn])
    longest = lengths[table].max(axis=0)
    share = max(2, batch_size // len(labels))
    parts = _cut(longest, share, _step_budget(longest, share), fewest=2)
    return [rng.permuted(table[:, parts[index]], axis=1).ravel() for index in rng.permutation(len(parts))]


def _by_length(cases: Array, lengths: Array, rng: np.random.Generator) -> Array:
    return cases[np.argsort(lengths[cases] * rng.uniform(1 - LENGTH_BLUR, 1 + LENGTH_BLUR, len(cases)))]


def _step_budget(lengths: Array, batch_size: int) -> int:
    return int(1.25 * batch_size * lengths.mean())


def _cut(lengths: Array, most: int, padded_steps: int, fewest: int) -> list[slice]:
    """Consecutive runs of `fewest` to `most` cases that fit in `padded_steps`. The last takes any rest."""
    parts = []
    start = 0
    while start < len(lengths):
        longest = np.maximum.accumulate(lengths[start : start + most])
        stop = start + max(fewest, int(np.sum(longest * np.arange(1, len(longest) + 1) <= padded_steps)))
        if len(lengths) - stop < fewest:
            stop = len(lengths)
        parts.append(slice(start, stop))
        start = stop
    return parts
