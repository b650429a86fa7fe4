"""Boosted trees on the features of ICU stays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wardflow.core.files import read_json, write_json
from wardflow.icu.data.features_habits import randomly_thinned
from wardflow.icu.grid import Grid, TaskSpec
from wardflow.icu.models.examples import QUIET_ROWS_PER_BAG, draw_examples, joined_features, require_names
from wardflow.icu.models.own_features import OwnFeatures
from wardflow.icu.models.predictors.trees import Trees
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
    small=(False, False, True, True),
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
    own: OwnFeatures | None = None

    @classmethod
    def fit(
        cls,
        training: Sequence[Grid],
        settings: TreeSettings,
        seed: int,
        factors: "IcuFactors | None" = None,
        quiet_rows: int = QUIET_ROWS_PER_BAG,
        own: OwnFeatures | None = None,
    ) -> "TreeModel":
        """For an hourly task every second bag sees fewer measurements, as another ward might take."""

        def draw(bag: int) -> Examples:
            random = np.random.default_rng([seed, bag])
            thin = training[0].spec.task.hourly and bag % 2 == 1

            def matrix(grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float32]:
                return joined_features(
                    randomly_thinned(grid, random) if thin else grid, rows, factors, own
                ).matrix

            return draw_examples(training, matrix, bag / settings.bags, quiet_rows)

        names = joined_features(training[0], np.arange(0), factors, own).names
        return cls(BaggedTrees.fit(draw, settings, seed), names, factors, own)

    def logits(self, grid: Grid, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """The uncalibrated score at these ascending rows."""
        found = joined_features(grid, rows, self.factors, self.own)
        require_names(found, self.names)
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
        if self.own:
            self.own.save(folder)
        write_json(folder / _FEATURES_FILE, {"names": self.names})

    @classmethod
    def load(cls, folder: Path) -> "TreeModel":
        names = read_json(folder / _FEATURES_FILE)["names"]
        return cls(BaggedTrees.load(folder), names, load_factors(folder), OwnFeatures.load(folder))
