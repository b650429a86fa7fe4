"""What GIL costs, on one thread.

    python benchmarks/gil_step.py
A mean training step, the policy's learning included, beside a plain step of the same LSTM and beside torch's stock
LSTM with a linear head and fused Adam. The input is synthetic: 48 steps, batch 128, 40 variables.

    python benchmarks/gil_step.py --mortality DIR
Whole fits on sets a and b of the 2012 Challenge: GIL, a = 1 and GRU-D (pip install pypots).
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from gil_tasks import read_deaths, read_events
from sklearn.metrics import average_precision_score, roc_auc_score

from wardflow.methods.gil.batches import Batch, gather
from wardflow.methods.gil.cases import read_sequences
from wardflow.methods.gil.classifier import DEFAULTS, GILClassifier
from wardflow.methods.gil.encoding import COLUMNS_PER_VARIABLE, Scaler, encode
from wardflow.methods.gil.policy import PolicySettings
from wardflow.methods.gil.predictors import LSTM
from wardflow.methods.gil.step import VARIANTS, StepSettings, new_trainer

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
    settings = StepSettings(variant, defaults.learning_rate, defaults.weight_decay, PolicySettings())
    trainer = new_trainer(predictor, VARIABLES, settings)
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


def compare_steps(repeats: int) -> None:
    print(f"{'inputs':9}{'step':8}{'CPU ms':>8}{'x stock':>9}{'x plain':>9}")
    for inputs in ("history", "values"):
        batch = make_batch(inputs)
        steps = {"stock": stock_step(batch)} | {name: variant_step(batch, inputs, name) for name in VARIANTS}
        times = mean_times_ms(steps, repeats)
        for name, ms in times.items():
            print(f"{inputs:9}{name:8}{ms:8.1f}{ms / times['stock']:9.2f}{ms / times['plain']:9.2f}")


def read_mortality(folder: Path) -> tuple[Any, Any]:
    """[stays, 48 hours, variables] with each hour's last value, and whether the patient died in hospital."""
    files = sorted(folder.glob("set-[ab]/*.txt"))
    events = read_events(files)
    variables, names = pd.factorize(events["name"], sort=True)
    X = np.full((len(files), STEPS, len(names)), np.nan, dtype=np.float32)
    X[events["stay"], events["hour"].astype(int).clip(upper=STEPS - 1), variables] = events["value"]
    return X, read_deaths(folder)[[int(file.stem) for file in files]].to_numpy()


def fit_gil(training: Any, validation: Any, seed: int, **params: Any) -> Callable[[Any], Any]:
    model = GILClassifier(**params, device="cpu", random_state=seed)
    return model.fit(*training, X_val=validation[0], y_val=validation[1]).predict_proba


def fit_gru_d(grud: Any, training: Any, validation: Any, seed: int) -> Callable[[Any], Any]:
    mean, sd = np.nanmean(training[0], (0, 1)), np.nanstd(training[0], (0, 1)) + 1e-6

    def scaled(X: Any) -> Any:
        return ((X - mean) / sd).clip(-5, 5)

    torch.manual_seed(seed)
    model = grud(
        STEPS, len(mean), 2, 64, batch_size=CASES, epochs=30, patience=3, device="cpu", verbose=False
    )
    model.fit(*({"X": scaled(X), "y": y} for X, y in (training, validation)))
    return lambda X: model.predict({"X": scaled(X)})["classification_proba"]


def compare_fits(folder: Path, seeds: int) -> None:
    from pypots.classification import GRUD

    X, y = read_mortality(folder)
    order = np.random.default_rng(0).permutation(len(y))
    parts = np.split(order, [len(y) * 5 // 8, len(y) * 33 // 40])
    training, validation, test = ((X[part], y[part]) for part in parts)
    # Torch imports much of itself with the first optimiser, which no contender should pay for.
    torch.optim.Adam([torch.zeros(1)])
    contenders: dict[str, Any] = {
        "gil": fit_gil,
        "GRU-D": partial(fit_gru_d, GRUD),
        "plain": partial(fit_gil, variant="plain"),
    }
    print(f"{'model':15}{'CPU s':>8}{'AUROC':>8}{'AUPRC':>8}")
    for name, fit in contenders.items():
        results = []
        for seed in range(seeds):
            start = time.process_time()
            predict = fit(training, validation, seed)
            seconds = time.process_time() - start
            risk = predict(test[0])[:, 1]
            results.append((seconds, roc_auc_score(test[1], risk), average_precision_score(test[1], risk)))
        seconds, auroc, auprc = np.mean(results, axis=0)
        print(f"{name:15}{seconds:8.1f}{auroc:8.3f}{auprc:8.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--mortality", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.mortality:
        compare_fits(arguments.mortality, arguments.seeds)
    else:
        compare_steps(arguments.repeats)


if __name__ == "__main__":
    main()
