"""Ingested ICU data, as the prediction log, the gate and erasure use it."""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from wardflow.config.icu_data import STRAY_HOURS, IcuData
from wardflow.files import read_json, write_json
from wardflow.forgotten import Forgotten
from wardflow.icu import tables
from wardflow.icu.cohort import COHORT
from wardflow.icu.exports.staging import Part, drop_people, people, without
from wardflow.icu.formats.base import stay_id
from wardflow.icu.ingest import FILES, read_set_aside
from wardflow.icu.input_contract import InputContract
from wardflow.icu.intake import ingest_files, scan
from wardflow.icu.ledger import Ledger
from wardflow.sharding import shard_name
from wardflow.store import Store

ID = "stay_id"
_LEAST_STRAY_HOURS = 12
"""A patient who is back from a long operation should be scored at once."""
_NO_STAY_YET = "patient "
"""Starts the id under which rows are listed that name a patient and no stay."""


def ingest_for_scoring(
    path: str | Path, config: IcuData, out: Path, forgotten: Forgotten, contract: InputContract | None = None
) -> None:
    """Like the ingest stage, but needing no labels and leaving no trace outside `out`."""
    out.mkdir(parents=True, exist_ok=True)
    stray_hours = max(contract.silence_hours, _LEAST_STRAY_HOURS) if contract else STRAY_HOURS
    with TemporaryDirectory(dir=out) as work:
        files = scan(str(path), config.source, forgotten, Path(), Path(work) / "snapshot", labels=False)
        ingest_files(
            files,
            config,
            Store(Path(work) / "store"),
            out,
            forgotten,
            None,
            labels=False,
            stray_hours=stray_hours,
        )


def reach(folder: Path) -> pd.Series:
    """The time of each stay's newest value. A stay with none is left out: admissions may come by another feed."""
    found = [pd.Series([], dtype=float)]
    for shard in tables.read_shard_names(folder):
        stays, events = (tables.read_table(folder, name, shard) for name in ("stays", "events"))
        stay, time_s = (
            tables.positions(events["stay_id"], stays["stay_id"]),
            tables.numbers(events["measured_s"]),
        )
        inside, newest_s = time_s <= tables.numbers(stays["end_s"])[stay], np.full(len(stays), np.nan)
        np.fmax.at(newest_s, stay[inside], time_s[inside])
        found.append(pd.Series(newest_s, stays["stay_id"].to_pylist()))
    return pd.concat(found).dropna()


def identities(folder: Path) -> pd.DataFrame:
    """`id`, `patient_id` and `files` (those of this stay alone), also of stays that were set aside."""
    if not (folder / FILES).exists():
        kept = sorted(_kept_identities(Ledger(folder)), key=str)
        return pd.DataFrame([(*pair, []) for pair in kept], columns=["id", "patient_id", "files"])
    listed = read_json(folder / FILES)
    found = [(e.stay_id, e.patient_id or e.stay_id, e.file) for e in read_set_aside(folder)]
    for shard in tables.read_shard_names(folder):
        stays = tables.read_table(folder, "stays", shard).select(["stay_id", "patient_id", "source"])
        found += zip(*stays.to_pydict().values(), strict=True)
    copies = defaultdict(list)
    for name in listed["copies"]:
        copies[stay_id(name)].append(name)
    rows = [
        (stay, patient, [file, *copies[stay]] if file and "shared_files" not in listed else [])
        for stay, patient, file in found
    ]
    return pd.DataFrame(rows, columns=["id", "patient_id", "files"])


def drop(folder: Path, ids: set[str]) -> None:
    """Remove every trace of these stays. Untouched files keep their bytes."""
    if not (folder / FILES).exists():
        _drop_kept(Ledger(folder), ids)
        return
    if (path := folder / tables.PROBLEM_ROWS).exists():
        rows = pq.read_table(path)
        if len(others := without(rows, "stay_id", ids.__contains__)) < len(rows):
            tables.write_table(path, others)
    before = tables.read_shard_names(folder)
    after = [name for shard in before if (name := _drop_from_shard(folder, shard, ids))]
    if after != before:
        tables.write_shard_names(folder, after)
    for shard in set(before) - set(after):
        for table in tables.TABLE_NAMES:
            tables.table_path(folder, table, shard).unlink()
    listed = read_json(folder / FILES)
    kept = listed | {
        "set_aside": [entry for entry in listed["set_aside"] if entry[0] not in ids],
        "copies": [name for name in listed["copies"] if stay_id(name) not in ids],
    }
    if kept != listed:
        write_json(folder / FILES, kept)


def members(data: Path) -> pd.DataFrame:
    """`patient_id`, `id` and `split` of the cohort, from a folder laid out as data/icu/."""
    cohort = pd.read_parquet(data / "grid" / COHORT)
    included = cohort[cohort["left_out"].isna()].rename(columns={"stay_id": "id"})
    return included[["patient_id", "id", "split"]].reset_index(drop=True)


def _kept_identities(ledger: Ledger) -> set[tuple[str, str | None]]:
    pairs = set().union(*(people(Part(folder)) for folder in ledger.increments), ledger.stays.items())
    owned = {stay for stay, patient in pairs if patient}
    return {
        (stay or f"{_NO_STAY_YET}{patient}", patient or stay)
        for stay, patient in pairs
        if patient or stay not in owned
    }


def _drop_kept(ledger: Ledger, ids: set[str]) -> None:
    patients = {patient for name, patient in _kept_identities(ledger) if name in ids and patient}
    for folder in ledger.increments:
        drop_people(Part(folder), ids, patients)
    ledger.drop(ids)


def _drop_from_shard(folder: Path, shard: str, ids: set[str]) -> str | None:
    """The shard's name afterwards, if any of it is left. The old name may be the hash of a dropped id."""
    keep = ~tables.read_table(folder, "stays", shard)["stay_id"].to_pandas().isin(ids).to_numpy()
    if keep.all():
        return shard
    if not keep.any():
        return None
    kept = tables.read_shard(folder, shard).only(keep)
    name = shard_name(f"{kept.stays['stay_id'][0]} and {len(kept.stays)}")
    tables.write_tables(folder, name, kept)
    return name
