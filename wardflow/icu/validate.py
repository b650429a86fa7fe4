"""From ingested tables to masked ones that meet the contract, or a refusal."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.config.icu_data import IcuData
from wardflow.icu import tables
from wardflow.icu.contract import grid_spec
from wardflow.icu.grid import GridSpec, write_spec
from wardflow.icu.ingest import read_set_aside
from wardflow.icu.masking import mask
from wardflow.icu.profile import Profile, fingerprints, profile
from wardflow.icu.rules import BAD, WARNINGS, Facts, check_contract
from wardflow.icu.stay_files import SetAside
from wardflow.icu.tables import Tables
from wardflow.progress import progress
from wardflow.validation import Check, conclude

MASKED = "masked-values.parquet"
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


def validate(ingested: Path, config: IcuData, out: Path, quarantine: Path) -> None:
    """Write the masked tables, the spec and the summary. Raises DataRefused if the contract is not met."""
    spec, set_aside = grid_spec(config), read_set_aside(ingested)
    quarantine.mkdir(parents=True, exist_ok=True)
    profiles = []
    with pq.ParquetWriter(quarantine / MASKED, _MASKED_SCHEMA) as bad_values:
        for shard, raw in tables.read_tables(ingested):
            masked = mask(raw, spec)
            stays = tables.with_columns(masked.stays, {"fingerprint": fingerprints(masked, spec)})
            tables.write_tables(out, shard, replace(masked, stays=stays))
            profiles.append(profile(raw, masked, spec))
            bad_values.write_table(_bad_values(raw, masked, spec))
    tables.write_shard_names(out, tables.read_shard_names(ingested))
    write_spec(out, spec)
    checks: list[Check] = [Check("Some stay can be read", passed=False)]
    kept, masked_counts = 0, {}
    if len(stays := tables.read_stays(out)):
        facts = _add_up(stays, profiles)
        checks = check_contract(facts, spec, config.contract, str(Path(*quarantine.parts[-3:]) / MASKED))
        kept, masked_counts = (
            len(stays),
            {reason: int(n) for reason, n in facts.counts[BAD].sum().items() if n},
        )
    conclude(
        out,
        quarantine,
        unit="stays",
        total=kept + len(set_aside),
        set_aside=pd.DataFrame(set_aside, columns=SetAside._fields),
        max_set_aside=config.contract.max_set_aside,
        checks=checks,
        masked=masked_counts,
    )
    progress(
        f"Kept {kept:,} stays, set {len(set_aside):,} aside and masked {sum(masked_counts.values()):,} values"
    )
    for check in checks:
        if not check.passed and check.name in WARNINGS:
            progress(f"Warning: {check.advice}")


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
