"""The section on a branch's validation, from the summary that `wardflow.core.validation.conclude` wrote."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.summary import CheckSummary, ValidationSummary
from wardflow.reports.blocks import Section, count, details, paragraph, table


def section(summary: ValidationSummary) -> Section:
    checks, unit = summary["checks"], summary["unit"]
    unmet = [check for check in checks if not check["passed"]]
    blocks = [
        paragraph(
            f"{_kept(summary)}, and {len(checks) - len(unmet)} of "
            f"the contract's {len(checks)} rules held without exception. A value that breaks a rule is masked "
            "with its reason. It is never clipped or guessed."
        )
    ]
    if summary["set_aside"]:
        blocks.append(table(["Set aside because", unit[0].upper() + unit[1:]], _counts(summary["set_aside"])))
    if summary["masked"]:
        blocks.append(table(["Masked because", "Count"], _counts(summary["masked"])))
    if unmet:
        blocks.append(details(f"Rules with exceptions: {len(unmet)}", _checks(unmet)))
    return Section("Validation", [*blocks, details(f"All {len(checks)} rules", _checks(checks))])


def _kept(summary: ValidationSummary) -> str:
    if summary["kept"] is None:
        return f"Under {MIN_PATIENTS} {summary['unit']} were kept"
    return f"About {summary['kept']:,} of {count(summary['found'])} {summary['unit']} were kept"


def _counts(by_reason: Mapping[str, int | None]) -> list[list[str]]:
    return [[reason, count(number)] for reason, number in by_reason.items()]


def _checks(checks: Sequence[CheckSummary]) -> Markup:
    return table(
        ["Rule", "Held", "Checked", "Exceptions", "Advice"],
        (
            [
                c["name"],
                c["passed"],
                count(c["rows"]),
                count(c["unexpected"]),
                "" if c["passed"] else c["advice"],
            ]
            for c in checks
        ),
    )
