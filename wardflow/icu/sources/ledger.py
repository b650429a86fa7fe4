"""What the ICU branch remembers from one run to the next: its increments, and the stays of the last export.

The manifest stage uses it on every run, so it loads no table library.
"""

import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, flush, read_json, write_json
from wardflow.core.progress import progress

_STATE = "ledger.json"
_INCREMENTS = "increments"


class TooFew(DataRefused):
    """Nothing is wrong with the data, but there are not enough of them yet. No increment is at fault."""


class Ledger:
    """An increment is `pending` until a run is accepted with it, or `refused` because of it.

    A refused increment counts for as long as its file is in the source, so taking the file away, or
    replacing it, undoes it. Any other counts for good.
    """

    def __init__(self, folder: Path, trial: Path | None = None) -> None:
        """With a `trial` folder, all changes are written there, and `folder` is only read."""
        self._kept, self.folder = folder, trial or folder
        self.file = self.folder / _STATE
        newest = self.file if self.file.exists() else folder / _STATE
        self.exists = newest.exists()
        self._state: dict[str, Any] = {
            "increments": [],
            "current": None,
            "origin": None,
            "sizes": {},
            "stays": {},
        }
        if self.exists:
            self._state = read_json(newest)

    def save(self) -> None:
        write_json(self.file, self._state)
        for path in self.leftovers:
            shutil.rmtree(path)

    @property
    def leftovers(self) -> set[Path]:
        """Of a killed run, or read again under a new mapping."""
        return set((self.folder / _INCREMENTS).glob("*")) - set(self.increments)

    def increment(self, name: str) -> Path:
        own = self.folder / _INCREMENTS / name
        return own if own.exists() else self._kept / _INCREMENTS / name

    @property
    def increments(self) -> list[Path]:
        """Also those that do not count."""
        return [self.increment(entry["folder"]) for entry in self._state["increments"]]

    @property
    def stays(self) -> dict[str, str]:
        """The stays of the last full export that was accepted, with their patients."""
        return self._state["stays"]

    def add(
        self,
        files: Mapping[str, str],
        reading: str,
        stage: Callable[[str, Path], None],
    ) -> list[Path]:
        """Every increment that counts, oldest first, given the source's files and their hashes.

        A file that is new, or was staged under another `reading`, is staged here.
        """
        entries = self._state["increments"]
        by_hash = {entry["sha256"]: entry for entry in entries}
        delivery = max((entry["delivery"] for entry in entries), default=0) + 1
        for name in sorted(files, key=_naturally):
            if (entry := by_hash.get(files[name])) is None:
                entry = {"sha256": files[name], "delivery": delivery, "state": "pending", "folder": ""}
                entries.append(by_hash.setdefault(files[name], entry))
            if entry["folder"] != (folder := _folder(entry, reading)):
                path = self.folder / _INCREMENTS / folder
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir(parents=True)
                stage(name, path)
                flush(path)
                entry["folder"] = folder
        present = set(files.values())
        for entry in entries:
            is_gone = entry["sha256"] not in present
            if entry["state"] == "refused" and is_gone:
                entry["state"] = "withdrawn"
                progress(
                    "Warning: a refused increment has left the source, and is not used unless it returns"
                )
            elif entry["state"] == "withdrawn" and not is_gone:
                entry |= {"state": "pending", "delivery": delivery}
        counted = [entry["folder"] for entry in entries if entry["state"] != "withdrawn"]
        return [self.increment(name) for name in counted]

    def outdated(
        self, reading: str, key_of: Callable[[Path], str], paths: Iterable[Path], *, keep: bool
    ) -> list[Path]:
        """Those of `add`'s increments that today's mapping would read differently, and that have left the source.

        `key_of` an increment covers the part of the mapping that bears on its file. `keep` accepts them as they are.
        """
        entries, found = {entry["folder"]: entry for entry in self._state["increments"]}, []
        for path in paths:
            entry, key = entries[path.name], key_of(path)
            if keep or path.name == _folder(entry, reading):
                entry["key"] = key
            elif entry.get("key") != key:
                found.append(path)
        return found

    def begin(self, origin: str | None, content: str, max_lost: float) -> None:
        """Note the export of this run. `origin` is None if its stays are not to be compared with the last's."""
        self._state["current"] = origin and {"origin": digest(origin), "content": content}
        # DVC restores the stages of an export that it has seen before, so they cannot refuse it.
        if (seen := self._expected()) and (size := self._state["sizes"].get(content)) is not None:
            _refuse_loss(len(seen) - size, len(seen), max_lost)

    def check_loss(self, stays: Mapping[str, str], max_lost: float) -> None:
        expected = self._expected()
        _refuse_loss(len(expected.keys() - stays.keys()), len(expected), max_lost)

    def accept(self, stays: Mapping[str, str]) -> None:
        for entry in self._state["increments"]:
            entry["state"] = "withdrawn" if entry["state"] == "withdrawn" else "accepted"
        if current := self._state["current"]:
            self._state |= {"origin": current["origin"], "stays": dict(stays)}
            self._state["sizes"][current["content"]] = len(stays)
        self.save()

    def refuse(self) -> None:
        """Mark the latest delivery as refused, unless a run has been accepted with it."""
        pending = [entry for entry in self._state["increments"] if entry["state"] in ("pending", "refused")]
        latest = max((entry["delivery"] for entry in pending), default=None)
        for entry in pending:
            entry["state"] = "refused" if entry["delivery"] == latest else entry["state"]
        self.save()

    def write_with(self, stays: Mapping[str, str], path: Path) -> None:
        write_json(path, self._state | {"stays": stays})

    def _expected(self) -> dict[str, str]:
        current = self._state["current"]
        return self.stays if current and current["origin"] == self._state["origin"] else {}


def _folder(entry: Mapping[str, Any], reading: str) -> str:
    return digest([entry["sha256"], reading])[:24]


def _naturally(name: str) -> list[str | int]:
    """night-9 comes before night-10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]+)", name))]


def _refuse_loss(lost: int, before: int, max_lost: float) -> None:
    if lost > max_lost * before:
        raise DataRefused(
            f"The export lacks {lost:,} of the {before:,} stays of the last accepted one, over the limit of "
            f"{max_lost:.0%}. If it holds only what is new, set icu.source.mode to incremental. If the loss "
            "is meant, raise icu.source.max_lost_stays for one run."
        )
