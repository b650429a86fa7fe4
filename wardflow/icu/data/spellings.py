"""Which cells of text are spellings of a category."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def fits(cells: pa.ChunkedArray, spellings: str) -> NDArray[np.bool_]:
    encoded = cells.cast(pa.string()).combine_chunks().fill_null("").dictionary_encode()
    pattern = re.compile(spellings, re.IGNORECASE | re.DOTALL)
    found = np.array(
        [bool(text and pattern.fullmatch(text)) for text in encoded.dictionary.to_pylist()], bool
    )
    return found[encoded.indices.to_numpy()]
