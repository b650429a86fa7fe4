"""The labels and hourly values that `check --out` writes, for an engineer to compare with the chart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.core.branch import DryRun
from wardflow.icu.config import Icu
from wardflow.icu.data.cohort import choose_cohort
from wardflow.icu.data.facts import COUNTS
from wardflow.icu.data.gridding import build_grids
from wardflow.icu.data.spec import source_columns
from wardflow.icu.grid import SPEC_FILE, Grid, GridSpec, TaskSpec
from wardflow.icu.sources import tables
from wardflow.icu.sources.comorbidity import INDICES
from wardflow.icu.sources.families import INDEX, SEPARATOR
from wardflow.icu.sources.set_aside import FILES, read_set_aside
from wardflow.icu.sources.tables import dated_facts

STAYS = pa.schema(
    {
        "model": pa.string(),
        "stay_id": pa.string(),
        "patient_id": pa.string(),
        "label": pa.int8(),
        "onset_hour": pa.float64(),
        "left_out": pa.string(),
    }
)
VALUES = pa.schema(
    {"stay_id": pa.string(), "hour": pa.int32(), "variable": pa.string(), "value": pa.float64()}
)
NO_LABELS = "the model's task could not be applied"
_EVERY_HOUR = TaskSpec("", hourly=True)


def has_stays(tried: DryRun[Icu]) -> bool:
    """Whether `validate` has masked some stay's values, whatever it then said of them."""
    return "validate" in tried.outputs and (tried.outputs["validate"] / COUNTS).exists()


def has_labels(tried: DryRun[Icu]) -> bool:
    """Whether `labels` has applied the task, whatever it then said of the cohort."""
    return "labels" in tried.outputs and (tried.outputs["labels"] / SPEC_FILE).exists()


def stays_as_read(source: DryRun[Icu], models: Mapping[str, DryRun[Icu]]) -> pa.RecordBatchReader:
    """A row for each model and each stay of the export, be it in the cohort, left out or set aside."""
    is_ingested = "ingest" in source.outputs and (source.outputs["ingest"] / FILES).exists()
    aside = read_set_aside(source.outputs["ingest"]) if is_ingested else []
    unread = pd.DataFrame(
        [(e.stay_id, e.patient_id or e.stay_id, f"set aside: {e.reason}") for e in aside],
        columns=["stay_id", "patient_id", "left_out"],
    )
    parts = (
        tables.build_table(STAYS, len(frame), model=[model] * len(frame), **dict(frame.items()))
        for model, tried in models.items()
        for frame in ([_readable_stays(tried)] if has_stays(tried) else []) + [unread]
    )
    return pa.RecordBatchReader.from_batches(STAYS, (batch for part in parts for batch in part.to_batches()))


def values_as_read(source: DryRun[Icu]) -> pa.RecordBatchReader:
    """Every variable's usable value in each hour of each whole stay. Static facts stand at hour 0."""
    parts = _hourly_values(source.outputs["validate"], source.config) if has_stays(source) else ()
    return pa.RecordBatchReader.from_batches(VALUES, (batch for part in parts for batch in part.to_batches()))


def _readable_stays(tried: DryRun[Icu]) -> pd.DataFrame:
    if not has_labels(tried):
        stays = tables.read_stays(tried.outputs["validate"])[["stay_id", "patient_id"]]
        return _plain(stays.assign(left_out=NO_LABELS))
    folder = tried.outputs["labels"]
    stays = choose_cohort(tables.read_stays(folder), tried.split)
    shards = (tables.read_table(folder, "outcomes", shard) for shard in tables.read_shard_names(folder))
    onset_s = np.concatenate([tables.numbers(outcomes["onset_s"]) for outcomes in shards])
    # A format with an outcome of its own leaves no stay out for an early onset.
    early_s = stays.get("early_onset_s", pd.Series(np.nan, stays.index)).to_numpy(float, na_value=np.nan)
    return _plain(stays[["stay_id", "patient_id", "left_out"]]).assign(
        label=np.where(np.isnan(early_s), stays["label"].to_numpy(float, na_value=np.nan), 1),
        onset_hour=np.fmin(onset_s, early_s) / tables.HOUR_S,
    )


def _plain(texts: pd.DataFrame) -> pd.DataFrame:
    """Without pandas' own Arrow chunks, which `build_table` does not take."""
    return texts.astype(object)


def _hourly_values(validated: Path, config: Icu) -> Iterator[pa.Table]:
    columns = source_columns(config)
    spec = GridSpec(columns.variables, columns.statics, _EVERY_HOUR)
    for _, shard in tables.read_tables(validated):
        # A format's own outcomes may end a grid at their prediction time.
        no_outcomes = tables.build_table(tables.OUTCOMES, len(shard.stays))
        yield from map(_long, build_grids(replace(shard, outcomes=no_outcomes), spec))
        if config.source.families:
            yield _groups(shard.stays, list(config.source.families))


def _groups(stays: pa.Table, families: list[str]) -> pa.Table:
    """Every group of these families, however rare, at the hour from which it counts."""
    facts = dated_facts(stays).to_pandas()
    facts = facts[facts["name"].str.replace(f"{SEPARATOR}.*", "", regex=True).isin(families)]
    # A family's own row of 0 says that it has become known. An index is then 0, until a condition adds to it.
    indices = {family: f"{family}{SEPARATOR}{INDEX}" for family in INDICES}
    facts = facts.assign(name=facts["name"].replace(indices))
    facts = facts[(facts["number"] != 0) | facts["name"].isin(indices.values())]
    rows = pa.table(facts.drop_duplicates(["stay", "hour", "name"], keep="last"))
    columns = [stays["stay_id"].take(rows["stay"]), rows["hour"], rows["name"], rows["number"]]
    return pa.table(columns, ["stay_id", "hour", "variable", "value"]).cast(VALUES)


def _long(grid: Grid) -> pa.Table:
    statics, names = grid.statics, [*grid.spec.static_names, *grid.spec.variable_names]
    (stay, static), (row, variable) = np.nonzero(~np.isnan(statics)), np.nonzero(~np.isnan(grid.values))
    owner, later = grid.changes
    value = pa.array(np.concatenate([statics[stay, static], later["value"], grid.values[row, variable]]))
    hour = np.concatenate([np.zeros(len(stay), np.int32), later["hour"], grid.hour[row]])
    stay, static = np.concatenate([stay, owner, grid.stay_of_row[row]]), np.append(static, later["static"])
    rows = tables.build_table(
        VALUES,
        len(stay),
        stay_id=tables.coded(stay, grid.stays["stay_id"].tolist()),
        hour=hour,
        variable=tables.coded(np.concatenate([static, variable + statics.shape[1]]), names),
        value=value.cast(pa.string()),  # by way of text, so that 37.2 does not become 37.20000076
    )
    return rows.take(np.argsort(stay, kind="stable"))
