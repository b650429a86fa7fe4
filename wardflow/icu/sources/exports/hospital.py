"""What the tables of patients and admissions add to a stay: birth, death, and the time in hospital around it."""

import numpy as np

from wardflow.core.errors import DataRefused
from wardflow.icu.sources.exports.answers import UNCLEAR, UNKNOWN_WORD
from wardflow.icu.sources.exports.deaths import deaths, tells_of_death, without_unknown_words
from wardflow.icu.sources.exports.periods import periods, version_numbers
from wardflow.icu.sources.exports.reader import Reader
from wardflow.tabular.columns import (
    Columns,
    Mask,
    Positions,
    at,
    filled,
    is_filled,
    is_in,
    is_null,
    masked,
    position_in,
)
from wardflow.tabular.dates import DAY_S
from wardflow.tabular.groups import Groups, differ, pairs

_YEAR_S = 365 * DAY_S


def with_course(
    stays: Columns, patients: Columns, admissions: Columns, parts: Columns, reader: Reader
) -> tuple[Columns, Columns]:
    """The stays with their course, and a row for each admission. `parts` are the stays that lie in another period."""
    as_of_s = reader.clock.as_of_s
    patients = patients.take(~patients["retracted"])
    died = masked(patients["died"], _is_outdated(patients))
    patients["died"] = np.where(died == UNKNOWN_WORD, UNCLEAR, died)
    # An admission that names no patient has that of the stays that are linked to it.
    owner = at(stays["patient"], position_in(admissions["admission"], stays["admission"]))
    admissions = admissions.assign(patient=filled(admissions["patient"], owner))
    if not reader.layout.is_for_scoring:
        _require_whose_deaths(patients, admissions)
    admissions = periods(admissions, "admission", as_of_s)
    admissions = _without_placeholders(admissions.take(~(admissions["start"] > as_of_s)), stays)
    stays, admissions = (
        without_unknown_words(stays, admissions, patients),
        without_unknown_words(admissions, stays, patients),
    )
    if "end" not in reader.roles("admissions"):  # then only a flag can say that one is over
        admissions = admissions.assign(open=filled(admissions["open"], admissions["died"] * 0))
    stays = _with_hospital(_with_life(stays, patients), admissions, parts)
    stays = stays.assign(**deaths(stays, admissions, patients, as_of_s, reader.clock.dates_lack_zone))
    return _with_register(stays, patients, reader), admissions


def _is_outdated(patients: Columns) -> Mask:
    """Whether a newer version of the row says if the patient died."""
    version, tells = version_numbers(patients), is_filled(patients["died"]) | is_filled(patients["death"])
    newest = Groups(patients["patient"], patients["table"]).highest(np.where(tells, version, -1))
    return (version < newest) & is_filled(patients["patient"])


def _require_whose_deaths(patients: Columns, admissions: Columns) -> None:
    """A death that cannot be traced would leave its patient a survivor."""
    is_named = is_in(admissions["admission"], admissions["admission"][is_filled(admissions["patient"])])
    for rows in (patients, admissions.take(~is_named & ~admissions["retracted"])):
        if len(lost := np.flatnonzero(is_null(rows["patient"]) & tells_of_death(rows))):
            raise DataRefused(
                f"Row {rows['row'][lost[0]]:,} of the table {rows['table'][lost[0]]} tells of a death and names no "
                "patient, who would count as alive. Fill in the id of each such row, or take the row out."
            )


def _without_placeholders(admissions: Columns, stays: Columns) -> Columns:
    """Take away the ends that stand for none, such as 2099-12-31 or 1900-01-01.

    Dates may be shifted by centuries, so they are held against the export's own, and never against today's.
    """
    newest_s = np.fmax.reduce(np.append(admissions["start"], stays["start"]), initial=np.nan)
    length_s = admissions["end"] - admissions["start"]
    is_far = (length_s > 10 * _YEAR_S) | (
        (admissions["end"] > newest_s + _YEAR_S) & (admissions["died"] != 1)
    )
    is_placeholder = is_far | (length_s < -_YEAR_S)
    return admissions.assign(
        **{name: masked(admissions[name], is_placeholder) for name in ("end", "end_from")}
    )


def _with_life(stays: Columns, patients: Columns) -> Columns:
    """Add the patient's `birth`, and when they were last known to be `alive`."""
    each = Groups(patients["patient"])
    facts = Columns({name: each.last(patients[name]) for name in ("birth", "alive", "alive_elapsed")})
    facts = facts.at(position_in(stays["patient"], patients["patient"][each.first]))
    return stays.assign(
        birth=filled(stays["birth"], facts["birth"]),
        alive=facts["alive"] + np.where(facts["alive_elapsed"] & ~stays["is_elapsed"], stays["start"], 0),
    )


def _with_hospital(stays: Columns, admissions: Columns, parts: Columns) -> Columns:
    """Add the admission that each stay is linked to, or else the longest-lasting inpatient one around its start.

    One table may list admissions and their `parts` together. A part never stands in for an admission that is missing.
    """
    row = _admission_rows(stays, admissions, parts)
    hospital, is_alone = admissions.select("start", "end", "end_elapsed", "open", "died").at(row), row < 0
    end_s = hospital["end"] + np.where(hospital["end_elapsed"] & ~stays["is_elapsed"], stays["start"], 0)
    is_open = np.where(is_alone, stays["open"], hospital["open"])
    # A stay cannot go on after its admission has ended.
    is_open = np.where((stays["open"] == 1) & is_filled(end_s), UNCLEAR, is_open)
    lacks_admission = is_alone & is_filled(stays["admission"]) & (admissions.rows > 0)
    return stays.assign(
        admission_row=masked(row, is_alone),
        lacks_admission=lacks_admission,
        hospital_start=hospital["start"],
        hospital_end=masked(np.where(is_alone, stays["end"], end_s), is_open == UNCLEAR),
        hospital_open=is_open,
        hospital_died=np.where(is_alone & ~lacks_admission, stays["died"], hospital["died"]),
    )


def _admission_rows(stays: Columns, admissions: Columns, parts: Columns) -> Positions:
    """Each stay's row of `admissions`, or -1."""
    found = position_in(stays["admission"], admissions["admission"])
    found[at(admissions["patient"], found) != stays["patient"]] = -1
    part = position_in(admissions["admission"], parts["stay"])
    is_part = (part >= 0) & ~differ(at(parts["start"], part), admissions["start"])
    whole, unlinked = np.flatnonzero((admissions["inpatient"] != 0) & ~is_part), np.flatnonzero(found < 0)
    stay, row = pairs(
        position_in(stays["patient"][unlinked], stays["patient"]),
        position_in(admissions["patient"][whole], stays["patient"]),
    )
    stay, row = unlinked[stay], whole[row]
    at_s = stays["start"][stay]
    start_s, end_s, inpatient = admissions.select("start", "end", "inpatient").take(row).values()
    # Admissions are often typed in late.
    fits = (start_s - DAY_S / 4 <= at_s) & ~(end_s <= at_s)
    # An old admission that was never closed must not keep later stays open.
    ranked = np.lexsort((-start_s, filled(end_s, -np.inf), filled(inpatient, -np.inf)))
    ranked = ranked[fits[ranked]]
    each = Groups(stay[ranked])
    found[stay[ranked][each.first]] = each.last(row[ranked])
    return found


def _with_register(stays: Columns, patients: Columns, reader: Reader) -> Columns:
    """Add whether, and until when, the export would tell of each patient's death."""
    in_register, days = "death" in reader.roles("patients"), reader.layout.format.deaths_known_days
    is_registered = is_in(stays["patient"], patients["patient"]) & in_register
    return stays.assign(
        records_deaths=is_filled(stays["hospital_died"])
        | (is_null(stays["hospital_end"]) & ("died" in reader.roles("stays") | reader.roles("admissions")))
        | is_in(stays["patient"], patients["patient"][is_filled(patients["died"])])
        | (is_filled(stays["admission_row"]) & ("death" in reader.roles("admissions")))
        | ("death" in reader.roles("stays"))
        | (in_register and ~_is_missed(stays, patients, reader)),
        # From this stay's own discharge: whether a patient came back depends on whether they lived.
        deaths_known=masked(stays["hospital_end"], ~is_registered)
        + (np.nan if days is None else days * DAY_S),
        day_is_unsure=reader.clock.dates_lack_zone
        & (stays["start_offset"] == 0)
        & (stays["death_offset"] == 0),
    )


def _is_missed(stays: Columns, patients: Columns, reader: Reader) -> Mask:
    """Whether the tables with the dates of death list the living too, and yet lack the stay's patient."""
    tables = [name for name in set(patients["table"]) if "death" in reader.roles("patients", name)]
    register = patients.take(
        is_in(patients["table"], np.array(tables, object)) & is_filled(patients["patient"])
    )
    is_listed = is_in(stays["patient"], register["patient"])
    has_living = not Groups(register["patient"]).max(tells_of_death(register)).all()
    # A list of deaths may have an empty date, but does not have most patients.
    return ~is_listed & (has_living and is_listed.sum() >= stays.rows / 2)
