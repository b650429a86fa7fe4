"""What `wardflow check` finds in a branch's source. Everything in it is safe to print."""

from collections.abc import Sequence
from dataclasses import dataclass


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
    exit_code: int = 0
    """With which `run` would then stop: 3 for the data, and 2 for the settings."""

    def __add__(self, later: "CheckReport") -> "CheckReport":
        tables, remarks = [*self.tables, *later.tables], [*self.remarks, *later.remarks]
        refusal = "\n".join(filter(None, dict.fromkeys([self.refusal, later.refusal]))) or None
        return CheckReport(tables, remarks, refusal, self.exit_code or later.exit_code)
