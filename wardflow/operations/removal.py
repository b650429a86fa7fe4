"""Authorised removals: a version's data, or a patient from everything. Both leave a history entry."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from wardflow.config.params import BRANCHES
from wardflow.errors import ConfigError
from wardflow.files import read_json, replacing, sha256, write_json, write_text
from wardflow.forgotten import Forgotten
from wardflow.locks import hold
from wardflow.operations.branches import stored_data
from wardflow.operations.pruning import prune_cache, read_lock
from wardflow.registry.holdings import MEMBERS, Holdings
from wardflow.registry.pins import Blob
from wardflow.registry.prediction_log import AMENDED, INPUTS, SCORES, PredictionLog, batch_files
from wardflow.registry.promotion import signed
from wardflow.registry.registry import Registry, change
from wardflow.workspace import Workspace

_DATA = ("manifest", "ingest", MEMBERS)


def retire(workspace: Workspace, model: str, by: str, reason: str) -> dict[str, Any]:
    """Drop the data that only this version pins. Its record, report and weights stay."""
    who = signed(by, reason)
    with hold(workspace, "run"):
        with change(workspace) as pending:
            version = pending.registry.resolve(model)
            if version == pending.registry.champion(version.branch):
                raise ConfigError(
                    f"{version.name} is the champion. Promote another version, or roll back, first."
                )
            if version.name not in pending.registry.retired:
                pending.events.append({"event": "retired", "model": version.name, **who})
        prune_cache(workspace, keep_runs=1)
        shutil.rmtree(workspace.data / "store" / "monitor" / version.branch, ignore_errors=True)
    return {"model": version.name}


def forget(workspace: Workspace, patient_id: str, by: str, reason: str) -> dict[str, Any]:
    """Remove a patient from pinned data, the prediction log and working data, and keep them out from now on.

    Running it again finishes an interrupted call.
    """
    who, patient_id = signed(by, reason), patient_id.strip()
    if not patient_id:
        raise ConfigError("Name the patient.")
    with hold(workspace, "run"), hold(workspace, "predictions", 60), workspace.scratch() as scratch:
        erasure = _Erasure(Holdings(Registry.open(workspace)), patient_id, workspace.forgotten(), scratch)
        erasure.prepare()
        erasure.forgotten.save(workspace.forgotten_file)
        with change(workspace) as pending:
            # The history is shown to auditors, so free text must not bring the id back.
            who["reason"] = who["reason"].replace(patient_id, "[patient]")
            amended = {"versions": erasure.versions, "batches": erasure.batches}
            pending.events.append(
                {"event": "forgot", **amended, "list": sha256(workspace.forgotten_file), **who}
            )
        erasure.carry_out()
    found = bool(erasure.branches or erasure.batches)
    return {"versions": list(erasure.versions), "prediction_batches": len(erasure.batches), "found": found}


@dataclass
class _Erasure:
    """Everything is rewritten beside the originals first, so that the history can vouch for the new files."""

    holdings: Holdings
    patient_id: str
    forgotten: Forgotten
    scratch: Path
    versions: dict[str, Blob] = field(default_factory=dict)
    """The new index of each version that held the patient."""
    batches: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the new list of files of each batch that scored them."""
    branches: set[str] = field(default_factory=set)

    def prepare(self) -> None:
        registry = self.holdings.registry
        self.forgotten = self.forgotten.adding("patient", [self.patient_id])
        for branch in BRANCHES:
            for folder in (registry.workspace.data / branch / "ingest", registry.workspace.kept / branch):
                if folder.is_dir() and self._ids(branch, folder):
                    self.branches.add(branch)
        for version in registry.versions.values():
            if version.name not in registry.retired:
                self._rewrite_pinned(version.name)
        log = PredictionLog(registry.workspace)
        for name in log.names():
            self._rewrite_batch(log.folder / name, log.entry(name)["model"].partition("@")[0])

    def carry_out(self) -> None:
        workspace = self.holdings.registry.workspace
        held_before = self.holdings.all_blobs()
        for name in self.batches:
            batch = PredictionLog(workspace).folder / name
            batch.rename(self.scratch / f"{name}.before")
            (self.scratch / name).rename(batch)
        for branch in self.branches:
            if (kept := workspace.kept / branch).is_dir():
                stored_data(branch).drop(kept, self._ids(branch, kept))
        for path in workspace.scores.glob("*.parquet"):
            if path.stem in BRANCHES:
                column = stored_data(path.stem).ID
                ids = pd.read_parquet(path, columns=[column])[column].unique()
                _drop_rows(path, column, {own for own in ids if self.forgotten.covers(path.stem, None, own)})
        lock = read_lock(workspace.root / "dvc.lock")
        gone = {"synthetic", *self.branches}
        lock["stages"] = {
            name: stage for name, stage in lock["stages"].items() if name.partition("_")[0] not in gone
        }
        write_text(workspace.root / "dvc.lock", yaml.safe_dump(lock, sort_keys=False))
        for folder in self._working_folders():
            shutil.rmtree(folder, ignore_errors=True)
        for log in workspace.logs.rglob("*.log"):
            log.unlink()
        prune_cache(workspace, keep_runs=1)
        # Pruning leaves a cache outside the workspace alone.
        for blob in held_before - Holdings(Registry.open(workspace)).all_blobs():
            self.holdings.cache.path(blob.md5).unlink(missing_ok=True)
        shutil.rmtree(workspace.root / ".dvc" / "tmp" / "site", ignore_errors=True)

    def _working_folders(self) -> Iterator[Path]:
        """All of these are made again by the next run."""
        workspace = self.holdings.registry.workspace
        yield from (workspace.data / name for name in (*self.branches, "store", "pinned"))
        yield from (workspace.quarantine, workspace.state / "scratch")
        yield from (folder for folder in self.scratch.parent.iterdir() if folder != self.scratch)

    def _ids(self, branch: str, folder: Path) -> set[str]:
        """The patient's stays or records in an ingested folder. They and their files join the list."""
        known = stored_data(branch).identities(folder)
        theirs = (
            known[
                [
                    self.forgotten.covers(branch, patient if isinstance(patient, str) else own, own)
                    for patient, own in zip(known["patient_id"], known["id"], strict=True)
                ]
            ]
            if len(known)
            else known
        )
        files = [name for names in theirs["files"] for name in names]
        self.forgotten = self.forgotten.adding(branch, theirs["id"]).adding("file", files)
        return set(theirs["id"])

    def _rewrite_pinned(self, model: str) -> None:
        version, folder = self.holdings.registry.versions[model], self.scratch / "pinned"
        shutil.rmtree(folder, ignore_errors=True)
        self.holdings.check_out(version, _DATA, folder)
        if not (ids := self._ids(version.branch, folder / "ingest")):
            return
        stored_data(version.branch).drop(folder / "ingest", ids)
        _drop_rows(folder / MEMBERS, "id", ids)
        for part in (folder / "manifest").glob("part-*.json"):
            files = read_json(part)["files"]
            write_json(part, {"files": {n: h for n, h in files.items() if not self.forgotten.covers_file(n)}})
        models = {
            name: blob for name, blob in self.holdings.files(version).items() if not name.startswith(_DATA)
        }
        data = self.holdings.put_tree(folder / "manifest") | self.holdings.put_tree(folder / "ingest")
        members = {MEMBERS: self.holdings.cache.put(folder / MEMBERS)}
        self.versions[model] = self.holdings.keep(models | data | members, self.scratch)
        self.branches.add(version.branch)

    def _rewrite_batch(self, batch: Path, branch: str) -> None:
        if not (ids := self._ids(branch, batch / INPUTS)):
            return
        draft = Path(shutil.copytree(batch, self.scratch / batch.name))
        stored = stored_data(branch)
        stored.drop(draft / INPUTS, ids)
        _drop_rows(draft / SCORES, stored.ID, ids)
        write_json(draft / AMENDED, {"files": batch_files(draft)})
        self.batches[batch.name] = sha256(draft / AMENDED)


def _drop_rows(path: Path, column: str, ids: set[str]) -> None:
    table = pd.read_parquet(path)
    if (theirs := table[column].isin(ids)).any():
        with replacing(path) as draft:
            table[~theirs].to_parquet(draft, index=False, compression="zstd")
