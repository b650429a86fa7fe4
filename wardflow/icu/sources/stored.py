"""Ingested ICU data, as the prediction log, the gate and erasure use it."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.sharding import shard_name
from wardflow.icu.config import STRAY_HOURS, IcuData
from wardflow.icu.data.cohort import COHORT
from wardflow.icu.scoring.input_contract import InputContract
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.export_files import ingest_export
from wardflow.icu.sources.exports.staging import without
from wardflow.icu.sources.interface import ReadOptions
from wardflow.icu.sources.set_aside import FILES, read_set_aside
from wardflow.icu.sources.stay_files.parsing import stay_id

ID = "stay_id"
_LEAST_STRAY_HOURS = 12
"""A patient who is back from a long operation should be scored at once."""


def ingest_for_scoring(
    path: str | Path, config: IcuData, out: Path, forgotten: Forgotten, contract: InputContract | None = None
) -> Forgotten:
    """Like the ingest stage, but needing no labels and leaving no trace outside `out`."""
    stray_hours = max(contract.silence_hours, _LEAST_STRAY_HOURS) if contract else STRAY_HOURS
    return ingest_export(path, config, out, forgotten, ReadOptions(labels=False, stray_hours=stray_hours))


def reach(folder: Path) -> pd.Series:
    """The time of each stay's newest value. A stay with none is left out: admissions may come by another feed.

    The index also has the `site` of each open stay, whose feed should go on.
    """
    found = [pd.DataFrame({"id": [], "site": [], "newest_s": []})]
    for shard in tables.read_shard_names(folder):
        stays, events = (tables.read_table(folder, name, shard) for name in ("stays", "events"))
        stay = tables.positions(events["stay_id"], stays["stay_id"])
        time_s, newest_s = tables.numbers(events["measured_s"]), np.full(len(stays), np.nan)
        inside = time_s <= tables.numbers(stays["end_s"])[stay]
        np.fmax.at(newest_s, stay[inside], time_s[inside])
        known = stays.to_pandas().reindex(columns=["stay_id", "site", "is_open"])
        site = known["site"].where(known["is_open"].eq(True))
        found.append(pd.DataFrame({"id": known["stay_id"], "site": site, "newest_s": newest_s}))
    return pd.concat(found).set_index(["id", "site"])["newest_s"].dropna()


def identities(folder: Path) -> pd.DataFrame:
    """`id`, `patient_id` and `files` (those of this stay alone), also of stays that were set aside.

    A stay has a further row for each id that was merged into its patient's.
    """
    listed = read_json(folder / FILES)
    found = [(e.stay_id, e.patient_id or e.stay_id, e.file) for e in read_set_aside(folder)]
    for shard in tables.read_shard_names(folder):
        stays = tables.read_table(folder, "stays", shard)
        found += zip(*stays.select(["stay_id", "patient_id", "source"]).to_pydict().values(), strict=True)
        if tables.MERGED_IDS in stays.column_names:
            merged = stays.filter(stays[tables.MERGED_IDS].is_valid()).select(["stay_id", tables.MERGED_IDS])
            found += [
                (stay, id, "") for stay, ids in zip(*merged.to_pydict().values(), strict=True) for id in ids
            ]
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
    """The cohort's stays with their patients, splits and outcomes, from a folder laid out as data/icu/."""
    cohort = pd.read_parquet(data / "grid" / COHORT)
    included = cohort[cohort["left_out"].isna()].rename(columns={"stay_id": "id"})
    return included[["patient_id", "id", "split"]].merge(labelled(data / "labels"), on="id", how="left")


def labelled(folder: Path) -> pd.DataFrame:
    """`id`, `label`, `onset_hour` and `end_hour` of the stays whose outcome is known."""

    def of_shard(shard: str) -> pd.DataFrame:
        stays, outcomes = (tables.read_table(folder, name, shard) for name in ("stays", "outcomes"))
        return pd.DataFrame(
            {
                "id": stays["stay_id"].to_pandas(),
                "label": tables.numbers(outcomes["label"]),
                "onset_hour": tables.numbers(outcomes["onset_s"]) / tables.HOUR_S,
                "end_hour": tables.numbers(stays["end_s"]) / tables.HOUR_S,
            }
        )

    return pd.concat(map(of_shard, tables.read_shard_names(folder))).dropna(subset="label")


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


def require_outcome_tables(ingest_folder: Path, config: IcuData) -> None:
    """Refuse an export that lacks a table of outcomes which params.yaml maps and this model's task uses."""
    absent = read_json(ingest_folder / FILES).get("absent_tables", ())
    for name in format_of(config.source).tables_in_use(config):
        if name in absent and name in config.source.tables:
            raise DataRefused(
                f"The export has no file for icu.source.tables.{name}. Check that it is complete."
            )
