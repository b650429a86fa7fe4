"""The book of a source: its variables as rules see them."""

from collections.abc import Sequence

from wardflow.core.errors import ConfigError
from wardflow.icu.config import IcuData
from wardflow.icu.rules.book import OF_THE_STAY, Book, Input, with_built_in
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.variables import Mapped, wildcards


def book_of(variables: Sequence[Mapped], config: IcuData) -> Book:
    """`variables` are those that the format reads. Raises ConfigError if a derived variable does not fit them."""
    inputs = {variable.name: _input(variable, config) for variable in variables}
    own = {name: settings.derive for name, settings in config.variables.items() if settings.derive}
    book = Book(inputs, with_built_in(own, inputs))
    for name, rule in own.items():
        if name in (*DICTIONARY, *OF_THE_STAY):
            raise ConfigError(f"icu.variables.{name}: that name is taken. Give the derived variable another.")
        book.check(rule, f"icu.variables.{name}.derive")
    return book


def _input(variable: Mapped, config: IcuData) -> Input:
    entry = variable.entry
    low, high = config.contract.ranges.get(entry.name, (entry.low, entry.high))
    categories = {name: wildcards(spellings) for name, spellings in variable.settings.categories.items()}
    return Input(entry.name, entry.group, entry.kind, low, high, entry.repeat, categories=categories)
