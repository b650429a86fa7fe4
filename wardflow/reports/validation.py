"""The section on a branch's validation, from the summary that `wardflow.validation.conclude` wrote."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from wardflow.reports.blocks import Section, details, paragraph, table


def section(summary: Mapping[str, Any]) -> Section:
    checks, unit = summary["checks"], summary["unit"]
    unmet = [check for check in checks if not check["passed"]]
    blocks = [
        paragraph(
            f"{summary['kept']:,} of {summary['found']:,} {unit} were kept, and {len(checks) - len(unmet)} of "
            f"the contract's {len(checks)} rules held without exception. A value that breaks a rule is masked "
            "with its reason. It is never clipped or guessed."
        )
    ]
    if summary["set_aside"]:
        blocks.append(table(["Set aside because", unit[0].upper() + unit[1:]], summary["set_aside"].items()))
    if summary["masked"]:
        blocks.append(table(["Masked because", "Count"], summary["masked"].items()))
    if unmet:
        blocks.append(details(f"Rules with exceptions: {len(unmet)}", _checks(unmet)))
    return Section("Validation", [*blocks, details(f"All {len(checks)} rules", _checks(checks))])


def _checks(checks: Sequence[Mapping[str, Any]]) -> Markup:
    return table(
        ["Rule", "Held", "Checked", "Exceptions", "Advice"],
        (
            [c["name"], c["passed"], c["rows"], c["unexpected"], "" if c["passed"] else c["advice"]]
            for c in checks
        ),
    )
