"""What the monitor has seen of a cohort, whatever the branch: numbers by stay or record, and by hour."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wardflow.core.files import read_json, write_json

BAND_ENDS_HOURS = np.array([1, 2, 4, 6, 9, 12, 18, 24, 36, 48, 72, 120])
"""Hours are compared with like hours. Bands are narrow at admission, when care changes fastest."""
BANDS = len(BAND_ENDS_HOURS) + 1


class Kind(StrEnum):
    # Shares, from 0 to 1.
    SITE = "site"
    NOT_SCORED = "not scored"
    FREQUENCY = "frequency"
    RECORDED = "recorded"
    REPEATS = "repeats"
    UNKNOWN_UNIT = "unknown unit"
    UNUSABLE = "unusable"
    UNKNOWN = "unknown"
    FACT = "fact"
    FAULT = "fault"
    ALERT = "alert"
    SENSITIVITY = "sensitivity"
    # Any numbers.
    VALUE = "value"
    QUALITY = "quality"
    FACTOR = "factor"
    SCORE = "score"
    # The risks of rows with a known outcome.
    CASES = "cases"
    CONTROLS = "controls"


class Signal(NamedTuple):
    kind: Kind
    name: str = ""
    unit: str = ""


class Entries(NamedTuple):
    member: NDArray[np.int32]
    """A position in `Observations.members`."""
    hour: NDArray[np.float32]
    value: NDArray[np.float32]
    weight: NDArray[np.float32]

    @classmethod
    def of(cls, member: ArrayLike, value: ArrayLike, hour: ArrayLike = 0, weight: ArrayLike = 1) -> "Entries":
        """Values that are not finite are left out, and so are members at position -1."""
        columns = np.broadcast_arrays(member, hour, np.asarray(value, dtype=np.float32), weight)
        kept = np.isfinite(columns[2]) & (columns[0] >= 0)
        numbers = (column[kept].astype(np.float32) for column in columns[1:])
        return cls(columns[0][kept].astype(np.int32), *numbers)

    def where(self, keep: NDArray[np.bool_]) -> "Entries":
        return Entries._make(column[keep] for column in self)


Signals = Iterable[tuple[Signal, Entries]]


def band_of(hour: NDArray[Any]) -> NDArray[np.intp]:
    return BAND_ENDS_HOURS.searchsorted(hour)


@dataclass(frozen=True)
class Observations:
    """Private. `members` has a row per stay or record, and no identifiers:

    - `patient`: a number.
    - `site`, `not_scored`: text or null.
    - `last_hour`: NaN for what has no course in time. `is_open`: whether the stay is known to go on.
    - `trained_on`: whether the model learnt from this patient.
    """

    members: pd.DataFrame
    signals: Mapping[Signal, Entries]

    @classmethod
    def gather(cls, members: pd.DataFrame, pieces: Signals) -> "Observations":
        """A signal may come in several pieces."""
        found = defaultdict(list)
        for signal, entries in pieces:
            found[signal].append(entries)
        joined = {
            signal: Entries._make(map(np.concatenate, zip(*parts, strict=True)))
            for signal, parts in found.items()
        }
        return cls(members, {signal: entries for signal, entries in joined.items() if len(entries.value)})

    @property
    def patients(self) -> int:
        return int(self.members["patient"].nunique())

    def at(self, site: str | None) -> NDArray[np.bool_]:
        """Which members are of a site; with None, all."""
        return np.ones(len(self.members), bool) if site is None else (self.members["site"] == site).to_numpy()

    def entries(self, signal: Signal, site: str | None = None) -> Entries:
        found = self.signals.get(signal, Entries.of(np.empty(0, int), []))
        return found if site is None else found.where(self.at(site)[found.member])

    def patient_of(self, entries: Entries) -> NDArray[np.int64]:
        return self.members["patient"].to_numpy()[entries.member]

    def take(self, keep: NDArray[np.bool_]) -> "Observations":
        position = (np.cumsum(keep) - 1).astype(np.int32)
        kept = ((signal, entries.where(keep[entries.member])) for signal, entries in self.signals.items())
        moved = ((signal, entries._replace(member=position[entries.member])) for signal, entries in kept)
        return Observations.gather(self.members[keep].reset_index(drop=True), moved)

    def save(self, folder: Path) -> None:
        self.members.to_parquet(folder / "members.parquet")
        write_json(folder / "signals.json", {"signals": list(self.signals)})
        for number, entries in enumerate(self.signals.values()):
            pd.DataFrame(entries._asdict()).to_parquet(folder / f"{number}.parquet", compression="zstd")

    @classmethod
    def load(cls, folder: Path) -> "Observations":
        signals = {}
        for number, (kind, *names) in enumerate(read_json(folder / "signals.json")["signals"]):
            table = pd.read_parquet(folder / f"{number}.parquet")
            signals[Signal(Kind(kind), *names)] = Entries._make(table[name].to_numpy() for name in table)
        return cls(pd.read_parquet(folder / "members.parquet"), signals)
