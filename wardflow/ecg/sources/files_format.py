"""The `files` format: records in any folders, and a hospital's own table of labels.

The table is keyed by record, or by patient and time.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.sources.catalog import (
    SCHEMA,
    Catalog,
    ages,
    has_offsets,
    one_row_per_record,
    sites,
    times,
)
from wardflow.ecg.sources.label_columns import NO_LABEL_COLUMN, read_label_rows
from wardflow.ecg.sources.label_sheet import (
    cells_by_role,
    columns_by_role,
    find_records_table,
    find_table,
    loose_stem,
    match_records,
    named,
    no_labels,
    read_sheet,
)
from wardflow.tabular.cells import identifiers
from wardflow.tabular.encoding import UTF_8
from wardflow.waveforms.ages import UNREADABLE_AGE
from wardflow.waveforms.readers import NO_RECORD, can_name_patient, find_records, without_suffix
from wardflow.waveforms.recording import Patient, sex_of


def read_catalog(source: Source, config: EcgLabels, encoding: str = UTF_8) -> Catalog:
    parts = find_records(source)
    if not parts:
        raise DataRefused(f"The ECG source holds no record: {NO_RECORD}.")
    table = read_sheet(source, find_table(source, config), config, encoding)
    if _is_dated(table, config):
        return _dated_catalog(source, table, parts, config, encoding)
    column = columns_by_role(table, config)
    if not (column["patient"] or config.one_ecg_per_patient or all(map(can_name_patient, parts))):
        raise ConfigError(
            "The table of labels has no patient_id column, so one patient's ECGs could land in both training and "
            "test. Add it, name it in ecg.labels.patient_column, or set ecg.labels.one_ecg_per_patient."
        )
    files = _files_named(table, parts, config)
    records, notes = _by_record(table, files, parts, config)
    return Catalog(records, parts, read_label_rows(table, files.to_frame("file"), config), notes)


def read_patients(
    source: Source, files: Sequence[str], config: EcgLabels, encoding: str
) -> dict[str, Patient]:
    """For scoring, where a folder's tables need not be named as the archive's are."""
    absent = [key for key in ("table", "records_table") if getattr(config, key) not in source.names]
    config = config.model_copy(update=dict.fromkeys(absent))
    name = find_records_table(source, config) or find_table(source, config)
    rows = _patient_rows(source.root, name, source.hashes[name], config.model_dump_json(), encoding)
    if len(files) == 1:
        rows = rows[rows["folded"].str.contains(loose_stem(without_suffix(files[0])), regex=False)]
    found: dict[str, Patient] = {}
    for file, patient, age in zip(
        match_records(rows["record"], files), rows["patient"], rows["age"], strict=True
    ):
        other = found.get(file, Patient()).age
        # Rows that disagree do not settle the age.
        found[file] = Patient(
            patient, other if pd.isna(age) else age if other in (None, age) else UNREADABLE_AGE
        )
    return found


@lru_cache(maxsize=1)
def _patient_rows(root: Path, name: str, sha256: str, settings: str, encoding: str) -> pd.DataFrame:
    """Cached for a loaded model that scores one record at a time."""
    config = EcgLabels.model_validate_json(settings)
    table = read_sheet(Source(root, {name: sha256}), name, config, encoding)
    cells = cells_by_role(table, config.model_copy(update={"time_column": None}))
    rows = pd.DataFrame({role: identifiers(cells[role]) for role in ("record", "patient")})
    folded = rows["record"].map(str.casefold, na_action="ignore").astype("str")
    return rows.assign(age=ages(cells["age"]), folded=folded).dropna(subset="record")


def draft_labels(source: Source, encoding: str) -> dict[str, Any]:
    """The settings of ecg.labels that the source's table implies."""
    config = EcgLabels()
    name = find_table(source, config)
    table = read_sheet(source, name, config, encoding)
    column = columns_by_role(table, config)
    roles = ("patient",) if _is_dated(table, config) else ("record", "patient")
    keys = {f"{role}_column": column[role] for role in roles if column[role]}
    if not (columns := read_label_rows(table, pd.DataFrame(index=table.index), config).usual):
        raise no_labels(NO_LABEL_COLUMN)
    return {"table": name, **keys, "columns": columns}


def _files_named(table: pd.DataFrame, parts: dict[str, list[str]], config: EcgLabels) -> pd.Series:
    return match_records(identifiers(cells_by_role(table, config)["record"]), parts)


def _by_record(
    table: pd.DataFrame, files: pd.Series, parts: dict[str, list[str]], config: EcgLabels
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The catalog's records and notes. `files` has the record that each row names."""
    column, cells = columns_by_role(table, config), cells_by_role(table, config)
    patients = identifiers(cells["patient"])
    if config.one_ecg_per_patient and not column["patient"]:
        stems = {file: without_suffix(file) for file in parts if not can_name_patient(file)}
        patients = files.map(stems).astype("str")
    rows = pd.DataFrame(
        {
            "file": files,
            "patient_id": patients,
            "time": times(cells["time"], config.day_first, config.time_zone),
            "age": ages(cells["age"]),
            "sex": cells["sex"].map(sex_of, na_action="ignore"),
            "site": sites(cells["site"]),
        }
    ).dropna(subset="file")
    if rows.empty:
        raise DataRefused(
            f"None of the {len(table):,} rows of the table names one of the {len(parts):,} records. "
            f"Column {column['record']!r} should hold their file names; or set ecg.labels.record_column, "
            "or ecg.labels.by_time to match by patient and time."
        )
    records = one_row_per_record(rows).set_index("file").reindex(pd.Index(parts, name="file")).reset_index()
    notes = {
        "Rows of the table that name no record": len(table) - len(rows),
        "Records with no row in the table": len(parts) - rows["file"].nunique(),
        "Rows whose time is no date": int(cells["time"][rows.index].count() - rows["time"].count()),
    }
    return records, notes


def _is_dated(table: pd.DataFrame, config: EcgLabels) -> bool:
    if config.by_time or config.records_table:
        return True
    if config.record_column:
        return named(table, [config.record_column]) is None
    return columns_by_role(table, config)["record"] is None


def _dated_catalog(
    source: Source, table: pd.DataFrame, parts: dict[str, list[str]], config: EcgLabels, encoding: str
) -> Catalog:
    """Labels keyed by patient and time. A record's own come from a second table, or from its file."""
    own = config.model_copy(update={"record_column": None})
    column, cells = columns_by_role(table, own), cells_by_role(table, own)
    start, end = ("start", "end") if column["start"] and column["end"] else ("time", "time")
    if not (column["patient"] and column[start]):
        raise no_labels(
            f"The table in the ECG source has no column {config.record_column or 'record_id'}, "
            "nor patient_id with time or with start and end."
        )
    records, notes, in_utc = _patients_and_times(source, parts, config, encoding)
    if config.time_zone is None and in_utc != has_offsets(cells[start]):
        raise ConfigError(
            "Only some times have a UTC offset, so ECGs cannot be matched to rows. "
            "Set ecg.labels.time_zone to the zone of the times that have none."
        )
    # Read together, so that either column can show whether the day comes first.
    both = times(pd.concat([cells[start], cells[end]], ignore_index=True), config.day_first, config.time_zone)
    dated = pd.DataFrame(
        {
            "patient_id": identifiers(cells["patient"]),
            "start": both.to_numpy()[: len(table)],
            "end": both.to_numpy()[len(table) :],
        }
    )
    sound = dated["patient_id"].notna() & (
        dated["start"] <= dated["end"].dt.normalize() + pd.Timedelta(days=1)
    )
    notes["Rows of labels with no patient or no valid time"] = int((~sound).sum())
    # A row without a patient is of no record, and so is not stored.
    keys = dated.assign(patient_id=dated["patient_id"].where(sound))
    return Catalog(records, parts, read_label_rows(table, keys, own), notes)


def _patients_and_times(
    source: Source, parts: dict[str, list[str]], config: EcgLabels, encoding: str
) -> tuple[pd.DataFrame, dict[str, int], bool]:
    """The records and notes by the table of records, if there is one, and whether its times have offsets."""
    if name := find_records_table(source, config):
        table = read_sheet(source, name, config, encoding)
        # The two tables need not spell their columns alike.
        other = [
            key for key in ("patient_column", "time_column") if not named(table, [getattr(config, key) or ""])
        ]
        config = config.model_copy(update=dict.fromkeys(other))
        records, notes = _by_record(table, _files_named(table, parts, config), parts, config)
        return records, notes, has_offsets(cells_by_role(table, config)["time"])
    if not any(map(can_name_patient, parts)):
        raise no_labels(
            "The table of labels has no column record_id, and WFDB records name no patient. To match by patient "
            "and time, add a records.csv with the columns record_id, patient_id and time."
        )
    return pd.DataFrame({"file": list(parts)}).reindex(columns=SCHEMA.names), {}, False
