"""When an event happened and became known, and whose it is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardflow.icu.sources.exports.reader import Batch
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.exports.variable_kinds import VariableKinds
from wardflow.tabular.columns import Columns, Positions, at, filled, is_filled


def when_and_whose(
    batch: Batch, variable: NDArray[np.integer], stays: Stays, kinds: VariableKinds
) -> dict[str, Any]:
    """Each row's stay and patient, its times on that stay's clock, and what its status says of them."""
    time, available = batch.times("time"), batch.times("available")
    stay, patient = whose(batch, stays)
    # A fact of a stay that is not in the export must not pass to the patient's other stays.
    patient[np.isnan(time.at_s) & batch.words("stay").is_filled & (stay < 0)] = -1
    is_of_another = batch.words("patient").is_filled & stays.is_anothers(stay, patient)
    stay = stays.find(stay, patient, time.at_s, time.known_s - time.is_date)
    at_s, available_s, updated_s = time.at_s, available.known_s, batch.times("updated").known_s
    if batch.reader.clock.dates_lack_zone:
        offset_s = filled(at(stays.columns["start_offset"], stay), 0)
        at_s, available_s = at_s - offset_s * time.is_date, available_s - offset_s * available.is_date
    end_s, is_unreadable = np.full(len(batch), np.nan), available.unreadable.copy()
    # A course's end may only be planned, and must not make an open stay seem to last longer.
    is_course = kinds.is_course[variable] & is_filled(at(stays.columns["end"], stay))
    intervals = np.flatnonzero(kinds.is_interval[variable] | is_course)
    end = batch.take(intervals).times("end")
    end_s[intervals] = end.known_s
    is_unreadable[intervals] |= end.unreadable & ~is_course[intervals]
    if batch.reader.layout.source.time_unit:
        origin_s = np.append(stays.columns["origin"], 0)[stay]
        at_s, available_s = (
            at_s - origin_s * ~time.is_elapsed,
            available_s - origin_s * ~available.is_elapsed,
        )
        end_s[intervals] -= origin_s[intervals] * ~end.is_elapsed
    retracted, amended, as_of_s = batch.retracted, batch.amended, batch.reader.clock.as_of_s
    available_s = np.where(amended, np.fmax(available_s, updated_s), available_s)
    has_stops = kinds.has_stops[variable]
    end_s = np.where(end_s > as_of_s, np.nan, end_s) if "end" in batch else np.where(has_stops, np.nan, at_s)
    known_s = np.fmax(np.fmax(time.known_s, available_s), np.where(retracted, updated_s, np.nan))
    return {
        "stay": stay,
        "patient": patient,
        "at_s": np.where(is_unreadable, np.nan, at_s),  # its delay or its length could be anything
        "available_s": available_s,
        "end_s": np.where(kinds.is_interval[variable] | (is_course & (end_s > at_s)), end_s, np.nan),
        "day_s": time.day_end_s - time.at_s,
        "is_date": time.is_date,
        "updated_s": updated_s,
        "retracted": retracted,
        "amended": amended,
        "preliminary": batch.has_status("preliminary"),
        "is_future": known_s > as_of_s,
        "time_unreadable": time.unreadable | available.unreadable,
        "is_of_another": is_of_another,
    }


def roughly_placed(batch: Batch, stays: Stays) -> Columns:
    """The `stay` and `known_s` of rows that give no value, and so must not bear on how others are read."""
    time = batch.times("time", compared=False)
    stay = stays.find(*whose(batch, stays), time.at_s, time.known_s - time.is_date)
    return Columns(
        stay=stay, known_s=time.at_s - np.where(time.is_elapsed, 0, at(stays.columns["origin"], stay))
    )


def whose(batch: Batch, stays: Stays) -> tuple[Positions, Positions]:
    """The stay and the patient that each row names, or -1."""
    patient = stays.patient_numbers(batch.words("patient").index_in(stays.patients))
    return batch.words("stay").index_in(stays.ids), patient
