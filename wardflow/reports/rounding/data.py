"""The rule for each number in the summaries that describe the data."""

from collections.abc import Mapping

from wardflow.core.privacy import MIN_PATIENTS, near, share_tolerance
from wardflow.reports.rounding.rules import advice, count, faults, total
from wardflow.reports.rounding.walk import Field, Rules


def kept_records(field: Field) -> float:
    return field.around("validate").exact["kept"]


def patients_around(field: Field) -> float:
    return field.around("patients").exact or 0


def _files(field: Field) -> int | None:
    """A few files are tables. Many may be one for each patient."""
    return field.exact if field.exact < MIN_PATIENTS else count(field)


def _coverage(field: Field) -> float | None:
    if 0 < round(field.exact * kept_records(field)) < MIN_PATIENTS:
        return None
    return near(field.exact, share_tolerance(kept_records(field)), field.earlier)


of_kept, of_patients = total(kept_records), total(patients_around)
COUNTS: Rules = {"*": count}

MANIFEST: Mapping[str, Rules] = {"files": _files}
INGEST: Mapping[str, Rules] = {
    "files": _files,
    **dict.fromkeys(("found", "copies", "ignored"), count),
    "notes": COUNTS,
}
VALIDATE: Mapping[str, Rules] = {
    **dict.fromkeys(("found", "kept"), count),
    **dict.fromkeys(("set_aside", "left_out"), COUNTS),
    "masked": {"*": faults},
    "checks": {"rows": of_kept, "unexpected": faults, "advice": advice},
    "coverage": {"*": _coverage},
}
