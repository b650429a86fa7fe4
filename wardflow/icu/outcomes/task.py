"""What the ICU models predict, when, and for whom."""

from typing import Literal, Self

from pydantic import Field, model_validator

from wardflow.config.section import Section
from wardflow.icu.sources.mapping import Entry

Outcome = Literal["table", "death", "rule", "septic-shock", "labels"]
_MAX_HOURS = 10 * 365 * 24
_PREDICTION_HOUR = 24
_HOURLY_HORIZON_HOURS = 12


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


class IcuTask(Section):
    outcome: Outcome | None = Field(
        None, description="table, death, rule, septic-shock or labels. null: the format's own."
    )
    rule: tuple[Condition, ...] = Field(
        (), description="For rule: onset is when all first hold, such as [{variable: map, below: 65}]."
    )
    hourly: bool | None = Field(
        None, description="Predict every hour, or once per stay. null: hourly for a rule, else once."
    )
    prediction_hour: int | None = Field(
        None,
        ge=0,
        le=_MAX_HOURS,
        description="The hour of the one prediction. null: 24; 48 for mortality-2012.",
    )
    gap_hours: int = Field(
        0, ge=0, le=_MAX_HOURS, description="From a prediction to the start of its window."
    )
    horizon_hours: int | None = Field(
        None,
        ge=1,
        le=_MAX_HOURS,
        description="The window's length. It leaves out its start and includes its end. "
        "null: 12 if hourly, else the rest of the stay.",
    )
    discharge_is_negative: bool | None = Field(
        None,
        description="Whether a discharge inside the window counts as no outcome, not as lost to follow-up. "
        "null: yes, except for death predicted once with a horizon.",
    )
    unlisted: Literal["unknown", "negative"] = Field(
        "unknown", description="A finished stay that the outcome table lacks. negative suits a list of cases."
    )
    min_age: float | None = Field(None, ge=0, description="Leave out patients known to be younger.")
    min_stay_hours: float = Field(0, ge=0, description="Leave out shorter stays.")
    first_stay_only: bool = Field(False, description="Leave out each patient's later stays.")
    permit: tuple[str, ...] = Field(
        (),
        description="Orders, treatments and variables that define the label are features only if named here, "
        "one by one or as the groups order and treatment.",
    )
    not_features: tuple[str, ...] = Field(
        (), description="Variables that the models must not see, nor their masks, counts and gaps."
    )

    @model_validator(mode="after")
    def _rule_if_asked_for(self) -> Self:
        if bool(self.rule) != (self.outcome == "rule"):
            raise ValueError("`outcome: rule` and the conditions under `rule` go together")
        return self

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return SEPTIC_SHOCK if self.outcome == "septic-shock" else self.rule

    @property
    def ends_at_discharge(self) -> bool:
        """Of a settled task: whether a patient who leaves without the outcome can no longer have it."""
        if self.discharge_is_negative is None:
            return self.outcome != "death" or bool(self.hourly) or self.horizon_hours is None
        return self.discharge_is_negative

    def settled(self, format: str) -> Self:
        """The task of a mapped format, with its outcome and its timing filled in."""
        outcome = self.outcome or ("table" if format in ("table", "sql") else "death")
        is_rule = bool(self.conditions)
        hourly = (is_rule and self.prediction_hour is None) if self.hourly is None else self.hourly
        defaults = {
            "outcome": outcome,
            "hourly": hourly,
            "prediction_hour": None if hourly else _PREDICTION_HOUR,
            "horizon_hours": _HOURLY_HORIZON_HOURS if hourly else None,
        }
        return self.model_copy(update={k: v for k, v in defaults.items() if getattr(self, k) is None})
