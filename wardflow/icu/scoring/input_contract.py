"""What a version's training stays looked like: its tables, and how each input was charted, by site and hour."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from wardflow.core.files import read_json, write_json
from wardflow.icu.config import STRAY_HOURS
from wardflow.icu.grid import GridSpec
from wardflow.icu.scoring.charting import ANYTHING

CHECKPOINT_HOURS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 168])
"""Since a stay's first row. Any other hour goes by the one before it, which asks less."""
USUAL_TAIL = 0.05
LEAST_SILENCE_HOURS = 6
_FACTS, _ARRAYS = "contract.json", "contract.safetensors"

_Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Habits:
    """How inputs were charted. Each array is sites x inputs, or sites x checkpoints x inputs.

    In all but `usual_low`, a larger number asks less of new data.
    """

    never: _Floats
    """The share of stays with no usable value by the checkpoint."""
    pause_hours: _Floats
    """Hardly any stay had a longer silence after a value."""
    repeats: _Floats
    """Nor did they repeat a value more often."""
    window_hours: _Floats
    """Twice a long silence, so that a whole ward's rounds cannot all fall outside it."""
    quiet: _Floats
    """The share of stays with no value in that window before the checkpoint; 1 until a window has passed."""
    unusable: _Floats
    """The share of hours in which the latest of what was charted could not be used."""
    usual_low: _Floats
    usual_high: _Floats
    """The latest value lay beyond each in `USUAL_TAIL` of the stays."""


@dataclass(frozen=True)
class InputContract:
    tables: Mapping[str, Sequence[str]]
    """The mapping's tables that gave values, each with its variables."""
    sites: Sequence[str]
    """Those with habits of their own. One more site follows them: it asks only what all of them met."""
    habits: Habits
    least: _Floats
    most: _Floats
    """For each input, the range beyond which the model has seen next to nothing; infinite if few stays had it."""
    longest_hours: int
    spec: GridSpec
    """The version's own. Today's dictionary may give its settings more variables than it learnt."""
    usual_losses: Sequence[Sequence[str]] = ()
    """Each variable and reason for which rows were often left out in doubt."""

    @cached_property
    def silence_hours(self) -> int:
        """With no measurement for longer, an hour gets no risk."""
        return int(np.clip(self.habits.pause_hours[-1, ANYTHING], LEAST_SILENCE_HOURS, STRAY_HOURS))

    def site_numbers(self, sites: Iterable[object]) -> NDArray[np.intp]:
        """-1, and so the last, for a site that is not given or has no habits of its own."""
        known = {name: number for number, name in enumerate(self.sites)}
        return np.array([known.get(site_key(site), -1) for site in sites], dtype=np.intp)

    def save(self, folder: Path) -> None:
        facts = {"tables": self.tables, "sites": self.sites, "longest_hours": self.longest_hours}
        write_json(folder / _FACTS, {**facts, "usual_losses": self.usual_losses})
        save_file({**vars(self.habits), "least": self.least, "most": self.most}, folder / _ARRAYS)

    @classmethod
    def load(cls, folder: Path, spec: GridSpec) -> "InputContract":
        arrays = load_file(folder / _ARRAYS)
        habits = Habits(**{field.name: arrays[field.name] for field in fields(Habits)})
        return cls(
            **read_json(folder / _FACTS), habits=habits, least=arrays["least"], most=arrays["most"], spec=spec
        )


def checkpoint_of(elapsed_hours: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.searchsorted(CHECKPOINT_HOURS, elapsed_hours, side="right") - 1


def site_key(site: object) -> str:
    return site.casefold() if isinstance(site, str) else ""
