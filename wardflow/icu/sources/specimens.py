"""What a result was measured in, and which of the built-in variables that suits."""

import re
from typing import Literal

Specimen = Literal["arterial", "venous", "blood", "other"]
ARTERIAL = ("pao2", "paco2", "sao2", "ph")
"""The variables that only arterial blood gives. The dictionary's other labs are of any blood."""
PH_OF_ANY_BLOOD = "11558-4"
GASES_OF_ANY_BLOOD = {"11556-8": "pao2", "11557-6": "paco2"}
"""LOINC codes that leave it to the row's specimen whether the blood is arterial."""

# Words, then the codes of HL7's table 0487 and of SNOMED CT. The first that fits counts.
_KINDS: dict[Specimen, str] = {
    "other": r"urin|spinal|pleura|periton|ascit|fluid|stool|fa?ec(es|al)|sputum|dialys|sweat|saliva|synov|drain"
    r"|gastric|marrow|ecmo|oxygenator|circuit|filter|umbilic|unsatisfactory|\b(csf|bile|cord|ur|122575003|258450006)\b",
    "venous": r"venous|vein|capillar|pulmonary art|\b(non|not)\W*art"
    r"|\b(ven|mix|mixed|vbg|bldv|bldc|bldmv|122555007|122554006)\b",
    "arterial": r"arter|\b(art|abg|blda|122552005)\b",
    "blood": r"blood(?!y)|serum|plasma|\b(bld|wb|ser|plas|119297000|119364003|119361006)\b",
}
# With any further word, such as "arterialised" or "presumed", it is blood but perhaps not the patient's arterial blood.
_OF_AN_ARTERY = re.compile(
    r"art|arter(y|ial|ia|iell\w*)|abg|blda|bld|blood|blut|whole|wb|plasma|serum|gas|specimen|sample|line|catheter"
    r"|puncture|stick|syringe|left|right|radial|femoral|brachial|from|of|a"
)


def specimen_kind(words: str) -> Specimen | None:
    """Capillary and mixed blood count as venous. None if the words settle nothing.

    >>> [specimen_kind(words) for words in ("ART.", "CENTRAL VENOUS.", "blood/plasma/serum", "Urine, 24 h", "X1")]
    ['arterial', 'venous', 'blood', 'other', None]
    """
    text = words.replace("_", " ").casefold()
    found = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), None)
    is_doubtful = not all(map(_OF_AN_ARTERY.fullmatch, re.findall(r"[^\W\d]+|\?", text)))
    return "blood" if found == "arterial" and is_doubtful else found
