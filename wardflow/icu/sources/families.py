"""The families of codes that can become features, and their settings."""

from typing import Any, Literal, get_args

from pydantic import Field

from wardflow.core.errors import suggest
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.icu.sources.mapping import Entry, as_list

FamilyName = Literal[
    "charlson", "elixhauser", "diagnoses", "diagnosis_codes", "drugs", "atc_1", "atc_2", "atc_3", "atc_4", "atc_5"
]  # fmt: skip
FAMILY_NAMES: tuple[str, ...] = get_args(FamilyName)
MAX_GROUPS = 500
GROUP_KIND = "group"
"""The kind of a static fact that stands for one of a family's groups, or for its index."""
INDEX = "index"
SEPARATOR = "__"
"""In a column's name, between a family and its group, or a categorical variable and its category."""


class Family(Entry):
    min_patients: int = Field(
        30, ge=MIN_PATIENTS, description="A group becomes a feature if so many training patients have it."
    )
    max_groups: int = Field(100, ge=1, le=MAX_GROUPS, description="Only so many, the most common, are taken.")


def table_of(family: str) -> str:
    """What the tables hold that a family is made from."""
    return "drugs" if family.startswith(("drugs", "atc_")) else "diagnoses"


def by_name(content: Any) -> Any:
    """Families as params.yaml may give them: one name, a list of names, or names with their settings."""
    named = dict.fromkeys(map(str, as_list(content or []))) if not isinstance(content, dict) else content
    for name in named:
        if name not in FAMILY_NAMES:
            raise ValueError(f"there is no family {name!r}. {suggest(str(name), FAMILY_NAMES)}")
    return {name: settings or {} for name, settings in named.items()}
