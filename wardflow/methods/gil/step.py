"""One training step: choose importance, update the predictor with it, and teach the policy."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardflow.core.cores import reuse_freed_memory
from wardflow.methods.gil.batches import Batch
from wardflow.methods.gil.ddpg import Agent, random_importance, separation_bonus
from wardflow.methods.gil.importance import SlopeActor, entry_gains, entry_importance, level_gains
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.predictors import LSTM, Importance, Output, Predictor, Probes, decay_groups
from wardflow.methods.gil.replay import Outcome, Replay, transitions

Variant = Literal["gil", "gil-ddpg", "gil-d", "gil-h", "plain", "random"]
VARIANTS = get_args(Variant)
# A trial doubles the cost of an LSTM's step, and by this many the levels have settled.
LSTM_SLOPE_UPDATES = 60
MAX_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class StepSettings:
    """`balanced_classes` is how many classes share each of GIL-D's batches."""

    variant: str
    learning_rate: float
    weight_decay: float
    policy: PolicySettings
    balanced_classes: int = 2


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """For each step of each case. Classes go first because softmax is slow over a short last axis."""
    return functional.cross_entropy(logits.permute(0, 2, 1), labels, reduction="none")


class Trainer:
    """Trains the predictor under an importance that is not learned: 1, the mask, or random."""

    def __init__(self, predictor: Predictor, variables: int, settings: StepSettings) -> None:
        reuse_freed_memory()
        self.predictor = predictor
        self.variables = variables
        self.settings = settings
        self.weights = list(predictor.parameters())
        groups = decay_groups(predictor, settings.weight_decay)
        self.optimiser = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
        self.actor = nn.Module()
        self.steps = 0

    def step(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        """Descend the sum of `weights` times the cross-entropies. Both arrays are [steps, cases]."""
        if not self.predictor.training:
            self.predictor.train()
        self.optimiser.zero_grad()
        self._backward(batch, labels, weights)
        torch.nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        self.optimiser.step()
        self.steps += 1

    def importance(self, batch: Batch) -> Tensor:
        """The importance that this variant gives a batch when it does not explore."""
        if self.settings.variant == "random":
            return random_importance(batch.values)
        return batch.observed if self.settings.variant == "gil-h" else torch.ones_like(batch.values)

    def _backward(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        importance = None if self.settings.variant == "plain" else self.importance(batch)
        _loss(self.predictor(batch, importance), labels, weights).backward()


class _Trial(NamedTuple):
    """A step whose importance the next batch will judge."""

    batch: Batch
    delta: Tensor
    values: Tensor
    gradient: Tensor


class _LearningTrainer(Trainer):
    """Judges one step in `update_every` by the loss of the batch that follows it.

    A batch's own loss would reward learning it by heart. The next batch has to be run anyway.
    """

    _trial: _Trial | None = None

    def _backward(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        trial, self._trial = self._trial, None
        first = self.predictor.input_weights
        on_trial = self._is_on_trial()
        probes = Probes(
            first.new_zeros(*weights.shape, len(first), requires_grad=True) if on_trial else None,
            None if trial is None else torch.zeros_like(first, requires_grad=True),
        )
        output = self.predictor(batch, self._choose(batch, on_trial), probes)
        loss = _loss(output, labels, weights)
        if probes.ordinary is not None:
            self._add_bonus(batch, output, probes.ordinary)
        loss.backward()
        if trial is not None:
            later = _gradient(probes.ordinary)[:, : self.variables]
            gains = entry_gains(trial.delta, trial.values, trial.gradient, later)
            self._learn(level_gains(gains, trial.batch), batch, loss.detach() / weights.sum())
        if on_trial:
            gradient = _gradient(first)[:, : self.variables].clone()
            self._trial = _Trial(batch, _gradient(probes.delta), output.values, gradient)

    def _is_on_trial(self) -> bool:
        return self.steps % self.settings.policy.update_every == 0

    def _choose(self, batch: Batch, on_trial: bool) -> Importance:
        raise NotImplementedError

    def _add_bonus(self, batch: Batch, output: Output, ordinary: Tensor) -> None:
        """Add to the probe's gradient whatever judges a trial besides the loss."""

    def _learn(self, gains: Tensor, judge: Batch, mean_loss: Tensor) -> None:
        raise NotImplementedError


class SlopeTrainer(_LearningTrainer):
    """The actor climbs the exact slope of the next batch's loss."""

    actor: SlopeActor

    def __init__(self, predictor: Predictor, variables: int, settings: StepSettings) -> None:
        super().__init__(predictor, variables, settings)
        self.actor = SlopeActor(settings.policy.actor_rate, predictor.input_weights.device)

    def importance(self, batch: Batch) -> Tensor:
        return entry_importance(self.actor(), batch)

    def _is_on_trial(self) -> bool:
        settled = isinstance(self.predictor, LSTM) and self.actor.schedule.last_epoch >= LSTM_SLOPE_UPDATES
        return not settled and super()._is_on_trial()

    def _choose(self, batch: Batch, on_trial: bool) -> Importance:
        return self.importance(batch)

    def _learn(self, gains: Tensor, judge: Batch, mean_loss: Tensor) -> None:
        self.actor.learn(gains)


class _Choice(NamedTuple):
    states: Tensor
    intended: Tensor
    taken: Tensor
    valid: Tensor


class DdpgTrainer(_LearningTrainer):
    """The actor climbs a critic, which learns from rewards for the levels that each row tried.

    A row's reward is the fall in the next batch's loss that its levels brought, less what the actor's own
    would have brought. Its own loss would mostly tell how hard the case is, and hide the action.
    """

    def __init__(self, predictor: Predictor, variables: int, settings: StepSettings) -> None:
        super().__init__(predictor, variables, settings)
        state_width = 2 * variables + predictor.state_width
        self.agent = Agent(state_width, settings.policy, predictor.input_weights.device)
        self.actor = self.agent.actor
        self.replay = Replay(settings.policy.buffer_size)
        self._choices: deque[_Choice] = deque(maxlen=2)

    @torch.no_grad()
    def importance(self, batch: Batch) -> Tensor:
        return entry_importance(self.actor(_states(batch, self.predictor.eval()(batch).state)), batch)

    def _choose(self, batch: Batch, on_trial: bool) -> Importance:
        return partial(self._act, batch, on_trial)

    @torch.no_grad()
    def _act(self, batch: Batch, on_trial: bool, predictor_state: Tensor) -> Tensor:
        states = _states(batch, predictor_state)
        intended = self.actor(states)
        taken = self.agent.explore(intended) if on_trial else intended
        self._choices.append(_Choice(states, intended, taken, batch.valid))
        return entry_importance(taken, batch)

    def _add_bonus(self, batch: Batch, output: Output, ordinary: Tensor) -> None:
        if self.settings.variant == "gil-d" and self.settings.balanced_classes > 1:
            features = batch.last(output.features).unflatten(0, (self.settings.balanced_classes, -1))
            bonus = self.settings.policy.separation * separation_bonus(features)
            (-bonus).backward(inputs=[ordinary], retain_graph=True)

    def _learn(self, gains: Tensor, judge: Batch, mean_loss: Tensor) -> None:
        tried, following = self._choices
        rewards = (gains * (tried.taken - tried.intended)).sum(-1)
        # The gains' size depends on the data, and falls as training goes on.
        rewards /= rewards[tried.valid].square().mean().sqrt().clamp(min=1e-20)
        outcome = Outcome(tried.states, tried.taken, rewards, tried.valid)
        self.replay.add(transitions(outcome, following.states, judge.lengths))
        self.agent.learn(self.replay.sample(self.settings.policy.sample_size))
        self.agent.anneal(mean_loss.item())


def new_trainer(predictor: Predictor, variables: int, settings: StepSettings) -> Trainer:
    kind = {"gil": SlopeTrainer, "gil-ddpg": DdpgTrainer, "gil-d": DdpgTrainer}.get(settings.variant, Trainer)
    return kind(predictor, variables, settings)


def _loss(output: Output, labels: Tensor, weights: Tensor) -> Tensor:
    return (weights * cross_entropy(output.logits, labels)).sum()


def _gradient(tensor: Tensor | None) -> Tensor:
    assert tensor is not None and tensor.grad is not None
    return tensor.grad


def _states(batch: Batch, predictor_state: Tensor) -> Tensor:
    """(x, mask, h) for the LSTM, whose kernel hides c; (x, mask, activations, logits) for the MLP.

    They are centred, or what all rows share would fix the actor's output.
    """
    states = torch.cat([batch.values, batch.observed, predictor_state], -1)
    return states - states[batch.valid].mean(0)
