"""Staging a mapped export's files as parts, and assembling those into an ingest folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, write_json, write_text
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.parallel import run_alone
from wardflow.core.progress import progress
from wardflow.core.store import Store
from wardflow.core.summary import write_summary
from wardflow.icu.results.data import IcuIngest
from wardflow.icu.sources.exports.layout import Layout, is_named
from wardflow.icu.sources.exports.meaning import remedies
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.staging import Part, data_files, stage_file
from wardflow.icu.sources.exports.suggestions import suggestions
from wardflow.icu.sources.ledger import Ledger
from wardflow.icu.sources.set_aside import FILES
from wardflow.icu.sources.variables import Mapped

OUTDATED = "deliver-again.txt"
# Starting other processes takes longer than reading this much.
_WORTH_SPREADING_BYTES = 2**18


def stage_files(
    source: Source, layout: Layout, forgotten: Forgotten, store: Store, quarantine: Path | None
) -> list[Part]:
    """A file that has not changed is taken from the store. A copy of another is read once."""
    # Two tables with no rows may have the same bytes.
    first_names = {(source.hashes[n], layout.tables_for(n)): n for n in reversed(data_files(source, layout))}
    reading = [layout.key, digest(sorted(forgotten.marks))]
    jobs = (
        (
            [reading, name, source.hashes[name]],
            partial(stage_file, source, name, layout, forgotten, quarantine),
        )
        for name in sorted(first_names.values())
    )
    folders = store.cached_each(jobs)
    is_small = sum(map(source.size, first_names.values())) < _WORTH_SPREADING_BYTES
    return list(map(Part, run_alone(list, folders) if is_small else folders))


def stage_increments(
    ledger: Ledger,
    source: Source,
    layout: Layout,
    forgotten: Forgotten,
    quarantine: Path,
) -> list[Path]:
    """Add the source's new files to the increments, and return all that count."""

    def stage(name: str, folder: Path) -> None:
        stage_file(source, name, layout, forgotten, quarantine, folder)

    files = {name: source.hashes[name] for name in data_files(source, layout)}

    def name_of(folder: Path) -> str:
        return Part(folder).index["file"]

    def key_of(folder: Path) -> str:
        return layout.key_for(name_of(folder))

    def listed(folders: Sequence[Path]) -> Path:
        """Write their files' names to a private list, and return where a message says that it is."""
        write_text(quarantine / OUTDATED, "".join(f"{name_of(folder)!a}\n" for folder in folders))
        return Path(*quarantine.parts[-3:]) / OUTDATED

    folders = ledger.add(files, layout.key, stage)
    folders = [folder for folder in folders if not is_named(name_of(folder), layout.source.ignore)]
    outdated = folders
    for reading in (layout.key, layout.settings_key):
        outdated = ledger.outdated(reading, key_of, outdated, keep=layout.source.keep_earlier_nights)
    if outdated := [folder for folder in outdated if Part(folder).has_rows]:
        raise DataRefused(
            f"icu.source.tables or encoding has changed, and {len(outdated):,} files that it would read differently "
            f"have left the source. Deliver them again: {listed(outdated)} names them. If the "
            "old mapping was right for them, as when a column was renamed since, set icu.source.keep_earlier_nights "
            "for one run."
        )
    if layout.format.tables and (earlier := [f for f in folders if Part(f).is_of_first_release]):
        progress(
            f"Warning: {len(earlier):,} kept files hold only the columns that release 0.1.0 read, so their specimens, "
            f"negations and deaths may be wrong. Deliver those in {listed(earlier)} again"
        )
    return folders


def ingest_parts(
    parts: Sequence[Part],
    layout: Layout,
    variables: Sequence[Mapped],
    forgotten: Forgotten,
    out: Path,
    *,
    whole: bool,
) -> None:
    """`whole` says that the export must have each table of events and stays in params.yaml."""
    from wardflow.icu.sources.exports.assemble import assemble  # only ingest needs its many modules

    reader = Reader(parts, layout)
    _require_tables(reader, layout, whole)
    counts, private = assemble(reader, variables, forgotten, out)
    ignored = [index["file"] for index in reader.indexes if not index["pieces"]]
    private["absent_tables"] = sorted(set(layout.tables) - reader.tables)
    if not layout.is_for_scoring:
        private["could_be"] = suggestions(reader, {code: text for code, _, text in private["unmapped"]})
        for warning in remedies(private["accounts"]):
            progress(f"Warning: {warning}")
        private["names_patients"] = _names_patients(reader)
    for doubt in layout.format.doubts:
        if count := sum(left_out.get(doubt, 0) for _, _, left_out in reader.staged()):
            progress(f"Warning: {count:,} rows are left out: each {doubt}.")
    write_json(out / FILES, {"copies": [], "ignored": ignored, "shared_files": True, **private})
    summary: IcuIngest = {
        "format": layout.source.format,
        "files": len(parts),
        "copies": 0,
        "ignored": len(ignored),
        "as_of": layout.source.as_of,
        **counts,
    }
    write_summary(out, summary)


def _names_patients(reader: Reader) -> bool:
    """Whether the stays, or the events that stand in for them, say whose they are."""
    holds = "stays" if reader.roles("stays") else "events"
    named = (batch.words("patient").is_filled.any() for batch in reader.batches(holds, ["patient"]))
    # An export with no rows is refused for that.
    return bool(next(named, True)) or any(named)


def _require_tables(reader: Reader, layout: Layout, whole: bool) -> None:
    present = {layout.tables[name].holds for name in reader.tables}
    if "events" not in present:
        raise DataRefused(
            f"No file of the source holds {layout.source.format} events. Check the path, the format and "
            "icu.source.tables, and unpack any archive."
        )
    # Without its stays, every hour of an export would be counted from the wrong start.
    declared = {name: layout.tables[name].holds for name in layout.source.tables}
    needs_stays = "stays" in declared.values() or layout.format.needs_stays
    missing = ["the stays"] if needs_stays and "stays" not in present else []
    if whole:
        needed = (name for name, holds in declared.items() if holds in ("events", "stays"))
        missing += [f"icu.source.tables.{name}" for name in needed if name not in reader.tables]
    if missing:
        raise DataRefused(f"The export has no file for {missing[-1]}. Check that it is complete.")
