"""A FHIR CodeableConcept as the codes that a mapping names."""

from collections.abc import Mapping
from typing import Any

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.drugs import DRUG
from wardflow.icu.sources.formats.mimic_iv import MIMIC_ITEMS
from wardflow.icu.sources.names import USUAL_NAMES
from wardflow.icu.sources.variables import OR
from wardflow.icu.sources.vocabularies import standard_code

Concept = Mapping[str, Any]

SNOMED_CODES = {
    "heart_rate": ("364075005",), "resp_rate": ("86290005",), "sbp": ("271649006",), "dbp": ("271650006",),
    "temperature": ("386725007",), "spo2": ("431314004",), "weight": ("27113001",), "height": ("50373000",),
    "gcs": ("248241002",), "culture": ("30088009",), "renal_replacement": ("302497006", "714749008"),
}  # fmt: skip
_LOINC_CODES = [
    *(code for entry in DICTIONARY.values() for code in entry.loinc),
    *(name for names in USUAL_NAMES.values() for name in names if name.replace("-", "").isdigit()),
]
# The built-in codes that are bare numbers, each with the system that it belongs to.
_SYSTEM_OF = (
    {item: "mimic" for items in MIMIC_ITEMS.values() for item in items if item.isdigit()}
    | {code: "snomed" for codes in SNOMED_CODES.values() for code in codes}
    | dict.fromkeys(_LOINC_CODES, "loinc")
)
_OIDS = {"urn:oid:2.16.840.1.113883.6.1": "loinc", "urn:oid:2.16.840.1.113883.6.96": "snomed"}


def codes(concept: Concept) -> str:
    """Its standard codes if it has any, or else its local ones, or else its text.

    >>> urine = {"coding": [{"system": "urn:lab", "code": "NA"}, {"system": "http://loinc.org", "code": "2955-3"}]}
    >>> codes(urine), codes({"coding": [{"system": "urn:lab", "code": "50912"}]})
    ('2955-3', 'urn:lab|50912')
    """
    standard, local = [], []
    for coding in concept.get("coding", []):
        if "code" in coding:
            system, code = str(coding.get("system", "")), str(coding["code"])
            name = _OIDS.get(system, system.casefold())
            own = f"{system}|{code}" if system and _SYSTEM_OF.get(code, "") not in name else code
            if (known := standard_code(system, code)) or "snomed" in name:
                standard += [known or own, own]
            else:
                local.append(own)
    return OR.join(dict.fromkeys(standard or local)) or concept.get("text", "")


def display(concept: Concept) -> str | None:
    displays = (coding.get("display") or coding.get("code") for coding in concept.get("coding", []))
    return concept.get("text") or next(displays, None)


def words(concept: Concept) -> list[str]:
    """Its text, and the display and code of each coding."""
    found = (coding.get(name) for coding in concept.get("coding", []) for name in ("display", "code"))
    return [str(word) for word in dict.fromkeys([concept.get("text"), *found]) if word]


def drug_codes(concept: Concept) -> list[str]:
    """A drug's code is a product's, so it also goes by its names."""
    names = (DRUG + word for word in words(concept) if not word.isdigit())
    return [*filter(None, codes(concept).split(OR)), *names]
