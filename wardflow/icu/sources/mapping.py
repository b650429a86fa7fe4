"""How a hospital's own tables and codes become stays and variables."""

import re
from typing import Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from wardflow.config.section import Section
from wardflow.core.errors import suggest

Holds = Literal[
    "events", "stays", "admissions", "patients", "outcomes", "labels", "merges", "deletions", "codes"
]
OF_OUTCOMES = ("outcomes", "labels")
"""What the tables hold that only training and the monitor read."""
Group = Literal["vital", "lab", "order", "treatment", "static"]
CLINICIANS_ACTIONS = ("order", "treatment")
"""The groups that are features only by icu.task.permit: they show what a clinician already suspects."""
Kind = Literal["numeric", "categorical", "presence", "interval"]
Repeat = Literal["last", "mean", "min", "max", "sum"]

_WHO = ("stay", "patient")
_VERSION = ("status", "deleted", "updated")
_VALUE = ("code", "description", "value", "text", "unit", "comparator", "absent")
ROLES: dict[str, tuple[str, ...]] = {
    "events": (*_WHO, "time", "clock", "available", "end", *_VALUE, "key", *_VERSION),
    "stays": (*_WHO, "start", "end", "site", "birth", "death", "parent", "available", *_VERSION),
    "admissions": ("admission", "patient", "start", "end", "death", *_VERSION),
    "patients": ("patient", "birth", "death", "alive", "available", *_VERSION),
    "outcomes": (*_WHO, "label", "onset", "time", "available", "end", *_VERSION),
    "labels": (*_WHO, "time", "label"),
    "merges": ("patient", "into"),
    "deletions": ("key", "updated"),
    "codes": ("code", "description", "parent"),
}
"""What a table's columns can stand for, by what the table holds."""
_NEEDED = {
    "events": ("time",),
    "admissions": ("patient",),
    "labels": ("time", "label"),
    "merges": ("patient", "into"),
    "deletions": ("key",),
    "codes": ("code",),
}
MAX_VARIABLES = 1000
VARIABLE_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")


class Entry(Section):
    """One of many alike in params.yaml, which is written without its defaults."""

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        return {key: value for key, value in dump(self).items() if getattr(self, key) != fields[key].default}


def as_list(value: Any) -> Any:
    """One word stands for a list of one."""
    return [value] if isinstance(value, str | int | float) else value


class TableMap(Entry):
    holds: Holds = Field("events", description="What its rows are.")
    name: str | None = Field(
        None, description="A file, sheet or database table, with * as a wildcard. null: any with its columns."
    )
    query: str | None = Field(None, description="For a database, a SELECT to read in place of a table.")
    columns: dict[str, str | tuple[str, ...]] = Field(
        {}, description="The column for each role. Of several, the first that is filled counts."
    )
    values: tuple[str, ...] | None = Field(
        None, description="Columns whose names are codes. null: all others, unless there is a code column."
    )
    where: dict[str, tuple[str, ...]] = Field({}, description="Read only rows with one of these values.")
    of: str | None = Field(None, description="For deletions, the events table whose keys they name.")

    @field_validator("where", mode="before")
    @classmethod
    def _lists(cls, where: Any) -> Any:
        return {key: as_list(value) for key, value in where.items()} if isinstance(where, dict) else where

    def columns_of(self, role: str) -> tuple[str, ...]:
        return tuple(as_list(self.columns.get(role, ())))

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """Of a table of outcomes or labels, the columns that say whether the outcome happened."""
        return self.columns_of("label") or self.columns_of("onset")

    def fault(self) -> str | None:
        """What is wrong with the roles. It is asked only once a preset has filled in its own."""
        for role in self.columns:
            if role not in ROLES[self.holds]:
                return f"{self.holds} have no role {role!r}. {suggest(role, ROLES[self.holds])}"
        if "patient" in ROLES[self.holds] and not set(_WHO) & set(self.columns):
            return "columns must name the stay or the patient."
        missing = [role for role in _NEEDED.get(self.holds, ()) if role not in self.columns]
        return f"columns must name the {missing[0]}." if missing else None


class VariableMap(Entry):
    """A null takes the built-in dictionary's value."""

    codes: tuple[str, ...] = Field((), description="Codes or column names, with * as a wildcard.")
    kind: Kind | None = Field(None, description="numeric, categorical, presence or interval.")
    group: Group | None = Field(None, description="vital, lab, order, treatment or static.")
    unit: str | None = Field(None, description="The unit that values are converted to.")
    range: tuple[float, float] | None = Field(None, description="Values outside it are masked.")
    repeat: Repeat | None = Field(None, description="How values within one hour combine.")
    units: dict[str, str] = Field({}, description="The unit of a code, whatever its rows say.")
    factors: dict[str, float] = Field({}, description="What to multiply by, for a unit that is not built in.")
    words: dict[str, float] = Field({}, description="Text that stands for a number.")
    categories: dict[str, tuple[str, ...]] = Field({}, description="Each category's spellings.")
    stop_codes: tuple[str, ...] = Field((), description="Rows that end an interval, such as an extubation.")
    fraction_or_percent: bool | None = Field(
        None, description="Whether values up to 1 are fractions and larger ones percent, whatever the unit."
    )

    @model_validator(mode="before")
    @classmethod
    def _codes_alone(cls, content: Any) -> Any:
        return {"codes": content} if isinstance(content, list | tuple | str | int) else content

    @field_validator("codes", "stop_codes", mode="before")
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
