"""Every score that was given out, with the inputs that replay it.

A call of `score` adds one batch to a hash chain. A batch is named for its place in the chain and for its content,
and lies in one of three places:

    data/predictions/recent/000000131.tar.zst     an archive of one batch
    data/predictions/packs/000000065.tar.zst      an archive of many older ones, which stores their repeats once
    data/predictions/000000012-3f9a…/             a folder: a batch too large for an archive, or of release 0.1.0

A prediction's id is its batch's content name and its row.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from heapq import merge
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from wardflow.core import journal
from wardflow.core.errors import Busy, ConfigError, VerificationFailed
from wardflow.core.files import FORMAT_VERSION, digest, hash_tree, sync
from wardflow.core.locks import hold
from wardflow.core.processes import account
from wardflow.core.workspace import Workspace
from wardflow.registry.log_archive import (
    ARCHIVE_NAME,
    archive_name,
    fits_archive,
    plain_content,
    read_archive,
    read_links,
    write_archive,
)
from wardflow.registry.logged_batch import (
    BATCH_NAME,
    ENTRY,
    INPUTS,
    SCORES,
    Batch,
    BatchEntry,
    BatchFacts,
    Link,
    batch_name,
    entry_hash,
    hashes,
    json_text,
    number_of,
)

if TYPE_CHECKING:
    import pandas as pd

HEAD, RECENT, PACKS = "head.json", "recent", "packs"
WAIT_S = 600
PACK_BATCHES, PACK_BYTES, MOST_PACK_BATCHES = 64, 4 * 2**20, 512
"""A pack waits for so many batches and bytes, or for the most batches. Each pack stores its open stays anew, so
calls for single beds need far more in one than calls for a ward do."""
KEPT_RECENT = 16
"""So many of the newest batches are never packed. `append` finds the chain's end, and a repeated call, among them."""


class LogHead(TypedDict):
    batches: int
    hash: str | None


class PredictionLog:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.folder = workspace.data / "predictions"

    def append(self, draft: Path, facts: BatchFacts, history_entries: int) -> str:
        """Log a folder of scores and inputs, unless it repeats a recent batch. Returns its content name.

        The batch is on disk when this returns. `draft` lies in a folder of `Workspace.scratch`.
        """
        content = plain_content(draft) if fits_archive(draft) else None
        files = hash_tree(draft) if content is None else hashes(content)
        inputs = digest({name.removeprefix(f"{INPUTS}/"): files[name] for name in files if name != SCORES})
        batch = digest([{**facts, "input_sha256": inputs}, files[SCORES]])[:16]
        with hold(self.workspace, "predictions", WAIT_S):
            names = self._names(RECENT)
            recent = [self.folder / RECENT / name for name in names[-KEPT_RECENT:]]
            if _holding(batch, self._listed("") if content is None else recent):
                return batch
            last = self._end(recent, draft.parent)
            entry: BatchEntry = {
                "format_version": FORMAT_VERSION,
                "number": last["batches"] + 1,
                "batch": batch,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "account": account(),
                **facts,
                "input_sha256": inputs,
                "history_entries": history_entries,
                "files": files,
                "previous": last["hash"],
                "hash": "",
            }
            entry["hash"] = entry_hash(entry)
            if content is None:
                self._add_folder(entry, draft)
            else:
                self._add_archive(entry, content, draft.parent)
        if (waiting := len(names) + 1 - KEPT_RECENT) > 0 and waiting % PACK_BATCHES == 0:
            self._pack(draft.parent)
        return batch

    def unmoved(self) -> AbstractContextManager[None]:
        """While this is held, batches may be added but none is packed, so the files of `places` stay."""
        return hold(self.workspace, "packs", WAIT_S, shared=True)

    def places(self) -> list[Path]:
        """The folders and archives that hold batches, by their first."""
        return sorted(chain(*map(self._listed, ("", PACKS, RECENT))), key=lambda place: place.name)

    def links(self) -> list[Link]:
        """The chain, oldest first."""
        with self.unmoved():
            return _in_order(self.places())

    def names(self) -> list[str]:
        """The batches' names, oldest first."""
        with self.unmoved():
            return sorted(name for place in self.places() for name in _names_in(place))

    def head(self) -> LogHead:
        with self.unmoved():
            return self._head()

    def batches(self) -> Iterator[Batch]:
        """Every batch, oldest first but for a folder, which follows a pack that spans it."""
        with self.unmoved():
            for place in self.places():
                yield from batches_in(place)

    def batch(self, name: str) -> Batch | None:
        """The batch of that name, if there is one."""
        with self.unmoved():
            archives = [*self._listed(PACKS), *self._listed(RECENT)]
            if (self.folder / name).is_dir():
                return Batch(name, self.folder / name)
            before = [place for place in archives if place.name[:9] <= name[:9]]
            return next(
                (one for place in before[-1:] for one in read_archive(place) if one.name == name), None
            )

    def entry(self, name: str) -> BatchEntry:
        """A batch's record. Raises VerificationFailed unless it is as it was sealed."""
        if not (batch := self.batch(name)):
            raise VerificationFailed(f"data/predictions/{name} was removed")
        return batch.entry

    def find(self, prediction_id: str) -> tuple[Batch, int]:
        """The first batch that holds a prediction, and its row."""
        match = re.fullmatch(r"([0-9a-f]{16})-([0-9]{1,12})", prediction_id.strip().lower())
        with self.unmoved():
            name = match and _holding(match[1], self.places())
            if not (match and name and (batch := self.batch(name))):
                self.links()  # A damaged archive may hide it.
                raise ConfigError(
                    "No logged prediction has that id. Copy it whole from the prediction_id column."
                )
        return batch, int(match[2])

    def find_new(self, prediction_id: str) -> Batch:
        """The batch of a prediction that was just given, found without a look at the older ones."""
        with self.unmoved():
            name = _holding(prediction_id[:16], self._listed(RECENT)[::-1])
            return (self.batch(name) if name else None) or self.find(prediction_id)[0]

    @contextmanager
    def inputs(self, batch: Batch) -> Iterator[Path]:
        """A batch's ingested folder, to be read. That of an archive lies in a private folder meanwhile."""
        if batch.content is None:
            yield batch.place / INPUTS
            return
        room = None
        if os.access(self.workspace.root, os.W_OK):  # An auditor's read-only copy uses TMPDIR.
            (room := self.workspace.data / "scratch").mkdir(exist_ok=True)
            self.workspace.hand_over(room)
        with TemporaryDirectory(dir=room) as folder:
            for name, data in batch.content.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(data)
            yield Path(folder, INPUTS)

    def scores(self, model: str, amendments: dict[str, str]) -> Iterator[tuple[BatchEntry, "pd.DataFrame"]]:
        """Each call that a version such as icu@3 answered, oldest first, with its scores as they were given.

        `amendments` are the registry's. Raises VerificationFailed if the chain or those scores were changed.
        """
        import pandas as pd

        with self.unmoved():
            places, head = self._snapshot()
            held = {place: links_in(place) for place in places}
            links = sorted(chain(*held.values()), key=lambda link: link["name"])
            if fault := next(self._chain_faults(links, set(), head), None):
                raise VerificationFailed(f"The prediction log is not whole: {fault}.")
            wanted = [place for place in places if any(link["model"] == model for link in held[place])]
            folders = (Batch(place.name, place) for place in wanted if place.is_dir())
            archived = (one for place in wanted if place.is_file() for one in read_archive(place))
            for batch in merge(folders, archived, key=lambda one: one.name):
                if batch.entry["model"] == model:
                    is_as_sealed = batch.sha256(SCORES) == batch.entry["files"][SCORES]
                    if not is_as_sealed and (faults := batch.faults(amendments)):
                        raise VerificationFailed(f"The prediction log is not whole: {faults[0]}.")
                    yield batch.entry, pd.read_parquet(batch.scores())

    def verify(self, amendments: dict[str, str]) -> tuple[list[str], int]:
        """All that was changed, removed or added, other than by `forget`; and the number of batches checked."""
        faults, links, damaged = list[str](), list[Link](), set[int]()
        with self.unmoved():
            places, head = self._snapshot()
            for place in places:
                try:
                    for batch in batches_in(place):
                        links.append(batch.link)
                        faults += batch.faults(amendments)
                except VerificationFailed as error:
                    faults.append(str(error))
                    damaged.add(number_of(place.name))
                    with suppress(VerificationFailed):
                        damaged.update(map(number_of, _names_in(place)))
        links.sort(key=lambda link: link["name"])
        return [*faults, *self._chain_faults(links, damaged, head)], len(links)

    def _listed(self, below: str) -> list[Path]:
        return [self.folder / below / name for name in self._names(below)]

    def _names(self, below: str) -> list[str]:
        journal.recover(self.workspace)
        return list(filter((ARCHIVE_NAME if below else BATCH_NAME).fullmatch, _listing(self.folder / below)))

    def _head(self) -> LogHead:
        newest = chain(*(self._listed(below)[-1:] for below in ("", PACKS, RECENT)))
        return _head_of(_in_order(list(newest)))

    def _written_head(self) -> str:
        path = self.folder / HEAD
        return path.read_bytes().decode(errors="replace") if path.exists() else json_text(_head_of([]))

    def _snapshot(self) -> tuple[list[Path], str]:
        """The places and the text of head.json, between two appends."""
        with hold(self.workspace, "predictions", WAIT_S):
            return self.places(), self._written_head()

    def _end(self, recent: Sequence[Path], scratch: Path) -> LogHead:
        """Where the chain goes on. Batches that were removed from its end leave a gap, which stays to be seen."""
        written = _parsed_head(self._written_head())
        is_last = written["batches"] and recent and number_of(recent[-1].name) >= written["batches"]
        found = _head_of(read_links(recent[-1])) if is_last else self._head()
        if found["batches"] < written["batches"]:
            return written
        if found != written:  # A crash left the head one behind, and another must not leave it two.
            self._write_head(found, scratch)
        return found

    def _add_folder(self, entry: BatchEntry, draft: Path) -> None:
        (draft / ENTRY).write_text(json_text(entry))
        (head := draft.with_name(HEAD)).write_text(
            json_text({"batches": entry["number"], "hash": entry["hash"]})
        )
        journal.commit(self.workspace, {self.folder / batch_name(entry): draft, self.folder / HEAD: head})

    def _add_archive(self, entry: BatchEntry, content: Mapping[str, bytes], scratch: Path) -> None:
        """One rename commits the batch. The head follows."""
        place = self.folder / RECENT / archive_name(entry["number"])
        batch = Batch(batch_name(entry), place, {ENTRY: json_text(entry).encode(), **content})
        write_archive(draft := scratch / place.name, [batch], is_pack=False)
        if not place.parent.exists():
            place.parent.mkdir(parents=True)
            self.workspace.hand_over(self.folder, place.parent)
            sync(self.folder, self.folder.parent)
        self._put(draft, place)
        self._write_head(_head_of([batch.link]), scratch)

    def _write_head(self, head: LogHead, scratch: Path) -> None:
        (scratch / HEAD).write_text(json_text(head))
        self._put(scratch / HEAD, self.folder / HEAD)

    def _put(self, draft: Path, place: Path) -> None:
        self.workspace.hand_over(draft)
        sync(draft)
        draft.replace(place)
        sync(place.parent)

    def _pack(self, scratch: Path) -> None:
        """Join the oldest recent archives into one, while others go on appending.

        If the log is being read, a later call does it. A damaged archive is left for `audit verify` to name.
        """
        with suppress(Busy, VerificationFailed), hold(self.workspace, "packs", 0):
            oldest = self._listed(RECENT)[:-KEPT_RECENT][:MOST_PACK_BATCHES]
            is_enough = len(oldest) == MOST_PACK_BATCHES or sum(map(os.path.getsize, oldest)) >= PACK_BYTES
            if len(oldest) >= PACK_BATCHES and is_enough:
                write_archive(
                    draft := scratch / PACKS, chain.from_iterable(map(read_archive, oldest)), is_pack=True
                )
                (self.folder / PACKS).mkdir(exist_ok=True)
                self.workspace.hand_over(self.folder / PACKS)
                sync(self.folder)
                with hold(self.workspace, "predictions", WAIT_S):
                    journal.commit(self.workspace, {self.folder / PACKS / oldest[0].name: draft}, oldest)

    def _chain_faults(self, links: Sequence[Link], damaged: set[int], head: str) -> Iterator[str]:
        """What is missing from the chain or foreign to it. `damaged` numbers batches that cannot be read."""
        sealed = {0: None} | {number_of(link["name"]): link["hash"] for link in links}
        present, seen = sealed.keys() | damaged, set()
        for link in links:
            if (number := number_of(link["name"])) in seen:
                yield f"a second batch {number} was added to data/predictions"
            elif sealed.get(number - 1, link["previous"]) != link["previous"]:
                yield f"the batch before data/predictions/{link['name']} was replaced"
            seen.add(number)
        newest = max(*present, _parsed_head(head)["batches"])
        for number in sorted(present):
            if number + 1 not in present and number < newest:
                yield f"batch {number + 1} of data/predictions, in {archive_name(number + 1)} or a folder, was removed"
        # A crash can leave the head one batch behind; it is never ahead.
        if head not in (json_text(_head_of(links)), json_text(_head_of(links[:-1]))):
            yield f"data/predictions/{HEAD} does not match the log: it was changed, or the newest batch was removed"
        for below, pattern in (("", BATCH_NAME), (RECENT, ARCHIVE_NAME), (PACKS, ARCHIVE_NAME)):
            for name in _listing(self.folder / below):
                if not (pattern.fullmatch(name) or (not below and _is_own(name))):
                    yield f"{Path('data/predictions', below, name)} was added"


def batches_in(place: Path) -> Iterator[Batch]:
    """The batches of a folder or archive of the log."""
    return read_archive(place) if ARCHIVE_NAME.fullmatch(place.name) else iter([Batch(place.name, place)])


def links_in(place: Path) -> list[Link]:
    return read_links(place) if ARCHIVE_NAME.fullmatch(place.name) else [Batch(place.name, place).link]


def _names_in(place: Path) -> list[str]:
    return (
        [link["name"] for link in read_links(place)] if ARCHIVE_NAME.fullmatch(place.name) else [place.name]
    )


def _in_order(places: Sequence[Path]) -> list[Link]:
    return sorted((link for place in places for link in links_in(place)), key=lambda link: link["name"])


def _holding(batch: str, places: Sequence[Path]) -> str | None:
    """The name of the first batch in these places that has this content name. Damaged archives are passed over."""
    for place in places:
        with suppress(VerificationFailed):
            if name := next((name for name in _names_in(place) if name.endswith(batch)), None):
                return name
    return None


def _head_of(links: Sequence[Link]) -> LogHead:
    if not links:
        return {"batches": 0, "hash": None}
    return {"batches": number_of(links[-1]["name"]), "hash": links[-1]["hash"]}


def _parsed_head(text: str) -> LogHead:
    """A head.json that cannot be read says nothing."""
    with suppress(ValueError, KeyError, TypeError):
        head = json.loads(text)
        return {"batches": int(head["batches"]), "hash": head["hash"]}
    return _head_of([])


def _listing(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if folder.exists() else []


def _is_own(name: str) -> bool:
    return name in (HEAD, RECENT, PACKS) or name.endswith(".tmp")
