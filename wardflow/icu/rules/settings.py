"""Which of icu.variables are derived, and which must be read for them."""

from collections.abc import Mapping

from wardflow.icu.rules import built_in
from wardflow.icu.rules.book import Book, with_built_in
from wardflow.icu.rules.language import Rule
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.variable_map import VariableMap

_PLAIN = VariableMap()


def named_derived(variables: Mapping[str, VariableMap]) -> dict[str, Rule]:
    """The derived variables that are in use. Where every built-in variable is, so is `sofa`."""
    named = {
        name: settings.derive or built_in.derived_rule(name)
        for name, settings in variables.items()
        if settings.derive or (name in built_in.DERIVED and settings == _PLAIN)
    }
    return named if len(named) < len(variables) else {"sofa": built_in.derived_rule("sofa")} | named


def variables_to_read(variables: Mapping[str, VariableMap]) -> dict[str, VariableMap]:
    """Those that are named, or else every built-in one, and the built-in parts of the derived ones."""
    derived = named_derived(variables)
    read = {name: settings for name, settings in variables.items() if name not in derived}
    needed = Book({}, with_built_in(derived, read)).parts_of(derived.values()) if read and derived else ()
    implied = (name for name in DICTIONARY if name not in derived and (name in needed or not read))
    return dict.fromkeys(implied, _PLAIN) | read
