"""Scores that the export already holds, such as APACHE or a vendor's, as they stood at each prediction time."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wardflow.core.errors import ConfigError, suggest
from wardflow.evaluation.paired import Comparator
from wardflow.icu.config import IcuData, RecordedScore
from wardflow.icu.data.gridding import build_grids
from wardflow.icu.data.kinds import as_numbers, source_name
from wardflow.icu.data.masking import mask
from wardflow.icu.data.spec import source_columns
from wardflow.icu.grid import Grid, GridSpec, TaskSpec
from wardflow.icu.sources.tables import OUTCOMES, build_table, read_tables

_EVERY_HOUR = TaskSpec("none", hourly=True)
_UNDATED = (
    "The export gives it no time, so it counts from admission. If it is worked out later, that flatters it: "
    "state the hour as from_hour under icu.beside."
)


def recorded_scores(
    ingested: Path, config: IcuData, wanted: Mapping[str, RecordedScore], rows: pd.DataFrame
) -> list[Comparator]:
    """Each wanted variable's newest usable value at the `stay_id` and `hour` of the rows."""
    if not wanted:
        return []
    spec, keys = spec_of_scores(config, wanted), ["stay_id", "hour"]
    stays, found = set(rows["stay_id"]), []
    for _, shard in read_tables(ingested):
        if len((used := shard.select(shard.stays["stay_id"].to_pandas().isin(stays).to_numpy())).stays):
            unlabelled = replace(used, outcomes=build_table(OUTCOMES, len(used.stays)))
            found += [
                _by_hour(grid, wanted) for grid in build_grids(mask(as_numbers(unlabelled, spec), spec), spec)
            ]
    values = (pd.concat(found) if found else rows[keys].head(0)).set_index(keys)
    values = values.reindex(pd.MultiIndex.from_frame(rows[keys]), columns=list(wanted))
    return [
        Comparator(
            name,
            "recorded",
            values[name].to_numpy(float),
            score.lower_is_worse,
            (_UNDATED,) * (name in spec.static_names and score.from_hour is None),
        )
        for name, score in wanted.items()
    ]


def spec_of_scores(config: IcuData, wanted: Mapping[str, RecordedScore]) -> GridSpec:
    """A grid of these variables alone. Raises ConfigError for one that is not mapped, or is no number."""
    columns = source_columns(config)
    kinds = {source_name(column): column.kind for column in (*columns.variables, *columns.statics)}
    for name in wanted:
        if name not in kinds:
            raise ConfigError(f"{name!r} is no model, and is not among icu.variables. {suggest(name, kinds)}")
        if kinds[name] == "categorical":
            raise ConfigError(
                f"{name} has categories, which have no order. To compare with it, give each a number under "
                f"icu.variables.{name}.words instead."
            )
    # A grid needs a timed column, even if every score is a static fact.
    timed = tuple(column for column in columns.variables if column.name in wanted) or columns.variables[:1]
    return GridSpec(timed, tuple(column for column in columns.statics if column.name in wanted), _EVERY_HOUR)


def _by_hour(grid: Grid, wanted: Mapping[str, RecordedScore]) -> pd.DataFrame:
    stay, spec = grid.stay_of_row, grid.spec
    table = pd.DataFrame({"stay_id": grid.stays["stay_id"].array[stay], "hour": grid.hour})
    for name, score in wanted.items():
        if name in spec.static_names:
            values = grid.stays[name].to_numpy(float)[stay]
        else:
            column = spec.variable_names.index(name)
            charted = pd.Series(grid.values[:, column], dtype=float)
            is_alert = spec.variables[column].kind in ("presence", "interval")
            carried = charted.groupby(stay).ffill(limit=score.valid_hours)
            # An alert that has no row did not fire, and one that fired is over with its hour.
            values = (
                (carried if score.valid_hours else charted).fillna(0) if is_alert else carried
            ).to_numpy()
        table[name] = np.where(grid.hour >= (score.from_hour or -np.inf), values, np.nan)
    return table
