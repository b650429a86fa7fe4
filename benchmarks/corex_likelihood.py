"""Held-out Gaussian log-likelihood on real tables with fewer rows than columns, beside scikit-learn's estimators.

    python benchmarks/corex_likelihood.py --icu SEPSIS/data/icu/grid MORTALITY/data/icu/grid --ecg PTB/data/ecg/signals

The folders are those of workspaces that have run. Each table has one row per training patient: 50 rows to fit, 50
to choose each method's settings and up to 500 to score. All methods get the same z-scores, clipped at 4 with gaps
at 0. The figures are nats per column; higher is better.
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.covariance import GraphicalLasso, LedoitWolf, log_likelihood
from sklearn.decomposition import FactorAnalysis, SparsePCA

from wardflow.ecg.models.factors import TIMES_MS, beat_table
from wardflow.ecg.signals import Signals
from wardflow.icu.data.features_windows import carry_forward
from wardflow.icu.grid import concatenate, read_grids
from wardflow.methods.corex.estimator import LinearCorex
from wardflow.waveforms.channels import LEADS

FIT, CHOOSE, SCORE = 50, 50, 500
HOURS = 24
COUNTS = (2, 4, 8, 12, 16, 24, 32)


def icu_tables(folder):
    grid = concatenate(list(read_grids(folder, "train")))
    long_enough = np.flatnonzero((grid.lengths >= HOURS) & ~grid.stays["patient_id"].duplicated().to_numpy())
    grid = grid.take(np.random.default_rng(0).permutation(long_enough)[: FIT + CHOOSE + SCORE])
    rows = grid.offsets[:-1, None] + np.arange(HOURS)
    values, carried = grid.values[rows], carry_forward(grid.values, grid.offsets)[0][rows]
    seen = ~np.isnan(values)
    common = seen.any(axis=1).mean(axis=0) > 0.5
    name = grid.spec.task.name
    yield f"{name}: 5 vitals by hour", carried[:, :, np.argsort(-seen.mean(axis=(0, 1)))[:5]]
    summaries = [statistic(values, axis=1) for statistic in (np.nanmin, np.nanmax, np.nanmean)]
    yield f"{name}: first-day summaries", np.stack([*summaries, carried[:, -1]], axis=1)[:, :, common]
    yield f"{name}: tests per 6 hours", seen.reshape(len(seen), 4, 6, -1).sum(axis=2)[:, :, common]


def ecg_tables(folder):
    beats = beat_table(Signals(folder), "train", FIT + CHOOSE + SCORE).sample(frac=1, random_state=0)
    beats = beats.to_numpy().reshape(len(beats), len(LEADS), -1)
    for pair in (("I", "II"), ("V1", "V2"), ("V5", "V6")):
        yield f"ECG: {' and '.join(pair)}", beats[:, [LEADS.index(lead) for lead in pair]]
    yield "ECG: QRS, 12 leads", beats[:, :, np.abs(TIMES_MS) <= 50]
    yield "ECG: ST-T, 12 leads", beats[:, :, TIMES_MS > 50][:, :, ::4]
    yield "ECG: whole beat, 12 leads", beats[:, :, ::6]


def split(table):
    table = table.reshape(len(table), -1).astype(float)
    table = table[:, np.nanstd(table[:FIT], axis=0) > 1e-6]
    z = np.nan_to_num((table - np.nanmean(table[:FIT], axis=0)) / np.nanstd(table[:FIT], axis=0)).clip(-4, 4)
    # Exact copies have no density, and each method would deal with them differently.
    z = z[:, ~(np.abs(np.triu(np.corrcoef(z[:FIT].T), 1)) > 0.9999).any(axis=0)]
    return np.split(z - z[:FIT].mean(axis=0), [FIT, FIT + CHOOSE])


def sparse_pca(rows, _):
    for count in COUNTS[1::2]:
        for alpha in (0.3, 1.0):
            model = SparsePCA(count, alpha=alpha, method="cd", tol=1e-4, random_state=0).fit(rows)
            explained = model.transform(rows) @ model.components_
            yield np.linalg.inv(
                explained.T @ explained / len(rows) + np.diag((rows - explained).var(axis=0) + 1e-6)
            )


def graphical_lasso(rows, _):
    for alpha in (0.01, 0.03, 0.1, 0.2, 0.4):
        try:
            yield GraphicalLasso(alpha, enet_tol=1e-6, tol=1e-2, max_iter=30).fit(rows).precision_
        except FloatingPointError:
            print(f"    (graphical lasso failed at alpha {alpha})")


def corex(rows, choose, **options):
    return (LinearCorex(count, **options).fit(rows, validation=choose).get_precision() for count in COUNTS)


# Shown for comparison. They cannot be best, so that CorEx has one entry like every other method.
VARIANTS = {
    "modular": lambda rows, _: corex(rows, None, covariance="modular"),
    "defaults": lambda rows, _: [LinearCorex().fit(rows).get_precision()],
}
METHODS = {
    "CorEx": corex,
    "Ledoit-Wolf": lambda rows, _: [LedoitWolf().fit(rows).precision_],
    "Factor analysis": lambda rows, _: (FactorAnalysis(count).fit(rows).get_precision() for count in COUNTS),
    "Sparse PCA": sparse_pca,
    "Graphical lasso": graphical_lasso,
}


def per_column(rows, precision):
    return log_likelihood(rows.T @ rows / len(rows), precision) / rows.shape[1]


def held_out(method, fit, choose, score):
    return per_column(score, max(method(fit, choose), key=lambda precision: per_column(choose, precision)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--icu", type=Path, nargs="*", default=[])
    parser.add_argument("--ecg", type=Path, nargs="*", default=[])
    known = METHODS | VARIANTS
    parser.add_argument("--methods", nargs="+", choices=known, default=list(known))
    arguments = parser.parse_args()
    sources = [*map(icu_tables, arguments.icu), *map(ecg_tables, arguments.ecg)]
    wins = Counter()
    print("Table", "Columns", *arguments.methods, sep=" | ")
    for name, table in (table for source in sources for table in source):
        parts = split(table)
        scores = {title: held_out(known[title], *parts) for title in arguments.methods}
        wins[max((title for title in scores if title in METHODS), key=scores.get, default=None)] += 1
        print(name, parts[0].shape[1], *(f"{score:.3f}" for score in scores.values()), sep=" | ", flush=True)
    print("Best:", dict(wins))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
