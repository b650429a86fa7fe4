"""The drugs behind the built-in treatments: their names, and their RxNorm ingredients."""

import re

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

_LOCAL = re.compile(
    r"^(ou|os|od|au|as|ad|tp)$|\b(eyes?|ears?|otic|nasal|cream|gel|ointment|cutaneous)\b|ophth|topical|desensiti",
    re.IGNORECASE,
)
_NO_INFUSION = re.compile(
    r"\b(po|oral|per os|ih|im|sc|pr)\b|inhal|nebul|intramusc|subcut|rectal", re.IGNORECASE
)


def is_local(route_or_form: str) -> bool:
    """Whether a drug is for the skin, an eye, an ear or the nose, or a trace for desensitisation.

    >>> [is_local(text) for text in ("BOTH EYES", "TP", "Mupirocin Cream 2%", "per os", "Subcutaneous")]
    [True, True, True, False, False]
    """
    return bool(_LOCAL.search(route_or_form))


def is_no_infusion(route: str) -> bool:
    """Whether a route rules out an infusion, as that of a phenylephrine tablet does."""
    return bool(_NO_INFUSION.search(route))


def as_drug(names: pa.Array, *, ordered: bool = False) -> pa.Array:
    return pc.binary_join_element_wise(ORDERED if ordered else DRUG, names, "")
