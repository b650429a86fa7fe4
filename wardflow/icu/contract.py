"""The grid's layout and ranges, from a format's own and the user's changes to them."""

from collections.abc import Iterable
from dataclasses import replace

from wardflow.config.icu_data import IcuData
from wardflow.errors import ConfigError, suggest
from wardflow.icu.dictionary import DICTIONARY
from wardflow.icu.formats.catalog import FORMATS
from wardflow.icu.grid import GridSpec, Variable


def grid_spec(config: IcuData) -> GridSpec:
    """The spec of this configuration. No data go into it, so no test patient does."""
    form, contract, task = FORMATS[config.source.format], config.contract, config.task
    features = [name for name in form.variables if name not in task.not_features]
    _require_known("icu.contract.ranges", contract.ranges, form.variables + form.statics)
    _require_known("icu.task.not_features", task.not_features, form.variables)
    _require_known("icu.contract.min_coverage", contract.min_coverage, features)
    if not features:
        raise ConfigError("icu.task.not_features leaves no variable.")
    if form.task.hourly and task.prediction_hour is not None:
        raise ConfigError(f"icu.task.prediction_hour must be null: {form.name} predicts every hour.")
    lab_delay = form.lab_delay_minutes if contract.lab_delay_minutes is None else contract.lab_delay_minutes

    def variable(name: str) -> Variable:
        entry = DICTIONARY[name]
        low, high = contract.ranges.get(name, (entry.low, entry.high))
        delay = lab_delay if entry.group == "lab" else 0
        return Variable(name, entry.group, entry.unit, float(low), float(high), entry.repeat, delay)

    return GridSpec(
        variables=tuple(map(variable, features)),
        statics=tuple(map(variable, form.statics)),
        task=form.task
        if task.prediction_hour is None
        else replace(form.task, prediction_hour=task.prediction_hour),
    )


def _require_known(setting: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(
                f"{setting}: {name!r} is not one of the variables in use. {suggest(name, known)}"
            )
