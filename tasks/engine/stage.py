"""How a stage is declared, and what it sees when it runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from wardflow.config.params import BRANCHES, Params
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace


@dataclass(frozen=True)
class Run:
    """One execution of a stage."""

    workspace: Workspace
    stage: "Stage"
    params: Params
    """Only the keys that the stage declared; any other raises AttributeError."""
    inputs: Mapping[str, Path]
    store: Store

    @property
    def out(self) -> Path:
        """The stage's output folder, which exists and is empty."""
        return self.workspace.root / self.stage.out

    @property
    def quarantine(self) -> Path:
        """A private folder that outlives a refusal, for the lists that errors point to."""
        return self.workspace.quarantine / self.stage.branch

    def input(self, name: str) -> Path:
        """The output folder of a stage named in `after`."""
        return self.inputs[name]

    def source(self) -> Source:
        """The branch's export, as its manifest stage hashed it."""
        branch = self.stage.branch
        return Source.load(self.input(f"{branch}_manifest"), self.workspace.source_path(branch))


@dataclass(frozen=True)
class Stage:
    """A function, the stages whose output it reads, and the parameters that it uses."""

    name: str
    function: Callable[[Run], None]
    out: str
    after: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    """Dotted keys of params.yaml, such as "seed" or "icu.trees"."""
    always: bool = False
    """Runs every time, because it looks at something that DVC does not track."""
    cache: bool = True
    """False for a stage with effects outside its output, which DVC must not restore from its run cache."""

    @property
    def branch(self) -> str:
        """The branch's name, or "" for a stage that all branches share."""
        return _branch(self.name)

    @property
    def step(self) -> str:
        return self.name.removeprefix(f"{self.branch}_")


def stage(
    *, after: Iterable[str] = (), params: Iterable[str] = (), model: bool = False
) -> Callable[[Callable[[Run], None]], Stage]:
    """Declare a function named `<branch>_<step>` as a stage. `model` puts its output under models/."""

    def declare(function: Callable[[Run], None]) -> Stage:
        name = function.__name__
        out = f"{'models' if model else 'data'}/{name.replace('_', '/', 1)}"
        return Stage(name, function, out, tuple(after), tuple(params))

    return declare


def _branch(name: str) -> str:
    prefix = name.partition("_")[0]
    return prefix if prefix in BRANCHES else ""
