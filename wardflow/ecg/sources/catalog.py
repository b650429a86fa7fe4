"""What an archive's tables say about its records. Each format's module builds one Catalog."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.sources.label_rows import LabelRows
from wardflow.tabular.cells import identifiers
from wardflow.tabular.dates import date_orders, read_dates
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import as_text
from wardflow.tabular.header import name_key
from wardflow.tabular.numbers import parse_numbers
from wardflow.tabular.whole import read_table
from wardflow.waveforms.ages import plausible, read_age
from wardflow.waveforms.readers import can_name_patient
from wardflow.waveforms.recording import MAX_TABLE_BYTES, Unusable, read_file

SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "patient_id": pa.string(),
        "time": pa.timestamp("us"),
        "age": pa.float64(),
        "sex": pa.string(),
        "site": pa.string(),
        "findings": pa.list_(pa.string()),  # all that is said of the ECG itself, whichever labels are chosen
        "problem": pa.string(),
    }
)


@dataclass(frozen=True)
class Catalog:
    records: pd.DataFrame
    """One row for each record, with the columns of SCHEMA."""
    parts: Mapping[str, list[str]]
    """By each record's file, the other files that it refers to."""
    labels: LabelRows
    notes: dict[str, int] = field(default_factory=dict)
    """Counts of what did not match, by a caption for the report."""


def text_table(
    source: Source,
    name: str,
    encoding: str,
    kind: str,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    usual: Collection[str] = (),
) -> pd.DataFrame:
    """A file of the source, as `read_table` reads it. `kind` names it in a refusal."""
    try:
        data = read_file(source, name, kind, MAX_TABLE_BYTES)
        table = read_table(data, name, Encoding(encoding, "ecg"), required, optional, usual=usual)
    except Unusable as problem:
        raise DataRefused(f"{problem.reason[0].upper()}{problem.reason[1:]}.") from None
    except UnreadableTable as error:
        raise UnreadableTable(f"The {kind} cannot be read: {error}.") from None
    if not table.num_rows:
        raise DataRefused(f"The {kind} has no rows.")
    return table.to_pandas()


def one_row_per_record(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop repeated rows, and mark the records whose rows name no patient, or several."""
    rows = rows.reindex(columns=SCHEMA.names).astype({"problem": object})
    rows = rows.drop_duplicates(["file", "patient_id"])
    nameless = rows.loc[rows["patient_id"].isna(), "file"]
    rows.loc[nameless.index[~nameless.map(can_name_patient).astype(bool)], "problem"] = (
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


def as_arrow(cells: pd.Series) -> pa.Array:
    return as_text(pa.array(cells, pa.string()))


def numbers(cells: pd.Series) -> pd.Series:
    return pd.Series(parse_numbers(as_arrow(cells)).values, index=cells.index)


def ages(cells: pd.Series) -> pd.Series:
    years = numbers(cells).map(plausible, na_action="ignore").astype(float)
    return years.fillna(cells[years.isna()].map(read_age, na_action="ignore").astype(float))


def times(cells: pd.Series, day_first: bool | None, zone: str | None = None) -> pd.Series:
    """Dates in any usual spelling, in `zone` or UTC if they have an offset. What is no date is missing."""
    words = as_arrow(cells)
    if day_first is False:  # the setting holds for dates with dots too
        words = pc.replace_substring_regex(words, r"^(\d{1,2})\.(\d{1,2})\.", r"\1/\2/")
    wall_s, _, offset_s = read_dates(words, lambda: _date_order(words, day_first))
    moments = pd.Series((wall_s - np.nan_to_num(offset_s)).astype("datetime64[s]"), cells.index).dt.as_unit(
        "us"
    )
    if zone:
        in_utc = moments[~np.isnan(offset_s)].dt.tz_localize("UTC")
        moments[~np.isnan(offset_s)] = in_utc.dt.tz_convert(zone).dt.tz_localize(None)
    return moments


def has_offsets(cells: pd.Series) -> bool:
    """Whether some time has a UTC offset, which the order of day and month does not bear on."""
    return bool(np.isfinite(read_dates(as_arrow(cells), lambda: "day-first").offset_s).any())


def natural_key(name: str) -> str:
    """Sorts rec9 before rec10, so that a record with the next number comes last."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _date_order(words: pa.Array, day_first: bool | None) -> str:
    if day_first is not None:
        return "day-first" if day_first else "month-first"
    if len(shown := date_orders(words)) != 1:
        raise ConfigError(
            "The table's dates do not show whether the day or the month comes first. "
            "Set ecg.labels.day_first in params.yaml, or write dates as 2026-04-03."
        )
    return shown.pop()
