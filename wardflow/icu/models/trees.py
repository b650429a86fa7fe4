"""Boosted trees on the features of ICU stays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, write_json
from wardflow.icu.data.features import Features, features
from wardflow.icu.data.features_habits import randomly_thinned
from wardflow.icu.grid import Grid, TaskSpec
from wardflow.icu.models.predictors.trees import Trees
from wardflow.icu.models.targets import gains
from wardflow.icu.results.predictors import TreesSummary
from wardflow.methods.trees import BaggedTrees, Examples, TreeSettings

if TYPE_CHECKING:
    from wardflow.icu.models.factor_scores import IcuFactors

HOURLY = TreeSettings(
    bags=4,
    rounds=300,
    learning_rate=0.045,
    leaves=28,
    feature_share=0.1,
    leaf_share=0.0015,
    shrinkage=100,
    random_cuts=(False, True, True, True),
)
ONCE_PER_STAY = TreeSettings(
    bags=4,
    rounds=700,
    learning_rate=0.02,
    leaves=16,
    feature_share=0.1,
    leaf_share=0.004,
    shrinkage=10,
    random_cuts=(True,),
)
# Neighbouring quiet hours are nearly alike, so a bag takes every k-th of them, with k times the weight.
QUIET_ROWS_PER_BAG = 90_000
# With few cases, fewer quiet rows are enough.
_QUIET_ROWS_PER_HELPFUL, _FEWEST_QUIET_ROWS = 10, 20_000
FACTORS = "factors"
_FEATURES_FILE = "features.json"
_FEATURES_SHOWN = 20


def settings_for(task: TaskSpec, config: Trees) -> TreeSettings:
    chosen = config.model_dump(exclude_none=True, exclude={"factors"})
    return replace(HOURLY if task.hourly else ONCE_PER_STAY, **chosen)


def load_factors(folder: Path) -> "IcuFactors | None":
    """The CorEx fits in the trees' folder, if they use any."""
    if not (folder / FACTORS).is_dir():
        return None
    from wardflow.icu.models.factor_scores import IcuFactors

    return IcuFactors(folder / FACTORS)


@dataclass(frozen=True)
class TreeModel:
    trees: BaggedTrees
    names: list[str]
    factors: "IcuFactors | None" = None

    @classmethod
    def fit(
        cls,
        training: Sequence[Grid],
        settings: TreeSettings,
        seed: int,
        factors: "IcuFactors | None" = None,
        quiet_rows: int = QUIET_ROWS_PER_BAG,
    ) -> "TreeModel":
        """For an hourly task every second bag sees fewer measurements, as another ward might take."""

        def draw(bag: int) -> Examples:
            random = np.random.default_rng([seed, bag])
            thin = training[0].spec.task.hourly and bag % 2 == 1

            def matrix(grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float32]:
                return _features(randomly_thinned(grid, random) if thin else grid, rows, factors).matrix

            return _examples(training, matrix, bag / settings.bags, quiet_rows)

        names = _features(training[0], np.arange(0), factors).names
        return cls(BaggedTrees.fit(draw, settings, seed), names, factors)

    def logits(self, grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """The uncalibrated score at these ascending rows."""
        found = _features(grid, rows, self.factors)
        if found.names != self.names:
            raise ConfigError(
                "This model was trained on other features than this wardflow computes. "
                "Score with the release that trained it, or train again."
            )
        return self.trees.logits(found.matrix)

    def summary(self) -> TreesSummary:
        shares = self.trees.importance(len(self.names))
        leading = np.argsort(-shares, kind="stable")[:_FEATURES_SHOWN]
        return {
            "features": len(self.names),
            "trees": len(self.trees),
            "importance": {self.names[column]: round(float(shares[column]), 5) for column in leading},
        }

    def save(self, folder: Path) -> None:
        """The factors are not written: they were fitted into this folder."""
        self.trees.save(folder)
        write_json(folder / _FEATURES_FILE, {"names": self.names})

    @classmethod
    def load(cls, folder: Path) -> "TreeModel":
        return cls(
            BaggedTrees.load(folder), read_json(folder / _FEATURES_FILE)["names"], load_factors(folder)
        )


def _features(grid: Grid, rows: NDArray[np.int64], factors: "IcuFactors | None") -> Features:
    plain = features(grid, rows)
    if factors is None:
        return plain
    scores = factors.features(grid, rows)
    return Features(plain.names + scores.names, np.hstack([plain.matrix, scores.matrix]))


def _examples(
    training: Sequence[Grid],
    matrix_of: Callable[[Grid, NDArray[np.int64]], NDArray[np.float32]],
    phase: float,
    quiet_rows: int,
) -> Examples:
    """Every row in which an alert helps, and every k-th of the quiet ones, starting `phase` of k in."""
    shard_gains = [gains(grid) for grid in training]
    helpful = sum(int(np.count_nonzero(gain > 0)) for gain in shard_gains)
    quiet_rows = min(quiet_rows, max(_FEWEST_QUIET_ROWS, _QUIET_ROWS_PER_HELPFUL * helpful))
    stride = math.ceil(sum(np.count_nonzero(gain < 0) for gain in shard_gains) / quiet_rows)
    taken = slice(int(phase * stride), None, stride)
    chosen = [np.union1d(np.flatnonzero(g > 0), np.flatnonzero(g < 0)[taken]) for g in shard_gains]
    gain = np.concatenate([gain[rows] for gain, rows in zip(shard_gains, chosen, strict=True)])
    matrix = np.empty((len(gain), matrix_of(training[0], np.arange(0)).shape[1]), dtype=np.float32)
    start = 0
    for grid, rows in zip(training, chosen, strict=True):
        matrix[start : start + len(rows)] = matrix_of(grid, rows)
        start += len(rows)
    return Examples(matrix, gain > 0, np.where(gain > 0, gain, -gain * stride))
