"""What a model predicts: in words, and as the settings that two comparable versions must share."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Outcome:
    words: str
    definition: dict[str, Any]
    """The outcome, its horizon and who is included, by the name of the setting."""

    def differences(self, other: "Outcome") -> list[str]:
        ours, theirs = self.definition, other.definition
        return sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key))
