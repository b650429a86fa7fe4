"""The same stays as a ward with other habits would have charted them: for training, stress tests and explanations.

Every function returns a new grid, in which a row still depends on no later row.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.icu.data.features_windows import carry_forward
from wardflow.icu.grid import CHANGE, CHANGES, Grid, GridSpec, Reason

# Tests that are usually ordered as one. Any other variable goes with the rest of its group.
_PANELS = {
    "blood gases": ("ph", "paco2", "pao2", "sao2", "base_excess"),
    "lactate": ("lactate",),
    "blood count": ("wbc", "hemoglobin", "hematocrit", "platelets"),
    "chemistry": (
        *("sodium", "potassium", "chloride", "bicarbonate", "bun", "creatinine"),
        *("glucose", "calcium", "magnesium", "phosphate"),
    ),
    "liver tests": ("ast", "alt", "alp", "albumin", "bilirubin_total", "bilirubin_direct"),
    "ventilation": ("fio2", "etco2", "ventilated"),
}
_GROUP_TITLES = {"vital": "vital signs", "lab": "other labs"}
# In `randomly_thinned`: the chance that a stay loses a variable altogether, and its most lost lab hours.
_LOSES_VITAL, _LOSES_OTHER, _MOST_LOST_HOURS = 0.07, 0.2, 0.6


@dataclass(frozen=True)
class Usual:
    """The median stay, by variable or static fact. A name is absent if no stay has it."""

    value: dict[str, float]
    interval_h: dict[str, int]
    """Between measurements; also absent where most stays have none."""
    count: dict[str, int]
    """Measurements in an hour that has any."""

    @classmethod
    def of(cls, grids: Iterable[Grid]) -> "Usual":
        means, shares, counts = (
            pd.concat(tables).median() for tables in zip(*map(_by_stay, grids), strict=True)
        )
        return cls(
            value={str(name): float(value) for name, value in means.dropna().items()},
            interval_h={str(name): round(1 / share) for name, share in shares.items() if share > 0},
            count={str(name): round(count) for name, count in counts.dropna().items()},
        )


def _by_stay(grid: Grid) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Each stay's mean values, share of hours with a value, and measurements in such an hour."""
    names, stay = grid.spec.variable_names, grid.stay_of_row
    values = pd.DataFrame(grid.values, columns=names).groupby(stay)
    hours, measurements = values.count(), pd.DataFrame(grid.counts, columns=names).groupby(stay).sum()
    statics = pd.DataFrame(grid.statics_at(grid.offsets[1:] - 1), columns=grid.spec.static_names)
    return values.mean().join(statics), hours.div(grid.lengths, axis=0), measurements / hours


def panels(spec: GridSpec) -> dict[str, NDArray[np.bool_]]:
    """The groups of tests that a ward might order differently, each as a mask over the variables."""
    panel_of = {name: panel for panel, names in _PANELS.items() for name in names}
    titles = [panel_of.get(v.name) or _GROUP_TITLES.get(v.group, f"{v.group}s") for v in spec.variables]
    return {title: np.array(titles) == title for title in dict.fromkeys(titles)}


def thinned(grid: Grid, columns: NDArray[np.bool_], lost_share: float, random: np.random.Generator) -> Grid:
    """These variables go unmeasured, together, in a random share of the hours."""
    return _without(grid, (random.random(len(grid.hour)) < lost_share)[:, None] & columns)


def randomly_thinned(grid: Grid, random: np.random.Generator) -> Grid:
    """Each stay as if from a ward of its own, which lacks some variables and orders the rest less often."""
    vital = np.array([variable.group == "vital" for variable in grid.spec.variables])
    stays, stay = len(grid.stays), grid.stay_of_row
    lacking = random.random((stays, len(vital))) < np.where(vital, _LOSES_VITAL, _LOSES_OTHER)
    lost_hour = random.random(len(stay)) < random.uniform(0, _MOST_LOST_HOURS, stays)[stay]
    return _without(grid, lacking[stay] | (lost_hour[:, None] & ~vital))


def delayed(grid: Grid, columns: NDArray[np.bool_], delay_h: int) -> Grid:
    """The results of these variables arrive later. Those that would arrive after the last row are lost."""
    source = np.arange(len(grid.hour)) - delay_h
    arrived = (source >= grid.offsets[grid.stay_of_row])[:, None]
    values = np.where(arrived, grid.values[source.clip(0)], np.nan)
    counts = np.where(columns, grid.counts[source.clip(0)], grid.counts)
    return _charted(grid, np.where(columns, values, grid.values), counts)


def masks_only(grid: Grid) -> Grid:
    """When each variable was measured, but not what it showed."""
    return _charted(grid, np.where(np.isnan(grid.values), grid.values, 1), grid.counts)


def values_only(grid: Grid, usual: Usual) -> Grid:
    """Every variable in every hour: its latest value, and the usual one before its first."""
    carried, _ = carry_forward(grid.values, grid.offsets)
    fill = np.array([usual.value.get(name, 0) for name in grid.spec.variable_names], dtype=np.float32)
    return _charted(grid, np.where(np.isnan(carried), fill, carried), np.ones_like(grid.counts))


def with_usual_value(grid: Grid, name: str, usual: Usual) -> Grid:
    """A variable or static fact always shows its usual value, and is measured when it really was."""
    if name in grid.spec.static_names:
        stays = grid.stays.assign(**{name: np.float32(usual.value[name])})
        if CHANGES in stays:
            each, own = (
                (np.frombuffer(packed, CHANGE) for packed in stays[CHANGES]),
                grid.spec.static_names.index(name),
            )
            stays[CHANGES] = [changes[changes["static"] != own].tobytes() for changes in each]
        return replace(grid, stays=stays)
    chosen = (np.array(grid.spec.variable_names) == name) & ~np.isnan(grid.values)
    return _charted(grid, np.where(chosen, usual.value[name], grid.values), grid.counts)


def with_usual_timing(grid: Grid, name: str, usual: Usual) -> Grid:
    """A variable shows its usual value, and is measured as often as in the median stay, which may be never."""
    column = np.array(grid.spec.variable_names) == name
    due = np.zeros(len(grid.hour), dtype=bool)
    if interval_h := usual.interval_h.get(name):
        due = (np.arange(len(due)) - grid.offsets[grid.stay_of_row]) % interval_h == interval_h // 2
    values = np.where(column, np.where(due, usual.value[name], np.nan)[:, None], grid.values)
    return _charted(grid, values, np.where(column, usual.count[name], grid.counts))


def _without(grid: Grid, lost: NDArray[np.bool_]) -> Grid:
    return _charted(grid, np.where(lost, np.nan, grid.values), grid.counts)


def _charted(grid: Grid, values: NDArray[np.floating], counts: NDArray[np.integer]) -> Grid:
    """The grid with these values, and counts and reasons that agree with them."""
    absent = np.isnan(values)
    return replace(
        grid,
        values=values.astype(np.float32, copy=False),
        counts=(counts * ~absent).astype(np.uint8, copy=False),
        reasons=np.where(
            absent, np.maximum(grid.reasons, np.uint8(Reason.NOT_MEASURED)), np.uint8(Reason.OBSERVED)
        ),
    )
