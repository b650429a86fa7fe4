"""How a rule of the ICU contract is declared, and tested by Great Expectations."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import great_expectations.expectations as gxe
import pandas as pd

from wardflow.core.validation import Check, Validator
from wardflow.icu.data.facts import Facts


@dataclass(frozen=True)
class Rule:
    name: str
    expectation: Any
    advice: str
    blocking: bool = True
    counted: tuple[int, int] | None = None  # values checked and exceptions, where the frame only sums them up


def check_rules(*groups: tuple[pd.DataFrame, Iterable[Rule]]) -> list[Check]:
    """Each rule's result on the frame that it comes with."""
    validator, checks = Validator(), []
    for frame, declared in groups:
        rules = list(declared)
        results = validator.check(frame, {rule.name: rule.expectation for rule in rules})
        for rule, check in zip(rules, results, strict=True):
            rows, unexpected = map(int, rule.counted or (check.rows, check.unexpected))
            advice = "" if check.passed else rule.advice.strip()
            checks.append(
                replace(check, rows=rows, unexpected=unexpected, blocking=rule.blocking, advice=advice)
            )
    return checks


def between(column: str, low: float | None = None, high: float | None = None) -> Any:
    return gxe.ExpectColumnValuesToBeBetween(column=column, min_value=low, max_value=high)


def enough_values(facts: Facts, what: str, floor: int) -> tuple[pd.DataFrame, list[Rule]]:
    """The rule of icu.contract.min_values over the variables of `facts`, with its frame."""
    usable = int(facts.counts["usable"].sum())
    rule = Rule(
        f"At least {floor:,} of {what} are usable",
        between("usable", floor),
        f"Found {usable:,}; the floor is icu.contract.min_values. Check that the export is complete.",
        counted=(usable, 0),
    )
    return pd.DataFrame({"usable": [usable]}), [rule]


def few_bad_values(
    facts: Facts, what: str, limit: float, masked_list: str
) -> tuple[pd.DataFrame, list[Rule]]:
    """The rule of icu.contract.max_masked over the variables of `facts`, with its frame."""
    bad, values = facts.counts[facts.bad].sum(axis=1), facts.counts["values"].sum()
    worst = bad.nlargest(3)
    rule = Rule(
        f"At most {limit:.0%} of {what} are bad",
        between("bad_share", high=limit),
        f"Most are in {facts.faults_in_words(worst.index[worst > 0])}. They are listed in {masked_list}; "
        "the limit is icu.contract.max_masked.",
        counted=(values, bad.sum()),
    )
    return pd.DataFrame({"bad_share": [bad.sum() / max(values, 1)]}), [rule]
