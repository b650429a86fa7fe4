"""From a version's training stays to its input contract."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.parallel import spread
from wardflow.core.splits import sample_patients
from wardflow.icu.grid import Grid, GridSpec
from wardflow.icu.rules.book import book_of_formula
from wardflow.icu.scoring.charting import Charting, Inputs
from wardflow.icu.scoring.grids import grids_of_shard
from wardflow.icu.scoring.input_contract import (
    CHECKPOINT_HOURS,
    LEAST_SILENCE_HOURS,
    USUAL_TAIL,
    Habits,
    InputContract,
    site_key,
)
from wardflow.icu.scoring.left_out import usual_losses
from wardflow.icu.sources import tables

_MOST_PATIENTS = 12_000
_MOST_SERIES = 1_000_000
"""Patients times variables, which bounds the memory that a contract takes to make."""
_MIN_STAYS = 30
_MIN_SITE_STAYS = 50
_LEAST_PAUSE_HOURS = 3
_LEAST_REPEATS = 4
_EXTREME_TAIL = 0.001
_MARGIN = 0.1

_Floats = NDArray[np.float32]


def survey(ingest_folder: Path, spec: GridSpec, patients: set[str]) -> InputContract:
    chosen = sample_patients(patients, min(_MOST_PATIENTS, _MOST_SERIES // len(spec.variables)))
    inputs = Inputs(spec)

    def sample(shard: str) -> tuple[list[_Sample], pd.DataFrame]:
        events = tables.read_table(ingest_folder, "events", shard).select(["source", "variable"])
        # Only a mapped source has a course, and tables in place of a file for each stay.
        has_tables = "is_open" in tables.read_table(ingest_folder, "stays", shard).column_names
        pairs = (events if has_tables else events.slice(0, 0)).to_pandas().drop_duplicates().astype("str")
        return [_Sample.of(grid) for grid in grids_of_shard(ingest_folder, shard, spec, chosen)], pairs

    samples, pairs = zip(*spread(sample, tables.read_shard_names(ingest_folder)), strict=True)
    used = pd.concat(pairs)
    # A derived variable needs the tables of its parts, also of those that are not features themselves.
    derived = [
        used[used["variable"].isin(book_of_formula(column.formula).inputs)].assign(variable=column.name)
        for column in spec.variables
        if column.formula
    ]
    used = pd.concat([used, *derived]).drop_duplicates().sort_values("variable")
    needed = used[used["variable"].isin(inputs.names)].groupby("source")["variable"].agg(list).to_dict()
    contract = _describe(chain.from_iterable(samples), needed, inputs)
    return replace(contract, usual_losses=usual_losses(ingest_folder, chosen))


@dataclass(frozen=True)
class _Sample:
    """As much of a grid as a contract needs."""

    site: NDArray[np.str_]
    longest_silence_hours: _Floats
    most_repeats: _Floats
    """Both stays x inputs, and NaN without a value."""
    hours: NDArray[np.int64]
    """Stays x 2 x inputs: hours with anything charted so far, and those in which the latest was unusable."""
    extremes: _Floats
    """2 x stays x inputs."""
    checkpoints: Charting
    checkpoint_site: NDArray[np.str_]
    longest_hours: int

    @classmethod
    def of(cls, grid: Grid) -> "_Sample":
        charting, starts = Charting.of(grid), grid.offsets[:-1]
        has_value = np.isfinite(charting.silence_hours)
        site = np.array([site_key(name) for name in grid.stays["site"]])
        rows = np.flatnonzero(np.isin(charting.elapsed_hours, CHECKPOINT_HOURS))
        counted = (has_value | charting.is_unusable, charting.is_unusable)
        return cls(
            site,
            np.fmax.reduceat(np.where(has_value, charting.silence_hours, np.nan), starts),
            np.fmax.reduceat(np.where(has_value, charting.repeats.astype(np.float32), np.nan), starts),
            np.stack([np.add.reduceat(hours, starts, dtype=np.int64) for hours in counted], axis=1),
            np.stack([extreme.reduceat(charting.latest, starts) for extreme in (np.fmin, np.fmax)]),
            charting.take(rows),
            site[grid.stay_of_row[rows]],
            int(grid.hour.max()),
        )


def _describe(
    samples: Iterable[_Sample], needed: Mapping[str, Sequence[str]], inputs: Inputs
) -> InputContract:
    parts = list(samples)
    site, silences, repeats, hours, checkpoint_site = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("site", "longest_silence_hours", "most_repeats", "hours", "checkpoint_site")
    )
    checkpoints = Charting.joined([part.checkpoints for part in parts])
    names, sizes = np.unique(site, return_counts=True)
    own = names[sizes >= _MIN_SITE_STAYS].tolist()
    rest = names[sizes < _MIN_SITE_STAYS].tolist()
    groups = [[name] for name in own]
    groups += [rest] if not own or np.isin(site, rest).sum() >= _MIN_SITE_STAYS else []
    each = [
        _habits(
            checkpoints.take(np.isin(checkpoint_site, group)),
            silences[chosen],
            repeats[chosen],
            hours[chosen].sum(axis=0),
            inputs.is_group,
        )
        for group in groups
        for chosen in [np.isin(site, group)]
    ]
    habits = {}
    for field in fields(Habits):
        stacked = np.array([getattr(one, field.name) for one in each], dtype=np.float32)
        lenient = stacked.min(axis=0) if field.name == "usual_low" else stacked.max(axis=0)
        habits[field.name] = np.array([*stacked[: len(own)], lenient])
    lowest, highest = np.concatenate([part.extremes for part in parts], axis=1)
    least, most = _quantile(lowest, _EXTREME_TAIL, -np.inf), _quantile(highest, 1 - _EXTREME_TAIL, np.inf)
    share = _doubt(lowest) + _MARGIN
    share[len(inputs.spec.variables) :] -= _MARGIN  # of static facts: a child is no young adult
    margin = share * (most - least)
    longest_hours = max(part.longest_hours for part in parts)
    return InputContract(
        needed, own, Habits(**habits), least - margin, most + margin, longest_hours, inputs.spec
    )


def _habits(
    checkpoints: Charting,
    longest_silence_hours: _Floats,
    most_repeats: _Floats,
    hours: NDArray[np.int64],
    is_group: NDArray[np.bool_],
) -> Habits:
    """Of one site. A checkpoint that few stays reached repeats the one before it."""
    window_hours = np.maximum(2 * _quantile(longest_silence_hours, 0.75, np.inf), LEAST_SILENCE_HOURS)
    rows: list[list[_Floats]] = []
    for hour in CHECKPOINT_HOURS:
        here = checkpoints.take(checkpoints.elapsed_hours == hour)
        stays = len(here.elapsed_hours)
        if rows and stays < _MIN_STAYS:
            rows.append(rows[-1])
            continue
        never = _share(np.isinf(here.silence_hours).sum(axis=0), stays)
        quiet = _share((here.silence_hours > window_hours).sum(axis=0), stays)
        low, high = (
            _quantile(here.latest, USUAL_TAIL, -np.inf),
            _quantile(here.latest, 1 - USUAL_TAIL, np.inf),
        )
        rows.append([never, np.where(hour > window_hours, quiet, 1), low, high])
    never, quiet, low, high = np.array(rows).swapaxes(0, 1)
    pause_hours, repeats = (
        np.maximum(_limit(longest, is_group), least)
        for longest, least in ((longest_silence_hours, _LEAST_PAUSE_HOURS), (most_repeats, _LEAST_REPEATS))
    )
    return Habits(never, pause_hours, repeats, window_hours, quiet, _share(hours[1], hours[0]), low, high)


def _limit(longest: _Floats, is_group: NDArray[np.bool_]) -> _Floats:
    """Variables are many, so each gets a smaller tail than a group, or their cautions would add up."""
    limits = np.where(is_group, _quantile(longest, 0.99, np.inf), _quantile(longest, 0.997, np.inf))
    return limits * (1 + 2 * _doubt(longest))


def _doubt(values: _Floats) -> _Floats:
    """A margin for each column, since the extremes of a few stays say little of the next."""
    return (1 / np.sqrt((~np.isnan(values)).sum(axis=0) + 1)).astype(np.float32)


def _share(count: NDArray[np.integer], total: NDArray[np.integer] | int) -> _Floats:
    """Never 0, and nearer to a half the less was seen."""
    return ((count + 0.5) / (total + 1)).astype(np.float32)


def _quantile(values: _Floats, share: float, unknown: float) -> _Floats:
    """Of each column, or `unknown` where too few stays have a value."""
    found = np.full(values.shape[1], unknown, dtype=np.float32)
    if (is_known := (~np.isnan(values)).sum(axis=0) >= _MIN_STAYS).any():
        found[is_known] = np.nanquantile(values[:, is_known], share, axis=0)
    return found
