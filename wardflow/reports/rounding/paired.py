"""The rule for each number in a `Comparison`."""

from wardflow.core.privacy import mean_tolerance
from wardflow.reports.rounding.data import patients_around
from wardflow.reports.rounding.rules import count, figure, rate, share, within
from wardflow.reports.rounding.walk import Field, Rules


def cases_around(field: Field) -> float:
    return field.around("cases").exact


def others_around(field: Field) -> float:
    return patients_around(field) - cases_around(field)


COMPARISON: Rules = {
    **dict.fromkeys(("patients", "cases", "stays", "case_stays", "patients_without"), count),
    "unscored_share": within(lambda field: mean_tolerance(field.exact, patients_around(field))),
    "figures": {
        **dict.fromkeys(("auroc", "auprc"), figure),
        "burden": rate(patients_around),
        "found": {"*": share(cases_around)},
        "others_alerted": {"*": share(others_around)},
    },
}
