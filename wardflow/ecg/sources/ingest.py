"""From an archive to Parquet: what is known of each record, shards of the samples, and the table's labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.core.files import replacing
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.sharding import cut, shard_name
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.results import EcgIngest
from wardflow.ecg.sources import challenge, files_format, ptb_xl
from wardflow.ecg.sources.catalog import SCHEMA, natural_key
from wardflow.ecg.sources.shards import StoredRecord, shard_path, write_shard
from wardflow.tabular.encoding import UTF_8
from wardflow.waveforms.archive import Archive, Parser, Record, read_batches
from wardflow.waveforms.links import link_or_copy
from wardflow.waveforms.readers import read_record
from wardflow.waveforms.recording import Unusable

FORMATS = {"ptb-xl": ptb_xl, "challenge-2021": challenge, "files": files_format}
"""Each has `read_catalog`, and `read_patients` for scoring, where there may be no labels."""
RECORDS = "records.parquet"
MEAN_SHARD_RECORDS = 512
FACTS = pa.schema([SCHEMA.field(name) for name in ("file", "patient_id", "time", "age", "sex")])
"""What either a table or a record's own file may say."""

_SCHEMA = pa.schema(
    [
        ("record_id", pa.string()),
        *SCHEMA,
        ("shard", pa.string()),
        ("content", pa.string()),
        ("own_files", pa.list_(pa.string())),
    ]
)
_SHARD_FILE, _FACTS_FILE = "shard.parquet", "facts.parquet"


def ingest(
    source: Source,
    format: str,
    labels: EcgLabels,
    out: Path,
    store: Store,
    forgotten: Forgotten | None = None,
    encoding: str = UTF_8,
) -> None:
    """Read every record once. A shard whose files are unchanged is taken from the store.

    Of `labels`, only the READING_KEYS count.
    """
    catalog = FORMATS[format].read_catalog(source, labels, encoding)
    archive, listed = Archive(source, catalog.parts), as_table(catalog.records, FACTS)
    records = store_records(archive, listed, out, store, forgotten or Forgotten()).to_pandas()
    records = records.join(catalog.records.set_index("file").drop(columns=FACTS.names[1:]), on="file")
    if labels.one_ecg_per_patient:
        records["patient_id"] = records["patient_id"].fillna(records["record_id"])
    write_records(out, records)
    catalog.labels.of(records).without_free_text(records).save(out)
    write_summary(out, EcgIngest(format=format, found=len(records), notes=catalog.notes))


def store_records(
    archive: Archive, listed: pa.Table, out: Path, store: Store | None, forgotten: Forgotten
) -> pa.Table:
    """Write the shards of the records whose FACTS are `listed`. Their own files fill in the facts that are null."""
    files = listed["file"].to_pylist()
    patients = dict(zip(files, listed["patient_id"].to_pylist(), strict=True))
    times = dict(zip(files, listed["time"].to_numpy().view("int64").tolist(), strict=True))
    # New records come last, whether they show it by their date or by their name. No date is the lowest.
    wanted = sorted(
        archive.records("ecg", patients, forgotten),
        key=lambda record: (times[record.file], natural_key(record.file), record.file),
    )
    batches = [wanted[part] for part in cut([record.file for record in wanted], mean=MEAN_SHARD_RECORDS)]
    (out / "shards").mkdir(parents=True)
    parser = Parser(partial(_parse, forgotten), "ECGs")
    tables, shards, kept = [FACTS.empty_table()], list[str](), list[Record]()
    for batch, folder in read_batches(archive, batches, parser, forgotten, out, store):
        tables.append(pq.ParquetFile(folder / _FACTS_FILE).read(use_threads=False))
        if read := tables[-1]["file"].to_pylist():
            shard, by_file = shard_name(read[0]), {record.file: record for record in batch}
            link_or_copy(folder / _SHARD_FILE, shard_path(out, shard))
            shards += [shard] * len(read)
            kept += [by_file[file] for file in read]
    facts = pa.concat_tables(tables)
    listed = listed.take(pc.index_in(facts["file"], listed["file"]))
    columns = {
        "record_id": [record.record_id for record in kept],
        "shard": shards,
        "content": [_content(archive, record.file) for record in kept],
        "own_files": [record.own_files for record in kept],
    }
    return pa.table(
        {name: pc.coalesce(listed[name], facts[name]) for name in FACTS.names}
        | {name: pa.array(values, _SCHEMA.field(name).type) for name, values in columns.items()}
    )


def as_table(records: pd.DataFrame | pa.Table, schema: pa.Schema) -> pa.Table:
    """Columns that `records` lacks are null."""
    is_arrow = isinstance(records, pa.Table)
    present = set(records.column_names if is_arrow else records.columns)

    def column(name: str, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
        if name not in present:
            return pa.nulls(len(records), kind)
        return records[name] if is_arrow else pa.array(records[name].to_numpy(object), kind, from_pandas=True)

    return pa.table([column(field.name, field.type) for field in schema], schema=schema)


def write_records(folder: Path, records: pd.DataFrame | pa.Table) -> None:
    with replacing(folder / RECORDS) as draft:
        pq.write_table(as_table(records, _SCHEMA).combine_chunks(), draft)


def _content(archive: Archive, file: str) -> str:
    """A fingerprint of the files that hold a record's samples."""
    return "".join([archive.source.hashes.get(part, "") for part in archive.parts[file] or [file]])


def _parse(forgotten: Forgotten, source: Source, files: Sequence[str], folder: Path) -> None:
    facts: list[dict[str, object]] = []

    def outcomes() -> Iterator[StoredRecord]:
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

    write_shard(folder / _SHARD_FILE, outcomes())
    pq.write_table(pa.Table.from_pylist(facts, FACTS), folder / _FACTS_FILE)
