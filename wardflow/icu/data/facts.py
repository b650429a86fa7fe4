"""What validation counted in the source, which the rules of the source and of each model judge."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from wardflow.core.files import read_json, write_json
from wardflow.core.summary import read_summary
from wardflow.icu.data.profile import LOOKS_LIKE
from wardflow.icu.results.data import IcuIngest
from wardflow.icu.sources.tables import IMPLAUSIBLE, NO_STAY, OUTSIDE_STAY, UNKNOWN_UNIT, UNPARSEABLE

COUNTS = "counts.json"
"""In the folder of `validate`, unless no stay could be read."""
MASKED_AS = [UNPARSEABLE, IMPLAUSIBLE, UNKNOWN_UNIT, OUTSIDE_STAY]
MIN_VALUES_TO_JUDGE = 50
"""A variable with fewer values cannot stop a run: one odd stay could hold them all."""


@dataclass(frozen=True)
class Facts:
    stays: pd.DataFrame
    counts: pd.DataFrame
    """A row per variable: its `values`, how many are `usable` or masked for each reason, and in how many `stays`."""
    dropped: Mapping[str, int] | None
    """The rows of a mapped source that were not stored, by reason."""

    @classmethod
    def read(cls, ingest_folder: Path, validated: Path, stays: pd.DataFrame) -> "Facts":
        summary = read_summary(ingest_folder, IcuIngest)
        dropped = (
            {why: rows or 0 for why, rows in summary["dropped"].items()} if "dropped" in summary else None
        )
        return cls(stays, pd.DataFrame(**read_json(validated / COUNTS)), dropped)

    @property
    def bad(self) -> list[str]:
        """A hospital's export often reaches beyond the stay, which is no fault and has its own limit."""
        return MASKED_AS if self.dropped is None else MASKED_AS[:-1]

    @property
    def unplaced(self) -> dict[str, int]:
        return {reason: count for reason, count in (self.dropped or {}).items() if reason != NO_STAY}

    @property
    def bad_shares(self) -> pd.Series:
        """By variable. NaN where there are too few values to judge."""
        values = self.counts["values"]
        return self.counts[self.bad].sum(axis=1) / values.where(values >= MIN_VALUES_TO_JUDGE)

    def of(self, names: Collection[str]) -> "Facts":
        """With only these variables."""
        return replace(self, counts=self.counts[self.counts.index.isin(list(names))])

    def faults_in_words(self, names: pd.Index) -> str:
        def describe(name: str) -> str:
            counts = self.counts.loc[name]
            unit = likely_unit(counts)
            cause = f"looks like {unit}" if unit else f"mostly {counts[self.bad].idxmax()}"
            return f"{name} ({counts[self.bad].sum():,} of {counts['values']:,} values; {cause})"

        return ", ".join(map(describe, names))


def write_counts(validated: Path, counts: pd.DataFrame) -> None:
    write_json(validated / COUNTS, counts.to_dict("split"))


def likely_unit(counts: pd.Series) -> str | None:
    """The other unit that would explain most of a variable's implausible values."""
    fits = counts[counts.index.str.startswith(LOOKS_LIKE)]
    if fits.empty or fits.max() < max(3, counts[IMPLAUSIBLE] / 2):
        return None
    return str(fits.idxmax()).removeprefix(LOOKS_LIKE)
