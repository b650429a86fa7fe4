"""The imputers of gil_compare.py, all from libraries. Each learns from the training cases alone, without labels.

An imputer takes the task and a seed, and returns a function that completes [cases, steps, variables].
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from gil_tasks import Task
from hyperimpute.plugins.imputers import plugin_gain
from hyperimpute.plugins.imputers.plugin_EM import EM
from hyperimpute.plugins.imputers.plugin_miwae import MIWAEPlugin
from hyperimpute.plugins.imputers.plugin_softimpute import SoftImpute
from hyperimpute.utils.distributions import enable_reproducible_results
from pypots.imputation import BRITS, GPVAE, LOCF
from pypots.optim import Adam
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from wardflow.methods.gil.cases import Array

Complete = Callable[[Array], Array]
HIDDEN_SHARE = 0.1
DRAWS = 20


def hide(X: Array) -> Array:
    """X without a tenth of its observed entries, against which an imputer can be judged."""
    return np.where(np.random.default_rng(1).random(X.shape) < HIDDEN_SHARE, np.nan, X).astype(X.dtype)


def imputation_error(complete: Complete, X: Array) -> float:
    """The root mean squared error on hidden entries, in normal scores."""
    holed = hide(X)
    return float(np.sqrt(np.nanmean((complete(holed) - X)[np.isnan(holed)] ** 2)))


def on_tables(imputer: Callable[..., Complete], task: Task, seed: int, **settings: Any) -> Complete:
    """Give a table imputer a case's whole window as one row, so that it can use the neighbouring hours."""
    table = task.training.X.reshape(len(task.training.X), -1).astype(np.float64)
    # A constant column has nothing to learn from, and makes EM's covariance singular.
    varying = pd.DataFrame(table).nunique().to_numpy() > 1
    enable_reproducible_results(seed)
    complete_table = imputer(table[:, varying], seed, **settings)

    def complete(X: Array) -> Array:
        rows = X.reshape(len(X), -1).astype(np.float64)
        rows[:, varying] = complete_table(rows[:, varying])
        return np.nan_to_num(rows).reshape(X.shape)

    return complete


def mean(task: Task, seed: int) -> Complete:
    width = task.inputs(task.training.X).shape[-1]
    imputer = SimpleImputer(keep_empty_features=True).fit(task.training.X.reshape(-1, width))
    return lambda X: imputer.transform(X.reshape(-1, width)).reshape(X.shape)


def carry_forward(task: Task, seed: int) -> Complete:
    imputer = LOCF(first_step_imputation="zero", device="cpu")
    return lambda X: np.asarray(imputer.impute({"X": X.copy()}))


def knn(table: Array, seed: int, neighbours: int) -> Complete:
    return KNNImputer(n_neighbors=neighbours).fit(table).transform


def mice(table: Array, seed: int, rounds: int) -> Complete:
    imputer = IterativeImputer(max_iter=rounds, min_value=-4, max_value=4, random_state=seed)
    return imputer.fit(table).transform


def factorisation(table: Array, seed: int, shrink: float) -> Complete:
    """SoftImpute keeps no factors, so new rows are completed below the finished training table."""
    largest = np.linalg.norm(np.nan_to_num(table), ord=2)
    imputer = SoftImpute(maxit=30, max_rank=0, shrink_lambda=shrink * largest, random_state=seed)
    done = imputer.transform(table)

    def complete(rows: Array) -> Array:
        if np.array_equal(rows, table, equal_nan=True):
            return done
        return imputer.transform(np.vstack([done, rows]))[len(done) :]

    return complete


def em(table: Array, seed: int, rounds: int) -> Complete:
    """The library's public call refits on whatever it completes, so its single step is used."""

    def step(rows: Array, centre: Array, covariance: Array) -> Any:
        columns, missing = np.arange(rows.shape[1]), np.isnan(rows)
        indices = np.where(missing, -1, columns), np.where(missing, columns, -1)
        return EM()._em(rows.copy(), centre, covariance, *indices)

    gaussian = np.nanmean(table, axis=0), np.diag(np.nanvar(table, axis=0))
    for _ in range(rounds):
        gaussian = step(table, *gaussian)[:2]
    return lambda rows: step(rows, *gaussian)[2]


def gain(table: Array, seed: int, steps: int) -> Complete:
    """The library ignores its `loss_alpha` and uses 10, which imputes worse than the mean on both tasks."""
    with patch.object(plugin_gain, "GainModel", partial(plugin_gain.GainModel, loss_alpha=10_000)):
        imputer = plugin_gain.GainImputation(batch_size=128, n_epochs=steps).fit(torch.tensor(table))
    return lambda rows: imputer.transform(torch.tensor(rows)).numpy()


def miwae(table: Array, seed: int, epochs: int) -> Complete:
    """The library samples its imputations, so several are averaged."""
    imputer = MIWAEPlugin(epochs + 1, batch_size=64, latent_size=8, n_hidden=64, random_state=seed, K=5)
    imputer.fit(pd.DataFrame(table))
    return torch.no_grad()(
        lambda rows: np.mean([imputer.transform(pd.DataFrame(rows)) for _ in range(DRAWS)], axis=0)
    )


def gp_vae(task: Task, seed: int, **settings: Any) -> Complete:
    imputer = _fit_pypots(GPVAE, task, seed, latent_size=16, beta=0.02, length_scale=2.0, **settings)
    return lambda X: imputer.impute({"X": X}, n_sampling_times=DRAWS).mean(axis=1)


def brits(task: Task, seed: int, **settings: Any) -> Complete:
    imputer = _fit_pypots(BRITS, task, seed, rnn_hidden_size=64, **settings)
    return lambda X: imputer.impute({"X": X})


def _fit_pypots(kind: Any, task: Task, seed: int, **settings: Any) -> Any:
    enable_reproducible_results(seed)
    shared = {"batch_size": 128, "patience": 3, "optimizer": Adam(lr=5e-3), "device": "cpu", "verbose": False}
    imputer = kind(*task.training.X.shape[1:], **shared, **settings)
    imputer.fit({"X": task.training.X}, {"X": hide(task.validation.X), "X_ori": task.validation.X})
    return imputer


# The candidates for each method. The one with the lowest error on hidden validation entries is used.
IMPUTERS: dict[str, list[Callable[[Task, int], Complete]]] = {
    "mean": [mean],
    "carry-forward": [carry_forward],
    "kNN": [partial(on_tables, knn, neighbours=count) for count in (10, 50, 100)],
    "MICE": [partial(on_tables, mice, rounds=count) for count in (1, 2, 4)],
    "matrix factorisation": [partial(on_tables, factorisation, shrink=share) for share in (0.05, 0.1, 0.3)],
    "EM": [partial(on_tables, em, rounds=15)],
    "GAIN": [partial(on_tables, gain, steps=1000)],
    "MIWAE": [partial(on_tables, miwae, epochs=30)],
    "GP-VAE": [partial(gp_vae, epochs=20)],
    "BRITS": [partial(brits, epochs=15)],
}
# These draw nothing at random, so one fit serves every seed of the predictor.
DETERMINISTIC = ("mean", "carry-forward", "kNN", "MICE", "matrix factorisation", "EM")
