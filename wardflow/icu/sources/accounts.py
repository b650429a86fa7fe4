"""What became of each table's rows: those read are those used and those left out, each under one reason."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

# Reasons follow "the row", and hold nothing of the export's own text.
NO_ID = "names no stay or patient"
NO_CODE = "has no code"
NO_VALUE = "holds no value"
UNMAPPED = "has a code that is not mapped"
RAGGED = "cannot be split into the table's columns"
NOT_DATA = "is blank, a comment, a total or the header again"
NOT_WANTED = "does not meet the table's `where`"
FORGOTTEN = "is of a patient who was forgotten"
RETRACTED = "is marked as deleted or entered in error"
REPEATED = "repeats another row"
REPLACED = "is repeated, replaced or retracted by another row"
AFTER_AS_OF = "was not known by icu.source.as_of"
SET_ASIDE = "is of a stay that was set aside"
AFTER_ADMISSION = "is a static fact that was charted after admission"
DISPUTED = "disagrees with another row of the same time"


@dataclass
class Account:
    """One table's rows. A row is used if something of it is stored, though `validate` may mask its value."""

    read: int = 0
    used: int = 0
    left_out: Counter[str] = field(default_factory=Counter)

    def judge(self, rows: int, reasons: Mapping[str, ArrayLike]) -> None:
        """Leave each of these rows out for the first reason that is true of it, and use the others.

        >>> account = Account(read=3)
        >>> account.judge(3, {"is late": [True, False, False], "is empty": [True, True, False]})
        >>> account.used, dict(account.left_out)
        (1, {'is late': 1, 'is empty': 1})
        """
        remains = np.ones(rows, dtype=bool)
        for reason, is_true in reasons.items():
            here = remains & np.asarray(is_true, dtype=bool)
            self.left_out[reason] += int(here.sum())
            remains &= ~here
        self.used += int(remains.sum())


class Accounts(defaultdict[str, Account]):
    """By table. Values that stand in columns of their own have an account by the cell, named by `cells_of`."""

    def __init__(self) -> None:
        super().__init__(Account)

    def add(self, stored: Mapping[str, Any]) -> Self:
        """Add the counts that another's `to_dict` gave."""
        for name, counts in stored.items():
            self[name].read += counts["read"]
            self[name].used += counts["used"]
            self[name].left_out.update(counts["left_out"])
        return self

    def to_dict(self) -> dict[str, Any]:
        return {
            name: {"read": own.read, "used": own.used, "left_out": dict(sorted((+own.left_out).items()))}
            for name, own in sorted(self.items())
        }


def cells_of(table: str) -> str:
    return f"{table} (cells)"
