"""The `files` format: records in any folders, and a hospital's own table of labels keyed by record."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import pandas as pd

from wardflow.config.ecg_data import EcgLabels
from wardflow.delimited import MAX_TITLE_LINES, MISSING_WORDS, name_key
from wardflow.ecg.catalog import (
    Catalog,
    ages,
    identifiers,
    numbers,
    one_row_per_record,
    sites,
    table_bytes,
    text_table,
    times,
)
from wardflow.ecg.readers import READERS, find_records
from wardflow.errors import ConfigError, DataRefused, suggest
from wardflow.manifest import Source

MAX_LABEL_COLUMNS = 1000

# The usual names of each column, the likeliest first.
_NAMES = {
    "record": ("record_id", "record", "record_name", "filename", "file", "path", "ecg_id", "ecg", "id"),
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
    ),
    "age": ("age", "age_years"),
    "sex": ("sex", "gender"),
    "site": ("site", "site_id", "hospital"),
}
_LIST_NAMES = ("labels", "label", "diagnoses", "diagnosis", "dx")
_KNOWN = {name_key(name) for names in _NAMES.values() for name in names}
_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male"}
_TRUTH = {**dict.fromkeys(("1", "true", "yes", "y"), 1.0), **dict.fromkeys(("0", "false", "no", "n"), 0.0)}
_UNKNOWN = {word.lower() for word in MISSING_WORDS} - {"none"} | {"unknown", "?"}
_MIN_BINARY_SHARE = 0.9
_KIND = "table of labels"


def read_catalog(source: Source, config: EcgLabels) -> Catalog:
    parts = find_records(source)
    if not parts:
        raise DataRefused(f"The ECG source holds no record: no file ends in {' or '.join(READERS)}.")
    table = _read(table_bytes(source, _find_table(source, config), _KIND), config)
    column = {role: _column(table, role, config) for role in _NAMES}
    cells = {
        role: table[name] if name else pd.Series(index=table.index, dtype="str")
        for role, name in column.items()
    }
    if column["patient"] is None and not config.one_ecg_per_patient:
        raise ConfigError(
            "The table of labels has no patient_id column, so one patient's ECGs could land in both training and "
            "test. Add it, name it in ecg.labels.patient_column, or set ecg.labels.one_ecg_per_patient."
        )
    files = _match(identifiers(cells["record"]), parts)
    chosen = _label_columns(table, config, taken=column.values())
    rows = pd.DataFrame(
        {
            "file": files,
            "patient_id": identifiers(cells["patient"])
            if column["patient"]
            else files.str.replace(r"\.\w+$", "", regex=True),
            "time": times(cells["time"], config.day_first),
            "age": ages(numbers(cells["age"])),
            "sex": cells["sex"].str.lower().map(_SEXES),
            "site": sites(cells["site"]),
            "labels": _labels(table[chosen], files),
        }
    ).dropna(subset="file")
    if rows.empty:
        raise DataRefused(
            f"None of the {len(table):,} rows of the table of labels names one of the {len(parts):,} records. "
            f"Column {column['record']!r} should hold their file names; or set ecg.labels.record_column."
        )
    records = one_row_per_record(rows).set_index("file").reindex(pd.Index(parts, name="file")).reset_index()
    notes = {
        "Rows of the table that name no record": len(table) - len(rows),
        "Records with no row in the table": len(parts) - rows["file"].nunique(),
        "Rows whose time is no date": int(cells["time"][rows.index].count() - rows["time"].count()),
    }
    return Catalog(records, parts, notes)


def read_patients(source: Source, files: Sequence[str], config: EcgLabels) -> dict[str, str]:
    table = _read(table_bytes(source, _find_table(source, config), _KIND), config)
    record, patient = (_column(table, role, config) for role in ("record", "patient"))
    if patient is None:
        return {file: file.rpartition(".")[0] for file in files if config.one_ecg_per_patient}
    return dict(zip(_match(identifiers(table[record]), files), table[patient], strict=True))


def _find_table(source: Source, config: EcgLabels) -> str:
    if config.table is not None:
        path = source.root.absolute() / config.table
        if path.is_relative_to(source.root.absolute()):
            name = path.relative_to(source.root.absolute()).as_posix()
            if name in source.hashes:
                return name
        raise ConfigError(
            "ecg.labels.table names no file inside the ECG source. Put the table there, or a link to it, so "
            "that it is versioned with the records."
        )
    tables = [PurePosixPath(name) for name in source.names if name.lower().endswith((".csv", ".tsv", ".txt"))]
    found = [path for path in tables if "label" in path.stem.lower()] or [
        path for path in tables if len(path.parts) == 1 and path.suffix.lower() != ".txt"
    ]
    found = [path for path in found if str(path).lower() == "labels.csv"] or found
    if len(found) > 1:
        raise ConfigError(f"The ECG source has {len(found)} tables. Name the labels' in ecg.labels.table.")
    if not found:
        raise _no_labels("The ECG source has no table of labels.")
    return str(found[0])


def _no_labels(cause: str) -> ConfigError:
    return ConfigError(
        f"{cause} Training needs a labels.csv in the source's folder, with the columns record_id, patient_id and "
        "one of 0 and 1 for each label. Scoring needs none."
    )


def _read(data: bytes, config: EcgLabels) -> pd.DataFrame:
    """The table with its columns as they are spelled, since a label's name is shown and becomes risk_<name>."""
    head = data[: 2**20].decode("utf-8-sig", errors="replace").splitlines()[: MAX_TITLE_LINES + 1]
    for line in head:
        spelling = {name_key(cell): cell.strip(' "') for cell in re.split(r"[,;\t|]", line)}
        for name in [config.record_column] if config.record_column else _NAMES["record"]:
            if name_key(name) in spelling and len(spelling) > 1:
                table = text_table(data, _KIND, [name])
                return table.rename(columns=lambda column, known=spelling: _respell(column, known))
    text_table(data, _KIND, ())  # says so if the file is empty or not UTF-8
    raise _no_labels(f"The table in the ECG source has no column {config.record_column or 'record_id'}.")


def _respell(column: str, spelling: dict[str, str]) -> str:
    # LVH+ and LVH- share a key, and must stay two columns.
    spelled = spelling.get(name_key(column), column)
    return spelled if spelled.lower() == column else column


def _named(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    columns = {name_key(column): column for column in table}
    return next((columns[name_key(name)] for name in names if name_key(name) in columns), None)


def _configured(table: pd.DataFrame, name: str) -> str:
    if (column := name if name in table else _named(table, [name])) is None:
        raise ConfigError(f"The table of labels has no column {name!r}. {suggest(name, table.columns)}")
    return column


def _column(table: pd.DataFrame, role: str, config: EcgLabels) -> str | None:
    name = {"record": config.record_column, "patient": config.patient_column}.get(role)
    return _configured(table, name) if name else _named(table, _NAMES[role])


def _match(cells: pd.Series, files: Iterable[str]) -> pd.Series:
    """The record that each cell names: by path or by stem, and failing those whatever its case and leading zeros."""

    def keys(path: str) -> tuple[str, ...]:
        stem = path.rpartition("/")[2]
        return f"path {path}", f"stem {stem}", f"like {stem.casefold().lstrip('0')}"

    index = defaultdict(list)
    for file in files:
        for key in keys(file.rpartition(".")[0]):
            index[key].append(file)

    def find(cell: str) -> str | None:
        path = re.sub(
            r"\.(hea|dat|mat)$", "", cell.replace("\\", "/").removeprefix("./"), flags=re.IGNORECASE
        )
        matches = next((index[key] for key in keys(path) if key in index), [])
        # 2025/ecg1 does not name 2024/ecg1, though no other record has that stem.
        folders = [PurePosixPath(name).parent.name.casefold() for name in (path, *matches)]
        return matches[0] if len(matches) == 1 and (not all(folders) or folders[0] == folders[1]) else None

    return cells.map(find, na_action="ignore").astype("str")


def _truth(cells: pd.Series) -> pd.Series | None:
    """The column as 0, 1 and NaN for unknown; None if it is not of that kind."""
    text = identifiers(cells).str.lower()
    filled = text.notna() & ~text.isin([*_UNKNOWN, "none"])
    truth = text.map(_TRUTH).astype(float)
    return truth if filled.any() and truth[filled].notna().mean() >= _MIN_BINARY_SHARE else None


def _label_columns(table: pd.DataFrame, config: EcgLabels, taken: Iterable[str | None]) -> list[str]:
    chosen = [_configured(table, name) for name in config.columns]
    if not chosen:
        free = [
            name for name in table.columns.difference([c for c in taken if c]) if name_key(name) not in _KNOWN
        ]
        chosen = [name for name in free if name_key(name) in _LIST_NAMES or _truth(table[name]) is not None]
    if not chosen:
        raise _no_labels("The table of labels has no column of 0 and 1, and none called labels.")
    if len(chosen) > MAX_LABEL_COLUMNS:
        raise DataRefused(f"The table of labels has more than the limit of {MAX_LABEL_COLUMNS:,} labels.")
    return chosen


def _labels(table: pd.DataFrame, files: pd.Series) -> list[tuple[str, ...] | None]:
    """Each row's labels. One unknown cell makes them unknown."""
    columns = [_cells_as_labels(name, table[name], files.tolist()) for name in table]
    return [
        None if None in row else tuple(sorted({label for labels in row for label in labels}))
        for row in zip(*columns, strict=True)
    ]


def _cells_as_labels(name: str, cells: pd.Series, files: Sequence[str]) -> list[Sequence[str] | None]:
    if (truth := _truth(cells)) is not None:
        return [{0.0: (), 1.0: (name,)}.get(value) for value in truth.tolist()]
    # A record's label names may be spread over several rows.
    names: dict[str, list[str]] = defaultdict(list)
    for file, cell in zip(files, cells.fillna("").tolist(), strict=True):
        if isinstance(file, str) and cell.lower() not in _UNKNOWN:
            words = (word.strip(" []'\"") for word in re.split(r"[;,|]", cell))
            names[file] += [word for word in words if word and word.lower() != "none"]
    return [names.get(file) for file in files]
