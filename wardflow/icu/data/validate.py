"""The step `validate`: mask and count every variable's values, and judge the export as a whole.

Nothing here depends on a model. `wardflow.icu.data.labelling` applies each model's task and rules.
"""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json, write_json
from wardflow.core.progress import progress
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check, conclude
from wardflow.icu.config import IcuData
from wardflow.icu.data.facts import MASKED_AS, Facts, write_counts
from wardflow.icu.data.kinds import as_numbers, source_name
from wardflow.icu.data.masking import mask
from wardflow.icu.data.profile import Profile, profile
from wardflow.icu.data.source_rules import WARNINGS, check_source, is_floor
from wardflow.icu.data.spec import source_columns
from wardflow.icu.grid import Columns
from wardflow.icu.results.data import IcuValidation
from wardflow.icu.sources import tables
from wardflow.icu.sources.ledger import TooFew
from wardflow.icu.sources.set_aside import SetAside, read_set_aside
from wardflow.icu.sources.tables import LABEL_EVENT, PROBLEM_ROWS, Tables, numbers, positions
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS

MASKED = "masked-values.parquet"
_PROFILE = "profile.json"
_STAYS_WITH_ROWS = "stays_with_rows"
_MASKED_SCHEMA = pa.schema(
    {
        "stay_id": pa.string(),
        "source": pa.string(),
        "source_row": pa.int32(),
        "variable": pa.string(),
        "number": pa.float32(),
        "absent_reason": pa.string(),
    }
)


def validate(ingest_folder: Path, config: IcuData, out: Path, quarantine: Path, store: Store) -> None:
    """Write the masked tables, their counts and the summary. Raises DataRefused if the contract is not met."""
    columns, set_aside = source_columns(config), read_set_aside(ingest_folder)
    profiles, stays_with_rows = _mask_shards(ingest_folder, columns, out, quarantine, store)
    if (ingest_folder / PROBLEM_ROWS).exists():
        shutil.copyfile(ingest_folder / PROBLEM_ROWS, quarantine / PROBLEM_ROWS)
    stays = tables.read_stays(out)
    checks, masked, stays_with = [Check("Some stay can be read", passed=False)], {}, {}
    if len(stays):
        write_counts(
            out, pd.concat(part.counts for part in profiles).groupby(level=0, sort=False).sum().astype(int)
        )
        facts = Facts.read(ingest_folder, out, stays)
        extremes = pd.concat((part.extremes for part in profiles), ignore_index=True)
        unknown_variable = sum(part.unknown_variable for part in profiles)
        read = (
            columns.as_read
        )  # Rows that were derived say nothing of the export, and would dilute its faults.
        checks = check_source(
            facts.of([*read.variable_names, *read.static_names]),
            extremes,
            unknown_variable,
            read,
            config.contract,
            masked_list(ingest_folder, quarantine),
        )
        masked = {reason: int(n) for reason, n in facts.counts[MASKED_AS].sum().items() if n}
        stays_with = {**facts.counts["stays"].to_dict(), **stays_with_rows}
    total, limit = len(stays) + len(set_aside), config.contract.max_set_aside
    try:
        shared = conclude(
            quarantine,
            unit="stays",
            total=total,
            set_aside=pd.DataFrame(set_aside, columns=SetAside._fields),
            max_set_aside=limit,
            checks=checks,
            masked=masked,
        )
    except DataRefused as error:
        unmet = (check for check in checks if check.blocking and not check.passed)
        if len(set_aside) <= limit * total and all(map(is_floor, unmet)):
            raise TooFew(str(error)) from None
        raise
    summary: IcuValidation = {
        **shared,
        "coverage": {name: round(n / len(stays), 4) for name, n in stays_with.items()},
    }
    write_summary(out, summary)
    progress(
        f"Kept {len(stays):,} stays, set {len(set_aside):,} aside and masked {sum(masked.values()):,} values"
    )
    for check in checks:
        if not check.passed and check.name in WARNINGS:
            progress(f"Warning: {check.advice}")


def masked_list(ingest_folder: Path, quarantine: Path) -> str:
    """Where the bad values are listed, from the workspace's root. `quarantine` is the source's."""
    return str(
        Path(*quarantine.parts[-3:]) / (PROBLEM_ROWS if (ingest_folder / PROBLEM_ROWS).exists() else MASKED)
    )


def _mask_shards(
    ingest_folder: Path, columns: Columns, out: Path, quarantine: Path, store: Store
) -> tuple[list[Profile], Counter[str]]:
    """A shard that has not changed is taken from the store."""
    shards, profiles, stays_with_rows = tables.read_shard_names(ingest_folder), [], Counter[str]()
    jobs = (
        (
            [columns.to_dict(), shard, tables.shard_hashes(ingest_folder, shard)],
            partial(_mask_shard, ingest_folder, shard, columns),
        )
        for shard in shards
    )
    quarantine.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(quarantine / MASKED, _MASKED_SCHEMA) as bad_values:
        for done in store.cached_each(jobs):
            shutil.copytree(done, out, ignore=shutil.ignore_patterns(MASKED, _PROFILE), dirs_exist_ok=True)
            stored = read_json(done / _PROFILE)
            profiles.append(Profile.from_dict(stored))
            stays_with_rows.update(stored[_STAYS_WITH_ROWS])
            bad_values.write_table(pq.read_table(done / MASKED))
    tables.write_shard_names(out, shards)
    return profiles, stays_with_rows


def _mask_shard(ingest_folder: Path, shard: str, columns: Columns, folder: Path) -> None:
    read = tables.read_shard(ingest_folder, shard)
    is_label = positions(read.events["variable"], [LABEL_EVENT]) == 0
    raw = as_numbers(replace(read, events=read.events.filter(~is_label)) if is_label.any() else read, columns)
    masked = mask(raw, columns)
    treatments = [source_name(column) for column in columns.variables if column.group == "treatment"]
    stays = tables.with_columns(masked.stays, {"treatment_s": _first_time(read, treatments)})
    tables.write_tables(folder, shard, replace(masked, stays=stays))
    counted = profile(raw, masked, columns).to_dict() | {_STAYS_WITH_ROWS: _stays_with_rows(read, columns)}
    write_json(folder / _PROFILE, counted)
    tables.write_table(folder / MASKED, _bad_values(raw, masked, columns))


def _stays_with_rows(read: Tables, columns: Columns) -> dict[str, int]:
    """Orders, treatments and categories count wherever they fall: one from before the stay can define a label."""
    chosen = (c for c in columns.variables if c.group in CLINICIANS_ACTIONS or c.kind == "categorical")
    if not (names := list(dict.fromkeys(map(source_name, chosen)))):
        return {}
    is_read = read.events["absent_reason"].is_null().to_numpy()
    variable, stay = positions(read.events["variable"], names), read.stay_of_event
    return {name: len(np.unique(stay[is_read & (variable == n)])) for n, name in enumerate(names)}


def _first_time(tables: Tables, names: Sequence[str]) -> pa.Array:
    """Of what was given during the stay, or was still running at its start."""
    events, first_s = tables.events, np.full(len(tables.stays), np.nan)
    if not names:
        return pa.nulls(len(first_s), pa.float64())
    time_s = numbers(events["measured_s"])
    rows = (positions(events["variable"], names) >= 0) & (np.fmax(time_s, numbers(events["end_s"])) >= 0)
    rows &= numbers(events["number"]) != 0
    np.fmin.at(first_s, tables.stay_of_event[rows], np.maximum(time_s[rows], 0))
    return pa.array(first_s, from_pandas=True)


def _bad_values(raw: Tables, masked: Tables, columns: Columns) -> pa.Table:
    """Each masked value as it was read, with its file and row."""
    events = tables.with_columns(masked.events, {"number": raw.events["number"]})
    parts = [events.select(_MASKED_SCHEMA.names)]
    for name in columns.static_names:
        stays = masked.stays
        cells = [stays["stay_id"], stays["source"], pa.nulls(len(stays)), pa.repeat(name, len(stays))]
        parts.append(
            pa.table([*cells, raw.stays[name], stays[tables.reason_column(name)]], _MASKED_SCHEMA.names)
        )
    return pa.concat_tables(
        part.filter(part["absent_reason"].is_valid()).cast(_MASKED_SCHEMA) for part in parts
    )
