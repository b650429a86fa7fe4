"""Finding the stays among an export's files, and reading them a shard at a time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source, read_ahead
from wardflow.core.sharding import cut
from wardflow.icu.sources.accounts import SET_ASIDE, Accounts
from wardflow.icu.sources.set_aside import SetAside
from wardflow.icu.sources.stay_files.parsing import StayFiles, stay_id
from wardflow.icu.sources.tables import Tables
from wardflow.tabular.delimited import Rows, split_rows
from wardflow.tabular.errors import RAGGED_ROW, UnreadableTable, WrongEncoding

MAX_FILE_BYTES = 16 * 2**20
MAX_SHARD_BYTES = 16 * 2**20
TWO_VERSIONS = "files with the same name hold different rows"

_TEXT_SUFFIXES = (".psv", ".csv", ".tsv", ".txt")
_UNDECODED_BYTE = re.compile(r"[\udc80-\udcff]")
_LIKE_AN_ID = re.compile(r"[A-Za-z]{0,2}\d+")


@dataclass(frozen=True)
class Listing:
    """An export's files by role. Each stay is in `shards` or in `set_aside`, once."""

    shards: list[list[str]]
    set_aside: list[SetAside]
    outcomes: list[str]
    copies: list[str]  # files that another of the same name holds in full
    ignored: list[str]


def list_files(source: Source, form: StayFiles) -> Listing:
    by_id, outcomes, ignored = defaultdict(list), [], []
    for name in source.names:
        is_text = name.lower().endswith(_TEXT_SUFFIXES)
        if is_text and form.outcome_files and form.outcome_files.matches(name):
            outcomes.append(name)
        elif len(source.hashes) == 1 or (is_text and _is_stay(source, form, name)):
            by_id[stay_id(name)].append(name)
        else:
            ignored.append(name)
    if not by_id:
        raise DataRefused(
            f"None of the source's {len(source.hashes):,} files is a {form.name} stay ({form.suffix}). "
            "Check the path and the format, and unpack any archive."
        )
    chosen, set_aside, copies = [], [], []
    for stay, names in by_id.items():
        if _UNDECODED_BYTE.search(path := "; ".join(names)):
            set_aside.append(SetAside(ascii(stay)[1:-1], ascii(path)[1:-1], "the file's path is not UTF-8"))
        elif (fullest := _fullest(source, form, names)) is None:
            set_aside.append(SetAside(stay, names[0], TWO_VERSIONS, path))
        else:
            chosen.append(fullest)
            copies += [name for name in names if name != fullest]
    # In the order of their paths, a new folder's stays and higher ids come after the old ones.
    chosen.sort()
    sizes = list(map(source.size, chosen))
    shards = [chosen[part] for part in cut(chosen, sizes, MAX_SHARD_BYTES)]
    return Listing(shards, set_aside, outcomes, copies, ignored)


def read_shard(
    source: Source, form: StayFiles, names: Sequence[str]
) -> tuple[Tables, list[SetAside], Accounts]:
    """The tables of the files that can be read, the others with their reasons, and what became of the rows."""
    set_aside, readable, accounts = [], {}, Accounts()
    for name in read_ahead(source.root, names):
        try:
            readable[name] = _rows(source, form, name)
        except UnreadableTable as error:
            set_aside.append(SetAside(stay_id(name), name, error.reason, str(error)))
    if not readable:
        return form.no_stays(), set_aside, accounts
    names = list(readable)
    batch = form.parse(names, list(readable.values()))
    keep = np.ones(len(names), dtype=bool)
    for reason, files in batch.faults:
        for file in np.unique(files[keep[files]]):
            set_aside.append(SetAside(stay_id(names[file]), names[file], reason))
        keep[files] = False
    account = accounts["stay files"]
    account.read = sum(len(rows.lines) for rows in readable.values())
    account.judge(len(batch.file_of_row), {SET_ASIDE: ~keep[batch.file_of_row], **batch.left_out})
    return batch.tables.only(keep), set_aside, accounts


def _rows(source: Source, form: StayFiles, name: str) -> Rows:
    if source.size(name) > MAX_FILE_BYTES:
        raise UnreadableTable(f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        data = source.read(name)
    except OSError:
        raise UnreadableTable("the file cannot be opened") from None
    return split_rows(data, form.encoding, form.keys + form.columns, form.optional)


def _is_stay(source: Source, form: StayFiles, name: str) -> bool:
    """A file named like a stay is one, however broken. A licence or a list of checksums is not."""
    if name.lower().endswith(".psv") or _LIKE_AN_ID.fullmatch(stay_id(name)):
        return True
    try:
        _rows(source, replace(form, columns=()), name)
    except WrongEncoding:
        return all(key.lower().encode() in source.read(name).lower() for key in form.keys)
    except UnreadableTable as error:
        return error.reason == RAGGED_ROW  # which is found only under the right header
    return True


def _fullest(source: Source, form: StayFiles, names: list[str]) -> str | None:
    """Of files with one stay id, the one that begins with each of the others: the latest extract."""
    if len({source.hashes[name] for name in names}) == 1:
        return names[0]
    try:
        versions = {name: _cells(_rows(source, form, name)) for name in names}
    except UnreadableTable:
        return None
    longest = max(names, key=lambda name: len(versions[name]))
    return longest if all(rows == versions[longest][: len(rows)] for rows in versions.values()) else None


def _cells(rows: Rows) -> list[Sequence[str]]:
    return [rows.names, *(line.split(rows.separator) for line in rows.lines)]
