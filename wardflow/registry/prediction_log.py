"""Every score that was given out, with the inputs that replay it.

A call of `score` adds one folder, named for its place in the chain and for its content:

    data/predictions/000000012-3f9a…/entry.json, scores.parquet, inputs/…

A prediction's id is the folder's content name and its row, so finding it reads one row group.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from wardflow.core import journal
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import (
    FORMAT_VERSION,
    digest,
    hash_tree,
    read_json,
    require_format,
    sha256,
    write_text,
)
from wardflow.core.locks import hold
from wardflow.core.processes import account
from wardflow.core.workspace import Workspace
from wardflow.registry.version import differences

if TYPE_CHECKING:
    import pandas as pd

ENTRY = "entry.json"
SCORES = "scores.parquet"
INPUTS = "inputs"
AMENDED = "amended.json"
"""Lists a batch's files since a patient was forgotten. The history holds its hash."""
HEAD = "head.json"
WAIT_S = 600

_BATCH = re.compile(r"\d{9}-[0-9a-f]{16}")


class BatchFacts(TypedDict):
    """The version and the input behind a batch of scores. With the scores' hash, they make the batch's name."""

    model: str
    model_sha256: str
    mapping_sha256: str
    input_sha256: str
    rows: int


class BatchEntry(BatchFacts):
    """The content of a batch's entry.json."""

    format_version: int
    number: int
    batch: str
    time: str
    account: str
    history_entries: int
    """The length of the registry's history then, which tells an auditor what had been approved."""
    files: dict[str, str]
    previous: str | None
    hash: str


class LogHead(TypedDict):
    batches: int
    hash: str | None


class PredictionLog:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.folder = workspace.data / "predictions"

    def names(self) -> list[str]:
        """The batches' folders, oldest first."""
        journal.recover(self.workspace)
        return sorted(filter(_BATCH.fullmatch, os.listdir(self.folder))) if self.folder.exists() else []

    def append(
        self, draft: Path, batch: str, facts: BatchFacts, files: dict[str, str], history_entries: int
    ) -> None:
        """Move a folder of scores and inputs, with its `hash_tree`, into the log, unless this batch is there."""
        with hold(self.workspace, "predictions", WAIT_S):
            names = self.names()
            if any(name.endswith(batch) for name in names):
                return
            entry: BatchEntry = {
                "format_version": FORMAT_VERSION,
                "number": len(names) + 1,
                "batch": batch,
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "account": account(),
                **facts,
                "history_entries": history_entries,
                "files": files,
                "previous": self.entry(names[-1])["hash"] if names else None,
                "hash": "",
            }
            entry["hash"] = _hash(entry)
            write_text(draft / ENTRY, _text(entry))
            write_text(head := draft.with_name(HEAD), _text(head_of(entry)))
            journal.commit(self.workspace, {self.folder / _name(entry): draft, self.folder / HEAD: head})

    def entry(self, name: str) -> BatchEntry:
        """A batch's record. Raises VerificationFailed unless it is as it was sealed."""
        try:
            text = (self.folder / name / ENTRY).read_bytes().decode()
            entry = json.loads(text)
            if text != _text({**entry, "hash": _hash(entry)}) or name != _name(entry):
                raise ValueError
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise VerificationFailed(f"data/predictions/{name}/{ENTRY} was changed or removed") from None
        require_format(entry["format_version"], ENTRY)
        return entry

    def find(self, prediction_id: str) -> tuple[str, int]:
        """The batch that holds a prediction, and its row."""
        match = re.fullmatch(r"([0-9a-f]{16})-([0-9]{1,12})", prediction_id.strip().lower())
        name = match and next((name for name in self.names() if name.endswith(match[1])), None)
        if not match or not name:
            raise ConfigError(
                "No logged prediction has that id. Copy it whole from the prediction_id column."
            )
        return name, int(match[2])

    def scores(self, model: str, amendments: dict[str, str]) -> Iterator[tuple[BatchEntry, "pd.DataFrame"]]:
        """Each call that a version such as icu@3 answered, oldest first, with its scores as they were given.

        `amendments` are the registry's. Raises VerificationFailed if the chain or those scores were changed.
        """
        import pandas as pd

        with hold(self.workspace, "predictions", WAIT_S):
            entries = {name: self.entry(name) for name in self.names()}
            if fault := next(self.chain_faults(entries), None):
                raise VerificationFailed(f"The prediction log is not whole: {fault}.")
        for name, entry in entries.items():
            if entry["model"] == model:
                path = self.folder / name / SCORES
                is_as_sealed = path.exists() and sha256(path) == entry["files"][SCORES]
                if not is_as_sealed and (faults := self.file_faults(name, entry, amendments)):
                    raise VerificationFailed(f"The prediction log is not whole: {faults[0]}.")
                yield entry, pd.read_parquet(path)

    def head(self) -> LogHead:
        names = self.names()
        return head_of(self.entry(names[-1]) if names else None)

    def file_faults(self, name: str, entry: BatchEntry, amendments: dict[str, str]) -> list[str]:
        """Each file of a batch that was changed, removed or added, other than by `forget`."""
        path, place = self.folder / name / AMENDED, f"data/predictions/{name}"
        vouched = {AMENDED: amendments[name]} if name in amendments else {}
        return differences(place, vouched, {AMENDED: sha256(path)} if path.exists() else {}) or differences(
            place, (read_json(path) if vouched else entry)["files"], batch_files(self.folder / name)
        )

    def chain_faults(self, entries: dict[str, BatchEntry]) -> Iterator[str]:
        """Given the entries that are sealed, what is missing from the chain or foreign to it."""
        hashes = {0: None} | {entry["number"]: entry["hash"] for entry in entries.values()}
        names = self.names()
        present = {0} | {int(name[:9]) for name in names}
        for name, entry in entries.items():
            if entry["number"] - 1 not in present:
                yield f"the batch before data/predictions/{name} was removed"
            elif hashes.get(entry["number"] - 1, entry["previous"]) != entry["previous"]:
                yield f"the batch before data/predictions/{name} was replaced"
        # A crash of release 0.1.0 could leave the head one batch behind; it is never ahead.
        heads = [_text(head_of(entries.get(name))) for name in ["", *names][-2:]]
        path = self.folder / HEAD
        if (
            path.read_bytes().decode(errors="replace") if path.exists() else _text(head_of(None))
        ) not in heads:
            yield f"data/predictions/{HEAD} does not match the log: it was changed, or the newest batch was removed"
        for name in sorted(set(os.listdir(self.folder) if self.folder.exists() else ()) - {*names, HEAD}):
            if not name.endswith(".tmp"):
                yield f"data/predictions/{name} was added"


def batch_files(folder: Path) -> dict[str, str]:
    return {name: value for name, value in hash_tree(folder).items() if name not in (ENTRY, AMENDED)}


def head_of(entry: BatchEntry | None) -> LogHead:
    return {"batches": entry["number"], "hash": entry["hash"]} if entry else {"batches": 0, "hash": None}


def _hash(entry: BatchEntry) -> str:
    return digest({key: value for key, value in entry.items() if key != "hash"})


def _name(entry: BatchEntry) -> str:
    return f"{entry['number']:09}-{entry['batch']}"


def _text(content: Mapping[str, object]) -> str:
    return json.dumps(content, indent=1, sort_keys=True) + "\n"
