"""Other ways to learn importance, beside the default and the controls. No test case is scored.

    python benchmarks/gil_policies.py SEPSIS_DIR

Prints the lowest validation cross-entropy, as a mean over seeds: for a = 1 itself, and for the others as a
difference from it, with the standard error over seeds. Below 0 is better than a = 1.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from gil_tasks import Task, digits_task, fit, sepsis_task
from scipy.stats import sem
from torch import Tensor

from wardflow.methods.gil import predictors, training
from wardflow.methods.gil.batches import Batch
from wardflow.methods.gil.predictors import Predictor
from wardflow.methods.gil.step import StepSettings, Trainer, cross_entropy, policy_states


class Eager(Trainer):
    """Learns at every step, faster, and from the next reward alone, as an action barely moves the next state."""

    def __init__(self, predictor: Predictor, variables: int, settings: StepSettings) -> None:
        rates = {"actor_rate": 1e-3, "critic_rate": 3e-3, "critic_l2": 0.0, "reward_threshold": None}
        shares = {"random_share": 0.5, "random_floor": 0.25, "heuristic_share": 0.0, "heuristic_floor": 0.0}
        policy = replace(settings.policy, update_every=1, discount=0.0, share_decay=0.99, **rates, **shares)
        super().__init__(predictor, variables, replace(settings, policy=policy))


class Improvement(Eager):
    """Rewards the standardised fall in a case's loss, which leaves out how hard the case is."""

    def step(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        self.before = super()._rewards(batch, labels, weights)
        super().step(batch, labels, weights)

    def _rewards(self, batch: Batch, labels: Tensor, weights: Tensor) -> Tensor:
        gain = super()._rewards(batch, labels, weights) - self.before
        return (gain - gain.mean()) / (gain.std() + 1e-12)


class Exact(Eager):
    """No critic: the actor climbs the exact slope in a of the agreement of G with the last batch's gradient.

    To first order, that agreement is how much the update lowers the loss of other cases than its own.
    """

    direction: Tensor | None = None

    def step(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        states, slopes = self._probe(batch, labels, weights)
        self.actions = self.agent.actor(states)
        self.agent.actor_optimiser.zero_grad()
        (-self.actions * slopes / (slopes.std() + 1e-12)).mean().backward()
        self.agent.actor_optimiser.step()
        self.learns_importance = False
        super().step(batch, labels, weights)
        self.learns_importance = True

    def _fixed(self, batch: Batch) -> Tensor:
        return self.actions.detach()

    def _probe(self, batch: Batch, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Zero inputs whose weights are the direction V change nothing, and their gradient is delta V."""
        name, weight = next(self.predictor.named_parameters())
        variables = batch.values.shape[-1]
        direction = torch.zeros(len(weight), variables) if self.direction is None else self.direction
        zeros = torch.zeros_like(batch.values, requires_grad=True)
        wider = replace(batch, context=torch.cat([batch.context, zeros], -1))
        widened = {name: torch.cat([weight, direction], 1)}
        # The MLP's own function passes no gradient to its inputs.
        with patch.object(predictors._WeightedLinear, "apply", lambda x, w, _: x @ w.T):
            output = torch.func.functional_call(self.predictor.eval(), widened, wider)
        loss = (weights * cross_entropy(output.logits, labels)).sum()
        gradient, along = torch.autograd.grad(loss, [weight, zeros])
        scale = self.optimiser.state[weight].get("exp_avg_sq", gradient.square()).sqrt() + 1e-8
        self.direction = (gradient / scale)[:, :variables]
        return policy_states(batch, output.state), along * batch.values


class Uncancelled(Exact):
    """Also scales each variable's Adam step by its mean importance, which Adam would otherwise cancel."""

    def step(self, batch: Batch, labels: Tensor, weights: Tensor) -> None:
        columns = next(self.predictor.parameters()).data[:, : batch.values.shape[-1]]
        before = columns.clone()
        super().step(batch, labels, weights)
        columns.lerp_(before, 1 - self.actions.detach()[batch.valid].mean(0))


class BySize(Trainer):
    """A fixed rule, with nothing learned: extreme values count less."""

    def _fixed(self, batch: Batch) -> Tensor:
        return 1 / (1 + batch.values.square())


CANDIDATES: dict[str, tuple[str, Callable[..., Trainer]]] = {
    "random a": ("random", Trainer),
    "GIL, the default": ("gil", Trainer),
    "eager": ("gil", Eager),
    "improvement": ("gil", Improvement),
    "exact": ("gil", Exact),
    "uncancelled": ("gil", Uncancelled),
    "by size": ("plain", BySize),
}


def losses(task: Task, seeds: int, trainer: Callable[..., Trainer], **params: Any) -> Any:
    with patch.object(training, "Trainer", trainer):
        return np.array([min(fit(task, seed, **params)[0].validation_losses_) for seed in range(seeds)])


def compare(task: Task, seeds: int, **params: Any) -> None:
    plain = losses(task, seeds, Trainer, variant="plain", **params)
    print(f"{task.name}, {params}\n  {'a = 1':18}{plain.mean():8.4f}")
    for name, (variant, trainer) in CANDIDATES.items():
        change = losses(task, seeds, trainer, variant=variant, **params) - plain
        print(f"  {name:18}{change.mean():+8.4f} ± {sem(change):.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sepsis", type=Path, metavar="SEPSIS_DIR")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sepsis = sepsis_task(arguments.sepsis)
    compare(sepsis, arguments.seeds, placeholder=0)
    compare(sepsis, arguments.seeds, placeholder=-5)
    compare(sepsis, arguments.seeds, inputs="history")
    compare(digits_task(), arguments.seeds, placeholder=0)


if __name__ == "__main__":
    main()
