"""What the pipeline must know of a predictor to configure, train, load and report it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from wardflow.config.section import Section

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from wardflow.icu.grid import Grid

Predictor: TypeAlias = "Callable[[Grid, NDArray[np.int64]], NDArray[np.float64]]"
"""From a grid and its ascending rows to a score for each that rises with risk, such as its log odds."""

Settings = TypeVar("Settings", bound=Section)


@dataclass(frozen=True)
class Lesson:
    """What every predictor is trained with."""

    grids: Path
    seed: int
    root: Path
    """The workspace, where a user's modules lie."""
    features: Path | None = None
    """The folder from which `OwnFeatures` loads, for a kind that `reads_features`."""


@dataclass(frozen=True)
class PredictorKind(Generic[Settings]):
    """Every command imports the file that declares one, so `train` and `load` import their libraries when called."""

    name: str
    """One lower-case word. It names the step, the section under `icu`, the candidate and the stored folder."""
    title: str
    """In the report."""
    description: str
    """Of its section in params.yaml."""
    settings: type[Settings]
    train: Callable[[Lesson, Settings, Path], Mapping[str, object]]
    """Store a fit in the empty folder, and summarise it."""
    load: Callable[[Path], Predictor]
    published: tuple[str, ...] = ()
    """The keys of its summary that describe the model and count no patients. They are published unrounded."""
    reads_features: bool = False
    """Whether it takes the user's `icu.features` too."""
    is_wanted: Callable[[Settings], bool] = lambda _: True

    def settings_in(self, icu: Section) -> Settings:
        return getattr(icu, self.name)
