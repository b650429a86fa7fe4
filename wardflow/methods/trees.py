"""Gradient-boosted trees for a yes-or-no outcome, averaged over bags."""

import gzip
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wardflow.core.parallel import spread
from wardflow.core.progress import progress
from wardflow.methods.trees_scoring import FlatTrees

# Each bag holds its own matrix while it trains, so this bounds memory.
_BAGS_AT_ONCE = 2
_FEWEST_LEAF_ROWS = 5
_FEWEST_FEATURES = 8
_FEW_LEAVES = 8
# Half of the text, of which every version keeps two copies. LightGBM loads the rest.
_NOT_FOR_SCORING = re.compile(r"^(tree_sizes|leaf_weight|leaf_count|internal_\w+)=.*\n", re.MULTILINE)
# Further digits are a third of what remains, and move no risk by 1e-4.
_DIGITS = {"leaf_value": 5, "split_gain": 3}
_ROUNDED = re.compile(rf"^({'|'.join(_DIGITS)})=(.*)$", re.MULTILINE)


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
    random_cuts: tuple[bool, ...] = (False,)  # for each bag in turn: extremely randomised trees
    small: tuple[bool, ...] = (False,)  # likewise: trees of few leaves, which hold up better on other data


class BaggedTrees:
    """The same examples and seed give the same bytes, whatever the number of cores."""

    def __init__(self, bags: Sequence[str]) -> None:
        """Each bag is in LightGBM's text format."""
        self.bags = bags
        self._flat = FlatTrees.parse(bags)

    def __len__(self) -> int:
        return len(self._flat.first_node) - 1

    @classmethod
    def fit(cls, draw: Callable[[int], Examples], settings: TreeSettings, seed: int = 0) -> "BaggedTrees":
        """Train bag number b on `draw(b)`."""
        seeds = np.random.default_rng(seed).integers(2**31 - 1, size=settings.bags).tolist()
        bags = []
        # A thread per bag, not OpenMP within one: its barriers stall when another stage shares the cores.
        for text in spread(
            lambda bag: _boost(draw(bag), settings, bag, seeds[bag]),
            range(settings.bags),
            threads=_BAGS_AT_ONCE,
        ):
            bags.append(text)
            progress(f"Trees: bag {len(bags)} of {settings.bags} trained")
        return cls(bags)

    def logits(self, matrix: NDArray[np.float32]) -> NDArray[np.float64]:
        """The mean log odds of each row, under the training weights."""
        return self._flat.total(matrix) / len(self.bags)

    def importance(self, features: int) -> NDArray[np.float64]:
        """Each feature's share of the loss that all splits removed."""
        removed = np.bincount(self._flat.feature, self._flat.loss_removed, minlength=features)
        return removed / (removed.sum() or 1)

    def save(self, folder: Path) -> None:
        for bag, text in enumerate(self.bags):
            (folder / f"bag-{bag:03}.txt.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    @classmethod
    def load(cls, folder: Path) -> "BaggedTrees":
        files = sorted(folder.glob("bag-*.txt.gz"))
        if not files:
            raise ValueError(f"{folder} holds no trees.")
        return cls([gzip.decompress(file.read_bytes()).decode() for file in files])


def _boost(examples: Examples, settings: TreeSettings, bag: int, seed: int) -> str:
    import lightgbm as lgb  # Scoring starts faster without it.

    if examples.labels.all() or not examples.labels.any():
        raise ValueError("Trees need examples of both classes.")
    rows, width = examples.matrix.shape
    is_small = settings.small[bag % len(settings.small)]
    params = {
        "objective": "binary",
        "learning_rate": settings.learning_rate,
        "num_leaves": min(settings.leaves, _FEW_LEAVES) if is_small else settings.leaves,
        "feature_fraction": min(1.0, max(settings.feature_share, _FEWEST_FEATURES / width)),
        "min_data_in_leaf": max(_FEWEST_LEAF_ROWS, round(settings.leaf_share * rows)),
        "lambda_l2": settings.shrinkage,
        "extra_trees": settings.random_cuts[bag % len(settings.random_cuts)],
        "max_bin": 31,
        "bin_construct_sample_cnt": 20_000,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": seed,
        "verbosity": -1,
    }
    weights = examples.weights / examples.weights.mean()
    dataset = lgb.Dataset(examples.matrix, examples.labels, weight=weights)
    text = lgb.train(params, dataset, settings.rounds).model_to_string()
    return _ROUNDED.sub(_rounded, _NOT_FOR_SCORING.sub("", text))


def _rounded(line: re.Match[str]) -> str:
    key, numbers = line.groups()
    return f"{key}=" + " ".join(f"{float(number):.{_DIGITS[key]}g}" for number in numbers.split())
