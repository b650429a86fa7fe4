"""The rule for each number in the summaries that describe the data."""

from collections.abc import Mapping
from typing import Any

from wardflow.core.privacy import MIN_PATIENTS, mean_tolerance, near, share_tolerance
from wardflow.reports.rounding.rules import advice, count, faults, safe, share, total, within
from wardflow.reports.rounding.walk import Field, Rules


def _kept(field: Field) -> float:
    return field.around("validate").exact["kept"]


def _patients(field: Field) -> float:
    return field.around("patients").exact or 0


def _files(field: Field) -> int | None:
    """A few files are tables. Many may be one for each patient."""
    return field.exact if field.exact < MIN_PATIENTS else count(field)


def _coverage(field: Field) -> float | None:
    if 0 < round(field.exact * _kept(field)) < MIN_PATIENTS:
        return None
    return near(field.exact, share_tolerance(_kept(field)), field.earlier)


def _map_tolerance(field: Field) -> float:
    group, kind, missingness, *_ = field.upwards()
    # Release 0.1.0 did not record the size of a group, so it is taken for a small one.
    guess = field.around("flow").exact["included"] / (4 * len(kind.exact))
    stays = missingness.exact.get("stays", {}).get(kind.key, {}).get(group.key, guess)
    return mean_tolerance(field.exact, stays)


def _labelled(field: Field) -> Any:
    split = field.around("splits").exact[field.key]
    return total(lambda _: max(field.exact * split["patients"] / split["records"], MIN_PATIENTS))(field)


_of_kept, _of_patients = total(_kept), total(_patients)
_counts: Rules = {"*": count}
_map: Rules = {"*": within(_map_tolerance)}

DATA: Mapping[str, Rules] = {
    "manifest": {"files": _files},
    "ingest": {
        "files": _files,
        **dict.fromkeys(("found", "copies", "ignored"), count),
        **dict.fromkeys(("rows", "values"), _of_kept),
        **dict.fromkeys(("unmapped", "unmatched_outcomes"), faults),
        "dropped": {"*": faults},
        "notes": _counts,
    },
    "validate": {
        **dict.fromkeys(("found", "kept"), count),
        **dict.fromkeys(("set_aside", "left_out"), _counts),
        **dict.fromkeys(("derived_leads", "bridged_gaps"), faults),
        "masked": {"*": faults},
        "checks": {"rows": _of_kept, "unexpected": faults, "advice": advice},
        "coverage": {"*": _coverage},
        "rare_labels": safe,
        "windows": _of_kept,
        "rhythms": {"patients": count, "windows": _of_patients},
    },
    "grid": {
        **dict.fromkeys(("task", "variables", "statics"), safe),
        "flow": {
            **dict.fromkeys(("found", "set_aside", "included", "patients_in_two_splits"), count),
            "left_out": _counts,
            "splits": {
                "*": {"patients": count, "cases": count, "stays": _of_patients, "hours": _of_patients}
            },
        },
        "missingness": {"by_site": _map, "by_hours": _map, "stays": {"*": _counts}, "hidden": safe},
    },
    "signals": {
        "records": count,
        "splits": {"*": {"patients": count, "records": _of_patients}},
        "labels": {"*": {"*": _labelled}},
        "leads": {"*": {"*": share(_kept)}},
    },
}
