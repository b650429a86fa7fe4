"""Whether another mapping still gives a version the inputs that it learnt from."""

from math import isfinite

from wardflow.core.errors import ConfigError
from wardflow.icu.config import IcuData
from wardflow.icu.data.kinds import source_name
from wardflow.icu.data.spec import variables_of
from wardflow.icu.rules.book import book_of_formula
from wardflow.icu.scoring.absent import absent_at, require_known_absences
from wardflow.icu.scoring.charting import Inputs
from wardflow.icu.scoring.input_contract import InputContract
from wardflow.icu.sources.dictionary import Entry


def require_same_inputs(trained: IcuData, today: IcuData, contract: InputContract) -> None:
    """Codes and their units may change. The unit and kind that the model sees may not."""
    require_known_absences(today)
    spec, old, new, absent = contract.spec, _entries(trained), _entries(today), absent_at(today, None)
    learnt = {name for name, most in zip(Inputs(spec).names, contract.most, strict=True) if isfinite(most)}
    # A derived variable keeps the formula that the version stored, and needs that formula's parts.
    parts = [
        part for column in spec.variables if column.formula for part in book_of_formula(column.formula).inputs
    ]
    learnt.update(parts)
    for name in dict.fromkeys([*map(source_name, (*spec.as_read.variables, *spec.statics)), *parts]):
        if name in trained.source.families:
            if name not in today.source.families and name not in absent:
                raise ConfigError(
                    f"The version uses {name}, which icu.source.families does not name. Name it there, or under "
                    "icu.source.never_measured."
                )
            continue
        then, now = old[name], new.get(name)
        if now is None and name in learnt and absent.isdisjoint((name, then.group)):
            raise ConfigError(
                f"The version uses {name}, which icu.variables does not map. Map it, or name it under "
                "icu.source.never_measured."
            )
        if now and (_form(now) != _form(then) or _categories(today, name) != _categories(trained, name)):
            raise ConfigError(
                f"icu.variables.{name} has another unit, kind or categories than the version learnt. Give a code's "
                "own unit under `units`, or train a new version."
            )


def _entries(config: IcuData) -> dict[str, Entry]:
    return {variable.name: variable.entry for variable in variables_of(config)}


def _form(entry: Entry) -> tuple[str, str, bool]:
    return entry.unit, entry.kind, entry.group == "static"


def _categories(config: IcuData, name: str) -> set[str]:
    return set(config.variables[name].categories) if name in config.variables else set()
