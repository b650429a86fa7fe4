"""LightGBM's trees, scored a block of rows at a time.

LightGBM walks one row down one tree, and stalls on each branch that the processor guessed wrong. Here every node
in turn moves the rows that wait at it, which has no branch and is vectorised. The leaves reached are the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

_BLOCK_ROWS = 1024
# Fields of LightGBM's `decision_type`.
_MISSING_GOES_LEFT, _MISSING_TYPE, _MISSING_IS_NAN = 2, 12, 8


@dataclass(frozen=True)
class FlatTrees:
    """The nodes of many trees in a row. Within a tree a child follows its parent, and leaf k is named ~k."""

    first_node: NDArray[np.int64]  # of each tree, and the end of the last
    feature: NDArray[np.int32]
    cut: NDArray[np.float32]
    missing_left: NDArray[np.bool_]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    loss_removed: NDArray[np.float64]
    leaf_value: NDArray[np.float64]

    @classmethod
    def parse(cls, models: Sequence[str]) -> "FlatTrees":
        """From LightGBM's text format, for models whose features are all numeric."""
        trees = [
            dict(line.split("=", 1) for line in block.splitlines()[1:] if line)
            for model in models
            for block in model.partition("end of trees")[0].split("\nTree=")[1:]
        ]

        def field(name: str, dtype: Any) -> NDArray[Any]:
            return np.array(" ".join(tree[name] for tree in trees).split(), dtype=dtype)

        decision, threshold = field("decision_type", np.int32), field("threshold", np.float64)
        with np.errstate(over="ignore"):
            nearest = threshold.astype(np.float32)
        return cls(
            first_node=np.cumsum(np.append(0, field("num_leaves", np.int64) - 1)),
            feature=field("split_feature", np.int32),
            cut=np.where(nearest > threshold, np.nextafter(nearest, np.float32("-inf")), nearest),
            # A feature that was never missing in training reads NaN as 0.
            missing_left=np.where(
                decision & _MISSING_TYPE == _MISSING_IS_NAN, decision & _MISSING_GOES_LEFT > 0, threshold >= 0
            ),
            left=field("left_child", np.int32),
            right=field("right_child", np.int32),
            loss_removed=field("split_gain", np.float64),
            leaf_value=field("leaf_value", np.float64),
        )

    def total(self, matrix: NDArray[np.float32]) -> NDArray[np.float64]:
        """For each row, the sum of the leaves that it reaches."""
        if len(self.feature) and matrix.shape[1] <= self.feature.max():
            raise ValueError("The matrix has fewer features than the trees use.")
        total = np.zeros(len(matrix))
        nodes = (self.first_node, self.feature, self.cut, self.missing_left, self.left, self.right)
        for start in range(0, len(matrix), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            columns = np.ascontiguousarray(matrix[block].T, dtype=np.float32)
            _add_leaves(columns, *nodes, self.leaf_value, total[block])
        return total


@numba.njit(cache=True, nogil=True)
def _add_leaves(
    columns: NDArray[np.float32],
    first_node: NDArray[np.int64],
    feature: NDArray[np.int32],
    cut: NDArray[np.float32],
    missing_left: NDArray[np.bool_],
    left: NDArray[np.int32],
    right: NDArray[np.int32],
    leaf_value: NDArray[np.float64],
    total: NDArray[np.float64],
) -> None:
    at = np.empty(len(total), dtype=np.int32)
    for tree in range(len(first_node) - 1):
        first, end = first_node[tree], first_node[tree + 1]
        at[:] = 0 if end > first else ~0
        for node in range(first, end):
            values, limit, here = columns[feature[node]], cut[node], np.int32(node - first)
            # A row moves by XOR. A choice between places would compile to a masked store, 4 times slower on AMD.
            low, high = left[node] ^ here, right[node] ^ here
            # NaN fails every comparison, so the way in which the question is put decides where it goes.
            if missing_left[node]:
                for row in range(len(at)):
                    at[row] ^= (high if values[row] > limit else low) * (at[row] == here)
            else:
                for row in range(len(at)):
                    at[row] ^= (low if values[row] <= limit else high) * (at[row] == here)
        leaves = leaf_value[first + tree :]
        for row in range(len(at)):
            total[row] += leaves[np.uint32(~at[row])]
