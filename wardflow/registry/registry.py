"""The versions of a workspace. The history is the only index, so nothing can disagree with it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from wardflow.config.branch import BranchSettings
from wardflow.core import journal
from wardflow.core.errors import ConfigError, suggest
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.registry.entries import Entry, Registered
from wardflow.registry.history import HEAD, HISTORY, read_history, write_history
from wardflow.registry.version import Version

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
        self.statuses = dict(filter(None, map(_new_status, history)))
        for entry in history:
            if entry["event"] == "registered":
                folder = workspace.registry / entry["model"].replace("@", "/")
                self.versions[entry["model"]] = version_at(folder, entry)
        self.models = {version.model: version.branch for version in self.versions.values()}
        """The branch of each model that has a version."""
        for model in self.models:
            if champion := self.champion(model):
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

    def of(self, model: str) -> list[Version]:
        """A model's versions, oldest first."""
        return [version for version in self.versions.values() if version.model == model]

    def latest(self, model: str) -> Version | None:
        return next(reversed(self.of(model)), None)

    def newest_from(self, branch: str) -> Version | None:
        """The newest version of any of a branch's models."""
        return next(
            (version for version in reversed(self.versions.values()) if version.branch == branch), None
        )

    def champions(self, model: str) -> list[Version]:
        """The champions that rollbacks would return to, oldest first, and last the present one."""
        line: list[Version] = []
        for entry in self.history:
            if entry["event"] in ("promoted", "rolled back") and self.versions[entry["model"]].model == model:
                line = [*line, self.versions[entry["model"]]] if entry["event"] == "promoted" else line[:-1]
        return line

    def champion(self, model: str) -> Version | None:
        return next(reversed(self.champions(model)), None)

    def scoring_settings(self, version: Version) -> BranchSettings:
        """A version's settings for reading new data: by the mapping that `remap` last gave it, or else its own."""
        mappings = [
            entry["mapping"]
            for entry in self.history
            if entry["event"] == "remapped" and entry["model"] == version.name
        ]
        return version.settings.with_mapping(mappings[-1] if mappings else version.settings.mapping())

    def amended_versions(self) -> dict[str, list[str]]:
        """The hashes of the newest index of each version from whose data a patient was forgotten."""
        forgets = (entry for entry in self.history if entry["event"] == "forgot")
        return {name: index for entry in forgets for name, index in entry["versions"].items()}

    def amended_batches(self) -> dict[str, str]:
        """The hash of the newest list of files of each batch of predictions from which one was."""
        forgets = (entry for entry in self.history if entry["event"] == "forgot")
        return {name: files for entry in forgets for name, files in entry["batches"].items()}

    def resolve(self, name: str) -> Version:
        """The version that `icu`, `icu@champion`, `icu@latest` or `icu@3` names."""
        model, _, which = name.strip().lower().partition("@")
        if model not in self.models and model not in (defined := self.workspace.params().models):
            raise ConfigError(
                f"There is no model called {model!r}. {suggest(model, {*defined, *self.models})}"
            )
        latest = self.latest(model)
        if latest is None:
            raise ConfigError(f"{model} has no version yet. `wardflow run` makes one.")
        if which == "latest":
            return latest
        if which in ("", "champion"):
            if champion := self.champion(model):
                return champion
            raise ConfigError(
                f"{model} has no champion yet. Use {model}@latest, or approve a version with "
                f"`wardflow promote {latest.name} --by NAME --reason TEXT`."
            )
        if not re.fullmatch("[0-9]{1,9}", which):
            raise ConfigError(f"After the @ comes a number, latest or champion, not {which!r}.")
        if version := self.versions.get(f"{model}@{int(which)}"):
            return version
        raise ConfigError(f"There is no {model}@{which}. The newest version is {latest.name}.")


def version_at(folder: Path, entry: Registered) -> Version:
    """The version that an entry of the history registered, with its files in this folder."""
    model, _, number = entry["model"].partition("@")
    return Version(
        model=model,
        branch=entry.get("branch", model),  # Release 0.1.0 had one model for each branch.
        number=int(number),
        folder=folder,
        created=entry["time"],
        sha256=entry["sha256"],
        fingerprint=entry["fingerprint"],
        synthetic=entry["synthetic"],
        headline=entry["headline"],
        recorded_outcome=entry.get("outcome"),
        tested_as=entry.get("tested_as"),
    )


def _new_status(entry: Entry) -> tuple[str, str] | None:
    """The version whose status an entry sets, and that status. The champion's is set afterwards."""
    match entry["event"]:
        case "registered":
            return entry["model"], "not yet judged"
        case "gated":
            return entry["model"], AWAITING if entry["passed"] else "failed its gate"
        case "promoted":
            return entry["model"], "former champion"
        case "rolled back" | "retired":
            return entry["model"], entry["event"]
    return None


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
