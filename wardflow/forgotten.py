"""Patients who must stay out of every later run, remembered without keeping their identifiers."""

import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from wardflow.files import read_json, write_json


@dataclass(frozen=True)
class Forgotten:
    """Keyed hashes of patients' ids, and of the stays, records and files that were theirs."""

    key: str = ""
    marks: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def load(cls, path: Path) -> "Forgotten":
        if not path.exists():
            return cls()
        stored = read_json(path)
        return cls(stored["key"], frozenset(stored["marks"]))

    def save(self, path: Path) -> None:
        write_json(path, {"key": self.key, "marks": sorted(self.marks)})

    def __bool__(self) -> bool:
        return bool(self.marks)

    def adding(self, kind: str, values: Iterable[str]) -> "Forgotten":
        """`kind` is "patient", "file", or a branch's name for the ids of its stays or records."""
        keyed = Forgotten(self.key or secrets.token_hex(16))
        return Forgotten(keyed.key, self.marks | {keyed._mark(kind, value) for value in values})

    def covers(self, branch: str, patient_id: str | None, record_id: str | None = None) -> bool:
        """Whether a stay or record, known by either id, is to be left out."""
        return self._has("patient", patient_id) or self._has(branch, record_id)

    def covers_file(self, name: str) -> bool:
        return self._has("file", name)

    def _has(self, kind: str, value: str | None) -> bool:
        return bool(self.marks) and isinstance(value, str) and self._mark(kind, value) in self.marks

    def _mark(self, kind: str, value: str) -> str:
        # An export that moves to another folder keeps its files' own names and those of their folders.
        text = "/".join(PurePosixPath(value).parts[-2:]) if kind == "file" else value
        return hmac.digest(self.key.encode(), f"{kind}\0{text}".encode(errors="replace"), "sha256").hex()
