"""From validated tables to the cohort: who is in it, in which split, and their stored grids."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardflow.config.split import Split
from wardflow.files import read_json, write_json
from wardflow.icu.grid import Grid, concatenate, read_spec, write_grid, write_spec
from wardflow.icu.gridding import MAX_GRID_ROWS, build_grids
from wardflow.icu.missingness import MissingnessMap
from wardflow.icu.shards import Cutter
from wardflow.icu.tables import read_stays, read_tables
from wardflow.privacy import MIN_PATIENTS
from wardflow.progress import progress
from wardflow.splits import SPLITS, assign_splits

COHORT = "cohort.parquet"
"""Private: every readable stay with its patient, its split and, if it is left out, why."""
COPY = "the same content as another stay"


def build_cohort(validated: Path, split: Split, out: Path) -> None:
    spec, cohort = read_spec(validated), _choose(read_stays(validated), split)
    split_of = cohort[cohort["left_out"].isna()].set_index("stay_id")["split"]
    writers = {name: _ShardWriter(out, name) for name in SPLITS}
    missingness, hours = MissingnessMap(spec), dict.fromkeys(SPLITS, 0)
    for _, tables in read_tables(validated):
        included = split_of.index.get_indexer(tables.stays["stay_id"].to_pandas()) >= 0
        for grid in build_grids(tables.select(included), spec):
            grid = replace(grid, stays=grid.stays.assign(split=split_of[grid.stays["stay_id"]].array))
            missingness.add(grid)
            for name, writer in writers.items():
                part = grid.take((grid.stays["split"] == name).to_numpy())
                writer.add(part)
                hours[name] += len(part.hour)
    for writer in writers.values():
        writer.flush()
    write_spec(out, spec)
    cohort[["stay_id", "patient_id", "split", "left_out"]].to_parquet(out / COHORT, index=False)
    flow = _flow(cohort, read_json(validated / "summary.json"), hours)
    write_json(out / "summary.json", {**spec.to_dict(), "flow": flow, "missingness": missingness.summary()})
    progress(f"The cohort has {len(split_of):,} stays and {sum(hours.values()):,} hours")


def _choose(stays: pd.DataFrame, split: Split) -> pd.DataFrame:
    """Add `split` and `left_out`.

    One stay under two ids would put a patient in two splits, so one copy stays. It is the one nearest to
    training: then no test patient decides who is trained on.
    """
    stays = stays.assign(split=assign_splits(stays["patient_id"], split))
    candidates = stays[stays["label"].notna() & stays["fingerprint"].notna()]
    ranked = candidates.sort_values("split", key=lambda names: names.map(SPLITS.index), kind="stable")
    is_copy = stays.index.isin(ranked.index[ranked["fingerprint"].duplicated()])
    return stays.assign(left_out=("outcome unknown: " + stays["unknown_reason"]).mask(is_copy, COPY))


def _flow(cohort: pd.DataFrame, validation: dict[str, Any], hours: dict[str, int]) -> dict[str, Any]:
    included = cohort[cohort["left_out"].isna()]
    splits = {}
    for name in SPLITS:
        stays = included[included["split"] == name]
        patients = stays["patient_id"].nunique()
        by_outcome = [stays.loc[stays["label"] == label, "patient_id"].nunique() for label in (0, 1)]
        splits[name] = {
            "stays": len(stays),
            "patients": patients,
            "hours": hours[name] if patients >= MIN_PATIENTS else None,
            # Either small class could be worked out from the other and the total.
            "cases": int(stays["label"].sum()) if min(by_outcome) >= MIN_PATIENTS else None,
        }
    return {
        "found": validation["found"],
        "set_aside": validation["found"] - validation["kept"],
        "left_out": cohort["left_out"].value_counts().sort_index().to_dict(),
        "included": len(included),
        "splits": splits,
        "patients_in_two_splits": int((included.groupby("patient_id")["split"].nunique() > 1).sum()),
    }


class _ShardWriter:
    """Gathers one split's stays, and cuts them into shards without regard to the other splits."""

    def __init__(self, folder: Path, split: str) -> None:
        self._folder, self._split = folder, split
        self._cutter = Cutter(MAX_GRID_ROWS)
        self._waiting: list[Grid] = []
        self._written = 0

    def add(self, grid: Grid) -> None:
        opens = list(map(self._cutter.opens_shard, grid.stays["stay_id"], grid.lengths.tolist()))
        shard = np.cumsum(opens)
        for number in np.unique(shard):
            if number > 0:
                self.flush()
            self._waiting.append(grid.take(shard == number) if any(opens) else grid)

    def flush(self) -> None:
        if self._waiting:
            write_grid(self._folder, f"{self._split}-{self._written:05d}", concatenate(self._waiting))
            self._waiting, self._written = [], self._written + 1
