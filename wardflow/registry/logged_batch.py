"""One logged call of `score`: its sealed record, its scores and the inputs that replay them."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path

from typing_extensions import TypedDict

from wardflow.core.errors import VerificationFailed
from wardflow.core.files import FORMAT_VERSION, digest, hash_tree, require_format, sha256
from wardflow.registry.version import differences

ENTRY = "entry.json"
SCORES = "scores.parquet"
INPUTS = "inputs"
AMENDED = "amended.json"
"""Lists a batch's files since a patient was forgotten. The history holds its hash."""
BATCH_NAME = re.compile(r"\d{9}-[0-9a-f]{16}")


class BatchFacts(TypedDict):
    """The version behind a batch of scores. With the hashes of its files, they make the batch's name."""

    model: str
    model_sha256: str
    mapping_sha256: str
    rows: int


class BatchEntry(BatchFacts):
    """The content of a batch's entry.json."""

    input_sha256: str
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


class Link(TypedDict):
    """What the chain needs of an entry."""

    name: str
    model: str
    previous: str | None
    hash: str


@dataclass(frozen=True)
class Batch:
    """A batch that is the folder `place`, or whose files were read as `content` from the archive `place`."""

    name: str
    place: Path
    content: Mapping[str, bytes] | None = None

    @cached_property
    def entry(self) -> BatchEntry:
        """Its record. Raises VerificationFailed unless that is as it was sealed."""
        try:
            text = self._bytes(ENTRY).decode()
            entry = json.loads(text)
            if text != json_text({**entry, "hash": entry_hash(entry)}) or self.name != batch_name(entry):
                raise ValueError
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise VerificationFailed(f"{self._shown}/{ENTRY} was changed or removed") from None
        require_format(entry["format_version"], ENTRY)
        return entry

    @property
    def link(self) -> Link:
        entry = self.entry
        return {
            "name": self.name,
            "model": entry["model"],
            "previous": entry["previous"],
            "hash": entry["hash"],
        }

    def scores(self) -> Path | BytesIO:
        """Its Parquet file of scores."""
        return self.place / SCORES if self.content is None else BytesIO(self.content[SCORES])

    def sha256(self, name: str) -> str | None:
        """The hash of one of its files, if it has that file."""
        if self.content is None:
            return sha256(self.place / name) if (self.place / name).exists() else None
        return hashlib.sha256(self.content[name]).hexdigest() if name in self.content else None

    def files(self) -> dict[str, str]:
        """The hashes of its scores and inputs as they are."""
        found = hash_tree(self.place) if self.content is None else hashes(self.content)
        return {name: value for name, value in found.items() if name not in (ENTRY, AMENDED)}

    def faults(self, amendments: Mapping[str, str]) -> list[str]:
        """Each file that was changed, removed or added, other than by `forget`. `amendments` are the registry's."""
        vouched = {AMENDED: amendments[self.name]} if self.name in amendments else {}
        found = {AMENDED: value} if (value := self.sha256(AMENDED)) else {}
        return differences(self._shown, vouched, found) or differences(
            self._shown, (json.loads(self._bytes(AMENDED)) if vouched else self.entry)["files"], self.files()
        )

    def amendment(self) -> bytes:
        """The amended.json that lists its files as they are."""
        return json_text({"format_version": FORMAT_VERSION, "files": self.files()}).encode()

    def _bytes(self, name: str) -> bytes:
        return (self.place / name).read_bytes() if self.content is None else self.content[name]

    @property
    def _shown(self) -> str:
        archive = "" if self.content is None else f"{self.place.parent.name}/{self.place.name}/"
        return f"data/predictions/{archive}{self.name}"


def hashes(content: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in content.items()}


def entry_hash(entry: BatchEntry) -> str:
    return digest({key: value for key, value in entry.items() if key != "hash"})


def batch_name(entry: BatchEntry) -> str:
    return f"{entry['number']:09}-{entry['batch']}"


def number_of(name: str) -> int:
    """The place in the chain of a batch, or of an archive's first."""
    return int(name[:9])


def json_text(content: Mapping[str, object]) -> str:
    return json.dumps(content, indent=1, sort_keys=True) + "\n"
