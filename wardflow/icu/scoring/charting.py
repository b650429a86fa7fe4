"""How a stay has been charted up to each of its hours. A row depends on no later row, and on no other stay."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.data.kinds import source_name
from wardflow.icu.grid import Grid, GridSpec, Reason

ANYTHING = -1
"""The position of the input that stands for any measurement."""
_GROUPS = {"vital": "vital signs", "lab": "labs"}


@dataclass(frozen=True)
class Inputs:
    """What is watched, in order: a spec's variables, its static facts, any vital sign, any lab, and anything."""

    spec: GridSpec

    @cached_property
    def names(self) -> list[str]:
        return [
            *map(source_name, (*self.spec.variables, *self.spec.statics)),
            *_GROUPS.values(),
            "all measurements",
        ]

    @cached_property
    def members(self) -> NDArray[np.bool_]:
        """For each of the last three inputs, the variables that count for it.

        An infusion that was never stopped goes on in a dead feed, so orders and treatments count only where
        the model has nothing else.
        """
        is_measured = np.array([entry.kind in ("numeric", "categorical") for entry in self.spec.variables])
        group = np.array([entry.group for entry in self.spec.variables])
        return np.array(
            [*(is_measured & (group == name) for name in _GROUPS), is_measured | ~is_measured.any()]
        )

    @cached_property
    def is_group(self) -> NDArray[np.bool_]:
        return np.arange(len(self.names)) >= len(self.names) - len(self.members)

    @cached_property
    def is_varying(self) -> NDArray[np.bool_]:
        """Vital signs and groups. A lab or a fact is often the same for days."""
        return np.append(self.members[0], self.is_group[len(self.spec.variables) :])

    def expected(self, absent: Collection[str]) -> NDArray[np.bool_]:
        """False for the variables and groups that a site lacks. What is left of a group is watched singly."""
        entries = (*self.spec.variables, *self.spec.statics)
        lacks = np.array([source_name(entry) in absent or entry.group in absent for entry in entries])
        return ~np.append(lacks, (self.members & lacks[: len(self.spec.variables)]).any(axis=1))

    def listed(self, chosen: NDArray[np.bool_]) -> str:
        """The names, with a group in place of its members."""
        chosen, covered = chosen.copy(), self.members[chosen[self.is_group]].any(axis=0)
        chosen[: len(self.spec.variables)] &= ~covered
        names = [self.names[ANYTHING]] if chosen[ANYTHING] else np.array(self.names)[chosen]
        return ", ".join(dict.fromkeys(names))


@dataclass(frozen=True)
class Charting:
    """A row for each of a grid's. All but `elapsed_hours` have a column for each of `Inputs`."""

    elapsed_hours: NDArray[np.int64]
    """Since the stay's first row."""
    silence_hours: NDArray[np.float32]
    """Since the latest usable value; infinite before the first."""
    latest: NDArray[np.float32]
    """That value, or NaN. Groups have none."""
    is_unusable: NDArray[np.bool_]
    """Whether something was charted after it that is implausible or cannot be read; in a group, for each member."""
    repeats: NDArray[np.int32]
    """In how many hours since it last changed the same value was charted again; in a group, nothing but those."""

    @classmethod
    def of(cls, grid: Grid) -> "Charting":
        stay, members = grid.stay_of_row, Inputs(grid.spec).members
        rows, first = np.arange(len(stay), dtype=np.int32)[:, None], grid.offsets[:-1][stay, None]
        statics, width = grid.statics_at(rows[:, 0]), len(grid.spec.variables)

        def latest_row(cells: NDArray[np.bool_]) -> NDArray[np.int32]:
            return np.maximum.accumulate(np.where(cells, rows, -1), axis=0)

        def in_groups(cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
            return np.column_stack([cells[:, group].any(axis=1) for group in members])

        is_observed = grid.reasons == Reason.OBSERVED
        usable = latest_row(np.hstack([is_observed, ~np.isnan(statics), in_groups(is_observed)]))
        bad = latest_row((grid.reasons == Reason.IMPLAUSIBLE) | (grid.reasons == Reason.UNPARSEABLE))
        has_value, is_unusable = usable >= first, (bad > usable[:, :width]) & (bad >= first)
        all_unusable = in_groups(is_unusable) & ~in_groups(has_value[:, :width] & ~is_unusable)
        values = np.hstack([grid.values, statics, np.full((len(stay), len(members)), np.nan, np.float32)])
        latest = np.where(has_value, np.take_along_axis(values, usable, axis=0), np.float32(np.nan))
        is_new = is_observed & ((grid.values != np.roll(latest[:, :width], 1, axis=0)) | (rows == first))
        changed = latest_row(np.hstack([is_new, ~np.isnan(statics), in_groups(is_new)]))
        count = np.cumsum(usable == rows, axis=0, dtype=np.int32)
        return cls(
            (rows - first)[:, 0],
            np.where(has_value, (rows - usable).astype(np.float32), np.float32(np.inf)),
            latest,
            np.hstack([is_unusable, np.zeros(statics.shape, dtype=bool), all_unusable]),
            (count - np.take_along_axis(count, changed, axis=0)) * has_value,
        )

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> "Charting":
        return Charting(*(array[rows] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: "list[Charting]") -> "Charting":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
