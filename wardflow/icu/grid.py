"""Stays on an hourly grid, which is all that features and models see, and its stored form.

`wardflow.icu.data.gridding` builds grids, and `wardflow.icu.scoring.grids` does so for an export that is to be scored.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import feather

from wardflow.core.files import read_json, write_json

SPEC_FILE = "spec.json"
UNKNOWN_LABEL = -1
CHANGES = "@changes"
CHANGE = np.dtype([("static", "<i4"), ("hour", "<i4"), ("value", "<f4")])
"""From this hour on, the static fact at this position has this value."""
_ROW_ARRAYS = ("hour", "values", "reasons", "counts", "labels", "predict")


class Reason(IntEnum):
    """Why a cell holds no value. The numbers are stored, so they never change."""

    OBSERVED = 0
    NOT_MEASURED = 1
    IMPLAUSIBLE = 2
    UNPARSEABLE = 3
    NOT_YET_AVAILABLE = 4  # measured in this hour, with the result in a later one; not a feature


@dataclass(frozen=True)
class Variable:
    """A variable or a static fact, with the closed range outside which a value is masked."""

    name: str
    group: str  # "vital", "lab", "order", "treatment" or "static"
    unit: str
    low: float
    high: float
    repeat: str = "last"  # how repeats within an hour combine: last, mean, min, max or sum
    delay_minutes: int = 0  # from measured to usable, where the source gives no available time
    kind: str = (
        "numeric"  # or "categorical" (a column per category), "presence", "interval", "derived" or "group"
    )
    spellings: str = ""  # of a category: a regular expression for its text
    formula: str = ""  # of a derived variable: its rule and what that reads, as JSON


@dataclass(frozen=True)
class TaskSpec:
    """What is predicted, and when."""

    name: str
    hourly: bool
    lead_hours: int = 0  # hourly: labels turn positive this many hours before onset
    prediction_hour: int | None = None  # once per stay: the hour of the one prediction; None: the last
    gap_hours: int = 0  # a prediction at t asks about onset in (t + gap, t + gap + horizon]
    horizon_hours: int | None = None  # None: to the end of the stay, or as the source's labels have it


@dataclass(frozen=True)
class FamilySpec:
    """A family of codes whose groups are still to be chosen."""

    name: str
    min_patients: int
    max_groups: int


@dataclass(frozen=True)
class Columns:
    """Timed variables and static facts, each in the order of its columns."""

    variables: tuple[Variable, ...]
    statics: tuple[Variable, ...]

    @property
    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def static_names(self) -> list[str]:
        return [static.name for static in self.statics]

    @property
    def as_read(self) -> "Columns":
        """Without the derived variables."""
        return Columns(tuple(variable for variable in self.variables if not variable.formula), self.statics)

    def to_dict(self) -> dict[str, Any]:
        return {
            "variables": [asdict(variable) for variable in self.variables],
            "statics": [asdict(static) for static in self.statics],
        }


@dataclass(frozen=True)
class GridSpec(Columns):
    """The layout of a grid. It follows from the configuration, but for the groups that training patients choose."""

    task: TaskSpec
    families: tuple[FamilySpec, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        families = {"families": list(map(asdict, self.families))} if self.families else {}
        return super().to_dict() | {"task": asdict(self.task)} | families

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "GridSpec":
        return cls(
            variables=tuple(Variable(**variable) for variable in stored["variables"]),
            statics=tuple(Variable(**static) for static in stored["statics"]),
            task=TaskSpec(**stored["task"]),
            families=tuple(FamilySpec(**family) for family in stored.get("families", ())),
        )


@dataclass(frozen=True)
class Grid:
    """One shard of stays, a row per hour. Row h holds what became usable in (h - 1, h].

    `stays` has a row per stay and these columns:

    - `stay_id`, `patient_id`, `site` (may be null): text.
    - `split`: "train", "validation" or "test"; null when scoring.
    - `start`: the time of admission; NaT for a source without dates.
    - `sex`: "female", "male" or null, for subgroups.
    - one float32 column per `spec.statics`, NaN where unknown. `age` is always among them.
    - `label`: nullable Int8, whether the outcome happened in the stay.
    - `onset_hour`: float, on the scale of `hour`; NaN without an onset. It may lie past the
      last row.
    - `first_treatment_hour`: likewise, of the first treatment, be it a feature or not.
    - `CHANGES`, if the source has facts that became known after admission: the bytes of an array of `CHANGE`.

    Every stay has at least one row. Its first hour need not be 0 or 1.
    """

    spec: GridSpec
    stays: pd.DataFrame
    offsets: NDArray[np.int64]  # stay i has rows offsets[i]:offsets[i + 1], consecutive hours
    hour: NDArray[np.int32]  # whole hours since admission
    values: NDArray[np.float32]  # rows x variables; NaN where masked; nothing carried forward
    reasons: NDArray[np.uint8]  # rows x variables; a `Reason`, OBSERVED exactly where not NaN
    counts: NDArray[np.uint8]  # rows x variables; usable measurements in the hour, up to 255
    labels: NDArray[np.int8]  # per row: 0, 1 or UNKNOWN_LABEL (always, where `predict` is false)
    predict: NDArray[np.bool_]  # per row: whether the task asks for a prediction here

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of rows of each stay."""
        return np.diff(self.offsets)

    @property
    def stay_of_row(self) -> NDArray[np.int64]:
        """For each row, the position of its stay in `stays`."""
        return np.repeat(np.arange(len(self.stays)), self.lengths)

    @property
    def statics(self) -> NDArray[np.float32]:
        """Stays x `spec.statics`: the facts known at admission, which may be features."""
        # Column by column, because choosing several at once costs pandas as much as scoring a stay.
        columns = [self.stays[name].to_numpy(dtype=np.float32) for name in self.spec.static_names]
        return np.array(columns, dtype=np.float32).reshape(len(columns), len(self.stays)).T

    @property
    def changes(self) -> tuple[NDArray[np.int64], NDArray[np.void]]:
        """Each `CHANGE` of a static fact, with the position of its stay. Those of one fact are in the order of time."""
        packed = self.stays[CHANGES].tolist() if CHANGES in self.stays else []
        counts = np.fromiter(map(len, packed), np.int64) // CHANGE.itemsize
        return np.repeat(np.arange(len(packed)), counts), np.frombuffer(b"".join(packed), CHANGE)

    def statics_at(self, rows: NDArray[np.integer]) -> NDArray[np.float32]:
        """Rows x `spec.statics`: each fact as it was known at these ascending rows."""
        stay = self.stay_of_row[rows]
        values, (owner, changes) = self.statics[stay], self.changes
        if not len(changes):
            return values
        first_row = self.offsets[owner]
        begin = np.searchsorted(rows, first_row + np.maximum(changes["hour"] - self.hour[first_row], 0))
        applies = np.flatnonzero(begin < np.searchsorted(rows, self.offsets[owner + 1]))
        changed, column = np.unique(changes["static"][applies], return_inverse=True)
        latest = np.full((len(rows), len(changed)), -1, dtype=np.int32)
        latest[begin[applies], column] = applies
        latest = np.maximum.accumulate(latest, axis=0)
        is_own = np.append(owner, -1)[latest] == stay[:, None]
        values[:, changed] = np.where(is_own, changes["value"][latest], values[:, changed])
        return values

    def take(self, stays: NDArray[np.integer] | NDArray[np.bool_]) -> "Grid":
        """The grid of the stays chosen by position or by a mask."""
        chosen = np.arange(len(self.stays))[stays]
        lengths = self.lengths[chosen]
        offsets = offsets_of(lengths)
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[chosen] - offsets[:-1], lengths)
        arrays = {name: getattr(self, name)[rows] for name in _ROW_ARRAYS}
        return Grid(self.spec, self.stays.iloc[chosen].reset_index(drop=True), offsets, **arrays)


def offsets_of(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each of these consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def concatenate(grids: Sequence[Grid]) -> Grid:
    """One grid with the stays of all of these, in order."""
    stays = pd.concat([grid.stays for grid in grids], ignore_index=True)
    offsets = offsets_of(np.concatenate([grid.lengths for grid in grids]))
    arrays = {name: np.concatenate([getattr(grid, name) for grid in grids]) for name in _ROW_ARRAYS}
    return Grid(grids[0].spec, stays, offsets, **arrays)


def write_spec(folder: Path, spec: GridSpec) -> None:
    write_json(folder / SPEC_FILE, spec.to_dict())


def read_spec(folder: Path) -> GridSpec:
    return GridSpec.from_dict(read_json(folder / SPEC_FILE))


def write_grid(folder: Path, name: str, grid: Grid) -> None:
    """Store a shard. Its name starts with its split."""
    stays = pa.Table.from_pandas(grid.stays.assign(rows=grid.lengths), preserve_index=False)
    pq.write_table(stays.combine_chunks(), folder / f"{name}.stays.parquet")
    columns = {}
    for array_name in _ROW_ARRAYS:
        array = getattr(grid, array_name)
        flat = pa.array(array.ravel())
        is_matrix = array.ndim == 2
        columns[array_name] = pa.FixedSizeListArray.from_arrays(flat, array.shape[1]) if is_matrix else flat
    feather.write_feather(pa.table(columns), folder / f"{name}.rows.arrow", compression="zstd")


def read_grids(folder: Path, split: str | None = None) -> Iterator[Grid]:
    """The shards of one split, or of all.

    A shard holds one split only, so neither the order of the training stays nor the way they are
    cut into shards depends on anyone else.
    """
    return iter(StoredGrids(folder, split, held_bytes=0))


class StoredGrids(Sequence[Grid]):
    """The shards of `read_grids`, for several passes. Those past `held_bytes` are read anew at each use."""

    def __init__(self, folder: Path, split: str | None, held_bytes: int = 2**29) -> None:
        self._spec, self._paths = read_spec(folder), sorted(folder.glob(f"{split or ''}*.stays.parquet"))
        self._held: list[Grid] = []
        while held_bytes > 0 and len(self._held) < len(self):
            self._held.append(grid := self[len(self._held)])
            held_bytes -= sum(getattr(grid, name).nbytes for name in _ROW_ARRAYS)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, position: int) -> Grid:  # type: ignore[override]
        if 0 <= position < len(self._held):
            return self._held[position]
        path = self._paths[position]
        stays = pq.read_table(path).to_pandas()
        offsets = offsets_of(stays.pop("rows").to_numpy())
        rows = feather.read_table(path.with_name(path.name.replace(".stays.parquet", ".rows.arrow")))
        return Grid(self._spec, stays, offsets, **{name: _to_numpy(rows[name]) for name in _ROW_ARRAYS})


def _to_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    array = column.combine_chunks()
    if pa.types.is_fixed_size_list(array.type):
        return np.array(array.flatten()).reshape(len(array), array.type.list_size)
    return np.array(array)
