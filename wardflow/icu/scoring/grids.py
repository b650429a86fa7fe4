"""Grids for an export that is to be scored, by the training code, and the form of its scores."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.core.files import write_json
from wardflow.icu.data.gridding import build_grids
from wardflow.icu.data.kinds import as_numbers
from wardflow.icu.data.masking import mask
from wardflow.icu.grid import Grid, GridSpec
from wardflow.icu.sources.set_aside import FILES, read_set_aside
from wardflow.icu.sources.tables import (
    EVENTS,
    HOUR_S,
    OUTCOMES,
    STAYS,
    Tables,
    build_table,
    coded,
    read_shard_names,
    read_table,
    reason_column,
    with_columns,
    write_shard_names,
    write_tables,
)

SCORES = pa.schema(
    {
        "stay_id": pa.string(),
        "hour": pa.int32(),
        "risk": pa.float64(),
        "alert": pa.bool_(),
        "not_scored": pa.string(),
    }
)
_NULLABLE = {pa.int32(): pd.Int32Dtype(), pa.bool_(): pd.BooleanDtype()}
_PROBE_STAYS = 8
_PROBE_HOURS = 30


def grids_from_ingested(folder: Path, spec: GridSpec) -> Iterator[Grid]:
    """Every readable stay of an ingested folder. Variables, ranges and delays come from `spec`, the model's own."""
    for shard in read_shard_names(folder):
        yield from grids_of_shard(folder, shard, spec, None)


def grids_of_shard(folder: Path, shard: str, spec: GridSpec, patients: set[str] | None) -> Iterator[Grid]:
    stays = read_table(folder, "stays", shard)
    keep = np.array([patients is None or p in patients for p in stays["patient_id"].to_pylist()], bool)
    if keep.any():
        tables = Tables(stays, read_table(folder, "events", shard), build_table(OUTCOMES, len(stays)))
        yield from build_grids(mask(as_numbers(tables.select(keep), spec), spec), spec)


def unreadable_stays(folder: Path, patients: set[str] | None) -> list[tuple[str, str]]:
    """The id of each stay that was set aside, with the reason."""
    return [
        (entry.stay_id, entry.reason)
        for entry in read_set_aside(folder)
        if patients is None or (entry.patient_id or entry.stay_id) in patients
    ]


def not_scored(reasons: Sequence[tuple[str, str]]) -> pa.Table:
    return pa.Table.from_pylist([{"stay_id": stay, "not_scored": why} for stay, why in reasons], SCORES)


def as_frame(scores: Sequence[pa.Table]) -> pd.DataFrame:
    return pa.concat_tables(scores).combine_chunks().to_pandas(types_mapper=_NULLABLE.get, use_threads=False)


def write_probe(folder: Path, spec: GridSpec) -> None:
    """A few made-up stays in ingested form, each with every variable of the spec."""
    random = np.random.default_rng(0)
    ids = [f"probe-{number}" for number in range(_PROBE_STAYS)]
    hours = max(spec.task.prediction_hour or 0, _PROBE_HOURS)
    stays = build_table(
        STAYS,
        len(ids),
        stay_id=ids,
        patient_id=ids,
        start_s=[0] * len(ids),
        end_s=[hours * HOUR_S] * len(ids),
    )
    for static in spec.statics:
        values = np.round(random.uniform(static.low, static.high, len(ids))).astype(np.float32)
        no_reason = coded(np.full(len(ids), -1), [])
        stays = with_columns(stays, {static.name: pa.array(values), reason_column(static.name): no_reason})
    is_measured = random.random((len(ids), hours, len(spec.variables))) < 0.3
    is_measured[:, 1] = True
    stay, hour, variable = np.nonzero(is_measured)
    low, high = np.array([(entry.low, entry.high) for entry in spec.variables]).T
    events = build_table(
        EVENTS,
        len(stay),
        stay_id=coded(stay, ids),
        measured_s=hour * HOUR_S,
        variable=coded(variable, spec.variable_names),
        number=(low[variable] + (high - low)[variable] * random.beta(2, 4, len(stay))).astype(np.float32),
    )
    write_tables(folder, "probe", Tables(stays, events, build_table(OUTCOMES, len(ids), stay_id=ids)))
    write_shard_names(folder, ["probe"])
    write_json(folder / FILES, {"set_aside": [], "copies": [], "ignored": []})
