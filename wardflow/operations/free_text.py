"""Keeps the ids of known patients, stays and records out of text that auditors read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wardflow.core.branch import BRANCHES, branch_named
from wardflow.core.errors import WardflowError
from wardflow.core.forgotten import HIDDEN, possible_ids, word_pattern
from wardflow.core.workspace import Workspace
from wardflow.operations.id_search import id_columns
from wardflow.registry.prediction_log import PredictionLog, batches_in
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import MEMBERS, VersionData

_RECENT_SOURCES = 200
"""Plain words are sought in so many of the newest tables. A word with a digit is sought in all."""


def without_ids(workspace: Workspace, text: str) -> str:
    """The text with each known id that stands as a whole word, in any letter case, replaced."""
    words, forgotten = possible_ids(text), workspace.forgotten()
    spellings = {form for word in words for form in (word, word.lower(), word.upper())}
    found = {word for word in spellings if any(forgotten.covers(name, word, word) for name in BRANCHES)}
    sought = {word.lower() for word in words}
    for number, ids in enumerate(_known_ids(workspace) if sought else ()):
        if number == _RECENT_SOURCES and not (sought := {word for word in sought if re.search(r"\d", word)}):
            break
        lowered = pc.utf8_lower(ids)
        found.update(lowered.filter(pc.is_in(lowered, pa.array(sought, pa.string()))).to_pylist())
    return re.sub(word_pattern(found), HIDDEN, text) if found else text


def _known_ids(workspace: Workspace) -> Iterator[pa.Array | pa.ChunkedArray]:
    """Columns of stored ids, newest first. Damaged files are skipped, since they must not block a rollback."""
    for branch, source in _sources(Registry.open(workspace)):
        with suppress(OSError, ValueError, KeyError, pa.ArrowException):
            if source.is_dir():
                known = branch_named(branch).stored().identities(source)
                yield from (
                    pa.array(known[name], pa.string(), from_pandas=True) for name in ("id", "patient_id")
                )
            else:
                yield from id_columns(source)


def _sources(registry: Registry) -> Iterator[tuple[str, Path]]:
    """Ingested folders with their branch, and Parquet files."""
    workspace, version_data, log = (
        registry.workspace,
        VersionData(registry),
        PredictionLog(registry.workspace),
    )
    yield from ((branch, workspace.data / branch / "ingest") for branch in BRANCHES)
    seen: set[str] = set()
    versions, batches = list(registry.versions.values()), _logged(log, registry)
    while (logged := next(batches, None)) or versions:
        if logged:
            yield logged
        with suppress(WardflowError, OSError, ValueError, KeyError):
            for name, blob in version_data.files(versions.pop()).items() if versions else ():
                if blob.md5 not in seen and re.fullmatch(rf"{MEMBERS}|ingest/(stays/)?[^/]+\.parquet", name):
                    seen.add(blob.md5)
                    yield "", version_data.cache.path(blob.md5)
    yield from (("", path) for path in workspace.kept.rglob("*.parquet"))


def _logged(log: PredictionLog, registry: Registry) -> Iterator[tuple[str, Path]]:
    """The branch and the ingested folder of each logged batch, from the newest archive back."""
    with log.unmoved():
        for place in reversed(log.places()):
            with suppress(WardflowError, OSError, ValueError, KeyError):
                for batch in batches_in(place):
                    with log.inputs(batch) as inputs:
                        yield registry.resolve(batch.entry["model"]).branch, inputs
