"""What the outcome tables or label files that a task uses say together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.sources.tables import (
    LABEL_EVENT,
    NOT_LISTED,
    OUTCOMES,
    RECORDED,
    Tables,
    build_table,
    compact,
    numbers,
    positions,
    recorded_column,
)

TABLES_CONTRADICT = "the task's tables contradict each other"


def combine_outcomes(outcomes: pa.Table, table_names: Sequence[str]) -> pa.Table:
    """One outcome for each stay: the label on which the tables agree, the first onset, the longest follow-up.

    A table that does not list a stay says nothing of it. One that lists it and cannot be read leaves it unknown.
    """
    # The plain columns are those of a source's only table or, from release 0.1.0, of all its tables.
    if outcomes.num_columns == len(OUTCOMES):
        return outcomes
    said = {column: [outcomes[recorded_column(column, name)] for name in table_names] for column in RECORDED}
    labels, onsets_s, untils_s = (
        np.array(list(map(numbers, said[name]))) for name in ("label", "onset_s", "observed_until_s")
    )
    label, reason = np.fmax.reduce(labels), pd.Series(None, index=range(len(outcomes)), dtype="str")
    reason[label > np.fmin.reduce(labels)] = TABLES_CONTRADICT
    for own in (column.to_pandas() for column in said["unknown_reason"]):
        reason = reason.fillna(own.where(own != NOT_LISTED))
    reason[reason.isna() & np.isnan(label)] = NOT_LISTED
    return build_table(
        OUTCOMES,
        len(outcomes),
        stay_id=outcomes["stay_id"].combine_chunks(),
        label=np.where(reason.isna(), label, np.nan),
        unknown_reason=reason,
        onset_s=np.where(reason.isna(), np.fmin.reduce(onsets_s), np.nan),
        observed_until_s=np.fmax.reduce(untils_s),
    )


def label_events(shard: Tables, table_names: Sequence[str]) -> pa.Table:
    """The rows of these label files. Release 0.1.0 did not record a row's table, so all of its rows count."""
    rows = shard.events.filter(positions(shard.events["variable"], [LABEL_EVENT]) == 0)
    return compact(
        rows.filter((positions(rows["source"], table_names) >= 0) | rows["source"].is_null().to_numpy())
    )
