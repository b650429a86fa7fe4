"""The conditions that a rule is written in."""

from pydantic import Field

from wardflow.icu.sources.mapping import Entry


class Condition(Entry):
    """Met by any value of the variable, unless a bound or a category is given."""

    variable: str = Field(description="One of icu.variables.")
    above: float | None = Field(None, description="The value is greater.")
    at_least: float | None = Field(None, description="The value is greater or equal.")
    below: float | None = Field(None, description="The value is less.")
    at_most: float | None = Field(None, description="The value is less or equal.")
    category: str | None = Field(None, description="The value is of this category.")
    for_hours: float = Field(0, ge=0, description="How long it counts as met after its time, or its end.")


SEPTIC_SHOCK = (
    Condition(variable="vasopressor"),
    Condition(variable="lactate", above=2, for_hours=6),
    Condition(variable="culture", for_hours=72),
    Condition(variable="antibiotic", for_hours=24),
)
"""After Sepsis-3 (Singer et al. and Seymour et al., JAMA, 2016), without its condition on fluids."""
