"""The replay buffer."""

from typing import NamedTuple

import torch
from torch import Tensor


class Transitions(NamedTuple):
    states: Tensor
    actions: Tensor
    rewards: Tensor
    next_states: Tensor


class Outcome(NamedTuple):
    """What one optimiser step did: [steps, cases, ...] states, actions and rewards."""

    states: Tensor
    actions: Tensor
    rewards: Tensor
    valid: Tensor


def transitions(outcome: Outcome, next_states: Tensor, next_lengths: Tensor) -> Transitions:
    """One for every real step of every case.

    The next state is the one at the same place in the next batch. Where that batch has fewer cases or steps,
    a real one stands in: padding is never a state.
    """
    steps, cases = outcome.valid.nonzero(as_tuple=True)
    next_cases = cases % len(next_lengths)
    next_steps = torch.minimum(steps, next_lengths[next_cases] - 1)
    return Transitions(
        _pick(outcome.states, steps, cases),
        _pick(outcome.actions, steps, cases),
        outcome.rewards[steps, cases],
        _pick(next_states, next_steps, next_cases),
    )


class Replay:
    """A ring of the latest transitions."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: list[Tensor] = []
        self._written = 0

    def __len__(self) -> int:
        return min(self._written, self.capacity)

    def add(self, new: Transitions) -> None:
        device = new.rewards.device
        if len(new.rewards) > self.capacity:
            # Keeping the first or the last would favour early or late time steps.
            kept = torch.randperm(len(new.rewards), device=device)[: self.capacity]
            new = Transitions(*(column[kept] for column in new))
        if not self._columns:
            self._columns = [column.new_empty(self.capacity, *column.shape[1:]) for column in new]
        slots = (self._written + torch.arange(len(new.rewards), device=device)) % self.capacity
        for stored, column in zip(self._columns, new, strict=True):
            stored.index_copy_(0, slots, column)
        self._written += len(slots)

    def sample(self, size: int) -> Transitions:
        slots = torch.randint(len(self), (size,), device=self._columns[0].device)
        return Transitions(*(column[slots] for column in self._columns))


def _pick(per_step: Tensor, steps: Tensor, cases: Tensor) -> Tensor:
    return per_step.flatten(0, 1).index_select(0, steps * per_step.shape[1] + cases)
