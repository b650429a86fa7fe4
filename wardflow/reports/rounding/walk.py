"""Applies a tree of rules to a JSON value, beside what was published of the same thing before."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

ANY_KEY = "*"
# Rows come and go, so a row is matched with the earlier one that has the same names.
_NAMES = ("grouping", "group", "site", "name", "rhythm", "cut", "tests", "change", "above_h")


@dataclass(frozen=True)
class Field:
    exact: Any
    earlier: Any = None
    parent: "Field | None" = None
    key: str | int = ""

    def __getitem__(self, key: str | int) -> "Field":
        exact, earlier = self.exact[key], self.earlier
        if isinstance(key, str):
            return Field(exact, earlier.get(key) if isinstance(earlier, Mapping) else None, self, key)
        rows = earlier if isinstance(earlier, list) else []
        alike = (
            [row for row in rows if _names(row) == _names(exact)] if _names(exact) else rows[key : key + 1]
        )
        return Field(exact, next(iter(alike), None), self, key)

    def map(self, rule: "Rule") -> Any:
        """The dictionary or list, with `rule` applied to each member."""
        if isinstance(self.exact, Mapping):
            return {key: rule(self[key]) for key in self.exact}
        return [rule(self[place]) for place in range(len(self.exact))]

    def upwards(self) -> Iterator["Field"]:
        """What holds this field, then what holds that, up to the whole."""
        if self.parent:
            yield self.parent
            yield from self.parent.upwards()

    def around(self, key: str) -> "Field":
        """The nearest field of that name, beside this one or beside anything that holds it."""
        return next(
            field[key] for field in self.upwards() if isinstance(field.exact, Mapping) and key in field.exact
        )

    @property
    def path(self) -> str:
        return ".".join(reversed([str(field.key) for field in (self, *self.upwards()) if field.parent]))


Rule: TypeAlias = Callable[[Field], Any]
Rules: TypeAlias = Rule | Mapping[str, "Rules"]


def apply(rules: Rules, field: Field, otherwise: Rule) -> Any:
    """A list's rules are those of each of its members. `otherwise` takes each number that has no rule."""
    if field.exact is None:
        return None
    if not isinstance(rules, Mapping):
        return rules(field)
    if isinstance(field.exact, Mapping):
        return field.map(
            lambda part: apply(rules.get(str(part.key), rules.get(ANY_KEY, {})), part, otherwise)
        )
    if isinstance(field.exact, list):
        return field.map(lambda part: apply(rules, part, otherwise))
    return field.exact if isinstance(field.exact, str | bool) else otherwise(field)


def _names(row: Any) -> list[Any]:
    return [row[key] for key in _NAMES if key in row] if isinstance(row, Mapping) else []
