from dataclasses import replace

import pytest
import torch

from wardflow.methods.gil.policy import PolicySettings, separation_bonus
from wardflow.methods.gil.predictors import LSTM, MLP
from wardflow.methods.gil.replay import Outcome, Replay, Transitions, transitions
from wardflow.methods.gil.step import StepSettings, Trainer, cross_entropy
from wardflow.methods.torch_support import seeded

SHAPES = {MLP: [1] * 4, LSTM: [5, 2, 7, 3]}
POLICY = PolicySettings(update_every=1, random_share=0, heuristic_share=0)
LABELS = torch.tensor([0, 0, 1, 1])


def new_trainer(kind, variant, policy=POLICY):
    with seeded(1):
        return Trainer(kind(3, (8,), 2, 0.0), 3, StepSettings(variant, 0.01, 0.0, policy))


def step(trainer, batch):
    """Train on a label at each case's last step."""
    last = torch.arange(len(batch.values))[:, None] == batch.lengths - 1
    trainer.step(batch, LABELS.expand_as(last), last / 4)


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


@pytest.mark.parametrize("variant", ["gil", "gil-d"])
def test_padding_changes_no_output_gradient_or_transition(variant, make_batch):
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
    assert len(padded.replay) == sum(SHAPES[LSTM])
    torch.testing.assert_close(stored(padded), stored(tight))


@pytest.mark.parametrize("variant", ["gil", "gil-d"])
@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_every_step_is_stored_with_the_reward_and_state_after_the_update(kind, variant, make_batch):
    trainer, first, second = new_trainer(kind, variant), make_batch(SHAPES[kind]), make_batch(SHAPES[kind])
    step(trainer, first)
    with torch.no_grad():
        after = trainer.predictor.eval()(first)
        next_state = trainer.predictor.train()(second).state
    rewards = -first.last(cross_entropy(after.logits, LABELS.expand_as(first.valid)))
    if variant == "gil-d":
        rewards += POLICY.separation * separation_bonus(first.last(after.features).view(2, 2, -1))
    step(trainer, second)
    kept = stored(trainer)
    torch.testing.assert_close(kept.states[:, :6], torch.cat([first.values, first.observed], -1)[first.valid])
    torch.testing.assert_close(kept.rewards, rewards.expand_as(first.valid)[first.valid])
    expected = torch.cat([second.values, second.observed, next_state], -1)[second.valid]
    torch.testing.assert_close(kept.next_states, expected)


def test_the_reward_depends_on_the_action_and_the_bonus_never_reaches_the_loss(make_batch):
    batch = make_batch(SHAPES[LSTM])
    actor, bonus = new_trainer(LSTM, "gil"), new_trainer(LSTM, "gil-d")
    heuristic = new_trainer(LSTM, "gil", replace(POLICY, heuristic_share=1))
    for trainer in (actor, bonus, heuristic):
        step(trainer, batch)
    torch.testing.assert_close(actor.predictor.state_dict(), bonus.predictor.state_dict())
    for trainer in (actor, heuristic):
        step(trainer, batch)
    assert (stored(actor).rewards - stored(heuristic).rewards).abs().max() > 1e-4


def test_one_step_in_update_every_is_stored(make_batch):
    trainer = new_trainer(LSTM, "gil", replace(POLICY, update_every=3))
    for _ in range(8):
        step(trainer, make_batch(SHAPES[LSTM]))
    assert len(trainer.replay) == 3 * sum(SHAPES[LSTM])


def test_a_smaller_next_batch_lends_real_states():
    valid = torch.ones(3, 3, dtype=torch.bool)
    outcome = Outcome(torch.zeros(3, 3, 1), torch.zeros(3, 3, 1), torch.zeros(3), valid)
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
