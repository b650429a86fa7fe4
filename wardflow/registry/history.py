"""The append-only record of what happened to models, in which each entry holds the hash of the one before."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from wardflow.core.errors import VerificationFailed
from wardflow.core.files import FORMAT_VERSION, digest, require_format, write_text
from wardflow.core.processes import account
from wardflow.registry.entries import Entry, Seal

HISTORY = "history.jsonl"
HEAD = "head.json"

Kind = TypeVar("Kind", bound=Entry)


def read_history(folder: Path) -> list[Entry]:
    """Every entry, oldest first. Raises VerificationFailed unless the chain is whole."""
    path, head = folder / HISTORY, folder / HEAD
    if not path.exists() and not head.exists():
        return []
    if not path.is_file():
        raise VerificationFailed(f"registry/{HISTORY} was removed.")
    entries = list(_verified(path.read_bytes()))
    if not head.exists() or head.read_bytes() != _head(entries).encode():
        raise VerificationFailed(
            f"registry/{HEAD} does not match registry/{HISTORY}: one of them was changed, cut short or removed."
        )
    return entries


@lru_cache(maxsize=1)
def _verified(text: bytes) -> list[Entry]:
    """Parse and check the chain. Cached: a loaded model reads it at every call, which can outlast a score."""
    entries: list[Entry] = []
    try:
        for line in text.decode().splitlines(keepends=True):
            entry = json.loads(line)
            if line != _line(entry) or entry != _sealed(entry, entries):
                raise ValueError
            require_format(entry["format_version"], HISTORY)
            entries.append(entry)
    except (ValueError, TypeError, AttributeError):
        raise VerificationFailed(f"registry/{HISTORY} was changed, at entry {len(entries) + 1}.") from None
    return entries


def write_history(folder: Path, entries: list[Entry], events: list[Entry]) -> None:
    """Write the history that has `events` after `entries`."""
    extended = list(entries)
    for event in events:
        extended.append(next_entry(extended, event))
    for name, text in history_texts(extended).items():
        write_text(folder / name, text)


def next_entry(entries: list[Entry], event: Kind) -> Kind:
    """Seal an event as the entry after `entries`. It gets this time and account, unless it has its own."""
    stamp = {"time": datetime.now(UTC).isoformat(timespec="seconds"), "account": account()}
    return cast(Kind, _sealed({"format_version": FORMAT_VERSION, **stamp, **event}, entries))


def history_texts(entries: list[Entry]) -> dict[str, str]:
    """The text of each of the history's files, by name."""
    return {HISTORY: "".join(map(_line, entries)), HEAD: _head(entries)}


def _sealed(entry: Mapping[str, object], before: list[Entry]) -> dict[str, object]:
    content = {key: value for key, value in entry.items() if key != "hash"}
    content.update(number=len(before) + 1, previous=before[-1]["hash"] if before else None)
    return {**content, "hash": digest(content)}


def _line(entry: Mapping[str, object]) -> str:
    return json.dumps(entry, sort_keys=True, allow_nan=False) + "\n"


def _head(entries: list[Entry]) -> str:
    last: Seal = entries[-1] if entries else {}
    return _line(
        {"format_version": last.get("format_version"), "entries": len(entries), "hash": last.get("hash")}
    )
