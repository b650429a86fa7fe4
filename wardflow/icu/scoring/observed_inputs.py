"""What ICU stays show before any model sees them: what is measured, how often, and its values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.evaluation.drift_observations import BANDS, Entries, Kind, Signal, Signals, band_of
from wardflow.icu.data.kinds import SEPARATOR, source_name
from wardflow.icu.data.masking import is_outside
from wardflow.icu.grid import Grid, GridSpec, Reason, Variable
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.sources import tables
from wardflow.icu.sources.set_aside import read_set_aside
from wardflow.icu.sources.stay_files.parsing import site

Rows = NDArray[np.int64]
Factors = Callable[[Grid, Rows], dict[str, NDArray[np.floating]]]
"""Scores at some rows of a grid, by the factor's description."""
Pieces = Iterator[tuple[Signal, Entries]]


def icu_inputs(
    ingest_folder: Path, spec: GridSpec, ids: pd.Index, factors: Factors | None = None
) -> tuple[pd.DataFrame, Signals]:
    """Each stay's site, last hour and whether it is open, by id; and the signals of the stays among `ids`."""
    sites = {entry.stay_id: site(entry.file) for entry in read_set_aside(ingest_folder)}
    facts, pieces = [pd.DataFrame({"site": pd.Series(sites, dtype="str")})], []
    for grid in grids_from_ingested(ingest_folder, _unbounded(spec)):
        stays = _Stays(replace(grid, spec=spec), ids)
        facts.append(stays.facts())
        pieces += [*stays.variables(), *stays.statics(), *(stays.factors(factors) if factors else ())]
    still_open = []
    for shard in tables.read_shard_names(ingest_folder):
        listed = tables.read_table(ingest_folder, "stays", shard).to_pandas()
        if "is_open" in listed:  # only a mapped source knows that, or declares units
            still_open += listed.loc[listed["is_open"].eq(1), "stay_id"].tolist()
            pieces += _unknown_units(ingest_folder, shard, spec, ids)
    table = pd.concat(facts)
    return table.assign(is_open=table.index.isin(still_open)), pieces


def _unbounded(spec: GridSpec) -> GridSpec:
    """The contract would mask values in another unit, and they are the evidence."""

    def widened(entries: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(replace(entry, low=-np.inf, high=np.inf) for entry in entries)

    return replace(spec, variables=widened(spec.variables), statics=widened(spec.statics))


class _Stays:
    """A grid whose values are unmasked, cut into a span for each stay and band of hours."""

    def __init__(self, grid: Grid, ids: pd.Index) -> None:
        self._grid, self._stay = grid, grid.stay_of_row
        self._member = ids.get_indexer(grid.stays["stay_id"])
        self._charted = np.isin(grid.reasons, [Reason.OBSERVED, Reason.IMPLAUSIBLE, Reason.UNPARSEABLE])
        low, high = np.array([(entry.low, entry.high) for entry in grid.spec.variables]).T
        self._usable = np.where(is_outside(grid.values, low, high), np.float32(np.nan), grid.values)
        self._first_hour, self._last_hour = grid.hour[grid.offsets[:-1]], grid.hour[grid.offsets[1:] - 1]
        if not grid.spec.task.hourly:
            # Such a grid runs on to the prediction time, however early the record ends.
            hours = np.where(self._charted.any(axis=1), grid.hour, self._first_hour[self._stay])
            self._last_hour = np.maximum.reduceat(hours, grid.offsets[:-1])
        self._lived = grid.hour <= self._last_hour[self._stay]
        self._starts = np.flatnonzero(np.diff(self._stay * BANDS + band_of(grid.hour), prepend=-1))
        self._span_hour = self._sum(grid.hour * self._lived) / np.maximum(self._sum(self._lived), 1)

    def facts(self) -> pd.DataFrame:
        return self._grid.stays.set_index("stay_id")[["site"]].assign(last_hour=self._last_hour)

    def variables(self) -> Pieces:
        grid, seen = self._grid, set()
        for column, variable in enumerate(grid.spec.variables):
            name, values, charted = source_name(variable), grid.values[:, column], self._charted[:, column]
            is_known = ~np.isnan(values)
            if variable.kind in ("presence", "interval"):
                yield Signal(Kind.RECORDED, name), self._share(values > 0, self._lived)
                continue
            if name not in seen:  # a categorical variable has several columns
                seen.add(name)
                usable = ~np.isnan(self._usable[:, column])
                yield Signal(Kind.FREQUENCY, name), self._share(charted, self._lived)
                yield Signal(Kind.UNUSABLE, name), self._share(~usable, charted)
                yield Signal(Kind.REPEATS, name), self._share(grid.counts[:, column] > 1, is_known)
            if _is_flag(variable):
                yield _fact(variable), self._share(values == 1, is_known)
            else:
                entries = Entries.of(self._member[self._stay], values, grid.hour)
                yield Signal(Kind.VALUE, name, variable.unit), entries

    def statics(self) -> Pieces:
        seen = set()
        for static, values in zip(self._grid.spec.statics, self._grid.statics.T, strict=True):
            if (name := source_name(static)) not in seen:
                seen.add(name)
                yield Signal(Kind.UNKNOWN, name), Entries.of(self._member, np.isnan(values))
            if _is_flag(static):
                flags = np.where(is_outside(values, 0, 1), np.nan, values)
                yield _fact(static), Entries.of(self._member, flags)
            else:
                yield Signal(Kind.VALUE, name, static.unit), Entries.of(self._member, values)

    def factors(self, score: Factors) -> Pieces:
        """At the first hour of each span: a choice that does not depend on when the stay ends."""
        rows = self._starts[self._lived[self._starts]]
        for name, values in score(replace(self._grid, values=self._usable), rows).items():
            entries = Entries.of(self._member[self._stay[rows]], values, self._grid.hour[rows])
            yield Signal(Kind.FACTOR, name), entries

    def _sum(self, numbers: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.add.reduceat(numbers, self._starts, dtype=np.float64)

    def _share(self, hits: NDArray[np.bool_], among: NDArray[np.bool_]) -> Entries:
        hours = self._sum(among)
        share = self._sum(hits & among) / np.where(hours > 0, hours, np.nan)
        return Entries.of(self._member[self._stay[self._starts]], share, self._span_hour, hours)


def _is_flag(variable: Variable) -> bool:
    return variable.kind == "categorical" or (variable.low, variable.high, variable.unit) == (0, 1, "1")


def _fact(variable: Variable) -> Signal:
    return Signal(Kind.FACT, variable.name.replace(SEPARATOR, " = ", 1))


def _unknown_units(ingest_folder: Path, shard: str, spec: GridSpec, ids: pd.Index) -> Pieces:
    """On a grid, a value in a unit that cannot be converted looks as if it had not been measured."""
    events = tables.read_table(ingest_folder, "events", shard)
    names = [variable.name for variable in spec.variables if variable.kind == "numeric"]
    rows = pd.DataFrame(
        {
            "variable": tables.positions(events["variable"], names),
            "member": tables.positions(events["stay_id"], ids.tolist()),
            "unknown": tables.positions(events["absent_reason"], [tables.UNKNOWN_UNIT]) == 0,
        }
    )
    shares = rows[rows["variable"] >= 0].groupby(["variable", "member"], as_index=False)["unknown"].mean()
    for variable, found in shares.groupby(shares["variable"].map(names.__getitem__)):
        yield Signal(Kind.UNKNOWN_UNIT, str(variable)), Entries.of(found["member"], found["unknown"])
