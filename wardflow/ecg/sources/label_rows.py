"""All that an archive's table says of labels, from which each model takes its own."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.core.files import replacing

LABEL_ROWS = "labels.parquet"
NAMES = pa.list_(pa.string())

_MIN_PATIENTS_PER_NAME = 3
_MIN_SHARE_OF_SHARED_NAMES = 0.8
_CELLS = "cells"


@dataclass(frozen=True)
class LabelRows:
    keys: pd.DataFrame
    """What each row is of: a record's `file`, with its `split` if one is published; or `patient_id`, `start`, `end`."""
    cells: Mapping[str, pa.Array]
    """By column: whether the row has the label of that name, or else the NAMES of its labels. Null is unknown."""
    usual: Sequence[str]
    """The columns of a model that names none."""
    sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """If the columns are sets of labels, of which a model takes one: the labels that each can hold."""
    unconfirmed: Sequence[str] = ()
    """Columns of text that may hold anything. They are stored only as far as `without_free_text` leaves them."""

    @property
    def is_dated(self) -> bool:
        return "start" in self.keys

    def of(self, records: pd.DataFrame) -> Self:
        """The rows of these records or, if rows are keyed by patient and time, of their patients."""
        key = "patient_id" if self.is_dated else "file"
        is_kept = self.keys[key].isin(records[key].dropna().unique()).to_numpy()
        cells = {name: column.filter(is_kept) for name, column in self.cells.items()}
        return replace(self, keys=self.keys[is_kept].reset_index(drop=True), cells=cells)

    def without_free_text(self, records: pd.DataFrame) -> Self:
        """Of the unconfirmed columns, only those whose words patients share, and of those only the shared words."""
        if not self.unconfirmed:
            return self
        whose = records.set_index("file")["patient_id"]
        patients = (self.keys["patient_id"] if self.is_dated else self.keys["file"].map(whose)).factorize()[0]
        cells = dict(self.cells)
        for name in self.unconfirmed:
            if (shared := _shared_names(cells.pop(name), patients)) is not None:
                cells[name] = shared
        return replace(self, cells=cells, unconfirmed=())

    def save(self, folder: Path) -> None:
        table = pa.Table.from_pandas(self.keys, preserve_index=False)
        if self.cells:
            table = table.append_column(
                _CELLS, pa.StructArray.from_arrays(list(self.cells.values()), list(self.cells))
            )
        about = json.dumps({"usual": self.usual, "sets": self.sets})
        with replacing(folder / LABEL_ROWS) as draft:
            pq.write_table(table.replace_schema_metadata({"labels": about}).combine_chunks(), draft)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None if the folder was ingested for scoring, or by 0.1.0."""
        if not (folder / LABEL_ROWS).exists():
            return None
        table, cells = pq.read_table(folder / LABEL_ROWS), {}
        if _CELLS in table.column_names:
            columns, table = table[_CELLS].combine_chunks(), table.drop_columns(_CELLS)
            cells = {column.name: columns.field(column.name) for column in columns.type}
        return cls(table.to_pandas(), cells, **json.loads(table.schema.metadata[b"labels"]))


def _shared_names(column: pa.Array, patients: np.ndarray) -> pa.Array | None:
    """The column without the names that few patients have. None if those are many, as in notes or addresses."""
    names, rows = column.flatten(), pc.list_parent_indices(column).to_numpy()
    folded = pc.utf8_lower(names).dictionary_encode().indices.to_numpy()
    holders = pd.Series(patients[rows]).groupby(folded).transform("nunique").to_numpy()
    is_shared = holders >= _MIN_PATIENTS_PER_NAME
    if not is_shared.any() or is_shared.mean() < _MIN_SHARE_OF_SHARED_NAMES:
        return None
    offsets = np.searchsorted(rows[is_shared], np.arange(len(column) + 1))
    return pa.ListArray.from_arrays(offsets, names.filter(is_shared), NAMES, mask=column.is_null())
