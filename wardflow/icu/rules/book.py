"""What the names in a rule stand for, and what follows from a rule without any data."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.rules import built_in
from wardflow.icu.rules.language import Rule

IN_ICU, IN_HOSPITAL, NEXT_STAY = "in_icu", "in_hospital", "next_stay"
OF_THE_STAY = (IN_ICU, IN_HOSPITAL, NEXT_STAY)
"""Conditions that need no mapping: met during the stay, since admission to hospital, and as the next stay begins."""
WEIGHTS = ("weight", "admission_weight")


@dataclass(frozen=True)
class Input:
    """A variable that is read from the export."""

    name: str
    group: str
    kind: str
    low: float
    high: float
    repeat: str
    delay_minutes: int = 0
    categories: Mapping[str, str] = field(default_factory=dict)
    """Each category's spellings, as a regular expression."""

    @property
    def is_event(self) -> bool:
        """Whether having no row means that it did not happen."""
        return self.kind in ("presence", "interval") or self.group in ("order", "treatment")

    @property
    def is_quantity(self) -> bool:
        """Whether 0 is a value like any other, and not "no" or "stopped"."""
        return not self.is_event and (self.low, self.high) != (0, 1)

    @property
    def adds_up(self) -> bool:
        return self.kind == "numeric" and self.repeat == "sum"


@dataclass(frozen=True)
class Book:
    """A name that is in neither has no value at any time."""

    inputs: Mapping[str, Input]
    derived: Mapping[str, Rule]

    def names_in(self, rules: Iterable[Rule]) -> list[str]:
        """Every variable that the rules use, through derived ones too, in the order of first use."""
        found: dict[str, None] = {}

        def visit(rule: Rule, path: tuple[str, ...]) -> None:
            for name in _own_names(rule):
                if name in path:
                    circle = " uses ".join((*path[path.index(name) :], name))
                    raise ConfigError(f"icu.variables.{name} is derived from itself: {circle}.")
                if name not in found:
                    found[name] = None
                    if name in self.derived:
                        visit(self.derived[name], (*path, name))

        for rule in rules:
            visit(rule, ())
        return list(found)

    def parts_of(self, rules: Iterable[Rule]) -> list[str]:
        """The variables that the rules need from the export, be they mapped or not."""
        return [name for name in self.names_in(rules) if name not in (*self.derived, *OF_THE_STAY)]

    def steps_of(self, rules: Collection[Rule]) -> Iterator[Rule]:
        """The rules, the derived variables that they use, and the parts of both."""
        for rule in (*rules, *(self.derived[name] for name in self.names_in(rules) if name in self.derived)):
            yield from rule.walk()

    def hours_ahead(self, rule: Rule) -> float:
        """How far the rule looks past the time for which it gives a value."""
        named = [self.derived[rule.variable]] if rule.variable and rule.variable in self.derived else []
        parts = (*rule.essentials, *rule.alternatives, *named)
        own = rule.within_next_hours + (rule.over_hours if rule.first_before else 0)
        return own + max(map(self.hours_ahead, parts), default=0)

    def is_causal(self, rule: Rule) -> bool:
        return NEXT_STAY not in self.names_in([rule]) and not self.hours_ahead(rule)

    def lacking(self, rule: Rule, present: Collection[str]) -> list[str]:
        """The variables without which the rule can give nothing, if only those `present` have values."""
        lacks = [
            name for part in rule.essentials if part is not rule.not_ for name in self.lacking(part, present)
        ]
        if rule.variable and rule.variable in self.derived:
            lacks += self.lacking(self.derived[rule.variable], present)
        elif rule.variable and rule.variable not in (*present, *OF_THE_STAY):
            lacks.append(rule.variable)
        if all(each := [self.lacking(part, present) for part in rule.alternatives]):
            lacks += [name for names in each for name in names]
        if rule.per_kg and set(WEIGHTS).isdisjoint(present):
            lacks.append(WEIGHTS[0])
        return list(dict.fromkeys(lacks))

    def check(self, rule: Rule, setting: str, may_lack: Collection[str] = ()) -> None:
        """Raise ConfigError if a rule, as the user wrote it, does not fit these variables."""
        known = [*self.inputs, *self.derived, *OF_THE_STAY]
        for part in rule.walk():
            if part.variable and part.variable not in (*known, *may_lack):
                raise ConfigError(
                    f"{setting}: {part.variable!r} is not one of the variables in use. {suggest(part.variable, known)}"
                )
        for part in self.steps_of([rule]):
            if fault := self._fault(part):
                raise ConfigError(f"{setting}: {fault}.")

    def _fault(self, rule: Rule) -> str | None:
        name, entry = rule.variable, self.inputs.get(str(rule.variable))
        if entry and name in OF_THE_STAY:
            return f"in a rule, {name} has a meaning of its own. Give icu.variables.{name} another name"
        if rule.category and not (entry and rule.category in entry.categories):
            return f"{name} has no category {rule.category!r}"
        if entry and entry.categories and not (rule.is_bare or rule.category or rule.first_before):
            return f"{name} has categories and no number. Name one with `category`"
        if rule.take in ("sum", "rate") and entry and entry.kind == "interval":
            return (
                f"`take: {rule.take}` needs entries that add up, such as urine or single doses, and {name} runs "
                "from a start to an end. Use `take: highest`, or `sustained_hours` for how long it ran"
            )
        if rule.take in ("sum", "rate") and (
            name in (*self.derived, *OF_THE_STAY) or (entry and entry.group == "static")
        ):
            return (
                f"`take: {rule.take}` needs entries that add up, such as urine or doses, which {name} has not"
            )
        return None

    def formula(self, name: str) -> str:
        """All that it takes to compute one derived variable, as the JSON that a model stores."""
        names = [name, *self.names_in([self.derived[name]])]
        return json.dumps(
            {
                "inputs": [asdict(self.inputs[used]) for used in names if used in self.inputs],
                "derived": {
                    used: self.derived[used].model_dump(mode="json") for used in names if used in self.derived
                },
            }
        )


@lru_cache(maxsize=256)
def book_of_formula(formula: str) -> Book:
    stored = json.loads(formula)
    return Book(
        {entry["name"]: Input(**entry) for entry in stored["inputs"]},
        {name: Rule.model_validate(rule) for name, rule in stored["derived"].items()},
    )


def with_built_in(own: Mapping[str, Rule], read: Collection[str]) -> dict[str, Rule]:
    """The user's derived variables, and the built-in ones whose names are still free."""
    return {name: built_in.derived_rule(name) for name in built_in.DERIVED if name not in read} | dict(own)


def _own_names(rule: Rule) -> Iterator[str]:
    for part in rule.walk():
        yield from [part.variable] if part.variable else []
        yield from WEIGHTS if part.per_kg else ()
