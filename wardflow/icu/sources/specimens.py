"""What a result was measured in, and which of the built-in variables that suits."""

import re
from typing import Literal

Specimen = Literal["arterial", "venous", "blood", "other"]
ARTERIAL = ("pao2", "paco2", "sao2", "ph")
"""The variables that only arterial blood gives. The dictionary's other labs are of any blood."""

# Words, then the codes of HL7's table 0487 and of SNOMED CT. The first that fits counts.
_KINDS: dict[Specimen, str] = {
    "other": r"urin|spinal|pleura|periton|ascit|fluid|stool|fa?ec(es|al)|sputum|dialys|sweat|saliva|synov|drain"
    r"|gastric|marrow|\b(csf|bile|cord|ur|122575003|258450006)\b",
    "venous": r"venous|vein|capillar|pulmonary art|\b(ven|mix|mixed|vbg|bldv|bldc|bldmv|122555007|122554006)\b",
    "arterial": r"arter|\b(art|abg|blda|122552005)\b",
    "blood": r"blood|serum|plasma|\b(bld|wb|ser|plas|119297000|119364003|119361006)\b",
}


def specimen_kind(words: str) -> Specimen | None:
    """Capillary and mixed blood count as venous. None if the words settle nothing.

    >>> [specimen_kind(words) for words in ("ART.", "CENTRAL VENOUS.", "blood/plasma/serum", "Urine, 24 h", "X1")]
    ['arterial', 'venous', 'blood', 'other', None]
    """
    text = words.replace("_", " ").casefold()
    return next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), None)
