"""Gradient-boosted trees for a yes-or-no outcome, averaged over bags."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import lightgbm as lgb
import numpy as np
from numpy.typing import NDArray

from wardflow.progress import progress

# Each bag holds its own matrix while it trains, so this bounds memory.
_BAGS_AT_ONCE = 2
_FEWEST_LEAF_ROWS = 5
_FEWEST_FEATURES = 8


@dataclass(frozen=True)
class Examples:
    """Rows x features with NaN for missing, each row's class, and what a mistake on it costs."""

    matrix: NDArray[np.float32]
    labels: NDArray[np.bool_]
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class TreeSettings:
    bags: int
    rounds: int
    learning_rate: float
    leaves: int
    feature_share: float  # of the features, drawn anew for each tree
    leaf_share: float  # of the rows, the least that a leaf holds
    shrinkage: float  # L2 penalty on leaf values, in rows of mean weight
    random_cuts: bool = False  # extremely randomised trees


@dataclass(frozen=True)
class BaggedTrees:
    """The same examples and seed give the same bytes, whatever the number of cores."""

    boosters: Sequence[lgb.Booster]

    @classmethod
    def fit(cls, draw: Callable[[int], Examples], settings: TreeSettings, seed: int = 0) -> "BaggedTrees":
        """Train bag number b on `draw(b)`."""
        seeds = np.random.default_rng(seed).integers(2**31 - 1, size=settings.bags).tolist()
        boosters = []
        # A thread per bag, not OpenMP within one: its barriers stall when another stage shares the cores.
        with ThreadPoolExecutor(min(_BAGS_AT_ONCE, os.cpu_count() or 1)) as pool:
            for booster in pool.map(
                lambda bag: _boost(draw(bag), settings, seeds[bag]), range(settings.bags)
            ):
                boosters.append(booster)
                progress(f"Trees: bag {len(boosters)} of {settings.bags} trained")
        return cls(boosters)

    def logits(self, matrix: NDArray[np.float32]) -> NDArray[np.float64]:
        """The mean log odds of each row, under the training weights."""
        total = np.zeros(len(matrix))
        if len(matrix):
            rows = np.ascontiguousarray(matrix)
            for booster in self.boosters:
                total += booster.predict(rows, raw_score=True, num_threads=0)
        return total / len(self.boosters)

    def importance(self) -> NDArray[np.float64]:
        """Each feature's share of the loss that all splits removed."""
        gain = np.sum([booster.feature_importance("gain") for booster in self.boosters], axis=0)
        return gain / (gain.sum() or 1)

    def save(self, folder: Path) -> None:
        """Write each bag in LightGBM's text format."""
        for bag, booster in enumerate(self.boosters):
            (folder / f"bag-{bag:03}.txt").write_text(
                booster.model_to_string(), encoding="utf-8", newline="\n"
            )

    @classmethod
    def load(cls, folder: Path) -> "BaggedTrees":
        files = sorted(folder.glob("bag-*.txt"))
        if not files:
            raise ValueError(f"{folder} holds no trees.")
        return cls([lgb.Booster(model_str=file.read_text(encoding="utf-8")) for file in files])


def _boost(examples: Examples, settings: TreeSettings, seed: int) -> lgb.Booster:
    if examples.labels.all() or not examples.labels.any():
        raise ValueError("Trees need examples of both classes.")
    rows, width = examples.matrix.shape
    params = {
        "objective": "binary",
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "feature_fraction": min(1.0, max(settings.feature_share, _FEWEST_FEATURES / width)),
        "min_data_in_leaf": max(_FEWEST_LEAF_ROWS, round(settings.leaf_share * rows)),
        "lambda_l2": settings.shrinkage,
        "extra_trees": settings.random_cuts,
        "max_bin": 31,
        "bin_construct_sample_cnt": 50_000,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": seed,
        "verbosity": -1,
    }
    weights = examples.weights / examples.weights.mean()
    return lgb.train(params, lgb.Dataset(examples.matrix, examples.labels, weight=weights), settings.rounds)
