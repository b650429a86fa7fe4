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
class PredictorKind(Generic[Settings]):
    """Every command imports the file that declares one, so `train` and `load` import their libraries when called."""

    name: str
    """One lower-case word. It names the step, the section under `icu`, the candidate and the stored folder."""
    title: str
    """In the report."""
    description: str
    """Of its section in params.yaml."""
    settings: type[Settings]
    train: Callable[[Path, Settings, int, Path], Mapping[str, object]]
    """Given the grids' folder, the settings, the seed and an empty folder: store a fit there, and summarise it."""
    load: Callable[[Path], Predictor]
    published: tuple[str, ...] = ()
    """The keys of its summary that describe the model and count no patients. They are published unrounded."""

    def settings_in(self, icu: Section) -> Settings:
        return getattr(icu, self.name)
