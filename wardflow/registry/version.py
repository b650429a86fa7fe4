"""One immutable version of a model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wardflow.config.branch import BranchSettings
from wardflow.config.document import parse_params
from wardflow.config.outcome import Outcome
from wardflow.core.branch import branch_named
from wardflow.core.errors import VerificationFailed
from wardflow.core.files import hash_tree, read_json
from wardflow.core.privacy import rounded_figure
from wardflow.core.results import Headline, SharedResults
from wardflow.registry.published import publish
from wardflow.registry.record import VersionRecord

RECORD = "version.json"


@dataclass(frozen=True)
class Version:
    """What the history says of a version. The rest is in its folder."""

    model: str
    branch: str
    number: int
    folder: Path
    created: str
    sha256: str
    """The hash of version.json, which holds the hash of every other file in the folder."""
    fingerprint: str
    """A digest of what the stages made, and of the code that scores. Equal runs have equal fingerprints."""
    synthetic: bool
    headline: Headline
    recorded_outcome: str | None = None
    """What it predicts, in words. The history of release 0.1.0 does not hold it."""
    tested_as: str | None = None
    """The version whose test figures it repeats."""

    def __post_init__(self) -> None:
        # The history of release 0.1.0 holds every digit.
        rounded = {name: value and rounded_figure(name, value) for name, value in self.headline.items()}
        object.__setattr__(self, "headline", rounded)

    @property
    def name(self) -> str:
        return f"{self.model}@{self.number}"

    @property
    def predicts(self) -> str:
        return self.recorded_outcome or self.outcome.words

    @cached_property
    def settings(self) -> BranchSettings:
        """The model's settings, as it was trained."""
        return parse_params({self.branch: self.record()["params"][self.branch]}).branch(self.branch)

    @cached_property
    def outcome(self) -> Outcome:
        return branch_named(self.branch).outcome(self.settings, self.results())

    def record(self) -> VersionRecord:
        return read_json(self.folder / RECORD)

    def results(self, earlier: SharedResults | None = None) -> SharedResults:
        """The stages' summaries by step, as published. Exact ones are rounded now, beside `earlier` results."""
        stored = read_json(self.folder / "report.json")
        return stored if self.record().get("rounded") else publish(self.branch, stored, earlier)

    def faults(self) -> list[str]:
        """Each file that was changed, removed or added since registration."""
        found = hash_tree(self.folder)
        expected = {RECORD: self.sha256}
        if found.get(RECORD) == self.sha256:
            expected |= self.record()["files"]
        else:
            found = {name: value for name, value in found.items() if name == RECORD}
        return differences(f"registry/{self.model}/{self.number}", expected, found)

    def verify(self) -> None:
        if faults := self.faults():
            raise VerificationFailed(f"{self.name} is not what was registered: {'; '.join(faults)}.")


def differences(folder: str, expected: dict[str, str], found: dict[str, str]) -> list[str]:
    """Two sets of file hashes compared, in words."""
    return [
        f"{folder}/{name} was {'removed' if name not in found else 'changed' if name in expected else 'added'}"
        for name in sorted(expected.keys() | found.keys())
        if expected.get(name) != found.get(name)
    ]
