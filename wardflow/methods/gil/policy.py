"""The actor and critic that learn importance, by deep deterministic policy gradients (DDPG)."""

import copy
import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn
from torch.nn import functional

from wardflow.methods.gil.predictors import decay_groups, follow
from wardflow.methods.gil.replay import Transitions

EXPLORATION_SD = 0.2
RATE_DECAY = 0.965
RATE_DECAY_UPDATES = 10


@dataclass(frozen=True)
class PolicySettings:
    """The defaults are for sequences, and `TABLE_POLICY` has those for tables.

    The actor acts at every step. One step in `update_every` is rewarded, stored and followed by an update of
    actor and critic. `random_share` and `heuristic_share` are the chances that a batch gets random importance
    or its mask; they shrink by `share_decay` at each update, down to their floors. The rates shrink while the
    mean reward is above `reward_threshold`, by default that of guessing the class frequencies. `separation`
    weighs GIL-D's bonus.
    """

    units: tuple[int, int] = (32, 32)
    update_every: int = 4
    actor_rate: float = 5e-4
    critic_rate: float = 1e-4
    critic_l2: float = 0.01
    discount: float = 0.99
    target_rate: float = 0.001
    buffer_size: int = 100_000
    sample_size: int = 128
    random_share: float = 0.6
    heuristic_share: float = 0.15
    share_decay: float = 0.95
    random_floor: float = 0.0
    heuristic_floor: float = 0.0
    reward_threshold: float | None = None
    separation: float = 5.0

    def __post_init__(self) -> None:
        if (
            len(self.units) != 2
            or min(*self.units, self.update_every, self.buffer_size, self.sample_size) < 1
        ):
            raise ValueError("The policy needs two layer sizes, and every size and count must be 1 or more.")
        for field in fields(self):
            highest = math.inf if field.name == "separation" else 1
            if field.type is float and not 0 <= getattr(self, field.name) <= highest:
                raise ValueError(f"The policy's {field.name} must be between 0 and {highest}.")


TABLE_POLICY = PolicySettings(
    update_every=1,
    actor_rate=1e-4,
    critic_rate=1e-3,
    buffer_size=10_000,
    random_share=0.4,
    heuristic_share=0.5,
    share_decay=0.999,
    random_floor=0.2,
    heuristic_floor=0.3,
    separation=10.0,
)


def _linear(before: int, after: int, sd: float = 0.01) -> nn.Linear:
    layer = nn.Linear(before, after)
    nn.init.normal_(layer.weight, std=sd)
    nn.init.zeros_(layer.bias)
    return layer


def _activation(units: int) -> nn.Sequential:
    # Layer norm has no running statistics for the target networks to fall behind on.
    return nn.Sequential(nn.LayerNorm(units), nn.ReLU(inplace=True))


class Actor(nn.Sequential):
    def __init__(self, state_width: int, variables: int, units: tuple[int, int]) -> None:
        super().__init__(
            _linear(state_width, units[0]),
            _activation(units[0]),
            _linear(*units),
            _activation(units[1]),
            _linear(units[1], variables, sd=0.001),
            nn.Sigmoid(),
        )


class Critic(nn.Module):
    def __init__(self, state_width: int, variables: int, units: tuple[int, int]) -> None:
        super().__init__()
        self.state = nn.Sequential(_linear(state_width, units[0]), _activation(units[0]), _linear(*units))
        self.action = _linear(variables, units[1])
        self.value = nn.Sequential(_activation(units[1]), _linear(units[1], 1, sd=0.001))

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        return self.value(self.state(states) + self.action(actions)).squeeze(-1)


class Agent:
    """Chooses importance, and improves its choice from replayed transitions."""

    def __init__(
        self, state_width: int, variables: int, settings: PolicySettings, device: torch.device
    ) -> None:
        self.settings = settings
        self.actor = Actor(state_width, variables, settings.units).to(device)
        self.critic = Critic(state_width, variables, settings.units).to(device)
        self.target_actor = copy.deepcopy(self.actor)
        self.target_critic = copy.deepcopy(self.critic)
        self.actor_optimiser = torch.optim.Adam(self.actor.parameters(), settings.actor_rate, fused=True)
        groups = decay_groups(self.critic, settings.critic_l2)
        self.critic_optimiser = torch.optim.Adam(groups, settings.critic_rate, fused=True)
        self.random_share = settings.random_share
        self.heuristic_share = settings.heuristic_share
        self._recent_rewards: list[float] = []

    @torch.no_grad()
    def act(self, states: Tensor, observed: Tensor) -> Tensor:
        """One draw decides for the whole batch between exploring, the mask and the actor."""
        draw = torch.rand(()).item()
        if draw < self.random_share:
            return random_importance(observed)
        if draw < self.random_share + self.heuristic_share:
            return observed
        return self.actor(states)

    def learn(self, replayed: Transitions) -> None:
        """One step each for the critic, the actor and their targets."""
        states, actions, rewards, next_states = replayed
        with torch.no_grad():
            future = self.target_critic(next_states, self.target_actor(next_states))
        self.critic_optimiser.zero_grad()
        functional.mse_loss(
            self.critic(states, actions), rewards + self.settings.discount * future
        ).backward()
        self.critic_optimiser.step()
        self.actor_optimiser.zero_grad()
        (-self.critic(states, self.actor(states)).mean()).backward(inputs=list(self.actor.parameters()))
        self.actor_optimiser.step()
        follow(self.target_actor, self.actor, self.settings.target_rate)
        follow(self.target_critic, self.critic, self.settings.target_rate)

    def anneal(self, mean_reward: float) -> None:
        """With each update, explore less; and while the reward is good, learn more slowly."""
        settings = self.settings
        self.random_share = max(settings.random_floor, self.random_share * settings.share_decay)
        self.heuristic_share = max(settings.heuristic_floor, self.heuristic_share * settings.share_decay)
        self._recent_rewards.append(mean_reward)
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
