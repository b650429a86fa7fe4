"""Results as charts hold them: 37,2 and <0.01 and 120/80 and 98 % and hemolyzed."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.icu.sources.units import is_unit
from wardflow.tabular.numbers import number_readings

COMPARATORS = ("<", "<=", ">", ">=")
PLACEHOLDERS = (999_999, 9_999_999, 99_999_999)
"""What warehouses put in a numeric column when the result is text."""

_PLAIN = r"^-?\d+(\.\d+)?$"
_EITHER_MARK = r"[1-9]\d{0,2}[.,]\d{3}\b"
_DECORATED = re.compile(
    r"(?P<comparator>[<>]=?)?\s*=?\s*(?P<first>[+-]?[\d.,]+)"
    r"(?:\s*/\s*(?P<second>[\d.,]+)(?:\s*\(\s*(?P<third>[\d.,]+)\s*\))?)?\s*(?P<unit>\D.{0,15})?"
)
# A laboratory's mark of an abnormal result. H and L alone after a number may be units, which the variable settles.
_MARK = re.compile(r"(?i)\s*(\*+|!+|\((hh?|ll)\)|(?<![a-z/])(hh|ll|high|low))$|(?<=[a-z%]) [HL]$")
_MAX_CHARS = 60


@dataclass(frozen=True)
class Readings:
    """A row for each text."""

    numbers: NDArray[np.float64]  # three columns, for 120/80 (93); NaN where there is none
    comparator: NDArray[np.int8]  # a position in COMPARATORS, or -1
    unit: NDArray[np.int32]  # a position in `units`, or -1
    units: list[str]
    is_filled: NDArray[np.bool_]


def read_values(words: pa.Array, decimal_mark: Callable[[], str | None]) -> Readings:
    """`decimal_mark` is asked only if some number needs it.

    >>> read_values(pa.array(["<0,01", "120/80", "9999999"]), lambda: "comma").numbers[:, :2].tolist()
    [[0.01, nan], [120.0, 80.0], [nan, nan]]
    """
    is_plain = pc.match_substring_regex(words, _PLAIN)
    in_doubt = pc.match_substring_regex(words, rf"(^|[^\d.,]){_EITHER_MARK}")
    mark = decimal_mark() if in_doubt.true_count else "point"
    if mark == "comma":
        is_plain = pc.and_not(is_plain, in_doubt)
    numbers = np.full((len(words), 3), np.nan)
    numbers[:, 0] = pc.if_else(is_plain, words, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    comparator, unit = np.full(len(words), -1, np.int8), np.full(len(words), -1, np.int32)
    units: dict[str, int] = {}
    is_filled = words.is_valid().to_numpy(zero_copy_only=False, writable=True)
    others = np.flatnonzero(is_filled & np.isnan(numbers[:, 0]))
    for row, text in zip(others, words.take(others).to_pylist(), strict=True):
        if len(text) > _MAX_CHARS:
            continue
        numbers[row, 0], is_filled[row] = _number(text, mark), number_readings(text)[2]
        bare = _MARK.sub("", text).replace("≤", "<=").replace("≥", ">=")
        found = np.isnan(numbers[row, 0]) and _DECORATED.fullmatch(bare)
        if found and (not found["unit"] or is_unit(found["unit"])):
            numbers[row] = [_number(found[name] or "", mark) for name in ("first", "second", "third")]
            comparator[row] = COMPARATORS.index(found["comparator"]) if found["comparator"] else -1
            unit[row] = units.setdefault(found["unit"], len(units)) if found["unit"] else -1
    numbers[np.isin(np.abs(numbers), PLACEHOLDERS)] = np.nan
    return Readings(numbers, comparator, unit, list(units), is_filled)


def _number(text: str, mark: str | None) -> float:
    with_point, with_comma, _ = number_readings(text)
    if np.isnan(with_point) or np.isnan(with_comma):
        return float(np.fmax(with_point, with_comma))
    if mark is None and abs(with_comma) < abs(with_point):
        raise DataRefused(
            "In numbers like 1,234 the comma could be a decimal mark or mark thousands, and no other number "
            "shows which. Set icu.source.decimal_mark to point or comma."
        )
    return with_comma if mark == "comma" else with_point
