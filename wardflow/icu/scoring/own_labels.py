"""A later export's outcomes under the task that a version was trained for, whatever params.yaml says today."""

from collections.abc import Iterator
from pathlib import Path

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.icu.config import IcuData
from wardflow.icu.data.spec import book_for
from wardflow.icu.grid import GridSpec
from wardflow.icu.outcomes.surroundings import Surroundings
from wardflow.icu.rules.language import Rule
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.export_files import ingest_export
from wardflow.icu.sources.interface import ReadOptions
from wardflow.icu.sources.stored import require_outcome_tables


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


def labelled_shards(ingested: Path, config: IcuData) -> Iterator[tables.Tables]:
    """Each shard with its outcomes under the task. Its only events are the rows of label files."""
    around = Surroundings.read(ingested, config.task, book_for(config))
    for _, shard in tables.read_tables(ingested):
        yield format_of(config.source).labelled(around.added_to(shard), config)


def rule_notes(ingested: Path, config: IcuData) -> list[str]:
    """Raises DataRefused if the export lacks what a rule cannot do without, since no stay could be a case."""
    if not (conditions := config.task.conditions):
        return []
    book, present = book_for(config), set[str]()
    for shard in tables.read_shard_names(ingested):
        events = tables.read_table(ingested, "events", shard, ["variable", "absent_reason"])
        present.update(events.filter(events["absent_reason"].is_null())["variable"].to_pandas().unique())
        stays = tables.read_table(ingested, "stays", shard)
        present.update(name for name in stays.column_names if stays[name].null_count < len(stays))
        if tables.DATED_FACTS in stays.column_names:
            present.update(tables.dated_facts(stays)["name"].unique().to_pylist())
    if essential := book.lacking(Rule(all=conditions), present):
        raise DataRefused(
            f"No stay has a usable value of {', '.join(essential)}, so none could have the outcome. Export them "
            "and give their codes under icu.variables."
        )
    absent = ", ".join(name for name in book.parts_of(conditions) if name not in present)
    return [
        f"No stay has a usable value of {absent}. The outcome goes by its other parts, and may miss cases."
    ] * bool(absent)
