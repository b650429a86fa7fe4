"""The three tables that every ICU reader yields. Everything after ingest knows only these.

Columns that end in `_s` count seconds since the stay's admission. A source with dates also fills `start`, so
both kinds of source look the same from here on. Identifiers are text.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.core.files import read_json, sha256, write_json

HOUR_S = 3600
MAX_STAY_HOURS = 3 * 365 * 24

UNPARSEABLE = "unparseable"
IMPLAUSIBLE = "implausible"
OUTSIDE_STAY = "outside the stay"
UNKNOWN_VARIABLE = "unknown variable"
UNKNOWN_UNIT = "in an unknown unit"
RECORDED_ABSENT = "recorded as absent"  # the source's own reason is in `category`
LABEL_EVENT = "@label"
"""A row of a label file: `number` is the label for a prediction at `measured_s`, and `source` is its table."""

NOT_LISTED = "the outcome table has no row for it"
NO_STAY = "belongs to no stay"
NO_TIME = "has no time that can be read"
CUT_OFF = "the export begins after its admission"
MAYBE_CUT_OFF = "its admission is not given, and may lie before the export's beginning"
NO_PREDICTION_TIME = "the stay does not reach the task's prediction time"
BEFORE_THE_EXPORT = (CUT_OFF, MAYBE_CUT_OFF)
PROBLEM_ROWS = "bad-rows.parquet"
"""Private: the file and row of each value of a mapped source that is bad or cannot be placed."""

TABLE_NAMES = ("stays", "events", "outcomes")
_INDEX_FILE = "shards.json"
_CODED = pa.dictionary(pa.int32(), pa.string())

# After these come two columns per static fact: its number, and `<name>_absent_reason`.
STAYS = pa.schema(
    {
        "stay_id": pa.string(),
        "patient_id": pa.string(),
        "site": pa.string(),
        "start": pa.timestamp("us"),
        "end": pa.timestamp("us"),
        "start_s": pa.int64(),  # the record covers start_s to end_s, both included
        "end_s": pa.int64(),
        "out_of_order": pa.bool_(),  # the source's rows were not in time order
        "source": pa.string(),
    }
)
EVENTS = pa.schema(
    {
        "stay_id": _CODED,
        "measured_s": pa.int64(),
        "available_s": pa.int64(),  # null if the source does not say; the contract's delay then applies
        "end_s": pa.int64(),  # of an interval, such as an infusion
        "superseded_s": pa.int64(),  # when an amendment took its place
        "variable": _CODED,
        "number": pa.float32(),
        "category": _CODED,
        "comparator": _CODED,
        "unit": _CODED,
        "status": _CODED,
        "absent_reason": _CODED,  # null exactly where the value is usable
        "source": _CODED,
        "source_row": pa.int32(),  # 1 is the first row of data
    }
)
MERGED_IDS = "merged_ids"
# A mapped source's stays also say what tasks need to know of their course.
COURSE = pa.schema(
    {
        "is_open": pa.bool_(),  # null if the source gives no ends, and `end_s` is the last event's time
        "stay_number": pa.int32(),  # 1 is the patient's first; null if the export does not order them
        "next_stay_s": pa.int64(),  # the start of the patient's first stay after this one; null without dates
        "hospital_start_s": pa.int64(),  # of the admission around it
        "hospital_end_s": pa.int64(),  # the same, or its own end if there is none
        "death_s": pa.int64(),  # the end of the day, if only that is known; null if in doubt
        "earliest_death_s": pa.int64(),  # also of a death that is in doubt
        "died_in_hospital": pa.bool_(),  # null while in hospital, or for the reason in `death_doubt`
        "death_doubt": pa.string(),
        "alive_until_s": pa.int64(),
        "deaths_known_s": pa.int64(),  # until when the format records every death
        "as_of_s": pa.int64(),
        "contradiction": pa.string(),
        MERGED_IDS: pa.list_(pa.string()),  # the patient's former ids, or null
        "has_stray": pa.bool_(),  # its end is not given, and a value lies long after all that give it one
        "start_offset_s": pa.int32(),  # of `start` from UTC; 0 if the source does not say
    }
)
DATED_FACTS = "dated_facts"
"""A column of the stays, if the source has any such facts: a list of `FACT`, in the order of time and name."""
FACT = pa.schema(
    {"known_s": pa.int64(), "name": pa.string(), "number": pa.float32(), "category": pa.string()}
)
OUTCOMES = pa.schema(
    {
        "stay_id": pa.string(),
        "label": pa.int8(),  # null is unknown, never negative
        "unknown_reason": pa.string(),
        "onset_s": pa.int64(),
        "prediction_s": pa.int64(),  # of the last prediction; null leaves that to the task and the stay's end
        "observed_until_s": pa.int64(),
    }
)
RECORDED = ("label", "unknown_reason", "onset_s", "observed_until_s")
"""What an outcome table says. Where a source has several, these are null, and each table has its `recorded_column`s."""


@dataclass(frozen=True)
class Tables:
    """One shard. A stay lies in one shard, and `outcomes` has a row per stay, in the order of `stays`."""

    stays: pa.Table
    events: pa.Table
    outcomes: pa.Table

    @property
    def stay_of_event(self) -> NDArray[np.int32]:
        return positions(self.events["stay_id"], self.stays["stay_id"])

    def select(self, keep: NDArray[np.bool_]) -> "Tables":
        """The stays where `keep` is true."""
        if keep.all():
            return self
        events = self.events.filter(keep[self.stay_of_event])
        return Tables(self.stays.filter(keep), events, self.outcomes.filter(keep))

    def only(self, keep: NDArray[np.bool_]) -> "Tables":
        """As `select`, with no word of the others left in a dictionary, which would be stored."""
        if keep.all():
            return self
        kept = self.select(keep)
        return Tables(kept.stays, compact(kept.events), kept.outcomes)


def compact(table: pa.Table) -> pa.Table:
    """The table with dictionaries that follow from its rows alone."""
    coded_names = [field.name for field in table.schema if field.type == _CODED]
    plain = {name: table[name].cast(pa.string()).combine_chunks() for name in coded_names}
    return with_columns(table, {name: column.dictionary_encode() for name, column in plain.items()})


def build_table(schema: pa.Schema, rows: int, **columns: Any) -> pa.Table:
    """A table of this schema. Columns that are left out are null, and so is NaN."""
    arrays = [
        _as_array(columns[field.name], field.type) if field.name in columns else pa.nulls(rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _as_array(values: Any, kind: pa.DataType) -> pa.Array:
    return (values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)).cast(kind)


def coded(position: NDArray[np.integer], words: Sequence[str]) -> pa.Array:
    """A text column with `words[position]`, and null where the position is -1."""
    indices = pa.array(position.astype(np.int32), mask=position < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array(words, pa.string()), safe=False)


def positions(column: pa.ChunkedArray, words: Sequence[str] | pa.ChunkedArray) -> NDArray[np.int32]:
    """The inverse of `coded`: where each cell stands among `words`, and -1 if it is null or not there."""
    wanted = words if isinstance(words, pa.ChunkedArray) else pa.array(words, pa.string())
    found = [np.empty(0, dtype=np.int32)]
    for chunk in column.chunks:
        lookup = pc.index_in(chunk.dictionary, value_set=wanted).fill_null(-1).to_numpy()
        found.append(np.append(lookup, np.int32(-1))[chunk.indices.fill_null(-1).to_numpy()])
    return np.concatenate(found)


def numbers(column: pa.ChunkedArray) -> NDArray[np.floating]:
    """A numeric column with NaN for null. Whole numbers become float64, which holds any time exactly."""
    return (column if pa.types.is_floating(column.type) else column.cast(pa.float64())).to_numpy()


def with_columns(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """The table with these columns replaced or added."""
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def dated_facts(stays: pa.Table) -> pa.Table:
    """A row for each fact, with the position of its `stay` and the grid's first `hour` that may know it."""
    listed = stays[DATED_FACTS].combine_chunks()
    facts = pa.Table.from_struct_array(listed.flatten())
    hour = np.ceil(facts["known_s"].to_numpy() / HOUR_S).astype(np.int32)
    return facts.append_column("stay", pc.list_parent_indices(listed)).append_column("hour", pa.array(hour))


def reason_column(static: str) -> str:
    return f"{static}_absent_reason"


def recorded_column(column: str, table: str) -> str:
    return f"{column} in {table}"


def table_path(folder: Path, table: str, shard: str) -> Path:
    return folder / table / f"{shard}.parquet"


def write_table(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with buffered(path) as out:
        pq.write_table(table, out, compression="zstd", write_statistics=False)


def buffered(path: Path) -> pa.NativeFile:
    """A new file to write. Parquet writes several scraps for each column, and each would be a system call."""
    return pa.output_stream(path, compression=None, buffer_size=2**16)


def write_tables(folder: Path, shard: str, tables: Tables) -> None:
    for name in TABLE_NAMES:
        write_table(table_path(folder, name, shard), getattr(tables, name))


def read_table(folder: Path, table: str, shard: str, columns: Sequence[str] | None = None) -> pa.Table:
    with pq.ParquetFile(table_path(folder, table, shard), pre_buffer=False) as file:
        return file.read(columns, use_threads=False)


def read_tables(folder: Path) -> Iterator[tuple[str, Tables]]:
    """Each shard of a folder, with its name."""
    for shard in read_shard_names(folder):
        yield shard, read_shard(folder, shard)


def read_shard(folder: Path, shard: str) -> Tables:
    return Tables(*(read_table(folder, name, shard) for name in TABLE_NAMES))


def read_stays(folder: Path) -> pd.DataFrame:
    """The stays of all shards with their `label` and `unknown_reason`. They are small beside the events."""
    shards = read_shard_names(folder)
    if not shards:
        return pd.DataFrame()
    stays, outcomes = (
        pa.concat_tables(read_table(folder, name, shard) for shard in shards)
        for name in ("stays", "outcomes")
    )
    stays = stays.select([name for name in stays.column_names if name != DATED_FACTS])
    joined = with_columns(stays, {name: outcomes[name] for name in ("label", "unknown_reason")})
    return joined.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def shard_hashes(folder: Path, shard: str) -> list[str]:
    return [sha256(table_path(folder, name, shard)) for name in TABLE_NAMES]


def write_shard_names(folder: Path, shards: Sequence[str]) -> None:
    """Record the order of the shards. Their names hold no number, which a new shard would shift."""
    write_json(folder / _INDEX_FILE, {"shards": list(shards)})


def read_shard_names(folder: Path) -> list[str]:
    return read_json(folder / _INDEX_FILE)["shards"]
