"""A private folder with the configuration, data, models and reports of one study."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from wardflow.config.document import read_params
from wardflow.config.params import Params
from wardflow.core.errors import ConfigError
from wardflow.core.forgotten import Forgotten
from wardflow.core.locks import hold

SYNTHETIC = "data/synthetic"
DATA_WAIT_S = 1800


def model_data(branch: str, model: str) -> str:
    """The folder of a model's data stages. All that a source's patients are in lies under data/<branch>/."""
    return f"data/{branch}" if model == branch else f"data/{branch}/models/{model}"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, path: str | Path) -> "Workspace":
        workspace = cls(Path(path).expanduser().resolve())
        if not workspace.params_file.is_file():
            raise ConfigError(
                f"{path} is not a workspace: it has no params.yaml. "
                "Name one with `wardflow -C DIR`, or make one with `wardflow init`."
            )
        return workspace

    @property
    def params_file(self) -> Path:
        return self.root / "params.yaml"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def quarantine(self) -> Path:
        return self.data / "quarantine"

    @property
    def kept(self) -> Path:
        """What a branch accumulates from one run to the next, such as increments. It is backed up."""
        return self.data / "kept"

    @property
    def scores(self) -> Path:
        """Where the score flow writes unless it is told otherwise."""
        return self.data / "scores"

    @property
    def forgotten_file(self) -> Path:
        return self.data / "forgotten.json"

    @property
    def linked_file(self) -> Path:
        """The stays and ids that runs have since found to be those of forgotten patients."""
        return self.kept / "forgotten.json"

    @property
    def registry(self) -> Path:
        return self.root / "registry"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def latest_report(self) -> Path:
        return self.reports / "latest" / "report.html"

    def log(self, name: str) -> Path:
        """Today's private log of a stage or flow."""
        folder = self.logs / datetime.now(UTC).date().isoformat()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / f"{name}.log"

    def last_run(self, flow: str) -> Path:
        return self.logs / f"last-{flow}.json"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def state(self) -> Path:
        """Locks, scratch files and Prefect's database. Safe to delete between runs."""
        return self.root / ".wardflow"

    def params(self) -> Params:
        """params.yaml as it is now."""
        return read_params(self.params_file)

    def forgotten(self) -> Forgotten:
        listed, linked = Forgotten.load(self.forgotten_file), Forgotten.load(self.linked_file)
        return Forgotten(listed.key, listed.marks | linked.marks, linked.has_new_merge)

    def using_data(self, *, alone: bool = False) -> AbstractContextManager[None]:
        """Lock the patient data, to read or write them outside a run. A removal holds the lock `alone`."""
        return hold(self, "data", DATA_WAIT_S, shared=not alone)

    @contextmanager
    def scratch(self, *, alone: bool = False) -> Iterator[Path]:
        """A private folder for work in progress on patient data, on the workspace's own disk."""
        (self.data / "scratch").mkdir(parents=True, exist_ok=True)
        with self.using_data(alone=alone), TemporaryDirectory(dir=self.data / "scratch") as folder:
            yield Path(folder)

    def hand_over(self, *paths: Path) -> None:
        """Give the workspace's owner what root made, as by `sudo wardflow audit`. It would lock the owner out."""
        if os.geteuid() == 0 and (owner := self.root.stat()).st_uid != 0:
            with suppress(PermissionError):  # Some mounts and containers fix the owner themselves.
                for path in paths:
                    os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def source_path(self, branch: str) -> Path:
        """Where a branch's export lies. A relative path starts at the workspace."""
        return self.root / Path(self.params().branch(branch).source.path).expanduser()

    def locate(self, path_or_url: str) -> str | Path:
        """What a setting names: a database's URL as it is, or a path from the workspace."""
        return path_or_url if "://" in path_or_url else self.root / Path(path_or_url).expanduser()

    def is_synthetic(self, branch: str) -> bool:
        return self.source_path(branch).resolve().is_relative_to(self.root / SYNTHETIC)
