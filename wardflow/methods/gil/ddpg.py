"""The paper's actor and critic, which learn by deep deterministic policy gradients (DDPG)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardflow.methods.gil.importance import LEVELS, MASK_LEVELS
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.predictors import Trailing, decay_groups
from wardflow.methods.gil.replay import Transitions

ACTOR_RATE = 3e-3
EXPLORATION_SD = 0.2
RATE_DECAY = 0.965
RATE_DECAY_UPDATES = 10


def _linear(before: int, after: int, sd: float = 0.01) -> nn.Linear:
    layer = nn.Linear(before, after)
    nn.init.normal_(layer.weight, std=sd)
    nn.init.zeros_(layer.bias)
    return layer


def _layers(state_width: int, units: tuple[int, int], outputs: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise([state_width, *units]):
        # Layer norm has no running statistics for the target networks to fall behind on.
        layers += [_linear(before, after), nn.LayerNorm(after), nn.ReLU(inplace=True)]
    return [*layers, _linear(units[1], outputs, sd=0.001)]


class Actor(nn.Sequential):
    def __init__(self, state_width: int, units: tuple[int, int]) -> None:
        super().__init__(*_layers(state_width, units, LEVELS), nn.Sigmoid())


class Critic(nn.Sequential):
    """A state's value, plus a slope in each level. In a plain network the state would drown the action."""

    def __init__(self, state_width: int, units: tuple[int, int]) -> None:
        super().__init__(*_layers(state_width, units, 1 + LEVELS))

    def value(self, states: Tensor, departures: Tensor) -> Tensor:
        """Q for actions that depart by this much from the actor's own."""
        outputs = self(states)
        return outputs[..., 0] + (outputs[..., 1:] * departures).sum(-1)


class Agent:
    """Chooses each row's levels of importance from its state, and improves its choice from replayed transitions."""

    def __init__(self, state_width: int, settings: PolicySettings, device: torch.device) -> None:
        self.settings = settings
        self.actor = Actor(state_width, settings.units).to(device)
        self.critic = Critic(state_width, settings.units).to(device)
        self.target_critic = Trailing(self.critic)
        rate = ACTOR_RATE if settings.actor_rate is None else settings.actor_rate
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters(), rate, fused=True)
        groups = decay_groups(self.critic, settings.critic_l2)
        self.critic_optimiser = torch.optim.Adam(groups, settings.critic_rate, fused=True)
        self.random_share = settings.random_share
        self.heuristic_share = settings.heuristic_share
        self._recent_rewards: list[float] = []

    def explore(self, levels: Tensor) -> Tensor:
        """One draw decides for the whole batch between random levels, the mask's, and these with noise."""
        draw = torch.rand(()).item()
        if draw < self.random_share:
            return random_importance(levels)
        if draw < self.random_share + self.heuristic_share:
            return levels.new_tensor(MASK_LEVELS).expand_as(levels)
        return (levels + EXPLORATION_SD * torch.randn_like(levels)).clamp(0, 1)

    def learn(self, replayed: Transitions) -> None:
        """One step each for the critic, the actor and the critic's target."""
        states, actions, rewards, next_states = replayed
        with torch.no_grad():
            future = self.target_critic.module.value(next_states, torch.zeros_like(actions))
        intended = self.actor(states)
        self.critic_optimiser.zero_grad()
        value = self.critic.value(states, actions - intended.detach())
        functional.mse_loss(value, rewards + self.settings.discount * future).backward()
        self.critic_optimiser.step()
        self.actor_optimiser.zero_grad()
        value = self.critic.value(states, intended - intended.detach())
        (-value.mean()).backward(inputs=list(self.actor.parameters()))
        self.actor_optimiser.step()
        self.target_critic.follow(self.settings.target_rate)

    def anneal(self, loss: float) -> None:
        """With each update, explore less; and while the loss is low, learn more slowly."""
        settings = self.settings
        self.random_share = max(settings.random_floor, self.random_share * settings.share_decay)
        self.heuristic_share = max(settings.heuristic_floor, self.heuristic_share * settings.share_decay)
        self._recent_rewards.append(-loss)
        if len(self._recent_rewards) < RATE_DECAY_UPDATES:
            return
        recent = sum(self._recent_rewards) / RATE_DECAY_UPDATES
        self._recent_rewards.clear()
        if settings.reward_threshold is not None and recent > settings.reward_threshold:
            for group in (*self.actor_optimiser.param_groups, *self.critic_optimiser.param_groups):
                group["lr"] *= RATE_DECAY


def random_importance(like: Tensor) -> Tensor:
    """An equal mixture of N(0, 0.2^2) and N(1, 0.2^2), each truncated to [0, 1], by the inverse CDF."""
    uniform = torch.rand_like(like) * 2 - 1
    scale = EXPLORATION_SD * math.sqrt(2)
    distance = (scale * torch.erfinv(uniform.abs() * math.erf(1 / scale))).clamp(max=1)
    return torch.where(uniform < 0, distance, 1 - distance)


def separation_bonus(features: Tensor) -> Tensor:
    """GIL-D's reward for features [classes, cases, width] that lie further apart between classes than within.

    With each class split in halves: mse(P1, N1) + mse(P2, N2) - mse(P1, P2) - mse(N1, N2), averaged over
    the pairs of classes.
    """
    half = features.shape[1] // 2
    first, second = features[:, :half], features[:, half : 2 * half]
    if len(features) < 2:
        return features.new_zeros(())
    # The mean squared difference over all pairs of classes is twice the variance across classes.
    return 2 * (first.var(0).mean() + second.var(0).mean() - functional.mse_loss(first, second))
