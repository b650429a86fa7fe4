"""ICU stays from CLIF's `adt` table, which has a row for each bed or unit that a patient was in."""

import numpy as np
import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import HOSPITALIZATION

TRIPS, ANYWHERE, HOSPITAL = "adt_trips", "adt_anywhere", "hospitalization_bounds"
"""The preset's tables of periods that are no stays themselves. Any other table of stays holds time in an ICU."""
UNLISTED = "its hospitalization is not listed, so its patient is not known"
_SLACK_S = 60  # one row may end at 10:59:59 and the next begin at 11:00
_END = ["end", "end_known", "end_offset", "end_elapsed", "end_bad"]


def icu_stays(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each unbroken run of ICU rows in a hospitalization. A trip, such as to theatre, breaks none."""
    rows = rows.dropna(subset="patient")
    hospital = rows[rows["table"] == HOSPITAL].drop_duplicates("patient", keep="last").set_index("patient")
    if hospital.empty and len(rows):
        raise DataRefused(
            "The export has no rows of `hospitalization`, which alone names each stay's patient."
        )
    moves = _newest(rows[rows["table"] != HOSPITAL])
    moves = _closed(moves, hospital["end_known"])
    icu = _with_runs(moves[moves["table"] != ANYWHERE])
    icu = icu[icu["table"] != TRIPS]
    if icu.empty and len(moves):
        raise DataRefused(
            "No row of `adt` has the location_category icu. To read other beds, list their categories under "
            "icu.source.tables.adt.where."
        )
    stays = icu.drop_duplicates("run").set_index("run")
    last = icu.sort_values("end_known", kind="stable").drop_duplicates("run", keep="last").set_index("run")
    stays[_END] = last[_END]
    moment = pd.to_datetime(stays["start"], unit="s").dt.strftime("@%Y-%m-%dT%H:%M:%S").fillna("")
    birth = stays["patient"].map(hospital["birth"]).astype(float)
    fault = pd.Series(UNLISTED, stays.index, "str").mask(stays["patient"].isin(hospital.index))
    ids = stays["admission"].str.removeprefix(HOSPITALIZATION) + moment
    return stays.assign(stay=ids, birth=birth, fault=fault).reset_index(drop=True)


def _newest(moves: pd.DataFrame) -> pd.DataFrame:
    """In the order of time. A later increment's row replaces one with the same start, as when it gains its end."""
    night = moves.groupby(["patient", "start"], dropna=False)["night"].transform("max")
    return moves[moves["night"] == night].sort_values(["patient", "start", "end_known", "site"])


def _closed(moves: pd.DataFrame, discharge_s: pd.Series) -> pd.DataFrame:
    """A row without an end lasts until the patient's next move, or else their discharge."""
    starts = moves[["patient", "start"]].drop_duplicates()
    starts["next_s"] = starts.groupby("patient")["start"].shift(-1)
    next_s = moves[["patient", "start"]].merge(starts, how="left")["next_s"].set_axis(moves.index)
    end_s = next_s.fillna(moves["patient"].map(discharge_s).astype(float)).mask(moves["end_bad"])
    return moves.assign(end=moves["end"].fillna(end_s), end_known=moves["end_known"].fillna(end_s))


def _with_runs(moves: pd.DataFrame) -> pd.DataFrame:
    """Number the runs of rows that touch or overlap."""
    patient = moves["patient"]
    until_s = moves["end_known"].fillna(np.inf).mask(moves["end_bad"], -np.inf)
    reached_s = until_s.groupby(patient).cummax().groupby(patient).shift()
    return moves.assign(run=(~(moves["start"] <= reached_s + _SLACK_S)).cumsum())
