"""What `wardflow check` finds in a branch's source. Everything in it is safe to print."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from wardflow.core.errors import DataRefused
from wardflow.core.workspace import Workspace


@dataclass(frozen=True)
class CheckTable:
    """Cells are text, whole numbers or None. A table with no rows is not printed."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int | None]]


@dataclass(frozen=True)
class CheckReport:
    tables: Sequence[CheckTable] = ()
    remarks: Sequence[str] = ()
    refusal: str | None = None
    """Why `run` would refuse the data, if it would."""


def check_sources(workspace: Workspace) -> dict[str, CheckReport]:
    """A dry run of each configured branch. A branch's `check` may raise DataRefused if it has no more to say."""
    reports = {}
    for branch in workspace.params().branches:
        try:
            reports[branch] = import_module(f"wardflow.{branch}.report.check").check(workspace)
        except DataRefused as error:
            reports[branch] = CheckReport(refusal=str(error))
    return reports
