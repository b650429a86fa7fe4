"""Columns that say yes or no, in an export's own words."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.typing import SeriesGroupBy

from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.variables import OR, wildcards
from wardflow.tabular.cells import MISSING_WORDS, yes_or_no

UNCLEAR = 0.5
"""Beside 1 for yes, 0 for no and NaN for no answer: answers that disagree, or a word that is neither."""
_RESULTS = {"positive": 1, "negative": 0}


def answers(rows: pd.DataFrame, role: str, tables: Mapping[str, TableMap]) -> pd.Series:
    """What each row says under a role, which may have several columns."""
    found = pd.Series(np.nan, rows.index)
    for name, texts in rows[role].dropna().groupby(rows["table"]):
        words = _RESULTS if name not in tables else _RESULTS | tables[name].words.get(role, {})
        found[texts.index] = texts.map({text: _answer(text, words) for text in texts.unique()}).astype(float)
    return found


def agreed(groups: "SeriesGroupBy") -> pd.Series:
    """The one answer of each group."""
    least = groups.min()
    return least.mask(groups.max() > least, UNCLEAR)


def _answer(text: str, words: Mapping[str, int]) -> float:
    """
    >>> [_answer(text, {"*": 0, "Expired": 1}) for text in ("EXPIRED", "Home", "NULL", f"Home{OR}1")]
    [1.0, 0.0, nan, 0.5]
    """
    said = {_meaning(cell, words) for cell in text.split(OR) if cell not in MISSING_WORDS}
    return UNCLEAR if len(said) > 1 else said.pop() if said else np.nan


def _meaning(cell: str, words: Mapping[str, int]) -> float:
    """The user's word that spells out most of the cell counts. A bare * takes what is not plainly yes or no."""
    fitting = [word for word in words if re.fullmatch(wildcards([word]), cell, re.IGNORECASE)]
    word, plain = (
        max(fitting, key=lambda w: len(w.replace("*", "")), default=None),
        yes_or_no(pa.array([cell]))[0],
    )
    if word is not None and (word != "*" or np.isnan(plain)):
        return float(words[word])
    return UNCLEAR if np.isnan(plain) else float(plain)
