"""A later export's outcomes under the task that a version was trained for, whatever params.yaml says today."""

from collections.abc import Iterator
from pathlib import Path

from wardflow.core.forgotten import Forgotten
from wardflow.icu.config import IcuData
from wardflow.icu.data.spec import book_for
from wardflow.icu.grid import GridSpec
from wardflow.icu.outcomes.by_rule import export_end, with_export_end
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.export_files import ingest_export
from wardflow.icu.sources.interface import ReadOptions
from wardflow.icu.sources.stored import require_outcome_tables
from wardflow.icu.sources.tables import Tables, read_tables


def with_trained_task(config: IcuData, trained: IcuData, spec: GridSpec) -> IcuData:
    """`config` with the version's task, limited to the tables that it learnt from if the mapping has those."""
    present = format_of(config.source).outcome_tables(config.source)
    used = tuple(name for name in format_of(trained.source).tables_in_use(trained) if name in present)
    # Another format may have another default outcome.
    task = trained.task.model_copy(update={"outcome": spec.task.name, "tables": used})
    # A later export knows of later deaths. A version that learnt from a table without onsets is judged by one.
    has_onsets = any(table.columns_of("onset") for table in trained.source.tables.values())
    stated = {
        "deaths_known_until": config.task.deaths_known_until or task.deaths_known_until,
        "onset_after_prediction": task.onset_after_prediction or not has_onsets,
    }
    return config.model_copy(update={"task": task.model_copy(update=stated)})


def ingest_with_outcomes(path: str | Path, config: IcuData, out: Path, forgotten: Forgotten) -> None:
    """Read an export with the tables of its task. Another model's outcomes may arrive later, or never."""
    tables, used = format_of(config.source).outcome_tables(config.source), config.task.tables
    skipped = frozenset(tables).difference(used) if used else frozenset()
    ingest_export(path, config, out, forgotten, ReadOptions(skipped_tables=skipped))
    require_outcome_tables(out, config)


def labelled_shards(ingested: Path, config: IcuData) -> Iterator[Tables]:
    """Each shard with its outcomes under the task. Its only events are the rows of label files."""
    end = export_end(ingested, config.task, book_for(config))
    for _, shard in read_tables(ingested):
        yield format_of(config.source).labelled(with_export_end(shard, end), config)
