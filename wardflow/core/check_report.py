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

    def __add__(self, later: "CheckReport") -> "CheckReport":
        tables, remarks = [*self.tables, *later.tables], [*self.remarks, *later.remarks]
        return CheckReport(tables, remarks, self.refusal or later.refusal)
