"""From an archive to Parquet: records.parquet for what is known of each record, and shards of its samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.config.ecg_data import EcgLabels
from wardflow.ecg import challenge, label_table, ptb_xl
from wardflow.ecg.catalog import SCHEMA, Catalog, natural_key
from wardflow.ecg.labelling import label
from wardflow.ecg.links import share
from wardflow.ecg.readers import names_patient, read_record, record_ids
from wardflow.ecg.recording import Unusable
from wardflow.ecg.shards import Outcome, shard_path, write_shard
from wardflow.files import replacing, write_json
from wardflow.forgotten import Forgotten
from wardflow.manifest import Source
from wardflow.progress import progress
from wardflow.sharding import cut, shard_name
from wardflow.store import Build, Store

FORMATS = {"ptb-xl": ptb_xl, "challenge-2021": challenge, "files": label_table}
"""Each has `read_catalog`, and `read_patients` for scoring, where there may be no labels."""
RECORDS = "records.parquet"
MEAN_SHARD_RECORDS = 512

_SCHEMA = pa.schema(
    [
        ("record_id", pa.string()),
        *SCHEMA,
        ("shard", pa.string()),
        ("content", pa.string()),
        ("own_files", pa.list_(pa.string())),
    ]
)
_FACTS = pa.schema([SCHEMA.field(name) for name in ("file", "patient_id", "time", "age", "sex")])


def ingest(
    source: Source,
    format: str,
    labels: EcgLabels,
    out: Path,
    store: Store,
    forgotten: Forgotten | None = None,
) -> None:
    """Read every record once. A shard whose files are unchanged is taken from the store."""
    catalog = FORMATS[format].read_catalog(source, labels)
    records = store_records(source, catalog, out, store, forgotten or Forgotten())
    write_records(out, label(records, catalog, labels))
    write_json(out / "summary.json", {"format": format, "found": len(records), "notes": catalog.notes})


def store_records(
    source: Source, catalog: Catalog, out: Path, store: Store, forgotten: Forgotten
) -> pd.DataFrame:
    """Write the shards. Returns the catalog's records, with what their own files say where it said nothing."""
    records = catalog.records.assign(record_id=record_ids(catalog.records["file"].tolist()))
    if forgotten:
        ids = zip(records["patient_id"], records["record_id"], strict=True)
        records = records.loc[[not forgotten.covers("ecg", patient, record) for patient, record in ids]]
    records = records.assign(order=[natural_key(file) for file in records["file"].tolist()])
    # New records come last, whether they show it by their date or by their name.
    records = records.sort_values(["time", "order", "file"], na_position="first")
    (out / "shards").mkdir(parents=True)
    tables, shards = [_FACTS.empty_table()], list[str]()
    files = records["file"].tolist()
    jobs = (_job(source, catalog, files[part], forgotten) for part in cut(files, mean=MEAN_SHARD_RECORDS))
    for folder in store.cached_each(jobs):
        tables.append(pq.ParquetFile(folder / "facts.parquet").read(use_threads=False))
        if len(tables[-1]):
            name = shard_name(tables[-1]["file"][0].as_py())
            share(folder / "shard.parquet", shard_path(out, name))
            shards += [name] * len(tables[-1])
        progress(f"Read {len(shards):,} of {len(records):,} ECGs")
    facts = pa.concat_tables(tables).to_pandas()
    records = records[records["file"].isin(facts["file"])].reset_index(drop=True)
    known = {name: records[name].astype(facts[name].dtype).fillna(facts[name]) for name in _FACTS.names}
    return records.assign(**known, shard=shards, **_files(source, catalog, facts["file"].tolist()))


def write_records(folder: Path, records: pd.DataFrame) -> None:
    columns = [
        pa.array(records[field.name].to_numpy(object), field.type, from_pandas=True)
        if field.name in records
        else pa.nulls(len(records), field.type)
        for field in _SCHEMA
    ]
    with replacing(folder / RECORDS) as draft:
        pq.write_table(pa.table(columns, schema=_SCHEMA), draft)


def _files(source: Source, catalog: Catalog, files: Sequence[str]) -> dict[str, list[object]]:
    """For each record, a fingerprint of the files that hold its samples, and the files that no other needs."""
    hashes, parts = source.hashes, catalog.parts
    users = Counter(part for names in parts.values() for part in names)
    return {
        "content": ["".join([hashes.get(part, "") for part in parts[file] or [file]]) for file in files],
        "own_files": [[file, *[part for part in parts[file] if users[part] == 1]] for file in files],
    }


def _job(source: Source, catalog: Catalog, files: list[str], forgotten: Forgotten) -> tuple[object, Build]:
    needed = (part for file in files for part in (file, *catalog.parts[file]))
    hashes = {part: source.hashes[part] for part in needed if part in source.hashes}
    marks = sorted(forgotten.marks) if forgotten and any(map(names_patient, files)) else []
    # Readers see only the files in the key, so a reused shard cannot be stale.
    return [files, hashes, marks], partial(_parse, Source(source.root, hashes), files, forgotten)


def _parse(source: Source, files: Sequence[str], forgotten: Forgotten, folder: Path) -> None:
    facts: list[dict[str, object]] = []

    def outcomes() -> Iterator[Outcome]:
        for file in files:
            try:
                outcome = read_record(source, file)
            except Unusable as problem:
                if not forgotten.covers("ecg", problem.patient_id):
                    facts.append({"file": file, "patient_id": problem.patient_id})
                    yield file, problem
                continue
            if not forgotten.covers("ecg", outcome.patient.patient_id):
                facts.append({"file": file, "time": outcome.time, **vars(outcome.patient)})
                yield file, outcome

    write_shard(folder / "shard.parquet", outcomes())
    pq.write_table(pa.Table.from_pylist(facts, _FACTS), folder / "facts.parquet")
