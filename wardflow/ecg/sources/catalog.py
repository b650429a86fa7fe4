"""What an archive's tables say about its records. Each format's module builds one Catalog."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.tabular.cells import identifiers
from wardflow.tabular.delimited import UnreadableTable, name_key, parse_numbers, read_table
from wardflow.waveforms.ages import plausible, read_age
from wardflow.waveforms.readers import names_patient
from wardflow.waveforms.recording import MAX_TABLE_BYTES, Unusable, read_file

SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "patient_id": pa.string(),
        "time": pa.timestamp("us"),
        "age": pa.float64(),
        "sex": pa.string(),
        "site": pa.string(),
        "split": pa.string(),  # only where the dataset publishes one
        "labels": pa.list_(pa.string()),  # null if unknown, which is not the same as none
        "findings": pa.list_(pa.string()),  # all that is said of the ECG itself, whichever labels are chosen
        "unlabelled": pa.string(),  # why, if more can be said
        "problem": pa.string(),
    }
)

_SPREADSHEET_DAYS = r"\d{5}(?:[.,]\d+)?"
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30", tz="UTC")
_NUMERIC_DATE = r"^(\d{1,2})([./-])(\d{1,2})[./-]\d{2,4}\b"


@dataclass(frozen=True)
class Catalog:
    records: pd.DataFrame
    """One row for each record, with the columns of SCHEMA."""
    parts: dict[str, list[str]]
    """By each record's file, the other files that it refers to."""
    notes: dict[str, int] = field(default_factory=dict)
    """Counts of what did not match, by a caption for the report."""
    dated: pd.DataFrame | None = None
    """Labels that are keyed by patient and time, not by record: `patient_id`, `start`, `end`, `labels`."""


def table_bytes(source: Source, name: str, kind: str) -> bytes:
    try:
        return read_file(source, name, kind, MAX_TABLE_BYTES)
    except Unusable as problem:
        raise DataRefused(f"{problem.reason[0].upper()}{problem.reason[1:]}.") from None


def text_table(data: bytes, kind: str, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    try:
        table = read_table(data, required, optional)
    except UnreadableTable as error:
        raise DataRefused(f"The {kind} cannot be read: {error}.") from None
    if required and not table.num_rows:
        raise DataRefused(f"The {kind} has no rows.")
    return table.to_pandas()


def one_row_per_record(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop repeated rows, and mark the records whose rows disagree or name no patient. Labels are tuples."""
    rows = rows.reindex(columns=SCHEMA.names).astype({"problem": object})
    rows = rows.drop_duplicates(["file", "patient_id", "split", "labels"])
    nameless = rows.loc[rows["patient_id"].isna(), "file"]
    rows.loc[nameless.index[~nameless.map(names_patient).astype(bool)], "problem"] = (
        "the table names no patient"
    )
    rows.loc[rows.duplicated("file", keep=False), "problem"] = "the table's rows for the record disagree"
    return rows.drop_duplicates("file")


def sites(cells: pd.Series) -> pd.Series:
    """One spelling, the commonest, for names that differ only in case, spacing or punctuation."""
    names = identifiers(cells)
    spelling: dict[str, str] = {}
    common = names.sort_values().value_counts().index
    return names.map({name: spelling.setdefault(name_key(name), name) for name in common})


def numbers(cells: pd.Series) -> pd.Series:
    return pd.Series(parse_numbers(pa.array(cells, pa.string())).values, index=cells.index)


def ages(cells: pd.Series) -> pd.Series:
    years = numbers(cells).map(plausible, na_action="ignore").astype(float)
    return years.fillna(cells[years.isna()].map(read_age, na_action="ignore").astype(float))


def times(cells: pd.Series, day_first: bool | None, zone: str | None = None) -> pd.Series:
    """Dates in any usual spelling, in `zone` or UTC if they have an offset. What is no date is missing."""
    parsed = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    serial = numbers(cells[cells.str.fullmatch(_SPREADSHEET_DAYS)].str.replace(",", "."))
    parsed.loc[serial.index] = (_SPREADSHEET_EPOCH + pd.to_timedelta(serial, unit="D")).dt.round("s")
    other = cells[parsed.isna() & cells.notna()]
    if len(other):
        year_first = other.str.contains(r"^\d{4}\D")
        order = _is_day_first(other) if day_first is None else day_first
        for text, first in ((other[year_first], False), (other[~year_first], order)):
            read = pd.to_datetime(text, format="mixed", dayfirst=first, errors="coerce", utc=True)
            parsed.loc[text.index] = read.dt.as_unit("us")
    naive = parsed.dt.tz_localize(None)
    return naive.mask(have_offsets(cells), parsed.dt.tz_convert(zone).dt.tz_localize(None)) if zone else naive


def have_offsets(cells: pd.Series) -> pd.Series:
    return cells.str.contains(r"(?i):\d\d(?:[.,]\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$")


def natural_key(name: str) -> str:
    """Sorts rec9 before rec10, so that a record with the next number comes last."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _is_day_first(cells: pd.Series) -> bool:
    dates = cells.str.extract(_NUMERIC_DATE).dropna()
    first, second = dates[0].astype(int), dates[2].astype(int)
    says_day, says_month = bool(np.any((first > 12) | (dates[1] == "."))), bool(np.any(second > 12))
    if says_day == says_month and np.any(first != second):
        raise ConfigError(
            "The table's dates do not show whether the day or the month comes first. "
            "Set ecg.labels.day_first in params.yaml, or write dates as 2026-04-03."
        )
    return says_day
