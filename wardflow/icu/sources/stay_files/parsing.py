"""How a format with a file per stay describes its files, and the helpers of its parser."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuSource
from wardflow.icu.sources.dictionary import DICTIONARY, SecondVariable
from wardflow.icu.sources.tables import (
    EVENTS,
    OUTCOMES,
    STAYS,
    UNPARSEABLE,
    Tables,
    build_table,
    coded,
    reason_column,
    with_columns,
)
from wardflow.tabular.delimited import Rows
from wardflow.tabular.encoding import UTF_8, Encoding
from wardflow.tabular.header import name_key

AMBIGUOUS_NUMBER = "a number's comma could be a decimal mark or mark thousands; save it with decimal points"
NO_ROWS = "the file has a header and no rows"

Fact = tuple[NDArray[np.float64], NDArray[np.bool_]]  # a static fact's values, and where it was unparseable

_DEFAULT_ENCODING = Encoding(UTF_8, "icu")
_SITE_FOLDER = re.compile(r"(?:training[_ -]?set|(?:site|hospital)[_ -])[_ -]?([^/]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Batch:
    """The tables of some files, a stay per file, and the faults that set some of those stays aside."""

    tables: Tables
    faults: Sequence[
        tuple[str, NDArray[np.integer]]
    ]  # a reason, and positions of files; the first one counts
    file_of_row: NDArray[np.integer]
    left_out: Mapping[str, NDArray[np.bool_]]
    """By reason, the rows of which nothing is stored. The first reason that is true counts."""


@dataclass(frozen=True)
class Recorded:
    """What outcome files say."""

    outcomes_of: Callable[[Sequence[str]], pa.Table]
    """From stay ids to their outcomes."""
    stay_ids: Sequence[str]
    """Of each of their rows."""


@dataclass(frozen=True)
class OutcomeFiles:
    """Outcomes that come in files of their own."""

    matches: Callable[[str], bool]
    read: Callable[[Mapping[str, bytes], Encoding], Recorded]
    """Takes the files by name."""


@dataclass(frozen=True)
class StayFiles:
    """What a format's files look like, and how to parse them."""

    name: str
    suffix: str
    keys: tuple[str, ...]  # columns without which nothing can be read
    columns: tuple[str, ...]  # columns that a file must have, unless they are declared absent
    optional: tuple[str, ...]
    variables: tuple[str, ...]
    statics: tuple[str, ...]
    parse: Callable[[Sequence[str], Sequence[Rows]], Batch]
    outcome_files: OutcomeFiles | None = None
    second_variables: tuple[SecondVariable, ...] = ()
    encoding: Encoding = _DEFAULT_ENCODING

    def for_source(self, source: IcuSource) -> "StayFiles":
        """In the source's encoding, and with the columns that it declares absent as optional."""
        columns = {name_key(column): column for column in self.columns}
        for column in source.absent_columns:
            if name_key(column) not in columns:
                advice = suggest(column, self.columns) if self.columns else ""
                raise ConfigError(
                    f"icu.source.absent_columns: {self.name} has no optional column {column!r}. {advice}"
                )
        absent = tuple(columns[name_key(column)] for column in source.absent_columns)
        return replace(
            self,
            columns=tuple(c for c in self.columns if c not in absent),
            optional=self.optional + absent,
            encoding=Encoding(source.encoding, "icu"),
        )

    def no_stays(self) -> Tables:
        """This format's tables, with no rows."""
        stays = build_stays([], dict.fromkeys(self.statics, (np.empty(0), np.empty(0, dtype=bool))))
        return Tables(stays, EVENTS.empty_table(), OUTCOMES.empty_table())


def stay_id(name: str) -> str:
    """A file's stem."""
    return name.rpartition("/")[2].rsplit(".", 1)[0]


def site(name: str) -> str | None:
    """The site that a file's folders name, if any.

    >>> [site(name) for name in ("x/training_setA/p1.psv", "site_north/2026/p2.psv", "2026-01-05/p3.psv")]
    ['A', 'north', None]
    """
    matches = map(_SITE_FOLDER.fullmatch, reversed(name.split("/")[:-1]))
    return next((match[1] for match in matches if match), None)


def build_stays(
    names: Sequence[str],
    statics: Mapping[str, Fact],
    **columns: object,
) -> pa.Table:
    """The stays of these files."""
    ids = [stay_id(name) for name in names]
    # Neither Challenge links a patient's stays, so each stay stands for a patient.
    stays = build_table(
        STAYS,
        len(ids),
        stay_id=ids,
        patient_id=ids,
        site=[site(name) for name in names],
        source=names,
        **columns,
    )
    facts = {}
    for name, (values, unparseable) in statics.items():
        facts[name] = pa.array(as_float32(values), from_pandas=True)
        facts[reason_column(name)] = coded(np.where(unparseable, 0, -1), [UNPARSEABLE])
    return with_columns(stays, facts)


def event_columns(
    names: Sequence[str], file: NDArray[np.integer], variables: Sequence[str], variable: NDArray[np.integer]
) -> dict[str, pa.Array]:
    """The text columns of events, from the position of each event's file and variable."""
    units = sorted({DICTIONARY[name].unit for name in variables})
    unit_of = np.array([*(units.index(DICTIONARY[name].unit) for name in variables), -1])
    return {
        "stay_id": coded(file, [stay_id(name) for name in names]),
        "source": coded(file, names),
        "variable": coded(variable, variables),
        "unit": coded(unit_of[variable], units),
    }


def row_numbers(file: NDArray[np.integer]) -> NDArray[np.int64]:
    """Each row's number within its file, from 1. A file's rows are consecutive."""
    rows = np.bincount(file)
    return np.arange(1, len(file) + 1) - (np.cumsum(rows) - rows)[file]


def runs_backwards(file: NDArray[np.integer], time: NDArray[np.number], files: int) -> NDArray[np.bool_]:
    """For each file, whether some row is earlier than the one above it."""
    return np.bincount(file[1:][(np.diff(time) < 0) & (np.diff(file) == 0)], minlength=files) > 0


def as_float32(values: NDArray[np.floating]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # too large becomes infinite, which no range holds
        return values.astype(np.float32)
