"""What the words for where a patient went say of their death."""

import re

import numpy as np

from wardflow.tabular.cells import UNKNOWN_WORDS

_DEAD = "died|dead|death|deceased|expired|exp|morgue|funeral"
_PLACES = (
    "home|self care|hospice|rehab\\w*|snf|nursing|long term|ltach?|ama|aadvice|against|assisted living|psych\\w*|"
    "facility|hcf|(acute|care|other|another|term|health) hosp(ital)?|jail|prison|shelter|alive|survived"
)
STILL_THERE = re.compile(r"still[\W_]+(an?[\W_]+)?(in)?(patient|admitted)", re.IGNORECASE)
_NOTHING = re.compile(
    r"unk|oth|other|missing|not (known|recorded|applicable)|still .*|floor|ward|step ?down.*"
)
# The first that fits counts.
_MEANINGS: tuple[tuple[re.Pattern[str], float | None], ...] = (
    (re.compile(rf"\bnot ({_DEAD})\b"), 0.0),
    (re.compile(rf"\b({_DEAD}) (at home|after|post)\b"), None),
    (re.compile(rf"\b({_DEAD})\b"), 1.0),
    (re.compile(rf"\b({_PLACES})\b"), 0.0),
)


def died_by_disposition(text: str) -> float | None:
    """1 for a death, 0 for leaving alive, NaN for words that say nothing, and None for words that are not known.

    No bare number is known: 07 is a discharge against advice in one country, and a death in another.

    >>> [died_by_disposition(text) for text in ("DEAD/EXPIRED", "Not expired", "group_home", "UNK", "20")]
    [1.0, 0.0, 0.0, nan, None]
    """
    words = re.sub(r"[\W_]+", " ", text).strip().casefold()
    if text.casefold() in UNKNOWN_WORDS or _NOTHING.fullmatch(words):
        return np.nan
    return next((meaning for pattern, meaning in _MEANINGS if pattern.search(words)), None)


def as_disposition(text: str) -> str:
    """A cell of a column that never holds yes or no, for the role `died`. There, 1 is often the code for home."""
    return text if re.search(r"[^\W\d_]{2}", text) else f"code {text}"


def says_died(text: str) -> str | None:
    """Yes, as 1, for words that mean death. Leaving a unit for any other place says nothing of the admission."""
    return "1" if died_by_disposition(text) == 1 else None
