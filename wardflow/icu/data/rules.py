"""The ICU contract as Great Expectations rules.

Ranges are tested on each shard's least and greatest values, which gives the verdict of testing every value
at a cost that does not grow with them. The counts beside a verdict are those of the masks.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd

from wardflow.core.validation import Check, Validator
from wardflow.icu.config import IcuContract
from wardflow.icu.data.profile import LOOKS_LIKE
from wardflow.icu.grid import GridSpec
from wardflow.icu.sources.tables import IMPLAUSIBLE, NO_STAY, OUTSIDE_STAY, STAYS, UNKNOWN_UNIT, UNPARSEABLE

MASKED_AS = [UNPARSEABLE, IMPLAUSIBLE, UNKNOWN_UNIT, OUTSIDE_STAY]
_FLOORS = ("distinct stays have a known outcome", "values are usable")
_UNITS = "Each variable is in the contract's unit"
_OBSERVED = "Each variable is observed in some stay"
_KNOWN_UNITS = "Each declared unit can be converted"
WARNINGS = (_UNITS, _KNOWN_UNITS, _OBSERVED)
"""Rules that do not stop a run, but whose advice is worth a line on the console."""
MIN_VALUES_TO_JUDGE = 50
"""A variable with fewer values cannot stop a run: one odd stay could hold them all."""


@dataclass(frozen=True)
class Facts:
    """The profiles of all shards, and a row per stay with its outcome."""

    stays: pd.DataFrame
    counts: pd.DataFrame
    extremes: pd.DataFrame
    unknown_variable: int
    dropped: Mapping[str, int] | None = None  # rows of a mapped source that were not stored, by reason

    @property
    def bad(self) -> list[str]:
        """A hospital's export often reaches beyond the stay, which is no fault and has its own limit."""
        return MASKED_AS if self.dropped is None else MASKED_AS[:-1]

    @property
    def unplaced(self) -> dict[str, int]:
        return {reason: count for reason, count in (self.dropped or {}).items() if reason != NO_STAY}


@dataclass(frozen=True)
class _Rule:
    name: str
    expectation: Any
    advice: str
    blocking: bool = True
    counted: tuple[int, int] | None = None  # values checked and exceptions, where the frame only sums them up


def check_contract(facts: Facts, spec: GridSpec, contract: IcuContract, masked_list: str) -> list[Check]:
    """Every rule's result. `masked_list` names the private file that lists the bad values."""
    validator = Validator()
    groups = [
        (facts.stays, list(_stay_rules(facts, spec))),
        (
            _totals(facts, contract),
            [
                *_floors(facts, contract),
                *_value_rules(facts, contract, masked_list),
                *_export_rules(facts, contract, masked_list),
            ],
        ),
        (_by_variable(facts), list(_variable_rules(facts, contract, masked_list))),
        (facts.extremes.astype(float), list(_range_rules(facts, spec))),
    ]
    checks = []
    for frame, rules in groups:
        results = validator.check(frame, {rule.name: rule.expectation for rule in rules})
        for rule, check in zip(rules, results, strict=True):
            rows, unexpected = map(int, rule.counted or (check.rows, check.unexpected))
            advice = "" if check.passed else rule.advice.strip()
            checks.append(
                replace(check, rows=rows, unexpected=unexpected, blocking=rule.blocking, advice=advice)
            )
    return checks


def is_floor(check: Check) -> bool:
    """Whether more data of the same kind would meet the rule."""
    return check.name.endswith(_FLOORS)


def likely_unit(counts: pd.Series) -> str | None:
    """The other unit that would explain most of a variable's implausible values."""
    fits = counts[counts.index.str.startswith(LOOKS_LIKE)]
    if fits.empty or fits.max() < max(3, counts[IMPLAUSIBLE] / 2):
        return None
    return str(fits.idxmax()).removeprefix(LOOKS_LIKE)


def _between(column: str, low: float | None = None, high: float | None = None) -> Any:
    return gxe.ExpectColumnValuesToBeBetween(column=column, min_value=low, max_value=high)


def _stay_rules(facts: Facts, spec: GridSpec) -> Iterator[_Rule]:
    columns = gxe.ExpectTableColumnsToMatchSet(
        column_set=[*STAYS.names, *spec.static_names], exact_match=False
    )
    yield _Rule("Stays have the contract's columns", columns, "")
    yield _Rule("Each stay id occurs once", gxe.ExpectColumnValuesToBeUnique(column="stay_id"), "")
    ends = gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="end_s", column_B="start_s", or_equal=True)
    yield _Rule("No stay ends before it starts", ends, "")
    in_order = gxe.ExpectColumnValuesToBeInSet(column="out_of_order", value_set=[False])
    yield _Rule("A stay's rows are in time order", in_order, "They were sorted by time.", blocking=False)
    labelled = gxe.ExpectColumnValuesToNotBeNull(column="label")
    counted = (len(facts.stays), int(facts.stays["label"].isna().sum()))
    yield _Rule(
        "Each stay's outcome is known",
        labelled,
        f"The others are left out. {_why_unknown(facts)}",
        False,
        counted,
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


def _totals(facts: Facts, contract: IcuContract) -> pd.DataFrame:
    total = facts.counts.sum()
    row = {
        "stays": _distinct_labelled(facts.stays),
        "usable": total["usable"],
        "bad_share": total[facts.bad].sum() / max(total["values"], 1),
        "unknown_variable": facts.unknown_variable,
        "outside_share": total[OUTSIDE_STAY] / max(total["values"], 1),
        "unplaced_share": sum(facts.unplaced.values())
        / max(total["values"] + sum(facts.unplaced.values()), 1),
        **{reason: total[reason] for reason in MASKED_AS},
        **{
            f"coverage {name}": facts.counts.loc[name, "stays"] / max(len(facts.stays), 1)
            for name in facts.counts.index
        },
    }
    return pd.DataFrame([row])


def _floors(facts: Facts, contract: IcuContract) -> Iterator[_Rule]:
    stays, usable = len(facts.stays), int(facts.counts["usable"].sum())
    yield _Rule(
        f"At least {contract.min_stays:,} distinct stays have a known outcome",
        _between("stays", contract.min_stays),
        f"Found {_distinct_labelled(facts.stays):,}; the floor is icu.contract.min_stays. "
        + _why_unknown(facts),
        counted=(stays, 0),
    )
    yield _Rule(
        f"At least {contract.min_values:,} values are usable",
        _between("usable", contract.min_values),
        f"Found {usable:,}; the floor is icu.contract.min_values. Check that the export is complete.",
        counted=(usable, 0),
    )
    for name, share in contract.min_coverage.items():
        if name not in facts.counts.index:
            continue
        yield _Rule(
            f"At least {share:.0%} of stays have a usable {name}",
            _between(f"coverage {name}", share),
            "Check that the export still fills it; the floor is in icu.contract.min_coverage.",
            counted=(stays, stays - facts.counts.loc[name, "stays"]),
        )


def _value_rules(facts: Facts, contract: IcuContract, masked_list: str) -> Iterator[_Rule]:
    total = facts.counts.sum()
    worst = facts.counts[facts.bad].sum(axis=1).nlargest(3)
    yield _Rule(
        f"At most {contract.max_masked:.0%} of all values are bad",
        _between("bad_share", high=contract.max_masked),
        f"Most are in {_name_faults(facts, worst.index[worst > 0])}. They are listed in {masked_list}; "
        "the limit is icu.contract.max_masked.",
        counted=(total["values"], total[facts.bad].sum()),
    )
    for name, reason in (
        ("Values and times can be read", UNPARSEABLE),
        ("Values lie within their stay", OUTSIDE_STAY),
    ):
        where = ", ".join(facts.counts.index[facts.counts[reason] > 0])
        yield _Rule(
            name, _between(reason, high=0), f"Masked in {where}.", False, (total["values"], total[reason])
        )
    yield _Rule(
        "Each row names a variable of the format",
        _between("unknown_variable", high=0),
        f"The others are not used. They are listed in {masked_list}.",
        blocking=False,
        counted=(total["values"] + facts.unknown_variable, facts.unknown_variable),
    )


def _export_rules(facts: Facts, contract: IcuContract, masked_list: str) -> Iterator[_Rule]:
    if facts.dropped is None:
        return
    total, unplaced = facts.counts.sum(), sum(facts.unplaced.values())
    causes = "; ".join(f"{reason} ({count:,})" for reason, count in facts.unplaced.items())
    yield _Rule(
        f"At most {contract.max_masked:.0%} of rows cannot be placed",
        _between("unplaced_share", high=contract.max_masked),
        f"A row {causes}. They are listed in {masked_list}. If times are numbers, set icu.source.time_unit.",
        counted=(total["values"] + unplaced, unplaced),
    )
    yield _Rule(
        f"At most {contract.max_outside:.0%} of values lie outside their stay",
        _between("outside_share", high=contract.max_outside),
        "Check the stays' starts and ends, and icu.source.time_zone; the limit is icu.contract.max_outside.",
        counted=(total["values"], total[OUTSIDE_STAY]),
    )


def _by_variable(facts: Facts) -> pd.DataFrame:
    counts = facts.counts
    judged = counts["values"].where(counts["values"] >= MIN_VALUES_TO_JUDGE)
    units = [likely_unit(row) for _, row in counts.iterrows()]
    columns = {
        "bad_share": counts[facts.bad].sum(axis=1) / judged,
        "usable": counts["usable"],
        "other_unit": units,
    }
    columns["unknown_unit"] = counts[UNKNOWN_UNIT]
    return pd.DataFrame(columns, index=counts.index)


def _variable_rules(facts: Facts, contract: IcuContract, masked_list: str) -> Iterator[_Rule]:
    frame, limit = _by_variable(facts), contract.max_masked_per_variable
    yield _Rule(
        f"At most {limit:.0%} of each variable's values are bad",
        _between("bad_share", high=limit),
        f"Check {_name_faults(facts, frame.index[frame['bad_share'] > limit])}. The values are listed in "
        f"{masked_list}; the limit is icu.contract.max_masked_per_variable.",
    )
    yield _Rule(
        _UNITS,
        gxe.ExpectColumnValuesToBeNull(column="other_unit"),
        f"Masked, not converted: {_name_faults(facts, frame.index[frame['other_unit'].notna()])}.",
        blocking=False,
    )
    yield _Rule(
        _KNOWN_UNITS,
        _between("unknown_unit", high=0),
        f"Masked for a unit that cannot be converted: {', '.join(frame.index[frame['unknown_unit'] > 0])}. "
        "`wardflow check` names the units.",
        blocking=False,
    )
    never = ", ".join(frame.index[frame["usable"] == 0])
    yield _Rule(_OBSERVED, _between("usable", 1), f"Never observed: {never}.", False)


def _name_faults(facts: Facts, names: pd.Index) -> str:
    def describe(name: str) -> str:
        counts = facts.counts.loc[name]
        unit = likely_unit(counts)
        cause = f"looks like {unit}" if unit else f"mostly {counts[facts.bad].idxmax()}"
        return f"{name} ({counts[facts.bad].sum():,} of {counts['values']:,} values; {cause})"

    return ", ".join(map(describe, names))


def _range_rules(facts: Facts, spec: GridSpec) -> Iterator[_Rule]:
    for entry in (*spec.variables, *spec.statics):
        counts = facts.counts.loc[entry.name]
        unit = likely_unit(counts)
        yield _Rule(
            f"{entry.name} is from {entry.low:g} to {entry.high:g} {entry.unit}".removesuffix(" 1"),
            _between(entry.name, float(np.float32(entry.low)), float(np.float32(entry.high))),
            f"Masked. It looks like {unit}." if unit else "Masked.",
            blocking=False,
            counted=(counts["usable"] + counts[IMPLAUSIBLE], counts[IMPLAUSIBLE]),
        )
