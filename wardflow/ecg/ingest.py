"""From an archive to Parquet: records.parquet for what its tables say, and shards of what its records hold."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.config.ecg_data import EcgLabels
from wardflow.ecg import label_table, ptb_xl
from wardflow.ecg.catalog import SCHEMA, natural_key
from wardflow.ecg.links import share
from wardflow.ecg.readers import read_record, record_ids
from wardflow.ecg.recording import Unusable
from wardflow.ecg.shards import Outcome, write_shard
from wardflow.files import write_json
from wardflow.forgotten import Forgotten
from wardflow.manifest import Source
from wardflow.progress import progress
from wardflow.store import Store

FORMATS = {"ptb-xl": ptb_xl.read_catalog, "files": label_table.read_catalog}
MEAN_SHARD_RECORDS = 512
MAX_SHARD_RECORDS = 2048

_SCHEMA = pa.schema([("record_id", pa.string()), *SCHEMA, ("shard", pa.string()), ("content", pa.string())])


def ingest(
    source: Source,
    format: str,
    labels: EcgLabels,
    out: Path,
    store: Store,
    forgotten: Forgotten | None = None,
) -> None:
    """Read every record once. A shard whose files are unchanged is taken from the store."""
    catalog = FORMATS[format](source, labels)
    records = catalog.records.assign(record_id=record_ids(catalog.records["file"].tolist()))
    if forgotten:
        ids = zip(records["patient_id"], records["record_id"], strict=True)
        records = records[[not forgotten.covers("ecg", patient, record) for patient, record in ids]]
    records = records.assign(order=[natural_key(file) for file in records["file"].tolist()])
    # New records come last, whether they show it by their date or by their name.
    records = records.sort_values(["time", "order", "file"], na_position="first")
    files = records["file"].tolist()
    (out / "shards").mkdir(parents=True)
    shards: list[str] = []
    for name, members in _cut(files):
        needed = (part for file in members for part in (file, *catalog.parts[file]))
        hashes = {part: source.hashes[part] for part in needed if part in source.hashes}
        # Readers see only the files in the key, so a reused shard cannot be stale.
        folder = store.cached([members, hashes], partial(_parse, Source(source.root, hashes), members))
        share(folder / "shard.parquet", out / "shards" / f"{name}.parquet")
        shards += [name] * len(members)
        progress(f"Read {len(shards):,} of {len(files):,} ECGs")
    contents = [
        "".join(source.hashes.get(part, "") for part in catalog.parts[file] or [file]) for file in files
    ]
    table = records.assign(shard=shards, content=contents)
    columns = [pa.array(table[field.name].astype(object), field.type, from_pandas=True) for field in _SCHEMA]
    pq.write_table(pa.table(columns, schema=_SCHEMA), out / "records.parquet")
    write_json(out / "summary.json", {"format": format, "found": len(files), "notes": catalog.notes})


def _cut(files: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Named runs of files. A cut depends on a file's name, so a new record changes only its own shard."""
    name, members = "", list[str]()
    for file in files:
        mark = hashlib.sha256(file.encode()).hexdigest()[:16]
        if members and (int(mark, 16) % MEAN_SHARD_RECORDS == 0 or len(members) == MAX_SHARD_RECORDS):
            yield name, members
            members = []
        name = name if members else mark
        members.append(file)
    if members:
        yield name, members


def _parse(source: Source, files: Sequence[str], folder: Path) -> None:
    write_shard(folder / "shard.parquet", (_outcome(source, file) for file in files))


def _outcome(source: Source, file: str) -> Outcome:
    try:
        return file, read_record(source, file)
    except Unusable as problem:
        return file, problem
