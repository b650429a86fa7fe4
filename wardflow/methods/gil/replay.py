"""The replay buffer."""

from typing import NamedTuple

import torch
from torch import Tensor


class Transitions(NamedTuple):
    states: Tensor
    actions: Tensor
    rewards: Tensor
    next_states: Tensor


class Replay:
    """A ring of the latest transitions, one for every real step of every case.

    A next state is the state at the same place in the next batch. It is kept as a pointer, so each state is
    stored once, and a batch's transitions can be sampled once the next batch has arrived.
    """

    def __init__(self, capacity: int, state_width: int, action_width: int, device: torch.device) -> None:
        self.states = torch.empty(capacity, state_width, device=device)
        self.actions = torch.empty(capacity, action_width, device=device)
        self.rewards = torch.empty(capacity, device=device)
        self.successors = torch.empty(capacity, dtype=torch.int64, device=device)
        self.capacity = capacity
        self._written = 0
        self._slots = self._steps = self._cases = self.successors[:0]

    def __len__(self) -> int:
        """The number of complete transitions."""
        return min(self._written, self.capacity) - len(self._slots)

    def add_states(self, states: Tensor, valid: Tensor) -> None:
        """Store a batch's real states, in the order of `valid.nonzero()`, and complete the batch before."""
        if len(states) > self.capacity:
            raise ValueError(f"A batch has {len(states):,} steps. Raise the policy's buffer_size above that.")
        slots = (self._written + torch.arange(len(states), device=states.device)) % self.capacity
        slot_at = torch.zeros_like(valid, dtype=torch.int64).masked_scatter_(valid, slots)
        # Where the new batch has no such place, the nearest real one stands in: padding is never a state.
        cases = self._cases % valid.shape[1]
        self.successors[self._slots] = slot_at[torch.minimum(self._steps, valid.sum(0)[cases] - 1), cases]
        self.states.index_copy_(0, slots, states)
        self._slots = slots
        self._steps, self._cases = valid.nonzero(as_tuple=True)
        self._written += len(states)

    def add_outcome(self, actions: Tensor, case_rewards: Tensor) -> None:
        """Store what was done in the latest states. Every step of a case gets that case's reward."""
        self.actions.index_copy_(0, self._slots, actions)
        self.rewards[self._slots] = case_rewards[self._cases]

    def sample(self, size: int) -> Transitions:
        oldest = max(0, self._written - self.capacity)
        slots = (oldest + torch.randint(len(self), (size,), device=self.states.device)) % self.capacity
        next_states = self.states[self.successors[slots]]
        return Transitions(self.states[slots], self.actions[slots], self.rewards[slots], next_states)
