"""What a code of a diagnosis or a drug means, and the groups of a family that it belongs to."""

import re
from typing import NamedTuple

from wardflow.icu.sources.drugs import DRUG, MEDICATION, ORDERED
from wardflow.icu.sources.variables import OR

ICD_9, ICD_10, EITHER_ICD, OTHER = "icd9", "icd10", "either", "other"
_SHAPES = {
    ICD_9: re.compile(r"(\d{3}|V\d\d)(\.?\d{0,2})|E(00\d|0[12]\d|030|[89]\d\d)(\.?\d?)"),
    ICD_10: re.compile(r"[A-Z]\d[0-9A-Z](\.?[0-9A-Z]{0,4})"),
}
_SYSTEMS = {
    ICD_9: re.compile(r"^0?9(cm)?$|icd9|21684011138836(2|42|103)$"),
    ICD_10: re.compile(r"^10(cm)?$|icd10|21684011138836(3|90)$"),
}
_SYSTEM_AND_CODE = re.compile(r"(.*)[/|:]([^/|:]*)", re.DOTALL)
_ATC = re.compile(r"[ABCDGHJLMNPRSV](\d\d([A-Z]([A-Z](\d\d)?)?)?)?")
_ATC_CHARACTERS = {"atc_1": 1, "atc_2": 3, "atc_3": 4, "atc_4": 5, "atc_5": 7}
_LONGEST_NAME = 80


class Diagnosis(NamedTuple):
    system: str
    code: str
    """Of ICD, in capitals and without its dot."""


def read_diagnosis(codes: str, system: str = "") -> Diagnosis:
    """The first ICD code among a row's. Its system stands in a column or before it, or shows in its shape.

    >>> [tuple(read_diagnosis(*row)) for row in (("i50.9",), ("DIAGNOSIS//ICD//9//V434",), ("V43.4",))]
    [('icd10', 'I509'), ('icd9', 'V434'), ('either', 'V434')]
    >>> [read_diagnosis(*row).system for row in (("E119",), ("E880.9",), ("4280", "ICD10CM"), ("4280", "SNOMED"))]
    ['icd10', 'icd9', 'other', 'other']
    """
    for text in codes.split(OR):
        found = _SYSTEM_AND_CODE.fullmatch(text)
        stated, code = (found[1], found[2]) if found else (system.removesuffix(".0"), text)
        # The German ICD-10 marks a code's role with a sign after it.
        code, stated = code.strip().upper().rstrip("+*!†-"), re.sub(r"[^a-z0-9]", "", stated.casefold())
        is_open = stated in ("", "icd", "diagnosis", "diagnosisicd")
        fitting = [
            name
            for name, shape in _SHAPES.items()
            if shape.fullmatch(code) and (is_open or _SYSTEMS[name].search(stated))
        ]
        if fitting:
            return Diagnosis(fitting[0] if len(fitting) == 1 else EITHER_ICD, code.replace(".", ""))
    return Diagnosis(OTHER, f"{system} {codes.partition(OR)[0]}")


def category(diagnosis: Diagnosis) -> str:
    """The part before the dot: three characters, or four for an external cause in ICD-9."""
    return diagnosis.code[: 4 if diagnosis.system == ICD_9 and diagnosis.code.startswith("E") else 3]


def drug_group(family: str, codes: str) -> str | None:
    """A drug's name or its ATC group, if the row's codes give that.

    >>> [drug_group(family, "ATC/C01CA03") for family in ("atc_2", "atc_4")], drug_group("atc_4", "C01")
    (['c01', 'c01ca'], None)
    >>> drug_group("drugs", f"12345{OR}drug:Heparin  Sodium"), drug_group("atc_1", "Heparin")
    ('heparin_sodium', None)
    """
    texts = codes.split(OR)
    if family in _ATC_CHARACTERS:
        characters = _ATC_CHARACTERS[family]
        for text in texts:
            system, code = found.groups() if (found := _SYSTEM_AND_CODE.fullmatch(text)) else ("atc", text)
            if "atc" in system.casefold() and _ATC.fullmatch(code.upper()) and len(code) >= characters:
                return code[:characters].lower()
        return None
    names = [text.partition(":")[2] for text in texts if text.startswith((DRUG, ORDERED))]
    # The id of a resource says nothing in another export.
    others = [text for text in texts if not text.startswith(MEDICATION)]
    name = as_name(next(iter(names or others), ""))
    return None if name in ("", "unk", "unknown") else name


def as_name(text: str) -> str:
    """Lower-case words joined by underscores."""
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))[:_LONGEST_NAME].rstrip("_")
