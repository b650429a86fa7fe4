"""A code means something only in its system: 3628 is dopamine in RxNorm, and anything in a hospital's own list."""

from wardflow.icu.sources.drugs import RXNORM

# What each system goes by in FHIR, OMOP and MEDS, and what stands before its codes in a mapping.
_PREFIXES = {
    **dict.fromkeys(["loinc", "http://loinc.org", "urn:oid:2.16.840.1.113883.6.1"], ""),
    **dict.fromkeys(
        ["rxnorm", "http://www.nlm.nih.gov/research/umls/rxnorm", "urn:oid:2.16.840.1.113883.6.88"], RXNORM
    ),
}


def standard_code(system: str, code: str) -> str | None:
    """The code as the built-in variables name it, or None if they know no such system.

    >>> standard_code("LOINC", "8867-4"), standard_code("RxNorm", "7512"), standard_code("urn:local", "8867-4")
    ('8867-4', 'rxnorm:7512', None)
    """
    prefix = _PREFIXES.get(system.casefold().replace("https:", "http:").rstrip("/"))
    return None if prefix is None or not code else prefix + code


def parent_code(parent: str) -> str:
    """What a code also goes by, given its parent in a table of codes: SYSTEM/CODE, or /CODE as it stands.

    >>> [parent_code(name) for name in ("LOINC/2160-0", "RxNorm/7512", "LOCAL/K", "/drug:Ampicillin/Sulbactam")]
    ['2160-0', 'rxnorm:7512', 'K', 'drug:Ampicillin/Sulbactam']
    """
    system, _, code = parent.rpartition("/")
    return parent[1:] if parent.startswith("/") else standard_code(system, code) or code
