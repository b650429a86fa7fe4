"""From a file per stay to shards of the three tables."""

import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.progress import tally
from wardflow.core.sharding import shard_name
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.icu.results.data import IcuIngest
from wardflow.icu.sources import tables
from wardflow.icu.sources.accounts import REPEATED, SET_ASIDE, Account, Accounts
from wardflow.icu.sources.set_aside import FILES, SetAside
from wardflow.icu.sources.stay_files.listing import Listing, list_files, read_shard
from wardflow.icu.sources.stay_files.parsing import Recorded, StayFiles, stay_id


def write_shards(
    source: Source, form: StayFiles, store: Store, out: Path, forgotten: Forgotten, *, labels: bool
) -> None:
    """Write the tables. A shard whose files have not changed is copied from the store, not parsed again."""
    source = _without(source, forgotten)
    listing = list_files(source, form)
    recorded = _read_outcomes(source, form, listing) if labels else None
    shards, set_aside = [shard_name(names[0]) for names in listing.shards], list(listing.set_aside)
    accounts, kept = Accounts(), list[str]()
    done, total = 0, sum(map(len, listing.shards))
    if labels or len(shards) != 1:
        parsed = _through_store(source, form, listing.shards, store, out)
    else:  # A few stays to score: a store would only be in the way.
        parsed = iter([_parse(source, form, listing.shards[0], out)])
    for names, shard, notes in zip(listing.shards, shards, parsed, strict=True):
        if recorded:
            ids = tables.read_table(out, "stays", shard)["stay_id"].to_pylist()
            tables.write_table(tables.table_path(out, "outcomes", shard), recorded.outcomes_of(ids))
            kept += ids
        set_aside += [SetAside(*entry) for entry in notes["set_aside"]]
        accounts.add(notes["accounts"])
        done += len(names)
        tally("Read", done, total, "stays")
    tables.write_shard_names(out, shards)
    if recorded:
        _count_outcomes(accounts["outcome files"], pd.Index(recorded.stay_ids), kept, set_aside)
    unused = {"set_aside": sorted(set_aside), "copies": listing.copies, "ignored": listing.ignored}
    write_json(out / FILES, {**unused, "accounts": accounts.to_dict()})
    summary: IcuIngest = {
        "format": form.name,
        "files": len(source.hashes),
        "copies": len(listing.copies),
        "ignored": len(listing.ignored),
    }
    write_summary(out, summary)


def _count_outcomes(account: Account, rows: pd.Index, kept: list[str], set_aside: list[SetAside]) -> None:
    """`rows` has each row's stay id."""
    account.read, is_aside = len(rows), rows.isin([entry.stay_id for entry in set_aside])
    account.judge(
        len(rows), {SET_ASIDE: is_aside, tables.NO_STAY: ~rows.isin(kept), REPEATED: rows.duplicated()}
    )


def _without(source: Source, forgotten: Forgotten) -> Source:
    if not forgotten:
        return source
    ids = {name: stay_id(name) for name in source.names}
    kept = (name for name, stay in ids.items() if not forgotten.covers("icu", stay, stay))
    return Source(source.root, {name: source.hashes[name] for name in kept}).without(forgotten)


def _through_store(
    source: Source, form: StayFiles, shards: list[list[str]], store: Store, out: Path
) -> Iterator[dict[str, Any]]:
    def build(names: list[str], folder: Path) -> None:
        write_json(folder / FILES, _parse(source, form, names, folder))

    for folder in store.cached_each(
        (
            [form.name, form.columns, form.encoding.name, [(name, source.hashes[name]) for name in names]],
            partial(build, names),
        )
        for names in shards
    ):
        shutil.copytree(folder, out, ignore=shutil.ignore_patterns(FILES), dirs_exist_ok=True)
        yield read_json(folder / FILES)


def _parse(source: Source, form: StayFiles, names: Sequence[str], folder: Path) -> dict[str, Any]:
    """Write a shard, and return the stays that it `set_aside` and its `accounts`."""
    parsed, set_aside, accounts = read_shard(source, form, names)
    tables.write_tables(folder, shard_name(names[0]), parsed)
    return {"set_aside": set_aside, "accounts": accounts.to_dict()}


def _read_outcomes(source: Source, form: StayFiles, listing: Listing) -> Recorded | None:
    """Outcome files are joined after the store, so that a new one parses no stay again."""
    if form.outcome_files is None:
        return None
    try:
        return form.outcome_files.read({name: source.read(name) for name in listing.outcomes}, form.encoding)
    except OSError:
        raise DataRefused("An outcome file cannot be opened. Check its permissions.") from None
