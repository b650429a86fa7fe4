"""Ingest for scoring: a folder of records, or one record, with no labels needed."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import EcgData
from wardflow.ecg.sources import challenge, label_table, ptb_xl
from wardflow.ecg.sources.ingest import FACTS, FORMATS, as_table, store_records, write_records
from wardflow.tabular.whole import usual_names
from wardflow.waveforms.on_demand import OnDemand
from wardflow.waveforms.optional_table import optional_table
from wardflow.waveforms.readers import NO_RECORD, SUFFIXES, find_records, is_record, parts

_TABLES = (*usual_names("labels"), *usual_names("records"), ptb_xl.DATABASE)
_TABLE_LEVELS = 3  # PTB-XL's table lies in the third folder, counting up from a record


def ingest_unlabelled(path: Path, config: EcgData, out: Path, forgotten: Forgotten) -> None:
    """Every record in a folder, or one record named by any of its files or by its stem."""
    source, found = _around(file, config) if (file := _one_record(path)) else _below(path, config)
    found = {name: others for name, others in found.items() if not forgotten.covers_file(name)}
    listed = as_table(pd.DataFrame(_known(source, list(found), config)), FACTS)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out) as work:
        store = None if file else Store(Path(work))
        write_records(out, store_records(source, listed, found, out, store, forgotten))


def _known(source: Source, files: list[str], config: EcgData) -> list[dict[str, object]]:
    """What any table there says of each file's patient, whichever format the model was trained on."""
    known: dict[str, dict[str, object]] = {file: {"file": file} for file in files}
    own, unnamed = FORMATS[config.source.format], files
    # The challenge format has no table, and only makes up a patient for each record.
    for format in dict.fromkeys(
        (ptb_xl, label_table, own) if own is challenge else (own, ptb_xl, label_table)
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


def _below(folder: Path, config: EcgData) -> tuple[Source, dict[str, list[str]]]:
    source = Source.scan(folder)
    found = find_records(source)
    if config.source.format == "ptb-xl" and any(file.startswith("records100/") for file in found):
        # The same ECGs again.
        found = {file: others for file, others in found.items() if not file.startswith("records500/")}
    if not found:
        raise DataRefused(f"No ECG record is there: {NO_RECORD}.")
    return source, found


def _around(file: Path, config: EcgData) -> tuple[Source, dict[str, list[str]]]:
    """A source of one record, which starts at the nearest folder with a table. No folder is listed."""
    file, labels = file.absolute(), config.labels
    names = [name for name in (labels.table, labels.records_table, *_TABLES) if name]
    above = (folder for folder in file.parents[:_TABLE_LEVELS] if any((folder / n).is_file() for n in names))
    root = next(above, file.parent)
    name = file.relative_to(root).as_posix()
    source = Source(root, OnDemand(root, [name, *names]))
    return source, {name: parts(source, name)}


def _one_record(path: Path) -> Path | None:
    """The file that stands for the record, given that file, another of its stem, or the bare stem."""
    if path.is_dir():
        return None
    stem = path.with_suffix("") if path.exists() else path
    candidates = [path, *(Path(f"{stem}{suffix}") for suffix in SUFFIXES)]
    return next((file for file in candidates if file.is_file() and is_record(file.parent, file.name)), None)
