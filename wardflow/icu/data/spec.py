"""The grid's layout, ranges and task, from a format's own and the user's changes to them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.config import IcuData
from wardflow.icu.data.kinds import SEPARATOR
from wardflow.icu.grid import GridSpec, TaskSpec, Variable
from wardflow.icu.outcomes.task import IcuTask
from wardflow.icu.sources.catalog import FORMATS
from wardflow.icu.sources.dictionary import DICTIONARY, Entry
from wardflow.icu.sources.mapping import MAX_VARIABLES
from wardflow.icu.sources.variables import Mapped, mapped_variables, wildcards

_NEED_PERMISSION = ("order", "treatment")
_LAB_DELAY_MINUTES = 60


def grid_spec(config: IcuData) -> GridSpec:
    """The spec of this configuration. No data go into it, so no test patient does."""
    spec = _mapped_spec(config) if config.source.is_mapped else _fixed_spec(config)
    if not spec.variables:
        raise ConfigError("No variable is left as a feature. Check icu.variables and icu.task.")
    if len(spec.variables) > MAX_VARIABLES:
        raise ConfigError(
            f"With their categories, there are more than the limit of {MAX_VARIABLES:,} variables."
        )
    # The default floor is on the heart rate, which a mapping need not have.
    floors = set(config.contract.min_coverage) - ({"heart_rate"} if config.source.is_mapped else set())
    _require_known("icu.contract.min_coverage", floors, spec.variable_names)
    if spec.task.hourly and config.task.prediction_hour is not None:
        raise ConfigError("icu.task.prediction_hour must be null: this task predicts every hour.")
    return spec


def variables_of(config: IcuData) -> list[Mapped]:
    return mapped_variables(config.variables, config.source.format)


def withheld(config: IcuData) -> dict[str, str]:
    """The variables that are read but are not features, and why."""
    if not config.source.is_mapped:
        return dict.fromkeys(config.task.not_features, "named in icu.task.not_features")
    defining, task, found = {condition.variable for condition in config.task.conditions}, config.task, {}
    for entry in (variable.entry for variable in variables_of(config)):
        if entry.name in task.not_features:
            found[entry.name] = "named in icu.task.not_features"
        elif entry.name in defining and entry.name not in task.permit:
            found[entry.name] = "defines the label"
        elif entry.group in _NEED_PERMISSION and not {entry.name, entry.group} & set(task.permit):
            found[entry.name] = f"in the group {entry.group}"
    return found


def _fixed_spec(config: IcuData) -> GridSpec:
    form, task = FORMATS[config.source.format], config.task
    if config.variables or task != IcuTask(
        prediction_hour=task.prediction_hour, not_features=task.not_features
    ):
        raise ConfigError(
            f"{form.name} brings its own variables and outcome. Leave icu.variables empty, and under icu.task "
            "set only prediction_hour and not_features."
        )
    _require_known("icu.contract.ranges", config.contract.ranges, form.variables + form.statics)
    _require_known("icu.task.not_features", task.not_features, form.variables)
    if form.task.prediction_hour and (task.prediction_hour or 0) > form.task.prediction_hour:
        raise ConfigError(f"icu.task.prediction_hour: {form.name} ends at hour {form.task.prediction_hour}.")

    def columns(names: Iterable[str]) -> tuple[Variable, ...]:
        return tuple(_column(DICTIONARY[name], config, form.lab_delay_minutes) for name in names)

    return GridSpec(
        variables=columns(name for name in form.variables if name not in task.not_features),
        statics=columns(form.statics),
        task=form.task
        if task.prediction_hour is None
        else replace(form.task, prediction_hour=task.prediction_hour),
    )


def _mapped_spec(config: IcuData) -> GridSpec:
    variables, task = variables_of(config), config.task
    names = [variable.name for variable in variables]
    _require_known("icu.contract.ranges", config.contract.ranges, names)
    _require_known("icu.task.not_features", task.not_features, set(names) - {"age"})
    _require_known("icu.task.permit", task.permit, [*names, *_NEED_PERMISSION])
    _check_rule(task, variables)
    hidden = withheld(config)
    columns = [column for v in variables if v.name not in hidden for column in _columns(v, config)]
    return GridSpec(
        variables=tuple(column for column in columns if column.group != "static"),
        statics=tuple(column for column in columns if column.group == "static"),
        task=_task(task.settled(config.source.format)),
    )


def _check_rule(task: IcuTask, variables: Sequence[Mapped]) -> None:
    timed = {variable.name: variable for variable in variables if variable.entry.group != "static"}
    for condition in task.conditions:
        _require_known(f"icu.task ({task.outcome})", [condition.variable], timed)
        categories = timed[condition.variable].settings.categories
        if condition.category is not None and condition.category not in categories:
            raise ConfigError(f"icu.task.rule: {condition.variable} has no category {condition.category!r}.")


def _task(task: IcuTask) -> TaskSpec:
    lead_hours = task.gap_hours + (task.horizon_hours or 0) if task.hourly else 0
    return TaskSpec(
        str(task.outcome),
        bool(task.hourly),
        lead_hours,
        task.prediction_hour,
        task.gap_hours,
        task.horizon_hours,
    )


def _column(entry: Entry, config: IcuData, lab_delay_minutes: int) -> Variable:
    contract = config.contract
    low, high = contract.ranges.get(entry.name, (entry.low, entry.high))
    delays = {"lab": lab_delay_minutes if contract.lab_delay_minutes is None else contract.lab_delay_minutes}
    delay = {**delays, **{str(group): minutes for group, minutes in contract.delay_minutes.items()}}.get(
        entry.group, 0
    )
    return Variable(
        entry.name, entry.group, entry.unit, float(low), float(high), entry.repeat, delay, entry.kind
    )


def _columns(variable: Mapped, config: IcuData) -> Iterator[Variable]:
    column = _column(variable.entry, config, _LAB_DELAY_MINUTES)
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
