"""What a cell of text stands for: nothing, yes or no, or an identifier."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING_WORDS = ("", "NaN", "nan", "NA", "N/A", "#N/A", "null", "NULL", "None", "-")
UNKNOWN_WORDS = frozenset({*map(str.lower, MISSING_WORDS), "unknown", "?"})
"""In lower case, what a person writes for a fact that they do not know."""
YES_OR_NO = dict.fromkeys(["yes", "y", "true", "t"], 1.0) | dict.fromkeys(["no", "n", "false", "f"], 0.0)


def yes_or_no(cells: pa.Array) -> NDArray[np.float64]:
    """1 for yes, 0 for no, and NaN for anything else.

    >>> yes_or_no(pa.array(["Yes", "f", "1,0", "0.00", "2", None])).tolist()
    [1.0, 0.0, 1.0, 0.0, nan, nan]
    """
    meanings = YES_OR_NO | {"1": 1.0, "0": 0.0}
    encoded = cells.fill_null("").dictionary_encode()
    words = pc.replace_substring_regex(
        pc.utf8_lower(encoded.dictionary), r"^\+?0*([01])([.,]0*)?(e[+-]?0+)?$", r"\1"
    )
    position = pc.index_in(words, pa.array(list(meanings))).fill_null(-1).to_numpy()
    return np.array([*meanings.values(), np.nan])[position][encoded.indices.to_numpy()]


def identifiers(cells: pd.Series) -> pd.Series:
    """Text as it stands, but for the ".0" that a pass through floating point adds to a number."""
    return cells.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
