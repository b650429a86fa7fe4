"""The three forms that a converted row takes: a typed row, a static fact, or an entry in the list of bad rows."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.data.masking import REASONS
from wardflow.icu.sources.accounts import (
    NO_ID,
)
from wardflow.icu.sources.exports.meaning import DOUBTS
from wardflow.icu.sources.exports.reader import Batch
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.exports.variable_kinds import VariableKinds
from wardflow.icu.sources.tables import (
    IMPLAUSIBLE,
    NO_TIME,
    UNKNOWN_UNIT,
    UNPARSEABLE,
    build_table,
    numbers,
)
from wardflow.tabular.columns import Columns, Positions, at, filled
from wardflow.tabular.groups import Groups

ROWS = pa.schema(
    {
        "stay": pa.int32(),  # an `owner`
        "variable": pa.int16(),  # -1 for a row that only retracts or replaces another
        "code": pa.uint32(),
        "at_s": pa.int64(),
        "available_s": pa.int64(),
        "end_s": pa.int64(),
        "day_s": pa.int32(),  # from `at_s` to the end of its day, if it is a date or 00:00
        "is_date": pa.bool_(),
        "number": pa.float32(),
        "category": pa.string(),
        "comparator": pa.int8(),
        "reason": pa.int8(),
        "pair": pa.int16(),  # an interval ends at the next stop of the same pair
        "order_id": pa.uint32(),  # a checksum of an interval's; 0 if it has none
        "stops": pa.bool_(),
        "time_unreadable": pa.bool_(),
        "amended": pa.bool_(),
        "preliminary": pa.bool_(),
        "retracted": pa.bool_(),
        "source": pa.int16(),
        "account": pa.int16(),  # among `Tally.accounts`; -1 unless this is what counts for its row of the export
        "key": pa.string(),
        "night": pa.int32(),
        "updated_s": pa.int64(),
        "position": pa.int64(),
    }
)
PROBLEMS = pa.schema(
    {
        "stay_id": pa.string(),
        "patient_id": pa.string(),
        "file": pa.string(),
        "row": pa.int64(),
        "variable": pa.string(),
        "text": pa.string(),
        "reason": pa.string(),
        "known_s": pa.int64(),  # since 1970 in UTC; since admission if the source has a `time_unit`
    }
)
_NO_PROBLEMS = PROBLEMS.empty_table()
_FACTS = ("variable", "number", "reason", "night", "at_s", "account")


def owner(stay: Positions, patient: Positions, is_static: NDArray[np.bool_]) -> Positions:
    """The stay's number or, for a static fact that has only a patient, a number under -1 for that patient."""
    return np.where(is_static & (stay < 0), -2 - patient, stay)


def as_rows(columns: dict[str, Any], chosen: NDArray[np.bool_]) -> pa.Table:
    """The chosen rows, as a table of `ROWS`."""

    def array(cells: Any, kind: pa.DataType) -> pa.Array:
        if isinstance(cells, pa.Array):
            return cells
        is_null = np.isnan(cells) if cells.dtype.kind == "f" else None
        with np.errstate(invalid="ignore"):
            return pa.array(cells.astype(kind.to_pandas_dtype()), mask=is_null)

    table = pa.table([array(columns[column.name], column.type) for column in ROWS], schema=ROWS)
    return table if chosen.all() else table.filter(chosen)


def as_facts(rows: pa.Table) -> Columns:
    """All standing static rows of some owners, with when each was known. Those that change nothing are left out."""
    cells = {name: numbers(rows[name]) for name in ("at_s", "day_s", "available_s")}
    cells["is_date"], owners = rows["is_date"].to_numpy(), rows["stay"].to_numpy().astype(int)
    facts = Columns(
        {name: rows[name].to_numpy() for name in _FACTS}
        | {"at_s": cells["at_s"], "number": numbers(rows["number"])},
        stay=np.maximum(owners, -1),
        patient=np.maximum(-2 - owners, -1),
        known_s=np.where(rows["time_unreadable"].to_numpy(), np.inf, _known_s(cells, np.arange(len(rows)))),
        category=rows["category"].to_numpy(),
    )
    if not facts.rows:
        return facts
    moments = Groups(owners, facts["variable"], filled(facts["known_s"], -np.inf))
    content = Groups(owners, *facts.select("variable", "number", "category", "reason").values()).number
    lowest, highest = moments.min(content), moments.max(content)
    is_repeat = np.append(False, (lowest[:-1] == highest[1:]) & (highest[:-1] == lowest[1:]))
    return facts.take(~is_repeat[moments.number])


def bad_rows(
    batch: Batch,
    columns: dict[str, Any],
    is_value: NDArray[np.bool_],
    faults: dict[str, NDArray[np.bool_]],
    stays: Stays,
    kinds: VariableKinds,
) -> pa.Table:
    """The file and row of each bad value. Shards leave them out, or any change of row order would rewrite all."""
    low, high = kinds.range[columns["variable"]].T
    tests = {name: faults[name] for name in (NO_ID, NO_TIME, *DOUBTS) if name in faults}
    tests |= {
        name: is_value & (columns["reason"] == REASONS.index(name)) for name in (UNPARSEABLE, UNKNOWN_UNIT)
    }
    tests[IMPLAUSIBLE] = is_value & ((columns["number"] < low) | (columns["number"] > high))
    reason = np.select(list(tests.values()), range(len(tests)), -1)
    rows = np.flatnonzero(reason >= 0)
    if not len(rows):
        return _NO_PROBLEMS
    stay, why = columns["stay"][rows], np.array(list(tests), object)[reason[rows]]
    text = pc.utf8_slice_codeunits(columns["text"].take(rows).cast(pa.string()), 0, 100)
    return listed_rows(
        batch.take(rows),
        stays,
        stay,
        variable=pa.array([v.name for v in kinds.variables]).take(columns["variable"][rows]),
        # Text that cannot be traced to one stay could not be erased with it.
        text=pc.if_else((stay >= 0) & ~columns["is_of_another"][rows], text, None),
        reason=why,
        known_s=_known_s(columns, rows),
    )


def listed_rows(batch: Batch, stays: Stays, stay: Positions, **columns: Any) -> pa.Table:
    """A table of `PROBLEMS` with all of the batch's rows."""
    return build_table(
        PROBLEMS,
        len(batch),
        stay_id=at(stays.columns["stay"], stay),
        patient_id=at(stays.columns["patient"], stay),
        file=pa.repeat(
            batch.reader.indexes[batch.part]["file"].encode(errors="replace").decode(), len(batch)
        ),
        row=batch.rows["row"],
        **columns,
    )


def _known_s(columns: dict[str, Any], rows: Positions) -> NDArray[np.float64]:
    at_s = columns["at_s"][rows] + np.where(columns["is_date"][rows], columns["day_s"][rows], 0)
    return np.fmax(at_s, columns["available_s"][rows])
