"""The drugs behind the built-in treatments: their names, and their RxNorm ingredients."""

import re
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

DRUG = "drug:"
"""Stands before the name in a preset's table of drugs, so that a dose of potassium is never its level."""
ORDERED = "prescription:"
"""The same for an order. One for an antibiotic shows a suspicion, but one for an infusion gives no times or rate."""
MEDICATION = "Medication/"
"""Stands before the id of a FHIR resource that says which drug it was."""

_ANTIBACTERIALS = (
    "cef cephalex cillin penem floxacin cycline gentamicin amikacin azithromycin clarithromycin erythromycin "
    "clindamycin daptomycin fosfomycin kanamycin lincomycin neomycin streptomycin tobramycin vancomycin vancin "
    "chloramphenicol colist linezolid metronidazole nitrofurantoin rifampi sulfadiazine sulfamethoxazole trimethoprim "
    "aztreonam trimoxazole teicoplanin quinupristin augmentin bactrim flagyl keflex unasyn zosyn"
)
# The MIMIC Code Repository's suspicion of infection also counts these.
_ALSO_COUNTED = "amphotericin anidulafungin mupirocin"
_INFUSIONS = {
    "norepinephrine": ("norepinephrine noradrenaline levophed", "7512"),
    "epinephrine": ("epinephrine adrenaline", "3992"),
    "dopamine": ("dopamine", "3628"),
    "phenylephrine": ("phenylephrine", "8163"),
    "vasopressin": ("vasopressin argipressin", "11149"),
    "dobutamine": ("dobutamine", "3616"),
}
RXNORM = "rxnorm:"
_CODES = {
    drug: (*names.split(), *(f"{DRUG}{name}*" for name in names.split()), f"{RXNORM}{rxnorm}")
    for drug, (names, rxnorm) in _INFUSIONS.items()
}
VASOPRESSORS = tuple(drug for drug in _INFUSIONS if drug != "dobutamine")
_STEMS = f"{_ANTIBACTERIALS} {_ALSO_COUNTED}".split()
_ANTIBIOTIC_INGREDIENTS = [
    f"{RXNORM}{code}" for code in (723, 733, 2180, 2193, 2551, 6922, 8339, 11124, 18631, 20481, 29561, 82122)
]
DRUG_CODES = _CODES | {
    "vasopressor": tuple(code for drug in VASOPRESSORS for code in _CODES[drug]),
    "antibiotic": (
        *(f"{kind}*{stem}*" for kind in (DRUG, ORDERED) for stem in _STEMS),
        *_ANTIBIOTIC_INGREDIENTS,
    ),
    "antibiotic_order": tuple(f"{ORDERED}*{stem}*" for stem in _STEMS),
}
"""By built-in variable, the codes that it has in every format."""

STOPPED_WORDS = (
    "off", "stop", "stopped", "held", "hold", "on hold", "on-hold", "withheld", "paused", "pause", "discontinued",
    "d/c", "dc'd", "d/c'd", "weaned off", "turned off", "not given", "not running", "not done", "refused", "cancelled",
    "canceled",
)  # fmt: skip
"""In lower case, the values which say that a treatment is not being given."""
_RUNNING = re.compile(
    r"\d|^(y|yes|t|true|x|on|running|infusing|given|administered|(re)?start(ed)?|continued?)$|"
    + "|".join(name for names, _ in _INFUSIONS.values() for name in names.split()),
    re.IGNORECASE,
)

# Words, then SNOMED CT's codes. FHIR gives several of these for one route, with commas between them.
_LOCAL = re.compile(
    r"(^|, )(ou|os|od|au|as|ad|tp|6064005|54485002|10547007|46713006)(,|$)"
    r"|\b(eyes?|ears?|otic|nasal|cream|gel|ointment|cutaneous)\b|ophth|topical|desensiti|intranasal",
    re.IGNORECASE,
)
_NO_INFUSION = re.compile(
    r"\b(po|oral(ly)?|per os|mouth|ng|og|peg|[gj] ?-?tube|sl|ih|neb|im|sc|sq|pr|td|id|ij|ed|nu|nas|vg|ip|dwell)\b"
    r"|inhal|nebul|intramusc|subcut|rectal|enteral\b(?<!parenteral)|gastr|jejun|subling|buccal|dermal|epidural|thecal"
    r"|nerve|infiltrat|tracheal|periton|vagin|dialys"
    r"|\b(26643006|78421000|34206005|37161004|447694001|18679011000001101|37839007|447964005|372464004|45890007)\b",
    re.IGNORECASE,
)
_INTO_BLOOD = re.compile(
    r"\b(i\.?v|ivp|ivpb|ivpca|io|cvc|cvl|picc|piv|47625008|417255000)\b"
    r"|intraven|intraoss|infus|drip|parenteral|central|peripheral",
    re.IGNORECASE,
)
# Local anaesthetics, also by their RxNorm ingredients, and forms that cannot be infused.
_NO_INFUSION_PRODUCT = re.compile(
    rf"caine|tablet|capsule|suppositor|auto-?inject|inhal|nebul|\boral\b|^{RXNORM}(6387|1815|35780|6759|592464)$",
    re.IGNORECASE,
)


def is_local(route_or_form: str) -> bool:
    """Whether a drug is for the skin, an eye, an ear or the nose, or a trace for desensitisation.

    >>> [is_local(text) for text in ("BOTH EYES", "TP", "Mupirocin Cream 2%", "per os", "Subcutaneous")]
    [True, True, True, False, False]
    """
    return bool(_LOCAL.search(route_or_form))


def route_kind(route: str) -> Literal["local", "blood", "other"] | None:
    """Only a route into the blood can be an infusion's. None if the words settle nothing.

    >>> [route_kind(text) for text in ("IV DRIP", "78421000", "Left eye", "Route 9")]
    ['blood', 'other', 'local', None]
    """
    if is_local(route):
        return "local"
    return "other" if _NO_INFUSION.search(route) else "blood" if _INTO_BLOOD.search(route) else None


def is_no_infusion(code: str) -> bool:
    """Whether a drug's name or ingredient rules out an infusion, as that of lidocaine with epinephrine does."""
    return code.startswith((DRUG, ORDERED, RXNORM)) and bool(_NO_INFUSION_PRODUCT.search(code))


def may_be_running(value: str) -> bool:
    """Whether the value of a vasopressor's row is a dose, a yes or the drug's name."""
    return bool(_RUNNING.search(value))


def as_drug(names: pa.Array, *, ordered: bool = False) -> pa.Array:
    return pc.binary_join_element_wise(ORDERED if ordered else DRUG, names, "")
