"""The stays that an export lists or implies, each with its times on the events' clock, and its fault if it has one."""

import numpy as np
import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.icu.sources.exports.answers import answers
from wardflow.icu.sources.exports.hospital import with_course
from wardflow.icu.sources.exports.periods import periods
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.visits import without_parents
from wardflow.icu.sources.tables import HOUR_S
from wardflow.tabular.columns import Columns, at, filled, first_true, is_filled, is_null, masked, position_in
from wardflow.tabular.groups import Groups

NO_PATIENT = "it names no patient; if nobody has two stays, set icu.source.patients_repeat to false"
_ON_THE_CLOCK = (
    *("birth", "death", "death_known", "deaths_known", "alive"),
    *("end", "end_from", "hospital_start", "hospital_end"),
)


class Listing:
    """`stays` and `admissions` have a row for each, with times in seconds. `start` and `end` may be NaN."""

    def __init__(self, reader: Reader, forgotten: Forgotten) -> None:
        self._reader, as_of_s = reader, reader.clock.as_of_s
        self.survivors = _survivors(reader.columns("merges"))
        rows = reader.layout.format.stay_rows(reader.columns("stays"))
        self.roles = reader.roles("stays") if rows.rows or reader.layout.format.empty_stays_count else set()
        """Of the tables of stays. Empty if the export does not list them."""
        stays = periods(self._read(rows if self.roles else _from_events(reader, rows)), "stay", as_of_s)
        is_part = is_filled(stays["admission"]) & (stays["admission"] != stays["stay"])
        parts = stays.select("stay", "start").take(is_part)
        stays = without_parents(stays.take(~(stays["start"] > as_of_s)))
        stays = stays.assign(
            patient=filled(stays["patient"], stays["stay"]), has_patient=is_filled(stays["patient"])
        )
        if forgotten:
            ids = zip(stays["patient"], stays["stay"], strict=True)
            stays = stays.take(~np.array([forgotten.covers("icu", *pair) for pair in ids], dtype=bool))
        # One who is named in one stay and not in another could be in training and in test.
        needs_patients = (
            not reader.layout.is_for_scoring and reader.layout.source.patients_repeat is not False
        )
        stays = _with_dates(_with_faults(stays, "start" in self.roles, needs_patients), reader)
        patients, admissions = (self._read(reader.columns(holds)) for holds in ("patients", "admissions"))
        stays, self.admissions = with_course(stays, patients, admissions, parts, reader)
        self.stays = _on_one_clock(stays, reader)

    def _read(self, rows: Columns) -> Columns:
        """With the ids that survive merges, and with numbers for yes and no."""
        roles = [role for role in ("died", "open", "inpatient") if role in rows]
        changed = {role: answers(rows, role, self._reader.layout.tables) for role in roles}
        old, new = (np.array(list(ids), object) for ids in (self.survivors, self.survivors.values()))
        return rows.assign(
            **changed, patient=filled(at(new, position_in(rows["patient"], old)), rows["patient"])
        )


def _survivors(merges: Columns) -> dict[str, str]:
    """Each merged patient id, and the id at the end of its chain. Of a circle, the least id survives."""
    merges = merges.take(is_filled(merges["patient"]) & is_filled(merges["into"]))
    into = dict(zip(merges["patient"], merges["into"], strict=True))
    survivors: dict[str, str] = {}
    for patient in into:
        chain: dict[str, None] = {}
        while patient in into and patient not in chain and patient not in survivors:
            chain[patient], patient = None, into[patient]
        circle = list(chain)[list(chain).index(patient) :] if patient in chain else [patient]
        survivors |= dict.fromkeys(chain, survivors.get(patient, min(circle)))
    return survivors


def _from_events(reader: Reader, no_rows: Columns) -> Columns:
    """With no table of stays, each stay id among the events is one; or each patient, if none has an id."""
    found = [no_rows.select("stay", "patient", "night", "part")]
    for batch in reader.batches("events", ["stay", "patient"]):
        stay, patient = batch.words("stay"), batch.words("patient")
        pairs = pd.unique(stay.position.astype(np.int64) * len(patient.distinct) + patient.position)
        first, second = np.divmod(pairs, len(patient.distinct))
        night, part = np.full(len(pairs), batch.night), np.full(len(pairs), batch.part)
        found.append(
            Columns(stay=stay.objects[first], patient=patient.objects[second], night=night, part=part)
        )
        if len(found) > 16:
            rows = Columns.stacked(found)
            found = [rows.take(np.sort(Groups(rows["stay"], rows["patient"], rows["night"]).first))]
    rows = Columns.stacked(found)
    if is_null(rows["stay"]).all():
        rows["stay"] = rows["patient"]
    rows = rows.take(np.argsort(rows["night"], kind="stable"))
    rows = rows.take(is_filled(rows["stay"]))
    return no_rows.at(np.full(rows.rows, -1)).assign(**rows)


def _with_faults(stays: Columns, has_starts: bool, needs_patients: bool) -> Columns:
    if stays.rows and stays["start_bad"].all():
        raise DataRefused(
            "No stay's start can be read as a time. Check its column under icu.source.tables; "
            "if it holds numbers, set icu.source.time_unit."
        )
    faults = {
        "its rows disagree on the patient or the start": stays["clash"],
        "its start or end cannot be read as a time": stays["start_bad"] | stays["end_bad"],
        "it has no start": is_null(stays["start"]) & has_starts,
        NO_PATIENT: ~stays["has_patient"] & (needs_patients and stays["has_patient"].any()),
    }
    return stays.assign(fault=filled(first_true(faults), stays.get("fault")))


def _with_dates(stays: Columns, reader: Reader) -> Columns:
    """Add `date_s` and `is_elapsed`. The times of a stay that has a date all become dates."""
    is_dated = is_filled(stays["start"]) & ~stays["start_elapsed"]
    stays = stays.assign(
        date_s=masked(stays["start"] + stays["start_offset"], ~is_dated),
        is_elapsed=~is_dated & bool(reader.layout.source.time_unit),
    )
    for role, names in (("end", ("end", "end_from")), ("death", ("death", "death_known"))):
        for name in names:
            stays[name] = stays[name] + np.where(is_dated & stays[f"{role}_elapsed"], stays["start"], 0)
        stays[f"{role}_elapsed"] = stays[f"{role}_elapsed"] & ~is_dated
    return stays


def _on_one_clock(stays: Columns, reader: Reader) -> Columns:
    """Add what follows from dates, and put times on the events' clock."""
    as_of_s = reader.clock.as_of_s
    stays = stays.assign(
        hours_in_hospital=(stays["start"] - stays["hospital_start"]) / HOUR_S,
        alive=np.minimum(stays["alive"], as_of_s),
        as_of=np.full(stays.rows, np.nan if np.isinf(as_of_s) else as_of_s),
        origin=np.zeros(stays.rows),
    )
    if not reader.layout.source.time_unit:
        return stays
    origin_s = np.where(stays["is_elapsed"], 0.0, stays["start"])
    return stays.assign(
        **{name: stays[name] - origin_s for name in _ON_THE_CLOCK},
        origin=origin_s,
        death_offset=stays["death_offset"] + origin_s,
        start=filled(stays["start"] - origin_s, 0.0),
    )
