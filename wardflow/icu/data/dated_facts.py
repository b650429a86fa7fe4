"""Static facts that have a time: groups of diagnoses and drugs, and what was charted after admission."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.data.kinds import indicators, source_name
from wardflow.icu.data.masking import REASONS, USABLE, is_outside
from wardflow.icu.grid import CHANGE, CHANGES, Columns, Variable
from wardflow.icu.sources.families import GROUP_KIND, SEPARATOR
from wardflow.icu.sources.tables import DATED_FACTS, IMPLAUSIBLE, UNPARSEABLE, dated_facts, numbers


def later_values(stays: pa.Table, static: Variable) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """A static fact's values from after admission: each one's number, its place among `REASONS`, and its stay."""
    if DATED_FACTS not in stays.column_names:
        return np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int64)
    facts = dated_facts(stays)
    facts = facts.filter(pc.equal(facts["name"], source_name(static)))
    number = numbers(facts["number"]) if static.kind != "categorical" else np.zeros(len(facts), np.float32)
    faults = {UNPARSEABLE: np.isnan(number), IMPLAUSIBLE: is_outside(number, static.low, static.high)}
    reason = np.select(list(faults.values()), list(map(REASONS.index, faults)), USABLE)
    return number, reason, facts["stay"].to_numpy()


def dated_columns(stays: pa.Table, spec: Columns) -> dict[str, pa.Array]:
    """For a grid's stays: each group as it stood at admission, and all later changes as `CHANGES`."""
    if DATED_FACTS not in stays.column_names:
        return {}
    facts = dated_facts(stays)
    position, names = pd.factorize(facts["name"].to_pandas())
    rows_of = dict(zip(names, pd.Series(position).groupby(position).indices.values(), strict=True))
    stay, hour, number = (facts[name].to_numpy() for name in ("stay", "hour", "number"))
    columns, parts, nothing = {}, [np.empty(0, CHANGE)], np.empty(0, dtype=np.intp)
    owners = [nothing]
    for column, static in enumerate(spec.statics):
        rows = rows_of.get(source_name(static) if static.kind == "categorical" else static.name, nothing)
        if static.kind == GROUP_KIND:
            # A stay's facts are in the order of time, and at one time a kind comes before its groups.
            rows = np.sort(np.append(rows, rows_of.get(static.name.rpartition(SEPARATOR)[0], nothing)))
            early, rows = rows[hour[rows] <= 0], rows[hour[rows] > 0]
            at_admission = np.full(len(stays), np.nan, dtype=np.float32)
            at_admission[stay[early]] = number[early]
            columns[static.name] = pa.array(at_admission)
        values = number[rows]
        if static.kind == "categorical" and len(rows):
            siblings = [other for other in spec.statics if source_name(other) == source_name(static)]
            values = indicators(facts["category"].take(rows), siblings)[static.name].to_numpy(False)
        is_usable = ~np.isnan(values) & ~is_outside(values, static.low, static.high)
        part = np.empty(is_usable.sum(), CHANGE)
        part["static"], part["hour"], part["value"] = column, hour[rows[is_usable]], values[is_usable]
        parts.append(part)
        owners.append(stay[rows[is_usable]])
    owner = np.concatenate(owners)
    changes = np.concatenate(parts)[np.argsort(owner, kind="stable")]
    ends = np.cumsum(np.bincount(owner, minlength=len(stays)))
    packed = [own.tobytes() for own in np.split(changes, ends)[:-1]]
    return columns | {CHANGES: pa.array(packed, pa.binary())}
