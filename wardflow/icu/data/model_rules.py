"""The rules that depend on a model: on its labelled stays, its features and the variables that define its label."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import great_expectations.expectations as gxe
import pandas as pd
from scipy.stats import fisher_exact

from wardflow.core.validation import Check
from wardflow.icu.config import IcuContract
from wardflow.icu.data.facts import Facts
from wardflow.icu.data.kinds import source_name
from wardflow.icu.data.rules import Rule, between, check_rules, enough_values, few_bad_values
from wardflow.icu.grid import Variable
from wardflow.icu.outcomes.reasons import LOST, REMEDIES, UNCLEAR_LABEL, UNORDERED
from wardflow.icu.outcomes.recorded import TABLES_CONTRADICT
from wardflow.icu.sources import tables

_FEWEST_LOST = 5
"""Fewer stays cannot stop a run, unless they are their whole class."""
_LOPSIDED = 4
"""Losses fall on one class if it loses this many times the other's share."""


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
        *_even_losses(facts.stays, contract.max_lost),
        *_clear_labels(facts.stays, contract.max_lost),
        (_totals(seen), _floors(seen, contract)),
        enough_values(seen, "the features' values", contract.min_values),
        few_bad_values(seen, "the features' values", contract.max_masked, masked_list),
        (used.bad_shares.to_frame("bad_share"), [_no_broken_variable(used, contract, masked_list)]),
    )


def check_results_have_times(
    validated: Path, features: Sequence[Variable], contract: IcuContract
) -> list[Check]:
    """A lab result that is not a number, such as a culture's growth, may take days, so no default delay fits it."""
    results = [c for c in features if c.group == "lab" and c.kind != "numeric"]
    if not (results := [c for c in results if source_name(c) not in contract.delay_minutes]):
        return []
    untimed: set[str] = set()
    for shard in tables.read_shard_names(validated):
        events = tables.read_table(validated, "events", shard, ["variable", "available_s"])
        column = tables.positions(
            events.filter(events["available_s"].is_null())["variable"], [c.name for c in results]
        )
        untimed |= {source_name(results[number]) for number in pd.unique(column[column >= 0])}
    rule = Rule(
        "Each lab result that is not a number has an available time or a stated delay",
        between("untimed", high=0),
        f"Some results of {', '.join(sorted(untimed))} have neither. Name the column of the time at which they were "
        "reported as `available`, or give the longest that each takes under icu.contract.delay_minutes, such as "
        f"{{{min(untimed, default='')}: 4320}}, or list it under icu.task.not_features.",
        counted=(len(set(map(source_name, results))), len(untimed)),
    )
    return check_rules((pd.DataFrame({"untimed": [len(untimed)]}), [rule]))


def _even_losses(stays: pd.DataFrame, limit: float) -> Iterator[tuple[pd.DataFrame, list[Rule]]]:
    """Losses from one class shift every risk, and no test on the remaining stays can see that."""
    if "lost_as" not in stays:
        return
    lost, kept = (
        [int((stays[column] == label).sum()) for label in (0, 1)] for column in ("lost_as", "label")
    )
    shares = [lost[label] / max(lost[label] + kept[label], 1) for label in (0, 1)]
    worse = int(shares[1] > shares[0])
    of_worse = stays[stays["lost_as"] == worse]
    is_lopsided = shares[worse] > _LOPSIDED * shares[1 - worse] and (
        lost[worse] >= _FEWEST_LOST or not kept[worse]
    )
    # Only a follow-up that ends early can strike either class, and so fall on one by chance.
    if is_lopsided and (of_worse["unknown_reason"] == LOST).all():
        is_lopsided = fisher_exact([lost, kept])[1] < 0.05
    rule = Rule(
        "Stays with and without the outcome lose their labels alike",
        between("share", high=limit),
        f"Of the stays {('without', 'with')[worse]} a recorded outcome {shares[worse]:.0%} have no label, and of the "
        f"others {shares[1 - worse]:.0%}, so every risk would be too {('high', 'low')[worse]}. "
        f"{_why_unknown(of_worse)} The limit is icu.contract.max_lost.",
        counted=(len(stays), lost[worse] * is_lopsided),
    )
    yield pd.DataFrame({"share": [shares[worse] * is_lopsided]}), [rule]


def _clear_labels(stays: pd.DataFrame, limit: float) -> Iterator[tuple[pd.DataFrame, list[Rule]]]:
    """A word such as "stage 2" may stand for one class alone, so such labels are held against the smaller."""
    unclear = int((stays["unknown_reason"] == UNCLEAR_LABEL).sum())
    smaller = min(int((stays["label"] == label).sum()) for label in (0, 1))
    if unclear >= _FEWEST_LOST:
        rule = Rule(
            "Few labels are neither yes nor no",
            between("share", high=limit),
            f"{REMEDIES[UNCLEAR_LABEL]} If they mean that the outcome is not known, raise icu.contract.max_lost.",
            counted=(len(stays), unclear),
        )
        yield pd.DataFrame({"share": [unclear / (unclear + smaller)]}), [rule]


def _label_rules(facts: Facts) -> Iterator[Rule]:
    labelled = gxe.ExpectColumnValuesToNotBeNull(column="label")
    counted = (len(facts.stays), int(facts.stays["label"].isna().sum()))
    yield Rule(
        "Each stay's outcome is known",
        labelled,
        f"The others are left out. {_why_unknown(facts.stays)}",
        False,
        counted,
    )
    if unordered := int((facts.stays["unknown_reason"] == UNORDERED).sum()):
        yield Rule(
            "Each patient's first stay is known",
            gxe.ExpectColumnValuesToNotBeInSet(column="unknown_reason", value_set=[UNORDERED], mostly=0.99),
            REMEDIES[UNORDERED],
            counted=(len(facts.stays), unordered),
        )
    contradicted = int((facts.stays["unknown_reason"] == TABLES_CONTRADICT).sum())
    yield Rule(
        "The task's tables agree on each stay's outcome",
        gxe.ExpectColumnValuesToNotBeInSet(column="unknown_reason", value_set=[TABLES_CONTRADICT]),
        "If they hold different outcomes, name each model's own under icu.task.tables. If not, correct the export.",
        counted=(len(facts.stays), contradicted),
    )


def _why_unknown(stays: pd.DataFrame) -> str:
    counts = stays["unknown_reason"].value_counts().sort_index()
    if counts.empty:
        return ""
    listed = "; ".join(f"{reason} ({n:,})" for reason, n in counts.items())
    return " ".join([f"Outcome unknown: {listed}.", *(REMEDIES[r] for r in counts.index if r in REMEDIES)])


def _distinct_labelled(stays: pd.DataFrame) -> int:
    prints = stays.loc[stays["label"].notna(), "fingerprint"]
    return int(prints.nunique() + prints.isna().sum())


def _totals(facts: Facts) -> pd.DataFrame:
    coverage = facts.counts["stays"] / max(len(facts.stays), 1)
    row = {"stays": _distinct_labelled(facts.stays)}
    return pd.DataFrame([row | {f"coverage {name}": share for name, share in coverage.items()}])


def _floors(facts: Facts, contract: IcuContract) -> Iterator[Rule]:
    stays, distinct = len(facts.stays), _distinct_labelled(facts.stays)
    copies = facts.stays["label"].count() - distinct
    repeated = f" Another {copies:,} have the same values at the same hours as one of them." if copies else ""
    yield Rule(
        f"At least {contract.min_stays:,} distinct stays have a known outcome",
        between("stays", contract.min_stays),
        f"Found {distinct:,}; the floor is icu.contract.min_stays.{repeated} {_why_unknown(facts.stays)}",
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
