"""From ingested tables to masked ones that meet the contract, or a refusal."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from wardflow.core.summary import read_summary, write_summary
from wardflow.core.validation import Check, conclude
from wardflow.icu.config import IcuData
from wardflow.icu.data.kinds import as_numbers
from wardflow.icu.data.masking import mask
from wardflow.icu.data.profile import Profile, fingerprints, profile
from wardflow.icu.data.rules import MASKED_AS, WARNINGS, Facts, check_contract, is_floor
from wardflow.icu.data.spec import grid_spec, withheld
from wardflow.icu.grid import GridSpec, write_spec
from wardflow.icu.outcomes.labels import with_task
from wardflow.icu.results.data import IcuIngest, IcuValidation
from wardflow.icu.sources import tables
from wardflow.icu.sources.stay_files.listing import SetAside
from wardflow.icu.sources.stay_files.shards import read_set_aside
from wardflow.icu.sources.tables import PROBLEM_ROWS, Tables

MASKED = "masked-values.parquet"
_PROFILE = "profile.json"
_WITHHELD = "withheld_stays"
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


class TooFew(DataRefused):
    """Nothing is wrong with the data, but there are not enough of them yet."""


@dataclass(frozen=True)
class Findings:
    facts: Facts | None  # None if no stay can be read
    checks: list[Check]
    set_aside: list[SetAside]
    coverage: dict[str, float] = field(default_factory=dict)  # the share of stays with a usable value


def validate(ingested: Path, config: IcuData, out: Path, quarantine: Path, store: Store) -> None:
    """Write the masked tables, the spec and the summary. Raises DataRefused if the contract is not met."""
    decide(examine(ingested, config, out, quarantine, store), config, out, quarantine)


def examine(ingested: Path, config: IcuData, out: Path, quarantine: Path, store: Store) -> Findings:
    """Mask and judge. A shard that has not changed is taken from the store."""
    spec, profiles, stays_with = grid_spec(config), [], Counter[str]()
    settings = [
        spec.to_dict(),
        config.task.model_dump(),
        {k: v.model_dump() for k, v in config.variables.items()},
    ]
    jobs = (
        (
            [settings, shard, tables.shard_hashes(ingested, shard)],
            partial(_mask_shard, ingested, shard, config, spec),
        )
        for shard in tables.read_shard_names(ingested)
    )
    quarantine.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(quarantine / MASKED, _MASKED_SCHEMA) as bad_values:
        for done in store.cached_each(jobs):
            shutil.copytree(done, out, ignore=shutil.ignore_patterns(MASKED, _PROFILE), dirs_exist_ok=True)
            stored = read_json(done / _PROFILE)
            profiles.append(Profile.from_dict(stored))
            stays_with.update(stored[_WITHHELD])
            bad_values.write_table(pq.read_table(done / MASKED))
    tables.write_shard_names(out, tables.read_shard_names(ingested))
    write_spec(out, spec)
    listing = PROBLEM_ROWS if (ingested / PROBLEM_ROWS).exists() else MASKED
    if listing == PROBLEM_ROWS:
        shutil.copyfile(ingested / listing, quarantine / listing)
    if not len(stays := tables.read_stays(out)):
        return Findings(None, [Check("Some stay can be read", passed=False)], read_set_aside(ingested))
    facts, ingest = _add_up(stays, profiles), read_summary(ingested, IcuIngest)
    if "dropped" in ingest:
        facts = replace(facts, dropped={why: rows or 0 for why, rows in ingest["dropped"].items()})
    checks = check_contract(facts, spec, config.contract, str(Path(*quarantine.parts[-3:]) / listing))
    counts = {**stays_with, **facts.counts["stays"].to_dict()}
    coverage = {name: round(count / len(stays), 4) for name, count in counts.items()}
    return Findings(facts, checks, read_set_aside(ingested), coverage)


def decide(findings: Findings, config: IcuData, out: Path, quarantine: Path) -> None:
    facts, checks, set_aside = findings.facts, findings.checks, findings.set_aside
    kept = len(facts.stays) if facts else 0
    masked = {reason: int(n) for reason, n in facts.counts[MASKED_AS].sum().items() if n} if facts else {}
    try:
        shared = conclude(
            quarantine,
            unit="stays",
            total=kept + len(set_aside),
            set_aside=pd.DataFrame(set_aside, columns=SetAside._fields),
            max_set_aside=config.contract.max_set_aside,
            checks=checks,
            masked=masked,
        )
    except DataRefused as error:
        is_sound = len(set_aside) <= config.contract.max_set_aside * (kept + len(set_aside))
        if is_sound and all(is_floor(check) for check in checks if check.blocking and not check.passed):
            raise TooFew(str(error)) from None
        raise
    summary: IcuValidation = {**shared, "withheld": withheld(config), "coverage": findings.coverage}
    write_summary(out, summary)
    progress(f"Kept {kept:,} stays, set {len(set_aside):,} aside and masked {sum(masked.values()):,} values")
    for check in checks:
        if not check.passed and check.name in WARNINGS:
            progress(f"Warning: {check.advice}")


def _stays_with(raw: Tables, names: list[str]) -> dict[str, int]:
    """For variables that are no features. If one that defines the label vanished, every stay would be negative."""
    is_read = raw.events["absent_reason"].is_null().to_numpy()
    variable, stay = tables.positions(raw.events["variable"], names), raw.stay_of_event
    return {name: len(np.unique(stay[is_read & (variable == n)])) for n, name in enumerate(names)}


def _mask_shard(ingested: Path, shard: str, config: IcuData, spec: GridSpec, folder: Path) -> None:
    raw = tables.read_shard(ingested, shard)
    stays_with = {}
    if config.source.is_mapped:
        stays_with = _stays_with(raw, list(withheld(config)))
        raw = as_numbers(with_task(raw, config, spec.task), spec)
    masked = mask(raw, spec)
    stays = tables.with_columns(masked.stays, {"fingerprint": fingerprints(masked, spec)})
    tables.write_tables(folder, shard, replace(masked, stays=stays))
    write_json(folder / _PROFILE, profile(raw, masked, spec).to_dict() | {_WITHHELD: stays_with})
    tables.write_table(folder / MASKED, _bad_values(raw, masked, spec))


def _add_up(stays: pd.DataFrame, profiles: Sequence[Profile]) -> Facts:
    return Facts(
        stays=stays,
        counts=pd.concat(part.counts for part in profiles).groupby(level=0, sort=False).sum().astype(int),
        extremes=pd.concat((part.extremes for part in profiles), ignore_index=True),
        unknown_variable=sum(part.unknown_variable for part in profiles),
    )


def _bad_values(raw: Tables, masked: Tables, spec: GridSpec) -> pa.Table:
    """Each masked value as it was read, with its file and row."""
    events = tables.with_columns(masked.events, {"number": raw.events["number"]})
    parts = [events.select(_MASKED_SCHEMA.names)]
    for name in spec.static_names:
        stays = masked.stays
        columns = [stays["stay_id"], stays["source"], pa.nulls(len(stays)), pa.repeat(name, len(stays))]
        parts.append(
            pa.table([*columns, raw.stays[name], stays[tables.reason_column(name)]], _MASKED_SCHEMA.names)
        )
    return pa.concat_tables(
        part.filter(part["absent_reason"].is_valid()).cast(_MASKED_SCHEMA) for part in parts
    )
