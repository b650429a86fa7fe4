"""How a step of a branch is declared, the stage that it becomes, and what that stage sees when it runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from wardflow.config.params import Params
from wardflow.config.section import Section
from wardflow.core.branch import Settings
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

Function = Callable[["Run[Any]"], None]


@dataclass(frozen=True)
class Step:
    """A function, the steps whose output it reads, and the parameters that it uses."""

    name: str
    """One word, without an underscore."""
    function: Function
    after: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    """Dotted keys of params.yaml, such as "seed" or "icu.trees". A model under `models` gives its own values."""
    weights: bool = False
    """The output is part of the trained model: it lies under models/, and goes into each version."""
    uses: tuple[Callable[..., Any], ...] = ()
    """Functions that it calls without importing them. Their code counts as its own."""
    always: bool = False
    """Runs every time, because it looks at something that DVC does not track."""
    cache: bool = True
    """False for a step with effects outside its output, which DVC must not restore from its run cache, and for
    one whose large output is links into the store, of which DVC would make two copies."""
    writes_history: bool = False
    """Such stages keep the table's order, so that the registry's history does not depend on which was quickest."""
    when: Callable[[Any], bool] = lambda _: True
    """Given a model's settings, whether it has this step. If not, no other step waits for it."""
    validation_rows: "Callable[[Path], pd.DataFrame] | None" = None
    """Of a step that chooses on validation patients: their outcomes, from the folder of the model's data stages.
    A run that ends with it prints figures."""


def step(
    *,
    after: Iterable[str] = (),
    params: Iterable[str] = (),
    weights: bool = False,
    cache: bool = True,
    when: Callable[[Any], bool] = lambda _: True,
) -> Callable[[Function], Step]:
    """Declare a function as the step of that name. It imports its heavy libraries when it is called."""
    return lambda function: Step(
        function.__name__, function, tuple(after), tuple(params), weights, cache=cache, when=when
    )


@dataclass(frozen=True)
class Stage:
    """A step for one source or one model, as DVC and Prefect know it."""

    name: str
    step: Step
    out: str
    after: tuple[str, ...] = ()
    """The names of the stages that it reads."""
    branch: str = ""
    """Empty if all branches share the stage."""
    model: str = ""
    """Empty if all of the branch's models share it."""

    def view(self, params: Params) -> Params:
        """The parameters as this stage means them."""
        return params.for_model(self.model) if self.model else params


@dataclass(frozen=True)
class Run(Generic[Settings]):
    """One execution of a stage."""

    workspace: Workspace
    stage: Stage
    params: Params
    """Only the keys that the step declared; any other raises AttributeError."""
    inputs: Mapping[str, Path]
    """The output folder of each step in `after`."""
    out: Path
    """The stage's own folder, which exists and is empty."""
    store: Store
    trial: bool = False
    """`wardflow check` is trying the stage. It may write to `out`, `store` and `quarantine`, and nowhere else."""

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        table: Mapping[str, Stage],
        name: str,
        params: Params,
        store: Store,
        trial_folder: Path | None = None,
    ) -> "Run[Any]":
        """With a `trial_folder`, the stages' outputs lie there instead of in the workspace."""
        stage, root = table[name], trial_folder or workspace.root
        inputs = {table[before].step.name: root / table[before].out for before in stage.after}
        declared = only(stage.view(params), stage.step.params)
        return cls(workspace, stage, declared, inputs, root / stage.out, store, trial_folder is not None)

    @property
    def config(self) -> Settings:
        """The settings of the stage's model or, in a stage of the source, of its branch."""
        return getattr(self.params, self.stage.branch)

    @property
    def quarantine(self) -> Path:
        """A private folder that outlives a refusal, for the lists that errors point to."""
        return self.workspace.quarantine / (self.stage.model or self.stage.branch)

    def source(self) -> Source:
        """The branch's export, as its manifest stage hashed it."""
        return Source.load(self.inputs["manifest"], self.workspace.source_path(self.stage.branch))


def only(section: Any, keys: Iterable[str]) -> Any:
    """A copy with nothing but the dotted keys, so that a stage cannot use what it did not declare."""
    paths = [key.partition(".") for key in keys]
    copy = section.model_copy()
    for name, value in section:
        below = [rest for head, _, rest in paths if head == name]
        if not below:
            del vars(copy)[name]
        elif all(below) and isinstance(value, Section):
            vars(copy)[name] = only(value, below)
    return copy
