"""Grouping and joining plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.tabular.columns import Positions, at, is_null, text_ranks


class Groups:
    """The rows that agree in all of some columns, in the order of those. Null is a value, and comes last.

    >>> wards = Groups(np.array(["west", None, "east", "west"], object))
    >>> wards.number.tolist(), wards.max(np.array([1, 2, 3, np.nan])).tolist()
    ([1, 2, 0, 1], [3.0, 1.0, 2.0])
    """

    def __init__(self, *columns: NDArray[Any]) -> None:
        keys = [text_ranks(cells) if cells.dtype.kind == "O" else cells for cells in columns]
        self.order = np.lexsort(keys[::-1])
        """All rows, group after group. Within one they keep their order."""
        begins = np.arange(len(self.order)) == 0
        for key in keys:
            ordered = key[self.order]
            begins[1:] |= differ(ordered[1:], ordered[:-1])
        self._starts = np.flatnonzero(begins)
        self.first: Positions = self.order[self._starts]
        """Each group's first row."""
        self.number: Positions = np.empty_like(self.order)
        """Each row's group."""
        self.number[self.order] = np.cumsum(begins) - 1

    @property
    def sizes(self) -> Positions:
        return np.bincount(self.number)

    def max(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Of each group, leaving out NaN. Of flags, whether any is true."""
        return np.fmax.reduceat(cells[self.order], self._starts)

    def min(self, cells: NDArray[Any]) -> NDArray[Any]:
        return np.fmin.reduceat(cells[self.order], self._starts)

    def sum(self, cells: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(cells[self.order], self._starts)

    def highest(self, cells: NDArray[Any]) -> NDArray[Any]:
        """For each row, the `max` of its group."""
        return self.max(cells)[self.number]

    def last(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Each group's last cell that is not null, if it has one."""
        return at(cells, self.max(np.where(is_null(cells), -1, np.arange(len(cells)))))


def differ(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """Cell by cell. NaN equals NaN."""
    return (one != other) & ~(np.isnan(one) & np.isnan(other)) if one.dtype.kind == "f" else one != other


def reduced(
    how: np.ufunc, cells: NDArray[Any], group: NDArray[np.integer], count: int
) -> NDArray[np.float64]:
    """`np.fmin` or `np.fmax` of the cells of each of the groups 0 to `count`. NaN where one has none."""
    found = np.full(count, np.nan)
    how.at(found, group, cells.astype(float))
    return found


def pairs(left: NDArray[np.integer], right: NDArray[np.integer]) -> tuple[Positions, Positions]:
    """The rows of an inner join on these keys, in the order of the left rows and then of the right.

    >>> [rows.tolist() for rows in pairs(np.array([7, 8, 9]), np.array([9, 7, 9]))]
    [[0, 2, 2], [1, 0, 2]]
    """
    order = np.argsort(right, kind="stable")
    first, after = np.searchsorted(right[order], left), np.searchsorted(right[order], left, side="right")
    rows = np.repeat(np.arange(len(left)), after - first)
    return rows, order[np.arange(len(rows)) + (after - np.cumsum(after - first))[rows]]
