"""The ICU branch's first stages in a workspace, for files or a database, full or incremental.

Increments are taken in by the manifest stage, which runs every time and lists them in its output. The ingest
stage is therefore a function of its input, and DVC may restore it from its cache. Readers are imported
where they are needed, so that a run with nothing to do stays quick.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from wardflow.core.errors import ConfigError, DataRefused, VerificationFailed
from wardflow.core.files import digest, hash_tree, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.journal import commit
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.icu.config import STRAY_HOURS, IcuData, IcuSource, is_database
from wardflow.icu.sources.ledger import Ledger

_INCREMENTS = "increments.json"


def scan(
    path: str,
    source: IcuSource,
    forgotten: Forgotten,
    root: Path,
    snapshot_folder: Path,
    *,
    labels: bool = True,
    ledger: Ledger | None = None,
) -> tuple[Source, Forgotten]:
    """The export's files, and the forgotten with the stays and ids that it and the increments link to them.

    The files of a database are first written to `snapshot_folder`.
    """
    if not is_database(path):
        if source.format == "sql":
            raise ConfigError(
                "The format sql needs a URL, such as sqlite:////data/icu.db or postgresql://host/name."
            )
        files = Source.scan(root / Path(path).expanduser()).without(forgotten)
        if forgotten and source.is_mapped:
            from wardflow.icu.sources.exports.layout import Layout
            from wardflow.icu.sources.exports.links import linked
            from wardflow.icu.sources.exports.staging import chunks_of, data_files

            layout = Layout(source, labels=labels)
            readers = {name: partial(chunks_of, files, name, layout) for name in data_files(files, layout)}
            forgotten = linked(readers, layout, ledger.increments if ledger else [], forgotten)
            files = files.without(forgotten)
        return files, forgotten
    if not source.is_mapped or source.format == "fhir":
        raise ConfigError(f"The format {source.format} is read from files, not from a database.")
    from wardflow.icu.sources.exports.database import snapshot
    from wardflow.icu.sources.exports.layout import Layout

    shutil.rmtree(snapshot_folder, ignore_errors=True)
    kept = ledger.increments if ledger else []
    forgotten = snapshot(path, Layout(source, labels=labels), kept, forgotten, root, snapshot_folder)
    return Source.scan(snapshot_folder), forgotten


def ingest_files(
    files: Source,
    config: IcuData,
    store: Store,
    out: Path,
    forgotten: Forgotten,
    quarantine: Path | None,
    *,
    labels: bool = True,
    stray_hours: int = STRAY_HOURS,
) -> None:
    """Ingest an export by itself, whatever its format."""
    if not config.source.is_mapped:
        from wardflow.icu.sources.stay_files.shards import ingest

        ingest(files, config.source, store, out, forgotten, labels=labels)
        return
    from wardflow.icu.sources.exports.layout import Layout
    from wardflow.icu.sources.exports.parts import ingest_parts, stage_files

    layout = Layout(config.source, labels=labels, stray_hours=stray_hours)
    ingest_parts(
        stage_files(files, layout, forgotten, store, quarantine), layout, config, forgotten, out, whole=labels
    )


def write_manifest(workspace: Workspace, source: IcuSource, out: Path) -> None:
    path, known, ledger = _path(workspace), workspace.forgotten(), ledger_of(workspace)
    files, forgotten = scan(path, source, known, workspace.root, _snapshot(workspace), ledger=ledger)
    if forgotten != known:
        _remember(workspace, forgotten)
        ledger = ledger_of(workspace)
    if is_incremental(source):
        from wardflow.icu.sources.exports.layout import Layout
        from wardflow.icu.sources.exports.parts import take_in

        parts = take_in(ledger, files, Layout(source), forgotten, workspace.quarantine / "icu")
        listed = [[part.folder.name, hash_tree(part.folder)] for part in parts]
        write_json(out / _INCREMENTS, {"increments": listed})
        write_json(out / "summary.json", {"files": len(parts), "sha256": digest(listed)})
    else:
        files.save(out)
    ledger.begin(origin(workspace, source), digest(dict(files.hashes)), source.max_lost_stays)
    ledger.save()


def _remember(workspace: Workspace, forgotten: Forgotten) -> None:
    """Later nights may name only the stay, and earlier ones may have."""
    from wardflow.icu.sources import kept

    with workspace.scratch() as scratch:
        forgotten.save(listed := scratch / "forgotten.json")
        commit(
            workspace,
            {workspace.linked_file: listed, **kept.without(ledger_of(workspace), forgotten, scratch)},
        )


def ingest_manifest(workspace: Workspace, manifest: Path, config: IcuData, store: Store, out: Path) -> None:
    from wardflow.icu.scoring.absent import require_known_absences
    from wardflow.icu.sources.stay_files.shards import read_patients

    require_known_absences(config)
    forgotten, ledger = workspace.forgotten(), ledger_of(workspace)
    if not is_incremental(config.source):
        root = _snapshot(workspace) if is_database(_path(workspace)) else workspace.source_path("icu")
        ingest_files(Source.load(manifest, root), config, store, out, forgotten, workspace.quarantine / "icu")
        ledger.check_loss(read_patients(out), config.source.max_lost_stays)
        return
    from wardflow.icu.sources.exports.layout import Layout
    from wardflow.icu.sources.exports.parts import ingest_parts
    from wardflow.icu.sources.exports.staging import Part

    listed = read_json(manifest / _INCREMENTS)["increments"]
    parts = [Part(ledger.increment(name), night) for night, (name, _) in enumerate(listed)]
    if [hash_tree(part.folder) for part in parts] != [hashes for _, hashes in listed]:
        raise VerificationFailed("The increments in data/kept/icu changed during the run. Run again.")
    with blaming(workspace):
        ingest_parts(parts, Layout(config.source), config, forgotten, out, whole=False)


@contextmanager
def blaming(workspace: Workspace, *blameless: type[DataRefused]) -> Iterator[None]:
    """Mark the newest increments if the data are refused for a fault."""
    try:
        yield
    except DataRefused as error:
        if (ledger := ledger_of(workspace)).exists and not isinstance(error, blameless):
            ledger.refuse()
        raise


def accept(workspace: Workspace, ingested: Path) -> None:
    from wardflow.icu.sources.stay_files.shards import read_patients

    if (ledger := ledger_of(workspace)).exists:
        ledger.accept(read_patients(ingested))


def ledger_of(workspace: Workspace) -> Ledger:
    return Ledger(workspace.kept / "icu")


def is_incremental(source: IcuSource) -> bool:
    return source.is_mapped and source.mode == "incremental"


def origin(workspace: Workspace, source: IcuSource) -> str | None:
    """What identifies a source that is expected to keep its stays. A new path starts afresh."""
    if is_incremental(source) or source.as_of or workspace.is_synthetic("icu"):
        return None
    return f"{source.format} {_path(workspace)}"


def _path(workspace: Workspace) -> str:
    # A stage's own parameters leave the path out.
    return workspace.params().branch("icu").source.path


def _snapshot(workspace: Workspace) -> Path:
    return workspace.data / "store" / "icu_snapshot"
