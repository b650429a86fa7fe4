"""The steps `manifest` and `ingest` in a workspace, for files or a database, full or incremental.

The manifest step runs every time, adds new increments to the ledger and lists them in its output. The ingest
step is therefore a function of its input, and DVC may restore it from its cache. Readers are imported
where they are needed, so that a run with nothing to do stays quick.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wardflow.core.errors import DataRefused, VerificationFailed
from wardflow.core.files import digest, hash_tree, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.journal import commit
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.core.summary import ManifestSummary, write_summary
from wardflow.core.workspace import Workspace
from wardflow.icu.config import IcuData, IcuSource, is_database
from wardflow.icu.sources.export_files import list_export
from wardflow.icu.sources.ledger import Ledger, TooFew

_INCREMENTS = "increments.json"
_LINKED = "forgotten.json"


@dataclass(frozen=True)
class SourceState:
    """What the source's steps keep outside their outputs: the ledger, a database's snapshot and linked ids."""

    workspace: Workspace
    trial: Path | None = None
    """In a dry run, the folder that takes all of these in place of the workspace."""

    @property
    def path(self) -> str:
        # A stage's own parameters leave the path out.
        return self.workspace.params().branch("icu").source.path

    @property
    def snapshot(self) -> Path:
        return (self.trial or self.workspace.data / "store") / "icu_snapshot"

    def ledger(self) -> Ledger:
        return Ledger(self.workspace.kept / "icu", self.trial)

    def forgotten(self) -> Forgotten:
        if self.trial and (self.trial / _LINKED).exists():
            return Forgotten.load(self.trial / _LINKED)
        return self.workspace.forgotten()

    def keep_linked(self, forgotten: Forgotten) -> None:
        """Later nights may name only the stay, and earlier ones may have."""
        if self.trial:
            forgotten.save(self.trial / _LINKED)
            return
        from wardflow.icu.sources import kept

        with self.workspace.scratch() as scratch:
            forgotten.save(listed := scratch / _LINKED)
            commit(
                self.workspace,
                {self.workspace.linked_file: listed, **kept.without(self.ledger(), forgotten, scratch)},
            )

    @contextmanager
    def marking_refused_increments(self) -> Iterator[None]:
        """If the data are refused inside for a fault, so is the newest delivery."""
        try:
            yield
        except TooFew:
            raise
        except DataRefused:
            if not self.trial and (ledger := self.ledger()).exists:
                ledger.refuse()
            raise

    def accept_export(self, ingest_folder: Path) -> None:
        """Accept the increments for good, and remember a full export's stays."""
        from wardflow.icu.sources.set_aside import read_patients

        if not self.trial and (ledger := self.ledger()).exists:
            ledger.accept(read_patients(ingest_folder))


def write_manifest(state: SourceState, source: IcuSource, quarantine: Path, out: Path) -> None:
    known, ledger = state.forgotten(), state.ledger()
    files, forgotten = list_export(
        state.path, source, known, state.workspace.root, state.snapshot, ledger.increments
    )
    if forgotten != known:
        state.keep_linked(forgotten)
        ledger = state.ledger()
    if source.mode == "incremental":
        from wardflow.icu.sources.catalog import format_of

        increments = format_of(source).add_increments(ledger, files, source, forgotten, quarantine)
        listed = [[folder.name, hash_tree(folder)] for folder in increments]
        write_json(out / _INCREMENTS, {"increments": listed})
        write_summary(out, ManifestSummary(files=len(listed), sha256=digest(listed)))
    else:
        files.save(out)
    ledger.begin(_origin(state, source), digest(dict(files.hashes)), source.max_lost_stays)
    ledger.save()


def ingest_listed(
    state: SourceState, manifest: Path, config: IcuData, store: Store, quarantine: Path, out: Path
) -> None:
    """Read the files or increments that the manifest lists."""
    from wardflow.icu.scoring.absent import require_known_absences
    from wardflow.icu.sources.catalog import format_of
    from wardflow.icu.sources.set_aside import FILES, read_patients

    form, forgotten, ledger = format_of(config.source), state.forgotten(), state.ledger()
    form.check_path(state.path)
    require_known_absences(config)
    if config.source.mode == "full":
        root = state.snapshot if is_database(state.path) else state.workspace.source_path("icu")
        form.ingest(Source.load(manifest, root), config, store, out, forgotten, quarantine)
        ledger.check_loss(read_patients(out), config.source.max_lost_stays)
    else:
        listed = read_json(manifest / _INCREMENTS)["increments"]
        increments = [ledger.increment(name) for name, _ in listed]
        if list(map(hash_tree, increments)) != [hashes for _, hashes in listed]:
            raise VerificationFailed("The increments in data/kept/icu changed during the run. Run again.")
        with state.marking_refused_increments():
            form.ingest_increments(increments, config, out, forgotten)
    # Formats with a file per stay do not say: their publishers took the link between stays away.
    if not read_json(out / FILES).get("names_patients", True) and config.source.patients_repeat is not False:
        raise DataRefused(
            "No column says whose each stay is, so one patient could be in training and in test. Add the role "
            "`patient` to the stays under icu.source.tables or, with no table of stays, to the events. If nobody "
            "has two stays, set icu.source.patients_repeat to false."
        )


def _origin(state: SourceState, source: IcuSource) -> str | None:
    """What identifies a source that is expected to keep its stays. A new path starts afresh."""
    if source.mode == "incremental" or source.as_of or state.workspace.is_synthetic("icu"):
        return None
    return f"{source.format} {state.path}"
