"""From an archive to Parquet: records.parquet for what is known of each record, and shards of its samples."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wardflow.core.files import replacing, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.progress import tally
from wardflow.core.sharding import cut, shard_name
from wardflow.core.store import Build, Store
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.outcomes.labelling import label
from wardflow.ecg.sources import challenge, label_table, ptb_xl
from wardflow.ecg.sources.catalog import SCHEMA, natural_key
from wardflow.ecg.sources.shards import Outcome, shard_path, write_shard
from wardflow.tabular.encoding import UTF_8
from wardflow.waveforms.links import share
from wardflow.waveforms.readers import names_patient, read_record, record_ids
from wardflow.waveforms.recording import Unusable

FORMATS = {"ptb-xl": ptb_xl, "challenge-2021": challenge, "files": label_table}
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

Parts = Mapping[str, list[str]]
"""By each record's file, the other files that it refers to."""


def ingest(
    source: Source,
    format: str,
    labels: EcgLabels,
    out: Path,
    store: Store,
    forgotten: Forgotten | None = None,
    encoding: str = UTF_8,
) -> None:
    """Read every record once. A shard whose files are unchanged is taken from the store."""
    catalog = FORMATS[format].read_catalog(source, labels, encoding)
    listed = as_table(catalog.records, FACTS)
    stored = store_records(source, listed, catalog.parts, out, store, forgotten or Forgotten()).to_pandas()
    rest = catalog.records.set_index("file").drop(columns=FACTS.names[1:])
    write_records(out, label(stored.join(rest, on="file"), catalog, labels))
    write_json(out / "summary.json", {"format": format, "found": len(stored), "notes": catalog.notes})


def store_records(
    source: Source, listed: pa.Table, parts: Parts, out: Path, store: Store | None, forgotten: Forgotten
) -> pa.Table:
    """Write the shards of the records whose FACTS are `listed`. Their own files fill in the facts that are null.

    Without a store, the records go straight into one shard.
    """
    files = listed["file"].to_pylist()
    ids = dict(zip(files, record_ids(files), strict=True))
    patients, times = listed["patient_id"].to_pylist(), listed["time"].to_numpy().view("int64").tolist()
    # New records come last, whether they show it by their date or by their name. No date is the lowest.
    wanted = sorted(
        (time, natural_key(file), file)
        for time, file, patient in zip(times, files, patients, strict=True)
        if not forgotten.covers("ecg", patient, ids[file])
    )
    (out / "shards").mkdir(parents=True)
    tables, shards = [FACTS.empty_table()], list[str]()
    for table, shard in _shards(source, [file for *_, file in wanted], parts, out, store, forgotten):
        tables.append(table)
        shards += [shard] * len(table)
        tally("Read", len(shards), len(wanted), "ECGs")
    facts = pa.concat_tables(tables)
    listed, kept = listed.take(pc.index_in(facts["file"], listed["file"])), facts["file"].to_pylist()
    columns = {"record_id": [ids[file] for file in kept], "shard": shards, **_files(source, parts, kept)}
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


def _shards(
    source: Source, files: list[str], parts: Parts, out: Path, store: Store | None, forgotten: Forgotten
) -> Iterator[tuple[pa.Table, str]]:
    """Each shard that holds a record, as its FACTS and its name."""
    if store:
        jobs = (_job(source, parts, files[part], forgotten) for part in cut(files, mean=MEAN_SHARD_RECORDS))
        found: Iterable[tuple[pa.Table, Path]] = (
            (pq.ParquetFile(folder / _FACTS_FILE).read(use_threads=False), folder / _SHARD_FILE)
            for folder in store.cached_each(jobs)
        )
    else:
        found = [(_parse(source, files, forgotten, out / _SHARD_FILE), out / _SHARD_FILE)]
    for facts, path in found:
        if len(facts):
            name = shard_name(facts["file"][0].as_py())
            share(path, shard_path(out, name))
            yield facts, name
    (out / _SHARD_FILE).unlink(missing_ok=True)


def _files(source: Source, parts: Parts, files: Sequence[str]) -> dict[str, list[object]]:
    """For each record, a fingerprint of the files that hold its samples, and the files that no other needs."""
    hashes = source.hashes
    users = Counter(part for names in parts.values() for part in names)
    return {
        "content": ["".join([hashes.get(part, "") for part in parts[file] or [file]]) for file in files],
        "own_files": [[file, *[part for part in parts[file] if users[part] == 1]] for file in files],
    }


def _job(source: Source, parts: Parts, files: list[str], forgotten: Forgotten) -> tuple[object, Build]:
    needed = (part for file in files for part in (file, *parts[file]))
    hashes = {part: source.hashes[part] for part in needed if part in source.hashes}
    marks = sorted(forgotten.marks) if forgotten and any(map(names_patient, files)) else []
    # Readers see only the files in the key, so a reused shard cannot be stale.
    return [files, hashes, marks], partial(_build, Source(source.root, hashes), files, forgotten)


def _build(source: Source, files: Sequence[str], forgotten: Forgotten, folder: Path) -> None:
    pq.write_table(_parse(source, files, forgotten, folder / _SHARD_FILE), folder / _FACTS_FILE)


def _parse(source: Source, files: Sequence[str], forgotten: Forgotten, shard: Path) -> pa.Table:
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

    write_shard(shard, outcomes())
    return pa.Table.from_pylist(facts, FACTS)
