"""The stays of an export, and which of them a row belongs to."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.forgotten import Forgotten
from wardflow.icu.sources.exports.listing import Listing
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.visits import is_brief_visit, whereabouts
from wardflow.tabular.columns import Columns, filled, is_filled, is_null
from wardflow.tabular.dates import DAY_S, Floats
from wardflow.tabular.groups import Groups

LOOK_BACK_S = 7 * DAY_S
"""A patient's rows from this long before a stay are kept with it, for rules. They are never features."""
_TIME_BITS = 39


class Stays:
    """`columns` has a row per stay, as `Listing` gives it. Other tables name a stay by that row's `number`."""

    def __init__(self, reader: Reader, forgotten: Forgotten) -> None:
        listing = Listing(reader, forgotten)
        self.are_listed, self.have_ends = bool(listing.roles), "end" in listing.roles
        self.admissions = listing.admissions
        coded = pa.array(listing.stays["patient"], pa.string()).dictionary_encode()
        stays = self.columns = listing.stays.assign(
            number=np.arange(len(coded)), patient_number=coded.indices.to_numpy().astype(np.intp)
        )
        patients = {name: number for number, name in enumerate(coded.dictionary.to_pylist())}
        aliases = {old: new for old, new in listing.survivors.items() if old not in patients}
        self.former_ids: dict[str, list[str]] = defaultdict(list)
        """By patient, the ids that were merged into theirs."""
        for old in sorted(aliases):
            self.former_ids[aliases[old]].append(old)
        self.ids = pd.Index(stays["stay"], dtype=object)
        self.patients = pd.Index([*patients, *aliases], dtype=object)
        self._number = np.array(
            [*patients.values(), *(patients.get(new, -1) for new in aliases.values()), -1]
        )
        self._owner = np.append(np.where(stays["has_patient"], stays["patient_number"], -1), -1)
        placed = stays.select("number", "patient_number", "start", "end_from", "end", "stay", "parent")
        usable = placed.take(is_null(stays["fault"]))
        if reader.layout.source.time_unit:  # a time since admission does not tell a patient's stays apart
            alike = Groups(usable["patient_number"], usable["start"])
            usable = usable.take(alike.sizes[alike.number] == 1)
        self._starts, self._whereabouts = _Timeline(usable), _Timeline(whereabouts(usable))
        self._host = np.append(stays["number"], -1)
        if usable.rows:
            host, _ = self._whereabouts.around(usable["patient_number"], usable["start"])
            around = placed.take(host)
            # An open stay may be over, and only never closed.
            is_guest = is_brief_visit(usable, around) & (
                is_filled(around["end"]) | (around["stay"] == usable["parent"])
            )
            self._host[usable["number"][is_guest]] = host[is_guest]

    def patient_numbers(self, position: NDArray[np.intp]) -> NDArray[np.intp]:
        """From positions in `patients`, where a merged id stands for the one that survives."""
        return self._number[position]

    def is_anothers(self, stay: NDArray[np.intp], patient: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For rows that name a patient, whether they also name a stay that is somebody else's."""
        owner = self._owner[stay]
        return (owner >= 0) & (owner != patient)

    def find(
        self, stay: NDArray[np.intp], patient: NDArray[np.intp], from_s: Floats, to_s: Floats
    ) -> NDArray[np.intp]:
        """The stay of each value. What was charted on a brief visit belongs to the stay around that."""
        return self._filled(np.where(np.isnan(from_s), stay, self._host[stay]), patient, from_s, to_s)

    def _filled(
        self, stay: NDArray[np.intp], patient: NDArray[np.intp], from_s: Floats, to_s: Floats
    ) -> NDArray[np.intp]:
        """Fill the -1s of `stay` with the patient's stay at that time, or else the one just after it."""
        rows = np.flatnonzero((stay < 0) & (patient >= 0))
        if not len(rows) or not len(self._starts.stay):
            return stay
        who, from_s, to_s = patient[rows], from_s[rows], to_s[rows]
        owner, start, end = self.columns.select("patient_number", "start", "end").values()
        before, _ = self._whereabouts.around(who, to_s)
        _, following = self._starts.around(who, to_s)
        is_only = np.bincount(owner)[who] == 1
        is_during = (
            (before >= 0) & (owner[before] == who) & ~(from_s > end[before]) & (is_only | ~np.isnan(to_s))
        )
        is_early = (
            (owner[following] == who) & (start[following] > to_s) & (start[following] - to_s <= LOOK_BACK_S)
        )
        found = stay.copy()
        found[rows] = np.select([is_during, is_early], [before, following], -1)
        return found

    def of_rows(self, rows: pd.DataFrame, time: str) -> NDArray[np.intp]:
        """The stay of each row of a small table, or -1."""
        patient = self.patient_numbers(self.patients.get_indexer(rows["patient"]))
        patient[rows["stay"].notna().to_numpy()] = -1
        return self._filled(
            self.ids.get_indexer(rows["stay"]),
            patient,
            rows[time].to_numpy(),
            rows[f"{time}_known"].to_numpy(),
        )


class _Timeline:
    """Rows of `patient_number`, `start` and a stay's `number`, to be looked up by patient and time."""

    def __init__(self, rows: Columns) -> None:
        keys = _keys(rows["patient_number"], filled(rows["start"], -np.inf))
        self.stay, self._keys = rows["number"][np.argsort(keys, kind="stable")], np.sort(keys)

    def around(self, patient: NDArray[np.intp], time_s: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The stay at or before each time, or -1, and the one after it. Either may be another patient's."""
        after = np.searchsorted(self._keys, _keys(patient, np.nan_to_num(time_s, nan=np.inf)), side="right")
        return np.append(-1, self.stay)[after], self.stay[np.minimum(after, len(self.stay) - 1)]


def _keys(patient: NDArray[np.integer], time_s: Floats) -> NDArray[np.int64]:
    half = 2 ** (_TIME_BITS - 1)
    return (patient.astype(np.int64) << _TIME_BITS) + np.clip(time_s, -half, half - 1).astype(np.int64) + half
