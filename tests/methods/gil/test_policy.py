from dataclasses import replace

import pytest
import torch
from scipy import stats

from wardflow.methods.gil.policy import (
    TABLE_POLICY,
    Agent,
    PolicySettings,
    random_importance,
    separation_bonus,
)
from wardflow.methods.gil.replay import Transitions
from wardflow.methods.torch_support import copy_state

CPU = torch.device("cpu")


def test_the_actor_approaches_the_best_action_of_a_toy_problem():
    def best(states):
        return 0.15 + 0.7 * (states[:, :2] > 0)

    agent = Agent(3, 2, PolicySettings(discount=0, actor_rate=1e-3, critic_rate=5e-3, critic_l2=0), CPU)
    probe = torch.randn(500, 3)
    before = (agent.actor(probe) - best(probe)).square().mean()
    for _ in range(500):
        states, actions = torch.randn(128, 3), torch.rand(128, 2)
        agent.learn(Transitions(states, actions, -(actions - best(states)).square().sum(1), states))
    assert (agent.actor(probe) - best(probe)).square().mean() < before / 4


def test_the_critic_learns_the_discounted_return():
    agent = Agent(3, 2, PolicySettings(discount=0.5, critic_rate=1e-2, target_rate=0.2, critic_l2=0), CPU)
    for _ in range(150):
        states = torch.randn(64, 3)
        agent.learn(Transitions(states, torch.rand(64, 2), -torch.ones(64), torch.randn(64, 3)))
    assert agent.critic(states, agent.actor(states)).mean().item() == pytest.approx(-2, abs=0.1)


def test_targets_start_as_copies_and_trail_without_gradients():
    agent = Agent(3, 2, PolicySettings(target_rate=0.25, actor_rate=0.1, critic_rate=0.1), CPU)
    pairs = [(agent.actor, agent.target_actor), (agent.critic, agent.target_critic)]
    starts = [copy_state(online) for online, _ in pairs]
    torch.testing.assert_close([target.state_dict() for _, target in pairs], starts)
    assert (agent.actor(torch.randn(50, 3)) - 0.5).abs().max() < 0.02
    agent.learn(Transitions(torch.randn(8, 3), torch.rand(8, 2), torch.randn(8), torch.randn(8, 3)))
    for (online, target), start in zip(pairs, starts, strict=True):
        expected = {name: 0.25 * new + 0.75 * start[name] for name, new in online.state_dict().items()}
        torch.testing.assert_close(target.state_dict(), expected)
        assert all(weight.grad is None for weight in target.parameters())


def test_exploration_is_the_mixture_of_truncated_normals():
    low, high = stats.truncnorm(0, 5, 0, 0.2), stats.truncnorm(-5, 0, 1, 0.2)
    draws = random_importance(torch.empty(20_000)).numpy()
    assert stats.kstest(draws, lambda a: (low.cdf(a) + high.cdf(a)) / 2).pvalue > 0.01


def test_one_draw_picks_the_kind_of_action():
    agent, states, observed = Agent(3, 2, TABLE_POLICY, CPU), torch.randn(4, 3), torch.eye(4, 2)
    actions = [agent.act(states, observed) for _ in range(1000)]
    shares = [sum(torch.equal(a, kind) for a in actions) / 1000 for kind in (observed, agent.actor(states))]
    assert shares == pytest.approx([0.5, 0.1], abs=0.04)


def test_exploration_decays_to_its_floors_and_rates_only_while_the_reward_is_good():
    agent = Agent(3, 2, replace(TABLE_POLICY, share_decay=0.9, reward_threshold=-0.5), CPU)
    agent.anneal(-1.0)
    assert (agent.random_share, agent.heuristic_share) == pytest.approx((0.36, 0.45))
    for reward in [-1.0] * 19 + [-0.1] * 30:
        agent.anneal(reward)
    assert (agent.random_share, agent.heuristic_share) == (0.2, 0.3)
    assert agent.actor_optimiser.param_groups[0]["lr"] == pytest.approx(1e-4 * 0.965**3)
    assert agent.critic_optimiser.param_groups[0]["lr"] == pytest.approx(1e-3 * 0.965**3)


@pytest.mark.parametrize("shift", [0.0, 1.5])
def test_the_bonus_averages_twice_the_squared_distance_of_the_means_per_feature(shift):
    means = torch.stack([torch.zeros(6), shift * torch.linspace(-1, 1, 6)])
    bonuses = [separation_bonus(means[:, None] + torch.randn(2, 64, 6)) for _ in range(300)]
    expected = 2 * (means[0] - means[1]).square().sum().item() / 6
    assert torch.stack(bonuses).mean().item() == pytest.approx(expected, abs=0.07)


def test_the_bonus_of_two_classes_is_the_sum_of_four_errors():
    features, mse = torch.randn(2, 8, 5), torch.nn.functional.mse_loss
    p1, p2, n1, n2 = features.view(4, 4, 5)
    expected = mse(p1, n1) + mse(p2, n2) - mse(p1, p2) - mse(n1, n2)
    torch.testing.assert_close(separation_bonus(features), expected)


@pytest.mark.parametrize("setting", [{"discount": 1.5}, {"update_every": 0}, {"units": (4,)}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValueError, match="policy"):
        PolicySettings(**setting)
