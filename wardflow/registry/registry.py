"""The versions of a workspace. The history is the only index, so nothing can disagree with it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wardflow.config.mapping import mapping_of, with_mapping
from wardflow.config.params import BRANCHES
from wardflow.core import journal
from wardflow.core.errors import ConfigError, suggest
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.registry.history import HEAD, HISTORY, Entry, read_history, write_history
from wardflow.registry.version import TESTED_AS, Version

WAIT_S = 120
AWAITING = "awaits approval"


class Registry:
    """The registry at one moment."""

    def __init__(self, workspace: Workspace, history: list[Entry]) -> None:
        self.workspace = workspace
        self.history = history
        self.versions: dict[str, Version] = {}
        self.verdicts = {entry["model"]: entry for entry in history if entry["event"] == "gated"}
        """The gate's last word on each version."""
        self.retired = {entry["model"] for entry in history if entry["event"] == "retired"}
        self.statuses = {entry["model"]: status for entry in history if (status := _status(entry))}
        for entry in history:
            if entry["event"] == "registered":
                branch, _, number = entry["model"].partition("@")
                facts = {key: entry[key] for key in ("sha256", "fingerprint", "synthetic", "headline")}
                facts |= {"recorded_outcome": entry.get("outcome"), TESTED_AS: entry.get(TESTED_AS)}
                folder = workspace.registry / branch / number
                self.versions[entry["model"]] = Version(branch, int(number), folder, entry["time"], **facts)
        for branch in BRANCHES:
            if champion := self.champion(branch):
                self.statuses[champion.name] = "champion"

    @classmethod
    def open(cls, workspace: Workspace) -> "Registry":
        with hold(workspace, "registry", WAIT_S):
            return cls.read(workspace)

    @classmethod
    def read(cls, workspace: Workspace) -> "Registry":
        """`open`, for a caller that holds the registry's lock."""
        _recover(workspace)
        return cls(workspace, read_history(workspace.registry))

    def of(self, branch: str) -> list[Version]:
        """A branch's versions, oldest first."""
        return [version for version in self.versions.values() if version.branch == branch]

    def latest(self, branch: str) -> Version | None:
        return next(reversed(self.of(branch)), None)

    def champions(self, branch: str) -> list[Version]:
        """The champion, last, after those that a rollback would return to."""
        line: list[Version] = []
        for entry in self.history:
            if (
                entry["event"] in ("promoted", "rolled back")
                and self.versions[entry["model"]].branch == branch
            ):
                line = [*line, self.versions[entry["model"]]] if entry["event"] == "promoted" else line[:-1]
        return line

    def champion(self, branch: str) -> Version | None:
        return next(reversed(self.champions(branch)), None)

    def mapping(self, version: Version) -> dict[str, Any]:
        """How a version reads exports: as it was trained, or as `remap` last had it."""
        remaps = (
            e for e in reversed(self.history) if e["event"] == "remapped" and e["model"] == version.name
        )
        entry = next(remaps, None)
        section = (
            with_mapping(version.branch, version.settings, entry["mapping"]) if entry else version.settings
        )
        return mapping_of(version.branch, section)

    def amendments(self, kind: str) -> dict[str, Any]:
        """What stands for each of the "versions" or prediction "batches" since patients were forgotten."""
        return {
            key: new
            for entry in self.history
            if entry["event"] == "forgot"
            for key, new in entry[kind].items()
        }

    def resolve(self, model: str) -> Version:
        """The version that `icu`, `icu@champion`, `icu@latest` or `icu@3` names."""
        branch, _, which = model.strip().lower().partition("@")
        if branch not in BRANCHES:
            raise ConfigError(f"There is no model called {branch!r}. {suggest(branch, BRANCHES)}")
        latest = self.latest(branch)
        if latest is None:
            raise ConfigError(f"{branch} has no version yet. `wardflow run` makes one.")
        if which == "latest":
            return latest
        if which in ("", "champion"):
            if champion := self.champion(branch):
                return champion
            raise ConfigError(
                f"{branch} has no champion yet. Use {branch}@latest, or approve a version with "
                f"`wardflow promote {latest.name} --by NAME --reason TEXT`."
            )
        if not re.fullmatch("[0-9]{1,9}", which):
            raise ConfigError(f"After the @ comes a number, latest or champion, not {which!r}.")
        if version := self.versions.get(f"{branch}@{int(which)}"):
            return version
        raise ConfigError(f"There is no {branch}@{which}. The newest version is {latest.name}.")


def _status(entry: Entry) -> str | None:
    if entry["event"] == "gated":
        return AWAITING if entry["passed"] else "failed its gate"
    words = {"registered": "not yet judged", "promoted": "former champion"}
    return entry["event"] if entry["event"] in ("rolled back", "retired") else words.get(entry["event"])


@dataclass
class Change:
    """Events, and changes to files, that happen together or not at all."""

    registry: Registry
    events: list[Entry] = field(default_factory=list)
    replace: dict[Path, Path] = field(default_factory=dict)
    """Finished files and folders, by the place that each is to take."""
    remove: list[Path] = field(default_factory=list)


@contextmanager
def change(workspace: Workspace) -> Iterator[Change]:
    """The registry as it is, which nobody else can change until the block ends. Then the change is committed."""
    draft = workspace.data / "registry-draft"
    with hold(workspace, "registry", WAIT_S):
        pending = Change(Registry.read(workspace))
        yield pending
        if pending.events:
            write_history(draft, pending.registry.history, pending.events)
            pending.replace |= {workspace.registry / name: draft / name for name in (HISTORY, HEAD)}
            pending.remove.append(draft)
        if pending.replace or pending.remove:
            journal.commit(workspace, pending.replace, pending.remove)


def _recover(workspace: Workspace) -> None:
    journal.recover(workspace)
    # Where release 0.1.0 was killed, it left a committed change here, laid out as the registry.
    if (left := workspace.data / "registry-commit").exists():
        for path in [*left.glob("*/*"), *left.glob("*.*")]:
            place = workspace.registry / path.relative_to(left)
            place.parent.mkdir(parents=True, exist_ok=True)
            path.replace(place)
        shutil.rmtree(left)
