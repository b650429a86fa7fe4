"""The step `labels`: one model's task applied to the validated source, and the rules that depend on it.

Its folder has the three tables, whose only events are the rows of label files. Values stay in that of `validate`.
"""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from wardflow.core.progress import progress
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.core.validation import require_met
from wardflow.icu.config import IcuData
from wardflow.icu.data.facts import Facts
from wardflow.icu.data.kinds import source_name
from wardflow.icu.data.model_rules import check_model, check_results_have_times
from wardflow.icu.data.profile import FINGERPRINTED, fingerprints
from wardflow.icu.data.rule_parts import check_rule_inputs, rule_parts
from wardflow.icu.data.spec import book_for, grid_spec, source_columns, withheld
from wardflow.icu.data.validate import masked_list
from wardflow.icu.grid import GridSpec, write_spec
from wardflow.icu.outcomes.labels import STAY_COLUMNS
from wardflow.icu.outcomes.surroundings import Surroundings
from wardflow.icu.results.data import IcuLabels
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.stored import require_outcome_tables
from wardflow.icu.sources.tables import EVENTS, Tables


def label_stays(
    ingest_folder: Path, validated: Path, config: IcuData, out: Path, quarantine: Path, store: Store
) -> None:
    """Write the labelled tables, the spec and the summary. Raises DataRefused if the model cannot learn from them.

    `quarantine` is the source's. A shard that has not changed is taken from the store.
    """
    require_outcome_tables(ingest_folder, config)
    spec, shards = grid_spec(config), tables.read_shard_names(validated)
    book, source = book_for(config), Facts.read(ingest_folder, validated, tables.read_stays(validated))
    require_met(checks := check_rule_inputs(source, config))
    whole = Surroundings.read(ingest_folder, config.task, book)
    around = {
        shard: whole.of(tables.read_table(ingest_folder, "stays", shard, ["stay_id"])["stay_id"])
        for shard in shards
    }
    settings = [
        spec.to_dict(),
        config.model_dump(mode="json", include={"task", "variables"}),
        config.contract.ranges,
        format_of(config.source).tables_in_use(config),
    ]
    jobs = (
        (
            [
                settings,
                shard,
                around[shard].digest,
                *(tables.shard_hashes(folder, shard) for folder in (ingest_folder, validated)),
            ],
            partial(_label_shard, ingest_folder, validated, shard, config, spec, around[shard]),
        )
        for shard in shards
    )
    for done in store.cached_each(jobs):
        shutil.copytree(done, out, dirs_exist_ok=True)
    tables.write_shard_names(out, shards)
    write_spec(out, spec)
    facts = replace(source, stays=tables.read_stays(out))
    in_rule = book.names_in(
        [*config.task.conditions, *(book.derived[v.name] for v in spec.variables if v.formula)]
    )
    defining = [column.name for column in source_columns(config).variables if source_name(column) in in_rule]
    features = [*spec.as_read.variable_names, *spec.static_names]
    checks += check_model(facts, features, defining, config.contract, masked_list(ingest_folder, quarantine))
    checks += check_results_have_times(validated, spec.as_read.variables, config.contract)
    require_met(checks)
    summary: IcuLabels = {
        "withheld": withheld(config),
        "parts": rule_parts(facts, config),
        "checks": [check.summary() for check in checks],
    }
    write_summary(out, summary)
    progress(f"{facts.stays['label'].count():,} of {len(facts.stays):,} stays have a label")


def _label_shard(
    ingest_folder: Path,
    validated: Path,
    shard: str,
    config: IcuData,
    spec: GridSpec,
    around: Surroundings,
    folder: Path,
) -> None:
    # A rule reads values as they were ingested, since what happened before the stay can meet it.
    needs_events = config.task.conditions or spec.task.name == "labels"
    raw = Tables(
        tables.read_table(ingest_folder, "stays", shard),
        tables.read_table(ingest_folder, "events", shard) if needs_events else EVENTS.empty_table(),
        tables.read_table(ingest_folder, "outcomes", shard),
    )
    labelled, stays = (
        format_of(config.source).labelled(around.added_to(raw), config),
        tables.read_table(validated, "stays", shard),
    )
    masked = Tables(stays, tables.read_table(validated, "events", shard, FINGERPRINTED), labelled.outcomes)
    added: dict[str, pa.Array] = {"fingerprint": fingerprints(masked, spec)}
    added |= {name: labelled.stays[name] for name in STAY_COLUMNS if name in labelled.stays.column_names}
    tables.write_tables(folder, shard, replace(labelled, stays=tables.with_columns(stays, added)))
