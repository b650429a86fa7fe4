"""Further features from a user's function, and the trial that refuses one that looks ahead or at other stays."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, write_json
from wardflow.core.own_code.running import Loaded
from wardflow.core.own_code.sources import OwnCode
from wardflow.icu.data.features import Features
from wardflow.icu.grid import Grid

FOLDER = "features"
MOST_FEATURES = 1000
_NAMES_FILE = "names.json"
_STAYS_TRIED, _STAYS_ALONE, _CUTS = 200, 5, 8
# Rolling sums round differently with what came before them.
_RELATIVE_TOLERANCE, _TOLERANCE_IN_SD = 1e-5, 1e-6


def hourly_table(grid: Grid) -> pd.DataFrame:
    """What the function is given, indexed by the grid's rows. It holds no label, identifier or date.

    Sources differ in whether they list the empty hours before a stay's first value, so those are left out.
    """
    stay, measured = grid.stay_of_row, ~np.isnan(grid.values).all(axis=1)
    rows = np.flatnonzero(np.maximum.accumulate(np.where(measured, stay, -1)) == stay)
    values = np.hstack([grid.values[rows], grid.statics_at(rows)], dtype=np.float64)
    table = pd.DataFrame(values, rows, [*grid.spec.variable_names, *grid.spec.static_names])
    return pd.concat([pd.DataFrame({"stay_id": stay[rows], "hour": grid.hour[rows]}, rows), table], axis=1)


class OwnFeatures:
    def __init__(self, own: Loaded, names: Sequence[str]) -> None:
        self._own, self._names = own, list(names)

    @classmethod
    def tried_on(cls, code: OwnCode, training: Sequence[Grid], seed: int) -> Self:
        """The function, once these stays have shown that a row depends on its own stay's past alone."""
        own, random = Loaded(code), np.random.default_rng(seed)
        tables = (table for grid in training if len(table := hourly_table(grid)))
        largest = hourly_table(max(training, key=lambda grid: len(grid.stays)))
        sample = _of_stays(largest, random.permutation(largest["stay_id"].unique())[:_STAYS_TRIED])
        tried = cls(own, list(_call(own, sample)))
        tried._require_same(
            sample, [sample], "gives other values each time", "Leave out chance and the clock"
        )
        tried._require_same(
            sample,
            _other_batches(sample, random),
            "depends on the other stays that it is computed with",
            'Take shifts, windows and means within `groupby("stay_id")`, and leave scaling to the model',
        )
        looks_ahead = (
            "looks ahead: it changes when a stay is cut short",
            "Use each hour and earlier ones only",
        )
        tried._require_same(sample, (_cut_short(sample, random) for _ in range(_CUTS)), *looks_ahead)
        # A leak through a rare variable may miss the sample.
        for table in tables:
            tried._require_same(table, [_cut_short(table, random)], *looks_ahead)
        return tried

    def features(self, grid: Grid, rows: NDArray[np.int64]) -> Features:
        matrix = np.full((len(rows), len(self._names)), np.nan, dtype=np.float32)
        if len(rows) and len(table := hourly_table(grid)):
            with np.errstate(over="ignore"):
                matrix[:] = self._values(table).reindex(rows).to_numpy()
        return Features([f"own.{name}" for name in self._names], np.where(np.isinf(matrix), np.nan, matrix))

    def save(self, folder: Path) -> None:
        self._own.code.save(folder / FOLDER)
        write_json(folder / FOLDER / _NAMES_FILE, {"names": self._names})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Those that `save` left in a predictor's folder, if any."""
        code = OwnCode.load(folder / FOLDER)
        return cls(Loaded(code), read_json(folder / FOLDER / _NAMES_FILE)["names"]) if code else None

    def _values(self, table: pd.DataFrame) -> pd.DataFrame:
        found = _call(self._own, table)
        if list(found) != self._names:
            # The names may have been made from values, so they are not shown.
            raise ConfigError(
                f"{self._own.title} returns other columns for other stays. Return the same each time."
            )
        return found

    def _require_same(
        self, table: pd.DataFrame, parts: Iterable[pd.DataFrame], fault: str, remedy: str
    ) -> None:
        whole = self._values(table)
        tolerance = _TOLERANCE_IN_SD * whole.std().fillna(0).to_numpy()
        for part in filter(len, parts):
            found, expected = self._values(part), whole.loc[part.index]
            same = np.isclose(found, expected, _RELATIVE_TOLERANCE, tolerance, equal_nan=True).all(axis=0)
            if not same.all():
                raise ConfigError(f"{self._own.title}: {self._names[same.argmin()]!r} {fault}. {remedy}.")


def _call(own: Loaded, table: pd.DataFrame) -> pd.DataFrame:
    """The function's answer as floats, under the table's index. What is infinite is unknown."""
    given = table.reset_index(drop=True)
    with own.running("as it computed features"):
        answer = own.target(given, **own.code.settings)
        if isinstance(answer, pd.Series):
            answer = answer.to_frame(answer.name or own.code.import_path.rpartition(".")[2])
        found = pd.DataFrame(answer) if isinstance(answer, dict | pd.DataFrame) else pd.DataFrame()
    if not found.index.sort_values().equals(pd.RangeIndex(len(table))):
        raise ConfigError(
            f"{own.title} must return a DataFrame with the rows and the index of the one that it is given. After "
            "`groupby(...).rolling(...)`, add `.droplevel(0)`."
        )
    named = found.columns.is_unique and all(isinstance(name, str) for name in found)
    if not (named and 0 < found.shape[1] <= MOST_FEATURES and all(t.kind in "biuf" for t in found.dtypes)):
        raise ConfigError(
            f"{own.title} must return 1 to {MOST_FEATURES:,} columns of numbers, each with its own name."
        )
    if "stay_id" in found:
        raise ConfigError(f"{own.title} returns stay_id, which is no feature. Return the new columns only.")
    values = found.sort_index().to_numpy(dtype=np.float64, na_value=np.nan)
    return pd.DataFrame(np.where(np.isinf(values), np.nan, values), table.index, found.columns)


def _of_stays(table: pd.DataFrame, stays: NDArray[np.int64]) -> pd.DataFrame:
    """These stays in this order, numbered anew."""
    number = pd.Index(stays).get_indexer(table["stay_id"])
    return table.assign(stay_id=number)[number >= 0].sort_values("stay_id", kind="stable")


def _other_batches(table: pd.DataFrame, random: np.random.Generator) -> Iterator[pd.DataFrame]:
    stays = random.permutation(table["stay_id"].unique())
    for chosen in (*np.array_split(stays, 2), *stays[:_STAYS_ALONE, None]):
        yield _of_stays(table, chosen)


def _cut_short(table: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Each stay as far as a random hour before its last."""
    stays = table.groupby("stay_id")
    last = random.integers(np.maximum(stays.size().to_numpy() - 1, 1))
    return table[stays.cumcount().to_numpy() <= last[stays.ngroup().to_numpy()]]
