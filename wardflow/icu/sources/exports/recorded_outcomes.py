"""What each of an export's outcome tables and label files says. A task chooses among them later."""

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.outcomes.reasons import NAMELESS_CASE, NOT_CODED, UNCLEAR_LABEL
from wardflow.icu.sources.exports.answers import UNCLEAR, answers
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.tables import (
    NOT_LISTED,
    OUTCOMES,
    RECORDED,
    build_table,
    recorded_column,
    with_columns,
)
from wardflow.tabular.columns import Columns, masked


def outcomes_table(reader: Reader, stays: Stays, kept: Columns) -> tuple[pa.Table, int]:
    """A row for each stay that is `kept`, and how many of the tables' rows found no stay."""
    names = [name for name, table in reader.layout.tables.items() if table.holds == "outcomes"]
    if len(names) < 2 and not reader.roles("outcomes"):  # as in scoring, which has no time to lose
        reasons = pa.repeat(NOT_LISTED, kept.rows)
        return build_table(OUTCOMES, kept.rows, stay_id=kept["stay"], unknown_reason=reasons), 0
    rows, frame = _with_labels(reader, "outcomes"), kept.frame(kept["number"])
    if len(names) < 2:
        return _one_table(rows, reader.roles("outcomes"), stays, frame, reader.clock.as_of_s)
    columns, unmatched = dict[str, pa.Array](), 0
    for name in names:
        own, roles = rows[rows["table"] == name], reader.roles("outcomes", name)
        table, without_stay = _one_table(own, roles, stays, frame, reader.clock.as_of_s)
        columns |= {recorded_column(column, name): table[column] for column in RECORDED}
        unmatched += without_stay
    return with_columns(build_table(OUTCOMES, len(frame), stay_id=frame["stay"]), columns), unmatched


def _one_table(
    rows: pd.DataFrame, roles: set[str], stays: Stays, frame: pd.DataFrame, as_of_s: float
) -> tuple[pa.Table, int]:
    names_nobody = rows["stay"].isna() & rows["patient"].isna()
    has_lost_case = bool((names_nobody & ~rows["retracted"] & (rows["label"] != 0)).any())
    rows = rows.assign(stay=stays.of_rows(rows, "onset" if "onset" in roles else "time"))
    patient = stays.patient_numbers(stays.patients.get_indexer(rows["patient"]))
    rows["is_anothers"] = rows["patient"].notna() & stays.is_anothers(rows["stay"].to_numpy(), patient)
    unmatched = int((rows["stay"] < 0).sum())
    rows = rows[rows["stay"].isin(frame.index) & ~(np.fmax(rows["available_known"], rows["time"]) > as_of_s)]
    version = rows.groupby(["night", "updated"], dropna=False, sort=False).ngroup()
    rows = rows[
        (version == version.groupby([rows["stay"], rows["time"]], dropna=False).transform("max"))
        & ~rows["retracted"]
    ]
    # With no label column the table lists cases, and an empty onset is an outcome that is not coded yet.
    label = (
        rows["label"]
        if "label" in roles
        else pd.Series(1.0, rows.index).where(rows["onset"].notna() | ("onset" not in roles))
    )
    origin_s = frame["origin"].reindex(rows["stay"]).to_numpy()
    onset_s, time_s, until_s = (
        rows[name] - origin_s * ~rows[f"{name}_elapsed"] for name in ("onset", "time", "end")
    )
    # An onset known only by its day starts with the day: later hours may already show the outcome.
    onset_s = onset_s.fillna(time_s).where(label == 1)
    stay = rows["stay"]
    found = pd.DataFrame(
        {
            "label": label.groupby(stay).max(),
            "onset_s": onset_s.groupby(stay).min(),
            "until_s": until_s.groupby(stay).max(),
            "disputed": label.groupby([stay, rows["time"]], dropna=False).nunique().groupby(level=0).max()
            > 1,
            "anothers": rows["is_anothers"].groupby(stay).any(),
            "unclear": rows["is_unclear"].groupby(stay).any(),
            "unreadable": (rows["onset_bad"] | rows["time_bad"] | rows["end_bad"]).groupby(stay).any(),
        }
    ).reindex(frame.index)
    # As of that day, such a stay was open and had no outcome yet.
    is_later = (found["onset_s"] > as_of_s) & frame["is_open"].eq(True)
    found.loc[is_later, ["label", "onset_s"]] = [0, np.nan]
    reasons = {
        NAMELESS_CASE if has_lost_case else NOT_LISTED: ~frame.index.isin(stay),
        "its row in the outcome table names another patient": found["anothers"].eq(True),
        UNCLEAR_LABEL: found["unclear"].eq(True) & found["label"].ne(1),
        NOT_CODED: found["label"].isna(),
        "its rows in the outcome table disagree": found["disputed"].eq(True),
        "a time in the outcome table cannot be read": found["unreadable"].eq(True),
        "its outcome came after the as-of date": found["onset_s"] > as_of_s,
    }
    reason = np.select(list(reasons.values()), list(reasons), "")
    known = reason == ""
    table = build_table(
        OUTCOMES,
        len(frame),
        stay_id=frame["stay"],
        label=found["label"].where(known),
        unknown_reason=pa.array(reason, pa.string(), mask=known),
        onset_s=(found["onset_s"] - frame["start"]).where(known),
        observed_until_s=found["until_s"].clip(upper=as_of_s) - frame["start"],
    )
    return table, unmatched


def label_rows(reader: Reader, stays: Stays, kept: Columns) -> tuple[Columns, int]:
    """`table`, `stay`, `at_s` and `label` from label files, and how many rows found no stay."""
    if not reader.roles("labels"):
        return Columns(
            stay=np.empty(0, int), at_s=np.empty(0), table=np.empty(0, object), label=np.empty(0)
        ), 0
    rows, place = _with_labels(reader, "labels"), ["stay", "at_s", "table"]
    rows = rows.assign(stay=stays.of_rows(rows, "time"), at_s=rows["time"])
    bounds = kept.select("start", "end").frame(kept["number"]).reindex(rows["stay"])
    is_inside = rows["at_s"].between(bounds["start"].to_numpy(), bounds["end"].to_numpy())
    rows = rows[is_inside & rows["label"].notna()]
    rows = rows[rows["night"] == rows.groupby(place)["night"].transform("max")]
    rows = rows[[*place, "label"]].drop_duplicates().drop_duplicates(place, keep=False)
    return Columns.of(rows.sort_values(place)), int((~is_inside).sum())


def _with_labels(reader: Reader, holds: str) -> pd.DataFrame:
    """The rows, with 1, 0 or NaN as their `label`."""
    rows = reader.columns(holds)
    said = answers(rows, "label", reader.layout.tables)
    return rows.assign(label=masked(said, said == UNCLEAR), is_unclear=said == UNCLEAR).frame()
