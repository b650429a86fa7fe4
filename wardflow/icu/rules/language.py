"""The language of rules and derived variables, as params.yaml holds it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from wardflow.config.section import Section
from wardflow.core.errors import suggest

Take = Literal["latest", "lowest", "highest", "sum", "rate", "rise", "rise_ratio"]
Hours = Annotated[float, Field(ge=0, le=10 * 365 * 24)]
Bands = dict[float, float]

BOUNDS = ("above", "at_least", "below", "at_most")
BANDS = ("points_above", "points_from", "points_below")
_OF_CONDITIONS = ("all", "any", "not_")
_OF_NUMBERS = ("total", "highest", "lowest", "ratio")
_TIMING = ("sustained_hours", "within_hours", "within_next_hours", "for_hours")


class Rule(Section):
    """A number or a condition that changes over a stay: one source, then steps in the order of these fields."""

    variable: str | None = Field(None, description="One of icu.variables, or a built-in derived variable.")
    all: tuple["Rule", ...] = Field((), description="Conditions that are met at the same time.")
    any: tuple["Rule", ...] = Field((), description="Conditions of which one is met.")
    not_: "Rule | None" = Field(None, alias="not", description="A condition that is known not to be met.")
    total: tuple["Rule", ...] = Field(
        (), description="The sum of those that have a value. A condition is 1 or 0."
    )
    highest: tuple["Rule", ...] = Field((), description="The highest of those that have a value.")
    lowest: tuple["Rule", ...] = Field((), description="The lowest of those that have a value.")
    ratio: tuple["Rule", ...] = Field((), description="The first of two numbers divided by the second.")

    category: str | None = Field(None, description="The variable's value is of this category.")
    first_before: "Rule | None" = Field(
        None,
        description="For each start of this condition, only the first time met in the over_hours before it.",
    )
    take: Take | None = Field(None, description="What to take of the values in the last over_hours.")
    over_hours: Hours = Field(0, description="The window of `take` or `first_before`.")
    cover_under_hours: Hours = Field(
        0, description="For a rate: its entries must have been collected in less time than this. 0: no limit."
    )
    per_kg: bool = Field(False, description="Divide by the patient's weight.")
    when: "Rule | None" = Field(None, description="The number has a value only while this condition is met.")

    above: float | None = Field(None, description="The value is greater.")
    at_least: float | None = Field(None, description="The value is greater or equal.")
    below: float | None = Field(None, description="The value is less.")
    at_most: float | None = Field(None, description="The value is less or equal.")
    points_above: Bands = Field(
        {}, description="The points for a value above each cut, such as {5: 3, 15: 4}."
    )
    points_from: Bands = Field({}, description="The points for a value at or above each cut.")
    points_below: Bands = Field({}, description="The points for a value below each cut.")

    sustained_hours: Hours = Field(0, description="It has been met at every reading for at least so long.")
    max_gap_hours: Hours = Field(
        0,
        description="A longer gap between readings ends a sustained run. 0: sustained_hours, or 2 if that is more. "
        "For a rate: none is given if one of its entries follows a longer gap. 0: no limit.",
    )
    within_hours: Hours = Field(0, description="It was met at some time in the last so many hours.")
    within_next_hours: Hours = Field(
        0, description="It is met at some time in the next so many hours. Labels only."
    )
    for_hours: Hours = Field(0, description="Release 0.1.0's name for within_hours. Training refuses it.")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        """A bare name stands for that variable."""
        if isinstance(content, str):
            return {"variable": content}
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in content if isinstance(content, dict) else ():
            if key not in keys:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), keys)}")
        return content

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        written = {key.rstrip("_"): value for key, value in dump(self).items()}
        return {key: value for key, value in written.items() if self._given("not_" if key == "not" else key)}

    @model_validator(mode="after")
    def _is_well_typed(self) -> Self:
        is_number = not self._given(*_OF_CONDITIONS, "category", "first_before")
        faults = {
            "give exactly one of variable, all, any, not, total, highest, lowest and ratio": len(
                self._given("variable", *_OF_CONDITIONS, *_OF_NUMBERS)
            )
            != 1,
            "`ratio` takes two numbers": len(self.ratio) not in (0, 2),
            "`category` needs a `variable`": self.category and not self.variable,
            "`over_hours` goes together with `take` or `first_before`": bool(self.take or self.first_before)
            != bool(self.over_hours),
            f"`take: {self.take}` needs a `variable`": self.take in ("sum", "rate") and not self.variable,
            "all, any, not, category and first_before give a condition, which takes no window, bound or points. For a "
            "window, use within_hours": not is_number
            and self._given("take", "per_kg", "when", *BOUNDS, *BANDS),
            "give either bounds or one kind of points": bool(self._given(*BOUNDS)) + len(self._given(*BANDS))
            > 1,
            "no value can meet these bounds": self._bounds_exclude_all(),
            "`max_gap_hours` needs either `sustained_hours` or `take: rate`": self.max_gap_hours
            and bool(self.sustained_hours) == (self.take == "rate"),
            "`cover_under_hours` needs `take: rate`, and must exceed over_hours": self.cover_under_hours
            and (self.take != "rate" or self.cover_under_hours <= self.over_hours),
            "`first_before` needs a condition": self.first_before and self._given(*_OF_NUMBERS),
            "sustained_hours and within_hours need a condition: add a bound, such as `above`": self._given(
                *_TIMING
            )
            and not (self.is_bare or self._is_tested),
        }
        for fault, applies in faults.items():
            if applies:
                raise ValueError(fault)
        for part in (*self.all, *self.any, self.not_, self.when, self.first_before):
            if part:
                part.require_condition()
        return self

    def require_condition(self) -> None:
        if not (self.is_condition or self.is_bare):
            raise ValueError(
                f"'{self.in_words()}' is a number. To make it a condition, add a bound such as `above`"
            )

    @property
    def is_bare(self) -> bool:
        """Whether it takes a variable as it is, which can serve as a number or as a condition."""
        return bool(self.variable) and not self._given(
            "category", "over_hours", "per_kg", "when", *BOUNDS, *BANDS
        )

    @property
    def is_condition(self) -> bool:
        return self._is_tested or bool(self._given(*_TIMING))

    @property
    def bounds(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self._given(*BOUNDS)}

    @property
    def bands(self) -> tuple[str, Bands] | None:
        return next(((name, getattr(self, name)) for name in self._given(*BANDS)), None)

    @property
    def hours_back(self) -> float:
        return self.within_hours or self.for_hours

    @property
    def alternatives(self) -> tuple["Rule", ...]:
        """The parts of which one is enough for a value."""
        return (*self.any, *self.total, *self.highest, *self.lowest)

    @property
    def essentials(self) -> tuple["Rule", ...]:
        """The parts that are all needed."""
        return (*self.all, *self.ratio, *filter(None, (self.not_, self.when, self.first_before)))

    def walk(self) -> Iterator["Rule"]:
        """Itself, and its parts at any depth."""
        yield self
        for part in (*self.essentials, *self.alternatives):
            yield from part.walk()

    def in_words(self) -> str:
        """Complete, so that two rules with the same words are the same rule.

        >>> Rule(variable="map", below=65, sustained_hours=2).in_words()
        'map below 65 sustained for 2 hours'
        """
        words = [self._source_in_words()]
        words += [f"is {self.category}"] if self.category else []
        words += [f"{self.take.replace('_', ' ')} over {self.over_hours:g} hours"] if self.take else []
        if self.first_before:
            words.append(f"first in the {self.over_hours:g} hours before ({self.first_before.in_words()})")
        words += ["per kg"] if self.per_kg else []
        words += [f"when ({self.when.in_words()})"] if self.when else []
        words += [f"{name.replace('_', ' ')} {bound:.10g}" for name, bound in self.bounds.items()]
        if self.bands:
            cuts = ", ".join(f"{cut:.10g}: {points:g}" for cut, points in sorted(self.bands[1].items()))
            words.append(f"{self.bands[0].replace('_', ' ')} ({cuts})")
        for text, hours in (
            ("sustained for", self.sustained_hours),
            ("collected in under", self.cover_under_hours),
            ("with gaps of up to", self.max_gap_hours),
            ("in the last", self.hours_back),
            ("or the next" if self.hours_back else "in the next", self.within_next_hours),
        ):
            words += [f"{text} {hours:g} hours"] if hours else []
        return " ".join(words)

    def _source_in_words(self) -> str:
        if self.variable:
            return self.variable
        if self.not_:
            return f"not ({self.not_.in_words()})"
        [source] = self._given("all", "any", *_OF_NUMBERS)
        parts = [part.in_words() for part in getattr(self, source)]
        if joint := {"all": " and ", "any": " or ", "ratio": " / "}.get(source):
            return f"({joint.join(parts)})"
        return f"the {source} of ({', '.join(parts)})"

    @property
    def _is_tested(self) -> bool:
        return bool(self._given(*_OF_CONDITIONS, "category", "first_before", *BOUNDS))

    def _bounds_exclude_all(self) -> bool:
        lows, highs = self._given("above", "at_least"), self._given("below", "at_most")
        return any(
            self.bounds[low] > self.bounds[high]
            or (self.bounds[low] == self.bounds[high] and (low, high) != ("at_least", "at_most"))
            for low in lows
            for high in highs
        )

    def _given(self, *names: str) -> list[str]:
        fields = type(self).model_fields
        return [name for name in names if getattr(self, name) != fields[name].default]
