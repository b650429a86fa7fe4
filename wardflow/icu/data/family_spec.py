"""Which of the source's families a model may use."""

from wardflow.icu.config import IcuData
from wardflow.icu.grid import FamilySpec
from wardflow.icu.outcomes.task import TABLES_OF
from wardflow.icu.rules.book import Book
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.families import table_of
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS


def withheld_families(config: IcuData, book: Book) -> dict[str, str]:
    """The families that are not features, and why. Drugs need icu.task.permit wherever one may define the label."""
    task, found = config.task, {}
    for name in config.source.families:
        if name in task.not_features:
            found[name] = "named in icu.task.not_features"
        elif table_of(name) == "drugs" and name not in task.permitted and _may_rest_on_drugs(config, book):
            found[name] = "a drug may define the label"
    return found


def family_specs(config: IcuData, withheld: dict[str, str]) -> tuple[FamilySpec, ...]:
    return tuple(
        FamilySpec(name, family.min_patients, family.max_groups)
        for name, family in sorted(config.source.families.items())
        if name not in withheld
    )


def _may_rest_on_drugs(config: IcuData, book: Book) -> bool:
    """Nothing says how the labels of a table were made."""
    parts = (book.inputs[name] for name in book.names_in(config.task.conditions) if name in book.inputs)
    is_from_table = format_of(config.source).task(config).name in TABLES_OF
    return is_from_table or any(part.group in CLINICIANS_ACTIONS for part in parts)
