"""A stage's summary.json: its one writer and reader, and the shapes that every branch shares.

One type describes a summary both exact and as published. Publishing hides small counts, so those may be None.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar, cast

from typing_extensions import TypedDict

from wardflow.core.files import read_json, write_json

SUMMARY = "summary.json"

Count = int | None
"""None where it is too small to show."""

Summary = TypeVar("Summary", bound=Mapping[str, object])


class ManifestSummary(TypedDict):
    files: Count
    sha256: str


class PatientGroup(TypedDict):
    """The patients of one age band, sex or site."""

    grouping: str
    group: str
    patients: Count


EVERYONE = ("All", "")
"""The grouping and group of the row that counts all patients."""


class CheckSummary(TypedDict):
    """One rule of the data contract."""

    name: str
    passed: bool
    rows: Count
    unexpected: Count
    blocking: bool
    advice: str


class ValidationSummary(TypedDict):
    unit: str
    """What is counted, such as "stays"."""
    found: Count
    kept: Count
    set_aside: Mapping[str, Count]
    """By reason, as is `masked`."""
    masked: Mapping[str, Count]
    checks: list[CheckSummary]


def write_summary(folder: Path, summary: Mapping[str, object]) -> None:
    write_json(folder / SUMMARY, dict(summary))


def read_summary(folder: Path, shape: type[Summary]) -> Summary:
    """The summary in a stage's folder. `shape` is the type that the stage wrote."""
    return cast(Summary, read_json(folder / SUMMARY))
