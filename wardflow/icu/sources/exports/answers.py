"""Columns that say yes or no, in an export's own words."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from wardflow.icu.sources.exports.dispositions import died_by_disposition
from wardflow.icu.sources.mapping import TableMap
from wardflow.icu.sources.variables import OR, wildcards
from wardflow.tabular.cells import MISSING_WORDS, yes_or_no
from wardflow.tabular.columns import Columns, is_filled
from wardflow.tabular.dates import Floats
from wardflow.tabular.groups import Groups

UNCLEAR = 0.5
"""Beside 1 for yes, 0 for no and NaN for no answer: answers that disagree, or a word that is neither."""
UNKNOWN_WORD = 0.25
"""Under `died`, in place of `UNCLEAR`, for a word that is not known. It yields to any record that is."""
_RESULTS = {"positive": 1, "negative": 0}


def answers(rows: Columns, role: str, tables: Mapping[str, TableMap]) -> Floats:
    """What each row says under a role, which may have several columns."""
    found, is_said = np.full(rows.rows, np.nan), is_filled(rows[role])
    if is_said.any():
        said = rows.select("table", role).take(is_said)
        alike = Groups(*said.values())
        meanings = [
            _answer(text, _RESULTS | (tables[name].words.get(role, {}) if name in tables else {}), role)
            for name, text in zip(*said.take(alike.first).values(), strict=True)
        ]
        found[is_said] = np.array(meanings)[alike.number]
    return found


def _answer(text: str, words: Mapping[str, int], role: str) -> float:
    """
    >>> [_answer(text, {"*": 0, "Tot": 1}, "died") for text in ("TOT", "Heim", "NULL", f"Heim{OR}1")]
    [1.0, 0.0, nan, 0.5]
    """
    meanings = (_meaning(cell, words, role) for cell in text.split(OR) if cell not in MISSING_WORDS)
    said = {meaning for meaning in meanings if not np.isnan(meaning)}
    said = said - {UNKNOWN_WORD} or said
    return UNCLEAR if len(said) > 1 else said.pop() if said else np.nan


def _meaning(cell: str, words: Mapping[str, int], role: str) -> float:
    """The user's word that spells out most of the cell counts. A bare * takes what is not plainly yes or no."""
    fitting = [word for word in words if re.fullmatch(wildcards([word]), cell, re.IGNORECASE)]
    word, plain = (
        max(fitting, key=lambda w: len(w.replace("*", "")), default=None),
        yes_or_no(pa.array([cell]))[0],
    )
    otherwise = UNCLEAR
    if role == "died" and np.isnan(plain):
        known = died_by_disposition(cell)
        plain, otherwise = (np.nan, UNKNOWN_WORD) if known is None else (known, np.nan)
    if word is not None and (word != "*" or np.isnan(plain)):
        return float(words[word])
    return otherwise if np.isnan(plain) else float(plain)
