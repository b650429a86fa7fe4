"""GIL beside impute-then-predict, on sepsis windows and on digits.

    pip install -e '.[benchmarks]'
    python benchmarks/gil_compare.py SEPSIS_DIR --plot features.png

SEPSIS_DIR holds the 2019 Challenge's .psv files, in a folder for each hospital. Every method trains the same
predictor with the same seeds. Validation cases choose checkpoints and imputers' settings, and the test cases
are scored once. The last column is the difference from a = 1, with a 95% interval from
resampling test patients or images.
"""

import argparse
import logging
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gil_imputers import DETERMINISTIC, IMPUTERS, imputation_error
from gil_tasks import MASKS_PER_IMAGE, Part, Task, digits_task, fit, resampled, sepsis_task
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from wardflow.methods.gil.cases import Array

PLOTTED = ("a = 1", "GIL", "GIL-D", "mean", "EM", "MIWAE")


@dataclass(frozen=True)
class Result:
    """Of one seed. `features` are the first layer's for the test cases, and `seconds` include imputing."""

    validation_loss: float
    probabilities: Array
    features: Array
    seconds: float
    imputation_error: float


def run(task: Task, seed: int, imputing_s: float = 0.0, error: float = np.nan, **params: Any) -> Result:
    model, seconds = fit(task, seed, **params)
    features = []
    # Scoring copies the predictor, and its hooks with it.
    if not task.sequential:
        model.predictor_.activation.register_forward_hook(lambda *call: features.extend(call[2].numpy()))
    probabilities = model.predict_proba(task.inputs(task.test.X))
    return Result(
        min(model.validation_losses_), probabilities, np.array(features), seconds + imputing_s, error
    )


def impute(task: Task, name: str, seed: int) -> tuple[Task, float, float]:
    """The completed task, the CPU seconds of the chosen imputer alone, and its error."""
    tried = []
    for candidate in IMPUTERS[name]:
        start = time.process_time()
        complete = candidate(task, seed)
        seconds = time.process_time() - start
        tried.append((imputation_error(complete, task.validation.X), seconds, complete))
    error, seconds, complete = min(tried, key=lambda trial: trial[0])
    start = time.process_time()
    completed = task.mapped(complete)
    if not all(np.isfinite(part.X).all() for part in completed.parts):
        raise SystemExit(f"{name} left entries missing.")
    return completed, seconds + time.process_time() - start, error


def contenders(task: Task, seeds: range, impute_once: bool) -> Iterator[tuple[str, list[Result]]]:
    settings = {"a = 1": {"variant": "plain"}, "GIL": {"variant": "gil"}, "GIL-D": {"variant": "gil-d"}}
    settings["GIL, masks"] = {"inputs": "masks"}
    if task.sequential:
        settings["GIL, history"] = {"inputs": "history"}
    for name, params in settings.items():
        yield name, [run(task, seed, **params) for seed in seeds]
    for name in IMPUTERS:
        results = []
        for seed in seeds:
            if not results or not (impute_once or name in DETERMINISTIC):
                completed, seconds, error = impute(task, name, seed)
            results.append(run(completed, seed, seconds, error, variant="plain"))
        yield name, results


def scores(test: Part, probabilities: Array) -> tuple[float, float]:
    risk = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return (probabilities.argmax(1) == test.y).mean(), roc_auc_score(test.y, risk, multi_class="ovr")


def compare(task: Task, seeds: range, impute_once: bool) -> dict[str, list[Result]]:
    print(f"\n{task.describe()}")
    headline = "AUROC" if task.sequential else "accuracy"
    columns = f"{'CPU s':>6}{'imp. error':>12}{'val. loss':>11}{'accuracy, sd':>15}{'AUROC, sd':>15}"
    print(f"{'method':21}{columns}  {headline} over a = 1")
    found, reference = {}, None
    for name, results in contenders(task, seeds, impute_once):
        found[name] = results
        draws = resampled(task, np.stack([result.probabilities for result in results]))
        reference = draws if reference is None else reference
        low, high = np.percentile(draws - reference, [2.5, 97.5])
        seconds, error, loss = np.mean(
            [(r.seconds, r.imputation_error, r.validation_loss) for r in results], 0
        )
        measured = np.array([scores(task.test, result.probabilities) for result in results])
        cells = "".join(f"{column.mean():9.3f}{column.std(ddof=1):6.3f}" for column in measured.T)
        imputed = "" if np.isnan(error) else f"{error:.3f}"
        print(
            f"{name:21}{seconds:6.1f}{imputed:>12}{loss:11.4f}{cells}  {low:+.3f} to {high:+.3f}", flush=True
        )
    return found


def plot_features(task: Task, found: dict[str, list[Result]], path: Path) -> None:
    """Each test image once, under the first seed's model."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    digits = task.test.y[::MASKS_PER_IMAGE]
    for axes, name in zip(figure.subplots(2, 3).flat, PLOTTED, strict=True):
        result = found[name][0]
        points = TSNE(random_state=0).fit_transform(result.features[::MASKS_PER_IMAGE])
        dots = axes.scatter(*points.T, c=digits, cmap="tab10", vmin=-0.5, vmax=9.5, s=14)
        accuracy = scores(task.test, result.probabilities)[0]
        axes.set(title=f"{name}: {accuracy:.0%} correct", xticks=[], yticks=[])
    figure.legend(*dots.legend_elements(), title="Digit", loc="outside right center", frameon=False)
    figure.suptitle("First-layer features of test digits with 90% of pixels missing (t-SNE, first seed)")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sepsis", type=Path, metavar="SEPSIS_DIR")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--impute-once", action="store_true", help="fit neural imputers for one seed only")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="where to draw the digits' learned features")
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("--seeds must be 2 or more, to show their spread.")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # Torch imports much of itself with the first optimiser, which no contender should pay for.
    torch.optim.Adam([torch.zeros(1)])
    logging.disable(logging.WARNING)
    # MICE's number of rounds is chosen on validation cases.
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        compare(sepsis_task(arguments.sepsis), range(arguments.seeds), arguments.impute_once)
        digits = digits_task()
        found = compare(digits, range(arguments.seeds), arguments.impute_once)
        if arguments.plot:
            plot_features(digits, found, arguments.plot)


if __name__ == "__main__":
    main()
