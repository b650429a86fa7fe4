"""Ingest for scoring: a folder of records, or one record, with no labels needed."""

from itertools import chain
from pathlib import Path

import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.progress import progress
from wardflow.ecg.config import EcgData
from wardflow.ecg.sources import challenge, files_format, ptb_xl
from wardflow.ecg.sources.ingest import FACTS, FORMATS, as_table, store_records, write_records
from wardflow.tabular.whole import usual_names
from wardflow.waveforms.archive import ALL_FORGOTTEN, Archive
from wardflow.waveforms.optional_table import optional_table
from wardflow.waveforms.readers import NO_RECORD

_TABLES = (*usual_names("labels"), *usual_names("records"), ptb_xl.DATABASE)
_TEXTS = (".csv", ".txt", ".md")
_TABLE_LEVELS = 3  # PTB-XL's table lies in the third folder, counting up from a record


def ingest_unlabelled(path: Path, config: EcgData, out: Path, forgotten: Forgotten) -> None:
    """Every record in a folder, or one record named by any of its files or by its stem."""
    tables = [name for name in (config.labels.table, config.labels.records_table, *_TABLES) if name]
    archive = Archive.for_scoring(path, tables, _TABLE_LEVELS)
    used = {*tables, *archive.parts, *chain.from_iterable(archive.parts.values())}
    unread = sum(name not in used and not name.lower().endswith(_TEXTS) for name in archive.source.names)
    if config.source.format == "ptb-xl" and any(file.startswith("records100/") for file in archive.parts):
        archive = archive.where(lambda file: not file.startswith("records500/"))  # the same ECGs again
    if not archive.parts:
        raise DataRefused(f"No ECG record is there: {NO_RECORD}.")
    if unread:
        progress(f"Warning: {unread:,} files are no ECG record of a kind that can be read, and get no score")
    listed = as_table(pd.DataFrame(_facts_from_tables(archive.source, list(archive.parts), config)), FACTS)
    if not len(records := store_records(archive, listed, out, None, forgotten)):
        raise DataRefused(ALL_FORGOTTEN)
    write_records(out, records)


def _facts_from_tables(source: Source, files: list[str], config: EcgData) -> list[dict[str, object]]:
    """What any table there says of each file's patient, whichever format the model was trained on."""
    known: dict[str, dict[str, object]] = {file: {"file": file} for file in files}
    own, unnamed = FORMATS[config.source.format], files
    # The challenge format has no table, and only makes up a patient for each record.
    for format in dict.fromkeys(
        (ptb_xl, files_format, own) if own is challenge else (own, ptb_xl, files_format)
    ):
        with optional_table():
            patients = (
                format.read_patients(source, files, config.labels, config.source.encoding) if unnamed else {}
            )
            for file in patients.keys() & unnamed:
                said = {name: fact for name, fact in vars(patients[file]).items() if pd.notna(fact)}
                known[file] = said | known[file]
        unnamed = [file for file in unnamed if "patient_id" not in known[file]]
    return list(known.values())
