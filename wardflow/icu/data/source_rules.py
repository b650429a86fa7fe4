"""The rules that concern the export as a whole, whichever model learns from it.

Ranges are tested on each shard's least and greatest values, which gives the verdict of testing every value
at a cost that does not grow with them. The counts beside a verdict are those of the masks.
"""

from collections.abc import Iterator

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd

from wardflow.core.validation import Check
from wardflow.icu.config import IcuContract
from wardflow.icu.data.facts import MASKED_AS, Facts, likely_unit
from wardflow.icu.data.rules import Rule, between, check_rules, enough_values, few_bad_values
from wardflow.icu.grid import Columns
from wardflow.icu.sources.dictionary import SECOND_VARIABLES
from wardflow.icu.sources.tables import IMPLAUSIBLE, OUTSIDE_STAY, STAYS, UNKNOWN_UNIT, UNPARSEABLE
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS

_UNITS = "Each variable is in the contract's unit"
_OBSERVED = "Each variable is observed in some stay"
_KNOWN_UNITS = "Each declared unit can be converted"
WARNINGS = (_UNITS, _KNOWN_UNITS, _OBSERVED)
"""Rules that do not stop a run, but whose advice is worth a line on the console."""


def check_source(
    facts: Facts,
    extremes: pd.DataFrame,
    unknown_variable: int,
    columns: Columns,
    contract: IcuContract,
    masked_list: str,
) -> list[Check]:
    """`masked_list` names the private file that lists the bad values.

    A variable that is broken as a whole, an order or a treatment can stop only the models that use it.
    """
    measured = facts.of(
        [c.name for c in (*columns.variables, *columns.statics) if c.group not in CLINICIANS_ACTIONS]
    )
    is_broken = measured.bad_shares > contract.max_masked_per_variable
    seconds = [name for name in SECOND_VARIABLES if name in facts.counts.index and facts.dropped is None]
    firsts = facts.of(facts.counts.index.difference(seconds))
    sound = measured.of(is_broken.index[~is_broken])
    any_is_sound = sound.counts.loc[sound.counts.index.isin(columns.variable_names), "values"].any()
    return check_rules(
        (facts.stays, _stay_rules(columns)),
        enough_values(facts, "the export's values", contract.min_values),
        few_bad_values(
            sound if any_is_sound else measured, "the export's values", contract.max_masked, masked_list
        ),
        (
            _totals(facts, measured, unknown_variable),
            [
                *_value_rules(facts, unknown_variable, masked_list),
                *_export_rules(measured, contract, masked_list),
            ],
        ),
        (_by_variable(firsts), _variable_rules(firsts)),
        *(_second_variable(facts, name) for name in seconds),
        (extremes.astype(float), _range_rules(facts, columns)),
    )


def is_floor(check: Check) -> bool:
    """Whether more data of the same kind would meet the rule."""
    return check.name.endswith("values are usable")


def _stay_rules(columns: Columns) -> Iterator[Rule]:
    complete = gxe.ExpectTableColumnsToMatchSet(
        column_set=[*STAYS.names, *columns.static_names], exact_match=False
    )
    yield Rule("Stays have the contract's columns", complete, "")
    yield Rule("Each stay id occurs once", gxe.ExpectColumnValuesToBeUnique(column="stay_id"), "")
    ends = gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="end_s", column_B="start_s", or_equal=True)
    yield Rule("No stay ends before it starts", ends, "")
    in_order = gxe.ExpectColumnValuesToBeInSet(column="out_of_order", value_set=[False])
    yield Rule("A stay's rows are in time order", in_order, "They were sorted by time.", blocking=False)


def _totals(facts: Facts, measured: Facts, unknown_variable: int) -> pd.DataFrame:
    total, unplaced = measured.counts.sum(), sum(facts.unplaced.values())
    row = {
        "unknown_variable": unknown_variable,
        "outside_share": total[OUTSIDE_STAY] / max(total["values"], 1),
        "unplaced_share": unplaced / max(total["values"] + unplaced, 1),
        **{reason: facts.counts[reason].sum() for reason in MASKED_AS},
    }
    return pd.DataFrame([row])


def _value_rules(facts: Facts, unknown_variable: int, masked_list: str) -> Iterator[Rule]:
    total = facts.counts.sum()
    for name, reason in (
        ("Values and times can be read", UNPARSEABLE),
        ("Values lie within their stay", OUTSIDE_STAY),
    ):
        where = ", ".join(facts.counts.index[facts.counts[reason] > 0])
        yield Rule(
            name, between(reason, high=0), f"Masked in {where}.", False, (total["values"], total[reason])
        )
    yield Rule(
        "Each row names a variable of the format",
        between("unknown_variable", high=0),
        f"The others are not used. They are listed in {masked_list}.",
        blocking=False,
        counted=(total["values"] + unknown_variable, unknown_variable),
    )


def _export_rules(facts: Facts, contract: IcuContract, masked_list: str) -> Iterator[Rule]:
    if facts.dropped is None:
        return
    total, unplaced = facts.counts.sum(), sum(facts.unplaced.values())
    causes = "; ".join(f"{reason} ({count:,})" for reason, count in facts.unplaced.items())
    yield Rule(
        f"At most {contract.max_masked:.0%} of rows cannot be placed",
        between("unplaced_share", high=contract.max_masked),
        f"A row {causes}. They are listed in {masked_list}. If times are numbers, set icu.source.time_unit.",
        counted=(total["values"] + unplaced, unplaced),
    )
    yield Rule(
        f"At most {contract.max_outside:.0%} of values lie outside their stay",
        between("outside_share", high=contract.max_outside),
        "Check the stays' starts and ends, and icu.source.time_zone; the limit is icu.contract.max_outside.",
        counted=(total["values"], total[OUTSIDE_STAY]),
    )


def _by_variable(facts: Facts) -> pd.DataFrame:
    counts = facts.counts
    units = [likely_unit(row) for _, row in counts.iterrows()]
    return pd.DataFrame(
        {"usable": counts["usable"], "other_unit": units, "unknown_unit": counts[UNKNOWN_UNIT]}
    )


def _variable_rules(facts: Facts) -> Iterator[Rule]:
    frame = _by_variable(facts)
    yield Rule(
        _UNITS,
        gxe.ExpectColumnValuesToBeNull(column="other_unit"),
        f"Masked, not converted: {facts.faults_in_words(frame.index[frame['other_unit'].notna()])}.",
        blocking=False,
    )
    yield Rule(
        _KNOWN_UNITS,
        between("unknown_unit", high=0),
        f"Masked for a unit that cannot be converted: {', '.join(frame.index[frame['unknown_unit'] > 0])}. "
        "`wardflow check` names the units.",
        blocking=False,
    )
    never = ", ".join(frame.index[frame["usable"] == 0])
    yield Rule(_OBSERVED, between("usable", 1), f"Never observed: {never}.", False)


def _second_variable(facts: Facts, name: str) -> tuple[pd.DataFrame, list[Rule]]:
    """Tells of the values that a format takes for another variable than their column's. It need have none."""
    second, values = SECOND_VARIABLES[name], facts.counts["values"]
    rule = Rule(
        f"The column of {second.first} holds no other variable",
        between("values", high=0),
        second.declaration,
        blocking=False,
        counted=(values[second.first] + values[name], values[name]),
    )
    return pd.DataFrame({"values": [values[name]]}), [rule]


def _range_rules(facts: Facts, columns: Columns) -> Iterator[Rule]:
    for entry in (*columns.variables, *columns.statics):
        counts = facts.counts.loc[entry.name]
        unit = likely_unit(counts)
        yield Rule(
            f"{entry.name} is from {entry.low:g} to {entry.high:g} {entry.unit}".removesuffix(" 1"),
            between(entry.name, float(np.float32(entry.low)), float(np.float32(entry.high))),
            f"Masked. It looks like {unit}." if unit else "Masked.",
            blocking=False,
            counted=(counts["usable"] + counts[IMPLAUSIBLE], counts[IMPLAUSIBLE]),
        )
