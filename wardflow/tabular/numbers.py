"""Numbers with either decimal mark, and with or without marks between thousands."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.tabular.cells import MISSING_WORDS

_MISSING = {word.lower() for word in MISSING_WORDS}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?")
_SWAP_MARKS = str.maketrans(",.", ".,")
_SHOWS_MARK = r"^[<>=\s+-]*(\d+{mark}(\d{1,2}|\d{4,})|(0|\d{4,}){mark}\d+|\d{1,3}({other}\d{3})+{mark}\d+)$"


@dataclass(frozen=True)
class Numbers:
    """Cells read as numbers. A cell that is empty, or says so, is NaN and has neither flag."""

    values: NDArray[np.float64]
    unparseable: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]  # like 1,234 in a file that never shows its decimal mark; NaN


def parse_numbers(cells: pa.Array | pa.ChunkedArray, origin: NDArray[np.integer] | None = None) -> Numbers:
    """Read text as numbers. `origin` gives each cell's file, if there are several.

    A cell such as 1,234 or 1.234 follows the decimal mark of its file's other cells. Failing those, a point
    is a decimal point and a comma is ambiguous.

    >>> parse_numbers(pa.array(["36,6", "1.250", "7,345", "n/a"])).values.tolist()
    [36.6, 1250.0, 7.345, nan]
    """
    array = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    code = encoded.indices.to_numpy()
    readings = np.array([number_readings(text or "") for text in encoded.dictionary.to_pylist()]).reshape(
        -1, 3
    )
    with_point, with_comma, is_filled = readings.T
    only_point = np.isnan(with_comma) & ~np.isnan(with_point)
    only_comma = np.isnan(with_point) & ~np.isnan(with_comma)
    unparseable = np.isnan(with_point) & np.isnan(with_comma) & (is_filled == 1)
    values = np.where(only_comma, with_comma, with_point)[code]
    ambiguous = np.zeros(len(code), dtype=bool)
    # Read with a decimal comma, a cell is smaller if its mark is a comma and larger if it is a point.
    has_comma = np.abs(with_comma) < np.abs(with_point)
    if has_comma.any() or only_comma.any():
        file = np.zeros(len(code), dtype=int) if origin is None else origin
        votes = np.bincount(file, weights=(only_comma.astype(float) - only_point)[code])[file]
        values = np.where((votes > 0) & ~only_point[code], with_comma[code], values)
        ambiguous = (votes == 0) & has_comma[code]
        values[ambiguous] = np.nan
    return Numbers(values, unparseable[code], ambiguous)


def decimal_marks(words: pa.Array) -> dict[str, int]:
    """How many of these texts can be read with only one decimal mark."""
    marks = {"point": (r"\.", ","), "comma": (",", r"\.")}
    patterns = {
        name: _SHOWS_MARK.replace("{mark}", m).replace("{other}", o) for name, (m, o) in marks.items()
    }
    return {name: pc.match_substring_regex(words, pattern).true_count for name, pattern in patterns.items()}


def number_readings(cell: str) -> tuple[float, float, bool]:
    """The cell's value if the decimal mark is a point, if it is a comma, and whether it says anything."""
    # Only bare numbers are remembered: other text may tell of a patient, and must not outlive its export.
    return _remembered(cell) if not cell.strip("0123456789.,-") else _readings(cell)


def _readings(cell: str) -> tuple[float, float, bool]:
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")
    return _with_point(text), _with_point(text.translate(_SWAP_MARKS)), text not in _MISSING


_remembered = lru_cache(maxsize=65_536)(_readings)


def _with_point(text: str) -> float:
    if _GROUPED.fullmatch(text):
        return float(re.sub(r"[, ']", "", text))
    return float(text) if _NUMBER.fullmatch(text) else np.nan


def plain_numbers(cells: pa.Array) -> NDArray[np.float64]:
    """Digits with at most one decimal mark of either kind, for columns that never mark thousands. Else NaN."""
    encoded = cells.fill_null("").dictionary_encode()
    words = pc.replace_substring(encoded.dictionary, ",", ".")
    numbers = pc.if_else(pc.match_substring_regex(words, r"^-?\d+(\.\d*)?$"), words, None).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)[encoded.indices.to_numpy()]
