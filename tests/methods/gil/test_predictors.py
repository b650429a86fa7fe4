import copy

import pytest
import torch

from wardflow.methods.gil import predictors
from wardflow.methods.gil.predictors import LSTM, MLP, NO_PROBES, Probes, Trailing
from wardflow.methods.gil.step import cross_entropy
from wardflow.methods.torch_support import seeded

SHAPES = {MLP: [1] * 6, LSTM: [5, 2, 7, 7, 1, 4]}


def loss(logits, batch):
    labels = (torch.arange(logits.shape[1]) % 2).expand(len(logits), -1)
    return (cross_entropy(logits, labels) * batch.valid).sum() / logits.shape[1]


def gradients(predictor, batch, importance, probes=NO_PROBES):
    """The logits, the gradient of the first layer's input weights, and all other gradients."""
    predictor.zero_grad()
    logits = predictor(batch, importance, probes).logits
    loss(logits, batch).backward()
    first, *others = (weight.grad.clone() for weight in predictor.parameters())
    return logits.detach(), first, others


def outer_product_sum(predictor, batch, importance):
    """The definition in float64: unroll by hand, then add delta (a * x)' case by case and step by step."""
    predictor = copy.deepcopy(predictor).double()
    inputs = torch.cat([batch.values, batch.context], -1).double()
    weighted = torch.cat([importance * batch.values, batch.context], -1).double()
    if isinstance(predictor, MLP):
        before = [predictor.first(inputs[0])]
        logits = predictor.head(predictor.later(predictor.activation(before[0])))[None]
    else:
        W, U, bias, other_bias = predictor.first.parameters()
        h = c = torch.zeros(inputs.shape[1], U.shape[1], dtype=torch.float64)
        before, hs, logits = [], [], []
        for x in inputs:
            before.append(x @ W.T + h @ U.T + bias + other_bias)
            i, f, g, o = before[-1].chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            hs.append(h)
            logits.append(predictor.head(h) + predictor.mean_head(torch.stack(hs).mean(0)))
        logits = torch.stack(logits)
    deltas = torch.autograd.grad(loss(logits, batch), before)
    return sum(
        torch.outer(deltas[step][case], weighted[step, case])
        for case, length in enumerate(batch.lengths)
        for step in range(length)
    ).float()


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_importance_changes_only_the_input_weights_gradient(kind, make_batch):
    batch, predictor = make_batch(SHAPES[kind]), kind(3, (8, 5), 2, 0.0)
    logits, first, others = gradients(predictor, batch, None)
    assert first.abs().min() > 0
    for fill, expected in [(1, first), (0, torch.zeros_like(first)), (0.25, first / 4)]:
        importance = torch.full_like(batch.values, fill)
        torch.testing.assert_close(gradients(predictor, batch, importance), (logits, expected, others))
    random_logits, _, random_others = gradients(predictor, batch, torch.rand_like(batch.values))
    torch.testing.assert_close((random_logits, random_others), (logits, others))


@pytest.mark.parametrize("context", [0, 4])
@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_the_weighted_gradient_is_the_sum_of_outer_products(kind, context, make_batch):
    batch, predictor = make_batch(SHAPES[kind], context=context), kind(3 + context, (8,), 2, 0.0)
    importance = torch.rand_like(batch.values)
    expected = outer_product_sum(predictor, batch, importance)
    torch.testing.assert_close(gradients(predictor, batch, importance)[1], expected, atol=1e-6, rtol=1e-4)
    chosen_late = gradients(predictor, batch, lambda state: importance)[1]
    torch.testing.assert_close(chosen_late, expected, atol=1e-6, rtol=1e-4)
    averaged = importance.mean(1, keepdim=True).expand_as(importance)
    assert (gradients(predictor, batch, averaged)[1] - expected).abs().max() > 1e-3


@pytest.mark.parametrize("with_delta", [False, True])
@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_probes_change_nothing_and_show_the_ordinary_gradient(kind, with_delta, make_batch):
    batch, predictor = make_batch(SHAPES[kind], context=2), kind(5, (8,), 2, 0.0)
    importance, weights = torch.rand_like(batch.values), predictor.input_weights
    delta = torch.zeros(*batch.valid.shape, len(weights), requires_grad=True) if with_delta else None
    probes = Probes(delta, torch.zeros_like(weights, requires_grad=True))
    probed = gradients(predictor, batch, importance, probes)
    torch.testing.assert_close(probed, gradients(predictor, batch, importance))
    torch.testing.assert_close(probes.ordinary.grad, gradients(predictor, batch, None)[1])


def test_the_mlps_dropout_drops_its_share_and_keeps_the_mean():
    kept = MLP(3, (4,), 2, 0.25).drop(torch.ones(20_000))
    assert [(kept == 0).float().mean(), kept.mean()] == pytest.approx([0.25, 1], abs=0.015)


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_the_policy_sees_the_state_of_this_pass(kind, make_batch):
    batch, predictor, seen = make_batch(SHAPES[kind]), kind(3, (8,), 2, 0.3), []
    output = predictor(batch, lambda state: seen.append(state) or batch.observed)
    torch.testing.assert_close(seen[0], output.state)
    assert not seen[0].requires_grad


def test_running_the_kernel_in_pieces_changes_nothing(make_batch, monkeypatch):
    batch, predictor = make_batch(SHAPES[LSTM]), LSTM(3, (8,), 2, 0.0)
    importance = torch.rand_like(batch.values)
    whole = gradients(predictor, batch, importance)
    monkeypatch.setattr(predictors, "KERNEL_ENTRIES", 100)
    torch.testing.assert_close(gradients(predictor, batch, importance), whole)


def test_follow_moves_weights_and_statistics(make_batch):
    source = MLP(3, (4,), 2, 0.0)
    trailing = Trailing(source)
    target = trailing.module
    torch.nn.init.normal_(source.first.weight)
    source(make_batch([1] * 6))
    expected = 0.1 * source.first.weight + 0.9 * target.first.weight
    trailing.follow(0.1)
    torch.testing.assert_close(target.first.weight, expected)
    torch.testing.assert_close(target.activation[0].running_mean, 0.1 * source.activation[0].running_mean)


@pytest.mark.parametrize("kind", [MLP, LSTM])
def test_importance_weighs_the_inputs_that_dropout_left(kind, make_batch):
    batch, predictor = make_batch(SHAPES[kind], context=2), kind(5, (8,), 2, 0.5)
    with seeded(1):
        ordinary = gradients(predictor, batch, None)
    with seeded(1):
        torch.testing.assert_close(gradients(predictor, batch, torch.ones_like(batch.values)), ordinary)
    assert not torch.equal(predictor(batch).features, predictor(batch).features)
