"""Find a hospital's table of labels, its columns for record, patient and time, and the record that a row names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from wardflow.core.errors import ConfigError, suggest
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.sources.catalog import text_table
from wardflow.tabular.header import name_key
from wardflow.tabular.whole import USUAL_SUFFIXES, usual_names
from wardflow.waveforms.readers import without_suffix

# The usual names of each column, the likeliest first.
_NAMES = {
    "record": (
        "record_id",
        "record",
        "record_name",
        "filename",
        "file",
        "path",
        "file_name",
        "ecg_id",
        "ecg",
        "id",
    ),
    "patient": ("patient_id", "patient", "subject_id", "subject", "person_id", "mrn", "pid"),
    "time": (
        "time",
        "recording_date",
        "recorded_at",
        "ecg_time",
        "acquired",
        "datetime",
        "timestamp",
        "date",
        "event_time",
        "event_date",
        "diagnosis_time",
        "diagnosis_date",
    ),
    "start": ("start", "start_time", "start_date", "window_start", "from", "admitted", "admittime"),
    "end": ("end", "end_time", "end_date", "window_end", "to", "discharged", "dischtime"),
    "age": ("age", "age_years"),
    "sex": ("sex", "gender"),
    "site": ("site", "site_id", "hospital"),
}
ROLE_KEYS = {name_key(name) for names in _NAMES.values() for name in names}
_RECORDS_TABLES = [*usual_names("records"), *usual_names("record_list")]
_KIND = "table of labels"


def _inside(source: Source, name: str, key: str) -> str:
    path, root = source.root.absolute() / name, source.root.absolute()
    if path.is_relative_to(root) and path.relative_to(root).as_posix() in source.hashes:
        return path.relative_to(root).as_posix()
    raise ConfigError(
        f"ecg.labels.{key} names no file inside the ECG source. Put the table there, or a link to it, so "
        "that it is versioned with the records."
    )


def find_records_table(source: Source, config: EcgLabels) -> str | None:
    if config.records_table is not None:
        return _inside(source, config.records_table, "records_table")
    return _first_named(source, _RECORDS_TABLES)


def _first_named(source: Source, names: Sequence[str]) -> str | None:
    found = (name for name in source.names if name.lower() in names)
    return min(found, key=lambda name: names.index(name.lower()), default=None)


def find_table(source: Source, config: EcgLabels) -> str:
    if config.table is not None:
        return _inside(source, config.table, "table")
    if name := _first_named(source, usual_names("labels")):
        return name
    records = find_records_table(source, config)
    # A workbook beside a CSV file is more often its original, or a legend, than a rival.
    text, others = (_candidates(source, suffixes) for suffixes in ((".csv", ".tsv", ".txt"), USUAL_SUFFIXES))
    found = (
        [name for name in text if name != records] or [name for name in others if name != records] or others
    )
    if len(found) > 1:
        raise ConfigError(f"The ECG source has {len(found)} tables. Name the labels' in ecg.labels.table.")
    if not found:
        raise no_labels("The ECG source has no table of labels.")
    return found[0]


def _candidates(source: Source, suffixes: tuple[str, ...]) -> list[str]:
    """The tables with "label" in their names, or else those at the top. Excel's lock files begin with ~$."""
    tables = [PurePosixPath(name) for name in source.names if name.lower().endswith(suffixes)]
    tables = [path for path in tables if not path.name.startswith("~$")]
    found = [path for path in tables if "label" in path.stem.lower()] or [
        path for path in tables if len(path.parts) == 1 and path.suffix.lower() != ".txt"
    ]
    return list(map(str, found))


def no_labels(cause: str) -> ConfigError:
    return ConfigError(
        f"{cause} Training needs a labels.csv in the source's folder, with the columns record_id, patient_id and "
        "one of 0 and 1 for each label. Scoring needs none."
    )


def read_sheet(source: Source, file: str, config: EcgLabels, encoding: str) -> pd.DataFrame:
    """The table with its columns as they are spelled, since a label's name is shown and becomes risk_<name>."""
    records = [config.record_column] if config.record_column else _NAMES["record"]
    keys = [*records, *filter(None, [config.patient_column]), *_NAMES["patient"]]
    table = text_table(source, file, encoding, _KIND, usual=keys)
    if named(table, keys) is None:
        raise no_labels(f"The table in the ECG source has no column {config.record_column or 'record_id'}.")
    return table


def named(header: Iterable[Any], names: Iterable[str]) -> str | None:
    """The column that bears the first of these names, however it is spelled."""
    columns = {name_key(column): column for column in header}
    return next((columns[name_key(name)] for name in names if name_key(name) in columns), None)


def configured_column(table: pd.DataFrame, name: str) -> str:
    if (column := name if name in table else named(table, [name])) is None:
        raise ConfigError(f"The table of labels has no column {name!r}. {suggest(name, table.columns)}")
    return column


def columns_by_role(table: pd.DataFrame, config: EcgLabels) -> dict[str, str | None]:
    """The column that plays each role, if any does."""
    chosen = {"record": config.record_column, "patient": config.patient_column, "time": config.time_column}
    return {
        role: configured_column(table, name) if (name := chosen.get(role)) else named(table, usual)
        for role, usual in _NAMES.items()
    }


def cells_by_role(table: pd.DataFrame, config: EcgLabels) -> dict[str, pd.Series]:
    nothing = pd.Series(index=table.index, dtype="str")
    return {role: table[name] if name else nothing for role, name in columns_by_role(table, config).items()}


def loose_stem(path: str) -> str:
    """What every cell that names this record holds, once its case is folded."""
    return path.rpartition("/")[2].casefold().lstrip("0")


def match_records(cells: pd.Series, files: Iterable[str]) -> pd.Series:
    """The record that each cell names: by path or by stem, and failing those whatever its case and leading zeros."""

    def keys(path: str) -> tuple[str, ...]:
        return f"path {path}", f"stem {path.rpartition('/')[2]}", f"like {loose_stem(path)}"

    index = defaultdict(list)
    for file in files:
        for key in (f"file {file}", f"name {file.rpartition('/')[2]}", *keys(without_suffix(file))):
            index[key].append(file)

    def find(cell: str) -> str | None:
        file = cell.replace("\\", "/").removeprefix("./")
        path = without_suffix(re.sub(r"\.(dat|mat)$", "", file, flags=re.IGNORECASE))
        tries = (f"file {file}", f"name {file}", *keys(path))
        matches = next((index[key] for key in tries if key in index), [])
        # 2025/ecg1 does not name 2024/ecg1, though no other record has that stem.
        folders = [PurePosixPath(name).parent.name.casefold() for name in (path, *matches)]
        return matches[0] if len(matches) == 1 and (not all(folders) or folders[0] == folders[1]) else None

    return cells.map(find, na_action="ignore").astype("str")
