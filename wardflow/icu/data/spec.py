"""The source's columns and each model's grid, from a format's own settings and the user's changes to them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuData
from wardflow.icu.data.kinds import SEPARATOR, source_name
from wardflow.icu.grid import Columns, GridSpec, Variable
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.dictionary import Entry
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS, MAX_VARIABLES, Group
from wardflow.icu.sources.variables import Mapped, wildcards


def variables_of(config: IcuData) -> list[Mapped]:
    return format_of(config.source).variables(config)


def source_columns(config: IcuData) -> Columns:
    """Those of every variable that is read, be it a feature or not. No task goes into them."""
    variables, contract = variables_of(config), config.contract
    _require_known("icu.contract.ranges", contract.ranges, [variable.name for variable in variables])
    delayed = [*get_args(Group), *(variable.name for variable in variables)]
    _require_known("icu.contract.delay_minutes", contract.delay_minutes, delayed)
    columns = [column for variable in variables for column in _columns(variable, config)]
    timed = tuple(column for column in columns if column.group != "static")
    # The default floor is on the heart rate, which a mapping need not have.
    floors = set(contract.min_coverage) - {"heart_rate"}
    _require_known("icu.contract.min_coverage", floors, [column.name for column in timed])
    return Columns(timed, tuple(column for column in columns if column.group == "static"))


def grid_spec(config: IcuData) -> GridSpec:
    """A model's features and task. No data go into them, so no test patient does."""
    variables, task, task_spec = variables_of(config), config.task, format_of(config.source).task(config)
    names = [variable.name for variable in variables]
    _require_known("icu.task.not_features", task.not_features, set(names) - {"age"})
    _require_known("icu.task.permit", task.permit, [*names, *CLINICIANS_ACTIONS])
    _check_rule(task, variables)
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
    return GridSpec(timed, statics, task_spec)


def withheld(config: IcuData) -> dict[str, str]:
    """The variables that are read but are not features, and why."""
    defining, task, found = {condition.variable for condition in config.task.conditions}, config.task, {}
    for entry in (variable.entry for variable in variables_of(config)):
        if entry.name in task.not_features:
            found[entry.name] = "named in icu.task.not_features"
        elif entry.name in defining and entry.name not in task.permit:
            found[entry.name] = "defines the label"
        elif entry.group in CLINICIANS_ACTIONS and not {entry.name, entry.group} & set(task.permit):
            found[entry.name] = f"in the group {entry.group}"
    return found


def _check_rule(task: IcuTask, variables: Sequence[Mapped]) -> None:
    timed = {variable.name: variable for variable in variables if variable.entry.group != "static"}
    for condition in task.conditions:
        _require_known(f"icu.task ({task.outcome})", [condition.variable], timed)
        categories = timed[condition.variable].settings.categories
        if condition.category is not None and condition.category not in categories:
            raise ConfigError(f"icu.task.rule: {condition.variable} has no category {condition.category!r}.")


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
