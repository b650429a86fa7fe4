"""What every branch's validate stage shares: Great Expectations, the set-aside list and the refusal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.spreadsheet import write_csv
from wardflow.core.summary import CheckSummary, ValidationSummary

SET_ASIDE = "set-aside.csv"


@dataclass(frozen=True)
class Check:
    """One rule of the contract. Counts only: Great Expectations' own results quote patients' values."""

    name: str
    passed: bool
    rows: int = 0
    unexpected: int = 0
    blocking: bool = True
    advice: str = ""
    """Said when the rule fails: the likely cause and the fix."""

    def summary(self) -> CheckSummary:
        return {
            "name": self.name,
            "passed": self.passed,
            "rows": self.rows,
            "unexpected": self.unexpected,
            "blocking": self.blocking,
            "advice": self.advice,
        }


class Validator:
    """An ephemeral Great Expectations context. Make one and reuse it: it takes seconds to import."""

    def __init__(self) -> None:
        import great_expectations as gx
        from great_expectations.data_context.types.base import ProgressBarsConfig

        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("frames").add_dataframe_asset("frame")
        self._batches = asset.add_batch_definition_whole_dataframe("whole")

    def check(self, frame: pd.DataFrame, rules: Mapping[str, Any], *, blocking: bool = True) -> list[Check]:
        """Run expectations, keyed by the name that reports give them. Results keep the rules' order."""
        import great_expectations as gx

        # A suite drops an expectation that equals another, so equal ones share a result.
        distinct: list[Any] = []
        for rule in rules.values():
            if rule not in distinct:
                distinct.append(rule)
        tagged = [rule.copy(update={"meta": {"index": index}}) for index, rule in enumerate(distinct)]
        outcome = self._batches.get_batch({"dataframe": frame}).validate(
            gx.ExpectationSuite("contract", tagged),
            result_format={"result_format": "BASIC", "partial_unexpected_count": 0},
        )
        results = {result.expectation_config.meta["index"]: result for result in outcome.results}
        return [
            _counts(name, results[distinct.index(rule)], len(frame), blocking) for name, rule in rules.items()
        ]


def _counts(name: str, outcome: Any, rows: int, blocking: bool) -> Check:
    # An expectation that raised comes back as a plain failure, which would blame the data for our fault.
    info = outcome.exception_info or {}
    for detail in [info] if "raised_exception" in info else info.values():
        if detail["raised_exception"]:
            raise RuntimeError(f"{name}: {detail['exception_message']}")
    result = outcome.result
    rows = int(result.get("element_count", rows)) - int(result.get("missing_count") or 0)
    return Check(name, bool(outcome.success), rows, int(result.get("unexpected_count") or 0), blocking)


def conclude(
    quarantine: Path,
    *,
    unit: str,
    total: int,
    set_aside: pd.DataFrame,
    max_set_aside: float,
    checks: Sequence[Check],
    masked: Mapping[str, int],
) -> ValidationSummary:
    """Return the part of the validation summary that all branches share, or refuse the data.

    `unit` is what was counted ("stays") and `total` how many were found. `set_aside` has a row for each of
    those left out: a `reason` that is safe to print, and any private columns (file, detail). It goes to
    `quarantine`, which outlives a refusal. `masked` counts masked values by reason.
    """
    write_csv(set_aside, quarantine / SET_ASIDE)
    reasons = {str(reason): int(n) for reason, n in sorted(set_aside["reason"].value_counts().items())}
    faults = _faults(checks)
    if len(set_aside) > max_set_aside * total:
        causes = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
        faults.insert(
            0,
            f"{len(set_aside):,} of {total:,} {unit} were set aside, over the limit of {max_set_aside:.0%}: {causes}.",
        )
    if faults:
        if len(set_aside):
            faults.append(f"What was set aside is listed in {Path(*quarantine.parts[-3:]) / SET_ASIDE}.")
        raise DataRefused("\n".join(faults))
    return {
        "unit": unit,
        "found": total,
        "kept": total - len(set_aside),
        "set_aside": reasons,
        "masked": dict(masked),
        "checks": [check.summary() for check in checks],
    }


def require_met(checks: Sequence[Check]) -> None:
    """Refuse the data if a blocking rule failed. For a step that sets nothing aside."""
    if faults := _faults(checks):
        raise DataRefused("\n".join(faults))


def _faults(checks: Sequence[Check]) -> list[str]:
    return [_fault(check) for check in checks if check.blocking and not check.passed]


def _fault(check: Check) -> str:
    count = f" for {check.unexpected:,} of {check.rows:,}" if check.unexpected else ""
    return f"Not met{count}: {check.name}. {check.advice}".strip()
