"""What the export holds of the variables that a model's rule and the derived variables are made of."""

import great_expectations.expectations as gxe
import pandas as pd

from wardflow.core.errors import ConfigError
from wardflow.core.progress import progress
from wardflow.core.validation import Check
from wardflow.icu.config import IcuData
from wardflow.icu.data.facts import Facts
from wardflow.icu.data.kinds import SEPARATOR
from wardflow.icu.data.rules import Rule, check_rules
from wardflow.icu.data.spec import book_for, derived_columns
from wardflow.icu.results.data import THE_LABEL, RulePart
from wardflow.icu.rules import language
from wardflow.icu.sources.tables import OUTSIDE_STAY


def rule_parts(facts: Facts, config: IcuData) -> dict[str, RulePart]:
    """Each such variable, with what it is a part of, and how many stays have no usable value of it."""
    book, stays = book_for(config), _by_variable(facts)["stays"]
    wholes = {THE_LABEL: book.parts_of(config.task.conditions)}
    wholes |= {column.name: book.parts_of([book.derived[column.name]]) for column in derived_columns(config)}
    return {
        name: {
            "part_of": [whole for whole, parts in wholes.items() if name in parts],
            "never_measured": len(facts.stays) - int(stays.get(name, 0)),
        }
        for parts in wholes.values()
        for name in parts
    }


def check_rule_inputs(facts: Facts, config: IcuData) -> list[Check]:
    """An export that lacks what a rule cannot do without would make every stay a negative."""
    if not (conditions := config.task.conditions):
        return []
    book, counts = book_for(config), _by_variable(facts)
    if any(step.for_hours for step in book.steps_of(conditions)):
        raise ConfigError(
            "icu.task.rule: `for_hours` can be read in two ways. Write `within_hours` for a value in the last so many "
            "hours, which is what it meant in release 0.1.0, or `sustained_hours` for one that lasts so long."
        )
    present = counts.index[counts["usable"] + counts[OUTSIDE_STAY] > 0].tolist()
    essential = book.lacking(language.Rule(all=conditions), present)
    parts = book.parts_of(conditions)
    absent = [name for name in parts if name not in present]
    masked = facts.counts.index[facts.counts.index.isin(essential) & facts.counts[facts.bad].any(axis=1)]
    remedy = (
        f"Check {facts.faults_in_words(masked)}."
        if len(masked)
        else "Export them and give their codes under icu.variables, or predict another outcome."
    )
    sufficient, complete = check_rules(
        (
            pd.DataFrame({"essential": [len(essential)], "absent": [len(absent)]}),
            [
                Rule(
                    "The export has what the outcome's rule cannot do without",
                    gxe.ExpectColumnValuesToBeInSet(column="essential", value_set=[0]),
                    f"No stay has a usable value of {', '.join(essential)}, so none could have the outcome. {remedy}",
                    counted=(len(parts), 0),
                ),
                Rule(
                    "The export has every part of the outcome's rule",
                    gxe.ExpectColumnValuesToBeInSet(column="absent", value_set=[0]),
                    f"No stay has a usable value of {', '.join(absent)}. The outcome goes by its other parts, and "
                    "may miss cases. If the export has these, give their codes under icu.variables.",
                    blocking=False,
                    counted=(len(parts), len(absent)),
                ),
            ],
        )
    )
    if sufficient.passed and not complete.passed:
        progress(f"Warning: {complete.advice}")
    return [sufficient, complete]


def _by_variable(facts: Facts) -> pd.DataFrame:
    """A categorical variable has a row of equal counts for each of its columns."""
    return facts.counts.groupby(lambda column: column.partition(SEPARATOR)[0]).max()
