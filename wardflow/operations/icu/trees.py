"""Boosted trees on the features of ICU stays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.config.icu_models import Trees
from wardflow.errors import ConfigError
from wardflow.files import read_json, write_json
from wardflow.icu.features import features
from wardflow.icu.grid import Grid
from wardflow.methods.trees import BaggedTrees, Examples, TreeSettings
from wardflow.operations.icu.outcomes import gains

HOURLY = TreeSettings(
    bags=4, rounds=330, learning_rate=0.03, leaves=24, feature_share=0.15, leaf_share=0.0015, shrinkage=60
)
ONCE_PER_STAY = TreeSettings(
    bags=4,
    rounds=700,
    learning_rate=0.02,
    leaves=16,
    feature_share=0.1,
    leaf_share=0.004,
    shrinkage=10,
    random_cuts=True,
)
# Neighbouring quiet hours are nearly alike, so a bag takes every k-th of them, with k times the weight.
QUIET_ROWS_PER_BAG = 180_000
_FEATURES_FILE = "features.json"
_FEATURES_SHOWN = 20


@dataclass(frozen=True)
class TreeModel:
    trees: BaggedTrees
    names: list[str]

    @classmethod
    def fit(cls, training: Sequence[Grid], config: Trees, seed: int) -> "TreeModel":
        preset = HOURLY if training[0].spec.task.hourly else ONCE_PER_STAY
        settings = replace(preset, **config.model_dump(exclude_none=True))
        trees = BaggedTrees.fit(lambda bag: _examples(training, bag, settings.bags), settings, seed)
        return cls(trees, features(training[0], np.arange(0)).names)

    def logits(self, grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """The uncalibrated score at these ascending rows."""
        found = features(grid, rows)
        if found.names != self.names:
            raise ConfigError(
                "This model was trained on other features than this wardflow computes. "
                "Score with the release that trained it, or train again."
            )
        return self.trees.logits(found.matrix)

    def summary(self) -> dict[str, Any]:
        shares = self.trees.importance()
        leading = np.argsort(-shares, kind="stable")[:_FEATURES_SHOWN]
        return {
            "features": len(self.names),
            "trees": sum(booster.num_trees() for booster in self.trees.boosters),
            "importance": {self.names[column]: round(float(shares[column]), 5) for column in leading},
        }

    def save(self, folder: Path) -> None:
        self.trees.save(folder)
        write_json(folder / _FEATURES_FILE, {"names": self.names})

    @classmethod
    def load(cls, folder: Path) -> "TreeModel":
        return cls(BaggedTrees.load(folder), read_json(folder / _FEATURES_FILE)["names"])


def _examples(training: Sequence[Grid], bag: int, bags: int) -> Examples:
    """Every row in which an alert helps, and this bag's share of the quiet ones."""
    shard_gains = [gains(grid) for grid in training]
    stride = math.ceil(sum(np.count_nonzero(gain < 0) for gain in shard_gains) / QUIET_ROWS_PER_BAG)
    phase = bag * max(stride // bags, 1) % stride
    chosen = [np.union1d(np.flatnonzero(g > 0), np.flatnonzero(g < 0)[phase::stride]) for g in shard_gains]
    gain = np.concatenate([gain[rows] for gain, rows in zip(shard_gains, chosen, strict=True)])
    matrix = np.empty((len(gain), len(features(training[0], np.arange(0)).names)), dtype=np.float32)
    start = 0
    for grid, rows in zip(training, chosen, strict=True):
        matrix[start : start + len(rows)] = features(grid, rows).matrix
        start += len(rows)
    return Examples(matrix, gain > 0, np.where(gain > 0, gain, -gain * stride))
