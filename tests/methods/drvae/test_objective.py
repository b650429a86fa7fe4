import pytest
import torch
from torch.distributions import Bernoulli, Normal, kl_divergence

from wardflow.methods.drvae.black_box import BlackBox
from wardflow.methods.drvae.networks import Autoencoder
from wardflow.methods.drvae.objective import PENALTIES, Examples, Objective, bernoulli_kl


@pytest.fixture
def case():
    torch.manual_seed(0)
    box = BlackBox(torch.nn.Sequential(torch.nn.Linear(7, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)), (7,))
    autoencoder = Autoencoder(7, 2, 3, hidden=(8,))
    for parameter in autoencoder.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    rows = torch.randn(16, 7)
    return box, autoencoder, Examples(rows, rows.isfinite(), box.logits(rows)), torch.randn(16, 3)


def gradients(loss, module):
    return torch.autograd.grad(loss, list(module.parameters()))


def test_beta_zero_is_the_plain_vae(case):
    box, autoencoder, batch, noise = case
    mean, log_variance = autoencoder.posterior(batch.rows, batch.logits)
    posterior = Normal(mean, (log_variance / 2).exp())
    likelihood = Normal(autoencoder.decode(mean + posterior.stddev * noise), 0.1)
    elbo = likelihood.log_prob(batch.rows).sum(1) - kl_divergence(posterior, Normal(0, 1)).sum(1)
    loss = Objective(box, 0, "kl", 0.1)(autoencoder, batch, noise)
    torch.testing.assert_close(loss, -elbo.mean())
    torch.testing.assert_close(
        gradients(loss, autoencoder), gradients(-elbo.mean(), autoencoder), rtol=1e-4, atol=1e-3
    )


@pytest.mark.parametrize("penalty", PENALTIES)
def test_duplicating_every_row_changes_nothing(case, penalty):
    box, autoencoder, batch, noise = case
    objective, twice = Objective(box, 1e4, penalty, 0.1), torch.arange(16).repeat(2)
    loss = objective(autoencoder, batch, noise)
    torch.testing.assert_close(objective(autoencoder, batch[twice], noise[twice]), loss)
    assert loss > Objective(box, 0, penalty, 0.1)(autoencoder, batch, noise) + 1


def test_the_kl_penalty_is_torchs_in_this_order():
    original, reconstructed = torch.cartesian_prod(*[torch.linspace(-6, 6, 9).double()] * 2).T
    expected = kl_divergence(Bernoulli(logits=original), Bernoulli(logits=reconstructed))
    torch.testing.assert_close(bernoulli_kl(original, reconstructed), expected)
    assert not torch.allclose(bernoulli_kl(reconstructed, original), expected)


@pytest.mark.parametrize("penalty", PENALTIES.values())
def test_a_penalty_is_zero_for_a_perfect_copy_and_finite_at_extremes(penalty):
    logits = torch.tensor([-80.0, -1, 0, 80])
    opposite = (-logits).requires_grad_()
    assert penalty(logits, logits).eq(0).all()
    assert penalty(logits, opposite).isfinite().all()
    assert torch.autograd.grad(penalty(logits, opposite).sum(), opposite)[0].isfinite().all()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_penalty_alone_moves_the_decoder(case, penalty):
    box, autoencoder, batch, noise = case
    losses = [Objective(box, beta, penalty, 1.0)(autoencoder, batch, noise) for beta in (1e3, 0)]
    assert all(g.abs().max() > 0.01 for g in gradients(losses[0] - losses[1], autoencoder.decoder))
