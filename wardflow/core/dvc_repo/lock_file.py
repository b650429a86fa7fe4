"""dvc.lock, in which DVC records what each stage last read and wrote."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import NotRequired, Self, TypedDict

import yaml

from wardflow.core.dvc_repo.quick_yaml import LOADER
from wardflow.core.files import write_text
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace


class Tracked(TypedDict):
    """A file or folder that DVC tracks, with its checksum in the cache."""

    path: str
    md5: str


class _LockedStage(TypedDict):
    deps: NotRequired[list[Tracked]]
    outs: list[Tracked]


def lock_path(workspace: Workspace) -> Path:
    return workspace.root / "dvc.lock"


def recording(workspace: Workspace) -> AbstractContextManager[None]:
    """Held while a run has DVC check or record a stage. DVC writes dvc.lock in place, so readers wait too."""
    return hold(workspace, "dvc", inf)


@dataclass(frozen=True)
class LockFile:
    """The content of a dvc.lock. Paths are relative to the workspace."""

    _stages: dict[str, _LockedStage]

    @classmethod
    def read(cls, workspace: Workspace) -> Self:
        path = lock_path(workspace)
        with recording(workspace):
            return cls(yaml.load(path.read_bytes(), LOADER)["stages"] if path.exists() else {})

    def write(self, path: Path) -> None:
        write_text(path, yaml.safe_dump({"schema": "2.0", "stages": self._stages}, sort_keys=False))

    def names(self) -> list[str]:
        return list(self._stages)

    def only(self, names: Iterable[str]) -> Self:
        """A copy with these stages alone, in this order."""
        return type(self)({name: self._stages[name] for name in names})

    def paths_read(self, stage: str) -> list[str]:
        return [dependency["path"] for dependency in self._stages[stage].get("deps", ())]

    def paths_written(self, stage: str) -> list[str]:
        return [output["path"] for output in self._stages[stage]["outs"]]

    def outputs(self) -> list[Tracked]:
        return [output for stage in self._stages.values() for output in stage["outs"]]
