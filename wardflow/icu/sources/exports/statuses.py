"""What a row's status says, in the words of FHIR, HL7 version 2, MIMIC and common record systems."""

import re
from collections.abc import Mapping
from typing import Literal

from wardflow.icu.sources.variables import wildcards
from wardflow.tabular.cells import MISSING_WORDS
from wardflow.tabular.header import name_key

Status = Literal["stands", "preliminary", "amended", "retracted", "withheld", "stopped", "ordered", "unknown"]

RETRACTIONS = (
    "entered-in-error", "entered in error", "entered_in_error", "in error", "error", "cancelled", "canceled",
    "deleted", "delete", "d", "retracted", "withdrawn", "void", "voided", "rewritten", "not-done", "revoked",
)  # fmt: skip
"""These take back a row of any table. The other words here are for tables of events."""
_WORDS: dict[Status, str] = {
    "stands": "final f finalresult finalized finalised u a "
    "registered pending inprocess collected received verified authverified authorized authorised validated valid "
    "resulted reported released signed confirmed ok new active inprogress running started restarted "
    "complete completed done performed given administered newbag ratechange rateverify "
    "finished finishedrunning changedoserate changed flushed bolus",
    "preliminary": "preliminary preliminaryresult prelim p partial s r",
    "amended": "amended corrected c edited modified revised appended correctedresult editedresultfinal",
    "retracted": " ".join(map(name_key, RETRACTIONS))
    + " x w invalid invalidated rejected erroneous wrongpatient notperformed",
    "withheld": "onhold hold held withheld notgiven notadministered refused missed omitted "
    "planned scheduled due draft preparation",
    "stopped": "stopped paused discontinued",
    "ordered": "ordered requested prescribed",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}


def status_kind(text: str | None, own: Mapping[str, int]) -> Status:
    """`own` has the user's words, with 1 for a row that stands. One with a * takes only what is not built in.

    >>> [status_kind(text, {"Storno*": 0}) for text in ("Auth (Verified)", "W", "STORNO 2", "Z9", None)]
    ['stands', 'retracted', 'retracted', 'unknown', 'stands']
    """
    if text is None or text in MISSING_WORDS:
        return "stands"
    built_in = _KINDS.get(name_key(text))
    fitting = [
        word
        for word in own
        if not (built_in and "*" in word) and re.fullmatch(wildcards([word]), text, re.IGNORECASE)
    ]
    if fitting:
        return "stands" if own[max(fitting, key=len)] else "retracted"
    return built_in or "unknown"
