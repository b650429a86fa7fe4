"""Each stay's bounds, course and static facts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.icu.config import STRAY_HOURS
from wardflow.icu.outcomes import reasons
from wardflow.icu.sources.exports.answers import UNCLEAR
from wardflow.icu.sources.exports.deaths import death_columns
from wardflow.icu.sources.exports.statics import static_facts
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.tables import (
    COURSE,
    DATED_FACTS,
    FACT,
    HOUR_S,
    MAX_STAY_HOURS,
    MERGED_IDS,
    STAYS,
    build_table,
    with_columns,
)
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.dates import DAY_S

MAX_SILENCE_S = 30 * DAY_S
"""Where events give a stay its start or end, those beyond such a silence are taken for mistyped dates."""
_OVERLAP_S = HOUR_S
_LASTING_S = 2 * HOUR_S
_SPARSE_SPELLS = 3
_STRAY_END_S = 14 * DAY_S


def bounded(stays: Stays, days: pd.DataFrame, stray_s: int, *, doubt_ends: bool) -> pd.DataFrame:
    """The stays with a start and an end each, their number of events, and any further faults.

    With `doubt_ends`, an end that lies weeks after the last value is taken for a placeholder or a mistake.
    """
    frame = stays.frame.copy()
    start_s = frame["start"].to_numpy()[days["stay"]]
    inside = days[~(days["last_s"] < start_s)]
    spell, spells = _spells(inside, MAX_SILENCE_S)
    inside = inside[np.isin(spell, _largest(spells, np.arange(len(spells.stay))))]
    main = _without_strays(inside, STRAY_HOURS * HOUR_S, frame).groupby("stay")[["first_s"]].min()
    main["known_s"] = _without_strays(inside, stray_s, frame).groupby("stay")["known_s"].max()
    main = main.reindex(frame.index).astype(float)
    if frame["start"].isna().all():
        frame["start"] = frame["date_s"] = main["first_s"]
    last_s = main["known_s"].where(main["first_s"] - frame["start"] <= MAX_SILENCE_S).fillna(frame["start"])
    if doubt_ends:
        frame["end"] = frame["end"].mask(frame["end"] - last_s > _STRAY_END_S)
    frame["end_given"] = frame["end"].notna()
    ended_in_death = ((frame["death"] <= last_s + DAY_S) & frame["death_doubt"].isna()) | (frame["died"] == 1)
    is_open = ((~frame["end_given"] & ~ended_in_death & (frame["open"] != 0)) | (frame["open"] == 1)).astype(
        object
    )
    frame["is_open"] = is_open.where(frame["open"].notna() | stays.have_ends, None)
    frame["end"] = frame["end"].fillna(last_s)
    newest_s = days.groupby("stay")["last_s"].max().reindex(frame.index)
    frame["has_stray"] = ~frame["end_given"] & (newest_s > frame["end"])
    frame["rows"] = days.groupby("stay")["rows"].sum().reindex(frame.index, fill_value=0)
    faults = {
        "it has no start, and no mapped value with a time": frame["start"].isna(),
        "it ends before it starts": frame["end"] < frame["start"],
        f"it is longer than the limit of {MAX_STAY_HOURS:,} hours": frame["end"] - frame["start"]
        > MAX_STAY_HOURS * HOUR_S,
    }
    for reason, where in faults.items():
        frame["fault"] = frame["fault"].mask(where & frame["fault"].isna(), reason)
    return frame.assign(**_among_the_patients_stays(frame))


def _among_the_patients_stays(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Stays that are set aside count too: the one after them is not the patient's first."""
    if frame["patient_number"].is_unique:
        alone = {"is_overlapped": False, "stay_number": 1.0, "next_stay_s": np.nan}
        return {name: pd.Series(value, frame.index) for name, value in alone.items()}
    dated = frame.assign(at=frame["start"] + frame["origin"], until=frame["end"] + frame["origin"])
    dated = dated[dated["date_s"].notna()].sort_values(["patient_number", "at", "stay"])
    patient, until = dated["patient_number"], dated["until"].where(dated["end_given"], -np.inf)
    overlaps = until.groupby(patient).cummax().groupby(patient).shift() >= np.fmin(
        dated["at"] + _OVERLAP_S + 1, dated["until"]
    )
    overlaps |= until - dated["at"].groupby(patient).shift(-1) > _OVERLAP_S
    is_overlapped = overlaps.reindex(frame.index, fill_value=False) & (frame["rows"] == 0)
    counted = frame[~is_overlapped]
    has_dates = counted["date_s"].notna().groupby(counted["patient_number"]).transform("all")
    place = (counted["start"] + counted["origin"]).where(
        has_dates, pd.to_numeric(counted["order"], errors="coerce")
    )
    by_patient = place.astype(float).groupby(counted["patient_number"])
    number, stays = by_patient.rank(method="min"), by_patient.transform("size")
    is_ordered = (by_patient.transform("count") == stays) & (
        has_dates | (number > 1) | (by_patient.rank(method="max") == 1)
    )
    starts = dated.loc[~is_overlapped[dated.index], ["patient_number", "at"]].sort_values("at")
    ends = dated.assign(after=np.fmax(dated["until"] - _OVERLAP_S, dated["at"] + 1)).sort_values("after")
    following = pd.merge_asof(
        ends[["patient_number", "after"]],
        starts,
        left_on="after",
        right_on="at",
        by="patient_number",
        direction="forward",
    )
    return {
        "is_overlapped": is_overlapped,
        "stay_number": number.where(is_ordered).mask(stays == 1, 1),
        "next_stay_s": following["at"].set_axis(ends.index) - ends["at"],
    }


class _Spells(NamedTuple):
    """Runs of a stay's rows that no long silence divides."""

    stay: NDArray[np.intp]
    rows: NDArray[np.int64]
    first_s: NDArray[np.int64]
    last_s: NDArray[np.int64]


def _spells(days: pd.DataFrame, silence_s: int) -> tuple[NDArray[np.intp], _Spells]:
    """The spell of each row of `days`, which are in the order of stay and time, and the spells."""
    stay, rows, first_s, last_s = (days[name].to_numpy() for name in _Spells._fields)
    begins = np.ones(len(days), dtype=bool)
    begins[1:] = (first_s[1:] - last_s[:-1] > silence_s) | (stay[1:] != stay[:-1])
    at = np.flatnonzero(begins)
    spells = _Spells(stay[at], np.add.reduceat(rows, at), first_s[at], np.maximum.reduceat(last_s, at))
    return np.cumsum(begins) - 1, spells


def _without_strays(days: pd.DataFrame, silence_s: int, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows of the spells that last.

    A stay with none that lasts is sparse if it has several, and keeps them all. Otherwise it is young, and keeps
    the largest that is not long after its admission.
    """
    spell, spells = _spells(days, silence_s)
    is_kept = spells.last_s - spells.first_s >= _LASTING_S
    is_short = ~np.isin(spells.stay, spells.stay[is_kept])
    is_kept |= is_short & (np.bincount(spells.stay)[spells.stay] >= _SPARSE_SPELLS)
    is_timely = is_short & ~(spells.first_s - frame["start"].to_numpy()[spells.stay] > silence_s)
    is_kept[_largest(spells, np.flatnonzero(is_timely))] = True
    return days[is_kept[spell]]


def _largest(spells: _Spells, among: NDArray[np.intp]) -> NDArray[np.intp]:
    """Of these spells, each stay's first with the most rows."""
    ranked = among[np.argsort(-spells.rows[among], kind="stable")]
    return ranked[np.unique(spells.stay[ranked], return_index=True)[1]]


def stays_table(
    frame: pd.DataFrame,
    facts: pd.DataFrame,
    variables: Sequence[Mapped],
    of_families: Sequence[pd.DataFrame] | None,
) -> pa.Table:
    """For stays without a fault. `frame` keeps its index, by which `facts` and `of_families` name their stay."""
    date_us = frame["date_s"] * 1e6
    length_s = frame["end"] - frame["start"]
    table = build_table(
        STAYS,
        len(frame),
        stay_id=frame["stay"],
        patient_id=frame["patient"],
        site=_spelt_alike(frame["site"]),
        start=pa.array(date_us.round().astype("Int64")),
        end=pa.array((date_us + length_s * 1e6).where(frame["end_given"]).round().astype("Int64")),
        start_s=np.zeros(len(frame), dtype=np.int64),
        end_s=length_s,
        out_of_order=np.zeros(len(frame), dtype=bool),
    )
    course = build_table(COURSE, len(frame), **_course(frame))
    columns = dict(zip(course.column_names, course.columns, strict=True))
    dated = list(of_families or ())
    for number, variable in enumerate(variables):
        if variable.entry.group == "static":
            own, later = static_facts(frame, facts[facts["variable"] == number], variable)
            columns |= own
            dated += [later] if len(later) else []
    if dated or of_families is not None:
        columns[DATED_FACTS] = _listed(dated, frame.index)
    return with_columns(table, columns)


def _spelt_alike(sites: pd.Series) -> pd.Series:
    """Names that differ only in letter case, spacing or Unicode form take the first stay's spelling."""
    names = sites.astype("str").str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True)
    return sites.groupby(names, dropna=False).transform("first")


def _listed(parts: Sequence[pd.DataFrame], stays: pd.Index) -> pa.Array:
    """Each stay's list of facts."""
    empty = FACT.empty_table().to_pandas().assign(stay=0)
    rows = pd.concat([empty, *parts], ignore_index=True)
    rows = rows.assign(stay=stays.get_indexer(rows["stay"]), known_s=np.ceil(rows["known_s"]))
    rows = rows.sort_values(["stay", "known_s", "name"])
    facts = pa.Table.from_pandas(rows[FACT.names], preserve_index=False).cast(FACT, safe=False)
    fields = [column.combine_chunks() for column in facts.columns]
    offsets = np.searchsorted(rows["stay"], np.arange(len(stays) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(FACT)))


def _course(frame: pd.DataFrame) -> dict[str, Any]:
    contradiction = pd.Series(None, index=frame.index, dtype="str")
    contradiction[frame["open"] == UNCLEAR] = reasons.MAYBE_OPEN
    contradiction[frame["is_overlapped"]] = reasons.OVERLAPPED
    contradiction[frame["death_known"] < frame["start"]] = reasons.AFTER_DEATH
    return {
        **death_columns(frame),
        **{
            f"{name}_s": frame[name] - frame["start"]
            for name in ("hospital_start", "hospital_end", "deaths_known", "as_of")
        },
        **{name: frame[name] for name in ("stay_number", "next_stay_s", "has_stray")},
        "is_open": pa.array(frame["is_open"], pa.bool_()),
        "contradiction": contradiction,
        MERGED_IDS: pa.array(frame[MERGED_IDS], pa.list_(pa.string()), from_pandas=True),
        "start_offset_s": frame["start_offset"].fillna(0),
    }
