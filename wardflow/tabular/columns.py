"""A table as plain arrays. A step of pandas costs as much for one row as for thousands, and scoring takes hundreds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Texts = NDArray[np.object_]
"""None where there is none."""
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

_NULLS: dict[str, Any] = {"f": np.nan, "O": None, "b": False, "i": -1}


class Columns(dict[str, NDArray[Any]]):
    """Arrays of one length, by name. Tables share them, so replace an array and never write into it.

    >>> beds = Columns(bed=np.array(["a", "b"], object), age=np.array([61.0, 70.0]))
    >>> {name: cells.tolist() for name, cells in beds.at(np.array([1, -1])).items()}
    {'bed': ['b', None], 'age': [70.0, nan]}
    """

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Columns":
        """The columns of a data frame that has only numbers, flags and text."""
        return cls(
            (
                str(name),
                cells.to_numpy() if cells.dtype.kind != "O" else cells.to_numpy(object, na_value=None),
            )
            for name, cells in frame.items()
        )

    @classmethod
    def stacked(cls, parts: Sequence["Columns"]) -> "Columns":
        """The rows of tables that have the first one's columns."""
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    @property
    def rows(self) -> int:
        return len(next(iter(self.values())))

    def assign(self, **columns: NDArray[Any]) -> "Columns":
        return Columns(self, **columns)

    def select(self, *names: str) -> "Columns":
        return Columns({name: self[name] for name in names})

    def take(self, rows: NDArray[Any]) -> "Columns":
        """By a mask, or by positions."""
        return Columns({name: cells[rows] for name, cells in self.items()})

    def at(self, rows: Positions) -> "Columns":
        """As `take`, but position -1 gives a row of nulls."""
        return Columns({name: at(cells, rows) for name, cells in self.items()})

    def frame(self, index: NDArray[Any] | None = None) -> pd.DataFrame:
        texts = {name: pd.array(cells, "str") for name, cells in self.items() if cells.dtype.kind == "O"}
        return pd.DataFrame({**self, **texts}, index)


def at(cells: NDArray[Any], rows: NDArray[np.integer]) -> NDArray[Any]:
    """The cells at these positions. For -1 that is NaN, None, False or -1."""
    return np.concatenate([cells, np.array([_NULLS[cells.dtype.kind]], cells.dtype)])[rows]


def is_null(cells: NDArray[Any]) -> Mask:
    return pd.isna(cells)


def is_filled(cells: NDArray[Any]) -> Mask:
    return ~pd.isna(cells)


def filled(cells: NDArray[Any], otherwise: Any) -> NDArray[Any]:
    """The cells, with `otherwise` in place of NaN or None."""
    return np.where(pd.isna(cells), otherwise, cells)


def masked(numbers: NDArray[Any], where: Mask) -> NDArray[np.float64]:
    return np.where(where, np.nan, numbers)


def position_in(texts: Texts, among: Texts) -> Positions:
    """Where each text first stands among those, or -1. None stands nowhere."""
    found = pc.index_in(pa.array(texts, pa.string()), pa.array(among, pa.string()), skip_nulls=True)
    return found.fill_null(-1).to_numpy().astype(np.intp)


def is_in(texts: Texts, among: Texts) -> Mask:
    return position_in(texts, among) >= 0


def text_ranks(texts: Texts | pa.Array) -> NDArray[np.float64]:
    """Numbers that sort and compare as the texts do. NaN for None."""
    coded = pa.array(texts, pa.string()).dictionary_encode()
    rank = pc.rank(coded.dictionary).to_numpy().astype(float)
    return at(rank, coded.indices.fill_null(-1).to_numpy())


def first_true(found: Mapping[str, Mask]) -> Texts:
    """For each row, the first of these texts that is true of it, or None."""
    return at(np.array(list(found), object), np.select(list(found.values()), range(len(found)), -1))
