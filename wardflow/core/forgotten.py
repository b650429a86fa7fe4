"""Patients who must stay out of every later run, remembered without keeping their identifiers."""

import hmac
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from wardflow.core.files import read_json, write_json

HIDDEN = "[patient]"
SHORTEST_ID = 5
"""In free text a shorter word, such as the 4 of "ward 4", is far more often something else."""
HOSPITALIZATION = "hospitalization "
"""Before the id of a hospitalization that is read as a further id of its patient. Number 7 is not patient 7."""
_LONGEST_ID = 80


def possible_ids(text: str) -> set[str]:
    """Each whole word that is long enough, and each run of words, since an id may hold a hyphen or a space.

    >>> sorted(possible_ids("MRN-0042 on 4"))
    ['0042 on', '0042 on 4', 'MRN-0042', 'MRN-0042 on', 'MRN-0042 on 4']
    """
    words = list(re.finditer(r"[^\W_]+", text))
    runs = (
        text[first.start() : last.end()]
        for n, first in enumerate(words)
        for last in words[n : n + _LONGEST_ID]
    )
    return {run for run in runs if SHORTEST_ID <= len(run) <= _LONGEST_ID}


def word_pattern(ids: Iterable[str]) -> str:
    """A regular expression for any of the ids as a whole word, in any letter case."""
    choices = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
    return rf"(?i)(?<![^\W_])(?:{choices})(?![^\W_])"


@dataclass(frozen=True)
class Forgotten:
    """Keyed hashes of patients' ids, and of the stays, records and files that were theirs."""

    key: str = ""
    marks: frozenset[str] = field(default_factory=frozenset)
    has_new_merge: bool = False
    """An export has merged one of them with an id that stored versions and scores may still hold."""

    @classmethod
    def load(cls, path: Path) -> "Forgotten":
        if not path.exists():
            return cls()
        stored = read_json(path)
        return cls(stored["key"], frozenset(stored["marks"]), stored.get("has_new_merge", False))

    def save(self, path: Path) -> None:
        write_json(path, {"key": self.key, "marks": sorted(self.marks), "has_new_merge": self.has_new_merge})

    def __bool__(self) -> bool:
        return bool(self.marks)

    def adding(self, kind: str, values: Iterable[str]) -> "Forgotten":
        """A copy with more ids. `kind` is "patient", "file", or a branch's name for its stays or records."""
        keyed = Forgotten(self.key or secrets.token_hex(16))
        return replace(self, key=keyed.key, marks=self.marks | {keyed._mark(kind, value) for value in values})

    def covers(self, branch: str, patient_id: str | None, record_id: str | None = None) -> bool:
        """Whether a stay or record, known by either id, is to be left out."""
        return self._has("patient", patient_id) or self._has(branch, record_id)

    def covers_recording(self, patient_id: str | None, record_id: str, *, has_their_name: bool) -> bool:
        """A recording's name is only that of a file, which anybody's may have. So its patient, if known, decides."""
        is_named = isinstance(patient_id, str) and patient_id != record_id
        return self._has("patient", patient_id) or (has_their_name and not is_named)

    def covers_file(self, name: str) -> bool:
        return self._has("file", name)

    def masked(self, text: str) -> str:
        """A text, such as a file's name, without the ids of the patients or of their ICU stays."""
        ids = [word for word in possible_ids(text) if self.covers("icu", word, word)] if self.marks else []
        return re.sub(word_pattern(ids), HIDDEN, text) if ids else text

    def is_named_in(self, text: str) -> bool:
        return self.masked(text) != text

    def _has(self, kind: str, value: str | None) -> bool:
        return bool(self.marks) and isinstance(value, str) and self._mark(kind, value) in self.marks

    def _mark(self, kind: str, value: str) -> str:
        # An export that moves to another folder keeps its files' own names and those of their folders.
        text = "/".join(PurePosixPath(value).parts[-2:]) if kind == "file" else value
        return hmac.digest(self.key.encode(), f"{kind}\0{text}".encode(errors="replace"), "sha256").hex()
