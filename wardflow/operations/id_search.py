"""Finding a patient in files whose layout is not known: caches, logs, and scores that were written out."""

import re
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.core.branch import BRANCHES
from wardflow.core.forgotten import SHORTEST_ID, Forgotten, word_pattern

ID_COLUMNS = {"id", "patient_id", "stay_id", "record_id", "patient", "stay", "into"}
_SCORED = ["patient_id", "stay_id", "record_id"]
_PARQUET, _SQLITE = b"PAR1", b"SQLite format 3\0"
_MOST_TEXT_BYTES = 2**28
_Spared = Collection[tuple[str | None, str]]


def mentions(path: Path, ids: Collection[str]) -> bool | None:
    """Whether a Parquet file has one of the ids in a column of ids, or a text has a long one as a whole word.

    None if the file is neither.
    """
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith(_PARQUET):
        try:
            columns = id_columns(path)
        except (pa.ArrowException, OSError):  # half written
            return None
        return any(pc.any(pc.is_in(column, pa.array(ids, pa.string()))).as_py() for column in columns)
    if b"\0" in start or path.stat().st_size > _MOST_TEXT_BYTES:
        return None
    long = [id for id in ids if len(id) >= SHORTEST_ID]
    return bool(long and re.search(word_pattern(long), path.read_text(errors="replace")))


def id_columns(path: Path) -> list[pa.ChunkedArray]:
    with pq.ParquetFile(path) as file:
        table = file.read(sorted(ID_COLUMNS.intersection(file.schema_arrow.names)), use_threads=False)
    return [column.cast(pa.string()) for column in table.columns]


def scores_without(
    path: Path, forgotten: Forgotten, models: Mapping[str, str], spared: _Spared, draft: Path
) -> bool | None:
    """Write a Parquet, CSV or SQLite file of scores to `draft` without the forgotten, if it holds any.

    None if it is no such file. `models` has the branch of each model, and `spared` the batches and ids of
    records that are not theirs.
    """
    with path.open("rb") as file:
        start = file.read(len(_SQLITE))
    is_theirs = partial(_theirs, forgotten, models, spared)
    if start == _SQLITE:
        return _database_without(path, is_theirs, draft)
    is_csv, name = path.name.lower().endswith((".csv", ".csv.gz")), path.name.lower()
    if not (is_csv or start.startswith(_PARQUET)):
        return None
    try:
        rows = pd.read_csv(path, dtype="str", keep_default_na=False) if is_csv else pd.read_parquet(path)
    except (ValueError, OSError, EOFError):
        return None
    if rows.columns.intersection(_SCORED).empty:
        return None
    if (theirs := is_theirs(rows)).any():
        if is_csv:
            rows[~theirs].to_csv(draft, index=False, compression="gzip" if name.endswith(".gz") else None)
        else:
            rows[~theirs].to_parquet(draft, index=False)
    return bool(theirs.any())


def _database_without(path: Path, is_theirs: Callable[[pd.DataFrame], pd.Series], draft: Path) -> bool:
    with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(draft)) as copy:
        original.backup(copy)
        for (name,) in copy.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            table = '"{}"'.format(name.replace('"', '""'))
            rows = pd.read_sql(f"SELECT * FROM {table}", copy)
            if "prediction_id" in rows:
                gone = rows.loc[is_theirs(rows), ["prediction_id"]].to_numpy().tolist()
                copy.executemany(f"DELETE FROM {table} WHERE prediction_id = ?", gone)
        copy.commit()
        copy.execute("VACUUM")  # Deleted rows stay in free pages until then.
        return copy.total_changes > 0


def _theirs(
    forgotten: Forgotten, models: Mapping[str, str], spared: _Spared, rows: pd.DataFrame
) -> pd.Series:
    keys = rows.reindex(columns=["model_version", *_SCORED]).astype("str").fillna("")
    predictions = rows.reindex(columns=["prediction_id"])["prediction_id"].astype("str").fillna("")
    keys["batch"] = predictions.str.replace(r"-\d+$", "", regex=True).where(keys["record_id"] != "", "")

    def is_theirs(model: str, patient: str, stay: str, record: str, batch: str) -> bool:
        if (batch, record) in spared:
            return False
        branches = [models[name]] if (name := model.partition("@")[0]) in models else BRANCHES
        # In CSV, an id that looks like a formula has gained an apostrophe.
        spellings = [
            (patient, stay or record),
            (patient.removeprefix("'"), (stay or record).removeprefix("'")),
        ]
        return any(forgotten.covers(branch, *ids) for branch in branches for ids in spellings)

    distinct = keys.drop_duplicates()
    gone = distinct[[is_theirs(*key) for key in distinct.to_numpy()]] if len(distinct) else distinct
    return pd.Series(pd.MultiIndex.from_frame(keys).isin(pd.MultiIndex.from_frame(gone)), rows.index)
