"""Each stay's bounds, course and static facts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.config import STRAY_HOURS
from wardflow.icu.sources.exports.statics import static_columns
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.tables import (
    COURSE,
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
    spell = _spells(inside, MAX_SILENCE_S)
    inside = inside[spell.isin(_largest(inside.groupby(spell).agg({"stay": "first", "rows": "sum"})))]
    main = _without_strays(inside, STRAY_HOURS * HOUR_S, frame).groupby("stay")[["first_s"]].min()
    main["known_s"] = _without_strays(inside, stray_s, frame).groupby("stay")["known_s"].max()
    main = main.reindex(frame.index).astype(float)
    if frame["start"].isna().all():
        frame["start"] = frame["date_s"] = main["first_s"]
    last_s = main["known_s"].where(main["first_s"] - frame["start"] <= MAX_SILENCE_S).fillna(frame["start"])
    if doubt_ends:
        frame["end"] = frame["end"].mask(frame["end"] - last_s > _STRAY_END_S)
    frame["end_given"] = frame["end"].notna()
    ended_in_death = frame["death"] <= last_s + DAY_S
    frame["is_open"] = ~frame["end_given"] & ~ended_in_death if stays.have_ends else None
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
    return frame


def _spells(days: pd.DataFrame, silence_s: int) -> pd.Series:
    """A number for each run of a stay's rows that no longer silence divides."""
    return ((days["first_s"] - days["last_s"].shift() > silence_s) | (days["stay"].diff() != 0)).cumsum()


def _without_strays(days: pd.DataFrame, silence_s: int, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows of the spells that last.

    A stay with none that lasts is sparse if it has several, and keeps them all. Otherwise it is young, and keeps
    the largest that is not long after its admission.
    """
    spell = _spells(days, silence_s)
    spells = days.groupby(spell).agg({"stay": "first", "rows": "sum", "first_s": "min", "last_s": "max"})
    lasting = spells[spells["last_s"] - spells["first_s"] >= _LASTING_S]
    short = spells[~spells["stay"].isin(lasting["stay"])]
    sparse = short[short.groupby("stay")["rows"].transform("size") >= _SPARSE_SPELLS]
    timely = short[~(short["first_s"] - frame["start"].to_numpy()[short["stay"]] > silence_s)]
    return days[spell.isin(lasting.index.append([sparse.index, _largest(timely)]))]


def _largest(spells: pd.DataFrame) -> pd.Index:
    return spells.sort_values("rows", ascending=False, kind="stable").drop_duplicates("stay").index


def stays_table(frame: pd.DataFrame, facts: pd.DataFrame, variables: Sequence[Mapped]) -> pa.Table:
    """For stays without a fault. `frame` keeps its index, by which `facts` name their stay."""
    date_us = frame["date_s"] * 1e6
    length_s = frame["end"] - frame["start"]
    table = build_table(
        STAYS,
        len(frame),
        stay_id=frame["stay"],
        patient_id=frame["patient"],
        site=frame["site"],
        start=pa.array(date_us.round().astype("Int64")),
        end=pa.array((date_us + length_s * 1e6).where(frame["end_given"]).round().astype("Int64")),
        start_s=np.zeros(len(frame), dtype=np.int64),
        end_s=length_s,
        out_of_order=np.zeros(len(frame), dtype=bool),
    )
    course = build_table(COURSE, len(frame), **_course(frame))
    columns = dict(zip(course.column_names, course.columns, strict=True))
    for number, variable in enumerate(variables):
        if variable.entry.group == "static":
            columns |= static_columns(frame, facts[facts["variable"] == number], variable)
    return with_columns(table, columns)


def _course(frame: pd.DataFrame) -> dict[str, Any]:
    dated = frame.assign(at=frame["start"] + frame["origin"], until=frame["end"] + frame["origin"])
    ordered = dated.sort_values(["patient_number", "at", "stay"])
    patient = ordered["patient_number"]
    until = ordered["until"].where(ordered["end_given"] & ordered["date_s"].notna(), -np.inf)
    overlaps = until.groupby(patient).cummax().groupby(patient).shift() - ordered["at"] > _OVERLAP_S
    overlaps |= until - ordered["at"].groupby(patient).shift(-1) > _OVERLAP_S
    contradiction = pd.Series(None, index=frame.index, dtype="str")
    contradiction[overlaps.reindex(frame.index)] = "it overlaps another stay of the patient"
    contradiction[frame["death_known"] < frame["start"]] = "the patient's death is recorded before it"
    # A discharge is often dated to the day only, so a death on that day counts as in hospital.
    offset_s = frame["start_offset"].fillna(0)
    left_s = np.fmax(frame["hospital_end"], frame["end"])
    death_day_s = ((frame["death"] + offset_s) // DAY_S * DAY_S - offset_s).where(
        frame["date_s"].notna() & (frame["origin"] == 0), frame["death"]
    )
    died = (death_day_s <= left_s) | (
        frame["death"].notna() & frame["hospital_end"].isna() & frame["is_open"].notna()
    )
    is_settled = frame["deaths_known"] & (died | frame["hospital_end"].notna() | frame["is_open"].isna())
    death_s = frame["death_known"].mask(
        died & (frame["death_known"] > frame["death"]), np.fmin(frame["death_known"], left_s)
    )
    return {
        "is_open": pa.array(frame["is_open"], pa.bool_()),
        "stay_number": (patient.groupby(patient).cumcount() + 1).reindex(frame.index),
        "death_s": death_s - frame["start"],
        "died_in_hospital": pa.array(died.to_numpy(), mask=~is_settled.to_numpy(bool)),
        "alive_until_s": np.fmax(left_s, frame["alive"]) - frame["start"],
        "contradiction": contradiction,
        MERGED_IDS: pa.array(frame[MERGED_IDS], pa.list_(pa.string()), from_pandas=True),
        "has_stray": frame["has_stray"],
        "start_offset_s": offset_s,
    }
