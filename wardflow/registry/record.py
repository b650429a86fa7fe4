"""The content of a version's version.json. Release 0.1.0 wrote none of the keys that are NotRequired."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from wardflow.core.results import Headline


class CodeRecord(TypedDict):
    code: dict[str, str]
    """The hash of each module and function, by name."""
    libraries: dict[str, str]
    """The version of each library that they import."""


class Stamp(CodeRecord):
    """What a stage depends on besides its data."""

    params: dict[str, object]
    """By dotted key."""
    forgotten: NotRequired[str]
    """A digest of the list of forgotten patients, in the stamp of ingest."""


class StageRecord(Stamp):
    after: list[str]
    folder: str
    outputs: list[str]
    """The SHA-256 of each file that it wrote, sorted. Names are left out, since they can derive from ids."""


class Environment(TypedDict):
    python: str
    platform: str
    packages: dict[str, str]


class VersionFacts(TypedDict):
    """What both the record and the history say of a version. `Version` explains them."""

    model: str
    branch: NotRequired[str]
    fingerprint: str
    synthetic: bool
    headline: Headline
    tested_as: NotRequired[str | None]
    outcome: NotRequired[str]


class Provenance(VersionFacts):
    """How a version was made. Its report is written from this, before its files are hashed."""

    params: dict[str, Any]
    """A params.yaml that trains it again."""
    stages: dict[str, StageRecord]
    scoring: NotRequired[CodeRecord]
    reader_revision: NotRequired[int]
    environment: Environment
    rounded: NotRequired[bool]
    """Whether its stored reports are safe to show. Otherwise they hold exact counts."""


class VersionRecord(Provenance):
    pinned: list[str]
    """The SHA-256 and MD5 of the index of its files in DVC's cache."""
    files: dict[str, str]
    """The SHA-256 of every other file in its folder."""
