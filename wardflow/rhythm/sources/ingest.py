"""From WFDB records to stored strips, for training (with annotations) and for scoring (without)."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, read_json, sha256, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.progress import tally
from wardflow.core.store import Build, Store
from wardflow.rhythm.config import RhythmSource
from wardflow.rhythm.data.windows import WINDOW_S, Strip
from wardflow.rhythm.sources.annotations import read_events
from wardflow.rhythm.sources.patients import TABLES, read_patients
from wardflow.rhythm.sources.strips import EVENTS, SIGNAL, strip_folder, write_records, write_strip
from wardflow.waveforms import wfdb_records
from wardflow.waveforms.channels import units_per_mv
from wardflow.waveforms.links import share
from wardflow.waveforms.on_demand import OnDemand
from wardflow.waveforms.optional_table import optional_table
from wardflow.waveforms.readers import find_records, record_ids
from wardflow.waveforms.recording import INVALID_INT16, Unusable

Found = dict[str, list[str]]
"""Each record's header, with the other files that it names."""

_FACTS = "facts.json"


def ingest(source: Source, config: RhythmSource, out: Path, store: Store, forgotten: Forgotten) -> None:
    """Read every record once. One whose files are unchanged is taken from the store."""
    found = _find(source)
    records = _catalog(source, found, read_patients(source, list(found), config.encoding), config, forgotten)
    _store(source, found, records, config.channel, config.annotator, out, store)
    write_json(out / "summary.json", {"format": config.format, "found": len(records)})


def ingest_unlabelled(path: Path, config: RhythmSource, out: Path, forgotten: Forgotten) -> None:
    """Every record in a folder, or one record named by any of its files or by its stem."""
    stem = path.with_suffix("") if path.is_file() else path
    if not path.is_dir() and (header := Path(f"{stem}.hea").absolute()).is_file():
        above = (folder for folder in header.parents[:2] if any((folder / name).is_file() for name in TABLES))
        root = next(above, header.parent)
        name = header.relative_to(root).as_posix()
        source = Source(root, OnDemand(root, [name, *TABLES]))
        found = {name: wfdb_records.parts(source, name)}
    else:
        found = _find(source := Source.scan(path))
    patients: dict[str, str | None] = {}
    with optional_table():
        patients = read_patients(source, list(found), config.encoding)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out) as work:
        records = _catalog(source, found, patients, config, forgotten)
        _store(source, found, records, config.channel, None, out, Store(Path(work)))


def read_channel(source: Source, header: str, channel: int | str) -> Strip:
    group = wfdb_records.read(source, header, partial(_choose, channel)).groups[0]
    per_mv = units_per_mv(group.units[0])
    if per_mv is None:
        raise Unusable("the channel's unit is not a known unit of voltage", group.units[0])
    stored = group.values[:, 0]
    millivolts = stored.astype(np.float32, copy=False)
    if stored.dtype.kind == "i":
        millivolts[stored == INVALID_INT16] = np.nan
    millivolts -= group.baselines[0]
    millivolts /= group.gains[0] * per_mv
    strip = Strip(millivolts, group.rate_hz)
    if not strip.windows:
        raise Unusable(f"the recording is shorter than one window of {WINDOW_S} s")
    return strip


def _choose(channel: int | str, names: Sequence[str]) -> list[int]:
    for position, name in enumerate(names):
        if str(channel).casefold() == (str(position) if isinstance(channel, int) else name.casefold()):
            return [position]
    raise Unusable("the record lacks the channel of rhythm.source.channel", ", ".join(names))


def _find(source: Source) -> Found:
    found = {name: parts for name, parts in find_records(source).items() if name.lower().endswith(".hea")}
    if not found:
        raise DataRefused("No WFDB record is there: no file ends in .hea.")
    return found


def _catalog(
    source: Source, found: Found, patients: dict[str, str | None], config: RhythmSource, forgotten: Forgotten
) -> list[dict[str, Any]]:
    users = Counter(part for parts in found.values() for part in parts)
    return [
        {
            "record_id": record_id,
            "patient_id": patients.get(header),
            "site": PurePosixPath(header).parts[0] if "/" in header else None,
            "file": header,
            "own_files": [
                header,
                *(part for part in parts if users[part] == 1),
                _annotation_file(source, header, config.annotator),
            ],
        }
        for (header, parts), record_id in zip(found.items(), record_ids(found), strict=True)
        if not forgotten.covers("rhythm", patients.get(header), record_id)
        and not forgotten.covers_file(header)
    ]


def _annotation_file(source: Source, header: str, annotator: str) -> str:
    exact, upper = (f"{header[:-3]}{extension}" for extension in (annotator, annotator.upper()))
    return upper if exact not in source.hashes and upper in source.hashes else exact


def _store(
    source: Source,
    found: Found,
    records: list[dict[str, Any]],
    channel: int | str,
    annotator: str | None,
    out: Path,
    store: Store,
) -> None:
    def job(header: str) -> tuple[object, Build]:
        marks = annotator and _annotation_file(source, header, annotator)
        hashes = {
            name: source.hashes[name]
            for name in (header, *found[header], marks)
            if name and name in source.hashes
        }
        # The reader sees only the files in the key, so a reused strip cannot be stale.
        return [hashes, channel], partial(_parse, Source(source.root, hashes), header, channel, marks)

    folders = store.cached_each(job(record["file"]) for record in records)
    for done, (record, parsed) in enumerate(zip(records, folders, strict=True), start=1):
        record |= read_json(parsed / _FACTS)
        if "problem" not in record:
            record["folder"] = digest(record["file"])[:16]
            strip_folder(out, record).mkdir(parents=True)
            for file in parsed.glob("*.parquet"):
                share(file, strip_folder(out, record) / file.name)
        tally("Read", done, len(records), "strips")
    write_records(out, records)


def _parse(source: Source, header: str, channel: int | str, marks: str | None, folder: Path) -> None:
    try:
        strip = read_channel(source, header, channel)
        if marks:
            read_events(source, header, marks, folder).to_parquet(folder / EVENTS, index=False)
    except Unusable as problem:
        write_json(folder / _FACTS, {"problem": problem.reason, "detail": problem.detail})
        return
    write_strip(folder, strip)
    write_json(folder / _FACTS, {"rate_hz": strip.rate_hz, "content": sha256(folder / SIGNAL)})
