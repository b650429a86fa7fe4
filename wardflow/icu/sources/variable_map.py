"""How a hospital's own codes become variables."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from wardflow.icu.rules.language import Rule
from wardflow.icu.sources.mapping import Entry, as_list

Group = Literal["vital", "lab", "order", "treatment", "static"]
CLINICIANS_ACTIONS = ("order", "treatment")
"""The groups that are features only by icu.task.permit: they show what a clinician already suspects."""
Kind = Literal["numeric", "categorical", "presence", "interval"]
Repeat = Literal["last", "mean", "min", "max", "sum"]

MAX_VARIABLES = 1000
VARIABLE_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")


class VariableMap(Entry):
    """A null takes the built-in dictionary's value."""

    codes: tuple[str, ...] = Field((), description="Codes or column names, with * as a wildcard.")
    derive: Rule | None = Field(None, description="In place of codes, how it follows from other variables.")
    kind: Kind | None = Field(None, description="numeric, categorical, presence or interval.")
    group: Group | None = Field(None, description="vital, lab, order, treatment or static.")
    unit: str | None = Field(None, description="The unit that values are converted to.")
    range: tuple[float, float] | None = Field(None, description="Values outside it are masked.")
    repeat: Repeat | None = Field(None, description="How values within one hour combine.")
    units: dict[str, str] = Field({}, description="The unit of a code, whatever its rows say.")
    factors: dict[str, float] = Field({}, description="What to multiply by, for a unit that is not built in.")
    spellings: dict[str, str] = Field(
        {}, description="The built-in unit that a unit of the export stands for."
    )
    words: dict[str, float] = Field({}, description="Text that stands for a number.")
    categories: dict[str, tuple[str, ...]] = Field({}, description="Each category's spellings.")
    stop_codes: tuple[str, ...] = Field((), description="Rows that end an interval, such as an extubation.")
    specimens: tuple[str, ...] = Field(
        (), description="The export's words for the right specimen, with * as a wildcard."
    )
    routes: tuple[str, ...] = Field(
        (), description="The export's words for a route that counts, with * as a wildcard."
    )
    fraction_or_percent: bool | None = Field(
        None, description="Whether values up to 1 are fractions and larger ones percent, whatever the unit."
    )

    @model_validator(mode="before")
    @classmethod
    def _codes_alone(cls, content: Any) -> Any:
        return {"codes": content} if isinstance(content, list | tuple | str | int) else content

    @field_validator("codes", "stop_codes", "specimens", "routes", mode="before")
    @classmethod
    def _lists(cls, codes: Any) -> Any:
        return as_list(codes)

    @field_validator("categories", mode="before")
    @classmethod
    def _spellings(cls, categories: Any) -> Any:
        if isinstance(categories, list):
            return {text: [text] for text in categories}
        return {k: as_list(v) for k, v in categories.items()} if isinstance(categories, dict) else categories

    @model_validator(mode="after")
    def _low_then_high(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [low, high], with low under high")
        return self

    @model_validator(mode="after")
    def _derived_or_read(self) -> Self:
        if self.derive and (
            set(self.model_dump()) - {"derive", "unit", "range", "group"} or self.group == "static"
        ):
            raise ValueError("beside `derive`, give only unit, range, and a group other than static")
        return self
