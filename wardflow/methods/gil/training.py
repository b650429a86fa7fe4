"""Epochs of training, with the checkpoint chosen on validation cases."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import xlogy

from wardflow.core.progress import progress
from wardflow.methods.gil.batches import (
    balanced_batches,
    gather,
    gather_targets,
    scoring_batches,
    shuffled_batches,
)
from wardflow.methods.gil.cases import Array, Targets, case_classes
from wardflow.methods.gil.encoding import Encoded
from wardflow.methods.gil.predictors import Predictor, Trailing
from wardflow.methods.gil.step import StepSettings, Trainer, cross_entropy, new_trainer
from wardflow.methods.torch_support import copy_state

# A small cohort gets smaller batches, or an epoch would be too few steps to learn from.
MIN_BATCHES = 16
MIN_BATCH_SIZE = 16
IMPORTANCE_BATCHES = 16
EARLY_STEP_SHARE = 0.5
MIN_GAIN = 0.005
# A slow start is not yet a plateau.
MIN_STEPS = 150
# The exact slope shows its direction within a dozen updates.
REPEAT_STEPS = 48

Labelled = tuple[Encoded, Targets]


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    max_epochs: int
    patience: int


@dataclass(frozen=True)
class Trained:
    """`importance` is [2, variables]: the mean over observed entries, then over missing ones."""

    validation_losses: list[float]
    importance: Array
    steps: int


def train(
    predictor: Predictor,
    training: Labelled,
    validation: Labelled,
    settings: StepSettings,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Trained:
    """Train in place. A checkpoint is the running average of the weights over about one epoch."""
    epochs = _Epochs(predictor, training, settings, schedule, rng)
    losses: list[float] = []
    for epoch in range(schedule.max_epochs):
        epochs.run_one()
        losses.append(mean_loss(epochs.averaged.module, *validation))
        progress(f"GIL epoch {epoch + 1} of at most {schedule.max_epochs}: validation loss {losses[-1]:.4f}")
        if not math.isfinite(losses[-1]):
            raise ValueError(
                "Training diverged. Lower the learning_rate, or scale inputs that have large values."
            )
        if np.argmin(losses) == epoch:
            checkpoint = copy_state(epochs.averaged.module)
            policy = copy_state(epochs.trainer.actor)
        earlier_best = min(losses[: -schedule.patience], default=math.inf)
        if epochs.trainer.steps >= MIN_STEPS and min(losses) > (1 - MIN_GAIN) * earlier_best:
            break
    predictor.load_state_dict(checkpoint)
    epochs.trainer.actor.load_state_dict(policy)
    predictor.eval()
    return Trained(losses, _mean_importance(epochs.trainer, training[0], rng), epochs.trainer.steps)


def repeat_importance(
    predictor: Predictor,
    training: Labelled,
    settings: StepSettings,
    schedule: Schedule,
    first: Trained,
    rng: np.random.Generator,
) -> Array:
    """The importance that a new predictor and actor reach in a short start, at most a quarter of `first`."""
    epochs = _Epochs(predictor, training, settings, schedule, rng)
    steps = min(REPEAT_STEPS, first.steps // 4)
    while epochs.trainer.steps < steps:
        epochs.run_one(most_steps=steps - epochs.trainer.steps)
    return _mean_importance(epochs.trainer, training[0], rng)


@torch.no_grad()
def mean_loss(predictor: Predictor, data: Encoded, targets: Targets) -> float:
    total = 0.0
    for cases in scoring_batches(data.lengths):
        batch = gather(data, cases, predictor.head.weight.device)
        labels, weights = gather_targets(targets, batch)
        total += (weights * cross_entropy(predictor(batch).logits, labels)).sum().item()
    return total / float(targets.weights.sum())


class _Epochs:
    def __init__(
        self,
        predictor: Predictor,
        training: Labelled,
        settings: StepSettings,
        schedule: Schedule,
        rng: np.random.Generator,
    ) -> None:
        self.data, targets = training
        lengths = self.data.lengths
        self.rng = rng
        self.classes = case_classes(lengths, targets)
        self.batch_size = min(schedule.batch_size, max(MIN_BATCH_SIZE, len(lengths) // MIN_BATCHES))
        totals = np.bincount(targets.labels, targets.weights, predictor.head.out_features)
        prior = totals / totals.sum()
        predictor.head.bias.data.copy_(torch.from_numpy(np.log(prior + 1e-6)))
        self.balanced = settings.variant == "gil-d"
        self.targets = replace(targets, weights=self._loss_weights(targets))
        policy = settings.policy
        if policy.reward_threshold is None:
            policy = replace(policy, reward_threshold=float(xlogy(prior, prior).sum()))
        settings = replace(settings, policy=policy, balanced_classes=len(np.unique(self.classes)))
        self.trainer = new_trainer(predictor, self.data.values.shape[1], settings)
        self.averaged = Trailing(predictor)
        self.averaged.module.eval()

    def run_one(self, most_steps: int | None = None) -> None:
        predictor = self.trainer.predictor
        batches = self._draw_batches()
        for cases in batches[:most_steps]:
            batch = gather(self.data, cases, predictor.head.weight.device)
            labels, weights = gather_targets(self.targets, batch)
            # One divisor for all batches: a mean within each would discount the long stays' steps.
            self.trainer.step(batch, labels, weights * len(batches))
            self.averaged.follow(max(1 / len(batches), 4 / (self.trainer.steps + 3)))

    def _draw_batches(self) -> list[Array]:
        if self.balanced:
            return balanced_batches(self.data.lengths, self.classes, self.batch_size, self.rng)
        return shuffled_batches(self.data.lengths, self.batch_size, self.rng)

    def _loss_weights(self, targets: Targets) -> Array:
        """Weights that sum to about 1 over an epoch."""
        lengths = self.data.lengths
        weights = targets.weights / targets.weights.sum()
        if not targets.per_step:
            # Earlier steps predict the sequence's label too, which regularises and gives them a meaning.
            spread = np.repeat(weights[self.data.starts + lengths - 1] / lengths, lengths)
            weights = (1 - EARLY_STEP_SHARE) * weights + EARLY_STEP_SHARE * spread
        if self.balanced:
            # Undo the oversampling of rare classes, which would inflate their probabilities.
            counts = np.bincount(self.classes)
            weights = weights * np.repeat(
                counts[self.classes] * np.count_nonzero(counts) / len(lengths), lengths
            )
        return weights.astype(np.float32)


def _mean_importance(trainer: Trainer, data: Encoded, rng: np.random.Generator) -> Array:
    sums, counts = torch.zeros(2, 2, data.values.shape[1], dtype=torch.float64)
    batches = scoring_batches(data.lengths)
    for index in rng.permutation(len(batches))[:IMPORTANCE_BATCHES]:
        batch = gather(data, batches[index], trainer.predictor.head.weight.device)
        observed = batch.observed[batch.valid]
        entries = torch.stack([observed, 1 - observed])
        sums += (entries * trainer.importance(batch)[batch.valid]).sum(1).cpu()
        counts += entries.sum(1).cpu()
    return (sums / counts).numpy()
