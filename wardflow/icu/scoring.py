"""Grids for an export that is to be scored: the training code, without its floors and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wardflow.config.icu_data import IcuData
from wardflow.icu.formats.catalog import format_of
from wardflow.icu.grid import GridSpec, ScoringBatch
from wardflow.icu.gridding import build_grid, build_grids
from wardflow.icu.masking import mask
from wardflow.icu.stay_files import SetAside, list_files, read_shard
from wardflow.icu.tables import OUTCOMES, build_table
from wardflow.manifest import Source


def grids_for_scoring(path: Path, config: IcuData, spec: GridSpec) -> Iterator[ScoringBatch]:
    """Every stay of a file or folder, in a grid or among the unreadable.

    `config` says how to read the files. Variables, ranges and delays come from `spec`, the model's own.
    """
    source, form = Source.scan(path), format_of(config.source)
    listing = list_files(source, form)
    unreadable = list(listing.set_aside)
    for names in listing.shards:
        tables, set_aside = read_shard(source, form, names)
        unreadable += set_aside
        unlabelled = replace(tables, outcomes=build_table(OUTCOMES, len(tables.stays)))
        for grid in build_grids(mask(unlabelled, spec), spec):
            yield ScoringBatch(grid, _reasons(unreadable))
            unreadable = []
    if unreadable:
        yield ScoringBatch(build_grid(mask(form.no_stays(), spec), spec), _reasons(unreadable))


def _reasons(set_aside: Sequence[SetAside]) -> list[tuple[str, str]]:
    return [(entry.stay_id, entry.reason) for entry in set_aside]
