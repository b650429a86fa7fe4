"""One training step: choose importance, update the predictor with it, and reward the policy."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional

from wardflow.methods.gil.batches import Batch
from wardflow.methods.gil.policy import Agent, PolicySettings, random_importance, separation_bonus
from wardflow.methods.gil.predictors import Importance, Predictor, decay_groups
from wardflow.methods.gil.replay import Outcome, Replay, transitions

Variant = Literal["gil", "gil-d", "gil-h", "plain", "random"]
VARIANTS = get_args(Variant)
MAX_GRADIENT_NORM = 5.0
REUSED_BLOCK_BYTES = 31 * 2**20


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


def policy_states(batch: Batch, predictor_state: Tensor) -> Tensor:
    """(x, mask, h) for the LSTM, whose kernel hides c; (x, mask, activations, logits) for the MLP."""
    return torch.cat([batch.values, batch.observed, predictor_state], -1)


class Trainer:
    def __init__(self, predictor: Predictor, variables: int, settings: StepSettings) -> None:
        # glibc keeps freed memory in proportion to the largest block, under 32 MiB, that it has seen freed.
        # Freeing one now spares every step from mapping the kernel's workspace again: 40% of its time.
        torch.empty(REUSED_BLOCK_BYTES, dtype=torch.uint8)
        self.predictor = predictor
        self.settings = settings
        groups = decay_groups(predictor, settings.weight_decay)
        self.optimiser = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
        self.learns_importance = settings.variant in ("gil", "gil-d")
        if self.learns_importance:
            device = predictor.head.weight.device
            state_width = 2 * variables + predictor.state_width
            self.agent = Agent(state_width, variables, settings.policy, device)
            self.replay = Replay(settings.policy.buffer_size)
        self.steps = 0
        self._outcome: Outcome | None = None

    def step(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        """Descend the sum of `weights` times the cross-entropies. Both arrays are [steps, cases]."""
        self.predictor.train()
        importance: Importance = (
            partial(self._choose, batch) if self.learns_importance else self._fixed(batch)
        )
        logits = self.predictor(batch, importance).logits
        self.optimiser.zero_grad()
        (weights * cross_entropy(logits, labels)).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.predictor.parameters(), MAX_GRADIENT_NORM)
        self.optimiser.step()
        if self.learns_importance and self.steps % self.settings.policy.update_every == 0:
            rewards = self._rewards(batch, labels, weights)
            self._outcome = Outcome(self._states, self._actions, rewards, batch.valid)
            self.agent.anneal(rewards.mean().item())
        self.steps += 1

    @torch.no_grad()
    def importance(self, batch: Batch) -> Tensor:
        """The importance that this variant gives a batch when it does not explore."""
        if self.learns_importance:
            return self.agent.actor(policy_states(batch, self.predictor.eval()(batch).state))
        fixed = self._fixed(batch)
        return torch.ones_like(batch.values) if fixed is None else fixed

    def _fixed(self, batch: Batch) -> Tensor | None:
        if self.settings.variant == "gil-h":
            return batch.observed
        return random_importance(batch.values) if self.settings.variant == "random" else None

    def _choose(self, batch: Batch, predictor_state: Tensor) -> Tensor:
        """These states complete the previous step's transitions, so the agent learns before it acts."""
        self._states = policy_states(batch, predictor_state)
        if self._outcome is not None:
            self.replay.add(transitions(self._outcome, self._states, batch.lengths))
            self._outcome = None
            with torch.enable_grad():
                self.agent.learn(self.replay.sample(self.settings.policy.sample_size))
        self._actions = self.agent.act(self._states, batch.observed)
        return self._actions

    @torch.no_grad()
    def _rewards(self, batch: Batch, labels: Tensor, weights: Tensor) -> Tensor:
        """Minus each case's cross-entropy after the update, so that the reward depends on the action."""
        output = self.predictor.eval()(batch)
        shares = functional.normalize(weights, p=1, dim=0, eps=torch.finfo(weights.dtype).tiny)
        rewards = -(shares * cross_entropy(output.logits, labels)).sum(0)
        if self.settings.variant == "gil-d":
            features = batch.last(output.features).unflatten(0, (self.settings.balanced_classes, -1))
            rewards += self.settings.policy.separation * separation_bonus(features)
        return rewards
