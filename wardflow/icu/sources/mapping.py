"""How a hospital's own tables become stays, events and outcomes."""

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer

from wardflow.config.section import Section
from wardflow.core.errors import suggest

Holds = Literal[
    "events",
    "stays",
    "admissions",
    "patients",
    "outcomes",
    "labels",
    "merges",
    "deletions",
    "codes",
    "specimens",
    "diagnoses",
    "drugs",
]
OF_OUTCOMES = ("outcomes", "labels")
"""What the tables hold that only training and the monitor read."""
OF_HISTORY = ("diagnoses", "drugs")
"""What the tables hold that families are made from."""
_WHO = ("stay", "patient")
_VERSION = ("status", "deleted", "updated")
_VALUE = ("code", "description", "value", "text", "unit", "comparator", "absent")
_CIRCUMSTANCES = ("specimen", "specimen_id", "route", "negated", "order_id")
_FATE = ("died", "open")
"""Yes or no: whether it ended in death, and whether the patient is still there. An empty cell says nothing."""
YES_OR_NO_ROLES = ("label", *_FATE, "inpatient")
ROLES: dict[str, tuple[str, ...]] = {
    "events": (*_WHO, "time", "clock", "available", "end", *_VALUE, *_CIRCUMSTANCES, "key", *_VERSION),
    "stays": (
        *_WHO,
        "start",
        "end",
        "site",
        "birth",
        "death",
        "parent",
        "admission",
        "order",
        *_FATE,
        "available",
        *_VERSION,
    ),
    "admissions": ("admission", "patient", "start", "end", "death", "inpatient", *_FATE, *_VERSION),
    "patients": ("patient", "birth", "death", "died", "alive", "available", *_VERSION),
    "outcomes": (*_WHO, "label", "onset", "time", "available", "end", *_VERSION),
    "labels": (*_WHO, "time", "label"),
    "merges": ("patient", "into"),
    "deletions": ("key", "updated"),
    "codes": ("code", "description", "parent"),
    "specimens": ("specimen_id", *_WHO, "time", "specimen", "available"),
    "diagnoses": (*_WHO, "admission", "code", "system", "time", "available", "negated", "key", *_VERSION),
    "drugs": (*_WHO, "code", "time", "clock", "available", "route", "negated", "key", *_VERSION),
}
"""What a table's columns can stand for, by what the table holds."""
_NEEDED = {
    "events": ("time",),
    "admissions": ("patient",),
    "labels": ("time", "label"),
    "merges": ("patient", "into"),
    "deletions": ("key",),
    "codes": ("code",),
    "specimens": ("specimen",),
    "diagnoses": ("code",),
    "drugs": ("code", "time"),
}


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
    words: dict[str, dict[str, Literal[0, 1]]] = Field(
        {},
        description="For the roles label, died, open and inpatient, the words that mean yes and no, such as "
        "{label: {Expired: 1, Alive: 0}}, with * as a wildcard. For the status of events, 1 if the row stands.",
    )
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
        if self.holds != "specimens" and "patient" in ROLES[self.holds] and not set(_WHO) & set(self.columns):
            return "columns must name the stay or the patient."
        is_timed = "time" in self.columns and set(_WHO) & set(self.columns)
        if self.holds == "specimens" and "specimen_id" not in self.columns and not is_timed:
            return "columns must name the specimen_id, or else the time and the stay or the patient."
        worded = ("status",) if self.holds == "events" else YES_OR_NO_ROLES
        for role in self.words:
            if role not in worded or role not in self.columns:
                return f"words are for the roles {', '.join(worded)}, where columns names them."
        missing = [role for role in _NEEDED.get(self.holds, ()) if role not in self.columns]
        return f"columns must name the {missing[0]}." if missing else None
