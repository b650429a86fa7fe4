import copy
from dataclasses import replace

import pytest
import torch

from wardflow.methods.gil import step as steps
from wardflow.methods.gil.importance import entry_importance
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.predictors import LSTM, MLP
from wardflow.methods.gil.replay import Outcome, Replay, Transitions, transitions
from wardflow.methods.gil.step import StepSettings, cross_entropy
from wardflow.methods.torch_support import seeded

SHAPES = {MLP: [1] * 4, LSTM: [5, 2, 7, 3]}
POLICY = PolicySettings(update_every=1, random_share=0, heuristic_share=0)
LABELS = torch.tensor([0, 0, 1, 1])


def new_trainer(kind, variant, policy=POLICY):
    with seeded(1):
        return steps.new_trainer(kind(3, (8,), 2, 0.0), 3, StepSettings(variant, 0.01, 0.0, policy))


def targets(batch):
    """A label at each case's last step."""
    last = torch.arange(len(batch.values))[:, None] == batch.lengths - 1
    return LABELS.expand_as(last), last / 4


def step(trainer, batch):
    trainer.step(batch, *targets(batch))


def stored(trainer):
    return Transitions(*(column[: len(trainer.replay)] for column in trainer.replay._columns))


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_with_placeholder_zero_the_heuristic_is_plain_training(kind, make_batch):
    heuristic, plain = new_trainer(kind, "gil-h"), new_trainer(kind, "plain")
    for trainer in (heuristic, plain):
        trainer.predictor.double()
    for _ in range(5):
        batch = make_batch(SHAPES[kind], placeholder=0.0, dtype=torch.float64)
        step(heuristic, batch)
        step(plain, batch)
        torch.testing.assert_close(heuristic.predictor.state_dict(), plain.predictor.state_dict())


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_the_heuristic_gives_a_never_observed_variable_no_gradient(kind, make_batch):
    batch, trainer = make_batch(SHAPES[kind]), new_trainer(kind, "gil-h")
    batch.observed[..., 1], batch.values[..., 1] = 0, -5
    step(trainer, batch)
    gradient = next(trainer.predictor.parameters()).grad
    assert not gradient[:, 1].any()
    assert gradient[:, [0, 2]].any()


@pytest.mark.parametrize("variant", ["gil", "gil-ddpg", "gil-d"])
def test_padding_changes_no_output_gradient_or_lesson(variant, make_batch, monkeypatch):
    # Random draws would depend on the padded shape.
    monkeypatch.setattr(steps.Agent, "explore", lambda _, levels: levels * torch.tensor([0.5, 1.5, 1]))
    tight, padded = new_trainer(LSTM, variant), new_trainer(LSTM, variant)
    for batch in [make_batch(SHAPES[LSTM]), make_batch([2, 6, 1, 4])]:
        longer = replace(
            batch,
            values=torch.cat([batch.values, 50 * torch.randn(3, 4, 3)]),
            observed=torch.cat([batch.observed, torch.ones(3, 4, 3)]),
            context=torch.empty(len(batch.values) + 3, 4, 0),
        )
        logits = padded.predictor(longer).logits[longer.valid]
        torch.testing.assert_close(logits, tight.predictor(batch).logits[batch.valid])
        for trainer, given in [(tight, batch), (padded, longer)]:
            with seeded(2):
                step(trainer, given)
        torch.testing.assert_close(*([w.grad for w in t.predictor.parameters()] for t in (tight, padded)))
    torch.testing.assert_close(padded.actor.state_dict(), tight.actor.state_dict(), atol=1e-4, rtol=0)
    if variant != "gil":
        assert len(padded.replay) == sum(SHAPES[LSTM])
        torch.testing.assert_close(stored(padded), stored(tight), atol=1e-4, rtol=0)


def later_loss_slope(before, after, first, second, levels):
    """By central differences: the fall in the second batch's loss with each level, after W - rate G / |G|."""

    def loss(predictor, batch, importance=None):
        labels, weights = targets(batch)
        return (weights * cross_entropy(predictor(batch, importance).logits, labels)).sum()

    def direction(levels):
        (gradient,) = torch.autograd.grad(
            loss(before, first, entry_importance(levels, first)), before.input_weights
        )
        return gradient / gradient[:, :3].norm() * (torch.arange(gradient.shape[1]) < 3)

    def later(shift):
        moved = copy.deepcopy(after)
        moved.input_weights.data -= direction(levels + shift) - direction(levels)
        return loss(moved, second).item()

    return torch.tensor([(later(-shift) - later(shift)) / 2e-6 for shift in 1e-6 * torch.eye(3).double()])


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_the_actor_gets_the_exact_slope_of_the_next_batchs_loss(kind, make_batch):
    first, second = (make_batch(SHAPES[kind], context=2, dtype=torch.float64) for _ in range(2))
    trainer = steps.new_trainer(kind(5, (8,), 2, 0.0).double(), 3, StepSettings("gil", 0.01, 0.0, POLICY))
    trainer.actor.double().logits.data.copy_(torch.tensor([-1.0, 0.3, 1.2]))
    levels, before = trainer.actor(), copy.deepcopy(trainer.predictor)
    step(trainer, first)
    expected = later_loss_slope(before, trainer.predictor, first, second, levels).double()
    step(trainer, second)
    torch.testing.assert_close(
        trainer.actor.logits.grad / (levels * (1 - levels)), expected, atol=1e-7, rtol=1e-4
    )
    assert torch.equal((trainer.actor() - levels).sign(), expected.sign())


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_every_step_is_stored_with_its_reward_and_the_next_state(kind, make_batch, monkeypatch):
    lessons, level_gains = [], steps.level_gains
    monkeypatch.setattr(
        steps, "level_gains", lambda *given: lessons.append(level_gains(*given)) or lessons[0]
    )
    trainer, first, second = new_trainer(kind, "gil-ddpg"), make_batch(SHAPES[kind]), make_batch(SHAPES[kind])
    actor = copy.deepcopy(trainer.actor)
    step(trainer, first)
    next_state = trainer.predictor(second).state
    step(trainer, second)
    kept = stored(trainer)
    states = torch.cat([first.values, first.observed], -1)[first.valid]
    torch.testing.assert_close(kept.states[:, :6], states - states.mean(0))
    rewards = (lessons[0][first.valid] * (kept.actions - actor(kept.states))).sum(1)
    torch.testing.assert_close(kept.rewards, rewards / rewards.square().mean().sqrt())
    expected = torch.cat([second.values, second.observed, next_state], -1)[second.valid]
    torch.testing.assert_close(kept.next_states, expected - expected.mean(0))


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_the_bonus_reaches_the_reward_and_never_the_loss(kind, make_batch):
    trainers = [new_trainer(kind, variant) for variant in ("gil-ddpg", "gil-d")]
    batches = [make_batch(SHAPES[kind]) for _ in range(2)]
    for trainer in trainers:
        with seeded(2):
            for batch in batches:
                step(trainer, batch)
    torch.testing.assert_close(*(trainer.predictor.state_dict() for trainer in trainers))
    assert (stored(trainers[0]).rewards - stored(trainers[1]).rewards).abs().max() > 0.01


def test_an_lstms_slope_actor_settles(make_batch, monkeypatch):
    monkeypatch.setattr(steps, "LSTM_SLOPE_UPDATES", 2)
    trainer, levels = new_trainer(LSTM, "gil", replace(POLICY, update_every=2)), set()
    for _ in range(8):
        step(trainer, make_batch(SHAPES[LSTM]))
        levels.add(tuple(trainer.actor().tolist()))
    assert len(levels) == 3


def test_one_step_in_update_every_is_stored(make_batch):
    trainer = new_trainer(LSTM, "gil-ddpg", replace(POLICY, update_every=3))
    for _ in range(8):
        step(trainer, make_batch(SHAPES[LSTM]))
    assert len(trainer.replay) == 3 * sum(SHAPES[LSTM])


def test_a_smaller_next_batch_lends_real_states():
    valid = torch.ones(3, 3, dtype=torch.bool)
    outcome = Outcome(torch.zeros(3, 3, 1), torch.zeros(3, 3, 1), torch.zeros(3, 3), valid)
    following = torch.tensor([[1, 2], [3, torch.nan]])[..., None]
    found = transitions(outcome, following, torch.tensor([2, 1])).next_states
    assert found.view(3, 3).tolist() == [[1, 2, 1], [3, 2, 3], [3, 2, 3]]


def test_the_buffer_keeps_the_latest_transitions_whole():
    replay = Replay(10)
    for numbers in torch.arange(24.0).split(6):
        replay.add(Transitions(numbers[:, None], numbers[:, None], numbers, numbers[:, None] + 1))
    sample = replay.sample(500)
    assert sample.rewards.unique().tolist() == list(range(14, 24))
    assert torch.equal(sample.next_states[:, 0], sample.rewards + 1)
    many = torch.arange(100.0, 200.0)
    replay.add(Transitions(many[:, None], many[:, None], many, many[:, None]))
    assert len(replay) == 10
    assert 100 <= replay.sample(500).rewards.min() < 150 < replay.sample(500).rewards.max()
