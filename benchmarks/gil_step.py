"""CPU time of a mean GIL training step, actor and critic included, beside a plain step of the same LSTM.

    python benchmarks/gil_step.py

The input is synthetic: 48 steps, batch 128, 40 variables, 80% missing. The baseline is torch's stock LSTM
with a linear head and fused Adam, on ready-made tensors of the same width. All contenders take turns, on one thread.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch

from wardflow.methods.gil.batches import Batch, gather
from wardflow.methods.gil.cases import read_sequences
from wardflow.methods.gil.classifier import DEFAULTS, GILClassifier
from wardflow.methods.gil.encoding import COLUMNS_PER_VARIABLE, Scaler, encode
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.predictors import LSTM
from wardflow.methods.gil.step import VARIANTS, StepSettings, Trainer

STEPS, CASES, VARIABLES = 48, 128, 40
UNITS = DEFAULTS["lstm"]["units"]
WARM_UP_STEPS = 5
LABELS = torch.arange(CASES) // (CASES // 2)


def make_batch(inputs: str) -> Batch:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(CASES, STEPS, VARIABLES))
    cases = read_sequences(np.where(rng.random(values.shape) < 0.8, np.nan, values))
    data = encode(cases, Scaler.fit(cases.rows, "quantile"), inputs, 0.0, None)
    return gather(data, np.arange(CASES), torch.device("cpu"))


def stock_step(batch: Batch) -> Callable[[], None]:
    inputs = torch.cat([batch.values, batch.context], -1)
    lstm, head = torch.nn.LSTM(inputs.shape[-1], UNITS[0]), torch.nn.Linear(UNITS[0], 2)
    optimiser = torch.optim.Adam([*lstm.parameters(), *head.parameters()], fused=True)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(lstm(inputs)[0][-1]), LABELS).backward()
        optimiser.step()

    return step


def variant_step(batch: Batch, inputs: str, variant: str) -> Callable[[], None]:
    defaults = GILClassifier()
    predictor = LSTM(VARIABLES * COLUMNS_PER_VARIABLE[inputs], UNITS, 2, defaults.dropout)
    # Exploring skips the actor's pass. Without it every step is the dearest kind.
    policy = PolicySettings(random_share=0, heuristic_share=0)
    settings = StepSettings(variant, defaults.learning_rate, defaults.weight_decay, policy)
    trainer = Trainer(predictor, VARIABLES, settings)
    weights = torch.full((STEPS, CASES), 1 / (STEPS * CASES))
    return lambda: trainer.step(batch, LABELS.expand(STEPS, -1), weights)


def mean_times_ms(steps: dict[str, Callable[[], None]], repeats: int) -> dict[str, float]:
    totals = dict.fromkeys(steps, 0.0)
    for repeat in range(WARM_UP_STEPS + repeats):
        for name, step in steps.items():
            start = time.process_time()
            step()
            totals[name] += (time.process_time() - start) * (repeat >= WARM_UP_STEPS)
    return {name: 1000 * total / repeats for name, total in totals.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=30)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(1)
    print(f"{'inputs':9}{'step':8}{'CPU ms':>8}{'x stock':>9}{'x plain':>9}")
    for inputs in ("history", "values"):
        batch = make_batch(inputs)
        steps = {"stock": stock_step(batch)} | {name: variant_step(batch, inputs, name) for name in VARIANTS}
        times = mean_times_ms(steps, repeats)
        for name, ms in times.items():
            print(f"{inputs:9}{name:8}{ms:8.1f}{ms / times['stock']:9.2f}{ms / times['plain']:9.2f}")


if __name__ == "__main__":
    main()
