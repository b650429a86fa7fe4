"""From WFDB records to stored strips, for training (with annotations) and for scoring (without)."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, read_json, sha256, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.rhythm.config import RhythmSource
from wardflow.rhythm.data.windows import WINDOW_S, Strip
from wardflow.rhythm.results import RhythmIngest
from wardflow.rhythm.sources.annotations import read_events
from wardflow.rhythm.sources.patients import TABLES, read_patients
from wardflow.rhythm.sources.strips import EVENTS, SIGNAL, strip_folder, write_records, write_strip
from wardflow.waveforms import wfdb_records
from wardflow.waveforms.archive import ALL_FORGOTTEN, Archive, Parser, read_batches
from wardflow.waveforms.channels import units_per_mv
from wardflow.waveforms.links import link_or_copy
from wardflow.waveforms.optional_table import optional_table
from wardflow.waveforms.recording import INVALID_INT16, Unusable

_FACTS = "facts.json"
_TABLE_LEVELS = 2


def ingest(source: Source, config: RhythmSource, out: Path, store: Store, forgotten: Forgotten) -> None:
    """Read every record once. One whose files are unchanged is taken from the store."""
    archive = _with_annotations(Archive.of(source), config.annotator)
    patients = read_patients(source, list(archive.parts), config.encoding)
    found = _store_strips(archive, patients, config.channel, config.annotator, out, store, forgotten)
    write_summary(out, RhythmIngest(format=config.format, found=found))


def ingest_unlabelled(path: Path, config: RhythmSource, out: Path, forgotten: Forgotten) -> None:
    """Every record in a folder, or one record named by any of its files or by its stem."""
    archive = _with_annotations(Archive.for_scoring(path, TABLES, _TABLE_LEVELS, [".hea"]), config.annotator)
    patients: dict[str, str | None] = {}
    with optional_table():
        patients = read_patients(archive.source, list(archive.parts), config.encoding)
    if not _store_strips(archive, patients, config.channel, None, out, None, forgotten):
        raise DataRefused(ALL_FORGOTTEN)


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


def _with_annotations(archive: Archive, annotator: str) -> Archive:
    """The WFDB records, each with its annotation file among its parts."""
    source, found = archive.source, archive.wfdb_only().parts
    if not found:
        raise DataRefused("No WFDB record is there: no file ends in .hea.")
    return Archive(
        source, {file: [*rest, _annotation_file(source, file, annotator)] for file, rest in found.items()}
    )


def _annotation_file(source: Source, header: str, annotator: str) -> str:
    exact, upper = (f"{header[:-3]}{extension}" for extension in (annotator, annotator.upper()))
    return upper if exact not in source.hashes and upper in source.hashes else exact


def _store_strips(
    archive: Archive,
    patients: Mapping[str, str | None],
    channel: int | str,
    annotator: str | None,
    out: Path,
    store: Store | None,
    forgotten: Forgotten,
) -> int:
    """Store each strip, with its events if there is an `annotator`. Returns the number of records."""
    alone = [[record] for record in archive.records("rhythm", patients, forgotten)]
    parser, rows = Parser(partial(_parse, channel, annotator), "strips", [channel, annotator]), []
    for (record,), parsed in read_batches(archive, alone, parser, forgotten, out, store):
        site = PurePosixPath(record.file).parts[0] if "/" in record.file else None
        row = {**record._asdict(), "patient_id": patients.get(record.file), "site": site}
        row |= read_json(parsed / _FACTS)
        if "problem" not in row:
            row["folder"] = digest(record.file)[:16]
            strip_folder(out, row).mkdir(parents=True)
            for file in parsed.glob("*.parquet"):
                link_or_copy(file, strip_folder(out, row) / file.name)
        rows.append(row)
    write_records(out, rows)
    return len(rows)


def _parse(
    channel: int | str, annotator: str | None, source: Source, headers: list[str], folder: Path
) -> None:
    (header,) = headers
    try:
        strip = read_channel(source, header, channel)
        if annotator:
            events = read_events(source, header, _annotation_file(source, header, annotator), folder)
            events.to_parquet(folder / EVENTS, index=False)
    except Unusable as problem:
        write_json(folder / _FACTS, {"problem": problem.reason, "detail": problem.detail})
        return
    write_strip(folder, strip)
    write_json(folder / _FACTS, {"rate_hz": strip.rate_hz, "content": sha256(folder / SIGNAL)})
