"""Knows that a run has nothing to do, without DVC and without reading the data.

A run that leaves every stage up to date notes the size, times and inode of each file that DVC's answer rested on.
While all of them stay as they were, the answer holds. Any difference or doubt makes a run hash every byte.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict

import wardflow
from wardflow.core.dvc_repo import LIVE_PAGE, SETTINGS_FILES
from wardflow.core.dvc_repo.cache import Cache
from wardflow.core.dvc_repo.lock_file import LockFile, lock_path
from wardflow.core.dvc_repo.stages import any_out_of_date
from wardflow.core.errors import WardflowError
from wardflow.core.files import digest, read_json, sha256, write_json
from wardflow.core.locks import hold
from wardflow.core.manifest import UNREADABLE, Source, list_files
from wardflow.core.workspace import Workspace
from wardflow.operations.feed import await_export
from wardflow.operations.gate import is_gate_due
from wardflow.operations.pages.addresses import any_lost
from wardflow.registry.approvers import record_approvers
from wardflow.registry.registry import Registry
from wardflow.tasks.engine.stage import Stage
from wardflow.tasks.engine.stamp import STAMPS, own_code_of

TICK_S = 2
"""The coarsest clock of a file system. A file written within one tick could change again and keep its times."""
TRUSTED_DAYS = 7
"""Bounds how long a disk's rot, or a mount that invents times, goes unseen."""

_Trace = tuple[int, int, int, int]
"""A file's size, inode, and times of modification and of change."""


class _Note(TypedDict):
    hashed_at: float
    inputs: str
    outputs: str
    cached: list[str]
    """The files of DVC's cache that the outputs and the versions need."""


@dataclass(frozen=True)
class Glance:
    """A run's inputs, as they looked before any stage read them."""

    workspace: Workspace
    stages: Mapping[str, Stage]
    taken_at: float
    inputs: str | None
    """None if their looks prove nothing: a source is a database or is away, or a file has just been written."""

    @classmethod
    def take(cls, workspace: Workspace, stages: Mapping[str, Stage], as_of: str | None) -> Self:
        now, inputs = time.time(), None
        with suppress(WardflowError, OSError):  # The stage that meets it will say what is wrong.
            inputs = _inputs(workspace, stages, as_of, now)
        return cls(workspace, stages, now, inputs)

    def finds_nothing_to_do(self) -> bool:
        """Whether all is as the last run left it, the exports are still complete and fresh, and no gate is due."""
        try:
            note: _Note = read_json(self._file)
            with hold(self.workspace, "stage"):
                return (
                    self.inputs == note["inputs"]
                    and 0 <= self.taken_at - note["hashed_at"] < TRUSTED_DAYS * 24 * 3600
                    and self._outputs(note["cached"]) == note["outputs"]
                    and self._passes_live_checks()
                )
        except (WardflowError, OSError, ValueError, KeyError):
            return False

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def remember(self) -> None:
        """Note the end of a run in which no stage failed."""
        root, cache = self.workspace.root, Cache(self.workspace)
        manifests = (root / stage.out for stage in self._steps("manifest"))
        # A file that could not be read may be readable tomorrow, and look the same.
        if not self.inputs or any(UNREADABLE in Source.load(out, root).hashes.values() for out in manifests):
            return
        needed = cache.files_for(cache.pinned(), LockFile.read(self.workspace).outputs())
        cached = sorted(os.path.relpath(path, root) for path in (cache.pin_file, *needed))
        note = _Note(
            hashed_at=self.taken_at, inputs=self.inputs, outputs=self._outputs(cached), cached=cached
        )
        # Asked after that look, so that an output that was edited during the run is not noted as good.
        if not any_out_of_date(self.workspace, list(self.stages)):
            write_json(self._file, note)

    @property
    def _file(self) -> Path:
        return self.workspace.state / "settled.json"

    def _steps(self, name: str) -> list[Stage]:
        return [stage for stage in self.stages.values() if stage.step.name == name]

    def _outputs(self, cached: Iterable[str]) -> str:
        place = self.workspace
        folders = [STAMPS, *(stage.out for stage in self.stages.values())]
        files = {
            file for folder in (*(place.root / out for out in folders), place.kept) for file in _below(folder)
        }
        files |= {f"{place.root}/{name}" for name in (*cached, *SETTINGS_FILES, lock_path(place).name)}
        return digest({file: _trace(file) for file in files - {f"{place.root}{LIVE_PAGE}"}})

    def _passes_live_checks(self) -> bool:
        """Do what the stages that always run do beyond reading files: they look at the clock and the registry."""
        place, params = self.workspace, self.workspace.params()
        record_approvers(place)
        for stage in self._steps("manifest"):
            feed = params.branch(stage.branch).feed
            await_export(place, stage.branch, feed.model_copy(update={"wait_minutes": 0}))
        registry = Registry.open(place)
        for stage in self._steps("gate"):
            version = read_json((place.root / stage.out).with_name("register") / "version.json")["version"]
            if is_gate_due(registry, version, params.model(stage.model)):
                return False
        return not (self._steps("report") and any_lost(place.reports, registry.versions))


def _inputs(workspace: Workspace, stages: Mapping[str, Stage], as_of: str | None, now: float) -> str | None:
    params = workspace.params()
    files = list(_below(Path(wardflow.__file__).parent))
    # A library's version is in the name of its folder.
    files += (str(found) for folder in sys.path for found in Path(folder).glob("*.*-info"))
    for stage in stages.values():
        if stage.step.name == "manifest":
            source = workspace.locate(params.branch(stage.branch).source.path)
            if not isinstance(source, Path):
                return None
            if not (params.synthetic and workspace.is_synthetic(stage.branch)):  # That one is an output.
                root, names = list_files(source)
                files += (f"{root}/{name}" for name in names)
    traces = {file: _trace(file) for file in files}
    if any(max(trace[2:]) > (now - TICK_S) * 1e9 for trace in traces.values() if trace):
        return None
    # These are small, and often edited just before a run.
    small = [path for path in (workspace.params_file, workspace.forgotten_file) if path.exists()]
    own = [code for stage in stages.values() for code in own_code_of(workspace.root, stage, params)]
    return digest(
        [
            list(stages),
            as_of,
            traces,
            [(sha256(path), _trace(str(path))) for path in small],
            [(code.hashes, code.distributions) for code in own],
        ]
    )


def _below(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (f"{parent}/{name}" for name in names)


def _trace(path: str) -> _Trace | None:
    """No program can set the time of change, so `cp -p` and `touch -r` cannot hide an edit."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
