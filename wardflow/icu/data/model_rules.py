"""The rules that depend on a model: on its labelled stays, its features and the variables that define its label."""

from collections.abc import Collection, Iterator

import great_expectations.expectations as gxe
import pandas as pd

from wardflow.core.validation import Check
from wardflow.icu.config import IcuContract
from wardflow.icu.data.facts import Facts
from wardflow.icu.data.rules import Rule, between, check_rules, enough_values, few_bad_values
from wardflow.icu.outcomes.recorded import TABLES_CONTRADICT


def check_model(
    facts: Facts,
    features: Collection[str],
    defining: Collection[str],
    contract: IcuContract,
    masked_list: str,
) -> list[Check]:
    """`features` and `defining` name columns. `masked_list` names the private file that lists the bad values."""
    seen, used = facts.of(features), facts.of([*features, *defining])
    return check_rules(
        (facts.stays, _label_rules(facts)),
        (_totals(seen), _floors(seen, contract)),
        enough_values(seen, "the features' values", contract.min_values),
        few_bad_values(seen, "the features' values", contract.max_masked, masked_list),
        (used.bad_shares.to_frame("bad_share"), [_no_broken_variable(used, contract, masked_list)]),
    )


def _label_rules(facts: Facts) -> Iterator[Rule]:
    labelled = gxe.ExpectColumnValuesToNotBeNull(column="label")
    counted = (len(facts.stays), int(facts.stays["label"].isna().sum()))
    yield Rule(
        "Each stay's outcome is known",
        labelled,
        f"The others are left out. {_why_unknown(facts)}",
        False,
        counted,
    )
    contradicted = int((facts.stays["unknown_reason"] == TABLES_CONTRADICT).sum())
    yield Rule(
        "The task's tables agree on each stay's outcome",
        gxe.ExpectColumnValuesToNotBeInSet(column="unknown_reason", value_set=[TABLES_CONTRADICT]),
        "If they hold different outcomes, name each model's own under icu.task.tables. If not, correct the export.",
        counted=(len(facts.stays), contradicted),
    )


def _why_unknown(facts: Facts) -> str:
    reasons = facts.stays["unknown_reason"].value_counts().sort_index()
    return (
        f"Outcome unknown: {'; '.join(f'{reason} ({n:,})' for reason, n in reasons.items())}."
        if len(reasons)
        else ""
    )


def _distinct_labelled(stays: pd.DataFrame) -> int:
    prints = stays.loc[stays["label"].notna(), "fingerprint"]
    return int(prints.nunique() + prints.isna().sum())


def _totals(facts: Facts) -> pd.DataFrame:
    coverage = facts.counts["stays"] / max(len(facts.stays), 1)
    row = {"stays": _distinct_labelled(facts.stays)}
    return pd.DataFrame([row | {f"coverage {name}": share for name, share in coverage.items()}])


def _floors(facts: Facts, contract: IcuContract) -> Iterator[Rule]:
    stays = len(facts.stays)
    yield Rule(
        f"At least {contract.min_stays:,} distinct stays have a known outcome",
        between("stays", contract.min_stays),
        f"Found {_distinct_labelled(facts.stays):,}; the floor is icu.contract.min_stays. "
        + _why_unknown(facts),
        counted=(stays, 0),
    )
    for name, share in contract.min_coverage.items():
        if name not in facts.counts.index:
            continue
        yield Rule(
            f"At least {share:.0%} of stays have a usable {name}",
            between(f"coverage {name}", share),
            "Check that the export still fills it; the floor is in icu.contract.min_coverage.",
            counted=(stays, stays - facts.counts.loc[name, "stays"]),
        )


def _no_broken_variable(facts: Facts, contract: IcuContract, masked_list: str) -> Rule:
    shares, limit = facts.bad_shares, contract.max_masked_per_variable
    return Rule(
        f"At most {limit:.0%} of each variable's values are bad",
        between("bad_share", high=limit),
        f"Check {facts.faults_in_words(shares.index[shares > limit])}. The values are listed in "
        f"{masked_list}; the limit is icu.contract.max_masked_per_variable.",
    )
