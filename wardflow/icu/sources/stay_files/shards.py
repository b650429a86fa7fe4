"""From a file per stay to shards of the three tables."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from wardflow.core.errors import DataRefused
from wardflow.core.files import write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.progress import tally
from wardflow.core.sharding import shard_name
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.icu.results.data import IcuIngest
from wardflow.icu.sources import tables
from wardflow.icu.sources.set_aside import FILES, SetAside, read_set_aside
from wardflow.icu.sources.stay_files.listing import Listing, list_files, read_shard
from wardflow.icu.sources.stay_files.parsing import StayFiles, stay_id


def write_shards(
    source: Source, form: StayFiles, store: Store, out: Path, forgotten: Forgotten, *, labels: bool
) -> None:
    """Write the tables. A shard whose files have not changed is copied from the store, not parsed again."""
    source = _without(source, forgotten)
    listing = list_files(source, form)
    outcomes_of = _read_outcomes(source, form, listing) if labels else None
    shards, set_aside = [shard_name(names[0]) for names in listing.shards], list(listing.set_aside)
    done, total = 0, sum(map(len, listing.shards))
    if labels or len(shards) != 1:
        parsed = _through_store(source, form, listing.shards, store, out)
    else:  # A few stays to score: a store would only be in the way.
        parsed = iter([_parse(source, form, listing.shards[0], out)])
    for names, shard, unreadable in zip(listing.shards, shards, parsed, strict=True):
        if outcomes_of:
            ids = tables.read_table(out, "stays", shard)["stay_id"].to_pylist()
            tables.write_table(tables.table_path(out, "outcomes", shard), outcomes_of(ids))
        set_aside += unreadable
        done += len(names)
        tally("Read", done, total, "stays")
    tables.write_shard_names(out, shards)
    write_json(
        out / FILES, {"set_aside": sorted(set_aside), "copies": listing.copies, "ignored": listing.ignored}
    )
    summary: IcuIngest = {
        "format": form.name,
        "files": len(source.hashes),
        "copies": len(listing.copies),
        "ignored": len(listing.ignored),
    }
    write_summary(out, summary)


def _without(source: Source, forgotten: Forgotten) -> Source:
    if not forgotten:
        return source
    ids = {name: stay_id(name) for name in source.names}
    kept = (name for name, stay in ids.items() if not forgotten.covers("icu", stay, stay))
    return Source(source.root, {name: source.hashes[name] for name in kept}).without(forgotten)


def _through_store(
    source: Source, form: StayFiles, shards: list[list[str]], store: Store, out: Path
) -> Iterator[list[SetAside]]:
    def build(names: list[str], folder: Path) -> None:
        write_json(folder / FILES, {"set_aside": _parse(source, form, names, folder)})

    for folder in store.cached_each(
        (
            [form.name, form.columns, form.encoding.name, [(name, source.hashes[name]) for name in names]],
            partial(build, names),
        )
        for names in shards
    ):
        shutil.copytree(folder, out, ignore=shutil.ignore_patterns(FILES), dirs_exist_ok=True)
        yield read_set_aside(folder)


def _parse(source: Source, form: StayFiles, names: Sequence[str], folder: Path) -> list[SetAside]:
    parsed, set_aside = read_shard(source, form, names)
    tables.write_tables(folder, shard_name(names[0]), parsed)
    return set_aside


def _read_outcomes(
    source: Source, form: StayFiles, listing: Listing
) -> Callable[[Sequence[str]], pa.Table] | None:
    """Outcome files are joined after the store, so that a new one parses no stay again."""
    if form.outcome_files is None:
        return None
    try:
        return form.outcome_files.read({name: source.read(name) for name in listing.outcomes}, form.encoding)
    except OSError:
        raise DataRefused("An outcome file cannot be opened. Check its permissions.") from None
