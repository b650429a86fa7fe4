"""The source's columns and each model's grid, from a format's own settings and the user's changes to them."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import get_args

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuData
from wardflow.icu.data.family_spec import family_specs, withheld_families
from wardflow.icu.data.kinds import SEPARATOR, source_name
from wardflow.icu.grid import Columns, GridSpec, Variable
from wardflow.icu.rules.book import OF_THE_STAY, Book
from wardflow.icu.rules.language import Rule
from wardflow.icu.rules.settings import named_derived
from wardflow.icu.rules.source import book_of
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.dictionary import Entry
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS, MAX_VARIABLES, Group, VariableMap
from wardflow.icu.sources.variables import Mapped, wildcards

_MEASURED = ("vital", "lab")
_ANY_NUMBER = (-1e6, 1e6)


def variables_of(config: IcuData) -> list[Mapped]:
    return format_of(config.source).variables(config)


def book_for(config: IcuData) -> Book:
    """The source's variables as rules see them, each with its delay."""
    variables, lab_delay_minutes = variables_of(config), format_of(config.source).lab_delay_minutes
    book = book_of(variables, config)
    delays = {v.name: _column(v.entry, config, lab_delay_minutes).delay_minutes for v in variables}
    return replace(
        book, inputs={name: replace(book.inputs[name], delay_minutes=delays[name]) for name in delays}
    )


def derived_columns(config: IcuData) -> list[Variable]:
    """Those of the derived variables in use. One that looks ahead serves only in rules, and has none."""
    if not format_of(config.source).can_derive:
        return []
    book, names = book_for(config), sorted(named_derived(config.variables))
    return [_derived(name, book, config) for name in names if book.is_causal(book.derived[name])]


def source_columns(config: IcuData) -> Columns:
    """Those of every variable that is read or derived, be it a feature or not. No task goes into them."""
    variables, contract = variables_of(config), config.contract
    _require_known("icu.contract.ranges", contract.ranges, [variable.name for variable in variables])
    delayed = [*get_args(Group), *(variable.name for variable in variables)]
    _require_known("icu.contract.delay_minutes", contract.delay_minutes, delayed)
    columns = [column for variable in variables for column in _columns(variable, config)]
    columns += derived_columns(config)
    timed = tuple(column for column in columns if column.group != "static")
    # The default floor is on the heart rate, which a mapping need not have.
    floors = set(contract.min_coverage) - {"heart_rate"}
    _require_known("icu.contract.min_coverage", floors, [column.name for column in timed])
    return Columns(timed, tuple(column for column in columns if column.group == "static"))


def grid_spec(config: IcuData) -> GridSpec:
    """A model's features and task. No data go into them, so no test patient does."""
    variables, task, task_spec = variables_of(config), config.task, format_of(config.source).task(config)
    names = [variable.name for variable in variables] + [column.name for column in derived_columns(config)]
    families = set(config.source.families)
    for name in sorted(named_derived(config.variables).keys() - set(names)):
        if name in (*task.permit, *config.beside) and format_of(config.source).can_derive:
            raise ConfigError(
                f"icu.variables.{name} looks ahead, so it serves only in rules and is never a feature. "
                "Take it out of icu.task.permit and icu.beside."
            )
    _require_known(
        "icu.task.not_features", task.not_features, {*names, *families, *config.variables} - {"age"}
    )
    _require_known("icu.task.permit", task.permit, [*names, *families, *CLINICIANS_ACTIONS, *_MEASURED])
    numeric = [variable.name for variable in variables if variable.entry.kind != "categorical"]
    _require_known("icu.beside", config.beside, {*numeric, *names[len(variables) :]} - {"age"})
    _check_rule(config)
    if task_spec.hourly and task.prediction_hour is not None:
        raise ConfigError("icu.task.prediction_hour must be null: this task predicts every hour.")
    columns, hidden = source_columns(config), withheld(config)
    timed, statics = (
        tuple(column for column in part if source_name(column) not in hidden)
        for part in (columns.variables, columns.statics)
    )
    if not timed:
        raise ConfigError("No variable is left as a feature. Check icu.variables and icu.task.")
    if len(timed) > MAX_VARIABLES:
        raise ConfigError(
            f"With their categories, there are more than the limit of {MAX_VARIABLES:,} variables."
        )
    return GridSpec(timed, statics, task_spec, family_specs(config, hidden))


def withheld(config: IcuData) -> dict[str, str]:
    """The variables that are read but are not features, and why."""
    book, task, found = book_for(config), config.task, {}
    defining, permitted = book.names_in(task.conditions), task.permitted
    groups = {name: entry.group for name, entry in book.inputs.items()}
    for name, group in (groups | {column.name: column.group for column in derived_columns(config)}).items():
        # Ventilation is charted with the vital signs, but it is a treatment.
        is_fair = group == "static" or (group in permitted and group in _MEASURED and name != "ventilated")
        parts = book.parts_of([book.derived[name]]) if name in book.derived else []
        if name in config.beside:
            found[name] = "named in icu.beside"
        elif name in task.not_features:
            found[name] = "named in icu.task.not_features"
        elif name in permitted:
            continue
        elif name in defining and not is_fair:
            found[name] = "defines the label"
        elif group in CLINICIANS_ACTIONS and group not in permitted:
            found[name] = f"in the group {group}"
        elif hidden := [part for part in parts if part in found]:
            found[name] = f"derived from {', '.join(hidden)}"
    return found | withheld_families(config, book)


def _check_rule(config: IcuData) -> None:
    book, task = book_for(config), config.task
    setting = f"icu.task ({task.outcome})"
    for condition in task.conditions:
        book.check(condition, setting, may_lack=() if task.rule else book.parts_of([condition]))
    _require_known("icu.task.unknown_without", task.unknown_without, [*book.inputs, *book.derived])
    for doubt in task.unknown_if:
        named = [doubt.without, *book.names_in([doubt.when])]
        if strangers := [
            name for name in named if name not in (*book.names_in(task.conditions), *OF_THE_STAY)
        ]:
            raise ConfigError(f"icu.task.unknown_if names {strangers[0]}, which the rule does not use.")
        book.check(doubt.when, "icu.task.unknown_if", may_lack=named)
    if task.conditions and (lacking := book.lacking(Rule(all=task.conditions), book.inputs)):
        raise ConfigError(
            f"{setting}: the outcome cannot be found without {', '.join(lacking)}. Add their codes to icu.variables."
        )


def _derived(name: str, book: Book, config: IcuData) -> Variable:
    """It is among the vital signs if one of its parts is, since it then changes as often."""
    rule, settings = book.derived[name], config.variables.get(name, VariableMap())
    groups = {book.inputs[part].group for part in book.parts_of([rule]) if part in book.inputs}
    low, high = settings.range or ((0, 1) if rule.is_condition else _ANY_NUMBER)
    group, unit = settings.group or ("vital" if "vital" in groups else "lab"), settings.unit or "1"
    return Variable(name, group, unit, float(low), float(high), kind="derived", formula=book.formula(name))


def _column(entry: Entry, config: IcuData, lab_delay_minutes: int) -> Variable:
    contract = config.contract
    low, high = contract.ranges.get(entry.name, (entry.low, entry.high))
    delays = {"lab": lab_delay_minutes if contract.lab_delay_minutes is None else contract.lab_delay_minutes}
    delays |= contract.delay_minutes
    delay = delays.get(entry.name, delays.get(entry.group, 0))
    return Variable(
        entry.name, entry.group, entry.unit, float(low), float(high), entry.repeat, delay, entry.kind
    )


def _columns(variable: Mapped, config: IcuData) -> Iterator[Variable]:
    column = _column(variable.entry, config, format_of(config.source).lab_delay_minutes)
    if column.kind != "categorical":
        yield column
        return
    taken = {"other"}
    for number, (category, spellings) in enumerate(sorted(variable.settings.categories.items())):
        word = "_".join(re.findall(r"[a-z0-9]+", category.lower()))
        word = word if word and word not in taken else f"{word}_{number}"
        taken.add(word)
        yield replace(column, name=f"{column.name}{SEPARATOR}{word}", spellings=wildcards(spellings))
    yield replace(column, name=f"{column.name}{SEPARATOR}other")


def _require_known(setting: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(
                f"{setting}: {name!r} is not one of the variables in use. {suggest(name, known)}"
            )
