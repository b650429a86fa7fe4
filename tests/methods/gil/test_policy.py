import pytest
import torch
from scipy import stats

from wardflow.methods.gil.ddpg import Agent, random_importance, separation_bonus
from wardflow.methods.gil.importance import MASK_LEVELS
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.replay import Transitions
from wardflow.methods.torch_support import copy_state

CPU = torch.device("cpu")


def test_the_actor_approaches_the_best_action_of_a_toy_problem():
    def best(states):
        return states.sigmoid()

    agent = Agent(3, PolicySettings(discount=0, actor_rate=5e-4, critic_rate=5e-3, critic_l2=0), CPU)
    probe = torch.randn(500, 3)
    before = (agent.actor(probe) - best(probe)).square().mean()
    for _ in range(300):
        states = torch.randn(128, 3)
        intended = agent.actor(states).detach()
        actions = intended + 0.2 * torch.randn(128, 3)
        rewards = ((intended - best(states)).square() - (actions - best(states)).square()).sum(1)
        agent.learn(Transitions(states, actions, rewards, states))
    assert (agent.actor(probe) - best(probe)).square().mean() < before / 4


def test_the_critic_learns_the_discounted_return():
    agent = Agent(3, PolicySettings(discount=0.5, critic_rate=1e-2, target_rate=0.2, critic_l2=0), CPU)
    for _ in range(150):
        states = torch.randn(64, 3)
        agent.learn(Transitions(states, torch.rand(64, 3), -torch.ones(64), torch.randn(64, 3)))
    assert agent.critic.value(states, torch.zeros(64, 3)).mean().item() == pytest.approx(-2, abs=0.1)


def test_the_target_starts_as_a_copy_and_trails_without_gradients():
    agent = Agent(3, PolicySettings(target_rate=0.25, actor_rate=0.1, critic_rate=0.1), CPU)
    start, target = copy_state(agent.critic), agent.target_critic.module
    torch.testing.assert_close(target.state_dict(), start)
    assert (agent.actor(torch.randn(50, 3)) - 0.5).abs().max() < 0.02
    agent.learn(Transitions(torch.randn(8, 3), torch.rand(8, 3), torch.randn(8), torch.randn(8, 3)))
    expected = {name: 0.25 * new + 0.75 * start[name] for name, new in agent.critic.state_dict().items()}
    torch.testing.assert_close(target.state_dict(), expected)
    assert all(weight.grad is None for weight in target.parameters())


def test_exploration_is_the_mixture_of_truncated_normals():
    low, high = stats.truncnorm(0, 5, 0, 0.2), stats.truncnorm(-5, 0, 1, 0.2)
    draws = random_importance(torch.empty(20_000)).numpy()
    assert stats.kstest(draws, lambda a: (low.cdf(a) + high.cdf(a)) / 2).pvalue > 0.01


def test_one_draw_picks_the_kind_of_action():
    agent = Agent(3, PolicySettings(random_share=0.4, heuristic_share=0.5), CPU)
    actions = torch.stack([agent.explore(torch.full((50, 3), 0.5)) for _ in range(1000)])
    masks = (actions == torch.tensor(MASK_LEVELS)).flatten(1).all(1)
    near = (actions - 0.5).flatten(1).std(1) < 0.27
    assert [masks.float().mean(), near.float().mean()] == pytest.approx([0.5, 0.1], abs=0.04)


def test_exploration_decays_to_its_floors_and_rates_only_while_the_loss_is_low():
    shares = {"heuristic_share": 0.5, "share_decay": 0.9, "random_floor": 0.2, "heuristic_floor": 0.3}
    agent = Agent(3, PolicySettings(actor_rate=1e-4, reward_threshold=-0.5, **shares), CPU)
    agent.anneal(1.0)
    assert (agent.random_share, agent.heuristic_share) == pytest.approx((0.36, 0.45))
    for loss in [1.0] * 19 + [0.1] * 30:
        agent.anneal(loss)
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


@pytest.mark.parametrize(
    "setting", [{"discount": 1.5}, {"update_every": 0}, {"units": (4,)}, {"actor_rate": -1}]
)
def test_impossible_settings_are_refused(setting):
    with pytest.raises(ValueError, match="policy"):
        PolicySettings(**setting)
