"""Whether factor scores help the ICU trees: the same trees with and without them, on validation patients.

    python benchmarks/corex_features.py WORKSPACE

The workspace must have run `icu_corex`. One bag is trained, on at most 60,000 quiet rows. Test patients are not read.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from wardflow.evaluation.binary import Ranking, count_patients
from wardflow.evaluation.bootstrap import bootstrap
from wardflow.icu.data.features import features
from wardflow.icu.grid import read_grids, read_spec
from wardflow.icu.models.factor_scores import IcuFactors
from wardflow.icu.models.targets import gains, labelled_rows
from wardflow.icu.models.trees import HOURLY, ONCE_PER_STAY
from wardflow.methods.trees import BaggedTrees, Examples
from wardflow.reports.blocks import cell

QUIET_ROWS = 60_000


def matrix(grid, rows, factors):
    return np.hstack([features(grid, rows).matrix, factors.features(grid, rows).matrix])


def examples(folder, factors):
    stride = sum(np.count_nonzero(gains(grid) < 0) for grid in read_grids(folder, "train")) // QUIET_ROWS + 1
    matrices, worth = [], []
    for grid in read_grids(folder, "train"):
        gain = gains(grid)
        rows = np.union1d(np.flatnonzero(gain > 0), np.flatnonzero(gain < 0)[::stride])
        matrices.append(matrix(grid, rows, factors))
        worth.append(gain[rows])
    gain = np.concatenate(worth)
    return Examples(np.vstack(matrices), gain > 0, np.where(gain > 0, gain, -gain * stride))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace", type=Path)
    workspace = parser.parse_args().workspace
    folder, factors = workspace / "data/icu/grid", IcuFactors(workspace / "models/icu/corex")
    settings = replace(HOURLY if read_spec(folder).task.hourly else ONCE_PER_STAY, bags=1)
    training = examples(folder, factors)
    widths = training.matrix.shape[1] - len(factors.names), training.matrix.shape[1]
    models = [
        BaggedTrees.fit(lambda _, width=width: replace(training, matrix=training.matrix[:, :width]), settings)
        for width in widths
    ]
    parts = []
    for grid in read_grids(folder, "validation"):
        rows = labelled_rows(grid)
        table = matrix(grid, rows, factors)
        logits = [model.logits(table[:, :width]) for model, width in zip(models, widths, strict=True)]
        parts.append(
            [grid.stays["patient_id"].to_numpy()[grid.stay_of_row[rows]], grid.labels[rows], *logits]
        )
    patients, labels, *logits = map(np.concatenate, zip(*parts, strict=True))
    rankings = [Ranking(labels, scores) for scores in logits]

    def statistics(weights):
        plain, extended = (ranking.metrics(weights)["auroc"] for ranking in rankings)
        return {"AUROC without": plain, "AUROC with": extended, "Difference": extended - plain}

    for name, spread in bootstrap(statistics, patients).items():
        print(name, cell(spread.unbounded(count_patients(labels, patients)[1]), 4))


if __name__ == "__main__":
    main()
