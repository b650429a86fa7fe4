"""Facts that hold for a whole stay, such as age or height."""

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.data.masking import REASONS, USABLE
from wardflow.icu.sources.exports.stays import age_years
from wardflow.icu.sources.tables import (
    coded,
    reason_column,
)
from wardflow.icu.sources.variables import Mapped

_ALWAYS_KNOWN = ("age", "male")


def static_columns(frame: pd.DataFrame, facts: pd.DataFrame, variable: Mapped) -> dict[str, pa.Array]:
    """The newest value that was known at admission. Undated values that disagree give none."""
    stays = frame[["patient_number", "start"]].rename_axis("stay").reset_index()
    is_patients = (facts["stay"] < 0) & facts["at_s"].isna()
    rows = pd.concat(
        [
            facts[~is_patients].merge(stays, on="stay"),
            facts[is_patients]
            .drop(columns="stay")
            .merge(stays, left_on="patient", right_on="patient_number"),
        ],
        ignore_index=True,
    )
    rows = rows[rows["night"] == rows.groupby(["stay", "at_s"], dropna=False)["night"].transform("max")]
    rows = rows[~rows.groupby(["stay", "at_s"], dropna=False)["retracted"].transform("any").astype(bool)]
    if variable.name in _ALWAYS_KNOWN:
        rows = rows.sort_values(["reason", "known_s", "number"], na_position="first")
    else:
        rows = rows[~(rows["known_s"] > rows["start"])].assign(known_s=rows["known_s"].fillna(-np.inf))
        rows = rows[rows["known_s"] == rows.groupby("stay")["known_s"].transform("max")]
        rows = rows.drop_duplicates(["stay", "number", "category"]).drop_duplicates("stay", keep=False)
    chosen = rows.drop_duplicates("stay").set_index("stay").reindex(frame.index)
    if variable.entry.kind == "categorical":
        return {variable.name: pa.array(chosen["category"], pa.string())}
    worked_out = {"age": age_years(frame), "hours_in_hospital": frame["hours_in_hospital"]}
    number = chosen["number"].astype(float).fillna(worked_out.get(variable.name, np.nan))
    reason = chosen["reason"].where(number.isna()).fillna(USABLE).to_numpy(dtype=int)
    return {
        variable.name: pa.array(number.to_numpy(np.float32), from_pandas=True),
        reason_column(variable.name): coded(reason, REASONS),
    }
