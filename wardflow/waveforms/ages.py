"""Ages as headers and tables write them."""

import re

from wardflow.tabular.cells import UNKNOWN_WORDS

MAX_AGE_YEARS = 120
OVER_89_CODE, OVER_89_YEARS = 300, 90  # how PhysioNet's ECG sets write such an age, and how it is kept
UNREADABLE_AGE = -1.0
"""Stands for an age that is given but cannot be read, in ingested records. Scoring flags it."""

_PER_YEAR = {
    r"y|yo|y/o|yrs?|years?": 1,
    r"mos?|mths?|months?": 12,
    r"w|wks?|weeks?": 52.18,
    r"d|days?": 365.25,
    r"h|hrs?|hours?": 8766,
}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([a-z/]*)\.? ?")
_OVER_89 = re.compile(r"(?:> ?89|>= ?90|90 ?\+)(?: ?y[a-z]*)?")
_MAX_CHARACTERS = 40


def plausible(years: float) -> float:
    if years == OVER_89_CODE:
        return OVER_89_YEARS
    return years if 0 <= years <= MAX_AGE_YEARS else UNREADABLE_AGE


def read_age(text: str) -> float | None:
    """In years. None if the text gives no age.

    >>> [read_age(text) for text in ("61", "005Y", "006M", "1 year 6 months", ">89", "n/a", "61 M")]
    [61.0, 5.0, 0.5, 1.5, 90, None, -1.0]
    """
    text = " ".join(text.lower().split()).removesuffix(" old")
    if text in UNKNOWN_WORDS:
        return None
    if _OVER_89.fullmatch(text):
        return OVER_89_YEARS
    # Only DICOM's three digits make M mean months, and not male.
    text = re.sub(r"^(\d{3})m$", r"\1mo", text)
    if len(text) > _MAX_CHARACTERS or _PART.sub("", text):
        return UNREADABLE_AGE
    parts, years = _PART.findall(text), 0.0
    for number, unit in parts:
        unit = unit or ("y" if len(parts) == 1 else "")
        per_year = next((count for names, count in _PER_YEAR.items() if re.fullmatch(names, unit)), None)
        if per_year is None:
            return UNREADABLE_AGE
        years += float(number) / per_year
    return plausible(years)
