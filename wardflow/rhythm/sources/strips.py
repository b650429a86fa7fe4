"""Strips as they are stored: records.parquet, and a folder for each record with its samples and events."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.files import replacing
from wardflow.rhythm.data.windows import Strip

RECORDS = "records.parquet"
SIGNAL = "signal.parquet"
EVENTS = "events.parquet"

SCHEMA = pa.schema(
    {
        "record_id": pa.string(),
        "patient_id": pa.string(),
        "site": pa.string(),
        "file": pa.string(),
        "own_files": pa.list_(pa.string()),
        "folder": pa.string(),  # below strips/; null if the record could not be read
        "rate_hz": pa.float64(),
        "content": pa.string(),  # SHA-256 of the stored samples
        "problem": pa.string(),
        "detail": pa.string(),
    }
)


def write_records(folder: Path, records: list[dict[Any, Any]]) -> None:
    with replacing(folder / RECORDS) as draft:
        pq.write_table(pa.Table.from_pylist(records, SCHEMA), draft)


def read_records(folder: Path) -> list[dict[str, Any]]:
    return pq.read_table(folder / RECORDS).to_pylist() if (folder / RECORDS).exists() else []


def strip_folder(folder: Path, record: dict[str, Any]) -> Path:
    return folder / "strips" / record["folder"]


def write_strip(folder: Path, strip: Strip) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"millivolts": strip.millivolts}), folder / SIGNAL, compression="zstd")


def read_strip(folder: Path, record: dict[str, Any]) -> Strip:
    table = pq.ParquetFile(strip_folder(folder, record) / SIGNAL).read(use_threads=False)
    return Strip(table["millivolts"].to_numpy(), record["rate_hz"])


def duration_s(folder: Path, record: dict[str, Any]) -> float:
    if record["problem"]:
        return 0
    return pq.read_metadata(strip_folder(folder, record) / SIGNAL).num_rows / record["rate_hz"]


def read_stored_events(folder: Path, record: dict[str, Any]) -> pd.DataFrame:
    return pd.read_parquet(strip_folder(folder, record) / EVENTS)
