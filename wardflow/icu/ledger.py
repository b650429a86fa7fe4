"""What the ICU branch remembers from one run to the next: its increments, and the stays of the last export."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.errors import DataRefused
from wardflow.files import digest, flush, read_json, replacing, write_json
from wardflow.forgotten import Forgotten
from wardflow.icu import tables
from wardflow.icu.exports.layout import Layout
from wardflow.icu.exports.staging import Part, data_files, drop_people, people, stage_file
from wardflow.icu.ingest import read_set_aside
from wardflow.manifest import Source
from wardflow.progress import progress

_STATE = "ledger.json"
_SEEN = "seen.parquet"
_INCREMENTS = "increments"
_NO_STAY_YET = "patient "
"""Starts the id under which `identities` lists the rows that name a patient and no stay."""


class Ledger:
    """An increment is `pending` until a run is accepted with it, or `refused` because of it.

    A refused increment counts for as long as its file is in the source, so taking the file away, or
    replacing it, undoes it. Any other counts for good.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.exists = (folder / _STATE).exists()
        self._state: dict[str, Any] = {"increments": [], "current": None, "origin": None, "sizes": {}}
        if self.exists:
            self._state = read_json(folder / _STATE)

    def save(self) -> None:
        write_json(self.folder / _STATE, self._state)
        listed = {entry["folder"] for entry in self._state["increments"]}
        for path in (self.folder / _INCREMENTS).glob("*"):
            if path.name not in listed:  # of a killed run, or read again under a new mapping
                shutil.rmtree(path)

    def part(self, name: str, night: int = 0) -> Part:
        return Part(self.folder / _INCREMENTS / name, night)

    def take_in(
        self,
        source: Source,
        layout: Layout,
        forgotten: Forgotten,
        quarantine: Path,
        trial: Path | None = None,
    ) -> list[Part]:
        """Every increment that counts, oldest first. New files are staged here, or in `trial` for a dry run."""
        entries = self._state["increments"]
        by_hash, staged = {entry["sha256"]: entry for entry in entries}, {}
        delivery = max((entry["delivery"] for entry in entries), default=0) + 1
        for name in sorted(data_files(source, layout), key=_naturally):
            entry = by_hash.get(source.hashes[name])
            if entry is None:
                entry = {
                    "sha256": source.hashes[name],
                    "delivery": delivery,
                    "state": "pending",
                    "folder": "",
                }
                entries.append(by_hash.setdefault(source.hashes[name], entry))
            if entry["folder"] != (folder := digest([entry["sha256"], layout.key])[:24]):
                staged[folder] = path = trial / folder if trial else self.part(folder).folder
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir(parents=True)
                stage_file(source, name, layout, forgotten, quarantine, path)
                flush(path)
                entry["folder"] = folder
        present = set(source.hashes.values())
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
        return [Part(staged.get(name, self.part(name).folder), night) for night, name in enumerate(counted)]

    def begin(self, origin: str | None, content: str, max_lost: float) -> None:
        """Note the export of this run. `origin` is None if its stays are not to be compared with the last's."""
        self._state["current"] = origin and {"origin": digest(origin), "content": content}
        # DVC restores the stages of an export that it has seen before, so they cannot refuse it.
        if len(seen := self._seen()) and (size := self._state["sizes"].get(content)) is not None:
            _refuse_loss(len(seen) - size, len(seen), max_lost)

    def check_loss(self, ingested: Path, max_lost: float) -> None:
        if len(seen := self._seen()):
            found = pd.Index(_stays(ingested)["stay_id"]).unique()
            _refuse_loss(int((found.get_indexer(seen["stay_id"]) < 0).sum()), len(seen), max_lost)

    def accept(self, ingested: Path) -> None:
        for entry in self._state["increments"]:
            entry["state"] = "withdrawn" if entry["state"] == "withdrawn" else "accepted"
        if current := self._state["current"]:
            stays = _stays(ingested)
            self._write_seen(stays)
            self._state["origin"], self._state["sizes"][current["content"]] = current["origin"], len(stays)
        self.save()

    def refuse(self) -> None:
        """Blame the latest delivery, unless a run has been accepted with it."""
        pending = [entry for entry in self._state["increments"] if entry["state"] in ("pending", "refused")]
        latest = max((entry["delivery"] for entry in pending), default=None)
        for entry in pending:
            entry["state"] = "refused" if entry["delivery"] == latest else entry["state"]
        self.save()

    def identities(self) -> Iterator[tuple[str, str | None]]:
        """Each id with its patient."""
        if (self.folder / _SEEN).exists():
            yield from pd.read_parquet(self.folder / _SEEN).itertuples(index=False, name=None)
        pairs = set().union(*(people(self.part(entry["folder"])) for entry in self._state["increments"]))
        owned = {stay for stay, patient in pairs if patient}
        for stay, patient in pairs:
            if patient or stay not in owned:
                yield stay or f"{_NO_STAY_YET}{patient}", patient or stay

    def drop(self, ids: set[str]) -> None:
        patients = {patient for name, patient in self.identities() if name in ids and patient}
        if (self.folder / _SEEN).exists():
            seen = pd.read_parquet(self.folder / _SEEN)
            if (is_gone := seen["stay_id"].isin(ids)).any():
                self._write_seen(seen[~is_gone])
        parts = [self.part(entry["folder"]) for entry in self._state["increments"]]
        for part in parts:
            drop_people(part, ids, patients)

    def _seen(self) -> pd.DataFrame:
        current, path = self._state["current"], self.folder / _SEEN
        is_same_source = current and current["origin"] == self._state["origin"] and path.exists()
        return pd.read_parquet(path) if is_same_source else pd.DataFrame()

    def _write_seen(self, stays: pd.DataFrame) -> None:
        with replacing(self.folder / _SEEN) as draft:
            stays.to_parquet(draft, index=False)


def _naturally(name: str) -> list[str | int]:
    """night-9 comes before night-10."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]+)", name))]


def _stays(ingested: Path) -> pd.DataFrame:
    found = [(entry.stay_id, entry.patient_id or entry.stay_id) for entry in read_set_aside(ingested)]
    for shard in tables.read_shard_names(ingested):
        stays = tables.read_table(ingested, "stays", shard)
        found += zip(stays["stay_id"].to_pylist(), stays["patient_id"].to_pylist(), strict=True)
    return pd.DataFrame(found, columns=["stay_id", "patient_id"], dtype="str")


def _refuse_loss(lost: int, before: int, max_lost: float) -> None:
    if lost > max_lost * before:
        raise DataRefused(
            f"The export lacks {lost:,} of the {before:,} stays of the last accepted one, over the limit of "
            f"{max_lost:.0%}. If it holds only what is new, set icu.source.mode to incremental. If the loss "
            "is meant, raise icu.source.max_lost_stays for one run."
        )
