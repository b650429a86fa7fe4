"""What the rows that an export's reader left out mean for its scores."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from wardflow.icu.sources.accounts import UNMAPPED
from wardflow.icu.sources.exports.meaning import DOUBTS
from wardflow.icu.sources.tables import HOUR_S, PROBLEM_ROWS
from wardflow.tabular.columns import Columns, at, filled, is_filled, is_in
from wardflow.tabular.dates import Floats
from wardflow.tabular.groups import Groups, reduced

LATER_ROWS = "the stay has later rows whose codes are not mapped, so its newest risk is old"
_LATER_HOURS = 2
_USUAL_SHARE = 0.1
"""A model is used to a loss that a larger share of its training patients had."""
_TEXTS = ("stay_id", "patient_id", "variable", "reason")


def caution_for(reason: str) -> str:
    return f"a row was left out, as it {reason}"


def read_left_out(folder: Path, reasons: Collection[str]) -> Columns:
    """The listed rows that have a stay and one of these reasons. An earlier release's have no `known_s`."""
    found = [Columns(dict.fromkeys(_TEXTS, np.empty(0, object)), known_s=np.empty(0))]
    if (folder / PROBLEM_ROWS).exists():
        with pq.ParquetFile(folder / PROBLEM_ROWS, pre_buffer=False) as file:
            for batch in file.iter_batches(columns=list(found[0]), use_threads=False):
                rows = Columns(known_s=np.full(len(batch), np.nan))
                rows |= {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.column_names}
                is_wanted = is_in(rows["reason"], np.array(list(reasons), object))
                found.append(rows.take(is_wanted & is_filled(rows["stay_id"])))
    return Columns.stacked(found)


def usual_losses(folder: Path, patients: set[str]) -> list[list[str]]:
    """The variables and reasons for which many of these training patients had a row left out in doubt."""
    rows = read_left_out(folder, DOUBTS)
    losses = set(zip(rows["patient_id"], filled(rows["variable"], ""), rows["reason"], strict=True))
    counts = Counter((variable, reason) for patient, variable, reason in losses if patient in patients)
    return sorted(list(loss) for loss, count in counts.items() if count > _USUAL_SHARE * len(patients))


class LeftOut:
    """The rows of an ingested export that were left out in doubt, unlike in training, or for their code."""

    def __init__(self, folder: Path, usual: Sequence[Sequence[str]]) -> None:
        rows = read_left_out(folder, (*DOUBTS, UNMAPPED))
        self._unmapped, rows = rows.take(rows["reason"] == UNMAPPED), rows.take(rows["reason"] != UNMAPPED)
        for variable, reason in usual:
            rows = rows.take((filled(rows["variable"], "") != variable) | (rows["reason"] != reason))
        self._doubted = rows
        reasons = Groups(rows["reason"])
        self.counts = dict(zip(rows["reason"][reasons.first], reasons.sizes.tolist(), strict=True))
        """Of the rows in doubt, by reason."""

    def from_hours(self, stays: pd.Index, start_s: Floats, present_hour: Floats) -> dict[str, Floats]:
        """By caution, the hour from which each stay has it. `start_s` is on the clock of the rows.

        `present_hour` is the newest of a stay whose risk passes for its present one, and NaN for any other. Such a
        stay ends with its last usable value, so that hour also answers for the rows after it.
        """

        def hours(how: np.ufunc, rows: Columns) -> Floats:
            stay = stays.get_indexer(pd.Index(rows["stay_id"]))
            hour = filled(np.ceil((rows["known_s"] - at(start_s, stay)) / HOUR_S), -np.inf)
            return reduced(how, hour[stay >= 0], stay[stay >= 0], len(stays))

        found = {}
        for reason in self.counts:
            first = hours(np.fmin, self._doubted.take(self._doubted["reason"] == reason))
            found[caution_for(reason)] = np.where(present_hour < first, present_hour, first)
        if self._unmapped.rows:
            is_old = hours(np.fmax, self._unmapped) > present_hour + _LATER_HOURS
            found[LATER_ROWS] = np.where(is_old, present_hour, np.nan)
        return found
