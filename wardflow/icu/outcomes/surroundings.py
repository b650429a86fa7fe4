"""What a rule needs to know of an export beyond the stays of one shard."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.rules.book import NEXT_STAY, Book
from wardflow.icu.sources.exports.stays import LOOK_BACK_S
from wardflow.icu.sources.tables import (
    EVENTS,
    Tables,
    coded,
    compact,
    positions,
    read_shard_names,
    read_table,
    with_columns,
)

_SECOND = np.timedelta64(1, "s")
_TIMES = ("measured_s", "available_s", "end_s", "superseded_s")


@dataclass(frozen=True)
class Surroundings:
    """They are not stored with the stays, since each night's export would then change old shards."""

    end: np.datetime64
    """The newest time that any stay reaches. NaT without dates, or if the task's labels do not depend on it."""
    earlier: pa.Table
    """The rule's labs and orders from the week before a stay that lie with the patient's earlier stays."""

    @classmethod
    def read(cls, ingested: Path, task: IcuTask, book: Book) -> "Surroundings":
        end, used = np.datetime64("NaT", "us"), book.names_in(task.conditions)
        names = [name for name in used if name in book.inputs and book.inputs[name].group in ("lab", "order")]
        shards = read_shard_names(ingested) if names or NEXT_STAY in used else []
        if not shards:
            return cls(end, EVENTS.empty_table())
        stays = pd.concat([_stays(ingested, shard) for shard in shards], ignore_index=True)
        if NEXT_STAY in used:
            end = np.fmax.reduce(stays["start"].to_numpy() + stays["end_s"].to_numpy() * _SECOND, initial=end)
        found = [_carried(ingested, str(shard), own, names) for shard, own in _pairs(stays).groupby("shard")]
        return cls(
            end, pa.concat_tables([EVENTS.empty_table(), *found]).unify_dictionaries().combine_chunks()
        )

    def of(self, stay_ids: pa.ChunkedArray) -> "Surroundings":
        """Those of these stays alone."""
        return replace(
            self, earlier=compact(self.earlier.filter(positions(self.earlier["stay_id"], stay_ids) >= 0))
        )

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.end} {self.earlier.to_pydict()}".encode()).hexdigest()

    def added_to(self, shard: Tables) -> Tables:
        end_s = pa.array((self.end - shard.stays["start"].to_numpy()) / _SECOND)
        earlier = self.of(shard.stays["stay_id"]).earlier
        events = pa.concat_tables([shard.events, earlier]) if len(earlier) else shard.events
        return Tables(with_columns(shard.stays, {"export_end_s": end_s}), events, shard.outcomes)


def _stays(ingested: Path, shard: str) -> pd.DataFrame:
    """The stays that a version of release 0.1.0 stored may lack their offset from UTC."""
    columns = ["stay_id", "patient_id", "start", "end_s", "start_offset_s"]
    stays = read_table(ingested, "stays", shard, columns).to_pandas().reindex(columns=columns)
    start_s = (stays["start"].to_numpy() - np.datetime64(0, "s")) / _SECOND - stays["start_offset_s"].fillna(
        0
    )
    return stays.assign(shard=shard, start_s=start_s)


def _pairs(stays: pd.DataFrame) -> pd.DataFrame:
    """Each stay with each of the patient's that begins within a week of its end, `apart_s` after its start."""
    stays = stays.dropna(subset=["patient_id", "start_s"])
    pairs = stays.merge(stays[["patient_id", "stay_id", "start_s"]], on="patient_id", suffixes=("", "_later"))
    pairs["apart_s"] = pairs["start_s_later"] - pairs["start_s"]
    return pairs[(pairs["apart_s"] > 0) & (pairs["apart_s"] <= pairs["end_s"] + LOOK_BACK_S)]


def _carried(ingested: Path, shard: str, pairs: pd.DataFrame, names: list[str]) -> pa.Table:
    """The rows of the earlier stays of these pairs, as rows of the later ones."""
    events = read_table(ingested, "events", shard)
    stay, ids = pd.factorize(pairs["stay_id"])
    owner = positions(events["stay_id"], ids.tolist())
    row = np.flatnonzero((owner >= 0) & (positions(events["variable"], names) >= 0))
    rows = pd.DataFrame({"row": row, "stay": owner[row], "at_s": events["measured_s"].take(row).to_numpy()})
    rows = rows.merge(pairs.assign(stay=stay), on="stay")
    rows = rows[(rows["at_s"] - rows["apart_s"]).between(-LOOK_BACK_S, 0, inclusive="left")]
    events, apart_s = events.take(rows["row"].to_numpy()), pa.array(rows["apart_s"].to_numpy(np.int64))
    later, later_ids = pd.factorize(rows["stay_id_later"])
    moved = {name: pc.subtract(events[name], apart_s) for name in _TIMES}
    return compact(with_columns(events, moved | {"stay_id": coded(later, later_ids.tolist())}))
