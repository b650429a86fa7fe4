"""From labelled stays to the cohort: who is in it, in which split, and their stored grids."""

import shutil
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.config.split import Split
from wardflow.core.files import read_json, write_json
from wardflow.core.parallel import spread
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.core.sharding import cut
from wardflow.core.splits import SPLITS, place_records, require_both_sides
from wardflow.core.store import Store, filled
from wardflow.core.summary import PatientGroup, read_summary, write_summary
from wardflow.evaluation.patient_groups import age_bands, count_groups
from wardflow.icu.data.family_choice import with_groups
from wardflow.icu.data.gridding import MAX_GRID_ROWS, build_grids, hour_span
from wardflow.icu.data.missingness import MissingnessMap
from wardflow.icu.grid import Grid, GridSpec, concatenate, read_spec, write_grid, write_spec
from wardflow.icu.results.data import (
    CohortFlow,
    GridSummary,
    IcuValidation,
    SplitSize,
    task_summary,
    variable_summary,
)
from wardflow.icu.sources import tables

COHORT = "cohort.parquet"
"""Private: every readable stay with its patient, its split and, if it is left out, why."""
COPY = "the same content as another stay"
_MISSINGNESS = "missingness.json"
# Neighbouring grids of the three splits draw on the same shards, which one job reads once.
_GRIDS_PER_JOB = 8


class _Planned(NamedTuple):
    name: str
    stays: pd.DataFrame
    entry: Path


def build_cohort(validated: Path, labelled: Path, split: Split, out: Path, store: Store) -> None:
    """A grid whose stays lie in unchanged shards is taken from the store."""
    cohort = choose_cohort(tables.read_stays(labelled), split)
    require_both_sides(cohort.assign(time=cohort["start"]), split.of("icu"), "icu")
    spec = with_groups(read_spec(labelled), labelled, cohort)
    plan = _plan(labelled, cohort, spec)
    missingness, grids = MissingnessMap(spec), []
    hashes = {
        shard: [tables.shard_hashes(folder, shard) for folder in (validated, labelled)]
        for shard in plan["shard"].unique()
    }
    # In the order in which they become complete, so that few stays wait in memory.
    for name, stays in sorted(plan.groupby("grid"), key=lambda item: item[1].index[-1]):
        key = [spec.to_dict(), name, stays["stay_id"].tolist(), [hashes[s] for s in stays["shard"].unique()]]
        grids.append(_Planned(str(name), stays, store.folder(key)))
    runs = [grids[first : first + _GRIDS_PER_JOB] for first in range(0, len(grids), _GRIDS_PER_JOB)]
    for done in chain.from_iterable(spread(partial(_build, validated, labelled, spec), runs)):
        shutil.copytree(done, out, ignore=shutil.ignore_patterns(_MISSINGNESS), dirs_exist_ok=True)
        missingness.merge(read_json(done / _MISSINGNESS)["groups"])
    write_spec(out, spec)
    cohort[["stay_id", "patient_id", "split", "left_out"]].to_parquet(out / COHORT, index=False)
    hours = {name: int(plan.loc[plan["split"] == name, "hours"].sum()) for name in SPLITS}
    summary: GridSummary = {
        "variables": [variable_summary(variable) for variable in spec.variables],
        "statics": [variable_summary(static) for static in spec.statics],
        "task": task_summary(spec.task),
        "flow": _flow(cohort, read_summary(validated, IcuValidation), hours),
        "missingness": missingness.summary(),
        "learnt_from": _patients(cohort[cohort["left_out"].isna() & (cohort["split"] == "train")]),
    }
    write_summary(out, summary)
    progress(f"The cohort has {len(plan):,} stays and {sum(hours.values()):,} hours")


def _build(validated: Path, labelled: Path, spec: GridSpec, grids: list[_Planned]) -> list[Path]:
    builder, folders = (
        _Builder(validated, labelled, pd.concat(grid.stays for grid in grids).sort_index(), spec),
        [],
    )
    for name, stays, entry in grids:
        folders.append(filled(entry, partial(builder.write, name, stays)))
        builder.release(name)
    return folders


def _plan(labelled: Path, cohort: pd.DataFrame, spec: GridSpec) -> pd.DataFrame:
    """The included stays, each with its `shard`, `hours` and `grid`. No split's cuts depend on another's."""
    shards, hours = [], []
    for shard in tables.read_shard_names(labelled):
        listed, outcomes = (tables.read_table(labelled, table, shard) for table in ("stays", "outcomes"))
        first, last = hour_span(listed, outcomes, spec)
        shards += [shard] * len(first)
        hours += (last - first + 1).tolist()
    plan = cohort[["stay_id", "split"]].assign(shard=shards, hours=hours, grid="")[cohort["left_out"].isna()]
    for name, stays in plan.groupby("split"):
        for number, part in enumerate(cut(stays["stay_id"].tolist(), stays["hours"].tolist(), MAX_GRID_ROWS)):
            plan.loc[stays.index[part], "grid"] = f"{name}-{number:05d}"
    return plan


def choose_cohort(stays: pd.DataFrame, split: Split) -> pd.DataFrame:
    """Add `split` and `left_out`.

    One stay under two ids would put a patient in two splits, so one copy stays. It is the one nearest to
    training: then no test patient decides who is trained on.
    """
    placed = place_records(stays.assign(time=stays["start"]), split.of("icu"))
    stays = stays.assign(split=placed["split"])
    candidates = stays[stays["label"].notna() & stays["fingerprint"].notna() & placed["left_out"].isna()]
    ranked = candidates.sort_values("split", key=lambda names: names.map(SPLITS.index), kind="stable")
    is_copy = stays.index.isin(ranked.index[ranked["fingerprint"].duplicated()])
    return stays.assign(left_out=why_left_out(stays).fillna(placed["left_out"]).mask(is_copy, COPY))


def why_left_out(stays: pd.DataFrame) -> pd.Series:
    """For labelled stays, why the task excludes each or its outcome is unknown. Null for the others."""
    unknown = "outcome unknown: " + stays["unknown_reason"]
    return stays["excluded"].fillna(unknown) if "excluded" in stays else unknown


def _patients(stays: pd.DataFrame) -> list[PatientGroup]:
    facts = stays.reindex(columns=["age", "male", "site"])
    sex = facts["male"].map({0: "female", 1: "male"})
    return count_groups(
        stays["patient_id"], {"Age": age_bands(facts["age"]), "Sex": sex, "Site": facts["site"]}
    )


def _flow(cohort: pd.DataFrame, validation: IcuValidation, hours: dict[str, int]) -> CohortFlow:
    included = cohort[cohort["left_out"].isna()]
    splits: dict[str, SplitSize] = {}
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
        "set_aside": sum(stays or 0 for stays in validation["set_aside"].values()),
        "left_out": cohort["left_out"].value_counts().sort_index().to_dict(),
        "included": len(included),
        "splits": splits,
        "patients_in_two_splits": int((included.groupby("patient_id")["split"].nunique() > 1).sum()),
    }


class _Builder:
    """Grids each validated shard at most once, and holds its stays until their own grids are written."""

    def __init__(self, validated: Path, labelled: Path, plan: pd.DataFrame, spec: GridSpec) -> None:
        self._validated, self._labelled, self._spec = validated, labelled, spec
        self._unread = dict(iter(plan.groupby("shard")))
        self._waiting: dict[str, dict[int, Grid]] = {name: {} for name in plan["grid"].unique()}

    def write(self, name: str, stays: pd.DataFrame, folder: Path) -> None:
        for shard in stays["shard"].unique():
            if shard in self._unread:
                self._read(shard, self._unread.pop(shard))
        grid = concatenate([part for _, part in sorted(self._waiting[name].items())])
        write_grid(folder, name, grid)
        missingness = MissingnessMap(self._spec)
        missingness.add(grid)
        write_json(folder / _MISSINGNESS, {"groups": missingness.state()})

    def release(self, name: str) -> None:
        del self._waiting[name]

    def _read(self, shard: str, stays: pd.DataFrame) -> None:
        stays, read = stays[stays["grid"].isin(self._waiting)], tables.read_shard(self._labelled, shard)
        values = tables.read_table(self._validated, "events", shard)
        read = replace(read, events=pa.concat_tables([values, read.events]) if len(read.events) else values)
        wanted = pd.Index(stays["stay_id"]).get_indexer(read.stays["stay_id"].to_pandas()) >= 0
        for grid in build_grids(read.select(wanted), self._spec):
            here, stays = stays.iloc[: len(grid.stays)], stays.iloc[len(grid.stays) :]
            grid = replace(grid, stays=grid.stays.assign(split=pd.array(here["split"], dtype="str")))
            for name in here["grid"].unique():
                chosen = np.flatnonzero(here["grid"] == name)
                self._waiting[name][here.index[chosen[0]]] = grid.take(chosen)
