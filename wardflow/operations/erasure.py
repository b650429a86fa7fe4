"""Find a patient in all that a workspace stores, and draft the files without them. `removal.forget` commits these."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wardflow.core.branch import BRANCHES, branch_named
from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.dvc_repo.lock_file import LockFile, lock_path
from wardflow.core.files import read_json, replacing, write_json
from wardflow.core.workspace import SYNTHETIC
from wardflow.operations.id_search import mentions, scores_without
from wardflow.operations.pruning import cache_leftovers
from wardflow.registry.log_archive import plain_content, write_archive
from wardflow.registry.logged_batch import AMENDED, INPUTS, SCORES, Batch
from wardflow.registry.prediction_log import PACKS, PredictionLog, batches_in
from wardflow.registry.version import Version
from wardflow.registry.version_data import MEMBERS, VersionData

_SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")
_DATA = ("manifest", "ingest", MEMBERS)


class _Ingested(NamedTuple):
    branch: str
    folder: Path
    version: Version | None = None


class _Logged(NamedTuple):
    """A logged batch that holds the patient, with their stays or records."""

    branch: str
    place: Path
    ids: set[str]


class Erasure:
    """The plan for forgetting one patient: drafts in `scratch` that `replace` files, and paths to `remove`."""

    def __init__(self, version_data: VersionData, patient_id: str, scratch: Path) -> None:
        self._version_data, self._workspace, self._scratch = (
            version_data,
            version_data.registry.workspace,
            scratch,
        )
        self.forgotten = self._workspace.forgotten().adding("patient", [patient_id])
        self.patient_ids, self._record_ids = {patient_id}, set[str]()
        """The patient's id with those merged into it, and the ids of their stays and records."""
        self.versions: dict[str, Blob] = {}
        """The new index of each version that held the patient."""
        self.batches: dict[str, str] = {}
        """The SHA-256 of the new list of files of each batch that scored them."""
        self.score_files: list[str] = []
        self.other_files: list[str] = []
        """Under data/scores/, those that are no table of scores, and name the patient or cannot be searched."""
        self.is_record_id = False
        """Whether the id is that of a stay or record."""
        self.replace: dict[Path, Path] = {}
        self.remove: list[Path] = []

        self._kept = [branch_named(name).kept(self._workspace) for name in BRANCHES]
        self._log = PredictionLog(self._workspace)
        self._namesakes = set[tuple[str | None, str]]()
        """The batch and id of other patients' records that have the name of one of theirs."""
        holders, logged = self._find()
        branches = {holder.branch for holder, _ in holders} | {one.branch for one in logged.values()}
        blobs = version_data.all_blobs(but_for=[holder.version for holder, _ in holders if holder.version])
        for holder, ids in holders:
            if holder.version:
                blobs |= self._rewrite_pinned(holder.version, ids)
        for place in sorted({one.place for one in logged.values()}):
            self._rewrite_logged(place, logged)
        for name, kept in zip(BRANCHES, self._kept, strict=True):
            (scratch / f"kept-{name}").mkdir()
            self.replace |= kept.without(self.forgotten, scratch / f"kept-{name}")
        self._rewrite_scores()
        self.found = bool(branches or self.replace)
        if self.is_record_id and not self.found:  # Any mention of it is of that stay.
            return
        branches |= {name for name in BRANCHES if self._is_in([self._workspace.data / name])}
        spare = cache_leftovers(version_data, version_data.all_blobs(), LockFile.read(self._workspace))
        self.found = bool(branches or self.replace or self._is_in([*self._disposable(), *spare]))
        if self.found:
            self._clear_working_data(branches, blobs)

    def _find(self) -> tuple[list[tuple[_Ingested, set[str]]], dict[str, _Logged]]:
        """The ingested folders that hold the patient, each with their stays or records; and the logged batches."""
        registry = self._version_data.registry
        working = (_Ingested(name, self._workspace.data / name / "ingest") for name in BRANCHES)
        places = [place for place in working if any(place.folder.glob("*.*"))]
        places += self._pinned(registry.versions.values())
        known = None
        while known != self.patient_ids:
            known = set(self.patient_ids)
            for kept in self._kept:
                self.forgotten, merged = kept.follow(self.forgotten)
                self.patient_ids.update(merged)
            found = [(place, self._ids(place.branch, place.folder)) for place in places]
            # Scored files need not say whose they are, so they come after the cohorts.
            logged = dict(self._logged())
        return [(place, ids) for place, ids in found if ids], logged

    def _logged(self) -> Iterator[tuple[str, _Logged]]:
        for batch in self._log.batches():
            branch = self._version_data.registry.resolve(batch.entry["model"]).branch
            with self._log.inputs(batch) as inputs:
                ids = self._ids(branch, inputs, batch.entry["batch"])
            if ids:
                yield batch.name, _Logged(branch, batch.place, ids)

    def _pinned(self, versions: Iterable[Version]) -> Iterator[_Ingested]:
        """Each version's ingested folder, as links into the cache."""
        checked = cache(self._version_data.checked)
        for version in versions:
            if version.name not in self._version_data.registry.retired:
                view = self._scratch / "views" / version.name
                for name, blob in self._version_data.files(version).items():
                    if name.startswith("ingest/") and not re.match("ingest/(events|shards)/", name):
                        (view / name).parent.mkdir(parents=True, exist_ok=True)
                        (view / name).symlink_to(checked(blob))
                yield _Ingested(version.branch, view / "ingest", version)

    def _ids(self, branch: str, folder: Path, batch: str | None = None) -> set[str]:
        """The patient's stays or records in an ingested folder. They, their files and merged ids join the list."""
        known = branch_named(branch).stored().identities(folder)
        patients = known["patient_id"].astype("str").fillna(known["id"].astype("str"))
        by_patient = pd.Series([self.forgotten.covers(branch, id) for id in patients], known.index, bool)
        by_record = pd.Series(
            [self.forgotten.covers(branch, None, id) for id in known["id"]], known.index, bool
        )
        if ids_recur := branch_named(branch).ids_recur:
            for row in known.index[by_record]:
                id = known.at[row, "id"]
                if not self.forgotten.covers_recording(patients[row], id, has_their_name=True):
                    by_record[row] = False
                    self._namesakes.add((batch, id))
        self.patient_ids.update(patients[known["id"].isin(known.loc[by_patient, "id"])])
        theirs = known[by_patient | by_record]
        self._record_ids.update(theirs["id"])
        self.is_record_id |= bool(known["id"].isin(self.patient_ids).any())
        # Marked files are left out of the source unread, so a name that a caller gave must not be among them.
        files = [] if batch and ids_recur else [name for names in theirs["files"] for name in names]
        marked = self.forgotten.adding("patient", self.patient_ids).adding(branch, theirs["id"])
        self.forgotten = marked.adding("file", files)
        return set(theirs["id"])

    def _rewrite_pinned(self, version: Version, ids: set[str]) -> set[Blob]:
        """Cache a version's data without these stays or records, and return what it pins afterwards."""
        version_data, folder = self._version_data, self._scratch / "pinned"
        shutil.rmtree(folder, ignore_errors=True)
        version_data.check_out(version, _DATA, folder)
        branch_named(version.branch).stored().drop(folder / "ingest", ids)
        _drop_rows(folder / MEMBERS, "id", ids)
        for part in (folder / "manifest").glob("part-*.json"):
            listed = read_json(part)["files"].items()
            others = {
                n: h
                for n, h in listed
                if not (self.forgotten.covers_file(n) or self.forgotten.is_named_in(n))
            }
            write_json(part, {"files": others})
        files = {
            name: blob for name, blob in version_data.files(version).items() if not name.startswith(_DATA)
        }
        files |= version_data.put_tree(folder / "manifest") | version_data.put_tree(folder / "ingest")
        files[MEMBERS] = version_data.cache.put(folder / MEMBERS)
        self.versions[version.name] = version_data.put_index(files, self._scratch)
        return {self.versions[version.name], *files.values()}

    def _rewrite_logged(self, place: Path, logged: dict[str, _Logged]) -> None:
        """Draft a folder or archive of the prediction log without the patient."""
        draft = self.replace[place] = self._scratch / place.name
        if place.is_dir():
            _drop_logged(Path(shutil.copytree(place, draft)), logged[place.name])
            (draft / AMENDED).write_bytes(self._amendment(Batch(place.name, draft)))
        else:
            batches = (
                self._amended(one, logged[one.name]) if one.name in logged else one
                for one in batches_in(place)
            )
            write_archive(draft, batches, is_pack=place.parent.name == PACKS)

    def _amended(self, batch: Batch, theirs: _Logged) -> Batch:
        with self._log.inputs(batch) as inputs:
            _drop_logged(inputs.parent, theirs)
            content = plain_content(inputs.parent)
        amendment = self._amendment(Batch(batch.name, batch.place, content))
        return Batch(batch.name, batch.place, content | {AMENDED: amendment})

    def _amendment(self, batch: Batch) -> bytes:
        amendment = batch.amendment()
        self.batches[batch.name] = hashlib.sha256(amendment).hexdigest()
        return amendment

    def _rewrite_scores(self) -> None:
        for number, path in enumerate(_files([self._workspace.scores])):
            draft = self._scratch / f"scores-{number}"
            if path.suffix == ".tmp" or not path.exists():
                continue
            name = path.relative_to(self._workspace.root).as_posix()
            if held := scores_without(
                path, self.forgotten, self._version_data.registry.models, self._namesakes, draft
            ):
                self.replace[path.resolve()] = draft
                self.remove += [path.with_name(path.name + ending) for ending in _SQLITE_COMPANIONS]
                self.score_files.append(name)
            elif held is None and path not in self.remove and mentions(path, self._known_ids) is not False:
                self.other_files.append(name)

    @property
    def _known_ids(self) -> list[str]:
        return sorted(self.patient_ids | self._record_ids)

    def _disposable(self) -> list[Path]:
        """The files and folders that may hold patient data, and that a run makes again."""
        workspace = self._workspace
        return [
            *(workspace.data / name for name in ("store", "pinned")),
            *(workspace.quarantine, workspace.state / "scratch", *workspace.logs.rglob("*.log")),
            *(folder for folder in self._scratch.parent.iterdir() if folder != self._scratch),
            *(draft for folder in (workspace.scores, workspace.kept) for draft in folder.rglob(".*.tmp")),
            *(path for kept in self._kept for path in kept.leftovers()),
        ]

    def _is_in(self, paths: Iterable[Path]) -> bool:
        return any(mentions(path, self._known_ids) for path in _files(paths))

    def _clear_working_data(self, branches: set[str], blobs: set[Blob]) -> None:
        workspace, lock = self._workspace, LockFile.read(self._workspace)
        gone = (SYNTHETIC, *(f"data/{name}/" for name in branches))
        lock = lock.only(name for name in lock.names() if not _touches(lock, name, gone))
        lock.write(draft := self._scratch / "lock")
        self.replace |= {
            lock_path(workspace): draft,
            **self._version_data.cache.draft_pin(blobs, self._scratch),
        }
        self.remove += [*self._disposable(), *(workspace.data / name for name in branches)]
        self.remove += cache_leftovers(self._version_data, blobs, lock)


def _touches(lock: LockFile, stage: str, folders: tuple[str, ...]) -> bool:
    """Whether a stage writes to these folders, or reads from a branch's."""
    read = (path for path in lock.paths_read(stage) if path != SYNTHETIC)
    return any(path.startswith(folders) for path in (*read, *lock.paths_written(stage)))


def _files(paths: Iterable[Path]) -> list[Path]:
    return sorted(file for path in paths for file in (path, *path.rglob("*")) if file.is_file())


def _drop_logged(batch: Path, theirs: _Logged) -> None:
    stored = branch_named(theirs.branch).stored()
    stored.drop(batch / INPUTS, theirs.ids)
    _drop_rows(batch / SCORES, stored.ID, theirs.ids)


def _drop_rows(path: Path, column: str, ids: set[str]) -> None:
    table = pd.read_parquet(path)
    if (theirs := table[column].isin(ids)).any():
        with replacing(path) as draft:
            table[~theirs].to_parquet(draft, index=False, compression="zstd")
